"""The working budget: how large a request may grow before it is compressed.

It is a soft limit, which saves money and keeps answers sharp on a large window. The gate never
looks at it, so it refuses and holds nothing.
"""

from collections.abc import Mapping
from typing import Literal

from ctxchat.core.budget.limits import Limits
from ctxchat.core.messages import Value

DEFAULT_BUDGET = 120_000
_BELOW_A_PRICE_STEP = 0.95
_LARGE = 0.2  # of the budget; a message of this size stays whole
_MOST_HELD = 0.5  # of the room, once the budget can rise no further
# Compression starts at four fifths of the budget, so a held token raises it by five quarters.
_RAISE = 1.25


class WorkingBudget(Value, frozen=True):
    """The budget for one request, raised by the large messages that stay whole in it."""

    tokens: int  # what fill is measured against; never more than the room
    held: int = 0  # the tokens of the large messages
    large: frozenset[int] = frozenset()  # their numbers

    @property
    def shared(self) -> int:
        """The part that is left for the rest of the request, which compression shares out."""
        return max(self.tokens - round(self.held * _RAISE), 1)

    @property
    def released(self) -> "WorkingBudget":
        """The budget if no message were held."""
        return WorkingBudget(self.shared)


def plain_budget(limits: Limits, chosen: int | Literal["max"] | None, price_step: int) -> int:
    """The budget before any raise. `price_step` is the size from which tokens cost more, or 0."""
    if chosen is None:
        chosen = min(DEFAULT_BUDGET, int(price_step * _BELOW_A_PRICE_STEP) or DEFAULT_BUDGET)
    return limits.room if chosen == "max" else min(chosen, limits.room)


def large_from(budget: int) -> int:
    """The size from which a message raises this budget."""
    return int(budget * _LARGE)


def raised(budget: int, room: int, large: Mapping[int, int]) -> WorkingBudget:
    """`large` has the tokens of each large message. The newest are held first.

    One that the window itself has no lasting room for lifts the budget but is not held, so it
    is summarised just when it would be without a budget.
    """
    if budget >= room or not large:
        return WorkingBudget(budget)
    held, seqs = 0, set()
    for seq in sorted(large, reverse=True):
        if held + large[seq] <= max((room - budget) / _RAISE, room * _MOST_HELD):
            held += large[seq]
            seqs.add(seq)
    tokens = min(room, budget + round(sum(large.values()) * _RAISE))
    return WorkingBudget(tokens, held, frozenset(seqs))
