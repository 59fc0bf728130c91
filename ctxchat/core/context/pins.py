"""The bound on what is kept verbatim for good, without which compression could not keep up."""

from collections.abc import Callable

from ctxchat.core.context.model_client import ModelClient
from ctxchat.core.context.view import View
from ctxchat.core.errors import UsageError

PROTECTED_SHARE = 1 / 3  # of the room


def protected_tokens(view: View, cost: Callable[[str], int]) -> int:
    """The pins and the plan."""
    return sum(map(cost, [view.plan, *(pin.text for pin in view.pins)]))


def check_protected_size(view: View, client: ModelClient) -> None:
    """Blocking."""
    tokens = protected_tokens(view, client.cost)
    limit = int(PROTECTED_SHARE * client.model.limits.room)
    if tokens > limit:
        raise UsageError(
            f"The pins and the plan would take ~{tokens:,} tokens, and {limit:,} is their limit "
            "with this model. Make it shorter, or /unpin something."
        )
