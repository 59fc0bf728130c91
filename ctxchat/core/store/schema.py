"""The tables, the numbers that mark a database as ctxchat's, and the way up from format 1."""

FORMAT = 2
APPLICATION = int.from_bytes(b"ctxc")

_OWNED = "session INTEGER NOT NULL"

_FORMAT_1 = (
    """CREATE TABLE sessions (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        folder TEXT NOT NULL,
        title TEXT NOT NULL DEFAULT '',
        preview TEXT NOT NULL DEFAULT '',
        updated REAL NOT NULL,
        last_seq INTEGER NOT NULL DEFAULT 0,
        messages INTEGER NOT NULL DEFAULT 0,
        passages INTEGER NOT NULL DEFAULT 0,
        damaged INTEGER NOT NULL DEFAULT 0,
        staged INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX sessions_by_time ON sessions (updated)",
    f"CREATE TABLE entries ({_OWNED}, seq INTEGER NOT NULL, kind TEXT NOT NULL, body BLOB)",
    "CREATE UNIQUE INDEX entries_by_seq ON entries (session, seq)",
    "CREATE INDEX entries_by_kind ON entries (session, kind, seq)",
    f"CREATE TABLE outputs ({_OWNED}, ref TEXT NOT NULL, start INTEGER NOT NULL, text TEXT)",
    "CREATE UNIQUE INDEX outputs_by_start ON outputs (session, ref, start)",
    f"CREATE TABLE state ({_OWNED}, key TEXT, value TEXT, PRIMARY KEY (session, key))",
    f"""CREATE TABLE weights ({_OWNED}, key BLOB, value BLOB, PRIMARY KEY (session, key))
        WITHOUT ROWID""",
)

_FORMAT_2 = (
    # Format 1's index goes. The new one is built from the log when it is first needed.
    *(f"DROP TABLE IF EXISTS {table}" for table in ("words", "passages", "backlog")),
    "UPDATE sessions SET passages = 0",
    "ALTER TABLE sessions ADD indexed_seq INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD shard INTEGER",
    "ALTER TABLE sessions ADD scripted INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE shards (
        number INTEGER PRIMARY KEY,
        passages INTEGER NOT NULL DEFAULT 0,
        expected INTEGER NOT NULL DEFAULT 0)""",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY, source INTEGER, start INTEGER, size INTEGER)",
    f"""CREATE TABLE backlog ({_OWNED}, seq INTEGER, source INTEGER, ref TEXT, start INTEGER,
        PRIMARY KEY (session, seq, source)) WITHOUT ROWID""",
    f"""CREATE TABLE vectors (
        {_OWNED}, id INTEGER, model TEXT, data BLOB, PRIMARY KEY (session, id))""",
    f"CREATE TABLE files ({_OWNED}, hash TEXT, data BLOB, PRIMARY KEY (session, hash))",
    "CREATE TABLE erased (session INTEGER PRIMARY KEY, bytes INTEGER NOT NULL)",
)

# A database of format N is brought up to date by the steps from place N on. A new one is format 0.
MIGRATIONS = (_FORMAT_1, _FORMAT_2)

# The tables that grow with a session's text, each with the column that holds it. Their rows are
# not to be changed or deleted; `erasing` says why.
APPEND_ONLY = {"entries": "body", "outputs": "text", "files": "data", "vectors": "data"}
CACHES = ("weights", "backlog")

# Notes that unused space may hold old text, so that the next deletion rewrites the whole file.
REWRITE_OWED = f"INSERT OR REPLACE INTO erased VALUES (0, {2**60})"
REWRITE_DONE = "DELETE FROM erased WHERE session = 0"
