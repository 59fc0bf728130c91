"""Keeps the screen's meter and status line current."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from ctxchat.core import entries as e
from ctxchat.core.config.settings import Settings
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.spending import Ledger
from ctxchat.core.engine.connections import Connections
from ctxchat.core.engine.message_queue import MessageQueue
from ctxchat.core.engine.recaller import Recaller
from ctxchat.core.engine.turn import TurnRunner
from ctxchat.core.errors import CtxchatError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import MeterMoved, StatusChanged
from ctxchat.core.tasks import Signal
from ctxchat.core.user_input import UserInput

_REST = 0.05  # seconds between two readings, and longer after a slow one
_GIVE_WAY = 0.05  # seconds after a change, in which its request and its frame have the processor


class Meter:
    """Counts the next request as the user types and as a reply streams."""

    def __init__(
        self,
        journal: Journal,
        events: EventQueue,
        changes: Signal,
        settings: Settings,
        queue: MessageQueue,
        turns: TurnRunner,
        compressor: Compressor,
        recaller: Recaller,
    ) -> None:
        self._journal, self._events, self._settings = journal, events, settings
        self._queue, self._turns, self._compressor = queue, turns, compressor
        self._recaller = recaller
        self._stale = changes.listen()
        self._shown: MeterMoved | None = None

    async def run(self, connected: Callable[[], ModelClient | None]) -> None:
        while True:
            self._stale.clear()
            began = time.monotonic()
            if client := connected():
                with suppress(CtxchatError):  # Whatever is wrong, sending will say so.
                    self._show(client, await self.read(client, with_draft=True))
                await asyncio.sleep(max(_REST, min(time.monotonic() - began, 0.5)))
            await self._stale.wait()
            if self._shown:
                await asyncio.sleep(_GIVE_WAY)

    async def read(self, client: ModelClient, *, with_draft: bool) -> SizedPrompt:
        live, draft = self._turns.live, self._queue.drafted_message if with_draft else None
        view = self._journal.upcoming.with_messages([live.so_far()] if live else [])
        if draft:
            view = view.with_messages([await self._message(draft, client)])
        if live and live.begun:  # A server's count would be out of date before it came back.
            return await client.estimate(view)
        sized = await client.size(view, for_the_gate=False)
        if live or not draft:
            return sized
        recalled = await self._recaller.for_message(view, client, sized)
        if not recalled:
            return sized
        return await client.size(view.with_messages(recalled), for_the_gate=False)

    async def _message(self, draft: UserInput, client: ModelClient) -> e.UserMessage:
        try:
            return await self._turns.build_message(draft, client, keep=lambda _: "out-0")
        except CtxchatError:
            return e.UserMessage(draft.text, seq=UNSENT)

    def _show(self, client: ModelClient, sized: SizedPrompt) -> None:
        settings = self._settings.compress_for(client.model.id)
        reading = MeterMoved(
            sized.budget(),
            trigger=settings.trigger if settings.auto else None,
            assumed=sized.limits.source == "assumed",
            breaker_open=self._compressor.breaker_open,
        )
        if reading != self._shown:
            self._shown = reading
            self._events.emit(reading)


class StatusLine:
    """Reports the model, the title, the plan and the cost whenever one of them changes."""

    def __init__(
        self,
        journal: Journal,
        events: EventQueue,
        changes: Signal,
        connections: Connections,
        ledger: Ledger,
    ) -> None:
        self._journal, self._events, self._connections = journal, events, connections
        self._cost: float | None = None
        self._ledger = ledger
        self._stale = changes.listen()
        self._shown: StatusChanged | None = None

    async def run(self) -> None:
        while True:
            self._stale.clear()
            self._show()
            if self._connections.current:  # Loading the prices must not delay the start.
                await asyncio.sleep(_GIVE_WAY)
                self._cost = (await self._ledger.spend()).total
                self._show()
            await self._stale.wait()

    def _show(self) -> None:
        current = self._connections.current
        model = current.provider.model.id if current else self._connections.settings.model
        status = StatusChanged(
            model, self._journal.stored.title, self._journal.view.plan, self._cost
        )
        if status != self._shown:
            self._shown = status
            self._events.emit(status)
