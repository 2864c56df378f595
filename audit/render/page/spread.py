"""The spread of KL over prompts, as histograms on one log axis."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from audit.analysis.divergence import KL_TITLES
from audit.analysis.results import DivergenceResult
from audit.phrases import counted
from audit.render.figures import nats
from audit.render.page.links import address

_MOST_DECADES = 6
_TINY = 1e-30


@dataclass(frozen=True, slots=True)
class Bins:
    """Between two powers of ten. The first bin also takes all that lies below it, such as 0."""

    bottom: int
    top: int
    edges: tuple[float, ...]

    @classmethod
    def around(cls, values: Sequence[float]) -> "Bins":
        powers = [math.floor(math.log10(value)) for value in values if value > _TINY] or [-4]
        top = max(powers) + 1
        bottom = min(top - 2, max(min(powers), top - _MOST_DECADES))
        steps = 24 // (top - bottom)
        count = steps * (top - bottom)
        edges = (10 ** (bottom + step / steps) for step in range(count + 1))
        return cls(bottom, top, tuple(edges))

    @property
    def names(self) -> list[str]:
        spans = pairwise((0, *self.edges[1:]))
        return [f"{low:.3g} to {high:.3g} nats" for low, high in spans]

    def place(self, value: float | None) -> int:
        return bisect_right(self.edges[1:-1], value or 0)

    def across(self, value: float) -> float:
        power = math.log10(max(value, self.edges[0]))
        return round(100 * (power - self.bottom) / (self.top - self.bottom), 2)


@dataclass(frozen=True, slots=True)
class Column:
    left: float  # All lengths are percentages of the plot.
    width: float
    height: float
    label: str
    href: str


@dataclass(frozen=True, slots=True)
class Histogram:
    title: str
    reading: str
    href: str
    tallest: str
    columns: tuple[Column, ...]
    mean: float
    ticks: tuple[tuple[float, str], ...]


def histogram(result: DivergenceResult, values: Sequence[float], bins: Bins) -> Histogram:
    counts, names = Counter(map(bins.place, values)), bins.names
    tallest, width = max(counts.values(), default=0), 100 / len(names)
    columns = (
        Column(
            round(place * width, 2),
            round(width, 2),
            round(max(2, 100 * count / tallest), 2),
            f"{names[place]}: {counted(count, 'prompt')}",
            address(result.id, names[place]),
        )
        for place, count in sorted(counts.items())
    )
    ticks = (
        (bins.across(10.0**power), "≤" * (power == bins.bottom) + f"{10.0**power:g}")
        for power in range(bins.bottom, bins.top + 1)
    )
    return Histogram(
        KL_TITLES.get(result.id, result.id),
        f"mean {nats(result.value)}, median {nats(result.median)}, most {nats(result.max)}",
        address(result.id),
        f"tallest bar: {tallest:,} of {counted(result.n, 'prompt')}",
        tuple(columns),
        bins.across(result.value),
        tuple(ticks),
    )
