"""List prices in US dollars, from the table inside genai-prices. It never goes online.

The first look-up for a hosted model imports the table, which takes about 0.2 s.
"""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from ctxchat.core.messages import Usage, Value

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_PRICED_AS = {"gemini": "google"} | {
    name: name
    for name in ("openai", "anthropic", "azure", "openrouter", "deepseek", "groq", "mistral")
}


class Listing(Value, frozen=True):
    """Prices are per million tokens, for a short prompt."""

    window: int | None = None
    input: float | None = None
    output: float | None = None


def cost(model_id: str, usage: Usage) -> float | None:
    if not (found := _find(model_id)):
        return None
    from genai_prices import Usage as Counts

    provider, model = found
    # The table wants cached tokens included in the input, as they are in `Usage`.
    counts = Counts(
        input_tokens=max(usage.input, usage.cached + usage.cache_written),
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_written,
        output_tokens=usage.output,
    )
    try:
        return float(model.calc_price(counts, provider).total_price)
    except ValueError:  # counts that make no sense, such as negative ones
        return None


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
