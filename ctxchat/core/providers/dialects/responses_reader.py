"""OpenAI Responses: the reply."""

from collections.abc import Iterator
from typing import Any

from ctxchat.core.messages import ToolCall, Usage
from ctxchat.core.providers.dialects.reader import Reader, check_parts, tokens
from ctxchat.core.providers.dialects.responses import Item, joined
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.wire import Loose, arguments_text, decode

_BREAK = "\n\n"  # between messages, and between the parts of a reasoning summary


class _Details(Loose, frozen=True):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reason: str | None = None


class _Usage(Loose, frozen=True):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Response(Loose, frozen=True):
    status: str | None = None
    output: list[Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Details | None = None
    error: Any = None


class _Event(_Response, frozen=True):
    """With the fields of a response too, for a server that does not stream."""

    type: str = ""
    delta: Any = None
    output_index: int | None = None
    summary_index: int | None = None
    item: Item | None = None
    response: _Response | None = None


class ResponsesReader(Reader):
    dialect = "responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Item] = []
        self._said_in: object = None  # the part that the last text belonged to
        self._thought_in: object = None

    def read(self, document: bytes) -> None:
        event = decode(document, _Event)
        if event.error or event.type == "error":
            raise Fault(decode(document, object))
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self._say(event.delta, (event.output_index,))
                self.declined = self.declined or event.type == "response.refusal.delta"
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._think(event.delta, (event.output_index, event.summary_index))
            case "response.output_item.done" if event.item:
                self._items.append(event.item)
                check_parts(len(self._items))
            case "response.failed":
                raise Fault((event.response and event.response.error) or "the response failed")
            case "response.completed" | "response.incomplete" | "response.cancelled":
                self._end(event.response or _Response(), event.type.removeprefix("response."))
            case "" if event.output is not None:
                self._end(event, "completed")

    def _say(self, text: Any, part: object) -> None:
        if text and isinstance(text, str):
            self.prose.say(text if self._said_in in (None, part) else _BREAK + text)
            self._said_in = part

    def _think(self, text: Any, part: object) -> None:
        if text and isinstance(text, str):
            self.prose.think(text if self._thought_in in (None, part) else _BREAK + text)
            self._thought_in = part

    def _end(self, response: _Response, status: str) -> None:
        # Azure may give the encrypted reasoning only here.
        self._items = response.output or self._items
        check_parts(len(self._items))
        said, thought = self._said_in, self._thought_in
        for at, item in enumerate(self._items):
            if item.get("type") == "message" and not said:
                self._say(joined(item.get("content")), at)
            elif item.get("type") == "reasoning" and not thought:
                self._think(joined(item.get("summary"), _BREAK), at)
        # Compatible servers say that a reply is unfinished in any one of these places.
        reason = (response.incomplete_details or _Details()).reason
        cut = any(item.get("status") == "incomplete" for item in self._items)
        for word in filter(None, (reason, status, response.status, "incomplete" if cut else None)):
            self.stopped(word)
        self.declined = self.declined or any(map(_is_refusal, self._items))
        self.usage, self.closed = _usage(response.usage or _Usage()), True

    def calls(self) -> Iterator[ToolCall]:
        for item in self._items:
            match item:
                case {"type": "function_call", "name": str(name)}:
                    call_id = item["call_id"] if isinstance(item.get("call_id"), str) else ""
                    yield ToolCall(call_id, name, arguments_text(item.get("arguments")))

    def signed(self) -> list[Item]:
        """Reasoning can go back only encrypted, and only with the item that followed it."""
        reasoning = [item for item in self._items if item.get("type") == "reasoning"]
        needed = reasoning or any(item.get("phase") for item in self._items)
        whole = self.stop == "done" and all(item.get("encrypted_content") for item in reasoning)
        return self._items if needed and whole and self._items[-1] not in reasoning else []


def _is_refusal(item: Item) -> bool:
    parts = content if isinstance(content := item.get("content"), list) else []
    return any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts)


def _usage(usage: _Usage) -> Usage:
    cache = usage.input_tokens_details or _Details()
    return Usage(
        input=tokens(usage.input_tokens),
        output=tokens(usage.output_tokens),
        cached=tokens(cache.cached_tokens),
        cache_written=tokens(cache.cache_write_tokens),
        reasoning=tokens((usage.output_tokens_details or _Details()).reasoning_tokens),
    )
