"""All sessions: making, opening, listing, copying and deleting them."""

from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.store import listing, log
from ctxchat.core.store.codec import encodable
from ctxchat.core.store.database import Database, SessionLock
from ctxchat.core.store.erasing import erase
from ctxchat.core.store.listing import SessionInfo
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.texts import sources

__all__ = ["SessionInfo", "Store"]


def folder_name(folder: Path) -> str:
    return encodable(str(folder.resolve()))


class Store:
    """Every session in one data folder. Closing it closes the sessions that it opened."""

    def __init__(self, folder: Path | None, *, scripted: bool = False) -> None:
        """Without a folder it is held in memory. `scripted` says that `-p` is using it."""
        self.folder = folder
        self._scripted = scripted
        self.db = Database(folder)
        self._sessions: list[StoredSession] = []

    def create(self, folder: Path) -> StoredSession:
        """A new session. Nothing is saved or listed until its first entry or draft."""
        return self._session(log.new_id(), folder_name(folder), None)

    def open(self, id: str) -> StoredSession:
        """Takes an id or the start of one, and keeps other writers off until it is closed."""
        lock = self.db.lock(self._find(id)[0])
        # Found again, since it could have been deleted before the lock was ours.
        return self._session(*self._find(id), lock)

    def read(self, id: str) -> StoredSession:
        """A session to read only, even while another instance has it open."""
        return self._session(*self._find(id), None)

    def latest(self, folder: Path) -> str | None:
        """The session to continue. The app passes over those that only `-p` has written to."""
        found: str | None = self.db.value(
            f"SELECT id FROM sessions WHERE folder = ? AND (? OR NOT scripted) AND {listing.LISTED}"
            f" {listing.NEWEST_FIRST} LIMIT 1",
            *(folder_name(folder), self._scripted),
        )
        return found

    def sessions(self, search: str = "", limit: int = 200) -> list[SessionInfo]:
        """All sessions, or those that hold the searched words, the newest first."""
        return listing.sessions(self.db, search, limit)

    def fork(self, session: StoredSession, upto: int | None = None) -> StoredSession:
        """An open copy of the log up to and including entry `upto`, with its stored results."""
        if upto is not None and not 0 <= upto <= session.last_seq:
            raise UsageError(f"There is no message #{upto}; the last is #{session.last_seq}.")
        copy_id = log.new_id()
        title = f"{session.title.removesuffix(' (fork)')} (fork)" if session.title else ""
        lock = self.db.lock(copy_id)
        with self.db.transaction():
            number = log.register(self.db, copy_id, session.folder, title, scripted=self._scripted)
            self._copy(session, number, session.last_seq if upto is None else upto)
        return self._session(copy_id, session.folder, lock)

    def delete(self, id: str) -> None:
        """Afterwards its text is in none of the store's files."""
        session_id, _ = self._find(id)
        if any(session.id == session_id and session.writable for session in self._sessions):
            raise UsageError(f"Session {session_id} is the open one. Leave it with /session new.")
        lock = self.db.lock(session_id)
        try:
            rows = self.db.rows("SELECT number FROM sessions WHERE id = ?", session_id)
            erase(self.db, [number for (number,) in rows])
            lock.remove()
        finally:
            lock.release()

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        self.db.close()

    def _session(self, session_id: str, folder: str, lock: SessionLock | None) -> StoredSession:
        session = StoredSession(self.db, session_id, folder, lock, self._scripted)
        self._sessions = [one for one in (*self._sessions, session) if one.writable]
        return session

    def _find(self, id: str) -> tuple[str, str]:
        """The whole id, and the session's folder."""
        start = encodable(id.strip().lower())
        rows = self.db.rows(
            "SELECT id, folder FROM sessions WHERE id BETWEEN ? AND ? AND NOT staged LIMIT 2",
            *(start, start + "~"),
        )
        if not rows or not start:
            raise UsageError(f"There is no session {id!r}. `ctxchat sessions` lists them.")
        if len(rows) > 1:
            raise UsageError(f"More than one session id starts with {id!r}. Give more of it.")
        return rows[0][0], rows[0][1]

    def _copy(self, session: StoredSession, number: int, upto: int) -> None:
        refs: set[str] = set()
        for page in session.pages():
            if not (kept := [entry for entry in page if entry.seq <= upto]):
                break
            log.write(self.db, number, kept)
            refs.update(source.stored for entry in kept for source in sources(entry))
        self.db.run_each(
            "INSERT INTO outputs SELECT ?, ref, start, text FROM outputs"
            " WHERE session = ? AND ref = ?",
            ((number, session.number, ref) for ref in refs),
        )
        for table, columns in (("weights", "key, value"), ("files", "hash, data")):
            self.db.run(
                f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE session = ?",
                *(number, session.number),
            )
