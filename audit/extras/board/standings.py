"""Ranks models on one measure. A model is behind another only where a paired test says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from audit.analysis.intervals import ALPHA, holm
from audit.analysis.pairs import Pairs
from audit.extras.board.entries import Entry, Measured


@dataclass(frozen=True)
class Standing:
    rank: int  # One more than the number of models that are significantly ahead.
    tied_with: tuple[Entry, ...]


def standings(entries: Sequence[Entry], result_id: str) -> dict[Entry, Standing]:
    """For runs under equal conditions. Holm's correction covers all the pairs of them."""
    ranked = [entry for entry in entries if why_not_ranked(entry, result_id) is None]
    if len(ranked) < 2:
        return {}
    duels = list(combinations(ranked, 2))
    leads, p_values = zip(
        *(_lead(one.measured[result_id], other.measured[result_id]) for one, other in duels),
        strict=True,
    )
    ahead: dict[Entry, list[Entry]] = {entry: [] for entry in ranked}
    tied: dict[Entry, list[Entry]] = {entry: [] for entry in ranked}
    for (one, other), lead, p in zip(duels, leads, holm(p_values), strict=True):
        if p >= ALPHA:
            tied[one].append(other)
            tied[other].append(one)
        elif lead > 0:
            ahead[other].append(one)
        else:
            ahead[one].append(other)
    return {entry: Standing(1 + len(ahead[entry]), tuple(tied[entry])) for entry in ranked}


def why_not_ranked(entry: Entry, result_id: str) -> str | None:
    measured = entry.measured.get(result_id)
    if measured is None or measured.value is None:
        return "not measured"
    metric = measured.metric
    if metric.kind == "aggregate":
        return "not a mean over items, so it has no paired test"
    if metric.higher_is_better is None and not (metric.judged or metric.measure == "text"):
        return "it has no good direction"
    return entry.not_ranked or measured.obstacle


def _lead(one: Measured, other: Measured) -> tuple[float, float]:
    """How far `one` is ahead on the items that both have, and the p-value of that."""
    shared = [item for item in one.items if item.id in other.scores]
    values = np.array([[side.scores[item.id] for item in shared] for side in (other, one)])
    pairs = Pairs(one.metric, shared, values[0], values[1], 0)
    if pairs.estimate is None:
        return 0.0, 1.0
    change = pairs.mean(values[1] - values[0])
    return change if one.metric.higher_is_better else -change, pairs.estimate.p()
