"""Messages whose content is a list of typed parts, as OpenAI and Anthropic both write them."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ctxchat.core.entries import AssistantMessage, Attachment, UserMessage
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.transfer.formats.conversation import Builder, as_text, left_out
from ctxchat.core.text import one_line

_SILENT = {"redacted_thinking", "token_budget"}


class Block(Value, frozen=True):
    """One part of a message, with the fields of every type of part."""

    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[Block | str] | dict[str, Any] | None" = None
    is_error: bool | None = None
    image_url: str | dict[str, Any] | None = None


Content = str | list[Block | str] | dict[str, Any] | None


def blocks(content: Content) -> list[Block]:
    if not isinstance(content, list):
        return [Block(text=as_text(content))] if content else []
    return [
        Block(text=part) if isinstance(part, str) else replace(part, type=part.type.lower())
        for part in content
    ]


def plain(content: Content) -> str:
    return _joined([_words(block) for block in blocks(content)])


def add_user(log: Builder, content: Content, start: UserMessage) -> None:
    """`start` has the message's time, and whatever was attached outside its content."""
    texts, attached = [], list(start.attachments)
    for block in blocks(content):
        if block.type == "tool_result":
            _add_result(log, block, start.at)
        elif picture := _picture(block):
            attached.append(picture)
        else:
            texts.append(_words(block))
    log.user(replace(start, text=_joined(texts), attachments=tuple(attached)))


def add_assistant(log: Builder, content: Content, start: AssistantMessage) -> None:
    """Results may stand among the parts; each ends the message that called for it."""
    parts: list[Block] = []
    for block in blocks(content):
        if block.type == "tool_result":
            log.assistant(_reply(parts, AssistantMessage("", at=start.at)))
            _add_result(log, block, start.at)
            parts = []
        else:
            parts.append(block)
    log.assistant(_reply(parts, start))


def _reply(parts: list[Block], start: AssistantMessage) -> AssistantMessage:
    calls = [
        ToolCall(part.id or "", part.name or "tool", as_text(part.input or {}))
        for part in parts
        if part.type == "tool_use"
    ]
    return replace(
        start,
        text=_joined([_words(part) for part in parts if part.type not in ("tool_use", "thinking")]),
        reasoning=_joined([start.reasoning, *(part.thinking or "" for part in parts)]),
        calls=(*calls, *start.calls),
    )


def _add_result(log: Builder, block: Block, at: float) -> None:
    text = plain(block.content)
    log.result(block.tool_use_id or "", block.name or "", text, at, bool(block.is_error))


def _words(block: Block) -> str:
    if (text := block.text or block.refusal) or block.type.endswith("text"):
        return text or ""
    if block.type in _SILENT:
        return ""
    address = _address(block)
    is_remote = address and not address.startswith("data:")
    return left_out(f"image {address}" if is_remote else one_line(block.type, 40))


def _address(block: Block) -> str:
    image = block.image_url
    return as_text(image.get("url", "") if isinstance(image, dict) else image or "")


def _picture(block: Block) -> Attachment | None:
    """An image that the file itself holds. Nothing is ever fetched."""
    header, _, data = _address(block).partition(",")
    if header.startswith("data:image/") and header.endswith(";base64"):
        from ctxchat.core.files.pictures import prepare_image

        with suppress(ValueError, UsageError):
            return Attachment("image", image=prepare_image(b64decode(data), "image"))
    return None


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))
