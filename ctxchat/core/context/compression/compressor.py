"""Carries out the policy: runs one compression at a time, and sees that each has one outcome."""

import asyncio
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.budget.working import large_from
from ctxchat.core.config.settings import Settings
from ctxchat.core.context.compression import policy
from ctxchat.core.context.compression.cut import Plan
from ctxchat.core.context.compression.pipeline import Pipeline
from ctxchat.core.context.compression.policy import Breaker, Kind, Moment, Situation
from ctxchat.core.context.compression.summariser import Summariser
from ctxchat.core.context.compression.summary import UnusableSummaryError
from ctxchat.core.context.compression.working_set import Workspace
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import GetClient, ModelClient, SizedPrompt
from ctxchat.core.context.notices import WAYS_ON, what_takes_the_space
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.describe import describe
from ctxchat.core.errors import CtxchatError, DoesNotFitError, ProviderError, StorageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import CompressionEnded, CompressionProgressed, Working
from ctxchat.core.tasks import Tasks
from ctxchat.core.threads import uninterrupted

# Keys of the side state.
_BREAKER = "breaker"
_UNDER_WAY = "compression under way"
_TOLD_FULL = "told nearly full"

_GIVE_WAY = 0.008  # seconds in which the end of an answer is drawn, before it is counted
_LOOK_AGAIN = 1.0  # seconds; another model, or a removed pin, may let a waiting request go
_PAUSED = "Automatic summaries are paused after three failures; /compress tries again."
_NEARLY_FULL = (
    "The request is nearly full, but compressing would gain little. "
    "/context shows what takes the space."
)


class Compressor:
    """Keeps a session's next request within its budget and its room.

    A compression is a task of the session. A turn only waits for it, so Esc cannot cancel it.
    """

    def __init__(
        self,
        journal: Journal,
        events: EventQueue,
        tasks: Tasks,
        settings: Settings,
        chat_client: GetClient,
        summary_client: GetClient,
        workspace: Workspace,
    ) -> None:
        self._journal, self._events, self._tasks, self._settings = journal, events, tasks, settings
        self._chat_client, self._summary_client = chat_client, summary_client
        self._workspace = workspace
        self._breaker = journal.decoded_state(_BREAKER, Breaker) or Breaker()
        self._growth = policy.Growth()
        self._paused = False
        self._summary_address = ""  # known once a model of its own has written a summary
        self._check: asyncio.Task[None] | None = None
        self._task: asyncio.Task[e.Outcome | None] | None = None
        self._rewriting = asyncio.Lock()
        self._announced = False
        self._began_amid_calls = False
        self._why_cancelled = ""
        self._tokens_before = 0

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def announced(self) -> bool:
        """Until a compression is announced, it is only finding out whether there is work."""
        return self._announced

    @property
    def breaker_open(self) -> bool:
        return self._breaker.open

    async def make_room(self, moment: Moment) -> tuple[ModelClient, SizedPrompt]:
        """The next request, once it fits and the server is free for it."""
        if self._check:
            await asyncio.wait([self._check])
        tried: set[Kind] = set()
        while True:
            client, sized = await self._size(for_the_gate=True)
            now = self._situation(moment, client, sized, frozenset(tried))
            verdict = policy.decide(now)
            if verdict.start:
                self.start(verdict.start)
                tried.add(verdict.start)
            if verdict.request == "send":
                self._say_if_raised(client, sized)
                return client, sized
            if verdict.request == "hold":
                raise DoesNotFitError(self._why_held(now, sized))
            # One that began before the calls had results could not clear them, so it is no try.
            if await self.outcome(_LOOK_AGAIN) == "failed" and not self._began_amid_calls:
                tried.add("auto")

    def after_reply(self, *, ends_the_turn: bool) -> None:
        """The check runs beside the turn, so that Esc cannot interrupt it."""
        self._check = self._tasks.spawn(self._check_fill(_GIVE_WAY if ends_the_turn else 0))

    def start(self, kind: Kind, focus: str = "") -> None:
        assert not self.running
        self._began_amid_calls = bool(self._journal.view.open_calls())
        self._task = self._tasks.spawn(self._run(kind, focus))

    async def outcome(self, patience: float | None = None) -> e.Outcome | None:
        """Waits for the latest compression, which runs on if the wait ends first."""
        if (task := self._task) is None:
            return None
        await asyncio.wait([task], timeout=patience)
        if not task.done():
            return None
        return "failed" if task.cancelled() else task.result()

    async def cancel(self, reason: str) -> None:
        if self._task and self.running:
            self._why_cancelled = reason
            self._task.cancel()
            await uninterrupted(asyncio.wait([self._task]))

    def pause(self) -> None:
        """No compression starts unasked until `resume`."""
        self._paused = True

    def resume(self) -> None:
        self._paused = False

    async def rewrite(self, change: e.Change) -> None:
        """Logs a change to the history, which a running summary would not reflect."""
        async with self._rewriting:
            await self.cancel("The history changed while it ran, so its result was discarded.")
            await self._journal.append(change)

    async def write_handoff(self) -> str:
        """The text with which a new session takes over from this one."""
        pipeline, written = self._pipeline(), None
        try:
            summariser = await self._summariser(
                "", lambda _: self._events.emit(Working("Writing a handoff"))
            )
            written = await pipeline.summarise_everything(summariser)
        except (UnusableSummaryError, ProviderError) as error:
            self._events.notice(f"The handoff has no new summary ({error}).", "warning")
        finally:
            self._events.emit(Working(""))
        return await pipeline.handoff(written)

    async def recover(self) -> None:
        """Gives an outcome to a compression that a crash cut short."""
        if self._journal.state(_UNDER_WAY):
            self._tokens_before = self._journal.decoded_state(_UNDER_WAY, int) or 0
            await self._conclude(self._failure("ctxchat stopped before it finished."))

    def _pipeline(self) -> Pipeline:
        return Pipeline(self._journal, self._chat_client, self._workspace)

    async def _check_fill(self, pause: float) -> None:
        await asyncio.sleep(pause)
        client, sized = await self._size(for_the_gate=False)
        if not self._is_serial(client):  # On a shared server, starting early spares no wait.
            tokens = sized.count.tokens - sized.working.held
            self._growth = self._growth.after(time.monotonic(), tokens)
        if kind := policy.decide(self._situation("after a reply", client, sized)).start:
            self.start(kind)

    async def _size(self, *, for_the_gate: bool) -> tuple[ModelClient, SizedPrompt]:
        """Counts the log as it stands on return, though a compression may end at any await."""
        while True:
            client, view = await self._chat_client(), self._journal.view
            sized = await client.size(self._journal.upcoming, for_the_gate=for_the_gate)
            if view is self._journal.view:
                return client, sized

    def _situation(
        self,
        moment: Moment,
        client: ModelClient,
        sized: SizedPrompt,
        tried: frozenset[Kind] = frozenset(),
    ) -> Situation:
        view = self._journal.view
        return Situation(
            moment=moment,
            settings=self._settings.compress_for(client.model.id),
            tokens=sized.count.tokens - sized.working.held,
            recalled=sized.budget().parts.get("recalled", 0),
            held=sized.working.held,
            budget=sized.working.shared,
            fits=sized.fits,
            growth=self._growth.rate,
            latest_message=view.latest.seq if view.latest else 0,
            last=view.last_attempt,
            running=self.running,
            paused=self._paused,
            serial=self._is_serial(client),
            tried=tried,
        )

    def _is_serial(self, client: ModelClient) -> bool:
        return client.model.local and self._summary_address in ("", client.model.address)

    def _say_if_raised(self, client: ModelClient, sized: SizedPrompt) -> None:
        budget, raised = client.budget, sized.working.tokens
        if raised > budget and UNSENT in sized.prompt.large_messages(large_from(budget)):
            self._events.notice(
                f"This message is large, so the working budget rises from {budget:,} to "
                f"{raised:,} tokens to keep it in view. Every request pays for it; "
                "/drop takes it out."
            )

    def _why_held(self, now: Situation, sized: SizedPrompt) -> str:
        if not now.settings.auto:
            why = "automatic compression is off"
        elif now.paused:
            why = "its compression was cancelled"
        elif self._breaker.open:
            why = "automatic summaries are paused"
        else:
            why = "compression could not make room"
        space = what_takes_the_space(sized.budget())
        return f"Not sent: it does not fit, and {why}. {space} {WAYS_ON}"

    async def _run(self, kind: Kind, focus: str) -> e.Outcome | None:
        async with self._rewriting:  # It must not start from a history that is being changed.
            pass
        entry: e.Compression | None = None
        try:
            entry = await self._compress(kind, focus)
        except CtxchatError as error:
            if not self._announced:
                raise
            entry = self._failure(str(error))
        except asyncio.CancelledError:
            entry = self._failure(self._why_cancelled) if self._announced else None
            raise
        finally:
            outcome = await self._conclude(entry) if entry else None
            if outcome == "failed" and kind != "auto":
                self._events.fail_quietly(DoesNotFitError.exit_status)
        return outcome

    async def _compress(self, kind: Kind, focus: str) -> e.Compression | None:
        pipeline, client = self._pipeline(), await self._chat_client()
        sized = await pipeline.size()
        self._tokens_before = tokens = sized.count.tokens
        plan = await pipeline.plan(offline=kind == "offline")
        worthwhile = plan.gain >= policy.least_gain(
            kind, tokens - sized.working.held, sized.working.shared, fits=sized.fits
        )
        if worthwhile and kind == "offline":
            self._progress("setting older turns aside")
            return await pipeline.offline(plan)
        if worthwhile and (kind == "manual" or self._breaker.allows(time.time())):
            return await self._summarise(pipeline, plan, kind, focus)
        at_the_wall = kind == "auto" and not sized.fits and self._failure_is_news(client)
        if at_the_wall or ((worthwhile or not sized.fits) and await pipeline.can_fall_back()):
            self._progress("clearing old tool output")
            return await pipeline.fall_back(
                _PAUSED if worthwhile else "Nothing older is left to summarise."
            )
        if not worthwhile:
            self._say_nothing_to_gain(kind, sized)
        return None

    async def _summarise(
        self, pipeline: Pipeline, plan: Plan, kind: Kind, focus: str
    ) -> e.Compression:
        began = time.monotonic()
        self._progress("summarising")
        try:
            summariser = await self._summariser(focus, self._progress)
        except CtxchatError as error:
            entry = await pipeline.without_summary(f"The summary model is not available: {error}")
        else:
            entry = await pipeline.summarise(summariser, plan)
            entry = replace(entry, model=summariser.model_id, usage=summariser.usage)
        if not pipeline.summary_failed:
            self._breaker = Breaker()
        elif kind == "auto":
            was_open, self._breaker = self._breaker.open, self._breaker.tripped(time.time())
            if self._breaker.open and not was_open:
                entry = replace(entry, reason=f"{entry.reason} {_PAUSED}")
        return replace(entry, seconds=round(time.monotonic() - began, 2))

    async def _summariser(self, focus: str, progress: Callable[[str], None]) -> Summariser:
        client = await self._summary_client()
        if self._settings.compress.model:
            self._summary_address = client.model.address
        settings = self._settings.compress_for(client.model.id)
        guidance = " ".join(filter(None, [settings.guidance, focus and f"Focus on: {focus}"]))
        return Summariser(client, timeout=settings.timeout, guidance=guidance, progress=progress)

    def _failure_is_news(self, client: ModelClient) -> bool:
        last = self._journal.view.last_attempt
        told = last is not None and last.state == "failed"
        return not (told or self._settings.compress_for(client.model.id).offline_fallback)

    def _say_nothing_to_gain(self, kind: Kind, sized: SizedPrompt) -> None:
        """Unless the user asked, this is said once between two compressions, even over restarts."""
        view = self._journal.view
        told = self._journal.decoded_state(_TOLD_FULL, int) == view.undoable
        if kind != "auto":
            large = " A large message stays whole; /compress offline sets it aside."
            older = (m for m in (*view.kept, *view.messages) if m is not view.latest)
            hint = large * (kind == "manual" and any(m.seq in sized.working.large for m in older))
            self._events.notice(f"Nothing to compress: there are no older turns to free.{hint}")
        elif sized.fits and not (told or view.open_calls()):
            self._journal.set_state(_TOLD_FULL, str(view.undoable))
            self._events.notice(_NEARLY_FULL, "warning")

    def _progress(self, step: str) -> None:
        if not self._announced:
            self._announced = True
            self._journal.set_state(_UNDER_WAY, str(self._tokens_before))
        self._events.emit(CompressionProgressed(step))

    def _failure(self, reason: str) -> e.Compression:
        return e.Compression("failed", self._tokens_before, self._tokens_before, reason)

    async def _conclude(self, entry: e.Compression) -> e.Outcome:
        """Every announced compression ends here, in one entry and one event."""
        state = {_UNDER_WAY: "", _BREAKER: msgspec.json.encode(self._breaker).decode()}
        try:
            await self._journal.append(entry, state=state)
        except StorageError as error:
            entry = e.Compression("failed", entry.before, entry.before, str(error))
            self._events.notice(describe(entry), "error")
        self._announced = False
        self._events.emit(
            CompressionEnded(
                entry.state, entry.before, entry.after, len(entry.cleared), entry.reason
            )
        )
        return entry.state
