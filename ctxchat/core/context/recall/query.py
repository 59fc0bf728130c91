"""Turns a message into the terms to search for."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ctxchat.core.context.recall.vocabulary import (
    COMMON,
    EMPTY,
    EMPTY_UNSPACED,
    FORMS,
    LOOKING_BACK,
)
from ctxchat.core.messages import Value
from ctxchat.core.store.search.words import UNSPACED, narrow, phrase

MOST_TERMS = 32
_READ_AT_EACH_END = 600  # a long message is mostly a paste, with the question before or after it

_LETTER = f"[^\\W_{UNSPACED}]"
_TOKEN = re.compile(f"(?P<unspaced>[{UNSPACED}]+)|{_LETTER}+(?:[-_./:@\\\\]+{_LETTER}+)*")
_WORD = re.compile(f"{_LETTER}+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_NAME = re.compile(f"(?<=[a-z,] )[A-Z]|(?<=[{UNSPACED}])[A-Za-z]|[A-Za-z]+[0-9]")
_LOOKING_BACK = re.compile(LOOKING_BACK, re.IGNORECASE | re.VERBOSE)
_WITH_PARTICLE = re.compile("([a-z]{3,})(out|up|back|off|down|over)")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ions?|ies|ied|e[ds]?|s|y)$")
_HIRAGANA = "[\u3041-\u3096]+"
_UNSPACED_EDGE = re.compile("|".join([*sorted(EMPTY_UNSPACED, key=len, reverse=True), _HIRAGANA]))
_KATAKANA_OR_OTHER = re.compile("[\u30a1-\u30fc]+|[^\u30a1-\u30fc]+")


class Term(Value, frozen=True):
    """A word, identifier or pair of characters to search for."""

    text: str
    weight: float = 1.0
    telling: bool = True  # finding it is a sign that a passage is relevant
    is_name: bool = False  # a proper noun, an identifier or a path
    is_pair: bool = False  # two characters of an unspaced script, which may or may not be a word

    @property
    def forms(self) -> list[str]:
        """With the spellings that stemming misses, such as "bought" and "time out"."""
        joined = _WITH_PARTICLE.fullmatch(self.text)
        return (
            [self.text, " ".join(joined.groups())] if joined else FORMS.get(self.text, [self.text])
        )

    @property
    def query(self) -> str:
        return " OR ".join(map(phrase, self.forms))

    def straddles(self, words: Iterable["Term"]) -> bool:
        """Whether this pair of characters lies across the edge of one of these words."""
        pairs = (word.text for word in words if word.is_pair)
        return self.is_pair and any(p[1] == self.text[0] or p[0] == self.text[1] for p in pairs)

    def pattern(self) -> re.Pattern[str]:
        """Roughly what the query matches, to place it within a passage."""
        stems = [_ENDING.sub("", form) for form in self.forms]
        spellings = {
            re.escape(one) for stem in stems for one in (stem, stem.capitalize(), stem.upper())
        }
        starts = (f"{one}(?<![a-z]{one})" if one.islower() else one for one in sorted(spellings))
        return re.compile("|".join(starts))


def terms(message: str) -> list[Term]:
    if len(message) > 2 * _READ_AT_EACH_END:
        message = f"{message[:_READ_AT_EACH_END]}\n{message[-_READ_AT_EACH_END:]}"
    found: dict[str, Term] = {}
    for token in _TOKEN.finditer(narrow(message)):
        for term in _unspaced(token[0]) if token["unspaced"] else _spaced(token):
            found.setdefault(term.text, term)
    return _from_both_ends(list(found.values()))


def keywords(text: str) -> list[str]:
    """The words of substance in a text, in lower case."""
    return [term.text for term in terms(text)]


def looks_back(message: str) -> bool:
    """Whether it says that it is about something from before."""
    return bool(_LOOKING_BACK.search(message[:_READ_AT_EACH_END] + message[-_READ_AT_EACH_END:]))


def _from_both_ends(found: list[Term]) -> list[Term]:
    if len(found) > MOST_TERMS:
        found = [term for term in found if term.telling]
    half = MOST_TERMS // 2
    return found if len(found) <= MOST_TERMS else found[:half] + found[-half:]


def _spaced(match: re.Match[str]) -> Iterator[Term]:
    """A word; or a path, identifier or number, whole and by its parts."""
    token = match[0]
    is_name = bool(_NAME.match(match.string, match.start()))
    parts = [part.lower() for word in _WORD.findall(token) for part in _HUMP.split(word)]
    if len(parts) > 1:
        yield Term(token.lower(), is_name=True)
    for part in parts:
        if part not in EMPTY:
            telling = part not in COMMON and len(part) > 1
            yield Term(part, (1.0 if telling else 0.7) / len(parts) ** 0.5, telling, is_name)


def _unspaced(run: str) -> Iterator[Term]:
    """Overlapping pairs of characters stand in for words, whose edges are unknown."""
    stretches = list(filter(None, _UNSPACED_EDGE.split(run)))
    is_alone = len(stretches) == 1 and looks_back(run)
    for stretch in stretches:
        for word in _KATAKANA_OR_OTHER.findall(stretch):
            if len(word) == 1 or "\u30a1" <= word[0] <= "\u30fc":
                yield Term(word, telling=len(word) > 1 or is_alone)
            else:
                pairs = map("".join, pairwise(word))
                yield from (Term(pair, 0.7, pair not in COMMON, is_pair=True) for pair in pairs)
