"""Anthropic Messages."""

from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any, ClassVar
from urllib.parse import quote

from msgspec.structs import asdict

from ctxchat.core.messages import Image, Message, Request, ToolCall, Usage
from ctxchat.core.providers.dialects.base import (
    Body,
    Dialect,
    Post,
    Server,
    Target,
    count_at,
    replayed,
    same_names,
)
from ctxchat.core.providers.dialects.reader import Reader, check_parts, tokens
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.wire import Base64, Loose, arguments_object, arguments_text, decode
from ctxchat.core.text import well_formed

Block = dict[str, Any]

_CACHED = {"type": "ephemeral"}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 24_576}
_LEAST_BUDGET = 1024


class _Anthropic(Dialect):
    path = "/messages"
    suffix = "/v1"
    key_header = "x-api-key"
    headers: ClassVar = {"anthropic-version": "2023-06-01"}
    reasoning_styles = ("off", "effort", "budget")
    sampling_fields: ClassVar = same_names("temperature", "top_p", "top_k") | {
        "stop": "stop_sequences"
    }

    def body(self, request: Request, target: Target) -> Body:
        """A summary sets no `tool_choice`, because that would lose the cached conversation."""
        fields: dict[str, Any] = {
            "model": target.name,
            "max_tokens": request.max_output,
            "stream": True,
            "messages": _messages(request),
        }
        if request.system:
            # A mark of its own keeps tools and system prompt cached across a compression.
            fields["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHED}]
        if request.tools:
            fields["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in request.tools
            ]
        if target.quirks.marks_cache and (request.purpose == "chat" or len(request.messages) > 1):
            fields["cache_control"] = _CACHED
        fields |= _thinking(request, target)
        if target.schema:
            wanted = {"format": {"type": "json_schema", "schema": target.schema}}
            fields["output_config"] = fields.get("output_config", {}) | wanted
        return fields | target.sampling | target.quirks.extra

    def reader(self) -> Reader:
        return _Reader()

    def listing_path(self, model: str) -> str:
        return (
            f"/models/{quote(model, safe='', errors='replace')}" if model else "/models?limit=1000"
        )

    def can_count(self, server: Server | None) -> bool:
        return True

    async def count(self, post: Post, target: Target, body: Body) -> int:
        fields = ("model", "system", "messages", "tools", "thinking")
        return await count_at(post, f"{target.url}/messages/count_tokens", body, *fields)


DIALECT = _Anthropic()


def _thinking(request: Request, target: Target) -> dict[str, Any]:
    if target.quirks.reasoning == "budget":
        # Another budget loses the cached conversation, so it follows the cap only where it must.
        budget = min(_BUDGETS.get(target.effort or "", 0), target.reserve // 2)
        if request.max_output < budget + _LEAST_BUDGET:
            budget = request.max_output // 2 if budget >= _LEAST_BUDGET else 0
        usable = budget >= _LEAST_BUDGET and not _turn_lost_its_thinking(request)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if usable else {}
    if target.quirks.reasoning == "off" or not (target.reasons or target.effort):
        return {}
    if target.effort == "none":
        return {"thinking": {"type": "disabled"}}
    shown = {} if "reasoning summary" in target.left_out else {"display": "summarized"}
    level = {"output_config": {"effort": target.effort}} if target.effort else {}
    return {"thinking": {"type": "adaptive", **shown}, **level}


def _turn_lost_its_thinking(request: Request) -> bool:
    """With a budget, a tool loop that began without a thinking block has to go on without."""
    turn = list(takewhile(lambda message: message.role != "user", reversed(request.messages)))
    return bool(turn) and not turn[-1].replay


def _messages(request: Request) -> list[dict[str, Any]]:
    return [
        {
            "role": "assistant" if assistant else "user",
            "content": [block for message in run for block in _blocks(message)],
        }
        for assistant, run in groupby(request.messages, lambda each: each.role == "assistant")
    ]


def _blocks(message: Message) -> list[Block]:
    if message.role == "assistant":
        return _assistant(message)
    content = [*map(_image, message.images), *_text(message.text)]
    if not message.answers:
        return content
    result = {"type": "tool_result", "tool_use_id": message.answers.id, "content": content}
    return [result | {"is_error": True} if message.failed else result]


def _assistant(message: Message) -> list[Block]:
    """Signed blocks go back where they stood among the text and the calls."""
    blocks: list[Block] = []
    text, calls = message.text, list(message.calls)
    for item in replayed(message):
        match item:
            case {"type": "text", "length": int(length)}:
                blocks += _text(text[:length])
                text = text[length:]
            case {"type": "tool_use"}:
                blocks += [_call(calls.pop(0))] if calls else []
            case _:
                blocks.append(item)
    return [*blocks, *_text(text), *map(_call, calls)]


def _text(text: str) -> list[Block]:
    return [{"type": "text", "text": text}] if text and not text.isspace() else []


def _image(image: Image) -> Block:
    source = {"type": "base64", "media_type": image.media_type, "data": Base64(image)}
    return {"type": "image", "source": source}


def _call(call: ToolCall) -> Block:
    arguments = arguments_object(call.arguments)
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


class _StopDetails(Loose, frozen=True):
    category: str | None = None
    explanation: str | None = None


class _Content(Loose, frozen=True):
    """A block, or a delta to one."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Usage(Loose, frozen=True):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None


class _Message(Loose, frozen=True):
    usage: _Usage | None = None


class _Event(_Message, frozen=True):
    type: str = ""
    index: int = 0
    delta: _Content = _Content()
    content_block: _Content = _Content()
    message: _Message | str | None = None
    error: Any = None
    content: list[_Content] | None = None  # from a server that does not stream
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Block:
    def __init__(self, start: _Content) -> None:
        self.start = start
        self.pieces: list[str] = []
        self.signature: list[str] = []


class _Reader(Reader):
    dialect = "anthropic"

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def read(self, document: bytes) -> None:
        event = decode(document, _Event)
        if event.error or event.type == "error":
            raise Fault(decode(document, object))
        match event.type:
            case "content_block_delta":
                self._extend(self._blocks.get(event.index) or self._start(event.index), event.delta)
            case "content_block_start":
                self._start(event.index, event.content_block)
            case "message_start" if isinstance(event.message, _Message):
                self._count(event.message.usage)
            case "message_delta" | "message":
                for index, block in enumerate(event.content or ()):
                    self._start(index, block)
                if reason := event.delta.stop_reason or event.stop_reason:
                    why = event.delta.stop_details or event.stop_details or _StopDetails()
                    self.stopped(reason, why.category, why.explanation)
                self._count(event.usage)
            case "message_stop":
                self.closed = True

    def _start(self, index: int, start: _Content | None = None) -> _Block:
        block = self._blocks[index] = _Block(start or _Content("text"))
        check_parts(len(self._blocks))
        self._extend(block, block.start)
        return block

    def _extend(self, block: _Block, more: _Content) -> None:
        if more.text:
            self.buffer.say(more.text)
        elif more.thinking:
            self.buffer.think(more.thinking)
        if piece := more.text or more.thinking or more.partial_json:
            block.pieces.append(piece)
        if more.signature:
            block.signature.append(more.signature)

    def _count(self, usage: _Usage | None) -> None:
        """Figures are running totals, and the prompt is the sum of three."""
        self._counts |= {name: n for name, n in asdict(usage or _Usage()).items() if n}
        known = _Usage(**self._counts)
        cached = tokens(known.cache_read_input_tokens)
        written = tokens(known.cache_creation_input_tokens)
        prompt = tokens(known.input_tokens) + cached + written
        self.usage = Usage(prompt, tokens(known.output_tokens), cached, written)

    def calls(self) -> Iterator[ToolCall]:
        for block in self._blocks.values():
            if (start := block.start).type == "tool_use":
                arguments = "".join(block.pieces) or arguments_text(start.input or None)
                yield ToolCall(start.id or "", start.name or "", arguments)

    def signed(self) -> list[dict[str, Any]]:
        items = [item for block in self._blocks.values() if (item := _item(block))]
        return items if any("thinking" in item["type"] for item in items) else []


def _item(block: _Block) -> dict[str, Any] | None:
    """Text and calls are in the message already, so they leave only their place."""
    text = "".join(block.pieces)
    match block.start.type:
        case "thinking" if block.signature:
            return {"type": "thinking", "thinking": text, "signature": "".join(block.signature)}
        case "redacted_thinking" if block.start.data:
            return {"type": "redacted_thinking", "data": block.start.data}
        case "text":
            return {"type": "text", "length": len(well_formed(text))}
        case "tool_use":
            return {"type": "tool_use"}
    return None
