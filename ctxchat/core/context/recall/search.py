"""Where a question's terms occur in a session, and how much each occurrence says."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ctxchat.core.context.recall.query import Term
from ctxchat.core.messages import Value
from ctxchat.core.store.search.index import NEWEST_MATCHES, Index, seq_of
from ctxchat.core.store.search.words import all_of, any_of

_MOST_FOLLOWED = 10  # terms; of a longer message, the rarest
_MOST_READ = 8000  # occurrences, likewise
_MOST_ECHOES = 30
_WORDING_SHARE = 0.3  # of the weight of the other terms

_QUESTION = re.compile(r"(?:[^.。!！\n]|\.(?! )){1,200}[?？]\s*")
_NOTHING = re.compile("(?!)")


class Hits(Value, frozen=True):
    """The passages that hold one term, and the weight that holding it adds."""

    term: Term
    ids: frozenset[int]
    weight: float
    pattern: re.Pattern[str]  # to place it within a passage


def rarity(holders: int, passages: int) -> float:
    """BM25's inverse document frequency, within the one session."""
    return math.log(1 + (max(passages - holders, 0) + 0.5) / (max(holders, 1) + 0.5))


def look_for(index: Index, terms: Sequence[Term]) -> list[Hits]:
    passages = len(index)
    matches = _matches(index, terms)
    present = [term for term, ids in matches.items() if ids]
    kept = {term: ids for term, ids in matches.items() if ids or not term.straddles(present)}
    hits = _with_older_company(index, [_hits(term, ids, passages) for term, ids in kept.items()])
    return _with_wording_capped(index, [_capped_if_a_bridge(found, hits) for found in hits])


def _with_older_company(index: Index, hits: list[Hits]) -> list[Hits]:
    """A common term, known only by its newest passages, also counts where it joins the others."""
    common = [found.term.query for found in hits if len(found.ids) == NEWEST_MATCHES]
    rarer = [found.term.query for found in hits if len(found.ids) not in (0, NEWEST_MATCHES)]
    together = index.matches(all_of(common)) if len(common) > 1 else []

    def older(term: Term) -> list[int]:
        return together + (index.matches(all_of([term.query, any_of(rarer)])) if rarer else [])

    return [
        replace(found, ids=found.ids.union(older(found.term)))
        if found.term.query in common
        else found
        for found in hits
    ]


def _capped_if_a_bridge(found: Hits, hits: list[Hits]) -> Hits:
    """The pair between two words is rarer than either, and says no more than they do."""
    if not found.term.is_pair:
        return found
    pairs = [other for other in hits if other.term.is_pair and other.ids and other is not found]
    before = [other.weight for other in pairs if other.term.text[1] == found.term.text[0]]
    after = [other.weight for other in pairs if other.term.text[0] == found.term.text[1]]
    return replace(found, weight=min(found.weight, *before, *after)) if before and after else found


def _with_wording_capped(index: Index, hits: list[Hits]) -> list[Hits]:
    """Terms found only in the user's earlier questions are how they ask, more than what about.

    They are rare, so they would put every question worded alike above the facts.
    """
    rare = [found for found in hits if 0 < len(found.ids) <= _MOST_ECHOES]
    asking = _questions(index, {piece_id for found in rare for piece_id in found.ids})
    wording = {found.term: found.weight for found in rare if found.ids <= asking}
    subject = sum(found.weight for found in hits if found.ids and found.term not in wording)
    if len(wording) < 2 or not subject:
        return hits
    share = min(_WORDING_SHARE * subject / sum(wording.values()), 1)
    return [_scaled(found, share) if found.term in wording else found for found in hits]


def _questions(index: Index, ids: set[int]) -> set[int]:
    pieces = index.pieces(ids)
    return {one.id for one in pieces if one.speaker == "user" and _QUESTION.fullmatch(one.text)}


def _scaled(found: Hits, share: float) -> Hits:
    term = replace(found.term, weight=found.term.weight * share)
    return replace(found, term=term, weight=found.weight * share)


def _matches(index: Index, terms: Sequence[Term]) -> dict[Term, list[int]]:
    if len(terms) <= _MOST_FOLLOWED:
        return {term: index.matches(term.query) for term in terms}
    matches: dict[Term, list[int]] = {}
    followed = read = 0
    for term in sorted(terms, key=lambda term: index.commonness(term.query)):
        matches[term] = index.matches(term.query)
        followed, read = followed + bool(matches[term]), read + len(matches[term])
        if followed == _MOST_FOLLOWED or read > _MOST_READ:
            break
    return matches


def _hits(term: Term, ids: list[int], passages: int) -> Hits:
    weight = term.weight * rarity(_holders_in_all(ids, passages), passages)
    found = Hits(term, frozenset(ids), weight, term.pattern() if ids else _NOTHING)
    # Of the pairs that occur nowhere, about every second one is a word.
    return _scaled(found, 0.5) if term.is_pair and not ids else found


def _holders_in_all(ids: list[int], passages: int) -> int:
    """If these are only the newest, the older part of the session is taken to be like them."""
    if len(ids) != NEWEST_MATCHES:
        return len(ids)
    newest, oldest = seq_of(ids[0]), seq_of(ids[-1])
    return min(len(ids) * newest // (newest - oldest + 1), passages)


def holders(hits: Sequence[Hits], ids: Iterable[int]) -> dict[int, list[Hits]]:
    """Those of the passages that hold any term, with the terms that they hold."""
    among = set(ids)
    held = defaultdict(list)
    for found in hits:
        for piece_id in among & found.ids:
            held[piece_id].append(found)
    return held
