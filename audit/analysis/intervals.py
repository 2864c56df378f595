"""Intervals and tests for pass/fail items. Counts may be fractional, as effective counts are."""

import math
from collections.abc import Sequence

from scipy.special import betainc, betaincinv, ndtri

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))

Interval = tuple[float, float]


def wilson(rate: float, n: float) -> Interval:
    centre = rate + Z**2 / (2 * n)
    half = Z * math.sqrt(max(0.0, rate * (1 - rate)) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    return (
        0.0 if rate <= 0 else (centre - half) / scale,
        1.0 if rate >= 1 else (centre + half) / scale,
    )


def clopper_pearson(rate: float, n: float) -> Interval:
    """Wider than Wilson's, whose coverage dips where a sample holds only one or two of a kind."""
    some, others = rate * n, (1 - rate) * n
    return (
        0.0 if rate <= 0 else float(betaincinv(some, others + 1, ALPHA / 2)),
        1.0 if rate >= 1 else float(betaincinv(some + 1, others, 1 - ALPHA / 2)),
    )


def tango(rose: float, fell: float, n: float, alpha: float = ALPHA) -> Interval:
    """Tango's (1998) score interval for (rose − fell) / n. It has width when nothing flips."""
    z = float(ndtri(1 - alpha / 2))
    return _tango_lower(rose, fell, n, z), -_tango_lower(fell, rose, n, z)


def _tango_lower(rose: float, fell: float, n: float, z: float) -> float:
    # Bisection, because the score is 0/0 at an end of the bracket when a count is 0 or n.
    rejected, accepted = -1.0, (rose - fell) / n
    for _ in range(50):
        delta = (rejected + accepted) / 2
        linear = -rose - fell + (2 * n - rose + fell) * delta
        root = math.sqrt(max(0.0, linear**2 + 8 * n * fell * delta * (1 - delta)))
        variance = n * ((root - linear) / (2 * n) + delta * (1 - delta))
        if rose - fell - n * delta > z * math.sqrt(max(0.0, variance)):
            rejected = delta
        else:
            accepted = delta
    return rejected


def mcnemar(rose: float, fell: float) -> float:
    """The two-sided exact p-value. The incomplete beta function is the binomial tail."""
    rarer, commoner = sorted((rose, fell))
    return min(1.0, 2 * float(betainc(commoner, rarer + 1, 0.5))) if commoner > 0 else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = list(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def unseen_share(n: float) -> float:
    """The largest share of items that a sample of `n` could plausibly hold none of."""
    return Z**2 / (n + Z**2)
