"""What is under way and not yet in the log, and how often it is drawn."""

import asyncio
import re
import time
from collections.abc import Callable
from functools import partial
from io import StringIO
from typing import TYPE_CHECKING

from ctxchat.core.messages import ToolCall
from ctxchat.ui.transcript import cards, tools
from ctxchat.ui.transcript.history import NotReadyError
from ctxchat.ui.transcript.pieces import GAP, IsOpen, Piece, tail

if TYPE_CHECKING:
    from ctxchat.ui.transcript.markdown.document import Document

QUICK, SLOW = 1 / 20, 1 / 12  # seconds between frames
_BURST = 0.008  # Text comes in bursts, and drawing the start of one would hold up the rest.
_SHARE, _LONGEST = 0.25, 0.5  # costly frames are spaced out, which leaves time for keys
_READABLE = 600  # characters a second; faster text is a blur at any frame rate

_SHORT_TURN, _LONG_TURN = 0.005, 0.04  # CPU seconds of parsing before keys get a turn
_HUGE = 50_000  # characters; a shorter answer gets a long turn, and so appears in one frame
_SLICE = re.compile(r"(?:.{0,200}\n){1,40}|.{1,32000}\n?")  # what is parsed in one go

# Shown at once, the start of a bullet would flash as a heading, half a closing fence as code,
# and a table's head as text.
_UNDECIDED = re.compile(r"\n(?: *(?:[-=]{1,2} ?|`{1,2})|\n\|.*(?:\n[|: -]*)?)\Z")
_UNDECIDED_SIZE = 300
_SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\n\s*")


class Answer:
    """The pieces of an answer. A huge one is parsed in turns, which leaves time for keys."""

    def __init__(self) -> None:
        self._document: Document | None = None
        self.parsed = 0  # characters

    def read(self, text: str, end: int, seconds: float) -> list[Piece]:
        """Parses on towards `end` for about that much CPU time, and gives the pieces so far."""
        if self._document is None:
            from ctxchat.ui.transcript.markdown.document import Document

            self._document = Document(marker=cards.ANSWER)
        deadline = time.thread_time() + seconds
        while self.parsed < end and (found := _SLICE.match(text, self.parsed, end)):
            self._document.feed(found[0])
            self.parsed = found.end()
            if time.thread_time() > deadline:
                break
        return self._document.pieces

    def whole(self, text: str) -> list[Piece]:
        """Raises NotReadyError if parsing needs another turn."""
        if not text:
            return []
        pieces = self.read(text, len(text), _SHORT_TURN if len(text) > _HUGE else _LONG_TURN)
        if self.parsed < len(text):
            raise NotReadyError(partial(asyncio.sleep, _SHORT_TURN))
        return pieces


class StreamingReply:
    """A reply that is arriving. Its text is parsed only when a frame needs it."""

    def __init__(self) -> None:
        self.said = StringIO()
        self.thought = StringIO()
        self.answer = Answer()
        self.is_behind = False  # the last pieces left out text that had arrived

    @property
    def text(self) -> str:
        return self.said.getvalue()

    def pieces(self, is_open: IsOpen) -> list[Piece]:
        text, reasoning = self.text, self.thought.getvalue()
        if text and not text.isspace():
            undecided = _UNDECIDED.search(text, max(len(text) - _UNDECIDED_SIZE, 0))
            end = undecided.start() if undecided else len(text)
            answer = self.answer.read(text, end, _SHORT_TURN)
            self.is_behind = self.answer.parsed < end
            return [GAP, *cards.reasoning(reasoning, is_open), *answer]
        if thinking := cards.reasoning(reasoning, is_open, "Thinking"):
            sentences = _SENTENCE_BREAK.sub("\n", reasoning[-1000:])
            latest = [] if is_open("reasoning") else tail(sentences, 2, "muted italic")
            return [GAP, *thinking, *latest]
        return []

    def answer_for(self, text: str) -> Answer:
        """What is parsed already, unless the final text is not what was streamed."""
        return self.answer if text.startswith(self.text[: self.answer.parsed]) else Answer()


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
        """Draws that many new characters: almost at once after a pause, else in the next frame."""
        self._arrived += size or 1
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BURST, self._frame, QUICK)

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
