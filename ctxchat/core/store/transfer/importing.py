"""Imports a file of conversations, all of them or none, and tells each one's format by content.

Other instances must be able to write meanwhile, so the sessions are written in short transactions,
marked with the import's number and so unlisted. One last statement clears the mark. What a killed
import leaves is erased by the next.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ctxchat.core.entries import Entry
from ctxchat.core.errors import SessionBusyError, StorageError, UsageError
from ctxchat.core.store import codec, log, outputs
from ctxchat.core.store.database import Database
from ctxchat.core.store.erasing import erase
from ctxchat.core.store.search.indexer import catch_up_all
from ctxchat.core.store.store import Store, folder_name
from ctxchat.core.store.transfer.documents import Documents
from ctxchat.core.store.transfer.formats import agents, chatgpt, claude, openai, own
from ctxchat.core.store.transfer.formats.conversation import Builder, LeftOut
from ctxchat.core.store.transfer.json_stream import JsonStream, MalformedError, Spool

MOST_CONVERSATIONS = 200_000

Reader = Callable[[Builder], None]

_BATCH_BYTES = 1_000_000
_BYTES_A_ROW = 300  # what a row counts for beside its text, so that a batch has few enough
_KINDS = (
    "a JSON array of chat messages, a ShareGPT file, an export from ctxchat, ChatGPT or Claude, "
    "or a session of Claude Code, Codex or pi"
)


def import_file(
    store: Store, path: Path, folder: Path, tell: Callable[[str], object] = lambda _: None
) -> list[str]:
    """The ids of the new sessions, which belong to `folder`. `tell` is told what was left out."""
    left_out: Counter[LeftOut] = Counter()
    try:
        with path.open("rb") as file, _staging(store.db, folder_name(folder)) as stage:
            _add_all(file, stage, left_out)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UsageError(f"Cannot import {path}: memory ran out, so split it.") from error
    except MalformedError as error:
        raise UsageError(f"Cannot import {path}: {error}. Nothing was imported.") from error
    if counts := [f"\n{count:>9,}  {kind.value}" for kind, count in (+left_out).most_common()]:
        tell(f"Left out:{''.join(counts)}")
    return stage.ids


def _add_all(file: BufferedReader, stage: "_Stage", left_out: Counter[LeftOut]) -> None:
    for name, document in Documents(left_out).of(file):
        try:
            for read in _conversations(document):
                if len(stage.ids) + left_out[LeftOut.EMPTY_CONVERSATION] >= MOST_CONVERSATIONS:
                    raise MalformedError(f"it holds over {MOST_CONVERSATIONS:,} conversations")
                read(log := Builder(stage.add, stage.keep, left_out))
                if log.finish():
                    stage.finish(log.title, log.updated)
        except MalformedError as error:
            raise MalformedError(f"{name}: {error}" if name else error) from error
    if not stage.ids:
        raise MalformedError("it holds no messages with any text")


def _conversations(document: JsonStream) -> Iterator[Reader]:
    values = document.values()
    first = next(values)
    if not isinstance(first, Iterator):
        yield from _in_list(chain([first], values))
        return
    for value in _unbroken(chain([first], values)):
        yield from _in_list(value if isinstance(value, Iterator) else [value])


def _in_list(listed: Iterable[Any]) -> Iterator[Reader]:
    """The list may be one conversation's messages or records, or hold many conversations."""
    rest = iter(listed)
    for first in rest:
        items = chain([first], rest)
        if agents.is_record(first):
            yield partial(agents.read, items)
        elif openai.is_message(first):
            yield partial(openai.read, {"messages": _unbroken(items)})
        else:
            for number, item in enumerate(_unbroken(items), 1):
                yield from _in_item(item, number)


def _in_item(item: Any, number: int) -> Iterator[Reader]:
    fields = openai.folded({"messages": item} if isinstance(item, list) else item)
    match fields:
        case {"conversations": list() | Spool() as inner}:
            if (first := next(iter(inner), None)) and not openai.is_message(first):
                yield from _in_list(inner)
                return
    yield partial(_read, fields, number)


def _read(fields: Any, number: int, log: Builder) -> None:
    try:
        match fields:
            case {"format": own.NAME}:
                own.read(fields, log)
            case {"mapping": _}:
                chatgpt.read(fields, log)
            case {"chat_messages": _}:
                claude.read(fields, log)
            case {"messages": m} | {"conversations": m} | {"conversation": m} | {"items": m}:
                openai.read(fields | {"messages": m}, log)
            case _:
                raise MalformedError(f"it is not {_KINDS}")
    except (MalformedError, msgspec.ValidationError, UnicodeEncodeError) as error:
        raise MalformedError(f"conversation {number}: {error}" if number > 1 else error) from error


def _unbroken(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, MalformedError):
            raise item
        yield item


class _Stage:
    """Takes one import's sessions in turn, and holds only the newest megabyte of them in memory."""

    def __init__(self, db: Database, folder: str, mark: int) -> None:
        self.ids: list[str] = []
        self._db = db
        self._folder = folder
        self._mark = mark
        self._id = log.new_id()
        self._entries: list[Entry] = []
        self._writes: list[tuple[str, Callable[[int], object]]] = []
        self._bytes = 0
        self._registered = ("", 0)  # the id and number of the newest session that has a row

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._count(len(codec.encode(entry)[1]))

    def keep(self, ref: str, text: str) -> None:
        self._writes.append((self._id, lambda number: outputs.write(self._db, number, ref, text)))
        self._count(len(text))

    def finish(self, title: str, updated: float) -> None:
        """Ends one session; what is added next is of another. `updated` is 0 for now."""
        self._queue_entries()
        statement = (
            "UPDATE sessions SET title = coalesce(nullif(?, ''), title), updated = ?"
            " WHERE number = ?"
        )
        title = codec.encodable(log.label(title, log.PREVIEW_WIDTH))
        updated = min(updated or time.time(), time.time())
        self._writes.append((self._id, partial(self._db.run, statement, title, updated)))
        self.ids.append(self._id)
        self._id = log.new_id()

    def write(self) -> None:
        self._queue_entries()
        with self._db.step():
            for session_id, write in self._writes:
                if self._registered[0] != session_id:
                    number = log.register(self._db, session_id, self._folder, "", staged=self._mark)
                    self._registered = (session_id, number)
                write(self._registered[1])
        self._writes, self._bytes = [], 0

    def _count(self, size: int) -> None:
        self._bytes += size + _BYTES_A_ROW
        if self._bytes > _BATCH_BYTES:
            self.write()

    def _queue_entries(self) -> None:
        if self._entries:
            self._writes.append((self._id, partial(log.write, self._db, entries=self._entries)))
            self._entries = []


@contextmanager
def _staging(db: Database, folder: str) -> Iterator[_Stage]:
    """Indexes and lists the stage's sessions if the block ends without an error."""
    _sweep(db)
    mark = int.from_bytes(os.urandom(4)) + 1
    lock = db.lock(f"import-{mark}")
    try:
        yield (stage := _Stage(db, folder, mark))
        stage.write()
        catch_up_all(db, mark)
        with db.transaction():
            db.run("UPDATE sessions SET staged = 0 WHERE staged = ?", mark)
    finally:
        lock.remove()
        _sweep(db)


def _sweep(db: Database) -> None:
    """Erases what failed imports left. If that fails too, it stays unlisted until next time."""
    with suppress(StorageError):
        for (mark,) in db.rows("SELECT DISTINCT staged FROM sessions WHERE staged"):
            with suppress(SessionBusyError):
                db.lock(f"import-{mark}").remove()
                left = db.rows("SELECT number FROM sessions WHERE staged = ?", mark)
                erase(db, [number for (number,) in left])
