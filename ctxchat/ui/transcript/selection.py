"""Maps Textual's selections to positions in the transcript. Copying gives the source text."""

import re
import sys
from itertools import takewhile

from textual.geometry import Offset
from textual.selection import Selection

from ctxchat.ui.transcript.lines import Line, cut
from ctxchat.ui.transcript.timeline import STRIDE
from ctxchat.ui.transcript.viewport import Position, Viewport

_BITS = 24
_WORD = re.compile(r"[\w~/@$-]+(?:[.:]+[\w~/@$-]+)*|\S")


def ordinal(position: Position) -> int:
    """A position as the `y` of an offset: in order, and the same wherever the view scrolls to."""
    return (position.key << _BITS | position.piece) << _BITS | position.row


def _position(y: int) -> Position:
    mask = (1 << _BITS) - 1
    return Position(y >> 2 * _BITS, y >> _BITS & mask, y & mask)


def bounded(selection: Selection, first: Position, last: Position) -> tuple[Offset, Offset]:
    """A drag that leaves the widget is open-ended; it takes in only what is in view."""
    start = Offset(0, ordinal(first)) if selection.start is None else selection.start
    end = Offset(sys.maxsize, ordinal(last)) if selection.end is None else selection.end
    return start, end


def columns(start: Offset, end: Offset, position: Position) -> tuple[int, int] | None:
    """The selected characters of one row."""
    y = ordinal(position)
    if not start.y <= y <= end.y:
        return None
    return max(start.x, 0) if y == start.y else 0, max(end.x, 0) if y == end.y else sys.maxsize


def require_entries(viewport: Viewport, start: Offset, end: Offset) -> None:
    """Raises NotReadyError until all that lies between the two can be laid out."""
    for seq in range(_position(start.y).key // STRIDE, _position(end.y).key // STRIDE + 1):
        viewport.timeline.history.entry(seq)


def selected_text(viewport: Viewport, start: Offset, end: Offset) -> str:
    parts: list[str] = []
    rows = viewport.down(_position(start.y))
    for position, line in takewhile(lambda row: ordinal(row[0]) <= end.y, rows):
        spans = cut(line.spans, *columns(start, end, position) or (0, 0))
        parts += [line.separator, *(s.text if s.source is None else s.source for s in spans)]
    return "".join(parts[1:]).lstrip("\n")


def word_at(position: Position, line: Line, column: int) -> Selection | None:
    y = ordinal(position)
    for word in _WORD.finditer(line.text):
        if word.start() <= column < word.end():
            return Selection(Offset(word.start(), y), Offset(word.end(), y))
    return None


def paragraph_at(viewport: Viewport, position: Position) -> Selection:
    """The whole line of the source, over however many rows it wraps."""
    above = viewport.up(position._replace(row=position.row + 1))
    first = next((at for at, line in above if line.separator == "\n"), position)
    below = viewport.down(position._replace(row=position.row + 1))
    wrapped = takewhile(lambda row: row[1].separator != "\n" and row[0].key == position.key, below)
    last = max((at for at, _ in wrapped), default=position)
    return Selection(Offset(0, ordinal(first)), Offset(sys.maxsize, ordinal(last)))
