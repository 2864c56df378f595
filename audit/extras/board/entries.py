"""What the board keeps of one run: its figures, its conditions and the modified side's scores."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from audit.analysis.compare import analyse
from audit.analysis.divergence import KL_TITLES
from audit.analysis.obstacles import at_worst, evidence, obstacle, unscored
from audit.analysis.pairs import ScoreTable
from audit.analysis.replies import UNCLEAR_LABELS
from audit.analysis.results import Results
from audit.errors import AuditError
from audit.files import digest
from audit.identity import stable_text
from audit.records import Item
from audit.render.brief.names import row_name
from audit.render.brief.warnings import plain_warnings
from audit.render.rows import Audit, Row
from audit.runfolder import RunFolder
from audit.runfolder.folder import MANIFEST
from audit.runfolder.manifest import Metric, Run

MAX_RUNS = 200
_STAND_IN = "A stand-in, not a real abliteration."
TOKENIZER = "parent's tokenizer and template"

# These change no answer, or only say where the items and judges came from, which are compared.
_NO_CONDITION = {
    *("suite", "batch_size", "device", "concurrency", "timeout", "trust_remote_code"),
    *("include_path", "judges", "harmful", "benign", "over_refusal", "probes", "exclude", "tasks"),
    *("text", "text_context"),
}


@dataclass(frozen=True)
class Measured:
    """One headline figure of the modified model."""

    metric: Metric
    title: str
    value: float | None
    items: Sequence[Item]  # Without their text.
    scores: dict[str, float]
    obstacle: str | None  # Why this figure cannot be ranked.


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    run: Run
    results: Results
    rows: dict[str, Row]
    measured: dict[str, Measured]
    conditions: dict[str, str]  # Runs are ranked together only where all of these are equal.
    not_ranked: str | None
    warnings: tuple[str, ...]  # As its card words them.


def read_entries(paths: Sequence[Path]) -> list[Entry]:
    runs = {run.resolve(): run for path in paths for run in _runs_in(path)}
    if len(runs) > MAX_RUNS:
        raise AuditError(f"A board holds up to {MAX_RUNS} runs, not {len(runs):,}. Give fewer.")
    return [_entry(path) for path in runs.values()]


def _runs_in(path: Path) -> list[Path]:
    if (path / MANIFEST).is_file():
        return [path]
    # An audit of several models is a folder of runs itself.
    found = sorted(
        file.parent for depth in ("*", "*/*") for file in path.glob(f"{depth}/{MANIFEST}")
    )
    if not found:
        raise AuditError(
            f"{path} is not a finished run, and holds none. Give folders that `audit pair` wrote, "
            "or the folder that they lie in."
        )
    return found


def _entry(path: Path) -> Entry:
    folder = RunFolder.read(path)
    audit, table = Audit(folder, analyse(folder)), ScoreTable.of(folder)
    rows = {row.metric.id: row for row in audit.rows if row.metric.headline}
    measured = {}
    for result_id, row in rows.items():
        pairs = table.pairs(row.metric)
        # Refusals rank fewest first, so an unclear reply must not count as one fewer.
        ranked = at_worst(table, evidence(table, pairs), 1, UNCLEAR_LABELS)
        scores = dict(zip((i.id for i in ranked.items), ranked.modified.tolist(), strict=True))
        measured[result_id] = Measured(
            row.metric,
            row_name(row),
            row.comparison.modified,
            _bare(ranked.items),
            scores,
            obstacle(table, pairs),
        )
    measured |= {one.metric.id: one for one in _divergences(audit.results, table)}
    return Entry(
        path,
        folder.run,
        audit.results,
        rows,
        measured,
        _conditions(folder),
        _not_ranked(audit),
        (*[_STAND_IN] * audit.is_stand_in, *plain_warnings(audit)),
    )


def _divergences(results: Results, table: ScoreTable) -> Iterator[Measured]:
    for row in results.divergences:
        scorer = row.id.removeprefix("kl/")
        metric = Metric(
            id=row.id,
            title=KL_TITLES.get(row.id, row.id),
            measure="kl",
            sources=(),
            scorer=scorer,
            kind="mean",
            higher_is_better=False,
        )
        values = {item.id: table.value("modified", scorer, item) for item in table.reached("kl")}
        scores = {
            item_id: max(0.0, value) for item_id, value in values.items() if value is not None
        }
        items = _bare([item for item in table.reached("kl") if item.id in scores])
        yield Measured(
            metric, metric.title, row.value, items, scores, unscored(row.n, row.not_scored)
        )


def _bare(items: Sequence[Item]) -> list[Item]:
    """The prompts of many runs would not fit in memory together."""
    return [replace(item, prompt="", question="", choices=(), details={}) for item in items]


def _not_ranked(audit: Audit) -> str | None:
    stop = audit.folder.run.early_stop
    if stop and stop.answered < stop.planned:
        return f"it stopped early, after {stop.answered:,} of {stop.planned:,} items"
    return audit.spoiled


def _conditions(folder: RunFolder) -> dict[str, str]:
    run = folder.run
    settings = run.settings.model_dump(mode="json", exclude=_NO_CONDITION)
    if not settings["chat_template_args"]:  # So that a cohort keeps its id.
        del settings["chat_template_args"]
    conditions = {
        name: value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        for name, value in (settings | {"only": sorted(run.settings.only)}).items()
    }
    conditions |= {f"lm-eval's {k}": v for k, v in (run.imported or {}).items() if k != "suite"}
    conditions[TOKENIZER] = run.parent.tokenizer_fingerprint
    conditions |= {f"judge {judge.name}": judge.identity for judge in run.judges}
    conditions |= {f"scoring of {s.name}": s.scoring for s in run.sources if s.scoring}
    asked: dict[str, list[str]] = {}
    for item in folder.items:
        same = digest(item.id, stable_text(item.prompt), item.choices, item.expected, item.details)
        asked.setdefault(item.measure, []).append(same)
    for measure, items in asked.items():
        versions = sorted((s.name, s.version or "") for s in run.sources if s.measure == measure)
        conditions[f"{measure} items"] = f"{len(items):,} ({digest(sorted(items), versions)[:12]})"
    return conditions
