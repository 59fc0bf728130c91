"""Searches one session, and keeps the vectors for that current in a background thread."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ctxchat.core.context.recall.query import Term, has_meaning, terms
from ctxchat.core.context.recall.text import Ranked, Scope
from ctxchat.core.errors import CtxchatError, ProviderError
from ctxchat.core.providers.embedded import embedder
from ctxchat.core.store.search.index import LAST_SEQ, seq_of
from ctxchat.core.store.search.words import any_of
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store

if TYPE_CHECKING:
    from ctxchat.core.store.search.vectors import Vectors

SECONDS_TO_GET_READY = 40  # for a command; what is left is done when the session is next used
MOMENT = 1.0  # seconds; enough to load the model and make the vectors of what the user said

_MOST_A_SECOND = 600  # vectors, of short passages on a fast core
_QUICKLY_MADE = 40  # vectors
_INDEX_PATIENCE = 0.5  # seconds; a search does not wait for tens of megabytes to be indexed
_SAVED_TOGETHER = 32
_THREADS = "OPENBLAS_NUM_THREADS"


class Searcher:
    """Loads nothing until it is used. Its methods block, except for `wake`."""

    def __init__(self, store: Store, stored: StoredSession, model: str) -> None:
        self.store, self.stored, self.model = store, stored, model
        self.problem = ""  # why the model could not be loaded
        self.ready_up_to = 0  # every entry up to this one has its vectors
        self._loading = threading.Lock()
        self._vectors: Vectors | None = None
        self._embedder: embedder.Embedder | None = None
        self._thread: threading.Thread | None = None
        self._progress = threading.Condition()
        self._urgent_up_to = self._backlog = 0
        self._last: tuple[object, tuple[list[Ranked], float]] | None = None
        self._stopping = False

    def search(self, question: str, scope: Scope, *, asked_for: bool) -> tuple[list[Ranked], float]:
        """The ranking, and its relevance to the question from 0 to 1."""
        # The meter searches for the draft, which spares the turn doing so.
        key = (question, scope, asked_for, self.stored.last_seq, self.ready_up_to)
        if (last := self._last) is None or last[0] != key:
            last = self._last = key, self._search(question, scope, asked_for)
        return last[1]

    def wake(self) -> None:
        """Starts making the vectors that are missing, unless that is under way."""
        with self._progress:
            if self.model and not (self._thread or self._stopping):
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def catch_up(self, seconds: float, up_to: int = LAST_SEQ) -> None:
        """Waits at most that long for the vectors of the entries up to that one.

        If far more are missing than could be made in that time, it waits only a moment.
        """

        def is_done() -> bool:
            return not self._thread or self.ready_up_to >= up_to

        self._urgent_up_to = up_to
        self.wake()
        with self._progress:
            if not self._progress.wait_for(is_done, min(seconds, MOMENT)):
                self._progress.wait_for(
                    lambda: is_done() or self._backlog > seconds * _MOST_A_SECOND, seconds - MOMENT
                )

    def close(self) -> None:
        with self._progress:
            self._stopping = True
            self._progress.wait_for(lambda: not self._thread)

    def _search(self, question: str, scope: Scope, asked_for: bool) -> tuple[list[Ranked], float]:
        found = terms(question) or ([Term(question[:100])] if asked_for else [])
        if not (asked_for or any(term.telling for term in found)):
            return [], 0
        index = self.stored.index() if asked_for else self.stored.index(_INDEX_PATIENCE)
        by_meaning = has_meaning(question) and embedder.is_ready(self.model)
        telling = [text for term in found if term.telling or asked_for for text in term.spellings]
        if not (len(index) and (by_meaning or index.matches(any_of(telling), 1))):
            return [], 0
        vectors, model = self._load(by_meaning)
        from ctxchat.core.context.recall.matching import Matches
        from ctxchat.core.context.recall.rank import rank, relevance

        matches = Matches(index, vectors.outline(), found, scope.hidden)
        if model and by_meaning:
            matches.add_meaning(question, model, vectors)
        return rank(index, matches, question, scope), relevance(matches, scope)

    def _load(self, with_model: bool = True) -> tuple[Vectors, embedder.Embedder | None]:
        with self._loading:
            _import_numpy()
            from ctxchat.core.store.search.vectors import Vectors

            if with_model and not (self._embedder or self.problem):
                try:
                    self._embedder = embedder.load(embedder.folder_of(self.model))
                    self._vectors = None
                except ProviderError as error:
                    self.problem = str(error)
            mark = self._embedder.mark if self._embedder else ""
            self._vectors = self._vectors or Vectors(self.store.db, self.stored.number, mark)
            return self._vectors, self._embedder

    def _work(self) -> None:
        try:
            # The vectors are a cache, so on a full or busy disk they wait for the next time.
            with suppress(CtxchatError):
                while embedder.is_ready(self.model) and self._make_the_missing():
                    pass
        finally:
            with self._progress:
                self._thread = None
                self._progress.notify_all()

    def _make_the_missing(self) -> bool:
        """Whether to look again, since the log may have grown meanwhile."""
        last_seq, index = self.stored.last_seq, self.stored.index(_INDEX_PATIENCE)
        vectors, model = self._load() if len(index) else (None, None)
        if not (vectors and model) or self._stopping:
            return False
        missing, up_to = vectors.missing(), min(self._urgent_up_to, last_seq)
        if up_to <= self.ready_up_to:
            up_to = last_seq
        urgent = [one for one in missing if seq_of(one) <= up_to]
        with self._progress:
            self._backlog = len(urgent)
            self._progress.notify_all()
        for start in range(0, len(urgent), _SAVED_TOGETHER):
            ids = urgent[start : start + _SAVED_TOGETHER]
            texts = {piece.id: piece.text for piece in index.pieces(ids)}
            made = []
            for one in ids:
                if self._stopping:
                    return False
                text = texts.get(one, "")
                made.append((one, model.embed([text])[0] if model.can_read(text) else None))
            vectors.save(made)
        with self._progress:
            self.ready_up_to = up_to
            self._progress.notify_all()
        return up_to < self.stored.last_seq or (index.is_behind() and bool(urgent))


def _import_numpy() -> None:
    """With one thread for its arithmetic: a pool only spins on arrays this small.

    The variable is read as numpy loads, and must not reach the commands that the user runs.
    """
    if "numpy" not in sys.modules and _THREADS not in os.environ:
        os.environ[_THREADS] = "1"
        try:
            importlib.import_module("numpy")
        finally:
            del os.environ[_THREADS]


def get_ready(store: Store, stored: StoredSession, model: str, begin: Callable[[], None]) -> None:
    """Makes the vectors of a session that nobody has open. A short one can do without for now."""
    if embedder.is_ready(model) and len(stored.index()) > _QUICKLY_MADE:
        begin()
        with closing(Searcher(store, stored, model)) as searcher:
            searcher.catch_up(SECONDS_TO_GET_READY)
