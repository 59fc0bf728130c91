"""Brings the index up to date in short steps, so that no append waits for megabytes of text."""

import math
import threading
import time

from ctxchat.core.errors import StorageError
from ctxchat.core.store.database import Database
from ctxchat.core.store.search.index import BEHIND, Index

_BACKGROUND_PAUSE = 0.002  # seconds, in which the chat's own threads have the database
_BACKGROUND_PATIENCE = 0.5  # seconds; closing a session waits for the thread


def catch_up(db: Database, index: Index, patience: float = math.inf) -> None:
    """Indexes the messages that are waiting, and stored results for at most that many seconds."""
    while index.lacks_entries():
        if not _step(db, index, patience):
            return
    deadline = time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0 and _step(db, index, left):
        pass


def catch_up_all(db: Database, staged: int = 0) -> None:
    """Indexes what is waiting in all listed sessions, or in one import's, or raises why not."""
    # It asks again, since a session that outgrows its shard leaves the others in it behind.
    query = f"SELECT number FROM sessions WHERE staged = ? AND {BEHIND} ORDER BY number DESC"
    while behind := db.rows(query, staged):
        while behind:
            with db.step() as has_time:
                while behind and has_time():
                    (index := Index(db, behind[-1][0])).advance()
                    if not index.is_behind():
                        behind.pop()


def _step(db: Database, index: Index, patience: float) -> bool:
    try:
        if not index.is_behind():
            return False
        with db.step(patience):
            index.advance()
    except StorageError:
        return False  # on a full disk the rest waits, and what is indexed can still be searched
    return True


class Indexer:
    """Brings one session's index up to date in a background thread."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def wake(self, index: Index) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._work, args=(index,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _work(self, index: Index) -> None:
        while not self._stopping.wait(_BACKGROUND_PAUSE):
            if not _step(self._db, index, _BACKGROUND_PATIENCE):
                return
