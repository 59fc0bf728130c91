"""The database file: opening it safely, transactions, and SQLite's errors in users' words."""

import math
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from ctxchat.core.errors import SessionBusyError, StorageError
from ctxchat.core.files.locking import FileLock, create_private
from ctxchat.core.paths import DATABASE_NAME, LOCKS_NAME
from ctxchat.core.store.schema import APPLICATION, FORMAT, MIGRATIONS, REWRITE_DONE, REWRITE_OWED

BUSY_SECONDS = 15.0

_PAGE_BYTES = 16384  # A page holds whole messages, so smaller pages are left emptier.
_STEP_SECONDS = 0.03
_LONGEST_PAUSE = 0.003  # seconds between the steps of a long job
_RETRY_SECONDS = 0.001

_DAMAGED = (
    "{path} is damaged, and was left as it is. Move it aside to start afresh; "
    "sqlite3's .recover command can rescue what it holds."
)
_UNWRITABLE = (
    "Cannot write to {path}: it or its folder is read-only or out of reach. "
    "Fix its permissions, or set CTXCHAT_HOME to another folder."
)
_BUSY = "Another program is keeping {path} locked. Close it, then try again."
_IN_USE = (
    "{path} must be upgraded for this version of ctxchat, but an older ctxchat or another program "
    "has it open. Close that, then try again. Nothing was changed."
)
_EXPLANATIONS = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
    sqlite3.SQLITE_PERM: _UNWRITABLE,
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_FULL: "The disk that holds {path} is full. Free some space, then try again.",
    sqlite3.SQLITE_IOERR: (
        "The disk that holds {path} is full or failing ({error}). Check it, then try again."
    ),
}
_UNEXPECTED = "Cannot use {path}: {error}. If this lasts, move the file aside to start afresh."


def error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns a fault in using `path` into a StorageError."""
    try:
        yield
    except sqlite3.Error as error:
        message = _EXPLANATIONS.get(error_code(error), _UNEXPECTED)
        raise StorageError(message.format(path=path, error=error)) from error
    except OSError as error:
        raise StorageError(
            f"Cannot write to {path}: {error.strerror}. "
            "Fix that, or set CTXCHAT_HOME to another folder."
        ) from error


class _NoLock:
    """Stands in for a FileLock where no other process can reach the database."""

    def release(self) -> None:
        pass

    def remove(self) -> None:
        pass


SessionLock = FileLock | _NoLock


class Database:
    """The SQLite file, for any thread to use.

    Threads take turns on the main connection, a statement or a transaction at a time. A read that
    finds it taken uses a second connection, so reads never wait for a writer.
    """

    def __init__(self, folder: Path | None) -> None:
        """Without a folder it is held in memory, and no file is made."""
        self.in_memory = folder is None
        self.path = folder / DATABASE_NAME if folder else Path(":memory:")
        self._main_lock = threading.RLock()
        self._reader_lock = threading.Lock()
        with explained(self.path):
            if not self.in_memory:
                create_private(self.path)  # SQLite gives its side files the mode of this one
        self._open()
        try:
            if 0 < (found := self._format()) < FORMAT:
                self._upgrade()
            self._prepare(is_new=not found)
        except StorageError:
            self.close()
            raise

    def rows(self, query: str, *values: object) -> list[Any]:
        """Reads. Within this thread's transaction it sees what that has written so far."""
        with explained(self.path):
            if not self._main_lock.acquire(blocking=self.in_memory):
                with self._reader_lock:
                    return self._reader.execute(query, values).fetchall()
            try:
                return self._main.execute(query, values).fetchall()
            finally:
                self._main_lock.release()

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def run(self, statement: str, *values: object) -> None:
        with self._main_lock:
            self.rows(statement, *values)

    def run_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._main_lock, explained(self.path):
            self._main.executemany(statement, rows)

    def transaction(self) -> AbstractContextManager[None]:
        return self.transaction_within(math.inf)

    @contextmanager
    def transaction_within(self, seconds: float) -> Iterator[None]:
        """A transaction that fails if other writers keep it waiting for longer than that."""
        seconds = min(seconds, BUSY_SECONDS)
        deadline = time.monotonic() + seconds
        # Another thread's long job, such as a fork, is no fault, so it is waited for in full.
        if not self._main_lock.acquire(timeout=seconds if seconds < BUSY_SECONDS else -1):
            raise StorageError(_BUSY.format(path=self.path))
        try:
            with explained(self.path), self._main:
                self._run_when_free("BEGIN IMMEDIATE", deadline)
                yield
        finally:
            self._main_lock.release()

    @contextmanager
    def step(self, patience: float = math.inf) -> Iterator[Callable[[], bool]]:
        """One transaction of a long job, and then a pause in which other instances can write.

        It gives a function that says whether there is time for more work in this step.
        """
        with _not_suspended(), self.transaction_within(patience):
            began = time.monotonic()
            yield lambda: time.monotonic() - began < _STEP_SECONDS
        time.sleep(min((time.monotonic() - began) / 10, _LONGEST_PAUSE))

    def lock(self, name: str) -> SessionLock:
        """Keeps a second writer off the session, or the import, of this name."""
        if self.in_memory:
            return _NoLock()
        path = self.path.with_name(LOCKS_NAME) / name
        with explained(path):
            try:
                return FileLock(path)
            except BlockingIOError as error:
                raise SessionBusyError(
                    f"Session {name} is open in another ctxchat. "
                    "Close it there, or start another session."
                ) from error

    def flush(self) -> bool:
        """Empties the write-ahead log into the main file; False if a reader prevents it."""
        with self._main_lock:
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def rewrite(self) -> None:
        """Writes the whole file afresh, which leaves nothing in its unused space."""
        with self._main_lock, _not_suspended():
            self.run("PRAGMA temp_store = FILE")  # The copy is as large as the database.
            try:
                self.run("VACUUM")
            finally:
                self.run("PRAGMA temp_store = MEMORY")
            self.run(REWRITE_DONE)

    def close(self) -> None:
        with self._main_lock, self._reader_lock:
            self._reader.close()
            self._main.close()

    def _open(self) -> None:
        with explained(self.path):
            self._main = self._connect()
            self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return connection

    def _run_when_free(self, statement: str, deadline: float) -> None:
        """Tries until no other program is writing.

        SQLite's own waiting slows to ten tries a second, which would miss the short gaps that an
        import leaves, and it does not wait at all to change the journal mode.
        """
        self._main.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    self._main.execute(statement).fetchall()
                    return
                except sqlite3.OperationalError as error:
                    if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                time.sleep(_RETRY_SECONDS)
        finally:
            self._main.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")

    def _prepare(self, *, is_new: bool) -> None:
        if is_new:
            self.run(f"PRAGMA page_size = {_PAGE_BYTES}")
        self.run("PRAGMA synchronous = NORMAL")
        self.run("PRAGMA secure_delete = ON")
        self.run("PRAGMA journal_size_limit = 8000000")
        self.run(f"PRAGMA wal_autocheckpoint = {4_000_000 // _PAGE_BYTES}")
        self.run("PRAGMA temp_store = MEMORY")
        with explained(self.path):
            self._run_when_free("PRAGMA journal_mode = WAL", time.monotonic() + BUSY_SECONDS)
        if is_new:
            self._migrate()

    def _format(self) -> int:
        """0 for a new file. Refuses, before anything is written, one that must not be touched."""
        [(application, version, tables)] = self.rows(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != APPLICATION:
            raise StorageError(f"{self.path} is not a ctxchat database. Move it aside.")
        if version > FORMAT:
            raise StorageError(
                f"{self.path} was written by a newer ctxchat (format {version}; this one reads "
                f"up to {FORMAT}), and was left as it is. Upgrade ctxchat."
            )
        return version if tables else 0

    def _upgrade(self) -> None:
        """Migrates an older format, with the file to itself: the older program could not go on."""
        # Two instances that start together would keep each other out, so they queue, closed.
        self.close()
        queue = self.path.with_name(LOCKS_NAME) / "upgrade"
        with explained(queue), FileLock(queue, wait=math.inf):
            self._open()
            if self._format() < FORMAT:
                self._take_whole_file()
                self.run("PRAGMA secure_delete = OFF")  # The rewrite clears what is dropped.
                self._migrate()
                self.run(f"PRAGMA page_size = {_PAGE_BYTES}")
                with suppress(StorageError):  # It needs free disk space, and stays owed without.
                    self.rewrite()
                self.close()
                self._open()

    def _take_whole_file(self) -> None:
        """SQLite leaves the write-ahead log only if no other connection is open."""
        self.run("PRAGMA locking_mode = EXCLUSIVE")
        with explained(self.path):
            try:
                self._run_when_free("PRAGMA journal_mode = DELETE", time.monotonic() + 1)
            except sqlite3.OperationalError as error:
                if error_code(error) != sqlite3.SQLITE_BUSY:
                    raise
                raise StorageError(_IN_USE.format(path=self.path)) from error

    def _migrate(self) -> None:
        """It is one transaction, so a kill leaves the old format whole."""
        with self.transaction():
            found = self._format()  # Another instance may have got there first.
            for statements in MIGRATIONS[found:]:
                for statement in statements:
                    self.run(statement)
            if 0 < found < FORMAT:
                self.run(REWRITE_OWED)
            self.run(f"PRAGMA application_id = {APPLICATION}")
            self.run(f"PRAGMA user_version = {FORMAT}")


@contextmanager
def _not_suspended() -> Iterator[None]:
    """Puts off Ctrl+Z, since a suspended writer would keep every other instance from writing."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
