"""A session's passages as arrays, and their vectors. The vectors are a cache of an embedder's work.

It imports numpy, so it is itself imported only once something is searched for.
"""

import math
import threading
from array import array
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxchat.core.store.database import Database
from ctxchat.core.store.search.index import LAST_SEQ, PART_BITS, Index

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MOST_VECTORS = 40_000  # for one session; that is 15 MB with the default model
_RESULT_CHARACTERS = 6000  # of a tool's result, only the start is worth a vector
_LEVELS = 20  # of a stored byte, for a component of average size
_ROWS_AT_ONCE = 256  # so that the copy in floats stays in the processor's cache


class Kind(IntEnum):
    """Whose text a passage is, in the order in which passages get their vectors."""

    USER = 0
    ASSISTANT = 1
    ATTACHMENT = 2
    RESULT = 3
    CALL = 4


class Outline(NamedTuple):
    """Every passage of a session, in the order of the log."""

    ids: Ints
    kinds: Ints
    starts: Ints  # each one's offset in the text that it is part of

    @property
    def seqs(self) -> Ints:
        return self.ids >> PART_BITS & LAST_SEQ

    @property
    def is_stored(self) -> Mask:
        """Which are of a text that is too large for its message, and so is stored beside it."""
        return (self.ids & 1 << PART_BITS - 1).astype(np.bool_)

    def places(self, ids: Sequence[int] | Ints) -> tuple[Ints, Mask]:
        """Where these passages stand, and which of them it holds at all."""
        places = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        return places, self.ids[places] == ids


class Vectors:
    """One session's outline and vectors, read once and then kept current. Any thread may use it."""

    def __init__(self, db: Database, session: int, model: str) -> None:
        """`model` marks the vectors, so that those of another model are made again."""
        self._db, self._session, self._model = db, session, model
        self._lock = threading.Lock()
        self._rows: Ints = np.zeros((0, 3), np.int64)
        self._done: set[int] = set()  # with those that the embedder could not read
        self._ids = array("q")
        self._data = bytearray()
        self._sum: Floats = np.zeros(1, np.float32)
        query = "SELECT id, data FROM vectors WHERE session = ? AND model = ? AND id > ? LIMIT 2000"
        after = 0
        while model and (rows := db.rows(query, session, model, after)):
            self._hold(rows)
            after = rows[-1][0]

    def outline(self) -> Outline:
        index = Index(self._db, self._session)
        with self._lock:
            if (count := len(index)) != len(self._rows):
                after = int(self._rows[-1, 0]) if len(self._rows) else index.first_id(0)
                self._rows = np.concatenate([self._rows, self._read(after, index)])
            if count != len(self._rows):  # A stored result was indexed after later messages.
                self._rows = self._read(index.first_id(0), index)
            return Outline(*np.ascontiguousarray(self._rows.T))

    def missing(self) -> list[int]:
        """The passages that should have a vector and lack one, the most wanted first."""
        ids, kinds, starts = self.outline()
        is_read = (kinds < Kind.RESULT) | (kinds == Kind.RESULT) & (starts < _RESULT_CHARACTERS)
        wanted = ids[is_read][np.lexsort((-ids[is_read], kinds[is_read]))][:MOST_VECTORS]
        return [one for one in wanted.tolist() if one not in self._done]

    def save(self, made: Sequence[tuple[int, Floats | None]]) -> None:
        rows = [(one, b"" if vector is None else _packed(vector)) for one, vector in made]
        with self._db.step(1):
            # Another program may have deleted the session, and nothing of it may come back.
            if self._db.value("SELECT 1 FROM passages WHERE id = ?", rows[0][0]):
                self._db.run_each(
                    "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)",
                    ((self._session, one, self._model, data) for one, data in rows),
                )
        self._hold(rows)

    def cosines(self, outline: Outline, queries: Floats) -> tuple[Floats, Floats] | None:
        """A row for each query and a column for each passage, with NaN where it has no vector.

        The second array leaves out what all the session's passages have in common.
        """
        with self._lock:
            if not self._ids or len(self._data) != len(self._ids) * queries.shape[1]:
                return None
            unit = _LEVELS * math.sqrt(queries.shape[1])
            # The mean of a few passages is one of them more than it is their common ground.
            mean = self._sum / np.float32(unit * (len(self._ids) + 20))
            products = self._products((np.vstack([queries, mean]) / unit).astype(np.float32))
            places, known = outline.places(np.array(self._ids))
        columns = np.full(len(outline.ids), -1)
        columns[places[known]] = np.flatnonzero(known)
        dots = products.take(columns, axis=1)
        dots[:, columns < 0] = np.nan
        plain, with_mean = dots[:-1], dots[-1]
        lengths = np.sqrt(np.maximum(1 - 2 * with_mean + mean @ mean, 0.01))
        centred = plain - with_mean - ((queries - mean) @ mean)[:, None]
        return plain, centred / lengths / np.linalg.norm(queries - mean, axis=1)[:, None]

    def _products(self, queries: Floats) -> Floats:
        stored = np.frombuffer(self._data, np.int8).reshape(len(self._ids), -1)
        columns = np.ascontiguousarray(queries.T)
        blocks = (stored[at : at + _ROWS_AT_ONCE] for at in range(0, len(stored), _ROWS_AT_ONCE))
        return np.vstack([block.astype(np.float32) @ columns for block in blocks]).T

    def _hold(self, rows: Sequence[tuple[int, bytes]]) -> None:
        with self._lock:
            new = {one: data for one, data in rows if data and one not in self._done}
            self._done.update(one for one, _ in rows)
            if len(set(map(len, new.values()))) == 1:  # They differ only in a damaged store.
                joined = b"".join(new.values())
                self._ids.extend(new)
                self._data += joined
                added = np.frombuffer(joined, np.int8).reshape(len(new), -1)
                self._sum = self._sum + added.sum(0, dtype=np.float32)

    def _read(self, after: int, index: Index) -> Ints:
        rows = self._db.rows(
            "SELECT id, CASE kind"
            f" WHEN 'user' THEN iif(source, {Kind.ATTACHMENT}, {Kind.USER})"
            f" WHEN 'assistant' THEN iif(source, {Kind.CALL}, {Kind.ASSISTANT})"
            f" ELSE {Kind.RESULT} END, start FROM passages"
            f" LEFT JOIN entries ON session = ? AND seq = id >> {PART_BITS} & {LAST_SEQ}"
            " WHERE id > ? AND id < ? ORDER BY id",
            *(self._session, after, index.first_id(LAST_SEQ)),
        )
        return np.array(rows, np.int64).reshape(-1, 3)


def _packed(vector: Floats) -> bytes:
    scaled = np.rint(vector * _LEVELS * math.sqrt(len(vector)))
    return bytes(np.clip(scaled, -127, 127).astype(np.int8).data)
