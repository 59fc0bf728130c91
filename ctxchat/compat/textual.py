"""The private names of Textual that the app and its input need."""

import re
import sys
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.filter import LineFilter, Monochrome
from textual.keys import Keys
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.worker import WorkerFailed
from typing_extensions import override

if TYPE_CHECKING:
    from textual.drivers.linux_driver import LinuxDriver

_ALT_KEYS = {"\x1b\r": "alt+enter", "\x1b\x7f": "alt+backspace"} | {
    f"\x1b{digit}": f"alt+{digit}" for digit in "123456789"
}
_BARE_KEY = re.compile(r"\x1b\[(\d{2,7})u|\x1b\[(32);2u")  # a character, reported without its text
_COMPOSED = re.compile(r"\x1b\[\d*;\d*;(\d{1,7}(?::\d{1,7})+)u")  # from an input method


class QuietApp(App[None]):
    """Keeps a bug in `bug` for the crash report. Textual would print it with local variables."""

    bug: BaseException | None = None

    def set_colour_filter(self, replacement: LineFilter | None) -> None:
        """Replaces the filter that Textual installs for NO_COLOR."""
        self._filters = [known for known in self._filters if not isinstance(known, Monochrome)]
        if replacement:
            self._filters.append(replacement)

    def write_to_terminal(self, sequence: str) -> None:
        """Sends an escape sequence in order with the frames."""
        if self._driver:
            self._driver.write(sequence)

    @override
    def _handle_exception(self, error: Exception) -> None:
        self.bug = self.bug or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)

    @override
    def _fatal_error(self) -> None:
        self._close_messages_no_wait()

    @override
    def _print_error_renderables(self) -> None:
        self._exit_renderables.clear()


class BareScreen(Screen[None], inherit_bindings=False):
    """A screen without Textual's widgets for tooltips and toasts, which would slow the start."""

    @override
    def _extend_compose(self, widgets: list[Widget]) -> None:
        pass


class KeyParser(XTermParser):
    """Textual's parser, taught the key sequences that it drops or misreads."""

    @property
    def undecided(self) -> bool:
        """Whether it has the start of a sequence, and waits for the rest."""
        return self._timeout_time is not None

    @override
    def feed(self, data: str) -> Iterable[Message]:
        """Textual gives up on a sequence after 32 bytes, which five composed characters take."""
        data = _COMPOSED.sub(lambda match: "".join(map(_character, match[1].split(":"))), data)
        return super().feed(data) if data else ()

    @override
    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        if name := _ALT_KEYS.get(sequence):
            return [events.Key(name, None)]
        if bare := _BARE_KEY.fullmatch(sequence):
            sequence = _character(bare[1] or bare[2]) or sequence
        try:
            # A terminal may be set to send these even though the protocol was not asked for.
            extended = self._parse_extended_key(sequence)
        except (ValueError, OverflowError):
            return [events.Key(Keys.Ignore, None)]
        if extended:
            return [key.copy() for key in extended]
        return super()._sequence_to_key_events(sequence, alt)


def _character(code: str) -> str:
    """The character with that decimal code, or "" if it is not printable."""
    character = chr(min(int(code), sys.maxunicode))
    return character if character.isprintable() else ""


async def run_binding(app: App[Any], key: str) -> None:
    await app._check_bindings(key)


def set_output(driver: "LinuxDriver", file: IO[str]) -> None:
    driver._file = file  # type: ignore[assignment]
