"""The blocks of one session in order: log entries, passing notices, and what is under way.

Each block has a key, and the keys sort in that order.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial

from textual.cache import LRUCache

from ctxchat.core import events
from ctxchat.core.entries import AssistantMessage, Entry, ToolResult, UserMessage
from ctxchat.core.store.session import StoredSession
from ctxchat.ui.transcript import cards
from ctxchat.ui.transcript.history import History
from ctxchat.ui.transcript.live import Answer, RunningTools, StreamingReply
from ctxchat.ui.transcript.pieces import GAP, Piece

STRIDE = 1 << 20  # an entry's key is its seq times this; notices take the keys between
_CACHED_BLOCKS = 128
_KEPT_NOTICES = 200


class Timeline:
    """Gives the pieces of any block. Asking for one that is not in memory raises NotReadyError."""

    def __init__(self, session: StoredSession) -> None:
        self.history = History(session)
        self._all_open = False
        self._toggled: set[tuple[int, str]] = set()
        self._blocks: LRUCache[int, list[Piece]] = LRUCache(_CACHED_BLOCKS)
        self._answers: LRUCache[int, Answer] = LRUCache(_CACHED_BLOCKS)
        self._notices: dict[int, list[Piece]] = {}
        self._reply, self._tools = StreamingReply(), RunningTools()
        self._live: list[Piece] | None = None
        self._unsaved = 0, ""  # the latest answer that was not saved, and the entry before it

    @property
    def last_seq(self) -> int:
        return self.history.last_seq

    @property
    def end(self) -> int:
        """The key of what is under way, which the next entry will take over."""
        return (self.last_seq + 1) * STRIDE

    @property
    def latest_notice(self) -> int:
        return max(self._notices, default=0)

    def pieces(self, key: int) -> list[Piece]:
        if key == self.end:
            if self._live is None:
                self._live = self._reply.pieces(partial(self._is_open, key)) + self._tools.pieces()
            return self._live
        if key == 0:
            return [] if self.last_seq else cards.WELCOME
        if key % STRIDE or key > self.end:
            return self._notices.get(key, [])
        entry = self.history.entry(key // STRIDE)
        if (pieces := self._blocks.get(key)) is None:
            pieces = self.history.marks.put_on(entry, self._card(key, entry)) if entry else []
            self._blocks[key] = pieces
        return pieces

    def _card(self, key: int, entry: Entry) -> list[Piece]:
        is_open = partial(self._is_open, key)
        if not isinstance(entry, AssistantMessage):
            return cards.card(entry, is_open)
        answer = self._answers[key] = self._answers.get(key) or Answer()
        return cards.assistant(entry, answer.whole(entry.text), is_open)

    def catch_up(self) -> bool:
        """Whether the reply has text that is not parsed yet. If so, the next frame takes more."""
        if self._reply.is_behind:
            self._live = None
        return self._reply.is_behind

    def keys(self, key: int, direction: int) -> Iterator[int]:
        """This key and those beyond it, upwards or downwards."""
        notices = list(self._notices)
        while 0 <= key <= self.end:
            yield key
            if direction > 0:
                near = notices[bisect_right(notices, key) :][:1]
                key = min([(key // STRIDE + 1) * STRIDE, *near])
            else:
                near = notices[: bisect_left(notices, key)][-1:]
                key = max([(key - 1) // STRIDE * STRIDE, *near])

    def is_message(self, key: int) -> bool:
        if key == self.end:
            return bool(self._reply.text)
        entry = None if key % STRIDE else self.history.entry(key // STRIDE)
        return isinstance(entry, UserMessage) or bool(
            isinstance(entry, AssistantMessage) and entry.text
        )

    def last_answer(self) -> str:
        if self._reply.text:
            return self._reply.text
        after, unsaved = self._unsaved
        entries = map(self.history.entry, range(self.last_seq, after if unsaved else 0, -1))
        answers = (e.text for e in entries if isinstance(e, AssistantMessage) and e.text)
        return next(answers, unsaved)

    def toggle(self, key: int, part: str) -> None:
        self._toggled ^= {(key, part)}
        self._blocks.discard(key)
        self._live = None

    def toggle_all(self) -> None:
        self._all_open = not self._all_open
        self._toggled.clear()
        self._blocks.clear()
        self._live = None

    def unfold(self, key: int) -> None:
        for part in {piece.fold for piece in self.pieces(key) if piece.fold}:
            if not self._is_open(key, part):
                self.toggle(key, part)

    def _is_open(self, key: int, part: str) -> bool:
        return self._all_open != ((key, part) in self._toggled)

    def take(self, event: events.Event) -> bool:
        """Applies the event, and says whether it is one that the transcript shows."""
        match event:
            case events.TextDelta(text):
                self._reply.said.write(text)
            case events.ReasoningDelta(text):
                self._reply.thought.write(text)
            case events.ToolStarted(call):
                self._tools.start(call)
            case events.ToolPrinted(call_id, printed):
                self._tools.print(call_id, printed)
            case events.EntryLogged(entry):
                self._log(entry)
            case events.Noticed(text, level):
                self._add_notice(cards.notice(text, level))
            case events.Reported(text, language=language):
                self._add_notice(cards.report(text, language))
            case events.TurnEnded(outcome):
                self._end_turn()
                if outcome == "cancelled" and not _shows_a_stop(self.history.latest):
                    self._add_notice([GAP, cards.stopped("cancelled")])
            case _:
                return False
        self._live = None
        return True

    def _log(self, entry: Entry) -> None:
        key = entry.seq * STRIDE
        if self.history.add(entry):
            self._blocks.clear()
        elif isinstance(entry, ToolResult):
            self._tools.end(entry.call.id)
        elif isinstance(entry, UserMessage):  # It may carry the output of a running `!command`.
            self._tools = RunningTools()
        elif isinstance(entry, AssistantMessage):
            self._answers[key] = self._reply.answer_for(entry.text)
            self._reply = StreamingReply()

    def _end_turn(self) -> None:
        """A streamed reply that no entry replaced was not saved. It stays on screen."""
        text, reasoning = self._reply.text, self._reply.thought.getvalue()
        if text.strip() or reasoning.strip():
            answer = self._reply.answer.read(text, len(text), math.inf)
            self._add_notice(cards.unsaved(reasoning, answer))
            self._unsaved = self.last_seq, text
        self._reply, self._tools = StreamingReply(), RunningTools()

    def _add_notice(self, pieces: list[Piece]) -> None:
        self._notices[max([self.last_seq * STRIDE, *self._notices]) + 1] = pieces
        if len(self._notices) > _KEPT_NOTICES:
            del self._notices[min(self._notices)]


def _shows_a_stop(entry: Entry | None) -> bool:
    match entry:
        case AssistantMessage(stop="cancelled") | ToolResult(status="cancelled"):
            return True
    return False
