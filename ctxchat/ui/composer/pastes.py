"""Decides what a paste is: dropped files, a line that acts as typed, plain data, or a chip."""

import os
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctxchat.core.text import counted, visible
from ctxchat.core.user_input import InputPart

MOST_LINES = 10
MOST_CHARACTERS = 1500
WRITTEN_LEEWAY = 10  # text that is meant to be read and edited is folded only when far larger
LONGEST_DROP = 20_000  # characters

_LONE_RETURN = re.compile("\r(?!\n)")
_ODD_LINE_ENDS = re.compile("[\u2028\u2029]")  # the text area would make them plain ones
_DROP_START = re.compile(r"""\s*['"]?(?:/|file://|[A-Za-z]:\\|\\\\)""")


@dataclass(frozen=True, eq=False)
class Chip:
    """A large part of the draft, which the composer shows as a short label and sends in full."""

    number: int
    part: InputPart

    def label(self, tokens: int | None = None) -> str:
        text = self.part.text
        lines = counted(text.count("\n") + (not text.endswith("\n")), "line")
        cost = "" if tokens is None else f", ~{counted(tokens, 'token')}"
        return f"[{'Text' if self.part.is_typed else 'Paste'} #{self.number}: {lines}{cost}]"


def as_copied(pasted: str) -> str:
    """Terminals send each line feed of a paste as a carriage return."""
    return _LONE_RETURN.sub("\n", pasted)


def pasted_part(pasted: str) -> InputPart:
    data = InputPart(as_copied(pasted), "pasted")
    if "\n" in data.text.rstrip("\r\n") or needs_chip(data):
        return data
    return InputPart(data.text, "pasted_line")


def needs_chip(part: InputPart) -> bool:
    text, leeway = part.text, 1 if part.origin in ("pasted", "piped") else WRITTEN_LEEWAY
    if len(text) > MOST_CHARACTERS * leeway or text.count("\n") > MOST_LINES * leeway:
        return True
    return visible(text) != text.replace("\r\n", "\n") or bool(_ODD_LINE_ENDS.search(text))


def may_be_a_drop(pasted: str) -> bool:
    """A terminal pastes the absolute paths of the files that are dropped on it, on one line.

    Several lines are data, such as a listing, unless each is a `file://` address.
    """
    if len(pasted) > LONGEST_DROP or not _DROP_START.match(pasted):
        return False
    lines = as_copied(pasted).strip().split("\n")
    return len(lines) == 1 or all(line.startswith("file://") for line in lines)


def dropped_files(pasted: str) -> list[Path]:
    """The files that the paste names, if it holds nothing else. Blocking."""
    text = as_copied(pasted).strip()
    readings = [[text]]  # Some terminals do not quote a name that has spaces.
    with suppress(ValueError):
        words = shlex.split(text, posix=sys.platform != "win32")
        readings.append([word.strip('"') for word in words] if sys.platform == "win32" else words)
    for names in readings:
        paths = [_local_path(name) for name in names]
        if all(os.path.isabs(path) and os.path.isfile(path) for path in paths):  # noqa: PTH113, PTH117
            return [Path(path) for path in dict.fromkeys(paths)]
    return []


def _local_path(name: str) -> str:
    if not name.startswith(("file:///", "file://localhost/")):
        return name
    from urllib.request import url2pathname

    return url2pathname(name.removeprefix("file://").removeprefix("localhost"))
