"""The next request laid open, for `/context`."""

from msgspec.structs import replace

from ctxchat.core.budget.counter import Method
from ctxchat.core.budget.weights import WeightCache
from ctxchat.core.context.model_client import SizedPrompt
from ctxchat.core.context.notices import PART_NAMES, about
from ctxchat.core.context.prompt import schema_text
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.spending import Costs, FillPoint, Ledger, as_sentences
from ctxchat.core.events import Budget, Category
from ctxchat.core.messages import Value
from ctxchat.core.text import one_line

_METHODS: dict[Method, str] = {
    "server": "Counted exactly by the server",
    "reported": "The provider's last report, plus an estimate for what is new",
    "encoding": "Counted with the model's own vocabulary; the framing is estimated",
    "estimate": "Estimated, until the provider reports a count",
}
_SOURCES = {
    "plan": "is what your plan allows for one request",
    "learned": "was learned from an overflow",
    "setting": "is your setting",
    "server": "is the server's figure",
    "table": "is from the bundled table",
    "assumed": "is assumed; set --context-window if you know it",
}


class Row(Value, frozen=True):
    """One stretch of the request, and what it costs."""

    seq: int  # 0 if it is no entry of the log
    part: Category
    label: str
    tokens: int
    text: str
    preview: str = ""  # what to show of it in a list, where its start would say nothing


class Inspection(Value, frozen=True):
    """All that `/context` shows."""

    budget: Budget
    method: str
    rows: tuple[Row, ...]  # in the order in which they are sent
    history: tuple[FillPoint, ...]
    costs: Costs


def inspect(
    sized: SizedPrompt, weight_cache: WeightCache, ledger: Ledger, costs: Costs
) -> Inspection:
    """This reads the log, so it runs in a thread."""
    margin = sized.count.at_most - sized.count.tokens
    method = _METHODS[sized.count.method] + (
        f"; {margin:,} more tokens are allowed for, in case it is too low" if margin else ""
    )
    method += f". The window {_SOURCES[sized.limits.source]}."
    return Inspection(
        sized.budget(), method, _rows(sized, weight_cache), ledger.fill_history(), costs
    )


def as_text(inspection: Inspection) -> str:
    budget = inspection.budget
    parts = sorted(budget.parts.items(), key=lambda part: -part[1])
    rows = sorted(inspection.rows, key=lambda row: -row.tokens)
    room = f", room {budget.room:,} (/budget)" if budget.budget < budget.room else ""
    marks = (f"#{p.seq} {p.compression}" for p in inspection.history if p.compression)
    return "\n".join(
        [
            f"Next request: {about(budget, budget.tokens)} of {budget.budget:,} tokens "
            f"({budget.tokens / budget.budget:.0%}). Window {budget.window:,}, "
            f"reserve {budget.reserve:,}{room}.",
            inspection.method,
            as_sentences(inspection.costs),
            "",
            *(f"{tokens:>9,}  {PART_NAMES[part]}" for part, tokens in parts),
            "",
            *(_line(row) for row in rows),
            "",
            f"Compressions: {', '.join(marks) or 'none'}",
        ]
    )


def _line(row: Row) -> str:
    number = f"#{row.seq}" if row.seq else ""
    start = (row.preview or row.text)[:200]
    return f"{row.tokens:>9,}  {number:<6} {one_line(f'{row.label}: {start}', 60)}"


def _rows(sized: SizedPrompt, weight_cache: WeightCache) -> tuple[Row, ...]:
    prompt = sized.prompt
    rows = [Row(0, "system", "system prompt", 0, prompt.system)]
    rows += [Row(0, "tools", t.name, 0, schema_text(t), t.description) for t in prompt.tools]
    segments = [
        segment for segment in prompt.segments if segment.part != "framing" or segment.seq < UNSENT
    ]
    weights = [weight_cache.weigh(row.text) for row in rows] + [
        segment.weight for segment in segments
    ]
    rows += [Row(p.seq * (p.seq < UNSENT), p.part, p.label, 0, p.text) for p in segments]
    shares = sized.shares(weights)
    return tuple(replace(row, tokens=round(n)) for row, n in zip(rows, shares, strict=True))
