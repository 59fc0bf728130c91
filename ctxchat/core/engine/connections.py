"""The chat's model and its summariser: connecting in the background, and switching."""

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxchat.core.config import load
from ctxchat.core.config.settings import RunOptions, Settings
from ctxchat.core.context.model_client import Connection
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Working
from ctxchat.core.messages import Effort
from ctxchat.core.providers.connect import connect
from ctxchat.core.tasks import Signal

if TYPE_CHECKING:
    from ctxchat.core.providers.setup import Choice


class Connections:
    """Connects to each model when it is first needed, and keeps the settings that chose it."""

    def __init__(
        self, settings: Settings, options: RunOptions, events: EventQueue, changes: Signal
    ) -> None:
        self.options = options
        self._settings = settings
        self._events = events
        self._changes = changes
        self._current: Connection | None = None
        self._connecting: asyncio.Task[Connection] | None = None
        self._summariser: Connection | None = None
        self._retired: list[Connection] = []

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def current(self) -> Connection | None:
        return self._current

    async def chat(self) -> Connection:
        """Work under way goes on with the old model while a new one connects."""
        return self._current or await self.chosen()

    async def chosen(self) -> Connection:
        """Tries afresh if the last attempt failed. Cancelling the wait leaves it connecting."""
        while self._connecting or not self._current:
            task = self._connecting or self._begin("")
            await asyncio.wait([task])
            if not task.cancelled() and (error := task.exception()):
                raise error
        return self._current

    async def summaries(self) -> Connection:
        if not (name := self._settings.compress.model):
            return await self.chat()
        self._summariser = self._summariser or await self._connect(name)
        return self._summariser

    async def switch(self, name: str) -> Connection:
        """The old model stays if the new one cannot be reached."""
        self._begin(name)
        return await self.chosen()

    async def set_up(self, choice: "Choice") -> None:
        from ctxchat.core.providers import setup

        self._settings = await setup.apply(self._settings, choice)
        await self.switch(self._settings.model)

    async def set_effort(self, effort: Effort | None) -> Effort | None:
        current = await self.chat()
        self._current = replace(current, effort=effort or current.effort)
        return self._current.effort or current.provider.effort

    def save_choice(self, model_id: str) -> None:
        """An address that only this run's flags gave is unknown to the next run. Blocking."""
        if self._settings.base_url in ("", load.load_settings().base_url):
            load.remember_model(model_id)

    async def close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().provider.close()

    async def close(self) -> None:
        if task := self._connecting:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        self._retired += filter(None, [self._current, self._summariser])
        await self.close_retired()

    def _begin(self, name: str) -> asyncio.Task[Connection]:
        if self._connecting:
            self._connecting.cancel()
        self._connecting = asyncio.create_task(self._adopt(name))
        return self._connecting

    async def _adopt(self, name: str) -> Connection:
        try:
            if not (name or self._settings.model or self._settings.base_url):
                from ctxchat.core.providers import setup

                self._settings = await setup.detect(self._settings)
            connection = await self._connect(name or self._settings.model)
            self._retired += filter(None, [self._current])
            self._current = connection
            self._changes.notify()
            return connection
        finally:
            if self._connecting is asyncio.current_task():
                self._connecting = None

    async def _connect(self, name: str) -> Connection:
        try:
            provider = await connect(self._settings, name, self._events.emit)
            return Connection(provider, schema=self.options.schema)
        finally:
            self._events.emit(Working(""))
