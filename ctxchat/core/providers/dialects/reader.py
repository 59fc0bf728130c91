"""What reading a reply is like in every dialect: bytes in, deltas and one reply out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ctxchat.core.config.settings import DialectName
from ctxchat.core.events import ReasoningDelta, TextDelta, Working
from ctxchat.core.messages import Replay, Reply, Stop, ToolCall, Usage
from ctxchat.core.providers.dialects.framing import Frames
from ctxchat.core.providers.plain_text import TextBuffer
from ctxchat.core.providers.wire import MalformedError, storable
from ctxchat.core.text import well_formed

MOST_PARTS = 4096  # calls or blocks in one reply
_MOST_TOKENS = 1 << 40

# Gateways pass on the word of the model's maker, so one table serves every dialect.
_WORDS: dict[Stop, tuple[str, ...]] = {
    "done": (
        *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"),
        *("tool_calls", "tool_call", "tool_use", "function_call"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "model_length"),
        "model_context_window_exceeded",
    ),
    "refused": (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    ),
    "error": (
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call"),
        *("malformed_tool_use", "malformed_response", "other"),
    ),
}
_STOPS = {word: stop for stop, words in _WORDS.items() for word in words}


class CutOffError(Exception):
    """The stream ended without its closing event."""


class Reader(ABC):
    """Reads one reply. A dialect fills in `read`, which takes one JSON document, and `calls`.

    `feed` and `finish` raise Fault or MalformedError; `take` still gives what came before.
    """

    dialect: DialectName  # stored with signed reasoning, so that only this dialect sends it back
    json_lines = False  # the documents come one a line, and not as server-sent events

    def __init__(self) -> None:
        self.closed = False  # the closing event has come
        self.buffer = TextBuffer()
        self.usage = Usage()
        self.stop: Stop | None = None
        self.stop_detail = ""
        self.declined = False  # the text came in the field for a refusal
        self.progress: Working | None = None
        self._frames = Frames(json_lines=self.json_lines)

    @abstractmethod
    def read(self, document: bytes) -> None: ...

    @abstractmethod
    def calls(self) -> Iterable[ToolCall]: ...

    def signed(self) -> list[dict[str, Any]]:
        """What must be sent back as it came; empty if nothing must."""
        return []

    def stopped(self, reason: str, *explanation: str | None) -> None:
        """Notes why the reply ended. An unknown reason is an error, and a failure is final."""
        if self.stop in (None, "done"):
            self.stop = stop_for(reason) or "error"
            if self.stop != "done":
                self.stop_detail = well_formed(": ".join(filter(None, (reason, *explanation))))

    def feed(self, received: bytes) -> None:
        self._read_all(self._frames.feed(received))

    def finish(self) -> None:
        try:
            self._read_all(self._frames.finish())
        except MalformedError:
            if not self._frames.streamed:
                raise
            if self.stop is None:  # else only the usage or the closing event was cut
                raise CutOffError from None
        if self.stop is None and not self.closed:
            raise CutOffError

    def _read_all(self, documents: list[bytes]) -> None:
        for document in documents:
            if not self.closed:
                self.read(document)

    def take(self, *, last: bool = False) -> list[Working | ReasoningDelta | TextDelta]:
        progress, self.progress = self.progress, None
        if last and self.stop in (None, "done"):
            self.buffer.end_in_full()
        return [*([progress] if progress else []), *self.buffer.take(last=last)]

    def reply(self) -> Reply:
        """The whole reply. Call `take(last=True)` first."""
        if self.declined:
            self.stopped("refusal")
        stop, items = self.stop or "done", storable(self.signed())
        no_arguments = "{}" if stop == "done" else ""  # a cut-off call must not look whole
        calls = _told_apart(
            ToolCall(*map(well_formed, (call.id, call.name, call.arguments or no_arguments)))
            for call in self.calls()
        )
        replay = Replay(self.dialect, tuple(items)) if items else None
        reasoning, text = self.buffer.sorted_out()
        return Reply(text, reasoning, calls, replay, self.usage, stop, self.stop_detail)


def _told_apart(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    """Results and approvals find their call by its id, which a model may use twice."""
    by_id: dict[str, ToolCall] = {}
    for place, call in enumerate(calls):
        call_id = call.id
        while call_id in by_id:
            call_id += f"_{place}"
        by_id[call_id] = replace(call, id=call_id)
    return tuple(by_id.values())


def stop_for(reason: str) -> Stop | None:
    """None for an unknown word. Gemini qualifies its words, as in "content_filter: RECITATION"."""
    return _STOPS.get(reason.partition(":")[0].strip().lower())


def tokens(*counts: int | None) -> int:
    """The sum of the figures that are there and make sense."""
    return sum(count for count in counts if count and 0 < count < _MOST_TOKENS)


def check_parts(number: int) -> None:
    if number > MOST_PARTS:
        raise MalformedError(f"a reply of more than {MOST_PARTS:,} parts")
