"""The only writer of an open session: each entry is stored, then seen, then announced."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.context.view import View, load_view
from ctxchat.core.errors import StorageError
from ctxchat.core.events import EntryLogged, Event, Noticed
from ctxchat.core.store.session import StoredSession

E = TypeVar("E", bound=e.Entry)
T = TypeVar("T")


class Journal:
    def __init__(
        self,
        session: StoredSession,
        view: View,
        emit: Callable[[Event], None],
        changed: Callable[[], None],
    ) -> None:
        self.stored = session
        self.view = view
        self.emit = emit
        self.changed = changed
        self.unsent: tuple[e.MessageEntry, ...] = ()  # a message that is waiting for room
        self._said_once: set[Noticed] = set()
        self._seen: dict[str, list[tuple[int, e.Seen]]] = {}
        self._seen_up_to = 0

    @property
    def upcoming(self) -> View:
        """The view that the next request is made from."""
        return self.view.with_messages(self.unsent) if self.unsent else self.view

    def append(self, entry: E, *, state: Mapping[str, str] | None = None) -> E:
        entry = self.stored.append(entry, state=state)
        if isinstance(entry, e.Undone | e.Rewound | e.Dropped):
            self.view = load_view(self.stored)  # these concern entries that are not in memory
        else:
            self.view = self.view.then(entry)
        self.emit(EntryLogged(entry))
        self.changed()
        return entry

    def seen(self, path: str) -> list[e.Seen]:
        """What the model has seen of the newest version that it knows on this branch. Blocking."""
        for page in self.stored.pages(self._seen_up_to):
            for entry in page:
                for file in _files_shown(entry):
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

    def remember(self, key: str, value: str) -> bool:
        """Saves side state. The chat can go on without it, so a failure is only reported."""
        try:
            self.stored.set_state(key, value)
        except StorageError as error:
            self.emit_once(Noticed(str(error), "error"))
            return False
        return True

    def remembered(self, key: str, kind: type[T]) -> T | None:
        """Side state that was saved as JSON; None if there is none, or it is damaged."""
        try:
            return msgspec.json.decode(self.stored.state(key), type=kind)
        except (msgspec.DecodeError, RecursionError):
            return None

    def emit_once(self, notice: Noticed) -> None:
        if notice not in self._said_once:
            self._said_once.add(notice)
            self.emit(notice)


def _files_shown(entry: e.Entry) -> list[e.Seen]:
    if isinstance(entry, e.UserMessage):
        return [file for attached in entry.attachments for file in attached.seen]
    return list(entry.seen) if isinstance(entry, e.ToolResult) else []
