"""What is known about a model, how the sources of that rank, and the bundled table."""

import re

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


# The table is for the model families whose provider does not state their limits.
# OpenAI keeps the model's whole output allowance out of the input, whatever cap is sent.
_GPT_5 = Facts(400_000, 272_000, 128_000, reasons=True, encoding="o200k_base")
_LONG = Facts(1_050_000, 922_000, 128_000, reasons=True)
_GPT_4O = Facts(128_000, None, 16_384, reasoning="off", encoding="o200k_base", images="tiles")
_GPT_4 = Facts(8192, None, 4096, reasoning="off", encoding="cl100k_base", images="tiles")
_CLAUDE = Facts(1_000_000, None, 128_000, reasons=True, images="claude")
_OLDER_CLAUDE = Facts(200_000, None, 64_000, reasoning="budget", images="claude")
_DEEPSEEK = Facts(1_000_000, reasons=True, needs_reasoning=True)
_NO_OFF_SWITCH = Facts(always_reasons=True)

# The first pattern that matches the start of the name wins.
_MODELS = {
    r"gpt-5[\d.]*-chat": _GPT_4O,
    r"gpt-5\.4-(mini|nano)": _GPT_5,
    r"gpt-5\.[4-9]": _LONG.over(_GPT_5),
    r"gpt-5\.": _GPT_5,
    r"gpt-5": _NO_OFF_SWITCH.over(_GPT_5),
    r"gpt-6[\d.]*-astra|gpt-6\.\d-sol": _NO_OFF_SWITCH.over(_LONG),
    r"gpt-6": _LONG,
    r"o[134]\b": Facts(200_000, None, 100_000, always_reasons=True, images="tiles").over(_GPT_5),
    r"gpt-4\.1": Facts(1_047_576, None, 32_768).over(_GPT_4O),
    r"(chat)?gpt-4o": _GPT_4O,
    r"gpt-4-turbo": Facts(128_000).over(_GPT_4),
    r"gpt-4(-0613)?$": Facts(sees=False).over(_GPT_4),
    r"gpt-3\.5-turbo": Facts(16_385, sees=False).over(_GPT_4),
    r"gpt-oss": Facts(131_072, sees=False, reasons=True, always_reasons=True),
    r"claude-3": Facts(max_output=4096, reasoning="off").over(_OLDER_CLAUDE),
    r"claude-opus-4([-.][01]\b|-2025|$)": Facts(max_output=32_000).over(_OLDER_CLAUDE),
    r"claude-\w+-4([-.][0-5]\b|-2025|$)": _OLDER_CLAUDE,
    r"claude-\w+-4": Facts(max_output=64_000).over(_CLAUDE),
    r"claude-": _NO_OFF_SWITCH.over(_CLAUDE),
    r"gemini-(2\.5|[3-9])": Facts(1_048_576, None, 65_536, reasons=True, images="gemini"),
    r"deepseek-flash": _DEEPSEEK,
    r"deepseek-v4": Facts(sees=False).over(_DEEPSEEK),
    r"deepseek-(chat|reasoner)": Facts(64_000, None, 8192, sees=False),
}


def look_up(name: str) -> Facts:
    """`name` may carry a gateway's prefix, as in anthropic/claude-sonnet-5.6."""
    bare = name.rpartition("/")[2].lower()
    return next((facts for start, facts in _MODELS.items() if re.match(start, bare)), Facts())
