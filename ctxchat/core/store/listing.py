"""Lists sessions, and searches the titles and text of them all."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxchat.core.errors import StorageError
from ctxchat.core.messages import Value
from ctxchat.core.store import codec
from ctxchat.core.store.database import Database
from ctxchat.core.store.log import PREVIEW_WIDTH, label
from ctxchat.core.store.search import shards
from ctxchat.core.store.search.index import SESSION_SHIFT, Index
from ctxchat.core.store.search.indexer import catch_up_all
from ctxchat.core.store.search.words import narrow, phrase
from ctxchat.core.text import counted, one_line

LISTED = """NOT staged AND (last_seq OR EXISTS (
    SELECT 1 FROM state WHERE session = number AND key IN ('draft', 'queue')))"""
NEWEST_FIRST = "ORDER BY updated DESC, number DESC"

_MOST_WORDS = 32
_SHORTEST_PREFIX = 3
_LEAD_IN = 30


class SessionInfo(Value, frozen=True):
    """One row in a list of sessions."""

    id: str
    title: str
    folder: str
    updated: float
    messages: int
    preview: str  # the last message, or the text that the search found
    damaged: bool

    def line(self, *, with_preview: bool) -> str:
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated))
        size = "damaged" if self.damaged else counted(self.messages, "message")
        hit = f"  | {one_line(self.preview, 100)}" if with_preview else ""
        title = one_line(self.title or self.preview, 60)
        return f"{self.id}  {updated}  {size:>14}  {title}  ({self.short_folder}){hit}"

    @property
    def short_folder(self) -> str:
        """Its folder on one harmless line, with the home folder as ~."""
        folder = Path(self.folder)
        with suppress(ValueError, RuntimeError):
            folder = "~" / folder.relative_to(Path.home())
        return label(str(folder), PREVIEW_WIDTH)


def sessions(db: Database, search: str, limit: int) -> list[SessionInfo]:
    words = narrow(search).lower().split()[:_MOST_WORDS]
    hits = _hits(db, words)
    rows = db.rows(
        "SELECT number, last_seq, id, title, folder, updated, messages, preview, damaged"
        f" FROM sessions WHERE {LISTED} {NEWEST_FIRST} LIMIT ?",
        -1 if words else limit,
    )
    found = [row for row in rows if row[0] in hits or _names(row[2], row[3], words)]
    return [_info(db, row, hits.get(row[0]), words) for row in found[:limit]]


def _names(session_id: str, title: str, words: list[str]) -> bool:
    return [session_id] == words or all(word in title.lower() for word in words)


def _hits(db: Database, words: list[str]) -> dict[int, int]:
    """For each session, its first passage that holds every word. The last may be unfinished."""
    phrases = [phrase(word) for word in words if re.search(r"[^\W_]", word)]
    if not phrases:
        return {}
    if re.search(f"[a-z0-9]{{{_SHORTEST_PREFIX}}}$", words[-1]):
        phrases[-1] += "*"
    catch_up_all(db)
    hits: dict[int, int] = {}
    for table in map(shards.table, shards.in_use(db)):
        query = f"SELECT rowid >> {SESSION_SHIFT}, min(rowid) FROM {table}(?) GROUP BY 1"
        hits.update(db.rows(query, " ".join(phrases)))
    return hits


def _info(db: Database, row: Any, hit: int | None, words: list[str]) -> SessionInfo:
    number, last_seq, session_id, title, folder, updated, messages, preview, damaged = row
    try:
        for passage in Index(db, number).pieces([hit]) if hit else ():
            preview = _excerpt(passage.text, words)
        if not last_seq:
            draft = db.value("SELECT value FROM state WHERE session = ? AND key = 'draft'", number)
            preview = label(draft or "", PREVIEW_WIDTH)
        damaged = damaged or not all(_reads(db, number, seq) for seq in {1, last_seq} if last_seq)
    except StorageError:
        damaged = True
    return SessionInfo(session_id, title, folder, updated, messages, preview, bool(damaged))


def _reads(db: Database, session: int, seq: int) -> bool:
    query = "SELECT CAST(body AS BLOB) FROM entries WHERE session = ? AND seq = ?"
    return codec.decode(db.value(query, session, seq)) is not None


def _excerpt(text: str, words: list[str]) -> str:
    lowered = narrow(text).lower()
    longest = max(words, key=len)
    # The index matches other forms of a word too, so its first letters are the second try.
    found = next((at for part in (longest, longest[:4]) if (at := lowered.find(part)) >= 0), 0)
    start = max(found - _LEAD_IN, 0)
    return label(("…" if start else "") + text[start:], PREVIEW_WIDTH)
