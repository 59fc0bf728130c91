"""Ranks a session's passages for a question.

The passages with the most weight of terms are read with their neighbours, since a topic spans
several messages and an answer often shares no word with the question that it follows. A score is
a sum of signs, and reads as log odds: one point more is about e times as likely to be wanted.
"""

import heapq
import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ctxchat.core.context.recall.focus import EXCERPT_BYTES, Focus, Focuses, excerpt, label
from ctxchat.core.context.recall.search import Hits
from ctxchat.core.context.recall.shortlist import shortlist
from ctxchat.core.messages import Value
from ctxchat.core.store.search.index import Index, IndexedPassage

_SEEDS = 48
_REACH = 4  # passages read on either side of a seed
_UNTRIMMED = 2
_LABEL_BYTES = 60

_FADE = 0.85  # of a term's weight, across each passage or each _STEP_BYTES of a long one
_STEP_BYTES = 200
_BACKWARDS = 0.9  # what leads up to a term matters less than what follows it

_IN_ONE_SENTENCE = 3.0
_NEARBY = 5.0
_ANSWERS_A_MATCH = 1.7
_SPEAKER_NAMED = 3.0
_FIRST_HAND = 0.9
_SPECIFIC = 0.6
_ROUTINE = 2.5

_FIRST_PERSON = re.compile(r" (?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b")
_NAME_OR_NUMBER = re.compile(r"[0-9A-Z](?:(?<=[0-9])|(?<=[a-z] .)[a-z])")


class Ranked(Value, frozen=True, gc=False):
    """A passage with its score for a question, and the measures behind that score."""

    piece: IndexedPassage
    score: float
    held: float  # the weight of the terms in its best sentence
    telling: float  # the weight of the telling terms in it and, faded, near it
    is_part: bool  # of a longer text
    is_routine: bool
    focus: Focus | None  # None if it holds no term
    needs_only_excerpt: bool = False

    def trimmed(self) -> "Ranked":
        return self.excerpted() if self.needs_only_excerpt else self

    def excerpted(self) -> "Ranked":
        return replace(self, piece=excerpt(self.piece, self.focus)) if self.focus else self


def rank(index: Index, hits: Sequence[Hits], wanted: Callable[[int], bool]) -> list[Ranked]:
    """The most worthwhile first; of equals, the newest."""
    totals = shortlist(index, hits, wanted)
    if not totals:
        return []
    focuses = Focuses(hits)
    runs = index.runs(_seeds(index.pieces(totals), totals, focuses))
    focuses.scan([piece for run in runs for piece in run])
    top = max(totals.values())
    scored = [one for run in runs for one in _scored(run, hits, focuses, top)]
    return _in_order([one for one in scored if wanted(one.piece.id)])


def _seeds(
    listed: list[IndexedPassage], totals: dict[int, float], focuses: Focuses
) -> dict[int, int]:
    """The strongest passages, and how far to read around each."""

    def strength(piece: IndexedPassage) -> tuple[float, bool, int]:
        return totals[piece.id] + 2 * focuses.weight(piece), not focuses.is_routine(piece), piece.id

    focuses.scan(listed)
    seeds = heapq.nlargest(_SEEDS, listed, strength)
    return {seed.id: 1 if _is_long(seed) else _REACH for seed in seeds}


def _is_long(piece: IndexedPassage) -> bool:
    return piece.start > 0 or len(piece.text.encode()) > 2.5 * _STEP_BYTES


def _in_order(ranked: list[Ranked]) -> list[Ranked]:
    """The very best come first, and whole. After them, a long text gives only excerpts."""
    ranked.sort(key=lambda one: (one.score, one.piece.id), reverse=True)
    rest = [
        replace(one, needs_only_excerpt=one.is_part and one.focus is not None)
        for one in ranked[_UNTRIMMED:]
    ]
    return ranked[:_UNTRIMMED] + sorted(rest, key=_worth, reverse=True)


def _worth(one: Ranked) -> float:
    """Log odds for each byte that it takes."""
    size = EXCERPT_BYTES if one.needs_only_excerpt else len(one.piece.text.encode())
    return one.score - math.log(size + _LABEL_BYTES)


def _scored(
    run: list[IndexedPassage], hits: Sequence[Hits], focuses: Focuses, top: float
) -> Iterator[Ranked]:
    near, telling = _nearby(run, hits)
    held = [focuses.weight(piece) for piece in run]
    asked = {found.term.text for found in hits}
    for place, piece in enumerate(run):
        beside = slice(max(place - 1, 0), place + 2)
        is_part = piece.start > 0 or sum(other.ref == piece.ref for other in run[beside]) > 1
        # Within a long text, two passages away is already another subject.
        if is_part and not any(held[beside]):
            continue
        weight = _IN_ONE_SENTENCE * held[place] + _NEARBY * near[place]
        if place and run[place - 1].text.rstrip().endswith(("?", "？")):
            weight += _ANSWERS_A_MATCH * held[place - 1]
        is_routine = focuses.is_routine(piece)
        score = weight / top + _promise(piece, asked)
        score -= _ROUTINE * is_routine * (held[place] / top) ** 2
        yield Ranked(
            piece, score, held[place], telling[place], is_part, is_routine, focuses.get(piece.id)
        )


def _nearby(run: list[IndexedPassage], hits: Sequence[Hits]) -> tuple[list[float], list[float]]:
    """For each passage, the weight of all terms and of the telling ones, faded by distance."""
    fades = [_FADE ** max(len(piece.text) / _STEP_BYTES, 1) for piece in run]
    near, telling = [0.0] * len(run), [0.0] * len(run)
    for found in hits:
        if any(holds := [piece.id in found.ids for piece in run]):
            after, before = _faded(holds, fades), _faded(holds[::-1], fades[::-1])[::-1]
            for place, shares in enumerate(zip(after, before, strict=True)):
                share = max(shares[0], shares[1] * _BACKWARDS)
                near[place] += share * found.weight
                telling[place] += share * found.term.weight * found.term.telling
    return near, telling


def _faded(holds: list[bool], fades: list[float]) -> list[float]:
    share = 0.0
    return [share := 1.0 if has else share * fade for has, fade in zip(holds, fades, strict=True)]


def _promise(piece: IndexedPassage, asked: set[str]) -> float:
    """What speaks for a passage besides its terms."""
    return (
        _SPEAKER_NAMED * (_voice(piece) in asked)
        + _FIRST_HAND * bool("我" in piece.text or _FIRST_PERSON.search(" " + piece.text))
        + _SPECIFIC * bool(_NAME_OR_NUMBER.search(piece.text))
    )


def _voice(piece: IndexedPassage) -> str:
    """The file or tool that it comes from, or the name that opens a line of a quoted dialogue."""
    if piece.speaker not in ("user", "assistant"):
        return piece.speaker.rpartition("/")[2].lower()
    return label(piece.text)
