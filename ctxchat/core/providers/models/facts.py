"""What is known about a model, and how the sources of that rank."""

from msgspec.structs import asdict, replace

from ctxchat.core.budget.limits import Limits, LimitSource
from ctxchat.core.budget.model import Encoding, ImageFormula
from ctxchat.core.config.presets import Reasoning
from ctxchat.core.messages import Value
from ctxchat.core.providers.models.ceilings import least

ASSUMED_WINDOW = 8192


class Facts(Value, frozen=True):
    """What one source says about a model. None means that it does not say."""

    window: int | None = None
    max_input: int | None = None
    max_output: int | None = None
    largest_window: int | None = None  # beyond which the server cuts a setting down in silence
    tools: bool | None = None
    sees: bool | None = None
    reasons: bool | None = None
    always_reasons: bool | None = None
    needs_reasoning: bool | None = None
    reasoning: Reasoning | None = None
    encoding: Encoding | None = None
    images: ImageFormula | None = None

    def over(self, weaker: "Facts") -> "Facts":
        if self.window:  # another source's input limit belongs to its own window
            weaker = replace(weaker, max_input=None)
        return replace(weaker, **{name: v for name, v in asdict(self).items() if v is not None})


class Learned(Value, frozen=True):
    """What a provider's refusals have shown."""

    stated: int | None = None  # the server's own window at the time
    window: int | None = None
    max_input: int | None = None
    max_output: int | None = None
    needs_reasoning: bool = False


class Chosen(Value, frozen=True):
    """The limits in the user's settings."""

    window: int | None = None
    reserve: int | None = None


def rank_limits(learned: Learned, chosen: Chosen, server: Facts, table: Facts) -> Limits:
    known = server.over(table)
    # A setting below the learned limit is a wish for a smaller window, and no mistake.
    wish = chosen.window and learned.window and chosen.window < learned.window
    windows: dict[LimitSource, int | None] = {
        "learned": None if wish else learned.window,
        "setting": chosen.window and min(chosen.window, server.largest_window or chosen.window),
        "server": server.window,
        "table": table.window,
        "assumed": ASSUMED_WINDOW,
    }
    source, window = next((source, window) for source, window in windows.items() if window)
    known_input = known.max_input if window <= (known.window or 0) else None
    reserve = chosen.reserve
    if source == "learned" and reserve and reserve > window // 2:
        reserve = None  # it was chosen for a window that turned out not to exist
    max_input = least(known_input, learned.max_input)
    return Limits(window, source, max_input, least(known.max_output, learned.max_output), reserve)
