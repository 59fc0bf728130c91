"""Decides what a paste is: one line that acts as typed, data shown in full, or a chip."""

import re
from dataclasses import dataclass

from ctxchat.core.text import counted, visible
from ctxchat.core.user_input import InputPart

MOST_LINES = 10
MOST_CHARACTERS = 1500
WRITTEN_LEEWAY = 10  # text that is meant to be read and edited is folded only when far larger

_LONE_RETURN = re.compile("\r(?!\n)")
_ODD_LINE_ENDS = re.compile("[\u2028\u2029]")  # the text area would make them plain ones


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
