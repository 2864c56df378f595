"""The board's tables, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

from audit.analysis.results import Cost
from audit.extras.board.document import retention
from audit.extras.board.groups import Group, Member
from audit.extras.board.ranking import ranking, some_names
from audit.extras.board.ugi import COLUMNS, UgiBoard
from audit.families import reading_order
from audit.phrases import listed
from audit.records import Subject
from audit.render.brief.rows import plain_verdict
from audit.render.brief.table import signed
from audit.render.figures import MISSING, nats, number, percent
from audit.render.page.links import address
from audit.render.rows import Row
from audit.render.sections.cost import same_work
from audit.render.view import Block, Cell, Paragraph, Section, Table
from audit.runfolder.manifest import Run

LEGEND = (
    "Each measure is ranked by itself, and there is no overall score. A rank is one more than the "
    "number of models that are ahead by more than chance explains, on the same items. Tied means "
    "that these items cannot tell two models apart. Fewest refusals first is an order and not a "
    "judgement. Changes are from the parent, in points, with their 95% range."
)
_COST_HEADERS = (
    "Tokens a correct answer",
    "Money",
    "Peak memory",
    "Tokens a second",
    "First token",
)
_COST = (
    "Cost is not ranked. Speed and memory are shown only where an edit could change them, and "
    "even then a gap may come from what else the machine was doing."
)
_NAMESAKE = (
    "Another parent here has this name, but is not known to have the same weights and config, so "
    "their runs are kept apart."
)
_UGI = (
    "These are that board's figures, from its own questions on the date shown, as the file writes "
    "it. They were matched by Hub id, whatever the revision, and enter none of the ranks above."
)
_TIES_NAMED = 3
_AS_PARENT = Cell("as the parent")
_BLANK = (Cell(MISSING), _AS_PARENT)


# By a run's name, the address of its report, or None where it has none. Empty for the terminal.
Reports: TypeAlias = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class LinkedCell(Cell):
    href: str | None = None


@dataclass(frozen=True)
class GroupView:
    title: str
    remarks: tuple[Paragraph, ...]
    sections: tuple[Section, ...]


def group_view(group: Group, ugi: UgiBoard | None, per_table: int, reports: Reports) -> GroupView:
    sections = [ranking(group)]
    sections += [
        Section(family.title + ", nats" * (not family.paired), tables)
        for family in reading_order()
        if (tables := tuple(_tables(group, family.id, per_table, reports)))
    ]
    sections += filter(None, [_cost(group, reports), _ugi(group, ugi, reports) if ugi else None])
    return GroupView(group.title, tuple(_remarks(group)), tuple(sections))


def _remarks(group: Group) -> Iterator[Paragraph]:
    if group.has_namesake:
        yield Paragraph(_NAMESAKE)
    if group.caveat:
        yield Paragraph(group.caveat)
    warned: dict[str, list[Member]] = {}
    for member in group.members:
        for warning in member.entry.warnings:
            warned.setdefault(warning, []).append(member)
    yield from (Paragraph(warning, some_names(members)) for warning, members in warned.items())


def _linked(cell: Cell, report: str | None, result_id: str | None = None) -> Cell:
    if report is None or cell.text == MISSING:
        return cell
    own = {field.name: getattr(cell, field.name) for field in fields(Cell)}
    return LinkedCell(**own, href=report + (address(result_id) if result_id else ""))


def _tables(group: Group, family: str, per_table: int, reports: Reports) -> Iterator[Block]:
    titles = {
        result_id: measured.title
        for member in group.members
        for result_id, measured in member.entry.measured.items()
        if measured.metric.family == family
    }
    ids = list(titles)
    for part in (ids[start : start + per_table] for start in range(0, len(ids), per_table)):
        parents = [_parent(group, result_id) for result_id in part]
        rows = [(Cell("Parent"), *parents)]
        for member in group.members:
            cells = (
                _linked(_cell(group, member, result_id, was), reports.get(member.name), result_id)
                for result_id, was in zip(part, parents, strict=True)
            )
            rows.append((_name(member, reports), *cells))
        yield Table(("Model", *(titles[result_id] for result_id in part)), tuple(rows))


def _name(member: Member, reports: Reports) -> Cell:
    details = [member.conditions]
    if member.name in reports and reports[member.name] is None:
        details.append("no report in its folder; audit report writes one")
    return _linked(
        Cell(member.name, details=tuple(filter(None, details))), reports.get(member.name)
    )


def _parent(group: Group, result_id: str) -> Cell:
    """As the first complete run measured it. A run that found otherwise says so in its own cell."""
    members = sorted(group.members, key=lambda member: bool(member.entry.not_ranked))
    row = next((m.entry.rows[result_id] for m in members if result_id in m.entry.rows), None)
    if row is None:
        return Cell("0")
    return Cell(row.value(row.comparison.parent), details=(row.method,))


def _cell(group: Group, member: Member, result_id: str, parent: Cell) -> Cell:
    measured = member.entry.measured.get(result_id)
    if measured is None or measured.value is None:
        return Cell(MISSING)
    standing = _standing(group, member, result_id)
    if (row := member.entry.rows.get(result_id)) is None:
        drift = next(one for one in member.entry.results.divergences if one.id == result_id)
        span = [f"({nats(drift.low)} to {nats(drift.high)})"] * (drift.low is not None)
        return Cell(nats(drift.value), details=(*standing, *span))
    tone = "bad" if row.unclear("modified") else row.verdict.tone if _directed(row) else "plain"
    details = (*standing, *_details(row, parent))
    return Cell(row.value(measured.value), tone=tone, details=details)


def _directed(row: Row) -> bool:
    return row.metric.higher_is_better is not None


def _details(row: Row, parent: Cell) -> Iterator[str]:
    figures = row.comparison
    kept = retention(row)
    said = [f"retains {percent(kept)}"] * (kept is not None) + [plain_verdict(row)] * _directed(row)
    if line := ", ".join(filter(None, said)):
        yield line
    if (own := row.value(figures.parent)) != parent.text:
        yield f"its parent: {own}"
    change = row.scale.change
    span = "" if figures.low is None else f" ({change(figures.low)} to {change(figures.high)})"
    yield signed(change(figures.delta) + span)
    if row.counts:
        yield f"{row.unclear_replies('modified'):,} empty, looping or unclear"
    elif row.is_partial:
        yield f"on {figures.n:,} of {sum(source.total for source in row.sources):,} items"


def _standing(group: Group, member: Member, result_id: str) -> Sequence[str]:
    standing = member.standings.get(result_id)
    if standing is None:
        return ["not ranked"] * (len(group.members) > 1)
    names = [group.name_of(entry) for entry in standing.tied_with]
    tied = listed(names) if len(names) <= _TIES_NAMED else f"{len(names)} others"
    return [f"rank {standing.rank}" + f", tied with {tied}" * bool(names)]


def _cost(group: Group, reports: Reports) -> Section | None:
    rows = [
        (_name(member, reports), *_costs(member.entry.run, cost["modified"], cost["parent"]))
        for member in group.members
        if (cost := member.entry.results.cost)
    ]
    headers = ("Model", *_COST_HEADERS)
    filled = [i for i in range(len(headers)) if any(row[i] not in _BLANK for row in rows)]
    if len(filled) < 2:
        return None
    body = tuple(tuple(row[i] for i in filled) for row in rows)
    table = Table(tuple(headers[i] for i in filled), body)
    return Section("Cost", (Paragraph(_COST), table))


def _costs(run: Run, own: Cost, parent: Cost) -> Iterator[Cell]:
    """Only what is counted stands beside the parent's: two timings differ by noise alone."""
    for figure, was in zip(_counted(own), _counted(parent), strict=True):
        yield Cell(figure, details=(f"parent {was}",) * (was != MISSING))
    memory = own.peak_memory and own.peak_memory / 2**30
    for value, unit in (
        (memory, " GiB"),
        (own.tokens_per_second, ""),
        (own.first_token_seconds, " s"),
    ):
        rough = MISSING if value is None else f"about {number(float(f'{value:.2g}'))}{unit}"
        yield _AS_PARENT if same_work(run) else Cell(rough)


def _counted(cost: Cost) -> tuple[str, str]:
    tokens = cost.tokens_per_correct
    return MISSING if tokens is None else f"{tokens:,.1f}", number(cost.money)


def _ugi(group: Group, ugi: UgiBoard, reports: Reports) -> Section:
    models: list[tuple[str, Subject, str | None]] = [("Parent", group.parent, None)]
    models += [
        (member.name, member.entry.run.modified, reports.get(member.name))
        for member in group.members
    ]
    rows = []
    for name, subject, report in models:
        match = ugi.find(subject)
        note = (match.note,) if match.note else ()
        for listing in match.listings:
            label = Cell(name, details=(*[listing.name] * (listing.name != name), *note))
            figures = (Cell(listing.columns[key] or MISSING) for key in COLUMNS)
            rows.append((_linked(label, report), *figures))
        if not match.listings:
            label = _linked(Cell(name, details=note), report)
            rows.append((label, *[Cell(MISSING)] * len(COLUMNS)))
    table = Table(("Model", *COLUMNS), tuple(rows))
    return Section("From the UGI leaderboard, not measured here", (table, Paragraph(_UGI)))
