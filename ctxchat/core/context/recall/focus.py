"""Finds the sentence or line of a passage in which most of a question's terms meet."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain

from msgspec.structs import replace

from ctxchat.core.context.recall.search import Hits, holders
from ctxchat.core.messages import Value
from ctxchat.core.store.search.index import IndexedPassage
from ctxchat.core.store.search.words import UNSPACED

EXCERPT_BYTES = 200

_WORD = re.compile(f"[^\\W0-9{UNSPACED}]+|[0-9]{{3,}}|[{UNSPACED}]")
_LABEL = re.compile(r"(\w{1,30})[:：]")
# A call's arguments are JSON, where a line ends in a backslash and an n.
_SENTENCE = re.compile(r"(?s)(?=.)(?:[^.?!\\\n。？！]++|[.?!](?! )|\\(?!n))*+(?:[.?!] |\\n|.)?")


class Focus(Value, frozen=True, gc=False):
    """The sentence of a passage that holds the most weight of terms."""

    weight: float
    start: int
    end: int
    words: frozenset[str]


class Focuses(dict[int, Focus]):
    """Of the passages that hold any term, by id. Each is scanned once."""

    def __init__(self, hits: Sequence[Hits]) -> None:
        self._hits = hits
        self._uses: Counter[str] = Counter()

    def scan(self, pieces: Sequence[IndexedPassage]) -> None:
        new = {piece.id: piece for piece in pieces if piece.id not in self}
        for piece_id, held in holders(self._hits, new).items():
            self[piece_id] = _focus(new[piece_id].text, held)
        self._uses = Counter(chain.from_iterable(found.words for found in self.values()))

    def weight(self, piece: IndexedPassage) -> float:
        return self[piece.id].weight if piece.id in self else 0.0

    def is_routine(self, piece: IndexedPassage) -> bool:
        """Whether its sentence has no word of its own, like most lines of a log."""
        return piece.id in self and 1 not in map(self._uses.__getitem__, self[piece.id].words)


def _focus(text: str, held: Sequence[Hits]) -> Focus:
    """`held` are the terms that the index found in the text."""
    edges = _edges(text)
    opening = label(text)
    weights = [0.0] * (len(edges) - 1)
    for found in held:
        places = {bisect_right(edges, at.start()) - 1 for at in found.pattern.finditer(text)}
        # A label speaks for every sentence, and a form that only the index knows could be in any.
        for place in places if places and found.term.text != opening else range(len(weights)):
            weights[place] += found.weight
    best = weights.index(max(weights))
    start, end = edges[best : best + 2]
    return Focus(weights[best], start, end, frozenset(_WORD.findall(text, start, end)))


def excerpt(piece: IndexedPassage, around: Focus) -> IndexedPassage:
    """The sentence in focus, and those after and before it that are short enough to come along."""
    text, start, end = piece.text, around.start, around.end
    edges = _edges(text)
    for edge in sorted(edges, key=lambda edge: max(edge - around.end, 2 * (around.start - edge))):
        wider = min(start, edge), max(end, edge)
        if len(text[slice(*wider)].encode()) <= EXCERPT_BYTES:
            start, end = wider
    return replace(piece, start=piece.start + start, text=text[start:end])


def label(text: str) -> str:
    """The name before a colon at its start, as in a quoted dialogue."""
    found = _LABEL.match(text)
    return found[1].lower() if found else ""


def _edges(text: str) -> list[int]:
    return [0, *accumulate(map(len, _SENTENCE.findall(text)))]
