"""One compression, step by step, from a view to the entry that says how it ended."""

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context import preamble
from ctxchat.core.context.compression import clearing, summary
from ctxchat.core.context.compression.cut import Cutter, Notes, Plan
from ctxchat.core.context.compression.policy import LEAST_GAIN
from ctxchat.core.context.compression.summariser import Job, Summariser, Written
from ctxchat.core.context.compression.summary import UnusableSummaryError
from ctxchat.core.context.compression.working_set import WorkingSet, Workspace
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import GetClient, ModelClient, SizedPrompt
from ctxchat.core.context.notices import WAYS_ON, what_left, what_takes_the_space
from ctxchat.core.context.truncation import result_limit
from ctxchat.core.context.view import View
from ctxchat.core.errors import CtxchatError
from ctxchat.core.threads import in_thread

LONGEST_SUMMARY = 1 / 3  # of the budget
_ROUNDS = 3  # a chat may outgrow the room again while its summary is written
_UNCHANGED = e.Compression("degraded", 0, 0)


class Pipeline:
    """Works out one compression: a summary, else micro-compact, else the last resorts.

    It writes nothing. Each step reads the journal afresh, since the chat goes on meanwhile.
    """

    def __init__(self, journal: Journal, client: GetClient, workspace: Workspace) -> None:
        self.summary_failed = False
        self._journal, self._client, self._workspace = journal, client, workspace
        self._sizes: list[tuple[View, ModelClient, SizedPrompt]] = []

    async def size(self, change: e.Compression = _UNCHANGED) -> SizedPrompt:
        """The next request as it would be after the change."""
        return (await self._sized(change))[-1]

    async def plan(
        self,
        change: e.Compression = _UNCHANGED,
        written: Written | None = None,
        *,
        offline: bool = False,
    ) -> Plan:
        """With nothing written, the earlier summary stays and room is left for a new one."""
        covered = self._journal.last_seq + 1
        view, client, sized = await self._sized(change)

        def work() -> Plan:
            if offline:  # This is how the user sets large messages aside.
                cutter = Cutter(view, replace(sized, working=sized.working.released), client.cost)
            else:
                cutter = Cutter(view, sized, client.cost)
            notes = _notes(written, client) if written else _old_notes(view, sized, client, covered)
            files = WorkingSet(view, sized.prompt.tools, self._journal.stored, self._workspace)
            return cutter.plan(notes, files)

        return await in_thread(work)

    async def can_fall_back(self) -> bool:
        return (await self.fall_back("")).state != "failed"

    async def summarise(self, summariser: Summariser, plan: Plan) -> e.Compression:
        change = _UNCHANGED
        for _ in range(_ROUNDS):
            try:
                written = await self._written(change, summariser, plan)
            except UnusableSummaryError as error:
                return await self.without_summary(f"The summary {error}.", change)
            except CtxchatError as error:
                return await self.without_summary(f"The summary failed: {error}", change)
            change = (await self.plan(change, written)).applied_to(change)
            if (await self.size(change)).fits:
                return await self._ended(replace(change, state="success"), written.remark)
            if (plan := await self.plan(change)).gain < LEAST_GAIN:
                break
        return await self.fall_back("The summary alone did not free enough.", change)

    async def without_summary(
        self, reason: str, change: e.Compression = _UNCHANGED
    ) -> e.Compression:
        self.summary_failed = True
        return await self.fall_back(reason, change)

    async def offline(self, plan: Plan) -> e.Compression:
        change = plan.applied_to(_UNCHANGED)
        reason = "Older turns were set aside without a summary, and stay searchable."
        if (await self.size(change)).fits:
            return await self._ended(change, reason)
        return await self.fall_back(reason, change)

    async def fall_back(self, reason: str, change: e.Compression = _UNCHANGED) -> e.Compression:
        view, _, sized = await self._sized(change)
        largest, held = result_limit(sized.working.shared), sized.working.large
        cleared = await in_thread(clearing.micro_compact, view, largest, held)
        change = replace(change, cleared=(*change.cleared, *cleared))
        if not (await self.size(change)).fits:
            change, reason = await self._last_resort(change, reason)
        before, after = await self.size(), await self.size(change)
        if after.fits and change != _UNCHANGED and after.count.tokens < before.count.tokens:
            return await self._ended(change, reason.strip())
        space = what_takes_the_space(before.budget())
        return await self._ended(replace(_UNCHANGED, state="failed"), f"{reason} {space} {WAYS_ON}")

    async def summarise_everything(self, summariser: Summariser) -> Written:
        view, end = self._journal.view, self._journal.last_seq + 1
        tokens = (await self.size()).count.tokens
        return await summariser.summarise((await self._job(view, end, tokens))[0])

    async def handoff(self, written: Written | None) -> str:
        """What would open a request after a cut at the very end. None keeps the earlier summary."""
        view, end = self._journal.view, self._journal.last_seq + 1
        client, sized = await self._client(), await self.size()

        def digest() -> e.Digest:
            notes = _notes(written, client) if written else _old_notes(view, sized, client, end)
            released = replace(sized, working=sized.working.released)
            return Cutter(view, released, client.cost).digest_before(end, notes)

        # The pins are left out, since the new session takes them over as pins.
        head = replace(view, digest=await in_thread(digest), pins=(), plan_in_head=view.plan)
        opening = "We are carrying on from an earlier conversation."
        return "\n\n".join([opening, *(section for *_, section in preamble.sections(head))])

    async def _sized(self, change: e.Compression) -> tuple[View, ModelClient, SizedPrompt]:
        client, view = await self._client(), _after(self._journal.upcoming, change)
        for known, by, sized in self._sizes:
            if by is client and sized.limits == client.model.limits and known == view:
                return view, client, sized
        self._sizes = [(view, client, await client.size(view)), *self._sizes[:5]]
        return self._sizes[0]

    async def _job(self, view: View, cut: int, gain: int) -> tuple[Job, int]:
        """What to ask for, and the tokens of the earlier summary."""
        client = await self._client()
        earlier = await in_thread(client.cost, view.digest.summary if view.digest else "")
        # After a move to a small window, the earlier summary itself has to be made shorter.
        fits = earlier <= client.budget * LONGEST_SUMMARY
        share = summary.sections_share(client.budget) if fits else 0
        cap = summary.output_cap(client.model.limits.window, None)
        words = summary.word_limit(cap, gain if share else gain + earlier, share)
        return Job(view, cut, words, share), earlier

    async def _written(self, change: e.Compression, summariser: Summariser, plan: Plan) -> Written:
        view = _after(self._journal.view, change)
        job, earlier = await self._job(view, plan.digest.cut, plan.gain)
        written = await summariser.summarise(replace(job, staying=plan.digest.kept))
        tokens = await in_thread((await self._client()).cost, written.summary.markdown)
        if tokens > 0.75 * plan.gain + earlier * (1 if job.share else 0.75):
            raise UnusableSummaryError("was too long to save anything")
        return written

    async def _last_resort(self, change: e.Compression, reason: str) -> tuple[e.Compression, str]:
        """The first step that makes the request fit. Each is sized anew, so it bisects."""
        spare = len((await self.size(change)).prompt.tools) > 1
        steps = list(clearing.last_resorts(self._journal.upcoming, change, has_spare_tools=spare))
        if not steps or not (await self.size(steps[-1][0])).fits:
            return change, reason
        low, high = 0, len(steps) - 1
        while low < high:
            middle = (low + high) // 2
            fits = (await self.size(steps[middle][0])).fits
            low, high = (low, middle) if fits else (middle + 1, high)
        reasons = dict.fromkeys([reason, *(words for _, words in steps[: low + 1])])
        return steps[low][0], " ".join(reasons)

    async def _ended(self, change: e.Compression, reason: str) -> e.Compression:
        before, after = await self.size(), await self.size(change)
        return replace(
            change,
            before=before.count.tokens,
            after=after.count.tokens,
            reason=reason,
            room=after.limits.room,
            budget=after.working.shared,
            left=await in_thread(what_left, self._journal.view, change),
        )


def _after(view: View, change: e.Compression) -> View:
    """How a compression ended makes no difference to the prompt, so all are sized alike."""
    change = replace(change, state=_UNCHANGED.state)
    return view if change == _UNCHANGED else view.then(change)


def _notes(written: Written, client: ModelClient) -> Notes:
    text = written.summary.markdown
    return Notes(text, client.cost(text), written.covered, written.standing)


def _old_notes(view: View, sized: SizedPrompt, client: ModelClient, covered: int) -> Notes:
    budget, text = sized.working.shared, view.digest.summary if view.digest else ""
    tokens, new = client.cost(text), min(budget // 16, 1000)
    # After a move to a small window, a summary written for a large one may itself not fit.
    if tokens > sized.limits.room * LONGEST_SUMMARY:
        return Notes("", new, covered)
    adds = summary.sections_share(budget)
    return Notes(text, tokens + new if adds else max(tokens, new), covered)
