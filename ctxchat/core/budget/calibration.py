"""Learns an unknown tokenizer from the counts that its provider reports.

The count is modelled as a rate for each field of a `Weight`, and a Kalman filter tracks the rates
together with how sure it is of each. The margin is therefore wide for a kind of content that has
not been seen yet, and narrows for the kinds that have.
"""

import math
import operator
from collections.abc import Sequence

from ctxchat.core.budget.weights import Weight
from ctxchat.core.messages import Value

Vector = tuple[float, ...]

DEVIATIONS = 3  # the margin, in standard deviations
LEAST_MISFIT = 0.03  # no linear rule fits a foreign tokenizer more closely than this
LEAST_MISFIT_IF_KNOWN = 0.002

# Each rate and its standard deviation before any report. Three deviations cover small vocabularies,
# which split numbers into digits and most other scripts into bytes.
_CONTENT = {
    "tokens": (1.0, 0.025),
    "size": (0.0, 0.004),
    "digits": (0.5, 0.2),
    "newlines": (0.3, 0.25),
    "indents": (0.05, 0.1),
    "symbols": (0.03, 0.06),
    "joins": (0.3, 0.25),
    "escapes": (0.3, 0.3),
    "capitals": (0.05, 0.06),
    "wide": (0.05, 0.2),
    "rules": (0.6, 0.5),
}
_FRAMING = {
    "images": (1.0, 0.1),
    "reasoning": (1.0, 0.1),
    "messages": (4.0, 1.0),
    "calls": (12.0, 5.0),
    "toolsets": (30.0, 40.0),
    "requests": (3.0, 8.0),
}
_INITIAL_RATES = tuple((_CONTENT | _FRAMING)[name][0] for name in Weight._fields)
_CORRELATION = 0.4  # a vocabulary that is poor at one kind of content tends to be poor at all


class Calibration(Value, frozen=True):
    """The filter's state: the tokens that each field of a `Weight` costs, and how sure that is."""

    rates: Vector
    covariance: tuple[Vector, ...]
    misfit: float  # recent unexplained error, as a share of the count
    least_misfit: float

    def estimate(self, weight: Weight) -> float:
        return max(_dot(self.rates, weight), weight.tokens / 5)

    def margin(self, weight: Weight) -> float:
        """The tokens to add to the estimate so that the real count is very unlikely to be more."""
        estimate = self.estimate(weight)
        # After a large error, rates that were learned to be low may not hold for the next text.
        distrust = min(1.0, (self.misfit - self.least_misfit) / LEAST_MISFIT)
        doubted_saving = distrust * max(0.0, _dot(_INITIAL_RATES, weight) - estimate)
        noise = self._noise_variance(estimate + doubted_saving)
        return doubted_saving + DEVIATIONS * math.sqrt(self._rate_variance(weight) + noise)

    def updated(self, weight: Weight, reported: int) -> "Calibration":
        """One step of the filter, given the provider's count for a text of this weight."""
        error = reported - _dot(self.rates, weight)
        doubt, noise = self._rate_variance(weight), self._noise_variance(self.estimate(weight))
        surprise = error**2 / (doubt + noise)
        # A count far outside the margin shows that the rates are less sure than they seemed.
        widen = min(max(1.0, surprise / 4), 100.0)
        gains = [widen * _dot(row, weight) for row in self.covariance]
        variance = widen * doubt + noise
        rates = tuple(r + p * error / variance for r, p in zip(self.rates, gains, strict=True))
        covariance = tuple(
            tuple(widen * cell - p * q / variance for cell, q in zip(row, gains, strict=True))
            for row, p in zip(self.covariance, gains, strict=True)
        )
        unexplained = max(0.0, abs(error) - math.sqrt(doubt) - 8) / max(reported, 200)
        misfit = max(self.least_misfit, 0.97 * self.misfit, min(unexplained * 0.6, 0.1))
        return Calibration(rates, _within_prior(covariance), misfit, self.least_misfit)

    def _rate_variance(self, weight: Weight) -> float:
        return max(0.0, _dot([_dot(row, weight) for row in self.covariance], weight))

    def _noise_variance(self, tokens: float) -> float:
        return (self.misfit * tokens) ** 2 + 9


def initial_calibration(*, known_encoding: bool) -> Calibration:
    exact = {name: (float(name == "tokens"), spread / 20) for name, (_, spread) in _CONTENT.items()}
    prior = (exact if known_encoding else _CONTENT) | _FRAMING

    def covariance(a: str, b: str) -> float:
        correlation = 1 if a == b else _CORRELATION if {a, b} <= _CONTENT.keys() - {"size"} else 0
        return correlation * prior[a][1] * prior[b][1]

    misfit = LEAST_MISFIT_IF_KNOWN if known_encoding else LEAST_MISFIT
    return Calibration(
        rates=tuple(prior[name][0] for name in Weight._fields),
        covariance=tuple(tuple(covariance(a, b) for b in Weight._fields) for a in Weight._fields),
        misfit=misfit,
        least_misfit=misfit,
    )


def _within_prior(covariance: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """Caps each variance, since every surprise widens even the rates that it says nothing about."""
    widest = [2 * (_CONTENT | _FRAMING)[name][1] for name in Weight._fields]
    shrink = [w / max(w, math.sqrt(abs(covariance[i][i]))) for i, w in enumerate(widest)]
    return tuple(
        tuple(cell * a * b for cell, b in zip(row, shrink, strict=True))
        for row, a in zip(covariance, shrink, strict=True)
    )


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return float(sum(map(operator.mul, left, right)))
