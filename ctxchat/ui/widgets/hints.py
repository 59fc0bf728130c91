"""The bottom row: the keys that matter now, or for a moment a short message."""

import time

from textual.timer import Timer

from ctxchat.core.entries import Level
from ctxchat.ui.widgets.lines import Lines, Row, fit, width_of

Keys = tuple[tuple[str, str], ...]  # each key with what it does, the most useful first

FLASH = 4.0  # seconds
SHORTEST_FLASH = 1.5  # before new hints may take its place
LEVEL_STYLES: dict[Level, str] = {
    "info": "assistant",
    "warning": "outcome-degraded",
    "error": "outcome-failed",
}


class Hints(Lines):
    """Shows as many key hints as fit, or a message that expires."""

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self._keys = keys
        self._message: tuple[str, Level] | None = None
        self._expiry: Timer | None = None
        self._flashed_at = 0.0

    def show_keys(self, keys: Keys) -> None:
        if keys != self._keys:
            self._keys = keys
            if time.monotonic() - self._flashed_at > SHORTEST_FLASH:
                self._message = None
            self.redraw()

    def flash(self, text: str, level: Level = "info", seconds: float = FLASH) -> None:
        if self._expiry:
            self._expiry.stop()
        self._message, self._expiry = (text, level), self.set_timer(seconds, self.end_flash)
        self._flashed_at = time.monotonic()
        self.redraw()

    def end_flash(self) -> None:
        self._message = None
        self.redraw()

    def draw(self, width: int, height: int) -> list[Row]:
        if self._message:
            return [[(fit(self._message[0], width), LEVEL_STYLES[self._message[1]])]]
        row: Row = []
        for key, meaning in self._keys:
            hint = [(" · " if row else "", "faint"), (key, ""), (f" {meaning}", "muted")]
            if width_of(row + hint) <= width:
                row += hint
        return [row]
