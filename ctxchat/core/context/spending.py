"""What a session's requests have cost, and what the next one will."""

import threading
from typing import get_args

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import SizedPrompt
from ctxchat.core.messages import Usage, Value
from ctxchat.core.providers.models import prices
from ctxchat.core.providers.models.prices import Billed
from ctxchat.core.text import counted, dollars
from ctxchat.core.threads import in_thread

_STATE_KEY = "spend"
_SAVED_EVERY = 100  # entries; fewer are quicker to read again than to save
_NAMES: dict[Billed, str] = {
    "input": "Input",
    "cache_read": "Cache reads",
    "cache_write": "Cache writes",
    "output": "Output",
}


class Spend(Value, frozen=True, omit_defaults=False):
    """A session's requests added up, summaries included. Money is in US dollars."""

    total: float | None = None  # None while no request has a known price
    tokens: dict[Billed, int] = msgspec.field(default_factory=dict)
    dollars: dict[Billed, float] = msgspec.field(default_factory=dict)
    requests: int = 0
    stated: int = 0  # requests whose cost the provider gave
    unpriced: int = 0  # requests with no known price
    uncounted: int = 0  # replies that came without token counts, as a stopped one does

    def plus(self, model: str, usage: Usage, at: float) -> "Spend":
        """Each request is priced alone, since prices step up with the size of a prompt."""
        if not (usage.input or usage.cost):
            return replace(self, uncounted=self.uncounted + 1)
        split = prices.cost(model, usage, at)
        listed = sum(split.values()) if split else None
        if usage.cost and split and listed:  # The provider's figure is divided as the list is.
            split = {kind: amount * usage.cost / listed for kind, amount in split.items()}
        cost = usage.cost or listed
        return replace(
            self,
            total=self.total if cost is None else (self.total or 0) + cost,
            tokens={k: self.tokens.get(k, 0) + n for k, n in prices.billed(usage).items()},
            dollars=self.dollars | {k: self.dollars.get(k, 0) + n for k, n in split.items()},
            requests=self.requests + 1,
            stated=self.stated + bool(usage.cost),
            unpriced=self.unpriced + (cost is None),
        )


class Costs(Value, frozen=True, omit_defaults=False):
    """All that `/cost` shows."""

    spend: Spend
    model: str
    next_tokens: int
    next_warm: float | None  # for its input, with all before the latest reply read from the cache
    next_cold: float | None  # for its input, with nothing cached


class FillPoint(Value, frozen=True):
    """The size of the request at one reply or compression."""

    seq: int
    tokens: int
    compression: e.Outcome | None = None


class _Tally(Value, frozen=True):
    session: str  # a fork inherits the side state, but not the whole log
    up_to: int = 0
    spend: Spend = msgspec.field(default_factory=Spend)


class Ledger:
    """Adds up a session's requests. It reads each entry once, and saves where it has got to."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._stored = journal, journal.stored
        saved = journal.decoded_state(_STATE_KEY, _Tally)
        self._tally = (
            saved if saved and saved.session == self._stored.id else _Tally(self._stored.id)
        )
        self._saved_up_to = self._tally.up_to
        self._points: list[FillPoint] = []
        self._charted_up_to = 0
        self._reading = threading.Lock()

    async def spend(self) -> Spend:
        if self._tally.up_to < self._journal.last_seq:
            await in_thread(self._add_new_entries)
        if (tally := self._tally).up_to >= self._saved_up_to + _SAVED_EVERY:
            self._saved_up_to = tally.up_to
            self._journal.set_state(_STATE_KEY, msgspec.json.encode(tally).decode())
        return tally.spend

    async def costs(self, model: str, sized: SizedPrompt) -> Costs:
        spend, tokens = await self.spend(), sized.count.tokens
        cached = tokens - _new_tokens(sized)
        warm, cold = await in_thread(lambda: [_input_cost(model, tokens, n) for n in (cached, 0)])
        return Costs(spend, model, tokens, warm, cold)

    def fill_history(self) -> tuple[FillPoint, ...]:
        """Blocking."""
        with self._reading:
            for page in self._stored.pages(self._charted_up_to):
                for entry in page:
                    if isinstance(entry, e.Compression):
                        self._points.append(FillPoint(entry.seq, entry.after, entry.state))
                    elif isinstance(entry, e.AssistantMessage) and entry.usage.input:
                        self._points.append(FillPoint(entry.seq, entry.usage.input))
                self._charted_up_to = page[-1].seq
            return tuple(self._points)

    def _add_new_entries(self) -> None:
        with self._reading:
            for page in self._stored.pages(self._tally.up_to):
                spend = self._tally.spend
                for entry in page:
                    if isinstance(entry, e.AssistantMessage | e.Compression) and _was_asked(entry):
                        spend = spend.plus(entry.model, entry.usage, entry.at)
                self._tally = replace(self._tally, up_to=page[-1].seq, spend=spend)


def _was_asked(entry: e.AssistantMessage | e.Compression) -> bool:
    """An imported reply, or a compression without a summary, took no request."""
    return bool(entry.usage.input or (isinstance(entry, e.AssistantMessage) and entry.prompt))


def _new_tokens(sized: SizedPrompt) -> int:
    """The latest reply and all after it, which no request has held yet."""
    segments = sized.prompt.segments
    replies = [each.seq for each in segments if each.message.role == "assistant" and each.seq]
    start = next((at for at, each in enumerate(segments) if [each.seq] == replies[-1:]), 0)
    return round(sum(sized.shares([each.weight for each in segments[start:]])))


def _input_cost(model: str, tokens: int, cached: int) -> float | None:
    split = prices.cost(model, Usage(tokens, cached=cached, cache_written=tokens - cached))
    return sum(split.values()) if split else None


def as_table(costs: Costs) -> str:
    spend = costs.spend
    rows = [
        f"{_NAMES[kind]:<13}{spend.tokens[kind]:>13,} tokens"
        + (f"{dollars(spend.dollars[kind]):>11}" if kind in spend.dollars else "")
        for kind in get_args(Billed)
        if spend.tokens
    ]
    lines = [f"{_total(spend)}.", *rows, _next_request(costs), *_caveats(spend)]
    return "\n".join(lines)


def as_sentences(costs: Costs) -> str:
    """The same in brief, for beside other figures."""
    spend = costs.spend
    parts = (f"{_NAMES[kind].lower()} {dollars(n)}" for kind, n in spend.dollars.items() if n)
    split = ", ".join(parts)
    return f"{_total(spend)}{f' ({split})' if split else ''}. {_next_request(costs)}"


def _total(spend: Spend) -> str:
    if not spend.requests:
        return "Spent: nothing yet"
    amount = "an unknown amount" if spend.total is None else dollars(spend.total)
    return f"Spent: {amount} for {counted(spend.requests, 'request')}"


def _next_request(costs: Costs) -> str:
    if costs.next_warm is None or costs.next_cold is None:
        return f"No price is known for {costs.model}."
    return (
        f"The next request's input costs {dollars(costs.next_warm)} with a warm cache, "
        f"and {dollars(costs.next_cold)} with a cold one."
    )


def _caveats(spend: Spend) -> list[str]:
    listed = spend.requests - spend.stated - spend.unpriced
    sources = {
        "The provider gave the cost of {}.": spend.stated,
        "List prices are used for {}.": listed,
        "The total leaves out {} with no known price.": spend.unpriced * (spend.total is not None),
        "No token counts came for {}, as when a reply is stopped.": spend.uncounted,
    }
    return [words.format(counted(n, "request")) for words, n in sources.items() if n]
