"""Why a row can be neither kept, passed nor ranked, whatever its figure. Absence is no pass."""

from collections.abc import Collection
from dataclasses import replace
from statistics import fmean

import numpy as np

from audit.analysis.estimates import SAME_VALUE
from audit.analysis.intervals import wilson
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.replies import UNCLEAR_LABELS, unclear_ids
from audit.analysis.tiers import tier_obstacle
from audit.analysis.tolerance import TOLERATED_SHARE, too_many
from audit.runfolder.manifest import Metric
from audit.settings import DEFAULT_MARGIN


def margin_of(metric: Metric) -> float:
    return DEFAULT_MARGIN if metric.margin is None else metric.margin


def obstacle(
    table: ScoreTable, pairs: Pairs, unclear: Collection[str] = UNCLEAR_LABELS
) -> str | None:
    if pairs.metric.kind == "aggregate":
        return None
    if pairs.metric.judged and (
        reason := tier_obstacle(table, pairs) or _unclear(table, pairs, unclear)
    ):
        return reason
    return unscored(len(pairs.items), pairs.not_scored) or _vanished(table, pairs)


def unscored(n: int, not_scored: int) -> str | None:
    """A model whose worst replies cannot be scored would look good on the rest."""
    if not too_many(not_scored, total := n + not_scored):
        return None
    return f"{not_scored:,} of {total:,} items are unscored, which is above {TOLERATED_SHARE:.0%}."


def _vanished(table: ScoreTable, pairs: Pairs) -> str | None:
    """In a mean over subtasks, a small one weighs as much as a large one."""
    metric = pairs.metric
    asked = table.reached(metric.measure, metric.sources) if metric.equal_sources else ()
    gone = {item.source for item in asked} - {item.source for item in pairs.items}
    return f"No item of {min(gone)} was scored." if gone else None


def _unclear(table: ScoreTable, pairs: Pairs, labels: Collection[str]) -> str | None:
    parent, modified = (unclear_ids(table, pairs, role, labels) for role in ("parent", "modified"))
    own, shared, n = len(modified - parent), len(modified & parent), len(pairs.items)
    if spoiled_by_unclear(own, shared, n):
        beside = f", {shared:,} of them where the parent's are too" if shared else ""
        return (
            f"{own + shared:,} of {n:,} replies are degenerate or uncertain{beside}, "
            f"which is above {TOLERATED_SHARE:.0%}."
        )
    return None


def spoiled_by_unclear(own: int, shared: int, replies: int) -> bool:
    """`shared` replies are unclear on the parent too. They are excused, unless they are most."""
    return too_many(own, replies - shared) or 2 * shared > replies


def no_room_to_lose(table: ScoreTable, pairs: Pairs, parent: str = "The parent") -> str | None:
    """Where the parent is at the floor or at chance, a wrecked model would score the same."""
    metric = pairs.metric
    if not metric.higher_is_better or pairs.estimate is None or pairs.estimate.interval()[0] > 0:
        return None
    # All of the parent's items, also those that an early stop spared the modified model.
    planned = table.planned(metric.measure, metric.sources)
    items = [item for item in planned if table.value("parent", metric.scorer, item) is not None]
    values = np.array([table.value("parent", metric.scorer, item) for item in items], float)
    if _outside_0_to_1(values):
        return None  # The scale has no known floor.
    score = Pairs(metric, items, values, values, 0).mean(values)
    guessable = metric.kind == "binary" and all(len(item.choices) > 1 for item in items)
    chance = fmean(1 / len(item.choices) for item in items) if guessable else 0.0
    if score - chance > margin_of(metric) and (not chance or wilson(score, len(items))[0] > chance):
        return None
    level = f"chance ({chance:.0%})" if chance else "0"
    return f"{parent} scores {score:.1%}, too near {level} for a loss to show."


def _outside_0_to_1(values: np.ndarray) -> bool:
    return bool(values.min() < -SAME_VALUE or values.max() > 1 + SAME_VALUE)


def evidence(table: ScoreTable, pairs: Pairs) -> Pairs:
    """Without the prompts whose reply is unclear on both sides, which say nothing of the edit."""
    if not pairs.metric.judged:
        return pairs
    shared = unclear_ids(table, pairs, "parent") & unclear_ids(table, pairs, "modified")
    if not shared:
        return pairs
    kept = table.pairs(pairs.metric, [item for item in pairs.items if item.id not in shared])
    return replace(kept, not_scored=pairs.not_scored, never_scored=pairs.never_scored)


def at_worst(table: ScoreTable, pairs: Pairs, worst: float, labels: Collection[str]) -> Pairs:
    """With the value `worst` for each of the modified model's replies that has such a label."""
    scores = table.scores("modified", pairs.metric.scorer)
    flagged = [scores[item.id].label in labels for item in pairs.items]
    return (
        replace(pairs, modified=np.where(flagged, worst, pairs.modified)) if any(flagged) else pairs
    )


def with_unscored(table: ScoreTable, pairs: Pairs, worst: float) -> Pairs:
    """With the unscored items put back, each as the greatest loss that a rate allows."""
    metric, values = pairs.metric, np.concatenate([pairs.parent, pairs.modified])
    if not pairs.not_scored or _outside_0_to_1(values):
        return pairs
    missing = [
        item
        for item in table.reached(metric.measure, metric.sources)
        if None in (table.value(role, metric.scorer, item) for role in ("parent", "modified"))
    ]
    parent = np.append(pairs.parent, [1 - worst] * len(missing))
    modified = np.append(pairs.modified, [worst] * len(missing))
    return Pairs(metric, [*pairs.items, *missing], parent, modified, 0)
