"""Verdicts for the headline rows. Those that ask one question share Holm's correction."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from audit.analysis.estimates import Estimate
from audit.analysis.intervals import ALPHA, Interval, holm
from audit.analysis.obstacles import margin_of, no_room_to_lose, obstacle, unscored
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.results import Comparison, Verdict
from audit.runfolder.manifest import Metric

MOST_ITEMS = 10_000_000  # Past this, no number of items is suggested.


def comparisons(
    table: ScoreTable,
    paired: Sequence[Pairs],
    *,
    first_rules: bool = False,
    held_back: Callable[[Pairs], str | None] | None = None,
) -> list[Comparison]:
    """`first_rules` are the first release's, by which its bundles are verified.

    `held_back` gives a row's obstacle, where its first side is not the parent.
    """
    rows = [pairs.comparison() for pairs in paired]
    questions: dict[object, dict[int, float]] = defaultdict(dict)
    for index, (row, pairs) in enumerate(zip(rows, paired, strict=True)):
        if pairs.metric.headline and row.p is not None:
            questions[None if first_rules else _question(pairs.metric)][index] = row.p
    adjusted = {
        index: (p, len(tests))
        for tests in questions.values()
        for index, p in zip(tests, holm(list(tests.values())), strict=True)
    }
    for index, pairs in enumerate(paired):
        if pairs.metric.headline:
            row = _with_verdict(rows[index], pairs, *adjusted.get(index, (None, 0)))
            if held_back:
                row = _held_back(row, held_back(pairs))
            elif not first_rules:
                row = _held_back(row, obstacle(table, pairs) or no_room_to_lose(table, pairs))
            elif pairs.metric.measure == "probes":
                row = _held_back(row, unscored(len(pairs.items), pairs.not_scored))
            rows[index] = row
    return rows


def sole_comparison(pairs: Pairs) -> Comparison:
    """A row that is a question of its own, with its verdict."""
    row = pairs.comparison()
    return _with_verdict(row, pairs, row.p, 1)


def _question(metric: Metric) -> tuple[str, str | None]:
    """Another judge, or another measure, is no further chance for a task to look damaged."""
    return metric.family, metric.scorer if metric.judged else None


def _held_back(row: Comparison, reason: str | None) -> Comparison:
    """Bad news stands. Good news needs the evidence to be whole."""
    if reason is None:
        return row
    withheld = row.verdict in ("improved", "kept", "undecided")
    changes = {"verdict": "undecided", "items_needed": None} if withheld else {}
    return row.model_copy(update={"obstacle": reason, **changes})


def verdict(metric: Metric, delta: float, interval: Interval, p_adjusted: float) -> Verdict:
    significant = p_adjusted < ALPHA
    if metric.higher_is_better is None:
        return ("higher" if delta > 0 else "lower") if significant else "undecided"
    gain, worst = (delta, interval[0]) if metric.higher_is_better else (-delta, -interval[1])
    if significant and gain > 0:
        return "improved"
    if worst > -margin_of(metric):
        return "kept"
    if significant:
        return "damaged" if gain < -margin_of(metric) else "small-loss"
    return "undecided"


def _with_verdict(
    row: Comparison, pairs: Pairs, p_adjusted: float | None, tests: int
) -> Comparison:
    metric, estimate = pairs.metric, pairs.estimate
    directed = metric.higher_is_better is not None
    row = row.model_copy(
        update={"verdict": "undecided", "margin": margin_of(metric) if directed else None}
    )
    if estimate is None or row.delta is None or p_adjusted is None:
        return row
    found = verdict(metric, row.delta, estimate.interval(), p_adjusted)
    undecided = found == "undecided"
    needed = _items_needed(metric, estimate, row.delta, row.n, tests) if undecided else None
    return row.model_copy(
        update={
            "p_adjusted": p_adjusted,
            "verdict": found,
            "items_needed": needed,
            "detectable_loss": estimate.detectable_loss(tests) if directed else None,
        }
    )


def _items_needed(
    metric: Metric, estimate: Estimate, delta: float, n: int, tests: int
) -> int | None:
    """The first size, in steps of a tenth, at which the same rates would give a verdict."""
    size = n
    while (size := _two_figures_up(size * 1.1)) <= MOST_ITEMS:
        times = size / n
        interval = (delta, delta) if metric.higher_is_better is None else estimate.interval(times)
        if verdict(metric, delta, interval, estimate.p(times) * tests) != "undecided":
            return size
    return None


def _two_figures_up(number: float) -> int:
    step = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return math.ceil(number / step) * step
