"""Indexes stored results a chunk at a time, so that no append waits for megabytes of text."""

import math
import threading
import time
from contextlib import suppress

from ctxchat.core.errors import StorageError
from ctxchat.core.store.database import PAUSE_SECONDS, Database
from ctxchat.core.store.search.index import Index

_BACKGROUND_PATIENCE = 0.5  # seconds; closing a session waits for the thread


def catch_up(db: Database, index: Index, patience: float = math.inf) -> None:
    """Works on the backlog now, as a search must, for at most that many seconds."""
    deadline = time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0 and _step(db, index, left):
        pass


def _step(db: Database, index: Index, patience: float) -> bool:
    # On a full disk the backlog stays for later, and what is indexed can still be searched.
    with suppress(StorageError):
        if index.is_behind():
            with db.transaction_within(patience):
                index.advance()
            return True
    return False


class Indexer:
    """Works through a session's backlog in the background."""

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
        while not self._stopping.wait(PAUSE_SECONDS):
            if not _step(self._db, index, _BACKGROUND_PATIENCE):
                return
