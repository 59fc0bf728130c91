"""When to compress. Everything here is pure: `compressor.py` gathers the facts, and acts."""

from typing import Literal

from ctxchat.core.config.settings import CompressSettings
from ctxchat.core.entries import Compression
from ctxchat.core.messages import Value

# "offline" sets older turns aside without asking a model.
Kind = Literal["auto", "manual", "offline"]
Moment = Literal["before a message", "before a request", "after a reply"]

LEAST_GAIN = 100  # tokens; a summary would take about as many
_LEAST_UNHURRIED_GAIN = 300  # tokens; models overshoot a very low word limit
_LEAST_AUTO_GAIN = 0.1  # of the budget
_REGROWTH = 0.05  # of the budget, before another compression is tried
_EARLIEST = 0.78  # of the trigger, however fast the chat grows
_UNTIMED_SUMMARY = 10.0  # seconds
_FAILURES_TO_OPEN = 3
_TRIAL_EVERY = 300.0  # seconds


class Situation(Value, frozen=True, kw_only=True):
    """All that the decision to compress depends on."""

    moment: Moment
    settings: CompressSettings
    tokens: int  # of the next request, without the large messages that stay whole
    recalled: int  # how many of those are recalled passages
    held: int  # the tokens of those messages
    budget: int  # what the working budget leaves beside them
    fits: bool
    growth: float  # tokens a second
    latest_message: int  # the number of the user's latest message
    last: Compression | None
    running: bool
    paused: bool  # the user cancelled or undid a compression, and has sent nothing since
    serial: bool  # summaries share a server that takes one request at a time
    tried: frozenset[Kind]  # for this request


class Verdict(Value, frozen=True):
    """What becomes of the next request, and which compression starts now."""

    request: Literal["send", "wait", "hold"]
    start: Kind | None = None


def decide(now: Situation) -> Verdict:
    if now.moment == "after a reply":
        return Verdict("send", "auto" if _is_due(now) else None)
    if now.running and (now.serial or not now.fits):
        return Verdict("wait")
    if now.fits:
        # A summary must not take the server from this request, nor miss a message not yet logged.
        may_overlap = now.moment == "before a request" and not now.serial
        return Verdict("send", "auto" if may_overlap and _is_due(now) else None)
    if now.paused:
        return Verdict("hold")
    if now.settings.auto and "auto" not in now.tried:
        return Verdict("wait", "auto")
    if now.settings.offline_fallback and "offline" not in now.tried:
        return Verdict("wait", "offline")
    return Verdict("hold")


def _is_due(now: Situation) -> bool:
    if now.running or now.paused or not now.settings.auto:
        return False
    return _is_full(now) and _is_worth_another(now)


def _is_full(now: Situation) -> bool:
    """The trigger comes earlier if the budget would run out before a summary could finish."""
    timed = now.last.seconds if now.last and now.last.state == "success" else 0
    running_out = now.tokens + now.growth * (timed or _UNTIMED_SUMMARY) > now.budget
    return now.tokens >= now.settings.trigger * now.budget * (_EARLIEST if running_out else 1)


def _is_worth_another(now: Situation) -> bool:
    """A failure is tried again with the next message, and anything else only after growth."""
    last = now.last
    if last is None or (last.budget or last.room) != now.budget:
        return True
    # Recall fills some of the room that a compression has just made, which is no growth.
    refill = now.recalled if now.latest_message == last.seq + 1 else 0
    if now.tokens + now.held - refill >= last.after + _REGROWTH * now.budget:
        return True
    return last.state == "failed" and now.latest_message > last.seq


def least_gain(kind: Kind, tokens: int, budget: int, *, fits: bool) -> float:
    """How many tokens the older turns must free to be worth replacing."""
    if kind == "auto" and fits:
        return max(LEAST_GAIN, _LEAST_AUTO_GAIN * budget)
    return _LEAST_UNHURRIED_GAIN if kind == "manual" and tokens < budget / 2 else LEAST_GAIN


class Breaker(Value, frozen=True):
    """Stops automatic summaries after repeated failures, but for a trial now and then."""

    failures: int = 0
    tried_at: float = 0.0

    @property
    def open(self) -> bool:
        return self.failures >= _FAILURES_TO_OPEN

    def allows(self, now: float) -> bool:
        return not self.open or abs(now - self.tried_at) >= _TRIAL_EVERY

    def tripped(self, now: float) -> "Breaker":
        return Breaker(self.failures + 1, now)


class Growth(Value, frozen=True):
    """How fast the request has been growing, over the last few replies."""

    samples: tuple[tuple[float, int], ...] = ()  # a time, and the request's tokens then
    rate: float = 0.0  # tokens a second

    def after(self, now: float, tokens: int) -> "Growth":
        shrank = self.samples and tokens < self.samples[-1][1]
        samples = (*(() if shrank else self.samples[-4:]), (now, tokens))
        if len(samples) < 3:
            return Growth(samples, self.rate)
        began, tokens_then = samples[0]
        return Growth(samples, (tokens - tokens_then) / max(now - began, 0.001))
