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
    """Indexes what is waiting now, as a search must, for at most that many seconds."""
    deadline = time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0 and _step(db, index, left):
        pass


def catch_up_all(db: Database) -> None:
    """Indexes what is waiting in every session, or raises what prevents that."""
    # It asks again, since a session that outgrows its shard leaves the others in it behind.
    while behind := db.rows(f"SELECT number FROM sessions WHERE NOT staged AND {BEHIND}"):
        for (number,) in behind:
            index = Index(db, number)
            while index.is_behind():
                with db.step():
                    index.advance()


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
