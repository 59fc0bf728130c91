"""One compression, step by step, from a view to the entry that says how it ended."""

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context import preamble
from ctxchat.core.context.compression import fallback, summary
from ctxchat.core.context.compression.cut import Cutter
from ctxchat.core.context.compression.policy import LEAST_GAIN
from ctxchat.core.context.compression.summariser import Summariser
from ctxchat.core.context.compression.summary import UnusableSummaryError
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import GetClient, ModelClient, SizedPrompt
from ctxchat.core.context.notices import WAYS_ON, what_left, what_takes_the_space
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import View
from ctxchat.core.errors import CtxchatError
from ctxchat.core.messages import Value
from ctxchat.core.threads import in_thread

_ROUNDS = 3  # a chat may outgrow the room again while its summary is written
_UNCHANGED = e.Compression("degraded", 0, 0)


class Plan(Value, frozen=True):
    """Where the history would be cut, and what that would gain."""

    change: e.Compression  # sets the older turns aside, with no new summary
    gain: int  # tokens freed before a new summary takes its share

    @property
    def cut(self) -> int:
        return self.change.digest.cut if self.change.digest else 0


class Pipeline:
    """Works out one compression: a summary, else micro-compact, else the last resorts.

    It writes nothing. Each step reads the journal afresh, since the chat goes on meanwhile.
    """

    def __init__(self, journal: Journal, client: GetClient) -> None:
        self.summary_failed = False
        self._journal = journal
        self._client = client
        self._sizes: list[tuple[View, ModelClient, SizedPrompt]] = []

    async def size(self, change: e.Compression = _UNCHANGED) -> SizedPrompt:
        """The next request as it would be after the change."""
        client, view = await self._client(), _after(self._journal.upcoming, change)
        for known, by, sized in self._sizes:
            if by is client and sized.limits == client.model.limits and known == view:
                return sized
        sized = await client.size(view)
        self._sizes = [(view, client, sized), *self._sizes[:3]]
        return sized

    async def plan(self, change: e.Compression = _UNCHANGED) -> Plan:
        kept = await self._digested(change, None, self._journal.last_seq + 1)
        gain = (await self.size(change)).count.tokens - (await self.size(kept)).count.tokens
        return Plan(kept, gain)

    async def can_fall_back(self) -> bool:
        return (await self.fall_back("")).state != "failed"

    async def summarise(self, summariser: Summariser, plan: Plan) -> e.Compression:
        change = _UNCHANGED
        for _ in range(_ROUNDS):
            try:
                change = await self._summarised(change, summariser, plan)
            except UnusableSummaryError as error:
                return await self.without_summary(f"The summary {error}.", change)
            except CtxchatError as error:
                return await self.without_summary(f"The summary failed: {error}", change)
            if (await self.size(change)).fits:
                return await self._ended(replace(change, state="success"), "")
            if (plan := await self.plan(change)).gain < LEAST_GAIN:
                break
        return await self.fall_back("The summary alone did not free enough.", change)

    async def without_summary(
        self, reason: str, change: e.Compression = _UNCHANGED
    ) -> e.Compression:
        self.summary_failed = True
        return await self.fall_back(reason, change)

    async def offline(self, plan: Plan) -> e.Compression:
        change = plan.change
        reason = "Older turns were set aside without a summary, and stay searchable."
        if (await self.size(change)).fits:
            return await self._ended(change, reason)
        return await self.fall_back(reason, change)

    async def fall_back(self, reason: str, change: e.Compression = _UNCHANGED) -> e.Compression:
        view = self._journal.upcoming
        change = replace(change, cleared=fallback.micro_compact(view.then(change)))
        sized = await self.size(change)
        steps = fallback.last_resorts(view, change, has_spare_tools=len(sized.prompt.tools) > 1)
        reasons = {reason: None}
        while not sized.fits and (step := next(steps, None)):
            change, words = step
            reasons[words] = None
            sized = await self.size(change)
        before = await self.size()
        if sized.fits and change != _UNCHANGED and sized.count.tokens < before.count.tokens:
            return await self._ended(change, " ".join(reasons).strip())
        space = what_takes_the_space(before.budget())
        return await self._ended(replace(_UNCHANGED, state="failed"), f"{reason} {space} {WAYS_ON}")

    async def summarise_everything(self, summariser: Summariser) -> str:
        view, end, sized = self._journal.view, self._journal.last_seq + 1, await self.size()
        words = summary.word_limit(
            summary.output_cap(sized.limits.window, None), sized.count.tokens
        )
        return (await summariser.summarise(view, end, words))[0]

    async def handoff(self, text: str | None) -> str:
        """What would open a request after a cut at the very end. None keeps the earlier summary."""
        view, end = self._journal.view, self._journal.last_seq + 1
        client, sized = await self._client(), await self.size()
        kept = text or (view.digest.summary if view.digest else "")
        digest = await in_thread(lambda: Cutter(view, sized, client.cost).digest_before(end, kept))
        # The pins are left out, since the new session takes them over as pins.
        sections = preamble.sections(replace(view, digest=digest, pins=(), plan_in_head=view.plan))
        opening = "We are carrying on from an earlier conversation."
        return "\n\n".join([opening, *(section for *_, section in sections)])

    async def _summarised(
        self, change: e.Compression, summariser: Summariser, plan: Plan
    ) -> e.Compression:
        client = await self._client()
        view = _after(self._journal.view, change)
        earlier = view.digest.summary if view.digest else ""
        replaced = plan.gain + await in_thread(client.cost, earlier)
        words = summary.word_limit(summary.output_cap(client.model.limits.window, None), replaced)
        text, covered = await summariser.summarise(view, plan.cut, words)
        if await in_thread(client.cost, text) > 0.75 * replaced:
            raise UnusableSummaryError("was too long to save anything")
        return await self._digested(change, text, covered)

    async def _digested(
        self, change: e.Compression, text: str | None, covered: int
    ) -> e.Compression:
        """With no text, the earlier summary stays and room is left for a new one."""
        client, view = await self._client(), _after(self._journal.upcoming, change)
        sized = await self.size(change)
        digest = await in_thread(_digest, view, sized, client, text, covered)
        return replace(change, digest=digest, recall_from=min(_open_question(view), covered))

    async def _ended(self, change: e.Compression, reason: str) -> e.Compression:
        before, after = await self.size(), await self.size(change)
        return replace(
            change,
            before=before.count.tokens,
            after=after.count.tokens,
            reason=reason,
            room=after.limits.room,
            budget=after.working.shared,
            left=what_left(self._journal.view, change),
        )


def _after(view: View, change: e.Compression) -> View:
    """How a compression ended makes no difference to the prompt, so all are sized alike."""
    change = replace(change, state=_UNCHANGED.state)
    return view if change == _UNCHANGED else view.then(change)


def _digest(
    view: View, sized: SizedPrompt, client: ModelClient, text: str | None, covered: int
) -> e.Digest:
    room = sized.limits.room
    earlier = view.digest.summary if view.digest else ""
    if text is None:
        # After a move to a small window, a summary written for a large one may itself not fit.
        text = earlier if client.cost(earlier) <= room // 3 else ""
        tokens = max(client.cost(text), min(room // 16, 1000))
    else:
        tokens = client.cost(text)
    return Cutter(view, sized, client.cost).digest(text, covered, tokens)


def _open_question(view: View) -> int:
    """Recalled passages leave with a summary, unless their question is still being answered."""
    last = view.messages[-1] if view.messages else None
    answered = isinstance(last, e.AssistantMessage) and not last.calls
    return view.latest.seq if view.latest and not answered else UNSENT
