"""The model, title, plan and cost that the screen shows."""

import asyncio

from ctxchat.core import entries as e
from ctxchat.core.context.journal import Journal
from ctxchat.core.engine.connections import Models
from ctxchat.core.events import StatusChanged
from ctxchat.core.providers.models import prices
from ctxchat.core.threads import in_thread


class Status:
    def __init__(self, journal: Journal, models: Models) -> None:
        self._journal = journal
        self._models = models
        self._cost: float | None = None
        self._priced_up_to = 0
        self._stale = asyncio.Event()
        self._shown: StatusChanged | None = None

    def touch(self) -> None:
        self._stale.set()

    async def run(self) -> None:
        while True:
            self._show()
            if self._models.current and self._priced_up_to < self._journal.stored.last_seq:
                await in_thread(self._price_new_entries)
                continue
            await self._stale.wait()
            self._stale.clear()

    def _price_new_entries(self) -> None:
        """One request at a time, since prices step up with the size of a prompt."""
        while page := self._journal.stored.after(self._priced_up_to, 500):
            for entry in page:
                if isinstance(entry, e.AssistantMessage | e.Compression) and entry.usage.input:
                    cost = prices.cost(entry.model, entry.usage)
                    self._cost = self._cost if cost is None else (self._cost or 0) + cost
            self._priced_up_to = page[-1].seq

    def _show(self) -> None:
        provider = self._models.current
        model = provider.model.id if provider else self._models.settings.model
        status = StatusChanged(
            model, self._journal.stored.title, self._journal.view.plan, self._cost
        )
        if status != self._shown:
            self._shown = status
            self._journal.emit(status)
