"""Gets a summary from a model: in one request that reuses its cache, or piece by piece."""

import asyncio
import bisect
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing, suppress
from functools import partial

from msgspec.structs import astuple, replace

from ctxchat.core import entries as e
from ctxchat.core.budget import gate
from ctxchat.core.context.compression import summary
from ctxchat.core.context.compression.summary import CutOffError, UnusableSummaryError
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.prompt import NO_TOOLS, Prompt, opening
from ctxchat.core.context.segments import UNSENT, Segment
from ctxchat.core.context.summary_sections import Section, Summary, dates_of, without_headings
from ctxchat.core.context.view import View, exchanges, pair_up
from ctxchat.core.errors import (
    ContextOverflowError,
    CtxchatError,
    ProviderError,
    UnsupportedError,
)
from ctxchat.core.events import Retrying
from ctxchat.core.messages import Message, Reply, Usage, Value
from ctxchat.core.text import both_ends
from ctxchat.core.threads import in_thread

_SMALLEST_EXCERPT = 64  # characters
_LESSONS = 3  # refusals that each teach the real limits
_KEY_SHARE = 0.03  # of the room, for the numbers of the user's messages
_MOST_KEY_TOKENS = 2000
_LEAST_KEY_TOKENS = 150  # A smaller window has no room for them, and mostly a weak model.
_UNMERGED = 1.5  # times their share; beyond it, sections that could not be merged are set aside
_SET_ASIDE = "The summary of these messages was set aside for lack of space."
_SPEAKERS = {"user": "User{}: ", "assistant": "Assistant: ", "tool": "Tool result: "}

# Writes the last message of a summary request, given the most words to ask for.
Instruction = Callable[[int], str]


class Job(Value, frozen=True):
    """What to summarise, and how long the result may be."""

    view: View
    cut: int  # at least the messages before this one must be covered
    words: int
    share: int  # the tokens that the sections may take; with 0, one summary is rewritten
    staying: Collection[int] = ()  # messages that stay whole, and so need no summary


class Written(Value, frozen=True):
    """The whole summary as it now stands."""

    summary: Summary
    covered: int  # the first entry that it does not cover
    standing: frozenset[int] = frozenset()  # the messages that were named as instructions
    remark: str = ""  # for the user, if some of it was lost


class Summariser:
    """Asks one model for the summaries of one compression, and adds up what they used."""

    def __init__(
        self, client: ModelClient, *, timeout: float, guidance: str, progress: Callable[[str], None]
    ) -> None:
        self.usage = Usage()
        self.model_id = client.model.id
        self._client = client
        self._timeout = timeout
        self._guidance = guidance
        self._progress = progress

    @property
    def _cap(self) -> int:
        limits = self._client.model.limits
        return summary.output_cap(limits.window, limits.max_output)

    @property
    def _key_tokens(self) -> int:
        """The room for the numbered list of the user's messages; 0 if too little to send one."""
        tokens = min(int(self._client.model.limits.room * _KEY_SHARE), _MOST_KEY_TOKENS)
        return tokens if tokens >= _LEAST_KEY_TOKENS else 0

    async def summarise(self, job: Job) -> Written:
        for _ in range(_LESSONS):
            try:
                return await self._summarise(replace(job, words=min(job.words, self._cap * 2 // 5)))
            except (ContextOverflowError, UnsupportedError) as error:
                refusal = error
        raise refusal

    async def _summarise(self, job: Job) -> Written:
        view, model = job.view, self._client.model
        earlier = Summary.parse(view.digest.summary) if view.digest and job.share else Summary()
        whole = await in_thread(self._client.assembler.assemble, view, model)
        for covered in dict.fromkeys([max(job.cut, _answered_up_to(view)), job.cut]):
            part = [message for message in view.messages if message.seq < covered]
            new = [message for message in part if message.seq > earlier.covers_up_to] or part
            asked = [m for m in new if isinstance(m, e.UserMessage) and m.text.strip()]
            key = summary.numbered_messages(asked, self._key_tokens)
            instruction = self._instruction(job, key or None)
            prompt = await in_thread(whole.before, covered)
            if self._fits(await self._asking(prompt, instruction(job.words))):
                text = await self._answer(prompt, instruction, job.words, "summarising")
                return await self._added(job, Written(earlier, covered), text, new or view.kept)
        return await self._fold(job, Written(earlier, job.cut))

    def _instruction(self, job: Job, numbered: str | None) -> Instruction:
        adds, guidance = bool(job.share), self._guidance
        return partial(summary.instruction, adds=adds, guidance=guidance, numbered=numbered)

    async def _added(
        self, job: Job, so_far: Written, text: str, about: Sequence[e.MessageEntry]
    ) -> Written:
        """The summary so far, extended by `text`, which the model wrote about those messages."""
        answer = summary.read_answer(text, so_far.summary)
        seqs = [message.seq for message in about] or [job.view.cut]
        own = {message.seq for message in about if isinstance(message, e.UserMessage)}
        so_far = replace(so_far, standing=so_far.standing | (answer.standing & own))
        if not job.share:
            return replace(so_far, summary=Summary((Section(answer.notes),), answer.status))
        section = Section(answer.notes, min(seqs), max(seqs), dates_of([m.at for m in about]))
        grown = Summary((*so_far.summary.sections, section), answer.status)
        return await self._within_share(replace(so_far, summary=grown), job)

    # A history that is too large for one request

    async def _fold(self, job: Job, written: Written) -> Written:
        seqs, texts = await in_thread(self._transcript, job)
        starts = list(itertools.accumulate(map(len, texts), initial=0))
        transcript = "".join(texts)
        instruction = self._instruction(job, "" if self._key_tokens else None)
        messages = {message.seq: message for message in (*job.view.kept, *job.view.messages)}
        room = self._client.model.limits.room
        done, size = 0, room * 4
        while done < len(transcript):
            newest = replace(written.summary, sections=written.summary.sections[-1:]).markdown
            prompt, size = await self._excerpt(
                both_ends(newest, room // 2) if job.share else newest,
                transcript[done : done + size * 5 // 4],
                instruction(job.words),
            )
            step = f"summarising in pieces, {done / len(transcript):.0%} done"
            text = await self._answer(prompt, instruction, job.words, step)
            piece = seqs[bisect.bisect(starts, done) - 1 : bisect.bisect_left(starts, done + size)]
            about = [messages[seq] for seq in piece if seq in messages]
            written = await self._added(job, written, text, about)
            done += size
        return written

    def _transcript(self, job: Job) -> tuple[list[int], list[str]]:
        """The messages before the cut as plain text, with the number of each. Blocking."""
        view = replace(job.view, messages=tuple(m for m in job.view.messages if m.seq < job.cut))
        seqs, texts = [], []
        for segment in self._client.assembler.segments(view, self._client.model):
            is_head = segment.part == "summary"
            if is_head and (job.share or segment.label == "working set"):
                continue
            if segment.part in ("framing", "reasoning", "recalled") or segment.seq in job.staying:
                continue
            speaker = "" if is_head else _SPEAKERS[segment.message.role]
            speaker = speaker.format(f" #{segment.seq}" if self._key_tokens else "")
            seqs.append(segment.seq)
            texts.append(f"{speaker}{segment.text}\n\n")
        return seqs, texts

    async def _excerpt(self, so_far: str, text: str, instruction: str) -> tuple[Prompt, int]:
        """The longest start of the text that fits, and its length."""
        while True:
            prompt = await in_thread(self._folding, summary.folding_message(so_far, text))
            sized = await self._asking(prompt, instruction)
            if self._fits(sized):
                return prompt, len(text)
            if len(text) < _SMALLEST_EXCERPT:
                raise UnusableSummaryError("could not be asked for in so small a window")
            size = int(0.92 * len(text) * sized.limits.room_beside(self._cap) / sized.count.at_most)
            line_end = text.rfind("\n", size * 4 // 5, size)
            text = text[: line_end + 1 if line_end > 0 else size]

    def _folding(self, text: str) -> Prompt:
        weight_cache = self._client.assembler.weights
        prompt = opening(self._client.model, summary.FOLDING_SYSTEM, NO_TOOLS, weight_cache)
        return prompt.followed_by([_user(text)], weight_cache)

    # Sections that outgrow their share

    async def _within_share(self, written: Written, job: Job) -> Written:
        """Merges the oldest sections if they pass their share. A failed merge is not raised."""
        sections = written.summary.sections
        sizes = await in_thread(lambda: [self._client.cost(s.markdown) for s in sections])
        start, end = _oldest(sizes, job.share)
        if sum(sizes) <= job.share or start >= end:
            return written
        with suppress(UnusableSummaryError, CtxchatError):
            return replace(written, summary=await self._merged(written.summary, start, end, job))
        if sum(sizes) <= job.share * _UNMERGED:
            return written
        remark = "The oldest sections of the summary could not be merged, and were set aside."
        shortened = written.summary.with_merged(start, end, _SET_ASIDE)
        return replace(written, summary=shortened, remark=remark)

    async def _merged(self, whole: Summary, start: int, end: int, job: Job) -> Summary:
        words = min(summary.word_limit(self._cap, 4 * job.share, job.share), self._cap * 2 // 5)
        for stop in range(end, start, -1):  # A small summary model may not hold them all.
            run = Summary(whole.sections[start:stop]).markdown
            prompt = await in_thread(self._folding, summary.folding_message("", run))
            if self._fits(await self._asking(prompt, summary.merging_instruction(words))):
                step = "merging the oldest summaries"
                text = await self._answer(prompt, summary.merging_instruction, words, step)
                if len(text) < len(run):
                    return whole.with_merged(start, stop, without_headings(text))
                break
        raise UnusableSummaryError("could not be merged")

    # One request

    async def _asking(self, prompt: Prompt, instruction: str) -> SizedPrompt:
        weight_cache = self._client.assembler.weights
        asking = await in_thread(prompt.followed_by, [_user(instruction)], weight_cache)
        return await self._client.size_prompt(asking)

    def _fits(self, sized: SizedPrompt) -> bool:
        return gate.fits(sized.count.at_most, self._cap, sized.limits)

    async def _answer(self, prompt: Prompt, instruction: Instruction, words: int, step: str) -> str:
        try:
            async with asyncio.timeout(self._timeout) as clock:
                try:
                    return await self._ask(prompt, instruction(words), step, clock)
                except CutOffError:
                    briefly = instruction(words // 3)
                    return await self._ask(prompt, briefly, f"{step}, more briefly", clock)
        except TimeoutError:
            raise UnusableSummaryError(f"timed out after {self._timeout:g} s") from None

    async def _ask(self, prompt: Prompt, asked: str, step: str, clock: asyncio.Timeout) -> str:
        self._progress(step)
        sized = await self._asking(prompt, asked)
        async with aclosing(self._client.send(sized, "summary", self._cap)) as stream:
            async for item in stream:
                if isinstance(item, Reply):
                    self.usage = Usage(*map(operator.add, astuple(self.usage), astuple(item.usage)))
                    return await self._bounded(summary.accepted(item))
                if isinstance(item, Retrying):
                    self._progress(f"{step}, attempt {item.attempt + 1}")
                elif self._client.model.local:
                    clock.reschedule(asyncio.get_running_loop().time() + self._timeout)
        raise ProviderError("The reply ended early.")

    async def _bounded(self, text: str) -> str:
        """Refuses a summary far over its output cap, which some servers ignore."""
        most = max(self._client.model.limits.room // 4, self._cap * 3 // 2, 512)
        if (tokens := await in_thread(self._client.cost, text)) > most:
            raise UnusableSummaryError(
                f"was too long: ~{tokens:,} tokens for a cap of {self._cap:,}"
            )
        return text


def _oldest(sizes: Sequence[int], share: int) -> tuple[int, int]:
    """The run of sections to merge, which is long enough that the next merge is not due soon.

    The first section says what the conversation set out to do, and each merge loses a little of
    what it is given. So that one is spared, unless it takes half of the share by itself.
    """
    start = int(sizes[0] <= share / 2)
    end = start + 1
    while end < len(sizes) - 1 and sum(sizes[:start]) + sum(sizes[end:]) > share / 2:
        end += 1
    return start, min(end, len(sizes) - 1)


def _answered_up_to(view: View) -> int:
    """Where the last whole exchange ends. Shown an open one, a model answers it instead."""
    for group in reversed(exchanges(view.messages[-1024:])):
        if isinstance(group[0], e.AssistantMessage) and all(r for _, r in pair_up(group)):
            return group[-1].seq + 1
    return 0


def _user(text: str) -> Segment:
    return Segment(UNSENT, "messages", "instruction", Message("user", text))
