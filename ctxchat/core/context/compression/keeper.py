"""Keeps the next request within the room: starts compressions in time, waits, or holds it."""

import asyncio
import time

from ctxchat.core import entries as e
from ctxchat.core.context.compression import policy
from ctxchat.core.context.compression.compressor import Compressor, Kind
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.notices import WAYS_ON, what_takes_the_space
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.errors import DoesNotFitError
from ctxchat.core.tasks import Tasks

_LOOK_AGAIN = 1.0  # seconds; another model, or a removed pin, may let a waiting request go


class RoomKeeper:
    def __init__(
        self, journal: Journal, sizers: Sizers, compressor: Compressor, tasks: Tasks
    ) -> None:
        self.paused = False  # by a cancel or an undo, until the next message
        self._journal = journal
        self._sizers = sizers
        self._compressor = compressor
        self._tasks = tasks
        self._check: asyncio.Task[None] | None = None
        self._growth = policy.Growth()

    async def before_request(self) -> tuple[ModelClient, SizedPrompt]:
        """The next request, once it fits and the server is free for it."""
        if self._check:
            await asyncio.wait([self._check])
        remedies = self._remedies(await self._sizers.chat())
        while True:
            client, sized = await self._size()
            serial = self._sizers.serial(client)
            if self._compressor.running and (serial or not sized.fits):
                failed = await self._compressor.outcome(_LOOK_AGAIN) == "failed"
                if failed and "auto" in remedies:
                    remedies.remove("auto")
            elif sized.fits:
                if not (serial or self._journal.unsent):
                    self._start_if_due(client, sized)
                return client, sized
            elif remedies and not self.paused:
                self._compressor.start(remedies.pop(0))
            else:
                raise DoesNotFitError(self._why_held(client, sized))

    def after_reply(self) -> None:
        """The check runs beside the turn, so that Esc cannot interrupt it."""
        self._check = self._tasks.spawn(self._check_fill())

    def rewrite(self, change: e.Change) -> None:
        """Logs a change to the history, which a running summary would not reflect."""
        self._compressor.cancel("The history changed while it ran, so its result was discarded.")
        self._journal.append(change)

    async def _check_fill(self) -> None:
        client, sized = await self._size(for_the_gate=False)
        if not self._sizers.serial(client):  # there, starting early would spare no wait
            self._growth.note(time.monotonic(), sized.count.tokens)
        self._start_if_due(client, sized)

    async def _size(self, *, for_the_gate: bool = True) -> tuple[ModelClient, SizedPrompt]:
        """Of the log as it stands on return, though a compression may end at any await."""
        while True:
            client = await self._sizers.chat()
            view = self._journal.view
            sized = await client.size(self._journal.upcoming, for_the_gate=for_the_gate)
            if view is self._journal.view:
                return client, sized

    def _remedies(self, client: ModelClient) -> list[Kind]:
        settings = self._sizers.compress_settings(client)
        wanted: dict[Kind, bool] = {"auto": settings.auto, "offline": settings.offline_fallback}
        return [kind for kind, on in wanted.items() if on]

    def _start_if_due(self, client: ModelClient, sized: SizedPrompt) -> None:
        settings, last = self._sizers.compress_settings(client), self._journal.view.last_attempt
        if self._compressor.running or self.paused or not settings.auto:
            return
        tokens, room, latest = sized.count.tokens, sized.limits.room, self._journal.view.latest
        growth = self._growth.over(_summary_seconds(last))
        asked = latest.seq if latest else 0
        # Recall fills some of the room that a compression has just made, which is no growth.
        refill = sized.budget().parts.get("recalled", 0) if last and asked == last.seq + 1 else 0
        if policy.due(tokens, room, settings.trigger, growth) and policy.worth_another(
            last, tokens - refill, room, asked
        ):
            self._compressor.start("auto")

    def _why_held(self, client: ModelClient, sized: SizedPrompt) -> str:
        if not self._sizers.compress_settings(client).auto:
            why = "automatic compression is off"
        elif self.paused:
            why = "its compression was cancelled"
        elif self._compressor.breaker.open:
            why = "automatic summaries are paused"
        else:
            why = "compression could not make room"
        space = what_takes_the_space(sized.budget())
        return f"Not sent: it does not fit, and {why}. {space} {WAYS_ON}"


def _summary_seconds(last: e.Compression | None) -> float:
    timed = last and last.state == "success" and last.seconds
    return timed or policy.UNTIMED_SUMMARY
