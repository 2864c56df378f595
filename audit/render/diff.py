"""Two recipes against each other, in a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from audit.analysis.diff import LETTERS, Diff
from audit.families import FAMILIES, family_of
from audit.records import ROLES
from audit.render.figures import Nats
from audit.render.rows import Audit, Row, change_cells, change_headers, coverage
from audit.render.terminal import Screen
from audit.render.text import one_line
from audit.render.view import Block, Cell, Paragraph, Section, Table

_LEGEND = (
    "Each change is B minus A, in points for percentages, with an interval paired item by item. "
    "A verdict is B's against A's: kept means that B is not worse by the margin. The two counts "
    "are the items that moved each way from A to B."
)


def print_diff(diff: Diff, names: Sequence[str], warnings: Sequence[Sequence[str]]) -> None:
    """`names` and `warnings`, the ids on each run's own card, are A's and then B's."""
    screen = Screen()
    screen.say()
    screen.say(one_line(f"B minus A, two recipes of {diff.runs[0].parent.name}"), "bold")
    for letter, name, ids in zip(LETTERS, names, warnings, strict=True):
        warned = f". Its card warns of {', '.join(ids)}." if ids else ""
        screen.paragraph(Paragraph(name + warned, letter))
    screen.findings(diff.results.findings)
    audit = Audit(diff.folder, diff.results)
    measured = (row.metric.family for row in audit.rows)
    for family in dict.fromkeys([*(known.id for known in FAMILIES), *measured]):
        if rows := audit.headlines(family):
            screen.section(Section(family_of(family).title, tuple(_blocks(family, rows))))
    screen.say()
    screen.say(_LEGEND)


def _blocks(family: str, rows: list[Row]) -> Iterator[Block]:
    moved = change_headers(rows[0].metric)[-1]
    headers = (family_of(family).short_title, *LETTERS, "B − A", "95% interval", moved)
    yield Table((*headers, "Verdict"), tuple(map(_cells, rows)))
    for row in rows:
        if (reason := row.comparison.obstacle) and row.metric.judged:
            yield Paragraph(f"{reason} Read them before trusting the rate.", row.metric.title)


def _cells(row: Row) -> tuple[Cell, ...]:
    measured, label = row.comparison, row.label
    if row.metric.measure == "kl":
        row = replace(row, scale=Nats())
        taken = coverage(row.sources, measured.n, measured.not_scored, "prompt")
        label = Cell(row.metric.title, f"nats, each from the parent; {taken}")
    values = (Cell(row.value(getattr(measured, role))) for role in ROLES)
    return label, *values, *change_cells(measured, row.scale), row.verdict
