"""Cuts a text that is too large for a request down to its head, its tail and a reference."""

from collections.abc import Callable

from ctxchat.core.errors import StorageError

LARGEST_RESULT = 10_000
_MOST_CHARACTERS_A_TOKEN = 16  # beyond this, nothing is gained by counting the whole text
_NOTE_TOKENS = 45


def result_limit(budget: int) -> int:
    return min(budget // 6, LARGEST_RESULT)


def shorten(
    text: str, limit: int, cost: Callable[[str], int], keep: Callable[[str], str]
) -> tuple[str, str]:
    """What the model sees, and the reference that `keep` gave, if it was needed. Blocking."""
    if len(text) <= limit * _MOST_CHARACTERS_A_TOKEN and cost(text) <= limit:
        return text, ""
    budget = max(limit - _NOTE_TOKENS, 16)
    head = _fitting(lambda size: text[:size], budget * 2 // 3, cost)
    tail = _fitting(lambda size: text[max(len(head), len(text) - size) :], budget // 3, cost)
    missing = f"{len(text) - len(head) - len(tail):,} of {len(text):,} characters cut"
    try:
        ref = keep(text)
    except StorageError:
        return f"{head}\n[{missing} and not saved, because the write failed.]\n{tail}", ""
    return f'{head}\n[{missing}; recall(ref="{ref}", offset={len(head)}) reads on.]\n{tail}', ref


def _fitting(take: Callable[[int], str], budget: int, cost: Callable[[str], int]) -> str:
    part = take(budget * 5)
    while (tokens := cost(part)) > budget and part:
        part = take(int(len(part) * budget / tokens * 0.97))
    return part


def fitting_size(text: str, limit: int, cost: Callable[[str], int]) -> int:
    """How much of the text's start stays within the limit, with room for two short notes."""
    budget = max(limit - 2 * _NOTE_TOKENS, 16)
    if len(text) <= limit * _MOST_CHARACTERS_A_TOKEN and cost(text) <= budget:
        return len(text)
    return len(_fitting(lambda size: text[:size], budget, cost))


def fitting_page(read: Callable[[int], str], limit: int, cost: Callable[[str], int]) -> str:
    """The longest page within the limit, from a reader that takes a size in characters."""
    size = limit * 4
    while (tokens := cost(page := read(size))) > limit and size > 64:
        size = int(size * limit / tokens * 0.9)
    return page
