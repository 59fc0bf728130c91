"""Arranges a diff so that the change itself is in the first rows of an approval prompt."""

from itertools import groupby

from ctxchat.core.text import shared_ends

AROUND = 24  # characters kept on each side of a change within a long line
WHOLE_DIFF = "@@ The same change with the lines around it @@"


def change_first(diff: str, width: int, height: int) -> str:
    """The diff without the file's name. If that would not fit, the changed lines come before it."""
    lines = diff.rstrip("\n").split("\n")
    if len(lines) > 1 and lines[0].startswith("--- ") and lines[1].startswith("+++ "):
        lines = lines[2:]
    if sum(len(line) // width + 1 for line in lines) <= height:
        return "\n".join(lines)
    runs = groupby(lines, lambda line: line.startswith(("+", "-")))
    changed = [line for is_change, run in runs if is_change for line in _paired([*run], width)]
    if not changed or changed == [line for line in lines if not line.startswith(("@@", "\\"))]:
        return "\n".join(lines)
    return "\n".join([*changed, "", WHOLE_DIFF, *lines])


def tally(diff: str) -> str:
    """The numbers of added and removed lines."""
    body = diff[diff.find("\n@@") :]
    added, removed = body.count("\n+"), body.count("\n-")
    return f"+{added:,} −{removed:,}"


def _paired(run: list[str], width: int) -> list[str]:
    """Each removed line beside the one that replaces it, where they are as many."""
    removed = [line for line in run if line[0] == "-"]
    added = [line for line in run if line[0] == "+"]
    if len(removed) != len(added):
        return run
    return [line for pair in zip(removed, added, strict=True) for line in _narrowed(*pair, width)]


def _narrowed(old: str, new: str, width: int) -> list[str]:
    """Two long lines without most of what they share at either end."""
    if max(len(old), len(new)) < width:
        return [old, new]
    head, tail = shared_ends(old[1:], new[1:])
    start, cut = max(1, head + 1 - AROUND), max(0, tail - AROUND)
    return [
        f"{line[0]}{'…' * (start > 1)}{line[start : len(line) - cut]}{'…' * (cut > 0)}"
        for line in (old, new)
    ]
