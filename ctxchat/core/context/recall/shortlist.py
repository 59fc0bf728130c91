"""Picks the passages worth reading for a question, from the index alone."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, filterfalse, islice

from ctxchat.core.context.recall.search import Hits, holders
from ctxchat.core.store.search.index import Index, is_stored
from ctxchat.core.store.search.words import close_together

_SHORTLIST = 130
_MOST_TALLIED = 6000  # occurrences; the commonest terms beyond them only break ties


def shortlist(
    index: Index, hits: Sequence[Hits], wanted: Callable[[int], bool]
) -> dict[int, float]:
    """The wanted passages that hold the most weight, with that weight; of equals, the newest."""
    standing = _tally(hits)
    for piece_id, weight in _close_pairs(index, hits) if len(standing) > _SHORTLIST else ():
        standing[piece_id] += weight
    in_order = sorted(sorted(standing, reverse=True), key=standing.__getitem__, reverse=True)
    # Stored results get a list of their own, or one long log would crowd out all that was said.
    kinds = filter(is_stored, in_order), filterfalse(is_stored, in_order)
    listed = holders(hits, chain(*(islice(filter(wanted, kind), _SHORTLIST) for kind in kinds)))
    return {piece_id: sum(found.weight for found in held) for piece_id, held in listed.items()}


def _tally(hits: Sequence[Hits]) -> dict[int, float]:
    totals: dict[int, float] = defaultdict(float)
    tallied = 0
    for found in sorted(hits, key=lambda found: len(found.ids)):
        tallied += len(found.ids)
        has_plenty = tallied > _MOST_TALLIED and len(totals) > _SHORTLIST
        for piece_id in found.ids.intersection(totals) if has_plenty else found.ids:
            totals[piece_id] += found.weight
    return totals


def _close_pairs(index: Index, hits: Sequence[Hits]) -> Iterator[tuple[int, float]]:
    """Every passage of a log may hold all the terms. These hold two of them within a few words."""
    present = [found for found in hits if found.ids and found.term.telling]
    for first, second in combinations(heapq.nlargest(3, present, lambda found: found.weight), 2):
        for piece_id in index.matches(close_together(first.term.forms, second.term.forms)):
            yield piece_id, (first.weight + second.weight) / 2
