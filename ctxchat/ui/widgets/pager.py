"""Shows all of a text, wrapped and scrollable, with nothing left out or reworded."""

from collections.abc import Callable

from rich.cells import cell_len, chop_cells
from textual.content import Content

from ctxchat.core.text import visible
from ctxchat.ui.widgets.lines import Lines, Row, spread

WHEEL_ROWS = 3
MOST_WORD_WRAPPED = 200_000  # characters; cutting at the edge instead is far quicker


class Scroller(Lines):
    """Rows that may outnumber its height, with a scroll bar when they do."""

    def __init__(self) -> None:
        super().__init__()
        self.top = 0
        self._laid_out: tuple[int, list[Row]] | None = None

    def lay_out(self, width: int) -> list[Row]:
        raise NotImplementedError

    def rows(self, width: int) -> list[Row]:
        if self._laid_out is None or self._laid_out[0] != width:
            self._laid_out = width, self.lay_out(max(2, width - 2))
        return self._laid_out[1]

    def restart(self) -> None:
        self.top, self._laid_out = 0, None
        self.redraw()

    def move(self, rows: int) -> None:
        self.top += rows
        self.redraw()

    def draw(self, width: int, height: int) -> list[Row]:
        rows = self.rows(width)
        spare = len(rows) - height
        self.top = max(0, min(self.top, spare))
        if spare <= 0:
            return rows
        size = max(1, height * height // len(rows))
        start = (height - size) * self.top // spare
        return [
            spread(row, [("┃", "muted") if 0 <= y - start < size else ("│", "faint")], width)
            for y, row in enumerate(rows[self.top : self.top + height])
        ]

    def on_mouse_scroll_down(self) -> None:
        self.move(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.move(-WHEEL_ROWS)


class Pager(Scroller):
    """Shows a plain text, with a style for each of its lines."""

    def __init__(self, text: str = "", style: Callable[[str], str] = lambda line: "") -> None:
        super().__init__()
        self.text = text
        self.wrap_mark = ""  # marks a row that goes on from the one above
        self._style = style

    def show(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self.restart()

    def lay_out(self, width: int) -> list[Row]:
        wrap = _between_words if len(self.text) <= MOST_WORD_WRAPPED else chop_cells
        return [
            [(self.wrap_mark if index else "", "muted"), (part, self._style(line))]
            for line in visible(self.text).expandtabs(4).split("\n")
            for index, part in enumerate(wrap(line, max(2, width - len(self.wrap_mark))) or [""])
        ]


def _between_words(line: str, width: int) -> list[str]:
    if cell_len(line) <= width:
        return [line]
    return [row.plain.rstrip(" ") for row in Content(line).wrap(width)]
