"""Sizes one session's prompts for one model, and sends them through the gate."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from ctxchat.core.budget import gate
from ctxchat.core.budget.counter import Count, TokenCounter
from ctxchat.core.budget.limits import Limits
from ctxchat.core.budget.model import Model
from ctxchat.core.budget.weights import WEIGHT_FORMAT, Weight, WeightCache, weigh
from ctxchat.core.context.assembler import Assembler, Instructions
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.prompt import Prompt
from ctxchat.core.context.segments import UNSENT, Segment
from ctxchat.core.context.view import View
from ctxchat.core.errors import ContextOverflowError
from ctxchat.core.events import Budget, Noticed
from ctxchat.core.messages import Message, Purpose, Reply, Value
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider, Streamed

# With no draft, the next request is sized with the shortest message that there can be.
_EMPTY_DRAFT = Segment(UNSENT, "framing", "your next message", Message("user", "."))


class SizedPrompt(Value, frozen=True):
    prompt: Prompt
    count: Count
    limits: Limits
    counter: TokenCounter

    @property
    def fits(self) -> bool:
        return gate.fits(self.count.at_most, self.limits.reserve, self.limits)

    def shares(self, weights: list[Weight]) -> list[float]:
        """What these weights of the prompt amount to, out of its count."""
        ratio = self.count.tokens / max(1.0, self.counter.estimate(self.prompt.weight))
        return [ratio * self.counter.estimate(weight) for weight in weights]

    def budget(self) -> Budget:
        shares = self.shares(list(self.prompt.parts.values()))
        parts = {part: round(n) for part, n in zip(self.prompt.parts, shares, strict=True)}
        parts[max(parts, key=parts.__getitem__)] += self.count.tokens - sum(parts.values())
        return Budget(
            tokens=self.count.tokens,
            reserve=self.limits.reserve,
            window=self.limits.window,
            room=self.limits.room,
            exact=self.count.method == "server",
            parts={part: tokens for part, tokens in parts.items() if tokens},
        )


class ModelClient:
    def __init__(
        self, journal: Journal, provider: Provider, toolbox: Toolbox, instructions: Instructions
    ) -> None:
        self.provider = provider
        self.weight_cache = WeightCache(journal.stored, self.model.vocabulary)
        self.redactor = toolbox.redactor
        self.assembler = Assembler(self.weight_cache, toolbox, instructions)
        self._journal = journal
        self._state_key = f"counter {WEIGHT_FORMAT} {self.model.id} {self.model.address}"
        saved = journal.stored.state(self._state_key)
        self._counter = TokenCounter(saved, known_encoding=bool(self.model.encoding))
        self._exact: dict[str, int] = {}

    @property
    def model(self) -> Model:
        return self.provider.model

    def cost(self, text: str) -> int:
        """The best estimate for a text on its own. Blocking."""
        return round(self._counter.estimate(weigh(text, self.weight_cache.encoding)))

    def estimate(self, view: View) -> SizedPrompt:
        """Asks no server. Blocking."""
        return self._estimated(self._prompt(view))

    def _prompt(self, view: View) -> Prompt:
        prompt = self.assembler.assemble(view, self.model)
        if not prompt.segments or prompt.segments[-1].message.role == "assistant":
            prompt = prompt.followed_by([_EMPTY_DRAFT], self.weight_cache)
        return prompt

    async def size(self, view: View, *, for_the_gate: bool = True) -> SizedPrompt:
        prompt = await in_thread(self._prompt, view)
        return await self.size_prompt(prompt, for_the_gate=for_the_gate)

    async def size_prompt(self, prompt: Prompt, *, for_the_gate: bool = True) -> SizedPrompt:
        sized = self._estimated(prompt)
        if prompt.prefix_hash in self._exact or not self._worth_asking(sized, for_the_gate):
            return sized
        tokens = await self.provider.count(prompt.request("chat", sized.limits.reserve))
        if tokens is not None:
            self._exact = dict([*self._exact.items(), (prompt.prefix_hash, tokens)][-8:])
        return self._estimated(prompt)

    async def send(
        self, sized: SizedPrompt, purpose: Purpose, cap: int
    ) -> AsyncGenerator[Streamed, None]:
        """The only way to a model. Learns from whatever the provider says of the size."""
        request = sized.prompt.request(purpose, cap)
        stream = self.provider.stream(gate.admit(request, sized.count.at_most, self.model.limits))
        try:
            async for item in stream:
                if isinstance(item, Reply) and item.usage.input:
                    self._learn_count(sized.prompt, item.usage.input)
                yield item
        except ContextOverflowError as error:
            self._learn_overflow(sized, cap, error)
            raise
        finally:
            await stream.aclose()

    def _estimated(self, prompt: Prompt) -> SizedPrompt:
        if exact := self._exact.get(prompt.prefix_hash):
            count = Count(exact, exact, "server")
        else:
            count = self._counter.count(prompt.weight, prompt.prefix_hashes)
        return SizedPrompt(prompt, count, self.model.limits, self._counter)

    def _worth_asking(self, sized: SizedPrompt, for_the_gate: bool) -> bool:
        count, room = sized.count, sized.limits.room
        if count.tokens > 4 * room:
            return False  # the answer is plain, and getting it is slow
        if self.model.counter == "remote":
            return for_the_gate and count.at_most > room * (
                0.9 if count.method == "reported" else 0.5
            )
        return self.model.counter == "local"

    def _learn_count(self, prompt: Prompt, reported: int) -> None:
        agreed = self._exact.get(prompt.prefix_hash) == reported
        if not agreed and self._counter.looks_cut(prompt.weight, prompt.prefix_hashes, reported):
            self._journal.emit_once(
                Noticed(
                    "The server counted far fewer tokens than were sent, so it may be cutting the "
                    "conversation short. Set --context-window to the size that it really serves.",
                    "warning",
                )
            )
            return
        self._counter.observe(prompt.weight, prompt.prefix_hashes, reported)
        self._journal.remember(self._state_key, self._counter.saved())

    def _learn_overflow(self, sized: SizedPrompt, cap: int, error: ContextOverflowError) -> None:
        self.provider.learn(error, sized.count.tokens)
        self._exact.pop(sized.prompt.prefix_hash, None)
        room = self.model.limits.room_beside(cap)
        # Whatever figures it gave, this prompt is now known not to fit.
        tokens = max(error.tokens or sized.count.tokens, room + 1)
        if error.tokens or sized.count.at_most <= room:
            self._learn_count(sized.prompt, tokens)
