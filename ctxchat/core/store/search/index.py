"""The search index: one session's passages, and the words in them.

A passage's id packs its session, its entry and its place in that entry. A session is therefore a
range of ids, which FTS5 seeks to without reading other sessions' hits. The index holds no text,
only places in the log, and building it again from the log gives the same ids.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import msgspec

from ctxchat.core.entries import Entry, ToolResult
from ctxchat.core.messages import Value
from ctxchat.core.store import codec, outputs
from ctxchat.core.store.database import Database
from ctxchat.core.store.search import shards
from ctxchat.core.store.search.words import spelled
from ctxchat.core.store.texts import pieces, placed, sources

PASSAGE_BYTES = 600
PART_BITS = 20
SEQ_BITS = 22
SESSION_SHIFT = PART_BITS + SEQ_BITS
LAST_SEQ = (1 << SEQ_BITS) - 1
LAST_SESSION = (1 << 63 - SESSION_SHIFT) - 1
BEHIND = "(indexed_seq < last_seq OR EXISTS (SELECT 1 FROM backlog WHERE session = number))"

_STORED = 1 << PART_BITS - 1  # set in the ids of a stored result's passages
_SEARCHING = "recall call"  # a query would be its own best hit
_STEP_BYTES = 200_000  # of the log in one transaction, which then lasts some tens of milliseconds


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


class _NewPassage(NamedTuple):
    id: int
    source: int  # its place among the entry's sources
    start: int  # its offset in that source's whole text
    text: str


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

    def ids(self, after: int = 0) -> list[int]:
        """Of all the session's passages, or those after this one, ascending."""
        query = "SELECT id FROM passages WHERE id BETWEEN ? AND ? ORDER BY id"
        return self._ids(query, max(after + 1, self._first), self._last)

    def matches(self, query: str, limit: int = -1) -> list[int]:
        """The ids of the passages that match a query made in `words`, the newest first."""
        if (shard := self._shard()) is None:
            return []
        select = (
            f"SELECT rowid AS id FROM {shards.table(shard)}(?) WHERE rowid BETWEEN ? AND ?"
            " ORDER BY rowid DESC LIMIT ?"
        )
        return self._ids(select, query, self._first, self._last, limit)

    def pieces(self, ids: Collection[int]) -> list[IndexedPassage]:
        """These passages, ascending, with their text as the log has it."""
        query = f"SELECT * FROM passages WHERE id IN ({', '.join('?' * len(ids))}) ORDER BY id"
        rows = self._db.rows(query, *ids)
        entries = self._entries({seq_of(row[0]) for row in rows})
        places = {seq: list(placed(entry)) for seq, entry in entries.items()}
        chunks = cache(partial(outputs.chunk, self._db, self._session))
        found = []
        for passage_id, number, start, size in rows:
            if number >= len(places.get(seq := seq_of(passage_id), ())):
                continue  # its entry is damaged
            offset, source = places[seq][number]
            if ref := source.stored:
                first = outputs.chunk_start(self._db, self._session, ref, start) or 0
                text = chunks(ref, first)[start - first : start - first + size]
            else:
                ref, text, start = f"msg-{seq}", source.text[start : start + size], offset + start
            at = entries[seq].at
            found.append(IndexedPassage(passage_id, at, source.speaker, ref, start, text))
        return found

    def entries_with(self, ref: str) -> set[int]:
        """The entries whose passages come from this text."""
        if message := re.fullmatch("msg-([0-9]{1,9})", ref):
            return {int(message[1])}
        query = (
            f"SELECT DISTINCT id >> {PART_BITS} & {LAST_SEQ} AS id FROM passages"
            f" WHERE passages.id BETWEEN ? AND ? AND passages.id & {_STORED}"
        )
        entries = self._entries(self._ids(query, self._first, self._last))
        return {seq for seq, one in entries.items() if any(s.stored == ref for s in sources(one))}

    def is_behind(self) -> bool:
        """Whether some of the session's text is still to be indexed."""
        query = f"SELECT {BEHIND} FROM sessions WHERE number = ?"
        return bool(self._db.value(query, self._session))

    def lacks_entries(self) -> bool:
        """Whether messages are waiting too, as they are when the index is built afresh."""
        query = "SELECT indexed_seq < last_seq FROM sessions WHERE number = ?"
        return bool(self._db.value(query, self._session))

    def add(self, entry: Entry) -> None:
        """Indexes an entry that was just written, unless earlier ones are still waiting."""
        if self._indexed_seq() == entry.seq - 1:
            self._add_entries([entry], entry.seq)

    def advance(self) -> None:
        """Indexes a little of what is waiting: the next entries, or a chunk of a stored result."""
        waiting = self._db.rows(
            "SELECT seq, coalesce(length(body), 0) FROM entries WHERE session = ? AND seq > ?"
            " ORDER BY seq LIMIT 1000",
            *(self._session, self._indexed_seq()),
        )
        if waiting:
            totals = accumulate(size for _, size in waiting)
            count = max(sum(total <= _STEP_BYTES for total in totals), 1)
            seqs = [seq for seq, _ in waiting[:count]]
            self._add_entries(list(self._entries(seqs).values()), seqs[-1])
        else:
            self._db.run(
                "UPDATE sessions SET indexed_seq = last_seq WHERE number = ?", self._session
            )
            self._add_chunk()

    def erase(self) -> None:
        """Leaves none of the session's words. The others in its shard are then behind."""
        if (shard := self._shard()) is not None:
            for session in shards.empty(self._db, shard):
                Index(self._db, session)._start_over()

    def _ids(self, query: str, *values: object) -> list[int]:
        """As one JSON array, they are read several times faster than as rows."""
        found = self._db.value(f"SELECT '[' || group_concat(id) || ']' FROM ({query})", *values)
        return msgspec.json.decode(found or "[]", type=list[int])

    def _entries(self, seqs: Collection[int]) -> dict[int, Entry]:
        """Damaged ones are left out."""
        rows = self._db.rows(
            "SELECT seq, CAST(body AS BLOB) FROM entries WHERE session = ?"
            f" AND seq IN ({', '.join(map(str, seqs))}) ORDER BY seq",
            self._session,
        )
        decoded = ((seq, codec.decode(body)) for seq, body in rows)
        return {seq: entry for seq, entry in decoded if entry and entry.seq == seq}

    def _shard(self) -> int | None:
        query = "SELECT shard FROM sessions WHERE number = ?"
        shard: int | None = self._db.value(query, self._session)
        return shard

    def _indexed_seq(self) -> int:
        query = "SELECT indexed_seq FROM sessions WHERE number = ?"
        return self._db.value(query, self._session) or 0

    def _add_entries(self, entries: Sequence[Entry], last_seq: int) -> None:
        """Indexes their own text, and puts the stored results that they name in the backlog."""
        entries = [entry for entry in entries if not _repeats_the_log(entry)]
        if not self._insert([one for entry in entries for one in self._own_passages(entry)]):
            return
        self._db.run_each(
            "INSERT OR IGNORE INTO backlog VALUES (?, ?, ?, ?, 0)",
            (
                (self._session, entry.seq, number, source.stored)
                for entry in entries
                for number, source in enumerate(sources(entry))
                if source.stored
            ),
        )
        self._db.run(
            "UPDATE sessions SET indexed_seq = ? WHERE number = ?", last_seq, self._session
        )

    def _add_chunk(self) -> None:
        for seq, source, ref, start in self._db.rows(
            "SELECT seq, source, ref, start FROM backlog WHERE session = ?"
            " ORDER BY seq, source LIMIT 1",
            self._session,
        ):
            job, key = "session = ? AND seq = ? AND source = ?", (self._session, seq, source)
            if not (text := outputs.chunk(self._db, self._session, ref, start)):
                self._db.run(f"DELETE FROM backlog WHERE {job}", *key)
            elif self._insert(list(_cut(self._next_stored_id(seq), source, start, text))):
                self._db.run(f"UPDATE backlog SET start = ? WHERE {job}", start + len(text), *key)

    def _own_passages(self, entry: Entry) -> Iterator[_NewPassage]:
        next_id = self.first_id(entry.seq)
        for number, source in enumerate(sources(entry)):
            if not source.stored and source.speaker != _SEARCHING:
                for passage in _cut(next_id, number, 0, source.text):
                    next_id = passage.id + 1
                    yield passage

    def _next_stored_id(self, seq: int) -> int:
        first = self.first_id(seq) + _STORED
        last = self._db.value(
            "SELECT max(id) FROM passages WHERE id BETWEEN ? AND ?",
            *(first, first + _STORED - 1),
        )
        return last + 1 if last else first

    def _insert(self, new: list[_NewPassage]) -> bool:
        """False if the session has outgrown its shard, and is now to be indexed afresh."""
        if not new:
            return True
        if shards.is_outgrown(self._db, self._session, len(new)):
            self.erase()
            return False
        shard = self._shard() or shards.join(self._db, self._session, self._expected_passages())
        self._db.run_each(
            "INSERT INTO passages VALUES (?, ?, ?, ?)",
            ((one.id, one.source, one.start, len(one.text)) for one in new),
        )
        self._db.run_each(
            f"INSERT INTO {shards.table(shard)} (rowid, text) VALUES (?, ?)",
            ((one.id, spelled(one.text)) for one in new),
        )
        for table, number in (("sessions", self._session), ("shards", shard)):
            self._db.run(
                f"UPDATE {table} SET passages = passages + ? WHERE number = ?", len(new), number
            )
        return True

    def _expected_passages(self) -> int:
        expected = self._db.value(
            f"SELECT count(*) + (total(length(body)) + {outputs.CHUNK_BYTES}"
            f" * (SELECT count(*) FROM outputs WHERE session = ?)) / {PASSAGE_BYTES}"
            " FROM entries WHERE session = ?",
            *(self._session, self._session),
        )
        return int(expected)

    def _start_over(self) -> None:
        self._db.run("DELETE FROM passages WHERE id BETWEEN ? AND ?", self._first, self._last)
        self._db.run("DELETE FROM backlog WHERE session = ?", self._session)
        self._db.run(
            "UPDATE sessions SET shard = NULL, indexed_seq = 0, passages = 0 WHERE number = ?",
            self._session,
        )


def _cut(first_id: int, source: int, start: int, text: str) -> Iterator[_NewPassage]:
    """Passages numbered from this id, for as long as the entry's ids last."""
    ids = range(first_id, first_id | _STORED - 1)
    parts = (part for part in pieces(text, PASSAGE_BYTES) if not part[1].isspace())
    for passage_id, (offset, part) in zip(ids, parts, strict=False):
        yield _NewPassage(passage_id, source, start + offset, part)


def _repeats_the_log(entry: Entry) -> bool:
    return isinstance(entry, ToolResult) and entry.call.name == "recall"
