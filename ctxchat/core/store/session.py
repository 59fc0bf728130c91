"""One conversation: its append-only log, its stored results and its side state."""

import math
import os
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from ctxchat.core.entries import AssistantMessage, Entry
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.store import codec, log, outputs
from ctxchat.core.store.database import Database, SessionLock
from ctxchat.core.store.search.index import LAST_SEQ, Index
from ctxchat.core.store.search.indexer import Indexer, catch_up
from ctxchat.core.store.texts import visible_text

E = TypeVar("E", bound=Entry)

# A reply that is streaming is saved in parts, under keys of the side state that start with this.
PARTIAL_REPLY = "partial reply"

_UNSAVED = 0  # no row has this number, so a new session reads as empty
_PAGE = 500


def reply_part_key(number: int) -> str:
    return f"{PARTIAL_REPLY} {number:09}"


def partial_reply(state: Mapping[str, str]) -> AssistantMessage | None:
    """The saved parts of an unfinished reply, joined. Each holds what came since the last."""
    saved = (codec.decode(state[k].encode()) for k in sorted(state) if k.startswith(PARTIAL_REPLY))
    if not (parts := [part for part in saved if isinstance(part, AssistantMessage)]):
        return None
    text, reasoning = "".join(p.text for p in parts), "".join(p.reasoning for p in parts)
    return replace(parts[-1], text=text, reasoning=reasoning)


class StoredSession:
    """One session in the database, as a `Store` hands it out.

    Any thread may call it. A write can wait for another program, so the event loop must not.
    """

    def __init__(
        self, db: Database, session_id: str, folder: str, lock: SessionLock | None, scripted: bool
    ) -> None:
        self.id = session_id
        self.folder = folder
        self._db = db
        self._lock = lock
        self._scripted = scripted
        self._write_lock = threading.RLock()
        self._indexer = Indexer(db)
        self._load()
        self._writable = lock is not None or self.number == _UNSAVED
        if lock:
            self._index_the_rest()

    def working_folder(self, fallback: Path) -> Path:
        """Its own folder, unless that is gone."""
        return Path(self.folder) if os.path.isdir(self.folder) else fallback  # noqa: PTH112

    def append(self, entry: E, *, state: Mapping[str, str] | None = None) -> E:
        """Numbers and dates the entry. It and `state` are committed together on return."""
        with self._writing() as number:
            stamped = replace(entry, seq=self.last_seq + 1, at=entry.at or time.time())
            [written] = log.write(self._db, number, [stamped])
            Index(self._db, number).add(written)
            log.write_state(self._db, number, state or {})
            if not self._scripted:
                self._db.run("UPDATE sessions SET scripted = 0 WHERE number = ?", number)
        self._index_the_rest()
        return cast(E, written)

    def entries(self, *, since: int = 1, kinds: tuple[type, ...] = ()) -> list[Entry]:
        if not kinds:
            return self._read("seq >= ? ORDER BY seq", since)
        marks = ", ".join("?" * len(kinds))
        # With a plain "seq", the planner would walk the whole log to spare itself a sort.
        where = f"kind IN ({marks}) AND seq >= ? ORDER BY +seq"
        return self._read(where, *map(codec.kind_of, kinds), since)

    def before(self, seq: int, limit: int) -> list[Entry]:
        return self._read("seq < ? ORDER BY seq DESC LIMIT ?", min(seq, LAST_SEQ), limit)[::-1]

    def after(self, seq: int, limit: int) -> list[Entry]:
        return self._read("seq > ? ORDER BY seq LIMIT ?", min(seq, LAST_SEQ), limit)

    def entry(self, seq: int) -> Entry | None:
        return next(iter(self._read("seq = ?", seq)), None) if 0 < seq < LAST_SEQ else None

    def pages(self, after: int = 0) -> Iterator[list[Entry]]:
        """The log, without holding it all in memory."""
        while page := self.after(after, _PAGE):
            yield page
            after = page[-1].seq

    def pages_to_export(self) -> Iterator[list[Entry]]:
        """The log, and then the reply that is streaming or was when the program was killed."""
        yield from self.pages()
        if reply := partial_reply(self.states()):
            yield [replace(reply, seq=self.last_seq + 1)]

    def index(self, patience: float = math.inf) -> Index:
        """The search index, brought as far up to date as that many seconds allow."""
        index = Index(self._db, self.number)
        catch_up(self._db, index, patience)
        return index

    def keep(self, text: str) -> str:
        """Stores a large text whole. Its ref is returned only once that is committed."""
        with self._writing() as number:
            ref = outputs.unused_ref(self._db, number)
            outputs.write(self._db, number, ref, text)
        return ref

    def refs(self) -> list[str]:
        return outputs.refs(self._db, self.number)

    def whole(self, ref: str, offset: int, size: int) -> tuple[str, int]:
        """A slice of a stored text, and its total length, in characters."""
        return outputs.read(self._db, self.number, ref, offset, size)

    def keep_file(self, hash: str, data: bytes) -> None:
        """Stores one version of a file, for undoing a change. It is never exported or indexed."""
        packed = zlib.compress(data, 1)
        with self._writing() as number:
            self._db.run("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", number, hash, packed)

    def kept_file(self, hash: str) -> bytes | None:
        """None if that version was not stored, or is damaged."""
        query = "SELECT CAST(data AS BLOB) FROM files WHERE session = ? AND hash = ?"
        try:
            return zlib.decompress(self._db.value(query, self.number, hash) or b"")
        except zlib.error:
            return None

    def state(self, key: str) -> str:
        query = "SELECT CAST(value AS TEXT) FROM state WHERE session = ? AND key = ?"
        return self._db.value(query, self.number, key) or ""

    def states(self) -> dict[str, str]:
        query = "SELECT key, CAST(value AS TEXT) FROM state WHERE session = ?"
        return {key: value or "" for key, value in self._db.rows(query, self.number)}

    def set_states(self, state: Mapping[str, str]) -> None:
        """Commits all the values together. An empty value removes its key."""
        with self._writing() as number:
            log.write_state(self._db, number, state)

    def set_state(self, key: str, value: str) -> None:
        if value != self.state(key):
            self.set_states({key: value})

    def weights(self, keys: list[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), _PAGE):
            some = keys[start : start + _PAGE]
            marks = ", ".join("?" * len(some))
            query = f"SELECT key, value FROM weights WHERE session = ? AND key IN ({marks})"
            found.update(self._db.rows(query, self.number, *some))
        return found

    def save_weights(self, rows: Mapping[bytes, bytes]) -> None:
        """Caches token counts, unless the session holds nothing else and so is not saved."""
        if rows and self.number != _UNSAVED:
            with self._writing() as number:
                self._db.run_each(
                    "INSERT OR REPLACE INTO weights VALUES (?, ?, ?)",
                    ((number, key, value) for key, value in rows.items()),
                )

    def rename(self, title: str) -> None:
        if not (title := log.label(title, log.PREVIEW_WIDTH)):
            raise UsageError("A title cannot be empty.")
        with self._writing() as number:
            self._db.run("UPDATE sessions SET title = ? WHERE number = ?", title, number)

    def close(self) -> None:
        """Lets another instance open it. It can still be read."""
        self._indexer.stop()
        with self._write_lock:
            self._writable = False
            if self._lock:
                self._lock.release()

    @property
    def writable(self) -> bool:
        return self._writable

    def _index_the_rest(self) -> None:
        if (index := Index(self._db, self.number)).is_behind():
            self._indexer.wake(index)

    def _load(self) -> None:
        rows = self._db.rows("SELECT number, title, last_seq FROM sessions WHERE id = ?", self.id)
        row: tuple[int, str, int] = rows[0] if rows else (_UNSAVED, "", 0)
        self.number, self.title, self.last_seq = row

    @contextmanager
    def _writing(self) -> Iterator[int]:
        """A transaction, given the session's number. This object changes only if it commits."""
        with self._write_lock:
            if not self._writable:
                raise StorageError(f"Session {self.id} is not open. Resume it to change it.")
            self._lock = self._lock or self._db.lock(self.id)
            with self._db.transaction():
                yield self.number or log.register(
                    self._db, self.id, self.folder, "", scripted=self._scripted
                )
            self._load()

    def _read(self, where: str, *values: Any) -> list[Entry]:
        query = f"SELECT seq, CAST(body AS BLOB) FROM entries WHERE session = ? AND {where}"
        rows = self._db.rows(query, self.number, *values)
        return [codec.decode(body) or self._damaged(seq) for seq, body in rows]

    def _damaged(self, seq: int) -> Entry:
        with suppress(StorageError), self._db.transaction_within(0):
            self._db.run("UPDATE sessions SET damaged = 1 WHERE number = ?", self.number)
        return codec.in_place_of_damaged(seq)


class Finder:
    """Finds any run of characters in one session, for a search that changes with each key.

    It reads each entry once and holds its text, so drop it when the search is over.
    """

    def __init__(self, session: StoredSession) -> None:
        self._session = session
        self._texts: dict[int, str] = {}

    def find(self, text: str) -> list[int]:
        """The entries whose visible text holds this, in any letter case, ascending."""
        if not (wanted := text.casefold()):
            return []
        for page in self._session.pages(after=next(reversed(self._texts), 0)):
            self._texts.update((entry.seq, visible_text(entry).casefold()) for entry in page)
        return [seq for seq, held in self._texts.items() if wanted in held]
