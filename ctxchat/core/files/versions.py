"""Versions of a file: how they are named and stored, and how much of one the model has seen."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from ctxchat.core.entries import FileChange, Seen
from ctxchat.core.files.opening import opened
from ctxchat.core.files.places import Speller
from ctxchat.core.messages import Value

_HASH_LENGTH = 32
# A version whose hash sorts before this is stored whole. That is one in 64, which keeps the chain
# of patches behind any version short.
_STORED_WHOLE = "04"


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]


def version_of(data: bytes | None) -> str:
    """The hash of a file's contents, or an empty string for a file that does not exist."""
    return "" if data is None else content_hash(data)


def path_of_change(change: FileChange) -> Path:
    """Where the file is. In the log, U+FFFD stands for each byte of a name that is not UTF-8."""
    return Path(Speller().real(change.path) if "\ufffd" in change.path else change.path)


def version_on_disk(path: Path) -> str | None:
    """None if something other than a file is at that path, or a link now leads elsewhere."""
    if os.path.realpath(path) != str(path):
        return None
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises where a folder cannot be entered)
        return None if os.path.lexists(path) else ""
    digest = hashlib.sha256()
    with opened(path) as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()[:_HASH_LENGTH]


def first_unseen_line(sightings: Iterable[Seen], lines: int) -> int:
    """Of a version with that many lines. It is 0 if the model has seen them all."""
    line = 1
    for seen in sorted(sightings, key=lambda seen: seen.first):
        if seen.whole:
            return 0
        if seen.first <= line and not seen.changed:
            line = max(line, seen.last + 1)
    return line if line <= lines else 0


class _Patch(Value, frozen=True, array_like=True):
    """A stored version: `middle`, between so many bytes from each end of the version `base`."""

    middle: bytes
    base: str = ""
    head: int = 0
    tail: int = 0


def packed(data: bytes, version: str, base: bytes = b"", base_version: str = "") -> bytes:
    """What is stored of a version. A small edit of a large file takes little room."""
    if not base or version < _STORED_WHOLE:
        return msgspec.msgpack.encode(_Patch(data))
    view, most = memoryview(data), min(len(data), len(base))
    head = bisect_left(range(most), True, key=lambda n: not base.startswith(view[: n + 1]))
    tail = bisect_left(range(most - head), True, key=lambda n: not base.endswith(view[-n - 1 :]))
    return msgspec.msgpack.encode(_Patch(data[head : len(data) - tail], base_version, head, tail))


def unpacked(version: str, stored: Callable[[str], bytes | None]) -> bytes | None:
    """A version's exact bytes, or None if something that it needs is missing or damaged."""
    patches: dict[str, _Patch] = {}
    wanted = version
    while wanted and wanted not in patches:
        try:
            patches[wanted] = msgspec.msgpack.decode(stored(wanted) or b"", type=_Patch)
        except msgspec.DecodeError:
            return None
        wanted = patches[wanted].base
    data = bytearray()
    for patch in reversed(patches.values()):
        data[patch.head : len(data) - patch.tail] = patch.middle
    return whole if content_hash(whole := bytes(data)) == version else None
