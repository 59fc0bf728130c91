"""Automatic recall: brings back the passages out of view that bear on a message."""

import math
import re
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.recall.query import keywords
from ctxchat.core.context.recall.searcher import Searcher
from ctxchat.core.context.recall.text import (
    Ranked,
    Scope,
    as_passages,
    images_of,
    render_passages,
    to_sentence_end,
)
from ctxchat.core.context.view import View
from ctxchat.core.messages import Image
from ctxchat.core.store.search.index import IndexedPassage
from ctxchat.core.store.texts import full_text

Cost = Callable[[str], int]

# What finding the wanted passage is worth, in bytes for each token of the budget. A passage is
# added if its share of that, by its chance of being the one, is more than its size.
_WORTH = 160
_LABEL_BYTES = 20
_LABEL_TOKENS = 4
_UNTRIMMED = 2  # the best come whole; after them, a long text gives only the lines that match
_MOST_MISSES = 5
_LONGEST_FILLER = 30  # characters
_MOST_ALIKE = 3  # of passages that differ only in small numbers, as repeated reports do
_SMALL_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,2}(?![0-9])")
_UNMISTAKABLE = 80  # characters; a shorter text may stand in the view by chance
# Even a question on a new subject may depend on what the user once said about themselves.
_PERSONAL_SIMILARITY = 0.18
_MOST_PERSONAL = 4
_PERSONAL_TOKENS = 200


def scope_of(view: View) -> Scope:
    """What the view lacks. It is empty while everything is in view."""
    asked = (message for message in view.messages if isinstance(message, e.UserMessage))
    partial = frozenset(m.seq for m in asked if any(attached.ref for attached in m.attachments))
    if not (view.cut or view.cleared or partial):
        return Scope()
    whole = set(view.digest.kept if view.digest else ()) - view.cleared - partial
    return Scope(view.cut, view.cleared, partial, view.hidden | whole)


def recall(
    searcher: Searcher,
    question: str,
    view: View,
    budget: int,
    cost: Cost,
    image_cost: Callable[[Image], int] | None = None,
) -> tuple[e.Passage, ...]:
    """Passages whose rendering costs at most `budget`; none if nothing is relevant.

    Without an `image_cost`, the model cannot see, and no image comes back.
    """
    if budget <= 0:
        return ()
    ranked, relevance = searcher.search(question, scope_of(view), asked_for=False)
    personal = [one for one in ranked if one.is_personal and one.similarity >= _PERSONAL_SIMILARITY]
    wanted = _worth_their_size(ranked, budget) if relevance else []
    wanted = wanted[:1] + personal[:_MOST_PERSONAL] + wanted[1:]
    budget = min(budget, int(_PERSONAL_TOKENS + relevance * budget))
    wanted = [replace(one, piece=to_sentence_end(searcher.stored, one.piece)) for one in wanted]
    pictured: tuple[e.Passage, ...] = ()
    if image_cost and relevance and ranked:
        for passage in _images(searcher.stored.entry(ranked[0].piece.seq), view):
            if passage.image and (price := image_cost(passage.image)) < budget - _PERSONAL_TOKENS:
                pictured, budget = (*pictured, passage), budget - price
    chosen = _within(wanted, _InView(view), budget, cost) if wanted else []
    while True:
        found = sorted(as_passages(searcher.stored, chosen) + pictured, key=lambda one: one.seq)
        if not chosen or (excess := cost(render_passages(found)) - budget) <= 0:
            return tuple(found)
        while chosen and excess > 0:
            excess -= cost(chosen.pop().piece.text) + _LABEL_TOKENS


def _images(entry: e.Entry | None, view: View) -> list[e.Passage]:
    """Those of the entry that the request no longer holds."""
    shown = {p.seq for p in _recalled(view) if p.image}
    shown |= {message.seq for message in view.messages} - view.cleared
    if entry is None or entry.seq in shown:
        return []
    text = "[The image of this message is attached.]"
    return [e.Passage(entry.seq, entry.at, "image", text, image=one) for one in images_of(entry)]


def _recalled(view: View) -> list[e.Passage]:
    return [p for m in view.messages if isinstance(m, e.Recalled) for p in m.passages]


def _worth_their_size(ranked: list[Ranked], budget: int) -> list[Ranked]:
    """The best value first. One clear hit leaves the others little chance, so few come with it."""
    total = math.log(sum(math.exp(one.score) for one in ranked) or 1)

    def worth(one: Ranked) -> float:
        return one.score - total - math.log(len(one.piece.text.encode()) + _LABEL_BYTES)

    trimmed = (replace(one, piece=one.excerpt) for one in ranked[_UNTRIMMED:])
    rest = [one for one in trimmed if worth(one) > -math.log(_WORTH * budget)]
    return ranked[:_UNTRIMMED] + sorted(rest, key=worth, reverse=True)


def _within(wanted: list[Ranked], in_view: "_InView", budget: int, cost: Cost) -> list[Ranked]:
    """Each text once, and none that the request holds already or that says nothing."""
    chosen: dict[str, Ranked] = {}
    shapes, misses = Counter[str](), 0
    for one in wanted:
        text = one.piece.text.strip()
        shape = _SMALL_NUMBER.sub("0", text)
        if (
            text in chosen
            or shapes[shape] == _MOST_ALIKE
            or _is_filler(text)
            or one.piece in in_view
        ):
            continue
        if (price := cost(text) + _LABEL_TOKENS) <= budget:
            chosen[text] = one
            shapes[shape] += 1
            budget -= price
        elif (misses := misses + 1) == _MOST_MISSES:
            break
    return list(chosen.values())


def _is_filler(text: str) -> bool:
    return len(text) <= _LONGEST_FILLER and not keywords(text)


class _InView:
    """The text that a request holds, such as a newer reading of the same file."""

    def __init__(self, view: View) -> None:
        digest = view.digest or e.Digest(0, "")
        self._of_entry: dict[int, str] = {pin.source: pin.text for pin in view.pins}
        for passage in [*digest.said, *_recalled(view)]:
            self._of_entry[passage.seq] = self._of_entry.get(passage.seq, "") + passage.text
        for message in view.messages:
            if not isinstance(message, e.Recalled):
                is_cleared = message.seq in view.cleared
                shown = "" if isinstance(message, e.ToolResult) else message.text
                self._of_entry[message.seq] = shown if is_cleared else full_text(message)
        self._all = "\n".join([*self._of_entry.values(), *(one.text for one in digest.excerpts)])

    def __contains__(self, piece: IndexedPassage) -> bool:
        text = piece.text.strip()
        return text in (
            self._all if len(text) >= _UNMISTAKABLE else self._of_entry.get(piece.seq, "")
        )
