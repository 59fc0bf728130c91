"""When to compress unasked: the fill, the rate of growth, and the breaker."""

from collections import deque

import msgspec

from ctxchat.core.entries import Compression
from ctxchat.core.messages import Value

FAILURES_TO_OPEN = 3
TRIAL_EVERY = 300.0  # seconds
REGROWTH = 0.05  # of the room, before another compression is tried
EARLIEST = 0.78  # of the trigger, however fast the chat grows
UNTIMED_SUMMARY = 10.0  # seconds


class Breaker(Value, frozen=True):
    failures: int = 0
    tried_at: float = 0.0

    def saved(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def open(self) -> bool:
        return self.failures >= FAILURES_TO_OPEN

    def allows(self, now: float) -> bool:
        return not self.open or abs(now - self.tried_at) >= TRIAL_EVERY

    def tripped(self, now: float) -> "Breaker":
        return Breaker(self.failures + 1, now)


class Growth:
    """How fast the request has been growing, over the last few replies."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=5)
        self._rate = 0.0

    def note(self, now: float, tokens: int) -> None:
        if self._samples and tokens < self._samples[-1][1]:
            self._samples.clear()
        self._samples.append((now, tokens))
        if len(self._samples) >= 3:
            began, tokens_then = self._samples[0]
            self._rate = (tokens - tokens_then) / max(now - began, 0.001)

    def over(self, seconds: float) -> float:
        return self._rate * seconds


def due(tokens: int, room: int, trigger: float, growth_during_a_summary: float) -> bool:
    running_out = tokens + growth_during_a_summary > room
    return tokens >= trigger * room * (EARLIEST if running_out else 1)


def worth_another(last: Compression | None, tokens: int, room: int, latest_message: int) -> bool:
    """A failure is tried again with the next message; anything else only after real growth."""
    if last is None or last.room != room or tokens >= last.after + REGROWTH * room:
        return True
    return last.state == "failed" and latest_message > last.seq
