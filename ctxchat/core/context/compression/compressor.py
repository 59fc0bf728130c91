"""Runs one compression at a time, as a task of its own, and sees that it has one outcome."""

import asyncio
import time
from typing import Literal

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.compression.pipeline import LEAST_GAIN, Pipeline, Plan
from ctxchat.core.context.compression.policy import Breaker
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.describe import describe
from ctxchat.core.errors import CtxchatError, StorageError
from ctxchat.core.events import CompressionEnded, CompressionProgressed, Noticed
from ctxchat.core.tasks import Tasks

Kind = Literal["auto", "manual", "offline"]

# Keys of the side state.
_BREAKER = "breaker"
_UNDER_WAY = "compression under way"
_TOLD_FULL = "told nearly full"

_LEAST_AUTO_GAIN = 0.1  # of the room
_LEAST_UNHURRIED_GAIN = 300  # tokens; models overshoot a very low word limit
_PAUSED = "Automatic summaries are paused after three failures; /compress tries again."
_NEARLY_FULL = (
    "The request is nearly full, but compressing would gain little. "
    "/context shows what takes the space."
)


class Compressor:
    def __init__(self, journal: Journal, sizers: Sizers, tasks: Tasks) -> None:
        self.breaker = journal.remembered(_BREAKER, Breaker) or Breaker()
        self._journal = journal
        self._sizers = sizers
        self._tasks = tasks
        self._task: asyncio.Task[e.Outcome | None] | None = None
        self._announced = False
        self._tokens = 0

    @property
    def running(self) -> bool:
        return self._task is not None

    @property
    def announced(self) -> bool:
        """Until then it is only finding out whether there is anything to do."""
        return self._announced

    def recover(self) -> None:
        """Gives an outcome to a compression that a crash cut short."""
        if self._journal.stored.state(_UNDER_WAY):
            self._tokens = self._journal.remembered(_UNDER_WAY, int) or 0
            self._abandon("ctxchat stopped before it finished.")

    def start(self, kind: Kind, focus: str = "") -> None:
        assert self._task is None
        self._task = self._tasks.spawn(self._run(kind, focus))

    async def outcome(self, patience: float | None = None) -> e.Outcome | None:
        """Waits for the running one. Cancelling the wait, or giving up, leaves it running."""
        if (task := self._task) is None:
            return None
        await asyncio.wait([task], timeout=patience)
        if not task.done():
            return None
        return "failed" if task.cancelled() else task.result()

    def cancel(self, reason: str) -> None:
        if self._task:
            self._task.cancel()
            self._task = None
            if self._announced:
                self._abandon(reason)

    async def _run(self, kind: Kind, focus: str) -> e.Outcome | None:
        try:
            entry = await self._compress(kind, focus)
            return self._conclude(entry) if entry else None
        except CtxchatError as error:
            if not self._announced:
                raise
            return self._abandon(str(error))
        finally:
            if self._task is asyncio.current_task():
                self._task = None

    async def _compress(self, kind: Kind, focus: str) -> e.Compression | None:
        steps = Pipeline(self._journal, self._sizers.chat)
        client = await self._sizers.chat()
        sized = await client.size(self._journal.upcoming)
        self._tokens = sized.count.tokens
        plan = await steps.plan()
        worthwhile = plan.gain >= max(LEAST_GAIN, _gain_wanted(kind, sized))
        if worthwhile and kind == "offline":
            self._progress("setting older turns aside")
            return await steps.offline(plan)
        if worthwhile and (kind == "manual" or self.breaker.allows(time.time())):
            return await self._summarise(steps, plan, kind, focus)
        at_the_wall = kind == "auto" and not sized.fits and self._failure_is_news(client)
        if at_the_wall or ((worthwhile or not sized.fits) and await steps.can_fall_back()):
            self._progress("clearing old tool output")
            return await steps.fall_back(
                _PAUSED if worthwhile else "Nothing older is left to summarise."
            )
        if not worthwhile:
            self._say_nothing_to_gain(kind, sized)
        return None

    async def _summarise(
        self, steps: Pipeline, plan: Plan, kind: Kind, focus: str
    ) -> e.Compression:
        began = time.monotonic()
        self._progress("summarising")
        try:
            client = await self._sizers.summaries()
        except CtxchatError as error:
            entry = await steps.without_summary(f"The summary model is not available: {error}")
        else:
            summariser = self._sizers.summariser(client, focus, self._progress)
            entry = await steps.summarise(summariser, plan)
            entry = replace(entry, model=client.model.id, usage=summariser.usage)
        if not steps.summary_failed:
            self.breaker = Breaker()
        elif kind == "auto":
            was_open, self.breaker = self.breaker.open, self.breaker.tripped(time.time())
            if self.breaker.open and not was_open:
                entry = replace(entry, reason=f"{entry.reason} {_PAUSED}")
        return replace(entry, seconds=round(time.monotonic() - began, 2))

    def _failure_is_news(self, client: ModelClient) -> bool:
        last = self._journal.view.last_attempt
        told = last is not None and last.state == "failed"
        return not (told or self._sizers.compress_settings(client).offline_fallback)

    def _say_nothing_to_gain(self, kind: Kind, sized: SizedPrompt) -> None:
        """Unasked, it is said once between two compressions, across restarts too."""
        journal, view = self._journal, self._journal.view
        told = journal.remembered(_TOLD_FULL, int) == view.undoable
        if kind != "auto":
            journal.emit(Noticed("Nothing to compress: there are no older turns to free."))
        elif sized.fits and not (told or view.open_calls()):
            journal.remember(_TOLD_FULL, str(view.undoable))
            journal.emit(Noticed(_NEARLY_FULL, "warning"))

    def _progress(self, step: str) -> None:
        if not self._announced:
            self._announced = True
            self._journal.remember(_UNDER_WAY, str(self._tokens))
        self._journal.emit(CompressionProgressed(step))

    def _abandon(self, reason: str) -> e.Outcome:
        return self._conclude(e.Compression("failed", self._tokens, self._tokens, reason))

    def _conclude(self, entry: e.Compression) -> e.Outcome:
        self._announced = False
        try:
            self._journal.append(entry, state={_UNDER_WAY: "", _BREAKER: self.breaker.saved()})
        except StorageError as error:
            entry = e.Compression("failed", entry.before, entry.before, str(error))
            self._journal.emit(Noticed(describe(entry), "error"))
        self._journal.emit(
            CompressionEnded(
                entry.state, entry.before, entry.after, len(entry.cleared), entry.reason
            )
        )
        return entry.state


def _gain_wanted(kind: Kind, sized: SizedPrompt) -> float:
    if kind == "auto" and sized.fits:
        return _LEAST_AUTO_GAIN * sized.limits.room
    roomy = sized.count.tokens < sized.limits.room / 2
    return _LEAST_UNHURRIED_GAIN if kind == "manual" and roomy else 0
