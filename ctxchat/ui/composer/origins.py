"""Carries the origins of a draft over to a version of it that was edited elsewhere.

An outside editor returns plain text. What is new in it counts as typed, but a line of data stays
data when it is moved, copied or changed a little.
"""

import re
from collections.abc import Iterator

from ctxchat.core.text import shared_ends
from ctxchat.core.user_input import InputPart, Origin, UserInput

MOST_COMPARED = 250_000  # pairs of lines; beyond that, every new line counts as data
_ORDER = re.compile(r"([@!/]\S+)")  # might attach or run something

Line = tuple[InputPart, ...]


def carry_origins(before: UserInput, after: str) -> UserInput:
    if after == before.text:
        return before
    known: dict[str, Line] = {}
    for line in _lines(before):
        if _has_data(line) or _text(line) not in known:
            known[_text(line)] = line
    texts = after.split("\n")
    gone = [known[text] for text in sorted(known.keys() - set(texts)) if _has_data(known[text])]
    if len(gone) * len(set(texts) - known.keys()) > MOST_COMPARED:
        lines = [known.get(text, (InputPart(text, "pasted"),)) for text in texts]
    else:
        candidates = [(set(_text(line).split()), line) for line in gone]
        data = "\n".join(part.text for part in before.parts if not part.is_typed)
        in_data = set(_ORDER.findall(data)) - set(_ORDER.findall(before.typed))
        lines = [
            known.get(text) or tuple(_held_back(_changed(text, candidates), in_data))
            for text in texts
        ]
    return UserInput.of(UserInput(tuple(_joined(lines))))


def _lines(given: UserInput) -> Iterator[Line]:
    line: list[InputPart] = []
    for part in given.parts:
        for index, text in enumerate(part.text.split("\n")):
            if index:
                yield tuple(line)
                line = []
            line += [InputPart(text, part.origin)] * bool(text)
    yield tuple(line)


def _joined(lines: list[Line]) -> Iterator[InputPart]:
    """A line break takes the origin of the text before it, so that a paste stays one part."""
    last = InputPart("")
    for index, line in enumerate(lines):
        if index:
            yield InputPart("\n", last.origin)
        for last in line:
            yield last


def _changed(text: str, candidates: list[tuple[set[str], Line]]) -> Line:
    """A new line is typed, unless it holds half the words of a line of data that is gone."""
    words = set(text.split())
    shares = ((len(words & old) / len(old), line) for old, line in candidates if old)
    share, line = max(shares, key=lambda pair: pair[0], default=(0.0, ()))
    if share < 0.5:
        return (InputPart(text),)
    old, old_text = UserInput(line), _text(line)
    head, tail = shared_ends(old_text, text)
    replaced = old.slice(head, len(old_text) - tail).parts
    origin: Origin = next((part.origin for part in replaced if not part.is_typed), "typed")
    middle = InputPart(text[head : len(text) - tail], origin)
    return (*old.slice(0, head).parts, middle, *old.slice(len(old_text) - tail).parts)


def _held_back(line: Line, in_data: set[str]) -> Iterator[InputPart]:
    """An @path or a command that only the data held stays data, wherever it is put."""
    for part in line:
        for text in filter(None, _ORDER.split(part.text)):
            yield InputPart(text, "pasted" if part.is_typed and text in in_data else part.origin)


def _text(line: Line) -> str:
    return "".join(part.text for part in line)


def _has_data(line: Line) -> bool:
    return not all(part.is_typed for part in line)
