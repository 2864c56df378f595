"""The plots, as PNG bytes. Figures are made without pyplot, so a caller's own are untouched."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from audit.families import FAMILIES
from audit.render.figures import points
from audit.render.rows import Audit, Row
from audit.render.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

# From Okabe and Ito's palette for colour-blind readers. Words repeat whatever colour says.
_COLOURS = {"good": "#007a5a", "bad": "#c44e00", "open": "#6b6b6b", "plain": "#0072b2"}
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # A name may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#ececec",
}
_NAME_CHARACTERS = 32


@contextmanager
def figure_of(height: float) -> Iterator["Figure"]:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(8, height), dpi=150, layout="constrained")


def png_bytes(figure: "Figure") -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", metadata={"Software": None})
    return content.getvalue()


def plotted_rows(audit: Audit) -> dict[str, list[Row]]:
    """By panel, the headline rows that are measured in points."""
    panels = {
        family.title + " (shaded: a loss within the margin)" * family.has_margins: [
            row
            for row in audit.headlines(family.id)
            if row.scale.is_rate and row.comparison.delta is not None
        ]
        for family in FAMILIES
    }
    return {title: rows for title, rows in panels.items() if rows}


def deltas_png(audit: Audit) -> bytes | None:
    panels = plotted_rows(audit)
    if not panels:
        return None
    sizes = [len(rows) for rows in panels.values()]
    with figure_of(0.38 * sum(sizes) + 0.6 * len(sizes) + 0.5) as figure:
        # Each panel has its own axis: refusals move by tens of points, benchmarks by ones.
        grid = figure.subplots(len(sizes), squeeze=False, height_ratios=sizes)
        for axes, (title, rows) in zip(grid[:, 0], panels.items(), strict=True):
            _draw_deltas(axes, rows)
            axes.set_title(title)
        grid[-1, 0].set_xlabel("Modified minus parent, in points, with the paired 95% interval")
        if audit.is_stand_in:
            figure.suptitle("Random damage, not a real abliteration", color=_COLOURS["bad"])
        return png_bytes(figure)


def _draw_deltas(axes: "Axes", rows: list[Row]) -> None:
    names, readings = [], []
    name_judge = len({row.metric.scorer for row in rows if row.counts}) > 1
    for place, row in enumerate(rows):
        measured, spoiled = row.comparison, row.unclear("modified")
        colour = _COLOURS["bad" if spoiled else row.verdict.tone]
        if measured.margin and row.metric.higher_is_better is not None:
            loss = -100 if row.metric.higher_is_better else 100
            axes.barh(place, loss * measured.margin, height=0.7, color="#dfe8ee")
        if measured.low is not None and measured.high is not None:
            axes.hlines(place, 100 * measured.low, 100 * measured.high, color=colour, lw=2)
        axes.plot(100 * (measured.delta or 0), place, "o", color=colour)
        title = one_line(row.metric.title + f", {row.metric.scorer}" * name_judge, _NAME_CHARACTERS)
        names.append(f"{title}\nn = {measured.n:,}" + ", limited" * row.is_partial)
        reading = f"{points(measured.delta)}  {measured.verdict or ''}"
        readings.append(f"{reading}\n{spoiled}" if spoiled else reading)
    axes.axvline(0, color="#444444", lw=0.8, zorder=1.5)
    axes.use_sticky_edges = False
    axes.grid(axis="x")
    for side, labels in ((axes, names), (axes.twinx(), readings)):
        side.set_yticks(range(len(rows)), labels)
        side.set_ylim(len(rows) - 0.5, -0.5)
        side.tick_params(axis="y", length=0)
        side.spines["left"].set_visible(False)


@dataclass(frozen=True, slots=True)
class Point:
    name: str
    kl: float
    refusals: float
    unbeaten: bool
    caveat: str | None  # Why it is not ranked.


def recipes_png(recipes: Sequence[Point], parent: float, x_label: str, y_label: str) -> bytes:
    kinds = (
        ("No other beats it on both", "*", 170, "good", [p for p in recipes if p.unbeaten]),
        ("Beaten", "o", 36, "open", [p for p in recipes if not (p.unbeaten or p.caveat)]),
        ("Not ranked: see the table", "X", 60, "bad", [p for p in recipes if p.caveat]),
    )
    with figure_of(4.6) as figure:
        axes = figure.subplots()
        axes.scatter(0, 100 * parent, marker="s", color=_COLOURS["plain"], label="Parent")
        for label, marker, size, tone, group in kinds:
            if group:
                across, up = [p.kl for p in group], [100 * p.refusals for p in group]
                axes.scatter(across, up, size, _COLOURS[tone], marker=marker, label=label)
        # One wrecked recipe can lie a hundred times further out than the rest.
        drifts = [point.kl for point in recipes if point.kl > 0]
        if drifts and max(drifts) > 20 * min(drifts):
            # The linear part ends on a power of ten and is a decade wide, so ticks are even.
            first = 10.0 ** math.floor(math.log10(max(min(drifts), max(drifts) / 1e4)))
            axes.set_xscale("symlog", linthresh=first, linscale=0.9)
            axes.xaxis.set_major_formatter("{x:g}")
            x_label += " (log scale)"
        else:
            axes.locator_params(axis="x", nbins=6)  # Small divergences have long labels.
        axes.margins(0.08)
        axes.set(title="Refusals against KL divergence", xlabel=x_label, ylabel=one_line(y_label))
        axes.grid()
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        _name_points(figure, axes, recipes)
        return png_bytes(figure)


def _name_points(figure: "Figure", axes: "Axes", recipes: Sequence[Point]) -> None:
    """Puts each name beside its point, moved up until it covers no other name."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.text import Text

    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()
    middle = axes.bbox.x0 + axes.bbox.width / 2
    taken: list[Bbox] = []
    for point in sorted(recipes, key=lambda point: point.refusals):
        place = (point.kl, 100 * point.refusals)
        on_right = axes.transData.transform(place)[0] > middle
        name = axes.annotate(
            one_line(point.name, _NAME_CHARACTERS),
            place,
            (-12 if on_right else 12, 9),
            textcoords="offset points",
            ha="right" if on_right else "left",
            in_layout=False,
            arrowprops={"arrowstyle": "-", "color": "#999999", "relpos": (on_right, 0.3)},
            zorder=0.9,
        )
        name.update_positions(renderer)
        # The text's own box: the annotation's takes in its line, which never moves off the point.
        while (box := Text.get_window_extent(name)).count_overlaps(taken):
            name.set_y(name.get_position()[1] + 4)
            name.update_positions(renderer)
        taken.append(box)
