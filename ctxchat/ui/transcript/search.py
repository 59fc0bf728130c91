"""Find in the transcript: the session names the entries, and the rows are searched here."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from ctxchat.core.store.search.finder import Finder
from ctxchat.ui.transcript.flow import STRIDE
from ctxchat.ui.transcript.pieces import text_of
from ctxchat.ui.transcript.viewport import Place, Viewport


class Search:
    def __init__(self, viewport: Viewport, text: str, before: "Search | None") -> None:
        self.text = text
        self._finder: Finder = before._finder if before else Finder(viewport.flow.session)
        self.pattern = re.compile(re.escape(text), re.IGNORECASE)
        self.hit: Place | None = None
        self._viewport = viewport
        self._keys: list[int] = []
        self._searched_to = 0

    def step(self, direction: int) -> tuple[int, int]:
        """Go to the next matching row. Gives its entry's rank, and how many entries match."""
        if not (keys := self._matching()):
            return 0, 0
        rows = self._viewport.rows()
        hit = self.hit = self._next(keys, direction, rows[-1][0] if rows else Place(0))
        if not any(place == hit for place, _ in self._viewport.rows()[:-1]):
            self._viewport.show(hit, self._viewport.height // 3)
        return keys.index(hit.key) + 1, len(keys)

    def _matching(self) -> list[int]:
        flow = self._viewport.flow
        if self._searched_to != flow.end:
            seqs = self._finder.find(self.text)
            self._keys = [seq * STRIDE for seq in seqs if seq <= flow.last_seq]
            self._searched_to = flow.end
        return self._keys

    def _next(self, keys: list[int], direction: int, bottom: Place) -> Place:
        if self.hit is None:  # the nearest, which in a chat is the newest not below the view
            return self._within(keys[max(bisect_right(keys, bottom.key) - 1, 0)], direction)
        if self.hit.key in keys and (hit := next(self._hits(self.hit, direction), None)):
            return hit
        if direction > 0:
            return self._within(keys[bisect_right(keys, self.hit.key) % len(keys)], direction)
        return self._within(keys[bisect_left(keys, self.hit.key) - 1], direction)

    def _within(self, key: int, direction: int) -> Place:
        flow = self._viewport.flow
        if not any(self.pattern.search(text_of(piece)) for piece in flow.pieces(key)):
            flow.unfold(key)
        edge = Place(key, 0, -1) if direction > 0 else Place(key, len(flow.pieces(key)))
        return next(self._hits(edge, direction), Place(key))

    def _hits(self, start: Place, direction: int) -> Iterator[Place]:
        """The matching rows of one entry that lie beyond a place."""
        pieces = self._viewport.flow.pieces(start.key)
        last = min(start.piece, len(pieces) - 1)
        for index in range(start.piece, len(pieces)) if direction > 0 else range(last, -1, -1):
            if self.pattern.search(text_of(pieces[index])):
                lines = self._viewport.lines(pieces[index])
                rows = [row for row, line in enumerate(lines) if self.pattern.search(line.text)]
                for row in (rows or [0])[::direction]:  # a match may be split over two rows
                    place = Place(start.key, index, row)
                    if place > start if direction > 0 else place < start:
                        yield place
