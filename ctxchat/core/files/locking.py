"""A lock between processes, for a session, the settings file or a download.

It is an exclusive SQLite transaction on an empty file. The system ends that with the process, so a
lock is never stale, and start-up is spared the 12 ms that importing a locking library takes.
"""

import errno
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from ctxchat.core.paths import make_private

_ONE_TRY = 0.1  # seconds; without any, two processes that try at once could both give up


def create_private(path: Path) -> None:
    """Creates an empty file for this user alone, unless there is one."""
    make_private(path.parent)
    # Opening a file that exists, and closing it, would drop this process's POSIX locks on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


class FileLock:
    """Held from its creation until `release`, or the end of a `with` block.

    Raises BlockingIOError if it is still held by another after `wait` seconds, and OSError if the
    file cannot be used.
    """

    def __init__(self, path: Path, wait: float = 0) -> None:
        self._path = path
        create_private(path)
        deadline = time.monotonic() + wait
        while not self._take():
            if time.monotonic() >= deadline:
                raise BlockingIOError(errno.EAGAIN, "it is in use")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._holder.close()

    def remove(self) -> None:
        """Only once what it guards is gone: two holders could otherwise lock two files."""
        self.release()
        with suppress(OSError):
            self._path.unlink()

    def _take(self) -> bool:
        try:
            self._holder = sqlite3.connect(
                self._path, timeout=_ONE_TRY, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise OSError(errno.EACCES, str(error)) from error
        try:
            self._holder.execute("PRAGMA journal_mode = OFF")
            self._holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            self._holder.close()
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return False
            raise OSError(errno.EIO, str(error)) from error
        return True
