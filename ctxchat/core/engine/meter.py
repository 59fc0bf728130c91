"""Keeps the meter on the next request, as the user types and as a reply streams."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core.commands.parse import kind_of
from ctxchat.core.context import intake
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.context.view import View
from ctxchat.core.engine.message_queue import Inbox
from ctxchat.core.engine.reply import LiveReply
from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import MeterMoved
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

_REST = 0.08  # seconds between two readings, and longer after a slow one


class Meter:
    def __init__(
        self, journal: Journal, inbox: Inbox, sizers: Sizers, compressor: Compressor, folder: Path
    ) -> None:
        self._journal = journal
        self._inbox = inbox
        self._sizers = sizers
        self._compressor = compressor
        self._folder = folder
        self._live: LiveReply | None = None
        self._stale = asyncio.Event()
        self._shown: MeterMoved | None = None

    def touch(self) -> None:
        self._stale.set()

    @contextmanager
    def following(self, live: LiveReply) -> Iterator[None]:
        self._live = live
        try:
            yield
        finally:
            self._live = None
            self.touch()

    async def run(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            began = time.monotonic()
            if client := self._sizers.connected():
                with suppress(CtxchatError):  # whatever is wrong, sending will say so
                    self._show(client, await self.read(client, self._inbox.draft))
            await asyncio.sleep(max(_REST, min(time.monotonic() - began, 0.5)))

    async def read(self, client: ModelClient, draft: UserInput) -> SizedPrompt:
        view = self._journal.upcoming
        view = view.with_messages([self._live.so_far()] if self._live else [])
        if not draft.text.strip() or kind_of(draft) != "message":
            return await self._size(client, view)
        view = view.with_messages([await in_thread(self._drafted, draft, client)])
        sized = await self._size(client, view)
        if self._live:
            return sized
        recalled = await self._sizers.recalled(view, draft.text, client, sized)
        return await self._size(client, view.with_messages(recalled)) if recalled else sized

    async def _size(self, client: ModelClient, view: View) -> SizedPrompt:
        if self._live and self._live.begun:  # a count would be out of date before it came back
            return await in_thread(client.estimate, view)
        return await client.size(view, for_the_gate=False)

    def _drafted(self, draft: UserInput, client: ModelClient) -> e.UserMessage:
        try:
            return intake.user_message(draft, self._folder, client, lambda _: "out-0")
        except CtxchatError:
            return e.UserMessage(draft.text, seq=UNSENT)

    def _show(self, client: ModelClient, sized: SizedPrompt) -> None:
        settings = self._sizers.compress_settings(client)
        reading = MeterMoved(
            sized.budget(),
            trigger=settings.trigger if settings.auto else None,
            assumed=sized.limits.source == "assumed",
            breaker_open=self._compressor.breaker.open,
        )
        if reading != self._shown:
            self._shown = reading
            self._journal.emit(reading)
