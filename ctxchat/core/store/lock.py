"""Keeps a second writer off a session.

The lock is an exclusive SQLite transaction on an empty file. The system ends it with the process,
so it is never stale, and it spares start-up the 12 ms that importing filelock takes.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path

from ctxchat.core.errors import SessionBusyError
from ctxchat.core.store.database import create_private, error_code, explained

LOCKS = "locks"

_PATIENCE = 0.1  # seconds; without any, two instances that try at once could both give up


class Lock:
    """Held from when it is made. Making a second of the same name raises SessionBusyError."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / LOCKS / name
        with explained(self._path):
            create_private(self._path)
            self._holder = sqlite3.connect(
                self._path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
            self._take(name)

    def _take(self, name: str) -> None:
        try:
            self._holder.execute("PRAGMA journal_mode = OFF")
            self._holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            self._holder.close()
            if error_code(error) != sqlite3.SQLITE_BUSY:
                raise
            raise SessionBusyError(
                f"Session {name} is open in another ctxchat. "
                "Close it there, or start another session."
            ) from error

    def release(self) -> None:
        self._holder.close()

    def remove(self) -> None:
        """Only for a session that is gone: two holders could otherwise lock two files."""
        self.release()
        with suppress(OSError):
            self._path.unlink()
