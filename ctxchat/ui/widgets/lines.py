"""The base of every small widget: rows of plain text, each piece with a style named by the theme.

Nothing here is parsed as markup and control characters are made visible, so any text is safe. A
redraw that keeps the height causes no layout pass, and one that changes nothing causes no paint.
"""

from collections.abc import Callable
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from ctxchat.core.text import one_line, visible
from ctxchat.ui.theme import colours

Piece = tuple[str, str]  # text, and a style such as "bold muted on panel"
Row = list[Piece]

RULE: Piece = ("─", "faint")


class Lines(Widget):
    """A widget whose subclass returns its rows from `draw`."""

    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._rows: list[Row] = []
        self._drawn_for: object = None

    def draw(self, width: int, height: int) -> list[Row]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self._drawn_for is None:
            return
        self._drawn_for = size = self.size
        rows = self.draw(*size)
        if rows != self._rows:
            self._rows = rows
            self.refresh()

    def resize_to(self, height: int) -> None:
        """Takes that many rows; with none it is hidden."""
        self.display = height > 0
        if height and (self.styles.height is None or self.styles.height.value != height):
            self.styles.height = height
        self.redraw()

    def render_line(self, y: int) -> Strip:
        size = self.size
        if self._drawn_for != size:
            self._drawn_for, self._rows = size, self.draw(*size)
        base, dark = self.rich_style, self.app.current_theme.dark
        row = self._rows[y] if y < len(self._rows) else []
        segments = [Segment(_flat(text), base + _style(style, dark)) for text, style in row]
        return Strip(segments).adjust_cell_length(size.width, base)


class Caption(Lines):
    """A few rows of text that are as tall as they need to be."""

    def __init__(self, paint: Callable[[int], list[Row]]) -> None:
        super().__init__()
        self._paint = paint
        self.styles.height = 1

    def draw(self, width: int, height: int) -> list[Row]:
        return self._paint(width)

    def on_resize(self) -> None:
        self.update()

    def update(self) -> None:
        self.resize_to(max(1, len(self._paint(self.size.width or self.app.size.width))))


def _flat(text: str) -> str:
    return visible(text).replace("\n", " ").replace("\t", " ")


@lru_cache(maxsize=256)
def _style(words: str, dark: bool) -> Style:
    colour = colours(dark)
    return Style.parse(" ".join(colour.get(word, word) for word in words.split()))


def width_of(row: Row) -> int:
    return sum(cell_len(text) for text, _ in row)


def fit(text: str, width: int) -> str:
    """The text on one line of at most `width` cells."""
    if width < 1:
        return ""
    line = visible(one_line(text, width + 1))
    return line if cell_len(line) <= width else set_cell_size(line, width - 1) + "…"


def column(text: str, width: int) -> str:
    return set_cell_size(fit(text, width), max(0, width))


def spread(left: Row, right: Row, width: int, fill: Piece = (" ", "")) -> Row:
    """`left` and `right` at the two ends of a row; `right` is left out if both do not fit."""
    gap = width - width_of(left) - width_of(right)
    if gap < 1:
        return [*left, (fill[0] * (width - width_of(left)), fill[1])]
    return [*left, (fill[0] * gap, fill[1]), *right]


def paragraph(text: str, style: str, width: int, indent: int = 2) -> list[Row]:
    """The text wrapped between words."""
    lines = Content(visible(text)).wrap(max(8, width - indent))
    return [[(" " * indent + line.plain, style)] for line in lines]
