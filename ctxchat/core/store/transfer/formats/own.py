"""ctxchat's own JSON export: the whole log, and the stored results that it names."""

import re
from collections.abc import ItemsView, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.messages import Value
from ctxchat.core.store import codec
from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.texts import sources
from ctxchat.core.store.transfer.formats.conversation import LAST_TIME, Builder
from ctxchat.core.store.transfer.json_stream import MalformedError, Spool

NAME = "ctxchat"


class _Header(Value, frozen=True):
    version: int
    title: str = ""


def read(document: dict[str, Any], log: Builder) -> None:
    header = msgspec.convert(document, _Header)
    if header.version > FORMAT:
        raise MalformedError(
            f"it is from a newer ctxchat (format {header.version}; this one reads up to {FORMAT}), "
            "so upgrade ctxchat"
        )
    log.title = header.title
    refs = _keep_outputs(document.get("outputs", {}), log)
    if not isinstance(entries := document.get("entries"), list | Spool):
        raise MalformedError('its "entries" are not a list')
    for seq, written in enumerate(entries, 1):
        try:
            entry: e.Entry = msgspec.convert(written, e.Entry)
        except msgspec.ValidationError as error:
            raise MalformedError(f"entry {seq}: {error}") from error
        if fault := _fault(entry, seq, refs):
            raise MalformedError(f"entry {seq}: {fault}")
        log.add(portable(entry))


def portable(entry: e.Entry) -> e.Entry:
    """The entry as a file may hold it. Nobody here typed an imported message, so it is all data."""
    return replace(entry, spans=()) if isinstance(entry, e.UserMessage) else entry


def _keep_outputs(outputs: object, log: Builder) -> set[str]:
    pairs = outputs.items() if isinstance(outputs, dict) else outputs
    if not isinstance(pairs, ItemsView | Spool):
        raise MalformedError('its "outputs" are not an object')
    refs: set[str] = set()
    for ref, text in pairs:
        if ref in refs or not re.fullmatch("out-[1-9][0-9]{0,8}", ref) or type(text) is not str:
            raise MalformedError('each of its "outputs" must be a text under a key such as out-3')
        log.keep(ref, text)
        refs.add(ref)
    return refs


def _fault(entry: e.Entry, seq: int, outputs: set[str]) -> str:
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
