"""Gets a summary from a model: in one request that reuses its cache, or piece by piece."""

import asyncio
import operator
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import astuple, replace

from ctxchat.core import entries as e
from ctxchat.core.budget import gate
from ctxchat.core.context.compression import summary
from ctxchat.core.context.compression.summary import CutOffError, UnusableSummaryError
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.prompt import NO_TOOLS, Prompt, opening
from ctxchat.core.context.segments import UNSENT, Segment
from ctxchat.core.context.view import View, exchanges, pair_up
from ctxchat.core.errors import ContextOverflowError, ProviderError, ToolsUnsupportedError
from ctxchat.core.events import Retrying
from ctxchat.core.messages import Message, Reply, Usage
from ctxchat.core.threads import in_thread

_SMALLEST_EXCERPT = 64  # characters
_LESSONS = 3  # refusals that each teach the real limits


class Summariser:
    """Asks one model for one summary, and adds up what that used."""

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

    async def summarise(self, view: View, cut: int, words: int) -> tuple[str, int]:
        """A summary of at least all before `cut`, and the first entry that it does not cover."""
        for _ in range(_LESSONS):
            try:
                return await self._summarise(view, cut, min(words, self._cap * 2 // 5))
            except (ContextOverflowError, ToolsUnsupportedError) as error:
                refusal = error
        raise refusal

    async def _summarise(self, view: View, cut: int, words: int) -> tuple[str, int]:
        for covered in dict.fromkeys([max(cut, _answered_up_to(view)), cut]):
            part = replace(view, messages=tuple(m for m in view.messages if m.seq < covered))
            prompt = await in_thread(self._client.assembler.assemble, part, self._client.model)
            if self._fits(await self._asking(prompt, words)):
                return await self._answer(prompt, words, "summarising"), covered
        return await self._fold(_transcript(prompt), words), cut

    async def _fold(self, transcript: str, words: int) -> str:
        so_far, done, size = "", 0, self._client.model.limits.room * 4
        while done < len(transcript):
            prompt, size = await self._excerpt(
                so_far, transcript[done : done + size * 5 // 4], words
            )
            step = f"summarising in pieces, {done / len(transcript):.0%} done"
            so_far = await self._answer(prompt, words, step)
            done += size
        return so_far

    async def _excerpt(self, so_far: str, text: str, words: int) -> tuple[Prompt, int]:
        """The longest start of the text that fits, and its length."""
        while True:
            prompt = await in_thread(self._folding, summary.folding_message(so_far, text))
            sized = await self._asking(prompt, words)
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

    async def _asking(self, prompt: Prompt, words: int) -> SizedPrompt:
        closing = _user(summary.instruction(words, self._guidance))
        asking = await in_thread(prompt.followed_by, [closing], self._client.assembler.weights)
        return await self._client.size_prompt(asking)

    def _fits(self, sized: SizedPrompt) -> bool:
        return gate.fits(sized.count.at_most, self._cap, sized.limits)

    async def _answer(self, prompt: Prompt, words: int, step: str) -> str:
        try:
            async with asyncio.timeout(self._timeout) as clock:
                try:
                    return await self._ask(prompt, words, step, clock)
                except CutOffError:
                    return await self._ask(prompt, words // 3, f"{step}, more briefly", clock)
        except TimeoutError:
            raise UnusableSummaryError(f"timed out after {self._timeout:g} s") from None

    async def _ask(self, prompt: Prompt, words: int, step: str, clock: asyncio.Timeout) -> str:
        self._progress(step)
        sized = await self._asking(prompt, words)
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
        """Some servers ignore the output cap."""
        most = max(self._client.model.limits.room // 4, self._cap * 3 // 2, 512)
        if (tokens := await in_thread(self._client.cost, text)) > most:
            raise UnusableSummaryError(
                f"was too long: ~{tokens:,} tokens for a cap of {self._cap:,}"
            )
        return text


def _answered_up_to(view: View) -> int:
    """A question or a call that is still open would draw an answer in place of a summary."""
    for group in reversed(exchanges(view.messages)):
        if isinstance(group[0], e.AssistantMessage) and all(r for _, r in pair_up(group)):
            return group[-1].seq + 1
    return 0


def _user(text: str) -> Segment:
    return Segment(UNSENT, "messages", "you", Message("user", text))


def _transcript(prompt: Prompt) -> str:
    speakers = {"user": "User: ", "assistant": "Assistant: ", "tool": "Tool result: "}
    return "\n\n".join(
        ("" if segment.part == "summary" else speakers[segment.message.role]) + segment.text
        for segment in prompt.segments
        if segment.part not in ("framing", "reasoning", "recalled")
    )
