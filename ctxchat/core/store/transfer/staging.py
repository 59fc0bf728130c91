"""Adds many sessions, all or none, without keeping other instances off the database meanwhile.

They are written in short transactions, marked with the import's number and so unlisted. One last
statement clears the mark. What a killed import leaves is erased by the next.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from ctxchat.core.entries import Entry
from ctxchat.core.errors import SessionBusyError, StorageError
from ctxchat.core.store import codec, log, outputs
from ctxchat.core.store.database import Database
from ctxchat.core.store.erasing import erase
from ctxchat.core.store.search.indexer import catch_up_all

_BATCH_BYTES = 1_000_000
_BYTES_A_ROW = 300  # what a row counts for beside its text, so that a batch has few enough


class Stage:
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
def staging(db: Database, folder: str) -> Iterator[Stage]:
    """Indexes and lists the stage's sessions if the block ends without an error."""
    _sweep(db)
    mark = int.from_bytes(os.urandom(4)) + 1
    lock = db.lock(f"import-{mark}")
    try:
        yield (stage := Stage(db, folder, mark))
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
