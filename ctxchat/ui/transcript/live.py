"""What is under way and not yet in the log, and how often it is drawn."""

import asyncio
import re
from collections.abc import Callable
from io import StringIO
from typing import TYPE_CHECKING

from ctxchat.core.messages import ToolCall
from ctxchat.ui.transcript import messages, tools
from ctxchat.ui.transcript.folds import IsOpen, tail
from ctxchat.ui.transcript.pieces import GAP, Piece

if TYPE_CHECKING:
    from ctxchat.ui.transcript.markdown.document import Document

QUICK, SLOW = 1 / 20, 1 / 12  # seconds between frames
_SHARE, _LONGEST = 0.25, 0.5  # costly frames are spaced out, which leaves time for keys
_READABLE = 600  # characters a second; faster text is a blur at any frame rate

# Shown at once, the start of a bullet would flash as a heading, half a closing fence as code,
# and a table's head as text.
_UNDECIDED = re.compile(r"\n(?: *(?:[-=]{1,2} ?|`{1,2})|\n\|.*(?:\n[|: -]*)?)\Z")
_UNDECIDED_SIZE = 300
_SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\n\s*")


class StreamingReply:
    """A reply that is arriving. Its text is parsed only when a frame needs it."""

    def __init__(self) -> None:
        self.said = StringIO()
        self.thought = StringIO()
        self._parsed = 0
        self._document: Document | None = None

    @property
    def text(self) -> str:
        return self.said.getvalue()

    def pieces(self, is_open: IsOpen) -> list[Piece]:
        text, reasoning = self.text, self.thought.getvalue()
        if text.strip():
            undecided = _UNDECIDED.search(text, max(len(text) - _UNDECIDED_SIZE, 0))
            answer = self._read(text, undecided.start() if undecided else len(text))
            return [GAP, *messages.reasoning(reasoning, is_open), *answer]
        if thinking := messages.reasoning(reasoning, is_open, "Thinking"):
            sentences = _SENTENCE_BREAK.sub("\n", reasoning[-1000:])
            latest = [] if is_open("reasoning") else tail(sentences, 2, "muted italic")
            return [GAP, *thinking, *latest]
        return []

    def finish(self, text: str) -> list[Piece]:
        """The pieces of the whole answer, or none if it is not what was streamed."""
        is_same = text and text.startswith(self.text[: self._parsed])
        return self._read(text, len(text)) if is_same else []

    def _read(self, text: str, end: int) -> list[Piece]:
        if self._document is None:
            from ctxchat.ui.transcript.markdown.document import Document

            self._document = Document(marker=messages.ANSWER)
        self._document.feed(text[self._parsed : end])
        self._parsed = max(self._parsed, end)
        return self._document.pieces


class RunningTools:
    """The tool calls that have no result yet, each with its latest output."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[ToolCall, str]] = {}

    def start(self, call: ToolCall) -> None:
        self._running[call.id] = call, ""

    def print(self, call_id: str, printed: str) -> None:
        if call_id in self._running:
            self._running[call_id] = self._running[call_id][0], printed

    def end(self, call_id: str) -> None:
        self._running.pop(call_id, None)

    def pieces(self) -> list[Piece]:
        return [piece for tool in self._running.values() for piece in tools.running(*tool)]


class FrameTimer:
    """Decides when to draw a frame of a stream. No timer runs while nothing changes."""

    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._timer: asyncio.TimerHandle | None = None
        self._arrived = 0  # characters since the last frame
        self.cost = 0.0  # CPU seconds that the last frame took

    def soon(self, size: int) -> None:
        """Draws that many new characters: at once after a pause, or else in the next frame."""
        if self._timer is None:
            self._frame(QUICK)
        else:
            self._arrived += size or 1

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _frame(self, wait: float) -> None:
        self._arrived = 0
        self._timer = asyncio.get_running_loop().call_later(wait, self._due, wait)
        self._draw()

    def _due(self, waited: float) -> None:
        self._timer = None
        if self._arrived:
            wait = SLOW if self._arrived > _READABLE * waited else QUICK
            self._frame(max(wait, min(self.cost / _SHARE, _LONGEST)))
