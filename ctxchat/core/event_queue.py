"""A chat's one event stream."""

import asyncio
from collections.abc import AsyncIterator

from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import Event, Noticed


class EventQueue:
    def __init__(self) -> None:
        self.exit_status = 0  # of the last thing that went wrong
        self._items: asyncio.Queue[Event | BaseException | None] = asyncio.Queue()
        self._reported: BaseException | None = None

    def emit(self, event: Event) -> None:
        self._items.put_nowait(event)

    def fail(self, error: BaseException) -> None:
        """Tells the user. Anything but our own errors is a bug, and is raised to the reader."""
        if error is self._reported:  # every task that waited for a failed one raises its error
            return
        self._reported = error
        if isinstance(error, CtxchatError):
            self.exit_status = error.exit_status
            self.emit(Noticed(str(error), "error"))
        else:
            self._items.put_nowait(error)

    def end(self) -> None:
        self._items.put_nowait(None)

    async def events(self) -> AsyncIterator[Event]:
        while (item := await self._items.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
