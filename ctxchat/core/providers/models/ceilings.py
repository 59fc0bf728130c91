"""The limits that a plan, a balance or a gateway puts on one request, learned from refusals.

They are no facts about the model: an upgrade or a payment lifts them. So they are kept only in
memory, and are forgotten after a while.
"""

import re
import time
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ctxchat.core.budget.limits import Limits
from ctxchat.core.messages import Value
from ctxchat.core.providers.faults import NUMBER, PER_MINUTE, Fault, any_of, first_number, number

Kind = Literal["total", "input", "output", "bytes", "images"]

# Below these, a request is of no use, so the refusal is reported instead.
_LEAST: dict[Kind, int] = {"total": 512, "input": 512, "output": 64, "bytes": 8192, "images": 1}
_KEPT_SECONDS = 3600
_OUTPUT_KEPT_SECONDS = 600  # A lower cap costs the user most, and trying afresh costs nothing.
_WORDS: dict[Kind, str] = {
    "total": "{:,} tokens in one request and its reply",
    "input": "{:,} tokens in one request",
    "output": "{:,} tokens in one reply",
    "bytes": "{:,} bytes in one request",
    "images": "{:,} images in one request",
}

_INPUT_QUOTA = any_of(
    rf"InputTokens\w*PerMinute(?:(?!quotaId).){{0,300}}?quotaValue\W+{NUMBER}",
    rf"{NUMBER} input tokens per minute",
    rf"input_token_count, limit: {NUMBER}",
)
_INPUT_LIMIT = any_of(rf"Prompt tokens limit exceeded: \d+ > {NUMBER}|Max size: {NUMBER} tokens")
_OUTPUT_QUOTA = any_of(rf"{NUMBER} output tokens per minute")
_AFFORDABLE = any_of(rf"can only afford {NUMBER}")
_IMAGES = any_of(
    rf"(?:up to|at most|more than) {NUMBER} image",
    rf"too many images.{{0,40}}> {NUMBER}",
    rf"number of images\D{{0,60}}{NUMBER}",
)
_TOO_MANY_BYTES = any_of(
    r"request_too_large|(payload|entity|body) (is )?too large",
    r"(payload|body|request|total image) size (is .{0,30})?exceeds",
)
_BYTES = any_of(rf"(?:limit|max)\w*\D{{0,30}}{NUMBER}(?:\.\d+)? ?(bytes|KB|KiB|MB|MiB)")
_UNITS = {"b": 1, "k": 1000, "m": 1_000_000}


class Size(Value, frozen=True):
    """A refused request, by each measure that can have a ceiling."""

    input: int
    output: int
    bytes: int
    images: int

    @property
    def total(self) -> int:
        return self.input + self.output


class Lowered(Value, frozen=True):
    """A ceiling that a refusal has just set."""

    kind: Kind
    most: int
    is_news: bool  # there was none of its kind, or one far above

    @property
    def bounds_the_cap(self) -> bool:
        return self.kind in ("total", "output")

    @property
    def words(self) -> str:
        amount = _WORDS[self.kind].format(self.most).replace(" 1 images", " 1 image")
        return f"Keeping to {amount} for now."


class Ceilings:
    """The ceilings in force for one model."""

    def __init__(self) -> None:
        self._known: dict[Kind, tuple[int, float]] = {}  # each with the time when it lapses

    def learn(self, fault: Fault, refused: Size) -> Lowered | None:
        """A new ceiling is always below the refused request, so that trying again makes sense."""
        for kind, most in _stated(fault, refused):
            if _LEAST[kind] <= most < getattr(refused, kind):
                before = self._in_force().get(kind)
                kept = _OUTPUT_KEPT_SECONDS if kind == "output" else _KEPT_SECONDS
                self._known = self._known | {kind: (most, time.monotonic() + kept)}
                return Lowered(kind, most, is_news=not before or most < before // 2)
        return None

    def over(self, limits: Limits) -> Limits:
        if not (known := self._in_force()):
            return limits
        largest_cap = known.get("output")
        if (total := known.get("total", limits.window)) < limits.window:
            # The cap is charged to the minute's allowance, so a large one would mean waiting.
            largest_cap = least(largest_cap, total // 3)
            limits = replace(limits, window=total, source="plan")
        return replace(
            limits,
            max_input=least(limits.max_input, known.get("input")),
            max_output=least(limits.max_output, largest_cap),
            max_bytes=known.get("bytes"),
            max_images=known.get("images"),
        )

    def _in_force(self) -> dict[Kind, int]:
        now = time.monotonic()
        return {kind: most for kind, (most, lapses) in self._known.items() if now < lapses}


def least(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def _stated(fault: Fault, refused: Size) -> Iterator[tuple[Kind, int]]:
    """The ceilings that the refusal may mean. A quota that is only used up for now is none."""
    message = fault.message
    if (figures := PER_MINUTE.search(message)) and not re.search("per day|TPD", message):
        limit, requested = number(figures[1]), number(figures[2])
        kind: Kind = "total"
        if side := re.search("(in|out)put tokens per min", message):
            kind = "input" if side[1] == "in" else "output"
        if requested > limit:
            # If we thought that it fitted, the provider counts more than we do.
            ours = getattr(refused, kind)
            yield kind, limit if ours > limit else ours * limit * 19 // (requested * 20)
    elif affordable := first_number(_AFFORDABLE, message):
        yield "output", affordable * 9 // 10  # The balance falls with every reply.
    elif most := first_number(_INPUT_LIMIT, message):
        yield "input", min(most, refused.input) * 9 // 10
    elif quota := first_number(_INPUT_QUOTA, fault.text):
        if not fault.spent:
            yield "input", quota * 9 // 10
    elif quota := first_number(_OUTPUT_QUOTA, message):
        yield "output", quota
    elif most := first_number(_IMAGES, message):
        yield "images", most
    elif not fault.overflow and (fault.status == 413 or _TOO_MANY_BYTES.search(fault.text)):
        stated = _BYTES.search(message)
        most = number(stated[1]) * _UNITS[stated[2][0].lower()] if stated else refused.bytes
        yield "bytes", most * 19 // 20 if most < refused.bytes else refused.bytes * 2 // 3
