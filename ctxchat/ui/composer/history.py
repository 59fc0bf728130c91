"""What was sent before, for Up and Down."""

from ctxchat.core.entries import UserMessage
from ctxchat.core.store.session import StoredSession
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput


class History:
    """The session's messages and the drafts cleared in this run, oldest first."""

    def __init__(self, session: StoredSession) -> None:
        self._session: StoredSession | None = session  # until its messages are first wanted
        self._inputs: list[UserInput] = []
        self._back = 0  # steps from the newest; 0 while not browsing

    @property
    def shown(self) -> UserInput:
        return self._inputs[-self._back] if self._back else UserInput()

    def add(self, given: UserInput) -> None:
        self._inputs = _newest_of_each([*self._inputs, given])
        self._back = 0

    def rewind(self) -> None:
        self._back = 0

    async def step(self, back: int) -> UserInput:
        """Goes that many inputs back; past the newest is the empty one."""
        await self._load()
        self._back = max(0, min(self._back + back, len(self._inputs)))
        return self.shown

    async def _load(self) -> None:
        if self._session:
            entries = await in_thread(self._session.entries, kinds=(UserMessage,))
            logged = [e.input for e in entries if isinstance(e, UserMessage) and e.text]
            self._inputs, self._session = _newest_of_each(logged + self._inputs), None


def _newest_of_each(inputs: list[UserInput]) -> list[UserInput]:
    newest: dict[str, UserInput] = {}
    for given in reversed(inputs):
        newest.setdefault(given.text, given)
    return list(newest.values())[::-1]
