"""Carries a change from the text that a model sees over to the bytes of the file.

The model sees every line end as a newline, a placeholder for a key, U+FFFD for an invalid byte,
and perhaps the wrong letters if the encoding is a guess. Whatever of these it leaves as it was
keeps its stored bytes.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import Encoding, with_newlines
from ctxchat.core.files.diffs import differences, split_lines
from ctxchat.core.files.redaction import Redactor

_INVALID_BYTE = re.compile("[\udc80-\udcff]")
_NOT_ASCII = "[^\0-\x7f]+"


class EditableText:
    """A text file in memory. `shown` is what the model sees of it, and `encode` gives its bytes."""

    def __init__(self, data: bytes, name: str, encoding: Encoding, redactor: Redactor) -> None:
        self._name = name
        self._encoding = encoding
        self._redactor = redactor
        try:
            stored = encoding.decode(data, "surrogateescape")
            intact = not data or encoding.encode(stored) == data
        except UnicodeError:
            intact = False
        if not intact:
            raise UsageError(
                f"{name} is not wholly valid as {encoding.name}, so a change would damage other "
                "bytes. Give its true `encoding`, or change it with the shell."
            )
        self._damaged = bool(_INVALID_BYTE.search(stored))
        self._lines = split_lines(stored)
        self._line_end = _usual_line_end(stored)
        self.shown = self._show(stored)

    def replace(self, start: int, end: int, text: str) -> None:
        """Puts `text` in the place of `shown[start:end]`."""
        self.replace_each([(start, end)], text)

    def replace_each(self, spans: Iterable[tuple[int, int]], text: str) -> None:
        """Puts `text` in the place of each span of `shown`. They ascend and do not overlap."""
        text = with_newlines(text) if self._line_end else text
        lines: list[str] = []
        shown: list[str] = []
        done = lines_done = 0
        for head, tail, kept in _by_whole_lines(self.shown, spans):
            old, new = split_lines(self.shown[head:tail]), text.join(kept)
            first = lines_done + self.shown.count("\n", done, head)
            lines += self._lines[lines_done:first]
            lines += self._merged(self._lines[first : first + len(old)], old, split_lines(new))
            shown += self.shown[done:head], with_newlines(new)
            done, lines_done = tail, first + len(old)
        self._lines = lines + self._lines[lines_done:]
        self.shown = "".join(shown) + self.shown[done:]

    def encode(self) -> bytes:
        lines, previous = [], ""
        for line in self._lines:
            # A bare CR and the LF of an empty line after it would be read as one line end.
            lines.append("\r\n" if line == "\n" and previous.endswith("\r") else line)
            previous = line
        try:
            return self._encoding.encode("".join(lines))
        except UnicodeEncodeError as error:
            raise UsageError(
                f"{self._name} is saved as {self._encoding.name}, which has no "
                f"{error.object[error.start]!r}. Leave that out, or convert the file first."
            ) from error

    def _show(self, stored: str) -> str:
        if self._damaged:
            stored = self._encoding.decode(self._encoding.encode(stored))
        return self._redactor.hide(with_newlines(stored))

    def _merged(self, stored: list[str], old: list[str], new: list[str]) -> list[str]:
        blocks = differences(old, new)
        restore = self._restorer("".join(stored[n] for block in blocks for n in block.old))
        merged, done = [], 0
        for gone, come in blocks:
            merged += stored[done : gone.start]
            done = gone.stop
            # A new line takes the end of the line that it replaces, and the last that of the last.
            ends = [_end_of(stored[n]) for n in gone]
            ends = ([*ends[:-1], *[""] * len(come)][: len(come) - 1] + ends[-1:] + [""])[
                : len(come)
            ]
            for n, line_end in zip(come, ends, strict=True):
                line = restore(new[n])
                if self._line_end and line.endswith("\n"):
                    line = line[:-1] + (line_end or self._line_end)
                merged.append(line)
        return merged + stored[done:]

    def _restorer(self, removed: str) -> Callable[[str], str]:
        """A function that gives keys and uncertain letters the form that they had in `removed`."""
        uncertain = self._redactor.placeholders.pattern
        if self._encoding.guessed or self._damaged:
            uncertain += f"|{_NOT_ASCII}"
        originals: dict[str, deque[str]] = defaultdict(deque)
        for stored in re.findall(f"{self._redactor.hidden.pattern}|{uncertain}", removed):
            originals[self._show(stored)].append(stored)

        def original(match: re.Match[str]) -> str:
            waiting = originals[match[0]]
            return waiting.popleft() if waiting else self._checked(match[0])

        pattern = re.compile(uncertain)
        return lambda line: pattern.sub(original, line)

    def _checked(self, new: str) -> str:
        """A placeholder or non-ASCII text that the replaced lines did not hold."""
        if new.isascii():
            raise UsageError(
                f"{new} only stands for a key, and cannot be written to {self._name}. "
                "Refer to the variable, or ask the user to put the key in."
            )
        if self._encoding.guessed:
            raise UsageError(
                f"{self._name} is not UTF-8, and {self._encoding.name} is only a guess, so "
                f"{new[:20]!r} was not written. Keep to ASCII, or find out the file's encoding "
                "(the user may know) and give it as `encoding`."
            )
        if "\ufffd" in new:
            raise UsageError(
                f"U+FFFD only stands for invalid bytes in {self._name}, and cannot be written. "
                "Leave that word as it is, or replace it whole."
            )
        return new


def _by_whole_lines(
    text: str, spans: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int, list[str]]]:
    """Each run of lines that the spans touch: its start, its end, and its text around the spans.

    A run reaches to the end of the line that goes on after its last span.
    """
    kept: list[str] = []
    head = tail = done = 0
    for start, end in spans:
        if kept and start >= tail:
            yield head, tail, [*kept, text[done:tail]]
            kept = []
        if not kept:
            head = done = text.rfind("\n", 0, start) + 1
        if end >= tail:
            tail = text.find("\n", end) + 1 or len(text)
        kept.append(text[done:start])
        done = end
    if kept:
        yield head, tail, [*kept, text[done:tail]]


def _usual_line_end(text: str) -> str:
    """Empty for a text without any."""
    both = text.count("\r\n")
    counts = {"": 0, "\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return max(counts, key=counts.__getitem__)


def _end_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
