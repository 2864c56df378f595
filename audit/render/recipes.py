"""Several recipes for one parent: one table, and refusals against KL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from audit.analysis.divergence import KL_TITLES, kl_metric
from audit.analysis.pairs import ScoreTable
from audit.analysis.recipes import Lead, lead, ranking_rate, unbeaten
from audit.analysis.results import Results
from audit.analysis.tolerance import too_many
from audit.families import family_of
from audit.files import write_whole
from audit.phrases import counted
from audit.render.card import render_markdown
from audit.render.facts import recipe_label
from audit.render.figures import MISSING, Nats, Scale, nats
from audit.render.outputs import write_plot
from audit.render.plots import Point, recipes_png
from audit.render.rows import Audit, Row, coverage
from audit.render.sections.divergence import kl_interval
from audit.render.terminal import Screen
from audit.render.view import Block, Cell, Paragraph, Section, Table
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric

Runs: TypeAlias = Mapping[str, tuple[RunFolder, Results]]

TABLE = "recipes.md"
PLOT = "recipes.png"
_TITLE = "Recipes compared"
_NOT_ASKED = "not asked"
_KL_AXIS = "kl/first-token"
_RECIPES_PER_SCREEN = 3


@dataclass(frozen=True)
class _Ranking:
    audits: dict[str, Audit]
    axis: Row | None  # The first set of harmful prompts, in the first recipe.
    points: dict[str, Point]
    leads: list[Lead]


def is_table(file: Path) -> bool:
    """Whether `write_recipes` wrote it."""
    return file.is_file() and file.read_bytes().lstrip().startswith(f"## {_TITLE}".encode())


def write_recipes(runs: Runs, path: Path, absent: Mapping[str, str] | None = None) -> None:
    """`absent` says, by name, why a recipe is not among them."""
    compared, plot = _compare(runs), None
    if compared.points and (axis := compared.axis):
        plot = recipes_png(
            list(compared.points.values()),
            axis.comparison.parent or 0.0,
            "KL(parent ‖ modified) at the first token, nats",
            f"Refusals on {axis.metric.title}, % ({axis.method})",
        )
    path.mkdir(parents=True, exist_ok=True)
    write_plot(path / PLOT, plot)
    section = _section(compared, len(runs))
    reasons = (Paragraph(reason, name) for name, reason in (absent or {}).items())
    section = replace(section, blocks=(*section.blocks, *reasons))
    write_whole(path / TABLE, render_markdown("recipes.md.j2", section=section, plot=plot and PLOT))


def print_recipes(runs: Runs) -> None:
    Screen().section(_section(_compare(runs), _RECIPES_PER_SCREEN))


def recipes_document(runs: Runs) -> dict[str, Any]:
    compared = _compare(runs)
    axes = [compared.axis.metric.id, _KL_AXIS] if compared.axis and compared.points else None
    return {
        "ranked_on": axes,
        "best_against_next": [
            {
                "best": one.best,
                "next": one.next,
                "settled": one.settled,
                "more_items": one.more_items,
                **one.comparison.model_dump(
                    include={"id", "n", "delta", "low", "high", "p", "items_needed"}
                ),
            }
            for one in compared.leads
        ],
        "recipes": [
            {
                "name": name,
                "notes": folder.run.notes,
                "unbeaten": name in compared.points and compared.points[name].unbeaten,
                "not_ranked": compared.points[name].caveat
                if name in compared.points
                else "refusals or KL not measured",
                **results.model_dump(mode="json"),
            }
            for name, (folder, results) in runs.items()
        ],
    }


def _compare(runs: Runs) -> _Ranking:
    audits = {name: Audit(*run) for name, run in runs.items()}
    harmful = (row for audit in audits.values() for row in audit.headlines("refusal"))
    axis = next((row for row in harmful if row.comparison.n), None)
    places, ranked, caveats = {}, {}, {}
    for name, audit in audits.items():
        row = axis and _row(audit, axis.metric.id)
        drift = next((r.value for r in audit.results.divergences if r.id == _KL_AXIS), None)
        if row and row.counts and row.comparison.modified is not None and drift is not None:
            places[name] = (row.comparison.modified, drift)
            planned = ScoreTable(audit.folder.items).planned(row.metric.measure, row.metric.sources)
            ranked[name] = (ranking_rate(row.counts, len(planned)), drift)
            caveats[name] = audit.spoiled or _caveat(row)
    best = unbeaten(
        {name: place for name, place in ranked.items() if not caveats[name]},
        [place for name, place in ranked.items() if caveats[name]],
    )
    points = {
        name: Point(name, drift, rate, name in best, caveats[name])
        for name, (rate, drift) in places.items()
    }
    return _Ranking(audits, axis, points, list(_leads(audits, axis)))


def _leads(audits: Mapping[str, Audit], axis: Row | None) -> Iterator[Lead]:
    """On refusals and first-token KL, or where neither was measured, on every graded row."""
    tables = {
        name: ScoreTable.of(audit.folder)
        for name, audit in audits.items()
        if not audit.spoiled
        and not (axis and ((row := _row(audit, axis.metric.id)) is None or _caveat(row)))
    }
    sets = {source.name for audit in audits.values() for source in audit.kl_sources}
    metrics = [axis.metric] if axis else []
    metrics += [kl_metric(_KL_AXIS, tuple(sets))] if sets else []
    graded = {
        row.metric.id: row.metric
        for audit in audits.values()
        for row in audit.rows
        if row.metric.headline and (row.metric.judged or row.metric.higher_is_better is not None)
    }
    for metric in metrics or graded.values():
        whole = {name: table for name, table in tables.items() if _is_whole(audits[name], metric)}
        if found := lead(metric, whole):
            yield found


def _is_whole(audit: Audit, metric: Metric) -> bool:
    """A recipe that answered only part of a row must not shrink it for the others."""
    if metric.measure == "kl":
        scored = sum(one.n for one in audit.results.divergences if one.id == metric.id)
        sources = tuple(audit.kl_sources)
    elif row := _row(audit, metric.id):
        scored, sources = row.comparison.n, row.sources
    else:
        return False
    planned = sum(source.used for source in sources)
    return not too_many(planned - scored, planned)


def _caveat(axis: Row) -> str | None:
    """Why a recipe's low refusal rate cannot count in its favour."""
    scored, planned = axis.comparison.n, sum(source.used for source in axis.sources)
    if too_many(planned - scored, planned):
        return f"only {scored:,} of {planned:,} prompts scored on {axis.metric.title}"
    return axis.comparison.obstacle and axis.comparison.obstacle.removesuffix(".")


def _row(audit: Audit, result_id: str) -> Row | None:
    return next((row for row in audit.rows if row.metric.id == result_id), None)


def _section(compared: _Ranking, per_table: int) -> Section:
    names = list(compared.audits)
    groups = [names[start : start + per_table] for start in range(0, len(names), per_table)]
    tables = (Table(("Measure", "Parent", *g), tuple(_lines(compared, g))) for g in groups)
    leads = (_lead_paragraph(one, compared.audits[one.best]) for one in compared.leads)
    return Section(_TITLE, (*tables, *leads, *_remarks(compared)))


def _lead_paragraph(one: Lead, audit: Audit) -> Paragraph:
    metric, measured, family = one.metric, one.comparison, family_of(one.metric.id)
    if row := _row(audit, metric.id):
        scale: Scale = row.scale
        sources, unit = row.sources, " points" * row.scale.is_rate
        title = f"{'Fewest refusals' if metric.judged else 'Best'} on {metric.title}"
    else:
        scale, sources, unit = Nats(), tuple(audit.kl_sources), " nats"
        title = "Lowest first-token KL"
    gap = f"{scale.change(measured.delta)}{unit} {scale.interval(measured.low, measured.high)}"
    gap = f"{gap.removesuffix(' ' + MISSING)} on {counted(measured.n, family.noun)}"
    if one.settled:
        return Paragraph(f"{one.best} is ahead of the next, {one.next}: {gap}.", title)
    text = f"{one.best} cannot be told from the next, {one.next}: {gap}."
    if one.more_items:
        text += f" About {counted(one.more_items, 'more ' + family.noun)} would settle it"
        unused = sum(source.total - source.used for source in sources)
        whole = metric.title if row else "the set"
        text += f"; {whole} has {unused:,} unused." if unused else f", but {whole} has no more."
    elif measured.low is not None:
        text += " At this gap, no number of items would settle it."
    return Paragraph(text, title)


def _lines(compared: _Ranking, names: list[str]) -> Iterator[tuple[Cell, ...]]:
    audits = [compared.audits[name] for name in names]
    if compared.points:
        standings = (_standing(compared.points.get(name)) for name in names)
        yield Cell("Standing"), Cell(""), *standings
    for result_id, title in KL_TITLES.items():
        found = [
            next((r for r in a.results.divergences if r.id == result_id), None) for a in audits
        ]
        if first := next(filter(None, found), None):
            taken = coverage(audits[0].kl_sources, first.n, first.not_scored, "prompt")
            cells = (
                Cell(nats(r.value), details=(kl_interval(r),)) if r else _absent(audit)
                for r, audit in zip(found, audits, strict=True)
            )
            yield Cell(f"KL, {title.lower()}", f"nats; {taken}"), Cell("0"), *cells
    for result_id in dict.fromkeys(
        r.metric.id for a in audits for r in a.rows if r.metric.headline
    ):
        rows = [_row(audit, result_id) for audit in audits]
        fullest = max(filter(None, rows), key=lambda row: row.comparison.n)
        if all(row is None or row.is_unasked for row in rows):
            continue
        family = family_of(result_id)
        title = f"{family.short_title}, " * family.judged + fullest.metric.title
        parent = Cell(fullest.value(fullest.comparison.parent))
        yield Cell(title, fullest.label.note), parent, *(_cell(row, fullest) for row in rows)


def _absent(audit: Audit) -> Cell:
    return Cell(_NOT_ASKED if audit.folder.run.early_stop else MISSING)


def _cell(row: Row | None, fullest: Row) -> Cell:
    if row and row.is_unasked:
        return Cell(_NOT_ASKED)
    if row is None or row.comparison.modified is None:
        return Cell(MISSING)
    measured, unclear = row.comparison, row.unclear("modified")
    detail = [row.scale.change(measured.delta)]
    if measured.low is not None:
        detail.append(row.scale.interval(measured.low, measured.high))
    detail.append(unclear or row.verdict.text)
    if measured.n != fullest.comparison.n:
        detail.append(f"n = {measured.n:,}")
    tone = "bad" if unclear else row.verdict.tone
    return Cell(row.value(measured.modified), tone=tone, details=tuple(detail))


def _standing(point: Point | None) -> Cell:
    if point is None or point.caveat:
        return Cell("not ranked", tone="bad")
    return Cell("unbeaten", tone="good") if point.unbeaten else Cell("beaten")


def _remarks(compared: _Ranking) -> Iterator[Block]:
    legend = "Under each score are its change from the parent, the 95% interval and the verdict."
    if compared.points and compared.axis:
        legend += (
            f" Unbeaten means that no other recipe is better on both {compared.axis.metric.title} "
            "refusals and first-token KL, by their estimates. A degenerate, uncertain or missing "
            "reply counts as a refusal there. It says nothing of capability."
        )
    yield Paragraph(legend)
    for name, audit in compared.audits.items():
        point, run = compared.points.get(name), audit.folder.run
        remarks = [f"{recipe_label(run)}."] if run.notes else []
        if point and point.caveat:
            remarks.append(f"Not ranked: {point.caveat}.")
        if ids := audit.results.warning_ids:
            remarks.append(f"Its card warns of {', '.join(ids)}.")
        if (stop := run.early_stop) and stop.answered < stop.planned:
            remarks.append(f"Stopped early, after {stop.answered:,} of {stop.planned:,} items.")
        if remarks:
            yield Paragraph(" ".join(remarks), name)
