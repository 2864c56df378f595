"""A paired delta with its uncertainty, at the run's size or at a multiple of it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from audit.analysis.intervals import ALPHA, Interval, Z, mcnemar, tango, unseen_share
from audit.analysis.sample import Sample

# Two values of a continuous score that differ by less are the same, up to rounding.
SAME_VALUE = 1e-4
# The bootstrap redraws only what it saw. It is trusted alone once this many clusters vary.
_ENOUGH_VARYING = 30
_POWER = 0.8
# Distinct prompts of a group, or chunks of text. A bootstrap of fewer misses too often.
FEWEST_FOR_INTERVAL = 8


def _errors_to_detect(tests: int) -> float:
    """How many standard errors a loss must be to show, usually, as one of `tests` rows."""
    return float(ndtri(1 - ALPHA / (2 * tests)) + ndtri(_POWER))


@dataclass(frozen=True)
class Flips:
    """Pass/fail items, as counts of independent pairs."""

    rose: float
    fell: float
    n: float

    @classmethod
    def of(cls, changes: Sample) -> "Flips":
        """The counts with the sample's mean and variance: its own, if no item is repeated."""
        delta, n = changes.mean, changes.size
        flipped = min(1.0, max(abs(delta), changes.error**2 * n + delta**2))
        return cls(round(n * (flipped + delta) / 2, 6), round(n * (flipped - delta) / 2, 6), n)

    def interval(self, times: float = 1) -> Interval:
        return tango(self.rose * times, self.fell * times, self.n * times)

    def p(self, times: float = 1) -> float:
        return mcnemar(self.rose * times, self.fell * times)

    def detectable_loss(self, tests: int) -> float:
        # A loss adds flips of its own to those that cancel, so it appears on both sides of
        # loss² = k² (cancelling + loss − loss²) / n.
        cancelling = 2 * min(self.rose, self.fell) / self.n
        k = _errors_to_detect(tests) ** 2 / self.n
        return min(1.0, (k + math.sqrt(k**2 + 4 * (1 + k) * k * cancelling)) / (2 * (1 + k)))


@dataclass(frozen=True)
class Shift:
    """A mean of continuous values, with the bootstrap's reach to each side of it."""

    mean: float
    below: float
    above: float
    n: float
    unseen_move: float  # How far an item unlike those seen might lie; 0 once many vary.
    bounds: Interval

    @classmethod
    def of(cls, sample: Sample, scale: float, bounds: Interval) -> "Shift":
        low, high = sample.percentile_interval()
        varying = np.count_nonzero(abs(sample.values - np.median(sample.values)) > SAME_VALUE)
        unseen_move = scale if varying < _ENOUGH_VARYING else 0.0
        mean = sample.mean
        return cls(mean, mean - low, high - mean, sample.size, unseen_move, bounds)

    @classmethod
    def long_tailed(cls, sample: Sample) -> "Shift":
        """A few prompts carry most of a KL, so however many vary, a sample may lack its largest."""
        largest = float(abs(sample.values).max())
        return replace(cls.of(sample, largest, (-math.inf, math.inf)), unseen_move=largest)

    @classmethod
    def of_means(cls, sample: Sample, bounds: Interval) -> "Shift | None":
        """Each value averages many tokens, so an unseen one lies about as far out as those seen."""
        if len(sample.values) < FEWEST_FOR_INTERVAL:
            return None
        farthest = float(abs(sample.values - sample.mean).max())
        return replace(cls.of(sample, farthest, bounds), unseen_move=farthest)

    def interval(self, times: float = 1) -> Interval:
        below, above = self._reach(times)
        return max(self.bounds[0], self.mean - below), min(self.bounds[1], self.mean + above)

    def p(self, times: float = 1) -> float:
        """Read off the interval, so that the two cannot disagree."""
        below, above = self._reach(times)
        towards_zero = below if self.mean > 0 else above
        return float(2 * ndtr(-Z * abs(self.mean) / towards_zero)) if towards_zero else 1.0

    def detectable_loss(self, tests: int) -> float:
        return min(self.bounds[1], _errors_to_detect(tests) * max(self._reach(1)) / Z)

    def _reach(self, times: float) -> tuple[float, float]:
        unseen = self.unseen_move * unseen_share(self.n * times)
        root = math.sqrt(times)
        return math.hypot(self.below / root, unseen), math.hypot(self.above / root, unseen)


Estimate = Flips | Shift
