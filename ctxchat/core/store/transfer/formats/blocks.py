"""Content that is a list of typed parts, as OpenAI, Anthropic and the agents write it."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any, cast

from msgspec.structs import replace

from ctxchat.core.entries import AssistantMessage, Attachment, UserMessage
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Image, ToolCall
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    LeftOut,
    as_text,
    joined,
    links,
    other_text,
    text_at,
    with_sources,
)
from ctxchat.core.text import one_line

Block = dict[str, Any]

_TEXT_KEYS = ("text", "value", "content", "refusal", "thinking", "reasoning")
_SILENT = ("redacted_thinking", "token_budget")
_MEDIA = re.compile("image|audio|voice|video|file|document|media|blob|resource|upload")
_REASONING = ("thinking", "reasoning")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "toolcall", "tool_call")


def blocks(content: object) -> list[Block]:
    """Content in any of its forms, as a list of parts."""
    match content:
        case {"parts": list(parts)} | list(parts):
            return [p if isinstance(p, dict) else {"text": as_text(p)} for p in parts if p]
        case {"type": str(), "text": _}:
            return [cast(Block, content)]
        case _:
            return [{"text": as_text(content)}] if content else []


def kind(block: Block) -> str:
    return text_at(block, "type").lower() or "text"


def plain(log: Builder, content: object) -> str:
    return joined(*(_words(log, block) for block in blocks(content)))


def add_user(log: Builder, content: object, start: UserMessage) -> None:
    """`start` has the message's time, and whatever was attached outside its content."""
    texts, attached, results = [], list(start.attachments), 0
    for block in blocks(content):
        if _is_result(block):
            _add_result_block(log, block, start.at)
            results += 1
        elif picture := _picture(block):
            attached.append(Attachment("image", image=picture))
        else:
            texts.append(_words(log, block))
    if attached or any(texts) or not results:
        log.user(replace(start, text=joined(*texts), attachments=tuple(attached)))


def add_assistant(
    log: Builder, content: object, start: AssistantMessage, *, continues: bool = False
) -> None:
    """Results may stand among the parts; each ends the message that called for it."""
    parts: list[Block] = []
    results = 0
    for block in blocks(content):
        if _is_result(block):
            before = AssistantMessage("", model=start.model, at=start.at)
            log.assistant(_reply(log, parts, before), continues=continues and not results)
            _add_result_block(log, block, start.at)
            parts, results = [], results + 1
        else:
            parts.append(block)
    reply = _reply(log, parts, start)
    if not (results or continues or reply.text.strip() or reply.calls or reply.reasoning):
        log.left_out[LeftOut.EMPTY_MESSAGE] += 1
    log.assistant(reply, continues=continues and not results)


def add_result(
    log: Builder, call_id: str, name: str, content: object, at: float, *, failed: bool = False
) -> None:
    parts = [(block, _picture(block)) for block in blocks(content)]
    text = joined(*(_words(log, block) for block, picture in parts if not picture))
    images = tuple(picture for _, picture in parts if picture)
    log.result(call_id, name, text, at, failed=failed, images=images)


def _is_result(block: Block) -> bool:
    return kind(block).endswith("tool_result")


def _add_result_block(log: Builder, block: Block, at: float) -> None:
    call_id, name = text_at(block, "tool_use_id", "tool_call_id"), text_at(block, "name")
    content = block.get("content") or block.get("output") or block.get("message")
    add_result(log, call_id, name, content, at, failed=bool(block.get("is_error")))


def _reply(log: Builder, parts: list[Block], start: AssistantMessage) -> AssistantMessage:
    said = [part for part in parts if kind(part) not in (*_CALLS, *_REASONING)]
    cited = [part.get(key) for part in said for key in ("citations", "annotations")]
    thoughts = [text_at(part, *_TEXT_KEYS) for part in parts if kind(part) in _REASONING]
    return replace(
        start,
        text=with_sources(joined(*(_words(log, part) for part in said)), cited),
        reasoning=joined(start.reasoning, *thoughts),
        calls=(*(_call(part) for part in parts if kind(part) in _CALLS), *start.calls),
    )


def _call(block: Block) -> ToolCall:
    arguments = as_text(block.get("input") or block.get("arguments") or {})
    return ToolCall(text_at(block, "id"), text_at(block, "name") or "tool", arguments)


def _words(log: Builder, block: Block) -> str:
    text = text_at(block, *_TEXT_KEYS) or text_at(block.get("text"), "value")
    if kind(block).endswith("text"):
        if inline := block.get("inline_data") or block.get("inlinedata") or block.get("inlineData"):
            return log.mark(text_at(inline, "mime_type", "mimeType")[:40] or "file")
        # Claude's export has empty parts that hold nothing but their times.
        return text or other_text({k: v for k, v in block.items() if not k.endswith("timestamp")})
    if kind(block) in _SILENT:
        return ""
    source = block.get("source")
    if text_at(source, "type") == "text":
        text = joined(text_at(block, "title"), text_at(source, "data"))
    if found := joined(links(block).get(text_at(block, "url"), ""), text):
        return found
    if not _MEDIA.search(kind(block)) and (other := other_text(block)):
        return other
    address = _address(block)
    name = text_at(block, "filename", "file_name", "title", "tool_name")
    name = name or text_at(block.get("file"), "filename")
    if address and not address.startswith("data:"):
        return log.mark(f"{'image' if 'image' in kind(block) else kind(block)[:40]} {address}")
    return log.mark(one_line(f"{kind(block)[:40]} {name}", 300))


def _address(block: Block) -> str:
    holders = (block.get("image_url"), block.get("source"))
    nested = (text_at(holder, "url") for holder in holders)
    return text_at(block, "image_url", "file_url") or next(filter(None, nested), "")


def _picture(block: Block) -> Image | None:
    """An image that the file itself holds. Nothing is ever fetched."""
    if "image" not in kind(block):
        return None
    inline = _address(block).partition(";base64,")[2]
    if data := inline or text_at(block.get("source"), "data") or text_at(block, "data"):
        from ctxchat.core.files.pictures import prepare_image

        with suppress(ValueError, UsageError):
            return prepare_image(b64decode(data), "image")
    return None
