"""The FTS5 tables that hold the index's words, each for a few sessions.

FTS5 forgets a word only when its whole table is rewritten. With one table, deleting any session
would rewrite the words of all. A shard is small or has one session, so emptying it costs little.
Everything here runs within the caller's transaction.
"""

from ctxchat.core.store.database import Database

PASSAGES = 4000  # a shard takes in no session that would bring it over this

# Every table adds to the time that opening the database takes, so later shards are made larger.
_GROWTH = "(1 + number / 32)"


def table(shard: int) -> str:
    return f"words_{shard}"


def join(db: Database, session: int, expected: int) -> int:
    """Puts a session of about this many passages in a shard that has room, or in one of its own."""
    shard: int | None = db.value(
        "SELECT number FROM shards WHERE NOT expected"
        f" OR max(passages, expected) + ? <= ? * {_GROWTH} LIMIT 1",
        *(expected, PASSAGES),
    )
    if shard is None:
        db.run("INSERT INTO shards DEFAULT VALUES")
        shard = int(db.value("SELECT last_insert_rowid()"))
        db.run(
            f"CREATE VIRTUAL TABLE {table(shard)} USING fts5 (text, content = '', columnsize = 0,"
            " tokenize = 'porter unicode61 remove_diacritics 2')"
        )
    db.run(
        "UPDATE shards SET expected = max(passages, expected) + ? WHERE number = ?",
        *(max(expected, 1), shard),
    )
    db.run("UPDATE sessions SET shard = ? WHERE number = ?", shard, session)
    return shard


def is_outgrown(db: Database, session: int, adding: int) -> bool:
    """Whether these passages would make the session's shard too large to share."""
    return bool(
        db.value(
            "SELECT 1 FROM shards, (SELECT shard, passages AS own FROM sessions WHERE number = ?)"
            f" WHERE number = shard AND passages > own AND passages + ? > 2 * ? * {_GROWTH}",
            *(session, adding, PASSAGES),
        )
    )


def empty(db: Database, shard: int) -> list[int]:
    """Erases all its words, and gives the sessions that were in it."""
    db.run(f"INSERT INTO {table(shard)} ({table(shard)}) VALUES ('delete-all')")
    db.run("UPDATE shards SET passages = 0, expected = 0 WHERE number = ?", shard)
    return [number for (number,) in db.rows("SELECT number FROM sessions WHERE shard = ?", shard)]


def in_use(db: Database) -> list[int]:
    return [number for (number,) in db.rows("SELECT number FROM shards WHERE passages")]
