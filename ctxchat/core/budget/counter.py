"""Counts a prompt: exactly if the server can, else from its last report plus an estimate."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from ctxchat.core.budget.calibration import Calibration, initial_calibration
from ctxchat.core.budget.weights import Weight
from ctxchat.core.messages import Value

Method = Literal["server", "encoding", "reported", "estimate"]

_ANCHORS_KEPT = 6
_ANCHOR_REACH = 2048  # pieces; a report older than that says little of the whole


class Count(Value, frozen=True):
    tokens: int  # the best estimate
    at_most: int  # with the margin; this is what the gate judges
    method: Method


class _Anchor(Value, frozen=True):
    """What the provider counted for the prefix that ends at `mark`."""

    mark: bytes
    weight: Weight
    tokens: int


class _Learned(Value, frozen=True):
    calibration: Calibration
    anchors: tuple[_Anchor, ...] = ()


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

    def count(self, weight: Weight, marks: Sequence[bytes]) -> Count:
        known, rest = self._split(weight, marks)
        tokens = known + round(self.estimate(rest))
        margin = math.ceil(self._learned.calibration.margin(rest)) if any(rest) else 0
        method: Method = "encoding" if self._known_encoding else "estimate"
        return Count(tokens, tokens + margin, "reported" if known else method)

    def observe(self, weight: Weight, marks: Sequence[bytes], reported: int) -> None:
        known, rest = self._split(weight, marks)
        calibration = self._learned.calibration
        # Some providers stop counting old reasoning, which says nothing about their tokenizer.
        shed = weight.reasoning and reported - known < calibration.estimate(rest)
        if any(rest) and reported > known and not shed:
            calibration = calibration.taught(rest, reported - known)
        others = [a for a in self._learned.anchors if a.mark != marks[-1]][1 - _ANCHORS_KEPT :]
        self._learned = _Learned(calibration, (*others, _Anchor(marks[-1], weight, reported)))

    def looks_cut(self, weight: Weight, marks: Sequence[bytes], reported: int) -> bool:
        """Whether a report is so low that the server must have dropped part of the prompt."""
        known, rest = self._split(weight, marks)
        # No tokenizer needs much under half of what ours does for ASCII text.
        least = 0.98 * known + 0.5 * max(0, rest.tokens - rest.wide) - weight.reasoning
        return reported + 64 < least

    def _split(self, weight: Weight, marks: Sequence[bytes]) -> tuple[int, Weight]:
        """The reported count of the longest known prefix, and the weight of the rest."""
        by_mark = {anchor.mark: anchor for anchor in self._learned.anchors}
        anchor = next((by_mark[m] for m in reversed(marks[-_ANCHOR_REACH:]) if m in by_mark), None)
        return (anchor.tokens, weight.minus(anchor.weight)) if anchor else (0, weight)
