"""The one stream of events from a chat to its front end."""

import asyncio
from collections.abc import AsyncIterator

from ctxchat.core.entries import Level
from ctxchat.core.errors import CtxchatError, NoModelError
from ctxchat.core.events import Event, Noticed, ScreenRequested, SessionOpened


class EventQueue:
    """Holds events until the front end reads them, and remembers the last failure."""

    def __init__(self, *, interactive: bool = False) -> None:
        self._interactive = interactive
        self._exit_status = 0
        self._items: asyncio.Queue[Event | BaseException | None] = asyncio.Queue()
        self._reported: BaseException | None = None
        self._noticed: set[str] = set()

    @property
    def exit_status(self) -> int:
        return self._exit_status

    def emit(self, event: Event) -> None:
        if isinstance(event, SessionOpened):
            self._noticed.clear()
        self._items.put_nowait(event)

    def notice(self, text: str, level: Level = "info") -> None:
        self.emit(Noticed(text, level))

    def notice_once(self, text: str, level: Level = "info") -> None:
        """Says nothing if the open session has been told the same before."""
        if text not in self._noticed:
            self._noticed.add(text)
            self.notice(text, level)

    def fail(self, error: BaseException) -> None:
        """Tells the user. Anything but our own errors is a bug, and is raised to the reader."""
        # Every task that waited for a failed one raises that same error.
        if error is self._reported:
            return
        self._reported = error
        if isinstance(error, NoModelError) and self._interactive:
            self.emit(ScreenRequested("setup"))  # The app can ask for one, so this is no failure.
        elif isinstance(error, CtxchatError):
            self.fail_quietly(error.exit_status)
            self.notice(str(error), "error")
        else:
            self._items.put_nowait(error)

    def fail_quietly(self, exit_status: int) -> None:
        """Records a failure that an entry of the log has already reported."""
        self._exit_status = exit_status

    def end(self) -> None:
        self._items.put_nowait(None)

    async def read(self) -> AsyncIterator[Event]:
        while (item := await self._items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
