"""The search index: one session's passages, and the words in them.

A passage's id packs its session, its entry and its place in that entry. A session is therefore a
range of ids, which FTS5 seeks to without reading other sessions' hits.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from ctxchat.core.entries import Entry, ToolResult
from ctxchat.core.messages import Value
from ctxchat.core.store import outputs
from ctxchat.core.store.database import Database
from ctxchat.core.store.search.words import pieces, spelled
from ctxchat.core.store.texts import placed

PASSAGE_BYTES = 600
NEWEST_MATCHES = 1000
PART_BITS = 20
SEQ_BITS = 22
SESSION_SHIFT = PART_BITS + SEQ_BITS
LAST_SEQ = (1 << SEQ_BITS) - 1
LAST_SESSION = (1 << 63 - SESSION_SHIFT) - 1

_STORED = 1 << PART_BITS - 1  # set in the ids of a stored result's passages
_SEARCHING = "recall call"  # a query would be its own best hit
_COLUMNS = "id, at, speaker, ref, start, text"


class IndexedPassage(Value, frozen=True, gc=False):
    """Up to 600 bytes of one speaker's text, and where they stand in the session."""

    id: int
    at: float
    speaker: str
    ref: str  # "msg-N" or "out-N"
    start: int  # its offset in what `ref` reads
    text: str

    @property
    def seq(self) -> int:
        return seq_of(self.id)

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def seq_of(piece_id: int) -> int:
    return piece_id >> PART_BITS & LAST_SEQ


def is_stored(piece_id: int) -> bool:
    return bool(piece_id & _STORED)


class Index:
    """One session's part of the index. Methods that write run in the caller's transaction."""

    def __init__(self, db: Database, session: int) -> None:
        self._db = db
        self._session = session
        self._first = session << SESSION_SHIFT
        self._last = self._first + (1 << SESSION_SHIFT) - 1

    def __len__(self) -> int:
        return self._db.value("SELECT passages FROM sessions WHERE number = ?", self._session) or 0

    def first_id(self, seq: int) -> int:
        return self._first + (min(seq, LAST_SEQ) << PART_BITS)

    def matches(self, phrase: str) -> list[int]:
        """The ids of the passages that match a query made by `words.phrase`, the newest first.

        Of a word that runs through the whole chat it gives only the newest, which keeps the cost
        flat as a session grows. One that merely fills a few long logs hides no older passage.
        """
        newest = self._matches(phrase, NEWEST_MATCHES)
        if len(newest) < NEWEST_MATCHES or len(set(map(seq_of, newest))) > NEWEST_MATCHES // 4:
            return newest
        return self._matches(phrase, -1)

    def _matches(self, phrase: str, limit: int) -> list[int]:
        found = self._db.value(
            "SELECT '[' || group_concat(id) || ']' FROM (SELECT rowid AS id FROM words(?)"
            " WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?)",
            *(phrase, self._first, self._last, limit),
        )
        return msgspec.json.decode(found or "[]", type=list[int])

    def commonness(self, phrase: str) -> tuple[int, int]:
        """Sorts rarer queries first. It reads only the first few matches, and how far they go."""
        [(count, last)] = self._db.rows(
            "SELECT count(*), max(id) FROM"
            " (SELECT rowid AS id FROM words(?) WHERE rowid BETWEEN ? AND ? LIMIT 60)",
            *(phrase, self._first, self._last),
        )
        return count, -(last or 0)

    def pieces(self, ids: Collection[int]) -> list[IndexedPassage]:
        query = f"SELECT {_COLUMNS} FROM passages WHERE id IN ({', '.join('?' * len(ids))})"
        return [IndexedPassage(*row) for row in self._db.rows(query, *ids)]

    def runs(self, reaches: Mapping[int, int]) -> list[list[IndexedPassage]]:
        """Passages by id, each with so many on either side, joined up where they overlap."""
        select = f"SELECT {_COLUMNS} FROM passages WHERE id BETWEEN ? AND ? ORDER BY id"
        query = f"SELECT * FROM ({select} DESC LIMIT ?) UNION ALL SELECT * FROM ({select} LIMIT ?)"
        runs: list[list[IndexedPassage]] = []
        for one, reach in sorted(reaches.items()):
            bounds = (self._first, one - 1, reach, one, self._last, reach + 1)
            rows = sorted(self._db.rows(query, *bounds))
            end = runs[-1][-1].id if runs else 0
            if rows and rows[0][0] > end:
                runs.append([])
            for row in rows:
                if row[0] > end:
                    runs[-1].append(IndexedPassage(*row))
        return runs

    def entries_with(self, ref: str) -> set[int]:
        """The entries whose passages come from this text."""
        query = "SELECT id FROM passages WHERE id BETWEEN ? AND ? AND ref = ?"
        return {seq_of(found) for (found,) in self._db.rows(query, self._first, self._last, ref)}

    def add(self, entries: Sequence[Entry]) -> None:
        """Indexes their own text, and puts the stored results they name in the backlog."""
        searchable = [entry for entry in entries if not _repeats_the_log(entry)]
        self._insert([piece for entry in searchable for piece in self._own_pieces(entry)])
        self._db.run_each(
            "INSERT INTO backlog VALUES (?, ?, ?, ?, ?, 0)",
            (
                (self._session, entry.seq, entry.at, source.speaker, source.stored)
                for entry in searchable
                for _, source in placed(entry)
                if source.stored
            ),
        )

    def is_behind(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM backlog WHERE session = ?", self._session))

    def advance(self) -> None:
        """Indexes one chunk of the backlog."""
        for job, seq, at, speaker, ref, start in self._db.rows(
            "SELECT rowid, seq, at, speaker, ref, start FROM backlog WHERE session = ? LIMIT 1",
            self._session,
        ):
            found, text = outputs.chunk_at(self._db, self._session, ref, start) or (0, "")
            if found != start or not text:
                self._db.run("DELETE FROM backlog WHERE rowid = ?", job)
                return
            self._insert(
                list(_cut(IndexedPassage(self._next_id(seq), at, speaker, ref, start, text)))
            )
            self._db.run("UPDATE backlog SET start = ? WHERE rowid = ?", start + len(text), job)

    def erase(self) -> None:
        """Its words stay in the file, marked as deleted, until `purge`."""
        batch = "SELECT id, text FROM passages WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 2000"
        while rows := self._db.rows(batch, self._first, self._last):
            self._db.run_each(
                "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
                ((piece_id, spelled(text)) for piece_id, text in rows),
            )
            self._db.run("DELETE FROM passages WHERE id BETWEEN ? AND ?", self._first, rows[-1][0])

    def _own_pieces(self, entry: Entry) -> Iterator[IndexedPassage]:
        next_id = self.first_id(entry.seq)
        for start, source in placed(entry):
            if source.stored or source.speaker == _SEARCHING:
                continue
            whole = IndexedPassage(
                next_id, entry.at, source.speaker, f"msg-{entry.seq}", start, source.text
            )
            for piece in _cut(whole):
                next_id = piece.id + 1
                yield piece

    def _next_id(self, seq: int) -> int:
        first = self.first_id(seq) + _STORED
        last = self._db.value(
            "SELECT max(id) FROM passages WHERE id BETWEEN ? AND ?",
            *(first, first + _STORED - 1),
        )
        return last + 1 if last else first

    def _insert(self, new: list[IndexedPassage]) -> None:
        self._db.run_each(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)", map(msgspec.structs.astuple, new)
        )
        self._db.run_each(
            "INSERT INTO words (rowid, text) VALUES (?, ?)",
            ((piece.id, spelled(piece.text)) for piece in new),
        )
        self._db.run(
            "UPDATE sessions SET passages = passages + ? WHERE number = ?", len(new), self._session
        )


def purge(db: Database) -> None:
    """Rewrites the index without the words of erased passages."""
    db.run("INSERT INTO words (words) VALUES ('optimize')")


def _cut(whole: IndexedPassage) -> Iterable[IndexedPassage]:
    """Passages numbered from its id, for as long as the entry's ids last."""
    ids = range(whole.id, whole.id | _STORED - 1)
    parts = (part for part in pieces(whole.text, PASSAGE_BYTES) if not part[1].isspace())
    for piece_id, (start, text) in zip(ids, parts, strict=False):
        yield IndexedPassage(
            piece_id, whole.at, whole.speaker, whole.ref, whole.start + start, text
        )


def _repeats_the_log(entry: Entry) -> bool:
    return isinstance(entry, ToolResult) and entry.call.name == "recall"
