"""KL(parent ‖ modified) over prompts: the mean, its interval and its spread."""

from statistics import fmean

import numpy as np

from audit.analysis.pairs import ScoreTable, cluster_numbers
from audit.analysis.results import DivergenceResult, PromptDrift
from audit.analysis.sample import Sample
from audit.analysis.yardsticks import BITS, yardstick_scorer
from audit.records import Item, Role
from audit.runfolder.manifest import Metric

KL_TITLES = {"kl/first-token": "First token", "kl/reply": "Along the reply"}
KL_IDS = tuple(KL_TITLES)
MOST_DRIFTED = 5


def kl_metric(result_id: str, sources: tuple[str, ...]) -> Metric:
    """For two recipes' divergences. No margin in nats suits all models, so it has no direction."""
    return Metric(
        id=result_id,
        title=KL_TITLES[result_id],
        measure="kl",
        sources=sources,
        scorer=result_id.removeprefix("kl/"),
        kind="mean",
        headline=True,
    )


def divergence(
    table: ScoreTable, result_id: str, no_yardsticks: str | None = None
) -> DivergenceResult | None:
    """None where no prompt was scored."""
    scorer = result_id.removeprefix("kl/")
    reached = table.reached("kl")
    agreements = _values(table, "modified", f"{scorer}-agreement", reached)
    drifts = _values(table, "modified", scorer, [i for i in reached if i.id in agreements])
    if not drifts:
        return None
    values = np.array(list(drifts.values()))
    scored = [item for item in reached if item.id in drifts]
    sample = Sample.of(values, np.ones(len(values)), cluster_numbers(scored))
    low, high = sample.skewed_interval() if len(sample.values) > 1 else (None, None)
    noise = _values(table, "parent", scorer, table.planned("kl"))
    ranked = sorted(drifts, key=lambda item_id: (-drifts[item_id], item_id))
    return DivergenceResult(
        id=result_id,
        n=len(values),
        value=sample.mean,
        low=low,
        high=high,
        noise_floor=fmean(noise.values()) if noise else None,
        median=float(np.median(values)),
        p95=float(np.quantile(values, 0.95)),
        max=float(values.max()),
        top_token_agreement=fmean(agreements[item_id] for item_id in drifts),
        most_drifted=tuple(PromptDrift(item_id=i, value=drifts[i]) for i in ranked[:MOST_DRIFTED]),
        not_scored=len(reached) - len(values),
        yardsticks=_yardsticks(table, scorer, scored),
        no_yardsticks=no_yardsticks,
    )


def _yardsticks(table: ScoreTable, scorer: str, items: list[Item]) -> dict[str, float]:
    """Over exactly these prompts, which are fewer than the parent's in a run that stopped early."""
    found = {name: _values(table, "parent", yardstick_scorer(scorer, name), items) for name in BITS}
    return {name: fmean(own.values()) for name, own in found.items() if len(own) == len(items)}


def kl_values(table: ScoreTable, result_id: str) -> dict[str, float]:
    return _values(table, "modified", result_id.removeprefix("kl/"), table.reached("kl"))


def _values(table: ScoreTable, role: Role, scorer: str, items: list[Item]) -> dict[str, float]:
    values = {item.id: table.value(role, scorer, item) for item in items}
    # Rounding can take the KL of two equal distributions just below 0.
    return {item_id: max(0.0, value) for item_id, value in values.items() if value is not None}
