"""List prices in US dollars, from the table inside genai-prices. It never goes online.

The first look-up for a hosted model imports the table, which takes about 0.2 s.
"""

import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Literal

from ctxchat.core.messages import Usage, Value

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Billed = Literal["input", "cache_read", "cache_write", "output"]

_PRICED_AS = {"gemini": "google"} | {
    name: name
    for name in ("openai", "anthropic", "azure", "openrouter", "deepseek", "groq", "mistral")
}


class Listing(Value, frozen=True):
    """Prices are per million tokens, for a short prompt."""

    window: int | None = None
    input: float | None = None
    output: float | None = None


def billed(usage: Usage) -> dict[Billed, int]:
    """The tokens that are charged at each rate."""
    return {
        "input": max(0, usage.input - usage.cached - usage.cache_written),
        "cache_read": usage.cached,
        "cache_write": usage.cache_written,
        "output": usage.output,
    }


def cost(model_id: str, usage: Usage, at: float = 0) -> dict[Billed, float]:
    """What one request cost at that Unix time, or costs now. Empty if no price is known."""
    if not (found := _find(model_id)):
        return {}
    when = at if 0 < at < time.time() else time.time()
    rates = vars(found[1].get_prices(datetime.fromtimestamp(when, UTC)))

    def rate(kind: Billed) -> float:
        # Where the cache has no rate of its own, its tokens cost what other input does.
        listed = next(
            (r for name in (kind, "input") if (r := rates.get(f"{name}_mtok")) is not None), 0
        )
        passed = [tier.price for tier in getattr(listed, "tiers", ()) if usage.input > tier.start]
        return float(passed[-1] if passed else getattr(listed, "base", listed))

    return {kind: tokens * rate(kind) / 1e6 for kind, tokens in billed(usage).items()}


def listing(model_id: str) -> Listing:
    if not (found := _find(model_id)):
        return Listing()
    _, model = found
    rates = vars(model.get_prices(datetime.now(UTC)))
    input, output = (
        None if rate is None else float(getattr(rate, "base", rate))
        for rate in (rates.get("input_mtok"), rates.get("output_mtok"))
    )
    return Listing(model.context_window, input, output)


def first_step(model_id: str) -> int | None:
    """The size of a prompt above which the model costs more, if there is one."""
    if not (found := _find(model_id)):
        return None
    rates = vars(found[1].get_prices(datetime.now(UTC))).values()
    return min((tier.start for rate in rates for tier in getattr(rate, "tiers", ())), default=None)


@cache
def _find(model_id: str) -> "tuple[Provider, ModelInfo] | None":
    provider, _, name = model_id.partition("/")
    if provider not in _PRICED_AS:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, _PRICED_AS[provider], None)
    except LookupError:
        return None
