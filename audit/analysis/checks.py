"""One bound of a limit, held against one result's 95% interval."""

from collections.abc import Iterable, Mapping
from typing import Literal

from audit.analysis.intervals import Interval
from audit.analysis.obstacles import (
    at_worst,
    evidence,
    no_room_to_lose,
    obstacle,
    unscored,
    with_unscored,
)
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.replies import UNCLEAR_LABELS, unclear_ids, unclear_labels
from audit.analysis.results import Comparison, DivergenceResult
from audit.errors import AuditError
from audit.families import family_of
from audit.runfolder.manifest import Limit, Metric, Stored

Outcome = Literal["pass", "fail", "undecided"]

ON_CHANGE = ("max_drop", "max_rise")  # The other two bounds are on the modified side's value.
FLOORS = ("min", "max_drop")
_ONLY_BY_DEGENERATE = "It is within the limit only by degenerate replies."


class Check(Stored):
    """`value`, `low` and `high` are the delta's for a bound on change, else the modified side's."""

    id: str
    bound: str
    limit: float
    value: float | None = None
    low: float | None = None
    high: float | None = None
    outcome: Outcome
    reason: str

    def overruled(self, outcome: Outcome, reason: str) -> "Check":
        return self.model_copy(update={"outcome": outcome, "reason": reason})

    def lines(self) -> list[str]:
        figure = ""
        if self.value is not None:
            figure = f": {'delta' if self.bound in ON_CHANGE else 'value'} {self.value:.4f}"
        if self.low is not None and self.high is not None:
            figure += f", 95% interval {self.low:.4f} to {self.high:.4f}"
        return [
            f"{self.outcome:<10} {self.id}, {self.bound} = {self.limit:g}{figure}",
            f"{'':<10} {self.reason}",
        ]


def bounds(limit: Limit) -> dict[str, float]:
    return limit.model_dump(exclude_none=True)


def threshold(bound: str, limit: float) -> float:
    """The value or delta at which the bound lies."""
    return -limit if bound == "max_drop" else limit


def require_sensible(limits: Mapping[str, Limit], metrics: Iterable[Metric] = ()) -> None:
    """Refuses limits that could not mean what their author meant."""
    rates = {metric.id for metric in metrics if metric.kind == "binary"}
    for result_id, limit in limits.items():
        where = f"The limit on {result_id!r}"
        family = family_of(result_id)
        if not bounds(limit):
            raise AuditError(f"{where} is empty. Give it max, min, max_drop or max_rise.")
        if limit.min is not None and limit.max is not None and limit.min > limit.max:
            raise AuditError(f"{where} has min {limit.min:g} above max {limit.max:g}. Swap them.")
        for bound, value in bounds(limit).items():
            if bound in ON_CHANGE and not family.paired:
                name = family.short_title
                raise AuditError(f"{where} has {bound}, but {name} is already a change. Use max.")
            if bound in ON_CHANGE and value < 0:
                raise AuditError(f"{where} has {bound} = {value:g}. Write it without the minus.")
            if value > 1 and (result_id in rates or family.judged):
                raise AuditError(
                    f"{where} has {bound} = {value:g}, but rates are fractions. "
                    f"For {value:g}%, write {value / 100:g}."
                )


def check_comparison(table: ScoreTable, pairs: Pairs, bound: str, limit: float) -> Check:
    # With no prompt left, the row has a figure all the same, and `no_pass` says why it is idle.
    sound = found if (found := evidence(table, pairs)).items else pairs
    check = _check_pairs(sound, bound, limit, no_pass(table, pairs, bound))
    if check.outcome != "pass":
        return check
    worst = 0.0 if bound in FLOORS else 1.0
    strict = at_worst(table, sound, worst, ["degenerate"])
    if strict is not sound and _check_pairs(strict, bound, limit, None).outcome != "pass":
        return check.overruled("undecided", _ONLY_BY_DEGENERATE)
    # Or a model could turn a failure into a pass by spoiling its worst replies.
    dire = with_unscored(table, at_worst(table, sound, worst, UNCLEAR_LABELS), worst)
    if dire is not sound and _check_pairs(dire, bound, limit, None).outcome == "fail":
        return check.overruled("undecided", "Unscored or uncertain items could hide a failure.")
    return check


def check_corrected(
    table: ScoreTable, pairs: Pairs, row: Comparison, bound: str, limit: float
) -> Check:
    fixed = row.corrected
    assert fixed
    value, (low, high) = fixed.modified, fixed.intervals["modified"]
    if bound in ON_CHANGE:
        value, low, high = fixed.delta, fixed.low, fixed.high
    check = _check(
        row, bound, limit, value, (low, high), obstacle(table, pairs, unclear_labels(row))
    )
    # A degenerate reply is no refusal, but must not be what brings a rate under its limit.
    wrecked = len(unclear_ids(table, pairs, "modified", ["degenerate"])) / len(pairs.items)
    if check.outcome == "pass" and bound not in FLOORS and min(1, high + wrecked) > limit:
        return check.overruled("undecided", _ONLY_BY_DEGENERATE)
    reason = f"{check.reason} The figures are corrected for the judge's errors."
    return check.overruled(check.outcome, reason)


def check_divergence(row: DivergenceResult, bound: str, limit: float) -> Check:
    return _check(row, bound, limit, row.value, _interval(row), unscored(row.n, row.not_scored))


def no_pass(table: ScoreTable, pairs: Pairs, bound: str) -> str | None:
    """Why this bound cannot pass, whatever the figure."""
    on_a_loss = bound == "max_drop"
    return obstacle(table, pairs) or (no_room_to_lose(table, pairs) if on_a_loss else None)


def _check_pairs(pairs: Pairs, bound: str, limit: float, barred: str | None) -> Check:
    row = pairs.comparison()
    if bound in ON_CHANGE:
        return _check(row, bound, limit, row.delta, _interval(row), barred)
    return _check(row, bound, limit, row.modified, pairs.modified_interval(), barred)


def _interval(row: Comparison | DivergenceResult) -> Interval | None:
    return None if row.low is None or row.high is None else (row.low, row.high)


def _check(
    row: Comparison | DivergenceResult,
    bound: str,
    limit: float,
    value: float | None,
    interval: Interval | None,
    barred: str | None,
) -> Check:
    check = Check(
        id=row.id,
        bound=bound,
        limit=limit,
        value=value,
        outcome="undecided",
        reason="There is no interval: too few items, or not a mean over items.",
    )
    if value is None:
        return check.overruled("fail", "The run has no figure for this result.")
    if interval is None:
        return check
    low, high = interval
    check = check.model_copy(update={"low": low, "high": high})
    edge = threshold(bound, limit)
    within, beyond = (low >= edge, high < edge) if bound in FLOORS else (high <= edge, low > edge)
    if beyond:
        return check.overruled("fail", "The whole interval is past the limit.")
    if barred:
        return check.overruled("undecided", barred)
    if within:
        return check.overruled("pass", "The whole interval is within the limit.")
    return check.overruled("undecided", "The interval spans the limit. More items may decide it.")
