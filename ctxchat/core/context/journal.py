"""The only writer of an open session's log, and of the state that is stored beside it."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.context.view import View, load_view
from ctxchat.core.errors import StorageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import EntryLogged
from ctxchat.core.store.session import StoredSession
from ctxchat.core.tasks import Signal, Tasks
from ctxchat.core.threads import in_thread, uninterrupted

E = TypeVar("E", bound=e.Entry)
T = TypeVar("T")


class Journal:
    """Stores each entry, then folds it into the view, then announces it.

    Side state, such as the draft, is read from memory and written in the background.
    """

    def __init__(
        self, stored: StoredSession, events: EventQueue, changes: Signal, tasks: Tasks
    ) -> None:
        """Reads the session from the store, so it is called in a thread."""
        self.stored = stored
        self._view = load_view(stored)
        self._last_seq = stored.last_seq
        self._state = stored.states()
        self._saved_state = dict(self._state)
        self._events, self._changes, self._tasks = events, changes, tasks
        self._writing = asyncio.Lock()
        self._saving: asyncio.Task[bool] | None = None
        self._unsent: tuple[e.MessageEntry, ...] = ()
        self._seen: dict[str, list[tuple[int, e.Seen]]] = {}
        self._seen_up_to = 0

    @property
    def view(self) -> View:
        return self._view

    @property
    def last_seq(self) -> int:
        """The newest entry that the view reflects. The store may be one write ahead."""
        return self._last_seq

    @property
    def upcoming(self) -> View:
        """The view that the next request is made from, with any message that awaits room."""
        return self._view.with_messages(self._unsent) if self._unsent else self._view

    @contextmanager
    def expecting(self, message: e.UserMessage) -> Iterator[None]:
        """Counts a message as part of the next request before it is logged."""
        self._unsent = (message,)
        try:
            yield
        finally:
            self._unsent = ()

    async def append(self, entry: E, *more: e.Entry, state: Mapping[str, str] | None = None) -> E:
        """Logs the entries as neighbours, and commits `state` together with the first."""
        return await uninterrupted(self._append(entry, more, state or {}))

    def state(self, key: str) -> str:
        return self._state.get(key, "")

    def states(self, prefix: str) -> dict[str, str]:
        """The side state whose keys start with this."""
        return {k: v for k, v in self._state.items() if v and k.startswith(prefix)}

    def decoded_state(self, key: str, kind: type[T]) -> T | None:
        """Side state that was saved as JSON; None if there is none, or it is damaged."""
        try:
            return msgspec.json.decode(self.state(key), type=kind)
        except (msgspec.DecodeError, RecursionError):
            return None

    def set_state(self, key: str, value: str) -> None:
        self._state[key] = value
        if self._saving is None or self._saving.done():
            self._saving = self._tasks.spawn(self.flush())

    async def flush(self) -> bool:
        """Whether all side state is saved. The chat can go on without, so nothing is raised."""
        return await uninterrupted(self._flush())

    def seen(self, path: str) -> list[e.Seen]:
        """What the model has seen of the newest version of a file that it knows. Blocking."""
        for page in self.stored.pages(self._seen_up_to):
            for entry in page:
                for file in e.files_shown(entry):
                    self._seen.setdefault(file.path, []).append((entry.seq, file))
            self._seen_up_to = page[-1].seq
        sightings: list[e.Seen] = []
        read_up_to = self.view.read_up_to
        for seq, file in reversed(self._seen.get(path, [])):
            if seq not in self.view.hidden:
                if sightings and file.hash != sightings[0].hash:
                    break
                # A read in the same reply as a write has not reached the model yet.
                sightings.append(file if seq < read_up_to else file.unread())
        return sightings

    async def _append(self, entry: E, more: tuple[e.Entry, ...], state: Mapping[str, str]) -> E:
        async with self._writing:
            logged = await self._log(entry, state)
            for other in more:
                await self._log(other, {})
            return logged

    async def _log(self, entry: E, state: Mapping[str, str]) -> E:
        before = {key: self.state(key) for key in state}
        batch = self._unsaved_state() | dict(state)
        entry, self._view = await in_thread(self._write, entry, batch)
        self._last_seq = entry.seq
        self._saved_state |= batch
        # A value that was set while the thread wrote is the newer one.
        self._state |= {key: state[key] for key in state if self.state(key) == before[key]}
        self._events.emit(EntryLogged(entry))
        self._changes.notify()
        return entry

    def _write(self, entry: E, state: Mapping[str, str]) -> tuple[E, View]:
        entry = self.stored.append(entry, state=state)
        # These concern entries that are not in memory.
        if isinstance(entry, e.Undone | e.Rewound | e.Dropped):
            return entry, load_view(self.stored)
        return entry, self._view.then(entry)

    async def _flush(self) -> bool:
        while self._unsaved_state():
            async with self._writing:
                batch = self._unsaved_state()
                try:
                    if batch:
                        await in_thread(self.stored.set_states, batch)
                except StorageError as error:
                    self._events.notice_once(str(error), "error")
                    return False
                self._saved_state |= batch
        self._saving = None
        return True

    def _unsaved_state(self) -> dict[str, str]:
        return {k: v for k, v in self._state.items() if v != self._saved_state.get(k, "")}
