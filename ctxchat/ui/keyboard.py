"""Turns what the terminal sends into events, keeping a paste whole whatever it holds.

Textual's own parser reads an ESC inside a bracketed paste as the start of a key, so that a coloured
log would type itself, Enter included. Here a paste is cut out before that parser sees it.
"""

import time
from collections.abc import Iterable, Iterator

from textual import constants, events
from textual.message import Message

from ctxchat.compat.textual import KeyParser

LONGEST_PASTE = 10_000_000  # characters
PASTE_STALL = 5.0  # seconds of silence after which a paste that never ended is taken as it is

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"


class InputParser:
    """Takes decoded input in pieces of any size, and yields key, mouse and paste events."""

    def __init__(self) -> None:
        self._keys = KeyParser()
        self._held = ""  # may be the start of a paste marker
        self._paste: list[str] | None = None
        self._pasted = 0
        self._heard_at = 0.0

    @property
    def undecided(self) -> bool:
        """Whether it waits to see if more follows, and so wants `tick` soon."""
        return bool(self._held) or self._keys.undecided

    def feed(self, data: str) -> Iterator[Message]:
        self._heard_at = time.monotonic()
        data, self._held = self._held + data, ""
        while data:
            marker = PASTE_START if self._paste is None else PASTE_END
            before, found, data = data.partition(marker)
            if not found:
                before, self._held = _split_off_start_of(marker, before)
            yield from self._take(before)
            if found:
                yield from self._switch()

    def tick(self) -> Iterator[Message]:
        silence = time.monotonic() - self._heard_at
        if self._paste is not None:
            if silence > PASTE_STALL:
                yield from self._take(self._release())
                yield from self._switch()
        elif self._held == "\x1b" and silence >= constants.ESCAPE_DELAY:
            yield events.Key("escape", self._release())
        elif self._held and silence > PASTE_STALL / 10:
            yield from self._take(self._release())
        yield from self._keys.tick()

    def _release(self) -> str:
        held, self._held = self._held, ""
        return held

    def _take(self, text: str) -> Iterable[Message]:
        if self._paste is None:
            return self._keys.feed(text)
        if self._pasted <= LONGEST_PASTE:  # a little over is enough to be refused
            self._paste.append(text)
            self._pasted += len(text)
        return ()

    def _switch(self) -> Iterator[Message]:
        if self._paste is None:
            self._paste, self._pasted = [], 0
        else:
            text, self._paste = "".join(self._paste), None
            yield events.Paste(text)


def _split_off_start_of(marker: str, text: str) -> tuple[str, str]:
    start = text.rfind("\x1b", -len(marker))
    if start >= 0 and marker.startswith(text[start:]):
        return text[:start], text[start:]
    return text, ""
