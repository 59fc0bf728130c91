"""Counts one session's prompts for one model, and sends them through the gate."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from math import inf
from typing import TYPE_CHECKING, Any

from msgspec.json import encode
from msgspec.structs import replace

from ctxchat.core.budget import gate, working
from ctxchat.core.budget.calibration import Calibration
from ctxchat.core.budget.counter import Count, TokenCounter
from ctxchat.core.budget.limits import Limits
from ctxchat.core.budget.model import Model
from ctxchat.core.budget.weights import WEIGHT_FORMAT, Weight, weigh
from ctxchat.core.budget.working import WorkingBudget
from ctxchat.core.config.settings import ChosenBudget
from ctxchat.core.context.assembler import Assembler
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.prompt import Prompt
from ctxchat.core.context.segments import UNSENT, Segment
from ctxchat.core.context.view import View
from ctxchat.core.errors import CeilingError, ContextOverflowError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Budget
from ctxchat.core.messages import Effort, Message, Purpose, Reply, Request, Value
from ctxchat.core.providers.models import prices
from ctxchat.core.threads import in_thread

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider, Streamed

# The table of prices is slow to load, and no price steps up near a prompt smaller than this.
_PRICED_FROM = 8000
_BYTES_A_SEGMENT = 100  # of the JSON around a message
# With no draft, the next request is sized with the shortest message that there can be.
_EMPTY_DRAFT = Segment(UNSENT, "framing", "your next message", Message("user", "."))
_MAY_BE_CUT = (
    "The server counted far fewer tokens than were sent, so it may be cutting the "
    "conversation short. Set --context-window to the size that it really serves."
)


class SizedPrompt(Value, frozen=True):
    """Everything that one request depends on, as it stood when the prompt was counted."""

    prompt: Prompt
    count: Count
    limits: Limits
    working: WorkingBudget
    calibration: Calibration
    effort: Effort | None
    schema: dict[str, Any] | None = None

    @property
    def fits(self) -> bool:
        return gate.fits(self.count.at_most, self.limits.reserve, self.limits)

    def request(self, purpose: Purpose, max_output: int) -> Request:
        prompt, schema = self.prompt, self.schema if purpose == "chat" else None
        return Request(
            purpose, prompt.system, prompt.messages(), prompt.tools, max_output, self.effort, schema
        )

    def shares(self, weights: list[Weight]) -> list[float]:
        """How many of the counted tokens fall to each of these parts of the prompt."""
        ratio = self.count.tokens / max(1.0, self.calibration.estimate(self.prompt.weight))
        return [ratio * self.calibration.estimate(weight) for weight in weights]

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
            budget=self.working.tokens,
        )


class Connection(Value, frozen=True):
    """A connected model, and what the user has chosen for it since."""

    provider: Provider
    effort: Effort | None = None  # None takes the one in the model's settings
    schema: dict[str, Any] | None = None  # a JSON Schema for every reply but a summary


class ModelClient:
    """A session's only way to a model. It learns from what the provider says of each size."""

    def __init__(
        self,
        connection: Connection,
        assembler: Assembler,
        journal: Journal,
        events: EventQueue,
        chosen_budget: Callable[[str], ChosenBudget | None],
    ) -> None:
        self.connection = connection
        self.assembler = assembler
        self._provider = connection.provider
        self._journal = journal
        self._events = events
        self._chosen_budget = chosen_budget
        self._price_step: int | None = None
        self._state_key = f"counter {WEIGHT_FORMAT} {self.model.id} {self.model.address}"
        saved = journal.state(self._state_key)
        self._counter = TokenCounter(saved, known_encoding=bool(self.model.encoding))
        self._exact: dict[str, int] = {}  # the server's latest counts, by prefix hash
        # Some providers put a reply's schema into the prompt. JSON has over two bytes a token.
        self._schema_margin = len(encode(connection.schema)) // 2 if connection.schema else 0

    @property
    def model(self) -> Model:
        return self._provider.model

    @property
    def budget(self) -> int:
        """The working budget, before any large message raises it."""
        chosen = self._chosen_budget(self.model.id)
        return working.plain_budget(self.model.limits, chosen, self._price_step or 0)

    def look_up_price_step(self) -> None:
        """Blocking."""
        if self._price_step is None:
            self._price_step = prices.first_step(self.model.id) or 0

    def cost(self, text: str) -> int:
        """The best estimate for a text on its own. Blocking."""
        return round(self._counter.calibration.estimate(weigh(text, self.model.vocabulary)))

    async def estimate(self, view: View) -> SizedPrompt:
        """Counts without asking the server."""
        return self._counted(await in_thread(self._prompt, view))

    async def size(self, view: View, *, for_the_gate: bool = True) -> SizedPrompt:
        prompt = await in_thread(self._prompt, view)
        return await self.size_prompt(prompt, for_the_gate=for_the_gate)

    async def size_prompt(self, prompt: Prompt, *, for_the_gate: bool = True) -> SizedPrompt:
        sized = self._counted(prompt)
        if prompt.prefix_hash in self._exact or not self._worth_asking(sized, for_the_gate):
            return sized
        tokens = await self._provider.count(sized.request("chat", sized.limits.reserve))
        if tokens is not None:
            self._exact = dict([*self._exact.items(), (prompt.prefix_hash, tokens)][-8:])
        return self._counted(prompt)

    async def send(
        self, sized: SizedPrompt, purpose: Purpose, cap: int
    ) -> AsyncGenerator[Streamed, None]:
        """`cap` is the least room for the reply. One that may have to think first gets more."""
        count, roomy = sized.count, cap
        limits = _limits_for(sized.prompt, count, self.model.limits)
        if purpose == "chat" or self._provider.reasons(sized.effort):
            # The margin is taken twice, since no request should fail for the sake of a larger cap.
            roomy = max(cap, limits.cap_beside(2 * count.at_most - count.tokens))
        if not gate.fits(count.at_most, roomy, limits):
            roomy = cap
        request = sized.request(purpose, roomy)
        stream = self._provider.stream(gate.admit(request, count.at_most, limits))
        try:
            async for item in stream:
                if isinstance(item, Reply) and item.usage.input:
                    self._learn_count(sized.prompt, item.usage.input)
                yield item
        except CeilingError:
            raise
        except ContextOverflowError as error:
            await self._learn_overflow(sized, cap, roomy, error)
            raise
        finally:
            await stream.aclose()

    def _prompt(self, view: View) -> Prompt:
        prompt = self.assembler.assemble(view, self.model)
        if not prompt.segments or prompt.segments[-1].message.role == "assistant":
            prompt = prompt.followed_by([_EMPTY_DRAFT], self.assembler.weights)
        if prompt.weight.tokens > _PRICED_FROM:
            self.look_up_price_step()
        return prompt

    def _working_budget(self, prompt: Prompt, room: int) -> WorkingBudget:
        budget = min(self.budget, room)
        weights = prompt.large_messages(working.large_from(budget)) if budget < room else {}
        large = {seq: round(self._counter.estimate(weight)) for seq, weight in weights.items()}
        return working.raised(budget, room, large)

    def _counted(self, prompt: Prompt) -> SizedPrompt:
        if exact := self._exact.get(prompt.prefix_hash):
            count = Count(exact, exact, "server")
        else:
            count = self._counter.count(prompt.weight, prompt.prefix_hashes)
        count = replace(count, at_most=count.at_most + self._schema_margin)
        if prompt.partial:  # Whatever the estimate says, this must never pass the gate.
            count = replace(count, at_most=max(count.at_most, self.model.limits.window + 1))
        calibration, chosen = self._counter.calibration, self.connection
        limits = _limits_for(prompt, count, self.model.limits)
        return SizedPrompt(
            prompt,
            count,
            limits,
            self._working_budget(prompt, limits.room),
            calibration,
            chosen.effort,
            chosen.schema,
        )

    def _worth_asking(self, sized: SizedPrompt, for_the_gate: bool) -> bool:
        count, room = sized.count, sized.limits.room
        if count.tokens > 4 * room or sized.prompt.partial:
            return False  # It plainly does not fit, and counting so much is slow.
        if self.model.counter == "remote":
            near_the_limit = 0.9 if count.method == "reported" else 0.5
            return for_the_gate and count.at_most > room * near_the_limit
        return self.model.counter == "local"

    def _learn_count(self, prompt: Prompt, reported: int) -> None:
        agreed = self._exact.get(prompt.prefix_hash) == reported
        if not agreed and self._counter.looks_cut(prompt.weight, prompt.prefix_hashes, reported):
            self._events.notice_once(_MAY_BE_CUT, "warning")
            return
        self._counter.observe(prompt.weight, prompt.prefix_hashes, reported)
        self._journal.set_state(self._state_key, self._counter.saved())

    async def _learn_overflow(
        self, sized: SizedPrompt, cap: int, roomy_cap: int, error: ContextOverflowError
    ) -> None:
        await in_thread(self._provider.learn, error, sized.count.tokens)
        self._exact.pop(sized.prompt.prefix_hash, None)
        # In a window that stays as it was, the provider has tried the least cap too.
        limits = self.model.limits
        room = limits.room_beside(cap if limits.window == sized.limits.window else roomy_cap)
        # Whatever figures the provider gave, this prompt is now known not to fit.
        tokens = max(error.tokens or sized.count.tokens, room + 1)
        if error.tokens or sized.count.at_most <= room:
            self._learn_count(sized.prompt, tokens)


def _limits_for(prompt: Prompt, count: Count, limits: Limits) -> Limits:
    """The limits, with a ceiling on bytes or images stated as room for this very prompt.

    A prompt at half of the bytes allowed counts as half full, and is compressed like any other.
    """
    if not (limits.max_bytes or limits.max_images):
        return limits
    images = [image for segment in prompt.segments for image in segment.message.images]
    size = prompt.weight.size * 9 // 8 + _BYTES_A_SEGMENT * len(prompt.segments)
    size += sum(len(image.data) for image in images) * 4 // 3
    share = size / (limits.max_bytes or inf)
    if limits.max_images and len(images) > limits.max_images:
        share = max(share, len(images) / limits.max_images)
    if share * limits.room <= count.at_most:
        return limits
    return replace(limits, max_input=max(1, int(count.at_most / share)))


# The user can switch models at any time, so long work asks for the client anew at each step.
GetClient = Callable[[], Awaitable[ModelClient]]
