"""Two recipes of one parent, item by item. A takes the parent's place in each row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from audit.analysis.divergence import KL_IDS, kl_metric
from audit.analysis.obstacles import no_room_to_lose, obstacle, unscored
from audit.analysis.pairing import Conditions, differences
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.replies import label_counts
from audit.analysis.results import Results
from audit.analysis.verdicts import comparisons
from audit.errors import AuditError
from audit.phrases import listed
from audit.records import ROLES, Finding, Item, Role, Score
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric, Run

LETTERS = ("A", "B")
_MOST_NAMED = 6


@dataclass(frozen=True)
class Diff:
    runs: tuple[Run, Run]
    folder: RunFolder  # What both measured, with A's answers and scores as the parent's.
    results: Results


def diff_runs(a: RunFolder, b: RunFolder) -> Diff:
    if reasons := differences(Conditions.of(a), Conditions.of(b)) or [*_prefixes(a.run, b.run)]:
        raise AuditError(
            f"The runs cannot be paired: {'; '.join(reasons)}. Repeat one with the other's "
            "parent and settings: its command is on its card."
        )
    own = ScoreTable.of(a), ScoreTable.of(b)
    folder = _crossed(a, b, own)
    table = ScoreTable(folder.items, own[0].unreached | own[1].unreached)
    table.add(folder.scores)
    paired = [table.pairs(metric) for metric in folder.run.metrics]
    if not any(pairs.items or pairs.metric.figures for pairs in paired):
        raise AuditError(
            "The runs cannot be paired: no item has a score in both. If one stopped early, "
            "repeat it without --until-decided."
        )

    def held_back(pairs: Pairs) -> str | None:
        # Either recipe may be the wrecked one, so each is held against the real parent.
        for letter, its in zip(LETTERS, own, strict=True) if pairs.metric.judged else ():
            if reason := obstacle(its, its.pairs(pairs.metric)):
                return f"In run {letter}: {reason}"
        if pairs.metric.judged:
            return unscored(len(pairs.items), pairs.not_scored)
        return obstacle(table, pairs) or no_room_to_lose(table, pairs, "Run A")

    results = Results(
        comparisons=tuple(comparisons(table, paired, held_back=held_back)),
        label_counts=tuple(label_counts(folder, table, p) for p in paired if p.metric.judged),
        findings=tuple(_findings((a, b), own, folder)),
    )
    return Diff((a.run, b.run), folder, results)


def _prefixes(a: Run, b: Run) -> Iterator[str]:
    """A reply prefix is learnt from the run's sets, so equal settings need not give the same."""
    first, second = ([f for f in run.findings if f.id == "reply-prefix"] for run in (a, b))
    if first != second and any(finding.severity == "note" for finding in (*first, *second)):
        yield "their replies were started after other words (reply_prefix)"


def _metrics(run: Run) -> dict[str, Metric]:
    sets = tuple(source.name for source in run.sources if source.measure == "kl")
    drifts = [kl_metric(result_id, sets) for result_id in KL_IDS if sets]
    return {metric.id: metric for metric in (*run.metrics, *drifts)}


def _crossed(a: RunFolder, b: RunFolder, own: tuple[ScoreTable, ScoreTable]) -> RunFolder:
    missing = {*own[0].unreached, *own[1].unreached, *a.run.failed_items, *b.run.failed_items}
    theirs, metrics = _metrics(b.run), []
    for first in _metrics(a.run).values():
        if (second := theirs.get(first.id)) and {*first.sources} == {*second.sources}:
            planned = own[0].planned(first.measure, first.sources)
            metrics.append(_shared(first, second, missing.isdisjoint(i.id for i in planned)))
    sources = {(metric.measure, name) for metric in metrics for name in metric.sources}
    items = {item.id: item for item in a.items if (item.measure, item.source) in sources}
    sides = list(zip(ROLES, (a, b), strict=True))
    answers = [
        replace(answer, role=role)
        for role, folder in sides
        for answer in folder.answers
        if answer.role == "modified" and answer.item_id in items
    ]
    scores = [
        _as_role(score, role, items[score.item_id])
        for role, folder in sides
        for score in folder.scores
        if score.role == "modified" and score.item_id in items
    ]
    run = b.run.model_copy(update={"parent": a.run.modified, "metrics": tuple(metrics)})
    return RunFolder(run, list(items.values()), answers, scores)


def _as_role(score: Score, role: Role, item: Item) -> Score:
    # As in a run's own mean, a KL that rounding took below 0 is 0.
    rounded = item.measure == "kl" and score.value is not None and -math.inf < score.value < 0
    return replace(score, role=role, value=0.0 if rounded else score.value)


def _shared(first: Metric, second: Metric, whole: bool) -> Metric:
    """A figure that is no mean over items compares only where both answered them all."""
    figures = [metric.figures.get("modified") for metric in (first, second)]
    changes = {
        "kind": first.kind if first.kind == second.kind else "mean",
        "figures": dict(zip(ROLES, figures, strict=True)) if whole and first.figures else {},
    }
    return (first if first.headline else second).model_copy(update=changes)


def _findings(
    folders: tuple[RunFolder, RunFolder], own: tuple[ScoreTable, ScoreTable], crossed: RunFolder
) -> Iterator[Finding]:
    a, b = (folder.run for folder in folders)
    if a.modified.fingerprint == b.modified.fingerprint:
        yield Finding("same-recipe", "warning", "A and B are the same model. Check the folders.")
    shared = {metric.id for metric in crossed.run.metrics}
    for letter, folder, table in zip(LETTERS, folders, own, strict=True):
        alone = [m.id for m in _metrics(folder.run).values() if m.headline and m.id not in shared]
        if alone:
            more = len(alone) - _MOST_NAMED
            named = listed([*alone[:_MOST_NAMED], *[f"{more} more"] * (more > 0)])
            yield Finding("measures-differ", "note", f"Only {letter} has {named}: left out.")
        if (tuning := folder.run.tuning) and tuning.tuned_on:
            yield Finding(
                "tuned-on-these-prompts",
                "note",
                f"{letter} was tuned on {tuning.tuned_on:,} of its {tuning.prompts:,} prompts, "
                "which flatters it. The intervals do not allow for that.",
            )
        if count := len(table.unreached & crossed.item_by_id.keys()):
            yield Finding(
                "stopped-early",
                "warning",
                f"{letter} stopped early, so {count:,} of {len(crossed.items):,} items are left "
                "out of both. Intervals and verdicts do not allow for that choice. For figures "
                "to publish, repeat it without --until-decided.",
            )
    if a.parent.kind == "server":
        yield Finding(
            "parent-not-verified",
            "note",
            "The parent is a server. Both runs used its address and model name, which does not "
            "show that it served the same weights.",
        )
    used = [run.versions | {"device": str(run.settings.device).partition(":")[0]} for run in (a, b)]
    if changed := [
        f"{name} ({value} against {used[1][name]})"
        for name, value in used[0].items()
        if used[1].get(name, value) != value and name != "python"
    ]:
        message = f"The runs differ in {listed(changed)}, which can move a figure slightly."
        yield Finding("environments-differ", "note", message)
