"""One conversation from Claude's data export."""

from typing import Any

import msgspec

from ctxchat.core.entries import AssistantMessage, Attachment, UserMessage
from ctxchat.core.messages import Value
from ctxchat.core.store.transfer.formats import blocks
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    LeftOut,
    path_to,
    unix_time,
)
from ctxchat.core.store.transfer.json_stream import MalformedError


class _File(Value, frozen=True):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Value, frozen=True):
    sender: str
    uuid: str | None = None
    parent_message_uuid: str | None = None
    text: str | None = None
    content: Any = None
    created_at: Any = None
    attachments: list[_File] | None = None
    files: list[_File] | None = None


class _Chat(Value, frozen=True):
    chat_messages: list[_Message]
    name: str | None = None
    updated_at: Any = None
    current_leaf_message_uuid: str | None = None


def read(document: dict[str, Any], log: Builder) -> None:
    chat = msgspec.convert(document, _Chat)
    log.title, log.updated = chat.name or "", unix_time(chat.updated_at)
    branch = _branch(chat)
    log.left_out[LeftOut.BRANCH] += len(chat.chat_messages) - len(branch)
    for message in branch:
        at = unix_time(message.created_at)
        content = message.content if _says_anything(message.content) else message.text
        match message.sender.strip().lower():
            case "assistant":
                blocks.add_assistant(log, content, AssistantMessage("", at=at))
            case "human" | "user":
                blocks.add_user(log, content, UserMessage("", _attachments(log, message), at=at))
            case "system":
                log.instruct(blocks.plain(log, content))
            case sender:
                raise MalformedError(f"a sender is {sender[:30]!r}, not human or assistant")


def _says_anything(content: object) -> bool:
    """Some exports have the words in `text` alone, beside one empty part."""
    return any(block.get("text") != "" for block in blocks.blocks(content))


def _branch(chat: _Chat) -> list[_Message]:
    """Older exports are a plain list, in which no message names its parent."""
    by_id = {message.uuid or "": message for message in chat.chat_messages}
    parents = {key: message.parent_message_uuid for key, message in by_id.items()}
    later = chat.chat_messages[1:]
    if not later or "" in by_id or not all(message.parent_message_uuid for message in later):
        return chat.chat_messages
    leaf = chat.current_leaf_message_uuid
    return [by_id[key] for key in path_to(leaf if leaf in by_id else later[-1].uuid, parents)]


def _attachments(log: Builder, message: _Message) -> tuple[Attachment, ...]:
    """`files` names the uploads whose content the export lacks, and repeats the others."""
    attached = message.attachments or []
    names = {file.file_name for file in attached}
    files = [*attached, *(file for file in message.files or () if file.file_name not in names)]
    return tuple(
        Attachment(file.file_name or "pasted text", file.extracted_content or log.mark("file"))
        for file in files
    )
