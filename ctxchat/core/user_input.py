"""Text on its way from the user to the log, in parts that know where they came from.

Only what the user typed is an order. Everything else is data, which runs and attaches nothing.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

from ctxchat.core.messages import Value
from ctxchat.core.text import well_formed

# A "pasted_line" is a paste of one line that is shown in full, so it counts as typed.
# So does a "piped_prompt", which is what `-p -` reads.
# "quoted" is text that ctxchat put there, such as a handoff, or whose origin was not recorded.
Origin = Literal["typed", "pasted_line", "pasted", "piped", "piped_prompt", "quoted"]
_SLASH_WORD = re.compile(r"/([\w.-]{1,64})(?:\s|\Z)")


class Span(Value, frozen=True, array_like=True):
    """A part as it is stored beside its text."""

    origin: Origin
    length: int


class InputPart(Value, frozen=True):
    """A run of text with one origin."""

    text: str
    origin: Origin = "typed"

    @property
    def is_typed(self) -> bool:
        return self.origin in ("typed", "pasted_line", "piped_prompt")


class UserInput(Value, frozen=True):
    """A draft, a queued message or a command line."""

    parts: tuple[InputPart, ...] = ()

    @classmethod
    def of(cls, given: "UserInput | str", origin: Origin = "typed") -> "UserInput":
        """The same text, safe to store, with no empty parts and with like neighbours merged."""
        parts = [InputPart(given, origin)] if isinstance(given, str) else given.parts
        runs = groupby((part for part in parts if part.text), lambda part: part.origin)
        return cls(
            tuple(InputPart(well_formed("".join(p.text for p in run)), o) for o, run in runs)
        )

    @classmethod
    def restored(cls, text: str, spans: Sequence[Span]) -> "UserInput":
        """Stored text. Without spans that match it, none of it is known to be typed."""
        if sum(span.length for span in spans) != len(text):
            return cls.of(text, "quoted")
        parts, start = [], 0
        for span in spans:
            parts.append(InputPart(text[start : start + span.length], span.origin))
            start += span.length
        return cls(tuple(parts))

    @classmethod
    def joined(cls, inputs: Iterable["UserInput"], between: str = "\n\n") -> "UserInput":
        parts = [part for one in inputs if one for part in (InputPart(between), *one.parts)]
        return cls.of(cls(tuple(parts[1:])))

    def __bool__(self) -> bool:
        return any(part.text for part in self.parts)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(Span(part.origin, len(part.text)) for part in self.parts)

    @property
    def typed(self) -> str:
        """What may hold orders. A line break stands for each part that is data."""
        return "".join(part.text if part.is_typed else "\n" for part in self.parts)

    @property
    def typed_start(self) -> str:
        """The text up to the first part that is data."""
        ends = (n for n, part in enumerate(self.parts) if not part.is_typed)
        return "".join(part.text for part in self.parts[: next(ends, None)])

    def without_pipes(self) -> "UserInput":
        kept = tuple(part for part in self.parts if part.origin not in ("piped", "piped_prompt"))
        return self if len(kept) == len(self.parts) else UserInput(kept).stripped()

    @property
    def slash_word(self) -> str:
        """The NAME, in lower case, of a typed /NAME at the start. A longer path is none."""
        match = _SLASH_WORD.match(self.typed_start)
        return match[1].lower() if match else ""

    def slice(self, start: int, end: int | None = None) -> "UserInput":
        parts, at = [], 0
        for part in self.parts:
            stop = None if end is None else max(end - at, 0)
            parts.append(InputPart(part.text[max(start - at, 0) : stop], part.origin))
            at += len(part.text)
        return UserInput(tuple(part for part in parts if part.text))

    def stripped(self) -> "UserInput":
        text = self.text
        return self.slice(len(text) - len(text.lstrip()), len(text.rstrip()))
