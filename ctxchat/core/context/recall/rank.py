"""Ranks a session's passages for a question, and says how far the question is about them at all.

The index and the vectors give a shortlist, whose text is then read. A score is a weighted sum of
signs, and reads as log odds: one point more is about e times as likely to be wanted.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ctxchat.core.context.recall.matching import Matches, nearby
from ctxchat.core.context.recall.query import Term
from ctxchat.core.context.recall.text import Ranked, Scope
from ctxchat.core.store.search.index import Index, IndexedPassage
from ctxchat.core.store.search.vectors import Floats, Ints, Kind, Mask, Outline
from ctxchat.core.store.search.words import UNSPACED, narrow

WEIGHTS = {
    "near": 3.0,  # the share of the terms that are in it or close by, by word or by meaning
    "meaning": -0.4,  # the logarithm of its place in the order by meaning
    "either": -0.4,  # the same by meaning or by words, whichever is better
    "sentence": 2.0,  # the share of the terms that meet in one of its sentences
    "answers": 1.5,  # the share of the terms in a question just before it
    "voice": 1.5,  # the question names its file, its tool or its speaker
    "personal": 1.5,  # someone speaks of themselves
    "own": 2.0,  # the user asks about themselves, and these are their words
    "part": -1.0,  # it is a part of a longer text
    "routine": -3.0,  # its sentence has no word of its own, like most lines of a log
}

_SHORTLIST = {Kind.USER: 70, Kind.ASSISTANT: 90, Kind.ATTACHMENT: 120}  # the last is for all files
_EXCERPT_BYTES = 200
# Relevance rises from none to full between the two values of each pair.
_SIMILAR = (0.41, 0.5)  # the cosine of the closest passage
_SHARE_OF_WORDS = (0.3, 0.5)  # of the telling ones, that occur together
_SHARE_BESIDE_MEANING = (0.5, 0.75)  # the same, where the model has had its say
_USUAL = 0.15  # a session's median cosine beyond this shows only how the model sees its language
_TWO_WORDS = 1.3  # more than any one word counts for
_NAME_BONUS = 0.3
_FREQUENT = 0.05
_FEW = 20  # passages; what a session of no more has in common may well be its subject
_CLOSE = 0.25  # a passage this far above the median cosine counts as a match

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b|[我私僕]")
_LABEL = re.compile(r"(\w{1,30})[:：]")
_SHORT_WORD = re.compile(f"[^\\W0-9{UNSPACED}]{{1,3}}")
_WORD = re.compile(f"[^\\W0-9{UNSPACED}]+|[0-9]{{3,}}|[{UNSPACED}]")
# A call's arguments are JSON, where a line ends in a backslash and an n.
_SENTENCE = re.compile(r"(?s)(?=.)(?:[^.?!\\\n。？！]++|[.?!](?! )|\\(?!n))*+(?:[.?!] |\\n|.)?")


class _Focus(NamedTuple):
    """The sentence or line of a passage that holds the most weight of terms."""

    weight: float
    start: int
    end: int
    edges: list[int]  # of all the passage's sentences


def rank(index: Index, matches: Matches, question: str, scope: Scope) -> list[Ranked]:
    """The likeliest first; of equals, the newest."""
    outline, weights = matches.outline, matches.weights
    held, near = weights @ matches.holds, weights @ nearby(matches.present)
    wanted = _covered(outline, scope) & ((near > 0) | (matches.similarity > 0))
    if not wanted.any():
        return []
    top = max(held[wanted].max(), 1e-6)
    held, near = held / top, near / max(near[wanted].max(), 1e-6)
    rough = near + held / 2 + 2 * np.nan_to_num(matches.distinctive)
    if np.count_nonzero(wanted & (held > 0.8)) > min(_SHORTLIST.values()):
        rough += matches.close_pairs(index) / top
    if not (pieces := index.pieces(outline.ids[_shortlist(outline, rough, wanted)].tolist())):
        return []
    places = outline.places([piece.id for piece in pieces])[0]
    focuses = list(map(partial(_focus, matches), pieces, matches.holds[:, places].T.tolist()))
    signs = _signs(matches, question, pieces, focuses, held, near)
    scores = sum((WEIGHTS[name] * sign for name, sign in signs.items()), np.zeros(len(pieces)))
    similarity = np.nan_to_num(matches.similarity[places] - _background(matches))
    is_match = (np.convolve(held, np.ones(3))[1:-1][places] > 0) | (similarity > _CLOSE)
    ranked = []
    columns = scores, similarity, is_match, signs["part"], signs["personal"]
    for piece, focus, *row in zip(pieces, focuses, *(c.tolist() for c in columns), strict=True):
        score, alike, matched, is_part, is_personal = row
        is_own = piece.speaker == "user"
        excerpt = _excerpt(piece, focus) if is_part and not is_own else piece
        is_personal = is_personal and is_own and not is_part
        ranked.append(Ranked(piece, score, excerpt, is_part, matched, is_personal, alike))
    return sorted(ranked, key=lambda one: (one.score, one.piece.id), reverse=True)


def _signs(
    matches: Matches,
    question: str,
    pieces: Sequence[IndexedPassage],
    focuses: Sequence[_Focus],
    held: Floats,
    near: Floats,
) -> dict[str, NDArray[Any]]:
    """What speaks for each shortlisted passage, under the names in `WEIGHTS`."""
    outline, asked = matches.outline, {term.text for term in matches.terms}
    places = outline.places([piece.id for piece in pieces])[0]
    is_user = outline.kinds[places] == Kind.USER
    is_part = (outline.starts[places] > 0) | (np.roll(outline.starts, -1)[places] > 0)
    is_personal = np.array([bool(_FIRST_PERSON.search(piece.text)) for piece in pieces])
    is_routine, distinctive = _is_routine(pieces, focuses), matches.distinctive[places]
    asks = np.zeros(len(held), np.bool_)
    asks[places] = [piece.text.rstrip().endswith(("?", "？")) for piece in pieces]
    sentence = np.array([focus.weight for focus in focuses], np.float32)
    # An earlier question that is worded alike holds every term, and should not dwarf the facts.
    sentence = np.minimum(sentence / sentence[~(is_user & asks[places])].max(initial=1e-6), 1)
    by_words = _places(near[places] / 4 + sentence * (1 - is_routine / 4))
    by_meaning = np.where(np.isnan(distinctive), by_words, _places(np.nan_to_num(distinctive)))
    return {
        "near": near[places],
        "meaning": np.log1p(by_meaning),
        "either": np.log1p(np.minimum(by_meaning, by_words)),
        "sentence": sentence,
        "answers": np.roll(asks * held, 1)[places],
        "voice": np.array([_voice(piece) in asked for piece in pieces]),
        "personal": is_personal & (is_user | ~is_part),
        "own": is_user & bool(_FIRST_PERSON.search(question)),
        "part": is_part,
        "routine": is_routine * sentence**2,
    }


def relevance(matches: Matches, scope: Scope) -> float:
    """From 0 to 1: how plainly the question is about what is in scope.

    It is if some passage means much the same, or if most of its telling words occur together.
    """
    if not (wanted := _covered(matches.outline, scope)).any():
        return 0.0
    closest = np.fmax(matches.similarity[wanted], 0).max()
    by_meaning = np.interp(closest - max(_background(matches) - _USUAL, 0), _SIMILAR, (0, 1))
    holds = matches.holds * wanted
    shares = (holds.sum(1) / (len(wanted) + _FEW)).tolist()
    names = {
        t: share for t, share in zip(matches.terms, shares, strict=True) if t.is_name and share
    }
    if any(share > _FREQUENT or not name.text.isalpha() for name, share in names.items()):
        return 1.0  # An identifier, a path or a name that keeps coming up is no coincidence.
    counts = list(map(_telling_weight, matches.terms, shares))
    together = float((np.array(counts, np.float32) @ nearby(holds)).max())
    together += _NAME_BONUS * bool(names)
    if not together or together < 0.99 * min(_TWO_WORDS, sum(counts)):
        return float(by_meaning)
    needed = _SHARE_BESIDE_MEANING if closest else _SHARE_OF_WORDS
    return float(max(by_meaning, np.interp(together / max(sum(counts), 0.1), needed, (0, 1))))


def _telling_weight(term: Term, share: float) -> float:
    """How much finding a term shows, given the share of all passages that hold it."""
    if term.is_pair and not share:
        return term.weight / 2 * term.telling  # about every second such pair is a word
    # In any language with spaces, the words that are both short and frequent are its grammar.
    is_grammar = share > _FREQUENT and _SHORT_WORD.fullmatch(term.text) and not term.is_name
    return 0 if is_grammar else term.weight * term.telling


def _covered(outline: Outline, scope: Scope) -> Mask:
    def among(seqs: frozenset[int]) -> Mask:
        return np.isin(outline.seqs, list(seqs))

    is_away = (outline.seqs < scope.cut) | among(scope.cleared)
    # A result that is in view says how to read on, so the model fetches what it needs of it.
    is_cut_out = among(scope.partial) & outline.is_stored
    return (is_away | is_cut_out) & ~among(scope.hidden)


def _background(matches: Matches) -> float:
    """The usual similarity. It is high where the model knows the language only a little."""
    sample = matches.similarity[:: len(matches.similarity) // 2000 | 1]
    known = sample[~np.isnan(sample)]
    return float(np.median(known)) * len(known) / (len(known) + _FEW) if len(known) else 0.0


def _shortlist(outline: Outline, rough: Floats, wanted: Mask) -> Ints:
    """Each kind of text has its own list, or one long log would crowd out all that was said."""
    kinds, lists = np.minimum(outline.kinds, Kind.ATTACHMENT), []
    for kind, size in _SHORTLIST.items():
        among = np.flatnonzero(wanted & (kinds == kind))
        lists.append(among[np.argsort(rough[among], kind="stable")[-size:]])
    return np.concatenate(lists)


def _places(values: Floats) -> Ints:
    """How many of the values are higher than each."""
    return len(values) - np.searchsorted(np.sort(values), values, "right")


def _focus(matches: Matches, piece: IndexedPassage, holds: list[float]) -> _Focus:
    if not any(holds):
        return _Focus(0, 0, len(piece.text), [])
    edges = [0, *accumulate(map(len, _SENTENCE.findall(piece.text)))]
    text, voice = narrow(piece.text).lower(), _voice(piece)
    weights = [0.0] * (len(edges) - 1)
    for term, pattern, weight in compress(matches.sought, holds):
        starts = (found.start() for found in pattern.finditer(text))
        places = {bisect_right(edges, start, hi=len(weights)) - 1 for start in starts}
        # A label speaks for every sentence, and a form that only the index knows could be in any.
        for n in places if places and term != voice else range(len(weights)):
            weights[n] += weight
    best = weights.index(max(weights))
    return _Focus(weights[best], edges[best], edges[best + 1], edges)


def _is_routine(pieces: Sequence[IndexedPassage], focuses: Sequence[_Focus]) -> Floats:
    words = [
        set(_WORD.findall(piece.text, focus.start, focus.end)) if focus.weight else set()
        for piece, focus in zip(pieces, focuses, strict=True)
    ]
    uses = Counter(chain.from_iterable(words))
    return np.array([1 not in map(uses.__getitem__, own) for own in words], np.float32)


def _excerpt(piece: IndexedPassage, focus: _Focus) -> IndexedPassage:
    """The sentence in focus, and those after and before it that are short enough to come along."""
    text, (_, start, end, edges) = piece.text, focus
    for edge in sorted(edges, key=lambda edge: max(edge - focus.end, 2 * (focus.start - edge))):
        wider = min(start, edge), max(end, edge)
        if len(text[slice(*wider)].encode()) <= _EXCERPT_BYTES:
            start, end = wider
    return replace(piece, start=piece.start + start, text=text[start:end])


def _voice(piece: IndexedPassage) -> str:
    """The file or tool that it comes from, or the name that opens a line of a quoted dialogue."""
    if piece.speaker not in ("user", "assistant"):
        return piece.speaker.rpartition("/")[2].lower()
    return found[1].lower() if (found := _LABEL.match(piece.text)) else ""
