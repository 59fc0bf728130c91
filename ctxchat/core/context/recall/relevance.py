"""Decides how much of a ranking is worth adding unasked: none of it, the top, or all that fits."""

from collections.abc import Sequence

from ctxchat.core.context.recall.rank import Ranked
from ctxchat.core.context.recall.search import Hits, rarity

# The share of a question's telling words that must occur close together.
_SHARE = 0.45
_SHARE_WITH_A_CUE = 0.2
_TWO_WORDS = 1.3  # more than any one word counts for

_STRONG = 1.5  # a weight that is no coincidence, counted in terms that occur only once
_CLEAR_SHARE = 0.6  # of the question's weight
_RIVAL_SHARE = 0.5  # of the best sentence's weight
_FEW = 4

# How far a score may lie below the best.
_MARGIN = 8.0
_CLEAR_MARGIN = 6.0


def relevant(
    ranked: list[Ranked], hits: Sequence[Hits], passages: int, looks_back: bool
) -> list[Ranked]:
    strong = _STRONG * rarity(1, passages)
    needed = _words_needed(hits, looks_back)
    if not any(one.telling >= needed or one.held >= strong for one in ranked):
        return []
    most = max(one.held for one in ranked)
    rivals = [one for one in ranked if one.held >= _RIVAL_SHARE * most]
    if len(rivals) > 2 * _FEW and all(one.is_routine for one in rivals):
        return ranked[:_FEW]  # the same thing, said again and again
    asked = sum(found.weight for found in hits if found.term.telling)
    is_clear = most >= max(_CLEAR_SHARE * asked, strong) and len(rivals) <= _FEW
    floor = max(one.score for one in ranked) - (_CLEAR_MARGIN if is_clear else _MARGIN)
    return [one for one in ranked if one.score >= floor or one.held == most]


def _words_needed(hits: Sequence[Hits], looks_back: bool) -> float:
    """A question that points at the past, or names something from it, needs less to go on."""
    words = sum(found.term.weight for found in hits if found.term.telling)
    if looks_back or any(found.term.is_name and found.ids for found in hits):
        return _SHARE_WITH_A_CUE * words
    return max(_SHARE * words, min(_TWO_WORDS, words))
