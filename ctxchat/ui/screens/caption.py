"""A few rows of text that are as tall as they need to be."""

from collections.abc import Callable

from ctxchat.ui.widgets.lines import Lines, Row


class Caption(Lines):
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
