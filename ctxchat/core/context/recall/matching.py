"""Where a question occurs in a session: each of its terms by word, and all of it by meaning.

Every array here has a column for each of the session's passages, in the order of the log.
"""

import math
from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from ctxchat.core.context.recall.query import Term
from ctxchat.core.providers.embedded.embedder import Embedder
from ctxchat.core.store.search.index import Index
from ctxchat.core.store.search.vectors import Floats, Ints, Outline, Vectors
from ctxchat.core.store.search.words import any_of, close_together
from ctxchat.core.text import both_ends

MOST_MATCHES = 20_000  # of one term, the newest

_MOST_FOLLOWED = 12  # terms; of a longer message, the rarest
_EMBEDDED_AT_EACH_END = 200  # characters of the question
_FADE = 0.8  # of a term's weight, with each passage that lies between
_REACH = 4
_SYNONYM = 0.9  # what the passage closest to a term in meaning counts for, beside one that holds it
_LEAST_SYNONYM = 0.25  # if no passage has this cosine with a term, it counts for less still


class Matches:
    """How well each passage of a session matches one question, by words and by meaning."""

    def __init__(
        self, index: Index, outline: Outline, asked: Sequence[Term], hidden: Collection[int]
    ) -> None:
        self.outline = outline
        self._is_shown = ~np.isin(outline.seqs, list(hidden))
        found = {term: self._places(index, any_of(term.spellings)) for term in asked}
        self.terms = _followed(found)
        count = len(outline.ids)
        self.holds: Floats = np.zeros((len(self.terms), count), np.float32)  # a row for each term
        for row, term in zip(self.holds, self.terms, strict=True):
            row[found[term]] = 1
        weights = [term.weight * rarity(len(found[term]), count) for term in self.terms]
        self.weights: Floats = np.array(_without_bridges(self.terms, weights), np.float32)
        pairs = zip(self.terms, self.weights.tolist(), strict=True)
        self.sought = [(term.text, term.pattern, weight) for term, weight in pairs]
        self.present = self.holds  # like `holds`, but with a share for what means much the same
        # These are NaN where a passage has no vector. Both are about 0 for unrelated text.
        self.similarity = self.distinctive = np.full(count, np.nan, np.float32)

    def add_meaning(self, question: str, embedder: Embedder, vectors: Vectors) -> None:
        text = both_ends(question, _EMBEDDED_AT_EACH_END)
        if not embedder.can_read(text):
            return
        whole = embedder.embed([text])[0]
        # The question's rarer words on their own tell its subject from its phrasing.
        shares = zip(self.terms, self.holds.mean(1), strict=True)
        rare = " ".join(term.text for term, share in shares if share < 0.1)
        subject = whole + embedder.embed([rare])[0] if rare else whole
        # One number or identifier is as close to another as can be, and means something else.
        words = [n for n, term in enumerate(self.terms) if term.text.isalpha() and not term.is_pair]
        queries = np.vstack([whole, subject / np.linalg.norm(subject)])
        if words:
            queries = np.vstack([queries, embedder.embed([self.terms[n].text for n in words])])
        if not (found := vectors.cosines(self.outline, queries)):
            return
        plain, centred = found
        self.similarity = (plain[0] - embedder.floor) / (1 - embedder.floor)
        self.distinctive = centred[1]
        close = np.fmax(centred[2:], 0) * self._is_shown
        close /= close.max(1, keepdims=True, initial=_LEAST_SYNONYM)
        self.present = self.holds.copy()
        self.present[words] = np.maximum(self.holds[words], _SYNONYM * close**2)

    def close_pairs(self, index: Index) -> Floats:
        """A weight for each passage in which two of the rarest terms stand close together."""
        rows = [n for n in np.argsort(-self.weights) if self.holds[n].any()]
        weights = np.zeros(len(self.outline.ids), np.float32)
        for one, other in combinations(rows[:3], 2):
            query = close_together(self.terms[one].spellings, self.terms[other].spellings)
            weights[self._places(index, query)] += (self.weights[one] + self.weights[other]) / 2
        return weights

    def _places(self, index: Index, query: str) -> Ints:
        places, known = self.outline.places(np.array(index.matches(query, MOST_MATCHES), np.int64))
        return places[known & self._is_shown[places]]


def rarity(holders: int, passages: int) -> float:
    """BM25's inverse document frequency, within the one session."""
    return math.log(1 + (max(passages - holders, 0) + 0.5) / (max(holders, 1) + 0.5))


def nearby(rows: Floats) -> Floats:
    """Each value, or a neighbour's faded by distance, since a topic spans several messages."""
    spread = rows.copy()
    for _ in range(_REACH):
        faded = spread * np.float32(_FADE)
        np.maximum(spread[:, 1:], faded[:, :-1], out=spread[:, 1:])
        np.maximum(spread[:, :-1], faded[:, 1:], out=spread[:, :-1])
    return spread


def _followed(found: dict[Term, Ints]) -> list[Term]:
    """The rarest terms, which are the ones that the search goes by.

    A pair of characters that occurs nowhere, and overlaps one that does, is left out as no word.
    """
    pairs = [term.text for term, ids in found.items() if term.is_pair and len(ids)]
    starts, ends = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    terms = [
        term
        for term, ids in found.items()
        if len(ids) or not term.is_pair or (term.text[0] not in ends and term.text[1] not in starts)
    ]
    rarest = sorted(terms, key=lambda term: len(found[term]) or math.inf)[:_MOST_FOLLOWED]
    return [term for term in terms if term in rarest]


def _without_bridges(terms: list[Term], weights: list[float]) -> list[float]:
    """Caps the weight of a pair of characters that spans two words, which is rare by chance."""
    capped = list(weights)
    for n in range(1, len(terms) - 1):
        before, term, after = terms[n - 1 : n + 2]
        if term.is_pair and term.text == before.text[-1] + after.text[0]:
            capped[n] = min(weights[n - 1 : n + 2])
    return capped
