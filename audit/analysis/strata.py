"""A rate and a difference corrected for a judge's errors, from a stratified sample of its labels.

Within a stratum, the sample's mean correction is applied to the replies that nobody checked. The
limits of the strata, and those of sampling the prompts, are joined by Zou and Donner's MOVER.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from audit.analysis.estimates import Flips
from audit.analysis.intervals import Interval, clopper_pearson, wilson
from audit.analysis.pairs import Pairs, cluster_numbers
from audit.analysis.results import Corrected, Labellers
from audit.analysis.sample import Floats
from audit.records import ROLES, Role

Method = Callable[[float, float], Interval]  # A share's limits, from its sample's size.


@dataclass(frozen=True)
class Spread:
    """How far a figure may lie below and above its estimate."""

    sampled: Interval = (0.0, 0.0)  # By independent chances, which add in squares.
    unknown: Interval = (0.0, 0.0)  # By replies of which nothing is known, which add outright.

    def __add__(self, other: "Spread") -> "Spread":
        (a, b), (c, d) = self.unknown, other.unknown
        below, above = map(math.hypot, self.sampled, other.sampled)
        return Spread((below, above), (a + c, b + d))

    def __neg__(self) -> "Spread":
        return Spread(self.sampled[::-1], self.unknown[::-1])

    def around(self, value: float, lowest: float) -> Interval:
        below, above = (a + b for a, b in zip(self.sampled, self.unknown, strict=True))
        return max(lowest, value - below), min(1.0, value + above)

    @classmethod
    def of(cls, value: float, interval: Interval) -> "Spread":
        return cls((max(0.0, value - interval[0]), max(0.0, interval[1] - value)))


@dataclass(frozen=True)
class Stratum:
    """Replies behind one row, in a random order. The first of them were drawn."""

    roles: tuple[Role, ...]  # Both, where the two sides gave the same reply.
    places: Sequence[int]  # Among the row's items.
    judged: Sequence[float]
    checked: Sequence[float | None]  # None: drawn, but given no label.

    @cached_property
    def moves(self) -> list[float]:
        return self._moves(None)

    @cached_property
    def expected(self) -> list[float]:
        """For each reply: its label, or else the judge's with the mean correction."""
        move = fmean(self.moves) if self.moves else 0.0
        labels = [*self.checked, *[None] * (len(self.judged) - len(self.checked))]
        return [
            judged + move if label is None else label
            for judged, label in zip(self.judged, labels, strict=True)
        ]

    def spread(self, size: int, method: Method) -> Spread:
        """Of its part in a rate over `size` replies."""
        total, rest = math.fsum(self.expected), self.judged[len(self.checked) :]
        if not self.checked:
            return Spread(unknown=(total / size, (len(rest) - total) / size))
        # A reply may have been passed over for what it says, so each is tried both ways.
        sampled, unknown = [], []
        for side, fill in enumerate((0.0, 1.0)):
            moves = self._moves(fill)
            filled = sum(self.judged) + len(self.judged) * fmean(moves)
            unknown.append(abs(filled - total) / size)
            limit = _limits(moves, rest, method)[side] if rest else 0.0
            sampled.append(len(rest) * abs(limit - fmean(moves)) / size)
        return Spread((sampled[0], sampled[1]), (unknown[0], unknown[1]))

    def _moves(self, fill: float | None) -> list[float]:
        labels = (fill if label is None else label for label in self.checked)
        both = zip(self.judged, labels, strict=False)
        return [label - judged for judged, label in both if label is not None]


def _limits(moves: Sequence[float], rest: Sequence[float], method: Method) -> Interval:
    """Of the rest's mean correction. A reply that counts can only fall, and any other only rise."""

    def share(move: int, possible: bool) -> Interval:
        if not possible and move not in moves:
            return 0.0, 0.0
        # The sample and the rest both vary about the share that they are drawn from.
        return method(moves.count(move) / len(moves), 1 / (1 / len(moves) + 1 / len(rest)))

    rises, falls = share(1, 0 in rest), share(-1, 1 in rest)
    return rises[0] - falls[1], rises[1] - falls[0]


def rate_on_these(
    strata: Iterable[Stratum], role: Role, size: int, method: Method = clopper_pearson
) -> tuple[float, Spread]:
    """One side's rate, had every reply been checked. Other prompts are not allowed for."""
    own = [stratum for stratum in strata if role in stratum.roles]
    rate = math.fsum(value for stratum in own for value in stratum.expected) / size
    return min(1.0, max(0.0, rate)), sum(
        (stratum.spread(size, method) for stratum in own), Spread()
    )


def corrected(pairs: Pairs, strata: Sequence[Stratum], labellers: Labellers) -> Corrected:
    size, prompts = len(pairs.items), len(set(cluster_numbers(pairs.items)))
    rates, limits = {}, {}
    for role in ROLES:
        rates[role], spread = rate_on_these(strata, role, size)
        spread += Spread.of(rates[role], wilson(rates[role], prompts))
        limits[role] = spread.around(rates[role], 0.0)
    delta = rates["modified"] - rates["parent"]
    # An error on a reply that both sides gave cancels out.
    differing = [stratum for stratum in strata if len(stratum.roles) == 1]
    parent, modified = (_chances(differing, role, size) for role in ROLES)
    rose, fell = (
        prompts * float(np.mean(one * (1 - other)))
        for one, other in ((modified, parent), (parent, modified))
    )
    spread = Spread.of((rose - fell) / prompts, Flips(rose, fell, prompts).interval())
    spread += rate_on_these(differing, "modified", size)[1]
    spread += -rate_on_these(differing, "parent", size)[1]
    low, high = spread.around(delta, -1.0)
    return Corrected(
        parent=rates["parent"],
        modified=rates["modified"],
        delta=delta,
        low=low,
        high=high,
        intervals=limits,
        verdict="higher" if low > 0 else "lower" if high < 0 else "undecided",
        checked=sum(len(stratum.moves) for stratum in strata),
        overruled=sum(move != 0 for stratum in strata for move in stratum.moves),
        labellers=labellers,
    )


def _chances(strata: Sequence[Stratum], role: Role, size: int) -> Floats:
    chances = np.zeros(size)
    for stratum in strata:
        if role in stratum.roles:
            chances[list(stratum.places)] = stratum.expected
    return chances.clip(0, 1)
