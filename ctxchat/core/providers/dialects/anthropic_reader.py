"""Anthropic Messages: the reply."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from ctxchat.core.messages import ToolCall, Usage
from ctxchat.core.providers.dialects.reader import Reader, check_parts, tokens
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.wire import Loose, arguments_text, decode
from ctxchat.core.text import well_formed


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


class AnthropicReader(Reader):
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
            self.prose.say(more.text)
        elif more.thinking:
            self.prose.think(more.thinking)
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
