"""Automatic recall: brings back the passages out of view that bear on a message."""

from collections.abc import Callable

from ctxchat.core.context.recall.query import looks_back, terms
from ctxchat.core.context.recall.rank import Ranked, rank
from ctxchat.core.context.recall.relevance import relevant
from ctxchat.core.context.recall.search import look_for
from ctxchat.core.context.recall.text import as_passages, render_passages
from ctxchat.core.entries import Passage
from ctxchat.core.messages import Value
from ctxchat.core.store.search.index import IndexedPassage, is_stored, seq_of
from ctxchat.core.store.session import StoredSession

Cost = Callable[[str], int]

_LABEL_TOKENS = 4
_MOST_MISSES = 5
_PATIENCE = 0.5  # seconds; a turn does not wait for tens of megabytes of output to be indexed


class Scope(Value, frozen=True):
    """What the request lacks, and what it holds already."""

    cut: int = 0  # entries before this are out of view
    cleared: frozenset[int] = frozenset()  # later entries whose output is a placeholder now
    partial: frozenset[int] = frozenset()  # later messages with an attachment that was cut
    hidden: frozenset[int] = frozenset()  # dropped, or on an old branch: never recalled
    shown: frozenset[int] = frozenset()  # messages kept verbatim, and pins
    passages: tuple[Passage, ...] = ()  # recalled earlier, and still in the request

    def covers(self, piece_id: int) -> bool:
        seq = seq_of(piece_id)
        # A result that is in view says how to read on, so the model fetches what it needs of it.
        is_cut_out = seq in self.partial and is_stored(piece_id)
        is_away = seq < self.cut or seq in self.cleared or is_cut_out
        return is_away and seq not in self.hidden

    def shows(self, piece: IndexedPassage) -> bool:
        """Whether the request holds a piece of an entry that is otherwise out of view."""
        seq = piece.seq
        if piece.speaker in ("user", "assistant") and (seq in self.shown or seq >= self.cut):
            return True
        return any(passage.seq == seq and piece.text in passage.text for passage in self.passages)


def recall(
    session: StoredSession, question: str, scope: Scope, budget: int, cost: Cost
) -> tuple[Passage, ...]:
    """Passages whose rendering costs at most `budget`; none if nothing is relevant."""
    asked = terms(question)
    if budget <= 0 or not any(term.telling for term in asked):
        return ()
    index = session.index(_PATIENCE)
    hits = look_for(index, asked)
    ranked = relevant(rank(index, hits, scope.covers), hits, len(index), looks_back(question))
    return _fitted([one for one in ranked if not scope.shows(one.piece)], budget, cost)


def _fitted(ranked: list[Ranked], budget: int, cost: Cost) -> tuple[Passage, ...]:
    chosen = _best_within(ranked, budget, cost)
    while chosen and (excess := cost(render_passages(as_passages(chosen))) - budget) > 0:
        while chosen and excess > 0:
            excess -= cost(chosen.pop().piece.text) + _LABEL_TOKENS
    return as_passages(chosen)


def _best_within(ranked: list[Ranked], budget: int, cost: Cost) -> list[Ranked]:
    """By the sum of their own costs. Of passages with the same text, one is enough."""
    chosen: dict[str, Ranked] = {}
    misses = 0
    for one in map(Ranked.trimmed, ranked):
        if one.piece.text in chosen:
            continue
        if (price := cost(one.piece.text) + _LABEL_TOKENS) <= budget:
            chosen[one.piece.text] = one
            budget -= price
        elif (misses := misses + 1) == _MOST_MISSES:
            break
    return list(chosen.values())
