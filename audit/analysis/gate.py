"""Pass, fail or undecided against a policy's limits: by the interval, not the point value."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import computed_field

from audit import catalog
from audit.analysis.checks import (
    Check,
    Outcome,
    bounds,
    check_comparison,
    check_corrected,
    check_divergence,
    no_pass,
    require_sensible,
)
from audit.analysis.divergence import KL_IDS
from audit.analysis.obstacles import margin_of
from audit.analysis.pairs import ScoreTable
from audit.analysis.results import Results
from audit.errors import AuditError, did_you_mean
from audit.families import family_of, reading_order
from audit.phrases import listed, without_controls
from audit.runfolder import RunFolder
from audit.runfolder.manifest import EarlyStop, Limit, Metric, Stored
from audit.settings import Strict

_EXAMPLE = '"kl/first-token" = { max = 0.2 }'


class GateResult(Stored):
    outcome: Outcome
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "undecided": 3}[self.outcome]

    def lines(self) -> list[str]:
        """The result as plain text. Ids come from files, so control characters are dropped."""
        lines = [line for check in self.checks for line in check.lines()]
        lines += [*self.notes, f"Gate: {self.outcome}"]
        return [without_controls(line) for line in lines]


class _Policy(Strict):
    limits: dict[str, Limit] = {}


def read_policy(path: Path) -> dict[str, Limit]:
    return policy_limits(catalog.read_toml(path), path)


def policy_limits(document: Mapping[str, Any], path: Path | str) -> dict[str, Limit]:
    """`path` names the policy in errors."""
    written = document.get("limits", {})
    if not isinstance(written, dict) or any("/" in key for key in document):
        raise AuditError(f"{path}: limits belong in one table. Put a line [limits] above them.")
    for result_id, limit in written.items():
        # Pydantic would read `true` as 1.
        if not isinstance(limit, dict) or any(isinstance(v, bool) for v in limit.values()):
            raise AuditError(
                f"{path}: the limit on {result_id!r} cannot be {limit!r:.80}. "
                f"Write a bound and a number, as in {_EXAMPLE}."
            )
    limits = catalog.validate(_Policy, document, path).limits
    if not limits:
        raise AuditError(f"{path} sets no limit. Under [limits], add a line such as {_EXAMPLE}.")
    try:
        require_sensible(limits)
    except AuditError as error:
        raise AuditError(f"{path}: {error}") from None
    return limits


def default_limits(metrics: Iterable[Metric]) -> dict[str, Limit]:
    """Each headline task may get worse by its margin."""
    return {
        metric.id: (
            Limit(max_drop=margin_of(metric))
            if metric.higher_is_better
            else Limit(max_rise=margin_of(metric))
        )
        for metric in metrics
        if metric.headline and metric.higher_is_better is not None
    }


def apply_gate(
    folder: RunFolder, results: Results, limits: Mapping[str, Limit] | None = None
) -> GateResult:
    """With no `limits`: those that the run stopped early on, or else the suite's margins."""
    run, notes = folder.run, []
    if limits is None and run.early_stop:
        limits = run.early_stop.limits
        notes.append("No policy was given, so the limits are those that the run was started with.")
    elif limits is None:
        limits = default_limits(run.metrics)
        notes.append("No policy was given, so the limits are the suite's margins.")
    require_sensible(limits, run.metrics)
    table = ScoreTable.of(folder)
    checks = tuple(
        check
        for result_id, limit in limits.items()
        for check in _checks(folder, table, results, result_id, limit)
    )
    idle = {source.measure for source in run.sources} - {family_of(one).id for one in limits}
    if unchecked := [family.short_title for family in reading_order() if family.id in idle]:
        names = listed([name if name.isupper() else name.lower() for name in unchecked])
        verb = "were" if len(unchecked) > 1 or names.endswith("s") else "was"
        notes.append(f"With no limit in a policy, {names} {verb} not checked.")
    outcomes = {check.outcome for check in checks}
    return GateResult(
        outcome="fail" if "fail" in outcomes else "pass" if outcomes == {"pass"} else "undecided",
        checks=checks,
        notes=tuple(notes),
    )


def _checks(
    folder: RunFolder, table: ScoreTable, results: Results, result_id: str, limit: Limit
) -> Iterator[Check]:
    metric = next((metric for metric in folder.run.metrics if metric.id == result_id), None)
    comparisons = {row.id: row for row in results.comparisons}
    divergences = {row.id: row for row in results.divergences}
    pairs = table.pairs(metric) if metric else None
    if metric:
        planned = table.planned(metric.measure, metric.sources)
    else:
        planned = table.planned("kl") if result_id in KL_IDS else []
    partial = any(item.id in table.unreached for item in planned)
    is_corrected = result_id in comparisons and comparisons[result_id].corrected
    for bound, value in bounds(limit).items():
        if pairs and is_corrected:
            check = check_corrected(table, pairs, comparisons[result_id], bound, value)
        elif pairs:
            check = check_comparison(table, pairs, bound, value)
        elif result_id in divergences:
            check = check_divergence(divergences[result_id], bound, value)
        else:
            hint = did_you_mean(result_id, [*comparisons, *divergences])
            reason = f"The run did not measure this.{hint}"
            check = Check(id=result_id, bound=bound, limit=value, outcome="fail", reason=reason)
        if folder.run.early_stop and planned:
            barred = no_pass(table, pairs, bound) if pairs else None
            stop = folder.run.early_stop
            if is_corrected:  # The sequential test took the judge's word.
                stop = stop.model_copy(update={"decided": {}})
            check = _allow_for_stopping(check, stop, partial, barred)
        yield check


def _allow_for_stopping(check: Check, stop: EarlyStop, partial: bool, barred: str | None) -> Check:
    same_limit = getattr(stop.limits.get(check.id), check.bound, None) == check.limit
    settled = stop.decided.get(check.id, {}).get(check.bound) if same_limit else None
    if settled == "pass" and barred:
        return check.overruled("undecided", barred)
    if settled and (partial or settled != check.outcome):
        return check.overruled(settled, "The sequential test settled this while the run went on.")
    # A sample that ended because of how it looked is biased, so its interval proves no pass.
    if partial and (check.outcome != "fail" or check.value is None):
        reason = "The run stopped early without settling this. Repeat it with this limit, or whole."
        return check.overruled("undecided", reason)
    return check
