"""One conversation from ChatGPT's data export."""

from typing import Any

import msgspec

from ctxchat.core.entries import AssistantMessage, UserMessage
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    Conversation,
    as_text,
    left_out,
    path_to,
    unix_time,
)


class _Author(Value, frozen=True):
    role: str
    name: str | None = None


class _Thought(Value, frozen=True):
    content: str | None = None


class _Content(Value, frozen=True):
    content_type: str = "text"
    parts: list[str | dict[str, Any] | None] | None = None
    text: str | None = None
    result: str | None = None
    thoughts: list[_Thought] | None = None


class _Message(Value, frozen=True):
    author: _Author
    content: _Content | None = None
    create_time: Any = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None


class _Node(Value, frozen=True):
    message: _Message | None = None
    parent: str | None = None


class _Chat(Value, frozen=True):
    mapping: dict[str, _Node]
    current_node: str | None = None
    title: str | None = None
    update_time: Any = None


def read(document: dict[str, Any]) -> Conversation:
    chat = msgspec.convert(document, _Chat)
    log = Builder()
    thoughts: list[str] = []
    for message in _branch(chat):
        content = message.content or _Content()
        thoughts += [thought.content for thought in content.thoughts or () if thought.content]
        if text := _text(content):
            _add(log, message, text, "\n\n".join(thoughts))
            thoughts = []
    if chat.current_node not in chat.mapping and len(_leaves(chat)) > 1:
        log.warn("The export does not say which branch was in use, so its last one was imported.")
    return log.finish(chat.title or "", unix_time(chat.update_time))


def _branch(chat: _Chat) -> list[_Message]:
    parents = {key: node.parent for key, node in chat.mapping.items()}
    leaf = (
        chat.current_node if chat.current_node in parents else next(reversed(_leaves(chat)), None)
    )
    return [message for key in path_to(leaf, parents) if (message := chat.mapping[key].message)]


def _leaves(chat: _Chat) -> list[str]:
    inner = {node.parent for node in chat.mapping.values()}
    return [key for key in chat.mapping if key not in inner]


def _add(log: Builder, message: _Message, text: str, reasoning: str) -> None:
    at = unix_time(message.create_time)
    metadata = message.metadata or {}
    model = as_text(metadata.get("model_slug") or "")
    match message.author.role.lower():
        case "user" if not metadata.get("is_visually_hidden_from_conversation"):
            log.user(UserMessage(text, at=at))
        case "assistant" if message.recipient and message.recipient != "all":
            call = ToolCall("", message.recipient, as_text({"input": text}))
            log.assistant(AssistantMessage("", reasoning, (call,), model=model, at=at))
        case "assistant":
            log.assistant(AssistantMessage(text, reasoning, model=model, at=at))
        case "tool":
            log.result("", message.author.name or "", text, at)


def _text(content: _Content) -> str:
    parts = [_part(part) for part in content.parts or () if part]
    return "\n\n".join(parts) or content.text or content.result or ""


def _part(part: str | dict[str, Any]) -> str:
    if isinstance(part, str):
        return part
    kind = as_text(part.get("content_type", "file")).removesuffix("_asset_pointer")
    return as_text(part.get("text") or left_out(kind))
