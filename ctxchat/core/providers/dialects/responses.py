"""OpenAI Responses. Nothing is stored at the provider."""

from collections.abc import Iterator
from typing import Any, ClassVar

from ctxchat.core.messages import Message, Request, ToolCall, Usage
from ctxchat.core.providers.dialects.base import (
    Body,
    Dialect,
    Post,
    Server,
    Target,
    count_at,
    function,
    replayed,
    same_names,
)
from ctxchat.core.providers.dialects.reader import CutOffError, Reader, check_parts, tokens
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.wire import Base64, Loose, arguments_text, decode

Item = dict[str, Any]

_LEAST_CAP = 16
_BREAK = "\n\n"  # between messages, and between the parts of a reasoning summary


class _Responses(Dialect):
    path = "/responses"
    fallback = "chat"
    sampling_fields: ClassVar = same_names("temperature", "top_p")

    def body(self, request: Request, target: Target) -> Body:
        fields: dict[str, Any] = {
            "model": target.name,
            "input": [item for message in request.messages for item in _items(message)],
            "max_output_tokens": max(request.max_output, _LEAST_CAP),
            "stream": True,
            "store": False,
        }
        if request.system:
            fields["instructions"] = request.system
        if request.tools:
            fields["tools"] = [
                {"type": "function", **function(tool), "strict": False} for tool in request.tools
            ]
        if target.mutes_tools(request):
            fields["tool_choice"] = "none"
        if target.schema:
            fields["text"] = {"format": {"type": "json_schema", **target.json_schema()}}
        return fields | target.sampling | _reasoning(target) | target.quirks.extra

    def reader(self) -> Reader:
        return _Reader()

    def can_count(self, server: Server | None) -> bool:
        return server is None

    async def count(self, post: Post, target: Target, body: Body) -> int:
        fields = ("model", "instructions", "input", "tools", "reasoning")
        return await count_at(post, f"{target.url}/responses/input_tokens", body, *fields)


DIALECT = _Responses()


def _reasoning(target: Target) -> dict[str, Any]:
    effort = target.effort
    if target.quirks.reasoning == "off" or not (target.reasons or effort):
        return {}
    reasoning: dict[str, str] = {"effort": effort} if effort else {}
    if effort != "none" and "reasoning summary" not in target.left_out:
        reasoning["summary"] = "auto"
    encrypted = "encrypted reasoning" not in target.left_out
    fields = {"reasoning": reasoning, "include": ["reasoning.encrypted_content"] * encrypted}
    return {name: value for name, value in fields.items() if value}


def _items(message: Message) -> list[Item]:
    if message.role == "assistant":
        return _assistant(message)
    if message.answers:
        call_id = message.answers.id
        return [{"type": "function_call_output", "call_id": call_id, "output": _content(message)}]
    return [{"role": "user", "content": _content(message)}]


def _content(message: Message) -> str | list[Item]:
    if not message.images:
        return message.text
    # "high" bounds an image's tokens; "auto" does not on newer models.
    images = [
        {"type": "input_image", "image_url": Base64(image, as_url=True), "detail": "high"}
        for image in message.images
    ]
    return [*([{"type": "input_text", "text": message.text}] if message.text else []), *images]


def _assistant(message: Message) -> list[Item]:
    """The items as they came if they still say the same; else plain ones, without item ids."""
    items = list(replayed(message))
    calls = [item for item in items if item.get("type") == "function_call"]
    if items and len(calls) == len(message.calls) and _text_of(items) == message.text:
        now = iter(message.calls)
        return [item | _call(next(now)) if item in calls else item for item in items]
    text = [{"role": "assistant", "content": message.text}] if message.text else []
    return [*text, *map(_call, message.calls)]


def _call(call: ToolCall) -> Item:
    invoked = {"name": call.name, "arguments": call.arguments}
    return {"type": "function_call", "call_id": call.id, **invoked}


def _text_of(items: list[Item]) -> str:
    messages = (item.get("content") for item in items if item.get("type") == "message")
    return _BREAK.join(filter(None, map(_joined, messages)))


def _joined(parts: Any, between: str = "") -> str:
    """The text of a message's content, or of a reasoning item's summary."""
    parts = [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []
    texts = (part.get("text") or part.get("refusal") for part in parts)
    return between.join(text for text in texts if isinstance(text, str))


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


class _Reader(Reader):
    dialect = "responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Item] = []
        self._said_in: object = None  # the part that the last text belonged to
        self._thought_in: object = None
        self._failed = False

    def read(self, document: bytes) -> None:
        if document == b"[DONE]":  # which only gateways send
            return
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
            case "response.failed" if event.response and event.response.error:
                raise Fault(event.response.error)
            case "response.failed":
                self._failed = True  # Azure gives the reason in the next event.
            case "response.completed" | "response.incomplete" | "response.cancelled":
                self._end(event.response or _Response(), event.type.removeprefix("response."))
            case "" if event.output is not None:
                self._end(event, "completed")

    def finish(self) -> None:
        try:
            super().finish()
        except CutOffError:
            if not self._failed:
                raise
        if self._failed:
            raise Fault({"message": "the response failed", "type": "server_error"})

    def _say(self, text: Any, part: object) -> None:
        if text and isinstance(text, str):
            self.buffer.say(text if self._said_in in (None, part) else _BREAK + text)
            self._said_in = part

    def _think(self, text: Any, part: object) -> None:
        if text and isinstance(text, str):
            self.buffer.think(text if self._thought_in in (None, part) else _BREAK + text)
            self._thought_in = part

    def _end(self, response: _Response, status: str) -> None:
        # Azure may give the encrypted reasoning only here.
        self._items = response.output or self._items
        check_parts(len(self._items))
        said, thought = self._said_in, self._thought_in
        for at, item in enumerate(self._items):
            if item.get("type") == "message" and not said:
                self._say(_joined(item.get("content")), at)
            elif item.get("type") == "reasoning" and not thought:
                self._think(_joined(item.get("summary"), _BREAK), at)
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
