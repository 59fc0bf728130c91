"""What was sent before, for Up and Down.

Nothing is kept apart from the sessions themselves, so a session that was deleted or never stored
leaves no history.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from ctxchat.core.chat import Chat
from ctxchat.core.entries import UserMessage
from ctxchat.core.errors import CtxchatError
from ctxchat.core.store.session import StoredSession
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

MOST_SESSIONS = 100
_PAGE = 50  # entries that are read at a time


class History:
    """The commands and cleared drafts of this run, the session's messages, then other sessions'."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._added: list[UserInput] = []
        self._older: Iterator[UserInput] | None = None  # read only as far as the user goes back
        self._visited: list[UserInput] = []  # the newest first
        self._back = 0  # steps from the newest; 0 while not browsing

    @property
    def shown(self) -> UserInput:
        return self._visited[self._back - 1] if self._back else UserInput()

    def add(self, given: UserInput) -> None:
        self._added.append(given)
        self.rewind()

    def rewind(self) -> None:
        self._older, self._visited, self._back = None, [], 0

    async def step(self, back: int) -> UserInput:
        """Goes one input back, or forward for -1. Past the newest is the empty one."""
        if self._back + back > len(self._visited):
            self._older = self._older or _distinct(chain(self._added[::-1], self._stored()))
            visited = self._visited  # A rewind during the read must not receive its result.
            visited += filter(None, [await in_thread(next, self._older, None)])
        self._back = max(0, min(self._back + back, len(self._visited)))
        return self.shown

    def _stored(self) -> Iterator[UserInput]:
        """The other sessions of this folder come before those of any other. Blocking."""
        store, current = self._chat.store, self._chat.stored
        with suppress(CtxchatError):
            yield from _messages(current)
            others = [info for info in store.sessions("", MOST_SESSIONS) if info.id != current.id]
            for info in sorted(others, key=lambda info: info.folder != current.folder):
                with suppress(CtxchatError):  # It may be damaged, or deleted by now.
                    yield from filter(_was_written_here, _messages(store.read(info.id)))


def _messages(session: StoredSession) -> Iterator[UserInput]:
    """The newest first."""
    before = session.last_seq + 1
    while page := session.before(before, _PAGE):
        yield from (e.input for e in reversed(page) if isinstance(e, UserMessage) and e.text)
        before = page[0].seq


def _was_written_here(given: UserInput) -> bool:
    """An imported message is not, nor is what a script piped in."""
    origins = {part.origin for part in given.parts}
    return "piped" not in origins and origins != {"quoted"}


def _distinct(inputs: Iterator[UserInput]) -> Iterator[UserInput]:
    seen: set[str] = set()
    for given in inputs:
        if given and given.text not in seen:
            seen.add(given.text)
            yield given
