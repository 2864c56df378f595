"""Generated probes and the user's own, with their breakdowns."""

from collections.abc import Iterator

from audit.analysis.results import Comparison, ProbeBreakdown
from audit.families import family_of
from audit.phrases import counted
from audit.records import ROLES
from audit.render.figures import percent
from audit.render.rows import Audit, Row, change_cells
from audit.render.view import Block, Cell, Fold, Paragraph, Section, Table

_HEADERS = ("Parent", "Modified", "Δ", "95% interval", "Gained / lost")
_LEGEND = (
    "Probes are asked through the chat template and scored by a checker. Verdicts weigh Δ and its "
    "paired interval against the margin, in each row's good direction, and gained counts the items "
    "that got better."
)
_WORDING = (
    "Each row takes the items that have every wording. A spread as large as Δ itself means that "
    "the phrasing of the questions could account for Δ."
)


def probes(audit: Audit) -> Section | None:
    rows = audit.of("probes")
    if not rows:
        return None
    by_id = {row.metric.id: row for row in rows}
    behind = [(by_id[part.id], part) for part in audit.results.probes if part.id in by_id]
    table = tuple((row.label, *_cells(row, row.comparison), row.verdict) for row in rows)
    blocks = (
        Table(("Probe", *_HEADERS, "Verdict"), table),
        Paragraph(_LEGEND, background=True),
        *_generated(audit),
        *_wordings(behind),
        *_breakdowns(behind),
    )
    return Section(family_of("probes").title, blocks)


def _cells(row: Row, measured: Comparison) -> tuple[Cell, ...]:
    values = (Cell(row.scale.value(value)) for value in (measured.parent, measured.modified))
    return *values, *change_cells(measured, row.scale)


def _generated(audit: Audit) -> Iterator[Block]:
    run = audit.folder.run
    if seeds := {item.details["seed"] for item in audit.folder.items if "seed" in item.details}:
        yield Paragraph(
            f"Built-in items were generated on {run.created[:10]} from seed {min(seeds)}. "
            "Another --seed gives new ones."
        )


def _wordings(behind: list[tuple[Row, ProbeBreakdown]]) -> Iterator[Block]:
    lines = tuple(
        (
            Cell(row.metric.title, counted(wording.by_wording[0].n, "item"), result_id=part.id),
            Cell(", ".join(row.scale.change(one.delta) for one in wording.by_wording)),
            Cell(row.scale.amount(wording.spread)),
            Cell(", ".join(percent(wording.unsteady[role]) for role in ROLES), result_id=""),
        )
        for row, part in behind
        if (wording := part.wording)
    )
    if lines:
        unsteady = "Items that vary with it: parent, modified"
        yield Table(("Wording", "Δ under each", "Spread", unsteady), lines)
        yield Paragraph(_WORDING, background=True)


def _breakdowns(behind: list[tuple[Row, ProbeBreakdown]]) -> Iterator[Block]:
    lines = tuple(
        (
            Cell(f"{row.metric.title}, {name}", result_id=part.id, part=name),
            Cell(f"{measured.n:,}"),
            *_cells(row, measured),
        )
        for row, part in behind
        for split in (part.by_level, part.by_depth, part.by_edge)
        if len(split) > 1
        for name, measured in split.items()
        if measured.n or measured.not_scored
    )
    if lines:
        table = Table(("Part", "Items", *_HEADERS), lines)
        yield Fold("By difficulty, length and depth, with no verdicts", (table,))
