"""Rules such as `shell(git log *)`: how they are written, and what they match.

A pattern is matched word by word. A lone `*` at its end stands for any further words, or none.
Anywhere else, a `*` stands for any text within one word.
"""

import re
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from ctxchat.core.messages import Value

_RULE = re.compile(r"\s*([^\s()]+)\s*\((.*)\)\s*", re.DOTALL)


class Word(Value, frozen=True):
    """A word of a command, without its quotes."""

    text: str
    expands: bool = False  # The shell may turn it into other words, as it does with `*.py`.
    risky: bool = False  # No `*` stands for it, so a pattern has to spell it out.


class Target(Value, frozen=True):
    """One thing that a call would act on, such as one command of a pipeline, or a host."""

    words: tuple[Word, ...]
    suggestion: str = ""  # the pattern to offer for it; empty if there is no sensible one
    wider: tuple[str, ...] = ()  # other patterns that match it, such as a host without its port

    @classmethod
    def of(cls, name: str) -> "Target":
        return cls((Word(name),), "" if "*" in name else shlex.quote(name))

    def matches(self, pattern: str) -> bool:
        if pattern in self.wider:
            return True
        wanted = pattern_words(pattern)
        further = self.words[len(wanted) :]
        if wanted[-1:] == ("*",):
            wanted, further = wanted[:-1], self.words[len(wanted) - 1 :]
        elif further:
            return False
        return (
            len(wanted) <= len(self.words)
            and all(map(_fits, self.words, wanted))
            and not any(word.risky for word in further)
        )


def _fits(word: Word, wanted: str) -> bool:
    if word.text == wanted:
        return True
    # Through "..", `build/*` would reach any file at all.
    if word.expands or word.risky or ".." in word.text.split("/"):
        return False
    return fnmatchcase(word.text, re.sub(r"[\[?]", r"[\g<0>]", wanted))


@lru_cache(maxsize=1024)
def pattern_words(pattern: str) -> tuple[str, ...]:
    """There are none if it has a quote that is never closed."""
    with suppress(ValueError):
        return tuple(shlex.split(pattern))
    return ()


def split_rule(rule: str) -> tuple[str, str | None]:
    """The tool's name, and its pattern. A rule with no pattern covers every call."""
    match = _RULE.fullmatch(rule)
    return (match[1], match[2].strip()) if match else (rule.strip(), None)
