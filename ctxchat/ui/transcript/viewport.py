"""Which rows are in view. Rows above the view are never counted, so they need no layout."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ctxchat.core.events import Event
from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.lines import Line
from ctxchat.ui.transcript.pieces import Piece
from ctxchat.ui.transcript.timeline import STRIDE, Timeline

_LAST = (1 << 24) - 1


class Position(NamedTuple):
    """A row, named by its block's key, its piece in that block and its place in that piece."""

    key: int
    piece: int = 0
    row: int = 0


Row = tuple[Position, Line]


class Viewport:
    """A window on the timeline. A move that raises NotReadyError can be made again."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.width, self.height = 80, 24
        self.coloured = True
        self.top: Position | None = None  # None follows the end
        self._depth: tuple[Position, float] | None = None  # `top`, as a share of its piece

    def lines(self, piece: Piece) -> tuple[Line, ...]:
        return lay_out(piece, self.width, self.coloured)

    def rows(self) -> list[Row]:
        """What is in view. Once that takes in the end, the view follows again."""
        if self.top is not None:
            rows = list(islice(self.down(self.top), self.height + 1))
            if len(rows) > self.height:
                return rows[:-1]
            self.top = None
        return list(islice(self.up(Position(self.timeline.end, _LAST)), self.height))[::-1]

    def down(self, start: Position) -> Iterator[Row]:
        """The rows from this position on."""
        _, first, skip = start
        for key in self.timeline.keys(start.key, 1):
            pieces = self.timeline.pieces(key)
            for index in range(first, len(pieces)):
                lines = self.lines(pieces[index])
                for row in range(skip, len(lines)):
                    yield Position(key, index, row), lines[row]
                skip = 0
            first = skip = 0

    def up(self, start: Position) -> Iterator[Row]:
        """The rows before this position, nearest first."""
        for key in self.timeline.keys(start.key, -1):
            pieces = self.timeline.pieces(key)
            count = min(len(pieces), start.piece + 1) if key == start.key else len(pieces)
            for index in reversed(range(count)):
                lines = self.lines(pieces[index])
                if key == start.key and index == start.piece:
                    lines = lines[: start.row]
                for row in reversed(range(len(lines))):
                    yield Position(key, index, row), lines[row]

    def first_position(self) -> Position:
        rows = self.rows()
        return rows[0][0] if rows else Position(0)

    def scroll(self, rows: int) -> None:
        self.show(self.first_position(), -rows)

    def follow(self) -> None:
        self.top = None

    def show(self, position: Position, y: int = 0) -> None:
        """Put that position `y` rows below the top, as nearly as the ends allow."""
        passed = list(islice(self.up(position), y) if y > 0 else islice(self.down(position), 1 - y))
        self.top = passed[-1][0] if passed else position

    def jump(self, direction: int) -> None:
        """To the start of the next message above or below the top row."""
        top = self.first_position()
        for key in self.timeline.keys(top.key, direction):
            is_beyond = Position(key) > top if direction > 0 else Position(key) < top
            if is_beyond and self.timeline.is_message(key):
                self.top = Position(key)
                return
        self.top = None if direction > 0 else Position(0)

    def resize(self, width: int, height: int) -> None:
        """Keep the same text at the top, without drifting over a series of resizes."""
        top, piece = self.top, self.top and self.piece_at(self.top)
        if top is None or piece is None:
            self.width, self.height = width, height
            return
        same = self._depth if self._depth and self._depth[0] == top else None
        share = same[1] if same else top.row / len(self.lines(piece))
        self.width, self.height = width, height
        self.top = top._replace(row=int(share * len(self.lines(piece)) + 1e-9))
        self._depth = self.top, share

    def take(self, event: Event) -> bool:
        """Applies the event. A view of the streaming reply stays on it if an entry comes first."""
        end = self.timeline.end
        shows = self.timeline.take(event)
        if (
            self.top
            and self.top.key == end != self.timeline.end
            and self.timeline.is_message(self.timeline.end)
        ):
            self.top = self.top._replace(key=self.timeline.end)
        return shows

    def toggle(self, position: Position, y: int) -> None:
        """Opens or closes the fold at that position, keeping it on the row that was clicked."""
        top, fold = self.first_position(), self.timeline.pieces(position.key)[position.piece].fold
        self._require_rows_above(Position(position.key), y)
        self.timeline.toggle(position.key, fold)
        pieces = self.timeline.pieces(position.key)
        moved = next(index for index, piece in enumerate(pieces) if piece.fold == fold)
        if moved < position.piece:
            self.show(Position(position.key, moved), y)
        else:
            self.top = top

    def toggle_all(self) -> None:
        top, piece = self.top, self.top and self.piece_at(self.top)
        self.timeline.toggle_all()
        if top and piece:
            pieces = self.timeline.pieces(top.key)
            same = [index for index, other in enumerate(pieces) if other == piece]
            nearest = min(same, key=lambda index: abs(index - top.piece), default=None)
            self.top = Position(top.key) if nearest is None else top._replace(piece=nearest)

    def _require_rows_above(self, position: Position, rows: int) -> None:
        """Raises NotReadyError before a fold is toggled, since a second try would undo it."""
        list(islice(self.up(position), rows))

    def piece_at(self, position: Position) -> Piece | None:
        pieces = self.timeline.pieces(position.key)
        return pieces[position.piece] if position.piece < len(pieces) else None

    def progress(self, position: Position) -> float:
        """Roughly how far through the session a position is, counting each entry alike."""
        within = (
            1.0
            if position.key % STRIDE
            else position.piece / len(self.timeline.pieces(position.key))
        )
        return max(position.key // STRIDE - 1 + within, 0) / self._entries()

    def seek(self, progress: float) -> None:
        whole, within = divmod(progress * self._entries(), 1)
        key = (int(whole) + 1) * STRIDE
        self.top = Position(key, int(within * len(self.timeline.pieces(key))))

    def _entries(self) -> int:
        return max(self.timeline.last_seq + bool(self.timeline.pieces(self.timeline.end)), 1)
