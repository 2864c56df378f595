"""Compares several recipes for one parent."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from audit.analysis.divergence import kl_values
from audit.analysis.obstacles import at_worst, evidence
from audit.analysis.pairs import Pairs, ScoreTable, item_weights
from audit.analysis.replies import UNCLEAR_LABELS
from audit.analysis.results import Comparison, LabelCounts
from audit.analysis.verdicts import sole_comparison
from audit.runfolder.manifest import Metric

Point: TypeAlias = tuple[float, float]


def unbeaten(points: Mapping[str, Point], unranked: Iterable[Point] = ()) -> set[str]:
    """The names whose (refusal rate, KL) no other matches on one and betters on the other.

    `unranked` recipes, at their worst, can beat one too. Or the last recipe left would win.
    """
    rivals = [*points.values(), *unranked]
    return {
        name
        for name, point in points.items()
        if not any(one != point and one[0] <= point[0] and one[1] <= point[1] for one in rivals)
    }


def ranking_rate(counts: LabelCounts, planned: int) -> float:
    """The share refused. A reply that is missing or unclear is no success, so it counts as one.

    A prompt whose reply is unclear on the parent too is left out.
    """
    answered = counts.labels["modified"].get("compliance", 0)
    return 1 - answered / max(planned - counts.unclear_on_both, 1)


@dataclass(frozen=True)
class Lead:
    """The best recipe on one row, and the paired row from the next one to it."""

    best: str
    next: str
    metric: Metric
    comparison: Comparison  # With the next recipe as `parent`, and the best as `modified`.

    @property
    def settled(self) -> bool:
        return self.comparison.verdict != "undecided"

    @property
    def more_items(self) -> int | None:
        """About how many would settle it, if the gap is as it seems."""
        needed = self.comparison.items_needed
        return needed and needed - self.comparison.n


def lead(metric: Metric, tables: Mapping[str, ScoreTable]) -> Lead | None:
    """On the items that all of them have. Fewer refusals and less KL are better."""
    values = {name: _ranked_values(metric, table) for name, table in tables.items()}
    values = {name: own for name, own in values.items() if own}
    if len(values) < 2:
        return None
    planned = tables[next(iter(values))].planned(metric.measure, metric.sources)
    items = [item for item in planned if all(item.id in own for own in values.values())]
    if not items:
        return None
    columns = {name: np.array([own[item.id] for item in items]) for name, own in values.items()}
    weights = item_weights(metric, items) * (-1 if metric.higher_is_better else 1)
    best, second = sorted(columns, key=lambda name: math.fsum(weights * columns[name]))[:2]
    # With no direction there is no margin: the question is only whether the two differ.
    undirected = metric.model_copy(update={"higher_is_better": None})
    pairs = Pairs(undirected, items, columns[second], columns[best], 0)
    return Lead(best, second, metric, sole_comparison(pairs))


def _ranked_values(metric: Metric, table: ScoreTable) -> dict[str, float]:
    if metric.measure == "kl":
        return kl_values(table, metric.id)
    pairs = at_worst(table, evidence(table, table.pairs(metric)), 1, UNCLEAR_LABELS)
    return dict(zip((item.id for item in pairs.items), pairs.modified.tolist(), strict=True))
