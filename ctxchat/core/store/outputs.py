"""A session's large texts, stored whole in chunks so that any part can be read cheaply."""

from ctxchat.core.errors import UsageError
from ctxchat.core.store.codec import encodable
from ctxchat.core.store.database import Database
from ctxchat.core.store.texts import pieces

CHUNK_BYTES = 32_000


def refs(db: Database, session: int) -> list[str]:
    rows = db.rows(
        "SELECT ref FROM outputs WHERE session = ? AND start = 0 ORDER BY length(ref), ref", session
    )
    return [ref for (ref,) in rows]


def unused_ref(db: Database, session: int) -> str:
    return f"out-{1 + max((int(ref[4:]) for ref in refs(db, session)), default=0)}"


def write(db: Database, session: int, ref: str, text: str) -> None:
    chunks = pieces(encodable(text), CHUNK_BYTES) if text else [(0, "")]
    db.run_each(
        "INSERT INTO outputs VALUES (?, ?, ?, ?)",
        ((session, ref, start, chunk) for start, chunk in chunks),
    )


def chunk_start(db: Database, session: int, ref: str, offset: int) -> int | None:
    """Where the chunk that holds this offset starts, or the last chunk does."""
    start: int | None = db.value(
        "SELECT max(start) FROM outputs WHERE session = ? AND ref = ? AND start <= ?",
        *(session, encodable(ref), offset),
    )
    return start


def chunk(db: Database, session: int, ref: str, start: int) -> str:
    """Empty if no chunk starts there."""
    query = "SELECT text FROM outputs WHERE session = ? AND ref = ? AND start = ?"
    return db.value(query, session, ref, start) or ""


def read(db: Database, session: int, ref: str, offset: int, size: int) -> tuple[str, int]:
    last = chunk_start(db, session, ref, 2**62)
    if last is None:
        raise UsageError(f"This session has no stored result {ref!r}.")
    total = last + len(chunk(db, session, ref, last))
    offset = min(max(offset, 0), total)
    end = min(offset + max(size, 0), total)
    first = chunk_start(db, session, ref, offset) or 0
    rows = db.rows(
        "SELECT text FROM outputs WHERE session = ? AND ref = ? AND start >= ? AND start < ?"
        " ORDER BY start",
        *(session, ref, first, end),
    )
    return "".join(text for (text,) in rows)[offset - first : end - first], total
