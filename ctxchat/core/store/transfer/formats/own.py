"""ctxchat's own JSON export: the whole log, and the stored results that it names."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.messages import Value
from ctxchat.core.store import codec
from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.texts import sources
from ctxchat.core.store.transfer.formats.conversation import LAST_TIME, Conversation, MalformedError

NAME = "ctxchat"


class _Header(Value, frozen=True):
    version: int


class _Export(Value, frozen=True):
    entries: list[e.Entry]
    title: str = ""
    outputs: dict[str, str] = {}  # noqa: RUF012


def read(document: dict[str, Any]) -> Conversation:
    if (version := msgspec.convert(document, _Header).version) > FORMAT:
        raise MalformedError(
            f"it is from a newer ctxchat (format {version}; this one reads up to {FORMAT}), "
            "so upgrade ctxchat"
        )
    export = msgspec.convert(document, _Export)
    if not all(re.fullmatch("out-[1-9][0-9]{0,8}", ref) for ref in export.outputs):
        raise MalformedError('a key of "outputs" is not of the form out-3')
    for seq, entry in enumerate(export.entries, 1):
        if fault := _fault(entry, seq, export.outputs):
            raise MalformedError(f"entry {seq}: {fault}")
    return Conversation(export.entries, export.title, export.outputs)


def _fault(entry: e.Entry, seq: int, outputs: dict[str, str]) -> str:
    if entry.seq != seq:
        return f'its "seq" is {entry.seq}, so entries are missing or out of order'
    if any(source.stored and source.stored not in outputs for source in sources(entry)):
        return 'the stored result that it names is not in "outputs"'
    if not all(0 <= target <= seq for target in _targets(entry)):
        return "it names an entry that does not come before it"
    if not all(0 <= at < LAST_TIME for at in (entry.at, *(p.at for p in _passages(entry)))):
        return "its time is out of range"
    if codec.decode(codec.encode(entry)[1]) is None:
        return "a number in it is out of range"
    return ""


def _targets(entry: e.Entry) -> Iterator[int]:
    match entry:
        case e.Compression():
            yield from entry.cleared
            yield entry.digest.cut if entry.digest else 0
        case e.Undone() | e.Unpinned() | e.Rewound():
            yield entry.target
        case e.Dropped():
            yield from entry.targets


def _passages(entry: e.Entry) -> tuple[e.Passage, ...]:
    match entry:
        case e.Recalled(passages=passages) | e.Compression(digest=e.Digest(said=passages)):
            return passages
        case _:
            return ()
