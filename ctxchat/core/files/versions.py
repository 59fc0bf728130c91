"""Tells the versions of a file apart, and how much of one the model has seen."""

import hashlib
from collections.abc import Iterable

from ctxchat.core.entries import Seen


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def first_unseen_line(sightings: Iterable[Seen], lines: int) -> int:
    """Of a version with that many lines. It is 0 if the model has seen them all."""
    line = 1
    for seen in sorted(sightings, key=lambda seen: seen.first):
        if seen.whole:
            return 0
        if seen.first <= line and not seen.changed:
            line = max(line, seen.last + 1)
    return line if line <= lines else 0
