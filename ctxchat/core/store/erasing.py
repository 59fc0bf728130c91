"""Erases sessions, so that their text is in none of the store's files.

SQLite's secure_delete is not enough. Deleting a row makes SQLite move its neighbours between pages,
which can leave old copies of them in the pages' unused space, and those outlive the neighbours' own
deletion. So the large tables are only ever appended to and overwritten in place, and the small
ones that hold text are written afresh.
"""

from collections.abc import Sequence

from ctxchat.core.errors import StorageError
from ctxchat.core.store.database import Database
from ctxchat.core.store.schema import APPEND_ONLY, CACHES, REWRITE_OWED
from ctxchat.core.store.search.index import Index

# The file is rewritten once this share of it is erased, so the cost stays in proportion.
_WASTED_SHARE = 1 / 4
_SMALL_FILE = 1_000_000  # bytes


def erase(db: Database, sessions: Sequence[int]) -> None:
    """Takes their numbers. Nobody may have them open."""
    # Their own rows go last, so that the next import can finish erasing a failed one's.
    left = list(sessions)
    while left:
        with db.step() as has_time:
            while left and has_time():
                _overwrite(db, left.pop())
            if not left:
                _write_afresh(db, "state", "session")
                _write_afresh(db, "sessions", "number")
    try:
        _reclaim(db)
    except StorageError as error:
        raise StorageError(
            f"The session is deleted, but {db.path} could not be rewritten, so some of its text "
            f"may stay there until the next deletion. {error}"
        ) from error
    if not db.flush():
        raise StorageError(
            f"The session is deleted, but its text stays in {db.path} for as long as "
            "another program is reading that file. Close that program and ctxchat to clear it."
        )


def _overwrite(db: Database, session: int) -> None:
    Index(db, session).erase()
    erased = 0
    for table, column in APPEND_ONLY.items():
        size = f"coalesce(length(CAST({column} AS BLOB)), 0)"
        rows = db.rows(f"SELECT {size}, rowid FROM {table} WHERE session = ?", session)
        # A row at a time, since SQLite would hold all that one statement changes in memory.
        db.run_each(f"UPDATE {table} SET {column} = zeroblob(?) WHERE rowid = ?", rows)
        erased += sum(length for length, _ in rows)
    for table in CACHES:
        db.run(f"DELETE FROM {table} WHERE session = ?", session)
    db.run("INSERT OR REPLACE INTO erased VALUES (?, ?)", session, erased)


def _write_afresh(db: Database, table: str, owner: str) -> None:
    db.run(
        f"CREATE TEMP TABLE kept AS SELECT * FROM {table}"
        f" WHERE {owner} NOT IN (SELECT session FROM erased)"
    )
    db.run(f"DELETE FROM {table}")
    db.run(f"INSERT INTO {table} SELECT * FROM kept")
    db.run("DROP TABLE kept")


def _reclaim(db: Database) -> None:
    """Gives the space of overwritten rows back to the disk, if there is enough of it."""
    size = db.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    wasted = db.value("SELECT total(bytes) FROM erased")
    if size > _SMALL_FILE and wasted < size * _WASTED_SHARE:
        return
    with db.transaction():
        for table in APPEND_ONLY:
            db.run(f"DELETE FROM {table} WHERE session IN (SELECT session FROM erased)")
        db.run("DELETE FROM erased")
        db.run(REWRITE_OWED)
    db.rewrite()
