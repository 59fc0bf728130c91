"""Compares two texts line by line, in time that stays near linear for large files."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from io import StringIO
from itertools import pairwise
from typing import NamedTuple

from ctxchat.core.text import counted

_CONTEXT = 3
_MOST_LOGGED = 20_000  # characters of a diff that are stored with a tool's result
_MOST_PAIRS = 1_000_000  # of lines that difflib compares at once, since it takes quadratic time
_SLICE = 200


class Block(NamedTuple):
    """Lines of the old text, and the lines of the new text that take their place."""

    old: range
    new: range


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, it does not split at a form feed or U+2028."""
    return StringIO(text, newline="").readlines()


def line_count(text: str) -> int:
    return text.count("\n") + (text[-1:] not in "\n")


def differences(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    whole = _trimmed(old, new, Block(range(len(old)), range(len(new))))
    gaps = [whole] if _is_small(whole) else _between_anchors(old, new, whole)
    return [block for gap in gaps for block in _compared(old, new, _trimmed(old, new, gap))]


def _is_small(block: Block) -> bool:
    return len(block.old) * len(block.new) <= _MOST_PAIRS


def _trimmed(old: Sequence[str], new: Sequence[str], block: Block) -> Block:
    """Without the lines that both sides start and end with."""
    a, b, a_end, b_end = block.old.start, block.new.start, block.old.stop, block.new.stop
    while a < a_end and b < b_end and old[a] == new[b]:
        a, b = a + 1, b + 1
    while a < a_end and b < b_end and old[a_end - 1] == new[b_end - 1]:
        a_end, b_end = a_end - 1, b_end - 1
    return Block(range(a, a_end), range(b, b_end))


def _between_anchors(old: Sequence[str], new: Sequence[str], block: Block) -> Iterator[Block]:
    """As in a patience diff, the anchors are lines that are unique and keep their order."""
    in_old, in_new = Counter(old[n] for n in block.old), Counter(new[n] for n in block.new)
    places = {new[n]: n for n in block.new if in_new[new[n]] == in_old[new[n]] == 1}
    piles: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for anchor in ((places[old[n]], n) for n in block.old if old[n] in places):
        pile = bisect_left(piles, anchor)
        previous[anchor] = piles[pile - 1] if pile else None
        piles[pile : pile + 1] = [anchor]
    anchors, last = [(block.new.stop, block.old.stop)], piles[-1] if piles else None
    while last:
        anchors.append(last)
        last = previous[last]
    anchors.append((block.new.start - 1, block.old.start - 1))
    for (b, a), (b_end, a_end) in pairwise(reversed(anchors)):
        if a_end - a > 1 or b_end - b > 1:
            yield Block(range(a + 1, a_end), range(b + 1, b_end))


def _compared(old: Sequence[str], new: Sequence[str], block: Block) -> Iterator[Block]:
    a, b = block.old, block.new
    if len(a) * len(b) <= 1:
        yield from [block] if a or b else []
    elif _is_small(block):
        matcher = SequenceMatcher(None, old[a.start : a.stop], new[b.start : b.stop])
        for kind, a_start, a_end, b_start, b_end in matcher.get_opcodes():
            if kind != "equal":
                yield Block(a[a_start:a_end], b[b_start:b_end])
    else:  # Thousands of lines that all repeat are compared a slice at a time.
        for n in range(0, max(len(a), len(b)), _SLICE):
            part = Block(a[n : n + _SLICE], b[n : n + _SLICE])
            yield from _compared(old, new, _trimmed(old, new, part))


def unified_diff(before: str, after: str, name: str, new_name: str = "") -> str:
    old, new = split_lines(before), split_lines(after)
    lines = (line for hunk in _hunks(differences(old, new)) for line in _shown(hunk, old, new))
    body = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
    return f"--- {name}\n+++ {new_name or name}\n" + (body or "(no difference in the text)\n")


def tally(diff: str) -> tuple[int, int]:
    """How many lines a unified diff of one file adds and removes."""
    body = diff.partition("\n@@")[2]
    return body.count("\n+"), body.count("\n-")


def shortened(diff: str) -> str:
    """The start of a long diff, with a last line that says what is missing."""
    if len(diff) <= _MOST_LOGGED:
        return diff
    start = diff[:_MOST_LOGGED].removesuffix("\n")
    rest = counted(diff.count("\n", len(start) + 1), "more line")
    return f"{start}\n\\ Cut here, with {rest} to come. /diff shows everything.\n"


def _hunks(blocks: list[Block]) -> list[list[Block]]:
    hunks: list[list[Block]] = []
    for block in blocks:
        if hunks and block.old.start - hunks[-1][-1].old.stop <= 2 * _CONTEXT:
            hunks[-1].append(block)
        else:
            hunks.append([block])
    return hunks


def _shown(hunk: list[Block], old: list[str], new: list[str]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    lead, trail = min(first.old.start, _CONTEXT), min(len(old) - last.old.stop, _CONTEXT)
    removed = _span(first.old.start - lead, last.old.stop + trail)
    yield f"@@ -{removed} +{_span(first.new.start - lead, last.new.stop + trail)} @@\n"
    done = first.old.start - lead
    for block in hunk:
        yield from (" " + line for line in old[done : block.old.start])
        yield from ("-" + old[n] for n in block.old)
        yield from ("+" + new[n] for n in block.new)
        done = block.old.stop
    yield from (" " + line for line in old[done : done + trail])


def _span(start: int, stop: int) -> str:
    return f"{start + 1}" if stop - start == 1 else f"{start + (stop > start)},{stop - start}"
