"""Counts a prompt: exactly if the server can, else from its last report plus an estimate."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from ctxchat.core.budget.calibration import Calibration, initial_calibration
from ctxchat.core.budget.weights import Weight
from ctxchat.core.messages import Value

Method = Literal["server", "encoding", "reported", "estimate"]

_REPORTS_KEPT = 6
_REPORT_REACH = 2048  # segments; an older report says little about the whole prompt


class Count(Value, frozen=True):
    """A prompt's size in tokens, and how that was found."""

    tokens: int  # the best estimate
    at_most: int  # with the margin; this is what the gate judges
    method: Method


class _Report(Value, frozen=True):
    """What the provider counted for one prompt, which later prompts may begin with."""

    prefix_hash: bytes = msgspec.field(name="mark")
    weight: Weight
    tokens: int


class _Learned(Value, frozen=True):
    calibration: Calibration
    reports: tuple[_Report, ...] = msgspec.field(default=(), name="anchors")


class TokenCounter:
    """All that one session has learned about one model's way of counting."""

    def __init__(self, saved: str, *, known_encoding: bool) -> None:
        self._known_encoding = known_encoding
        try:
            self._learned = msgspec.json.decode(saved, type=_Learned)
        except msgspec.DecodeError:
            self._learned = _Learned(initial_calibration(known_encoding=known_encoding))

    @property
    def calibration(self) -> Calibration:
        return self._learned.calibration

    def saved(self) -> str:
        return msgspec.json.encode(self._learned).decode()

    def estimate(self, weight: Weight) -> float:
        return self._learned.calibration.estimate(weight)

    def count(self, weight: Weight, prefix_hashes: Sequence[bytes]) -> Count:
        """`prefix_hashes` identify each prefix of the prompt, and the last one all of it."""
        known, rest = self._split(weight, prefix_hashes)
        tokens = known + round(self.estimate(rest))
        margin = math.ceil(self._learned.calibration.margin(rest)) if any(rest) else 0
        method: Method = "encoding" if self._known_encoding else "estimate"
        return Count(tokens, tokens + margin, "reported" if known else method)

    def observe(self, weight: Weight, prefix_hashes: Sequence[bytes], reported: int) -> None:
        """Learns from the count that the provider reported for a prompt."""
        known, rest = self._split(weight, prefix_hashes)
        calibration = self._learned.calibration
        # Some providers stop counting old reasoning, which says nothing about their tokenizer.
        reasoning_uncounted = weight.reasoning and reported - known < calibration.estimate(rest)
        if any(rest) and reported > known and not reasoning_uncounted:
            calibration = calibration.updated(rest, reported - known)
        whole = prefix_hashes[-1]
        others = [r for r in self._learned.reports if r.prefix_hash != whole][1 - _REPORTS_KEPT :]
        self._learned = _Learned(calibration, (*others, _Report(whole, weight, reported)))

    def looks_cut(self, weight: Weight, prefix_hashes: Sequence[bytes], reported: int) -> bool:
        """Whether a report is so low that the server must have dropped part of the prompt."""
        known, rest = self._split(weight, prefix_hashes)
        # For ASCII text, no tokenizer needs much less than half the tokens of the bundled one.
        least = 0.98 * known + 0.5 * max(0, rest.tokens - rest.wide) - weight.reasoning
        return reported + 64 < least

    def _split(self, weight: Weight, prefix_hashes: Sequence[bytes]) -> tuple[int, Weight]:
        """The reported count of the longest known prefix, and the weight of the rest."""
        by_hash = {report.prefix_hash: report for report in self._learned.reports}
        longest_first = reversed(prefix_hashes[-_REPORT_REACH:])
        report = next((by_hash[prefix] for prefix in longest_first if prefix in by_hash), None)
        return (report.tokens, weight.minus(report.weight)) if report else (0, weight)
