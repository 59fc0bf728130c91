"""A command's output, bounded in size, as a terminal would show it.

Colours and redrawn progress bars mean nothing to a model, and can cost thousands of tokens. A
terminal emulator would wrap long lines, expand tabs and forget what scrolled away, so only the
movements of the cursor are followed here.
"""

import io
import re
from collections.abc import Callable

from ctxchat.core.files.opening import MAX_TEXT_BYTES

_TAIL = 1_000_000
_MOST_PADDING = 1_000_000  # A few bytes can move the cursor far to the right.
_MOVE = r"\x1b\[[0-9;]{0,12}[A-HJKfsu]|\x1b[78Mc]"
# What changes no text: colours, modes, titles, the addresses of links, pictures and the bell.
_INVISIBLE = re.compile(
    rf"""(?!{_MOVE})
    (?: \x1b\[ [0-?]* [ -/]* [@-~]
      | \x1b[\]P^_X] [^\a\x1b\n]* (?:\a|\x1b\\)
      | \x1b [ -/]* [0-~]?
      | [\a\x0e\x0f] )""",
    re.VERBOSE,
)
_PIECES = re.compile(rf"({_MOVE}|[\r\b])|[^\r\b\x1b]+")


class Printed:
    """A command's output: all of it up to the limit, and beyond that its start and its end."""

    def __init__(self, hide: Callable[[str], str]) -> None:
        self.size = 0
        self._hide = hide
        self._head = bytearray()
        self._tail = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        free = MAX_TEXT_BYTES - _TAIL - len(self._head)
        self._head += data[:free]
        self._tail += data[free:]
        del self._tail[:-_TAIL]

    def text(self) -> str:
        """Blocks for a while if there is much to redraw."""
        if lost := self.size - len(self._head) - len(self._tail):
            gap = f"\n[{lost:,} bytes were not kept]\n"
            return "".join([self._shown(self._head), gap, self._shown(self._tail)])
        return self._shown(self._head + self._tail)

    def end(self, size: int) -> str:
        return self._shown((self._head[-size:] + self._tail[-size:])[-size:])

    def _shown(self, data: bytearray) -> str:
        # Redrawing can cover a part of a key, and removing colours can put one together.
        return self._hide(as_on_screen(self._hide(data.decode("utf-8", "replace"))))


def as_on_screen(text: str) -> str:
    if any(control in text for control in "\x1b\a\x0e\x0f"):
        text = _INVISIBLE.sub("", text)
    text = text.replace("\r\n", "\n")
    # While the cursor is never moved, erasing from it to the end of the line does nothing.
    unmoved = text.replace("\x1b[K", "")
    if not any(control in unmoved for control in "\r\b\x1b"):
        return unmoved
    screen = _Screen()
    for piece in _PIECES.finditer(text):
        (screen.move if piece[1] else screen.write)(piece[0])
    return screen.text()


class _Screen:
    """Lines of any length and number, with a cursor."""

    def __init__(self) -> None:
        # A line becomes a buffer when it is first written over, so that doing so copies nothing.
        self._lines: list[str | io.StringIO] = [""]
        self._row = self._column = 0
        self._saved = (0, 0)
        self._top: int | None = None  # where a program that redraws the whole screen starts
        self._padding = _MOST_PADDING

    def text(self) -> str:
        # Spaces at the end of a redrawn line were only there to wipe out a longer text.
        lines = (s if isinstance(s, str) else s.getvalue().rstrip(" ") for s in self._lines)
        text = "\n".join(lines)
        return text.rstrip("\n") + "\n" if text.endswith("\n\n") else text

    def write(self, text: str) -> None:
        first, *others = text.split("\n")
        self._put(first)
        for line in others:
            self._row, self._column = self._row + 1, 0
            if self._row == len(self._lines):
                self._lines.append("")
            self._put(line)

    def move(self, code: str) -> None:
        first, second, *_ = (int(number or 0) for number in f"{code[2:-1]};".split(";"))
        steps, row, column = first or 1, self._row, self._column
        match code[-1]:
            case "\r" | "G":
                column = steps - 1
            case "\b" | "D":
                column -= steps
            case "C":
                column += steps
            case "A" | "M" | "F":
                row, column = row - steps, 0 if code[-1] == "F" else column
            case "B" | "E":
                row, column = row + steps, 0 if code[-1] == "E" else column
            case "H" | "f":
                row, column = self._home() + steps - 1, second - 1
            case "7" | "s":
                self._saved = row, column
            case "8" | "u":
                row, column = self._saved
            case "K":
                self._erase_line(first)
            case "J" if not first:
                self._erase_line(0)
                del self._lines[row + 1 :]
            case _ if code[-1] == "c" or first == 2:
                row, column = self._home(), 0
                self._lines[row:] = [""]
        if row >= len(self._lines) and code[-1] in "Hf":
            self._lines.append("")
        self._row, self._column = max(0, min(row, len(self._lines) - 1)), max(0, column)

    def _home(self) -> int:
        """What was printed before the screen was first cleared stays, as it would in scrollback."""
        if self._top is None or self._top >= len(self._lines):
            self._lines += [""] * bool(self._lines[-1])
            self._top = len(self._lines) - 1
        return self._top

    def _put(self, text: str) -> None:
        if not text:
            return
        if self._column == 0 and not self._lines[self._row]:
            self._lines[self._row], self._column = text, len(text)
            return
        line = self._buffer()
        if (gap := self._column - line.seek(0, io.SEEK_END)) > 0:
            self._padding -= line.write(" " * (gap if gap <= self._padding else 1))
        else:
            line.seek(self._column)
        line.write(text)
        self._column = line.tell()

    def _erase_line(self, mode: int) -> None:
        """Mode 0 erases from the cursor on. The others are used to erase all of it."""
        if mode or not self._column:
            self._lines[self._row] = ""
        elif self._column < (line := self._buffer()).seek(0, io.SEEK_END):
            line.truncate(self._column)

    def _buffer(self) -> io.StringIO:
        if isinstance(line := self._lines[self._row], str):
            line = self._lines[self._row] = io.StringIO(line, newline="")
        return line
