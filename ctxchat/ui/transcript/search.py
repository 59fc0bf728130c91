"""Find in the transcript. The store says which entries match, and their rows are searched here."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial

from ctxchat.core.store.session import Finder
from ctxchat.core.threads import in_thread
from ctxchat.ui.transcript.history import when_ready
from ctxchat.ui.transcript.pieces import text_of
from ctxchat.ui.transcript.timeline import STRIDE
from ctxchat.ui.transcript.viewport import Position, Viewport


class TextSearch:
    """One text being looked for, and the match that the user is at."""

    def __init__(self, viewport: Viewport, text: str, before: "TextSearch | None") -> None:
        self.text = text
        self.pattern = re.compile(re.escape(text), re.IGNORECASE)
        self.hit: Position | None = None
        self._finder: Finder = (
            before._finder if before else Finder(viewport.timeline.history.session)
        )
        self._viewport = viewport
        self._keys: list[int] = []
        self._searched_to = 0

    async def step(self, direction: int) -> tuple[int, int]:
        """Goes to the next matching row. Gives its entry's rank, and how many entries match."""
        if not (keys := await self._matching()):
            return 0, 0
        hit = self.hit = await when_ready(partial(self._next, keys, direction))
        await when_ready(partial(self._bring_into_view, hit))
        return keys.index(hit.key) + 1, len(keys)

    async def _matching(self) -> list[int]:
        if self._searched_to != (last := self._viewport.timeline.last_seq):
            seqs = await in_thread(self._finder.find, self.text)
            self._keys = [seq * STRIDE for seq in seqs if seq <= last]
            self._searched_to = last
        return self._keys

    def _bring_into_view(self, hit: Position) -> None:
        if not any(position == hit for position, _ in self._viewport.rows()[:-1]):
            self._viewport.show(hit, self._viewport.height // 3)

    def _next(self, keys: list[int], direction: int) -> Position:
        if self.hit is None:  # A search starts at the newest match that is not below the view.
            rows = self._viewport.rows()
            bottom = rows[-1][0] if rows else Position(0)
            return self._within(keys[max(bisect_right(keys, bottom.key) - 1, 0)], direction)
        if self.hit.key in keys and (hit := next(self._hits(self.hit, direction), None)):
            return hit
        if direction > 0:
            return self._within(keys[bisect_right(keys, self.hit.key) % len(keys)], direction)
        return self._within(keys[bisect_left(keys, self.hit.key) - 1], direction)

    def _within(self, key: int, direction: int) -> Position:
        timeline = self._viewport.timeline
        if not any(self.pattern.search(text_of(piece)) for piece in timeline.pieces(key)):
            timeline.unfold(key)
        edge = Position(key, 0, -1) if direction > 0 else Position(key, len(timeline.pieces(key)))
        return next(self._hits(edge, direction), Position(key))

    def _hits(self, start: Position, direction: int) -> Iterator[Position]:
        """The matching rows of one entry that lie beyond a position."""
        pieces = self._viewport.timeline.pieces(start.key)
        last = min(start.piece, len(pieces) - 1)
        for index in range(start.piece, len(pieces)) if direction > 0 else range(last, -1, -1):
            if self.pattern.search(text_of(pieces[index])):
                lines = self._viewport.lines(pieces[index])
                rows = [row for row, line in enumerate(lines) if self.pattern.search(line.text)]
                for row in (rows or [0])[::direction]:  # a match may be split over two rows
                    position = Position(start.key, index, row)
                    if position > start if direction > 0 else position < start:
                        yield position
