"""A list with one chosen row. Only the rows in view are drawn, so its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.message import Message

from ctxchat.ui.widgets.lines import Lines, Row, spread

Item = TypeVar("Item")


class Choices(Lines, Generic[Item]):
    """Shows `items` through a function that paints one row."""

    class Moved(Message):
        """Another row is chosen."""

    class Picked(Message):
        """The chosen row was clicked."""

    def __init__(self, paint: Callable[[Item, int], Row], empty: str = "") -> None:
        super().__init__()
        self.items: Sequence[Item] = ()
        self.index = 0
        self.moved = False  # the user picked the row, as opposed to it being the best match
        self.empty = empty
        self._paint = paint
        self._top = 0

    @property
    def chosen(self) -> Item | None:
        return self.items[self.index] if self.items else None

    def offer(self, items: Sequence[Item], index: int = 0) -> None:
        self.items, self.moved = items, False
        self.choose(index)

    def choose(self, index: int) -> None:
        self.index = max(0, min(index, len(self.items) - 1))
        self.redraw()
        self.post_message(self.Moved())

    def move(self, rows: int) -> None:
        self.moved = True
        self.choose(self.index + rows)

    def draw(self, width: int, height: int) -> list[Row]:
        if not self.items:
            return [[("  " + self.empty, "muted")]]
        self._top = min(self._top, self.index, max(0, len(self.items) - height))
        self._top = max(self._top, self.index - height + 1)
        in_view = range(self._top, min(self._top + height, len(self.items)))
        return [self._row(index, width) for index in in_view]

    def _row(self, index: int, width: int) -> Row:
        row = self._paint(self.items[index], width - 3)
        if index != self.index:
            return [("  ", ""), *row]
        marked = spread([("› ", "bold user"), *row], [], width)
        return [(text, f"{style} on panel") for text, style in marked]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or (index := self._top + offset.y) >= len(self.items):
            return
        if index == self.index:
            self.post_message(self.Picked())
        else:
            self.move(index - self.index)

    def on_mouse_scroll_down(self) -> None:
        self.move(1)

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)
