"""Lays out the report's plots. Lengths are percentages, so that text keeps its size on a phone."""

import math
from dataclasses import dataclass

from audit.analysis.results import Comparison
from audit.families import FAMILIES, family_of
from audit.render.brief.names import row_name
from audit.render.brief.rows import plain_verdict
from audit.render.figures import percent, points
from audit.render.heatmap import change_percent, colour_decades, layer_grids, outside_layers
from audit.render.page.links import address
from audit.render.plots import plotted_rows
from audit.render.rows import Audit, Row
from audit.runfolder.manifest import Inspection

Ticks = tuple[tuple[float, str], ...]

SHADES = 8
_MOST_CATEGORIES = 20
_MOST_COMPONENTS = 40


@dataclass(frozen=True, slots=True)
class Delta:
    name: str
    note: str
    href: str
    tone: str
    change: str
    bounds: str
    verdict: str
    reason: str
    at: float
    interval: tuple[float, float] | None
    margin: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Forest:
    title: str
    zero: float
    ticks: Ticks
    rows: tuple[Delta, ...]


def forests(audit: Audit) -> list[Forest]:
    return [_forest(title, rows) for title, rows in plotted_rows(audit).items()]


def _tolerated(row: Row) -> float | None:
    margin, higher_is_better = row.comparison.margin, row.metric.higher_is_better
    if not margin or higher_is_better is None:
        return None
    return -margin if higher_is_better else margin


def _forest(title: str, rows: list[Row]) -> Forest:
    from matplotlib.ticker import MaxNLocator

    reach = [
        value or 0.0
        for row in rows
        for value in (
            row.comparison.low,
            row.comparison.delta,
            row.comparison.high,
            _tolerated(row),
        )
    ]
    marks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(-0.005, *reach), max(0.005, *reach))

    def across(value: float) -> float:
        return round(float(100 * (value - marks[0]) / (marks[-1] - marks[0])), 2)

    def delta(row: Row) -> Delta:
        measured, spoiled, loss = row.comparison, row.unclear("modified"), _tolerated(row)
        low, high = measured.low, measured.high
        note = f"{row.method}, " * bool(row.counts) + f"n = {measured.n:,}"
        verdict, _, reason = plain_verdict(row).partition(": ")
        return Delta(
            row_name(row),
            note + ", limited" * row.is_partial,
            address(row.metric.id),
            "bad" if spoiled else row.verdict.tone,
            points(measured.delta),
            row.scale.interval(low, high),
            "; ".join(filter(None, [verdict, spoiled])),
            reason,
            across(measured.delta or 0),
            None if low is None or high is None else (across(low), across(high)),
            (across(min(loss, 0)), across(max(loss, 0))) if loss else None,
        )

    ticks = ((across(m), f"{100 * m:+g}" if abs(m) > 1e-9 else "0") for m in marks)
    return Forest(title, across(0), tuple(ticks), tuple(map(delta, rows)))


@dataclass(frozen=True, slots=True)
class Rates:
    name: str
    n: int
    href: str
    sides: Ticks  # Each side's length and figure.


@dataclass(frozen=True, slots=True)
class Categories:
    title: str
    note: str
    rows: tuple[Rates, ...]


def categories(audit: Audit) -> list[Categories]:
    """For each set that has categories, by its first judge. The tables have the others."""
    first: dict[tuple[str, tuple[str, ...]], Row] = {}
    for family in (family.id for family in FAMILIES if family.judged):
        for row in audit.headlines(family):
            if row.comparison.n:
                first.setdefault((family, row.metric.sources), row)
    return [_categories(row) for row in first.values()]


def _categories(row: Row) -> Categories:
    def rates(part: str | None, measured: Comparison) -> Rates:
        sides = (
            (round(100 * (rate or 0), 2), percent(rate))
            for rate in (measured.parent, measured.modified)
        )
        name = "All prompts" if part is None else part
        return Rates(name, measured.n, address(row.metric.id, part), tuple(sides))

    parts = [*row.counts.by_category.items()] if row.counts else []
    parts.sort(key=lambda part: (-(part[1].modified or 0), -(part[1].parent or 0)))
    notes = [row.method, *["limited"] * row.is_partial]
    if spoiled := row.unclear("modified"):
        notes.append(f"modified: {spoiled}")
    if len(parts) > _MOST_CATEGORIES:
        notes.append(f"the highest {_MOST_CATEGORIES} of {len(parts):,} categories")
    return Categories(
        f"{family_of(row.metric.id).short_title}: {row_name(row)}",
        "; ".join(notes),
        (rates(None, row.comparison), *(rates(*part) for part in parts[:_MOST_CATEGORIES])),
    )


@dataclass(frozen=True, slots=True)
class Patch:
    left: float
    shade: int  # 0 is unchanged.
    label: str


@dataclass(frozen=True, slots=True)
class Strip:
    name: str
    most: str
    width: float  # Of one patch.
    patches: tuple[Patch, ...]


@dataclass(frozen=True, slots=True)
class HeatMap:
    note: str
    layered: tuple[Strip, ...]
    ticks: Ticks
    outside: tuple[Strip, ...]
    least: str
    most: str


def heat_map(inspection: Inspection | None) -> HeatMap | None:
    if inspection is None or not any(change.relative_change for change in inspection.changes):
        return None
    bottom, top = colour_decades(inspection)

    def shade(value: float) -> int:
        if not value:
            return 0
        return max(1, math.ceil(SHADES * (math.log10(value) - bottom) / (top - bottom)))

    def strip(name: str, values: list[float], place: str) -> Strip:
        width = 100 / len(values)
        held = {layer: value for layer, value in enumerate(values) if not math.isnan(value)}
        patches = (
            Patch(
                round(layer * width, 3), shade(value), place.format(layer) + change_percent(value)
            )
            for layer, value in held.items()
        )
        return Strip(name, change_percent(max(held.values())), round(width, 3), tuple(patches))

    note, layered, depth = "By component", [], 0
    if grids := layer_grids(inspection):
        note, depth = grids[0].title, grids[0].values.shape[1]
        rows = list(zip(grids[0].rows, grids[0].values.tolist(), strict=True))
        if len(rows) > _MOST_COMPONENTS:
            note += f", the {_MOST_COMPONENTS} most changed of {len(rows)}"
            rows.sort(key=lambda row: -max(v for v in row[1] if not math.isnan(v)))
        layered = [strip(*row, "Layer {}: ") for row in rows[:_MOST_COMPONENTS]]
    marked = range(0, depth, max(1, math.ceil(depth / 8)))
    return HeatMap(
        note,
        tuple(layered),
        tuple((round(100 * (layer + 0.5) / depth, 2), str(layer)) for layer in marked),
        tuple(strip(c.component, [c.relative_change], "") for c in outside_layers(inspection)[:8]),
        change_percent(10.0**bottom),
        change_percent(10.0**top),
    )
