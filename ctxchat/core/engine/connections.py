"""The chat's model and its summariser: connecting in the background, and switching."""

import asyncio
from typing import TYPE_CHECKING

from ctxchat.core.config.settings import Settings
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Working
from ctxchat.core.providers.connect import connect

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider


class Models:
    def __init__(self, settings: Settings, outlet: EventQueue) -> None:
        self.settings = settings
        self.current: Provider | None = None
        self._outlet = outlet
        self._connecting: asyncio.Task[Provider] | None = None
        self._summariser: Provider | None = None
        self._retired: list[Provider] = []

    async def chat(self) -> "Provider":
        """Work under way goes on with the old model while a new one connects."""
        return self.current or await self.chosen()

    async def chosen(self) -> "Provider":
        """Tries afresh if the last attempt failed. Cancelling the wait leaves it connecting."""
        while self._connecting or not self.current:
            task = self._connecting or self._begin("")
            await asyncio.wait([task])
            if not task.cancelled() and (error := task.exception()):
                raise error
        return self.current

    async def switch(self, name: str) -> "Provider":
        """The old model stays if the new one cannot be reached."""
        self._begin(name)
        return await self.chosen()

    async def summaries(self) -> "Provider":
        if not self.settings.compress.model:
            return await self.chat()
        self._summariser = self._summariser or await self._connect(self.settings.compress.model)
        return self._summariser

    async def close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().close()

    async def close(self) -> None:
        if task := self._connecting:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        self._retired += filter(None, [self.current, self._summariser])
        await self.close_retired()

    def _begin(self, name: str) -> "asyncio.Task[Provider]":
        if self._connecting:
            self._connecting.cancel()
        self._connecting = asyncio.create_task(self._adopt(name))
        return self._connecting

    async def _adopt(self, name: str) -> "Provider":
        try:
            if not (name or self.settings.model or self.settings.base_url):
                from ctxchat.core.providers import setup

                self.settings = await setup.detect(self.settings)
            provider = await self._connect(name or self.settings.model)
            self._retired += filter(None, [self.current])
            self.current = provider
            return provider
        finally:
            if self._connecting is asyncio.current_task():
                self._connecting = None

    async def _connect(self, name: str) -> "Provider":
        try:
            return await connect(self.settings, name, self._outlet.emit)
        finally:
            self._outlet.emit(Working(""))
