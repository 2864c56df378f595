"""The board's tables, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from audit.analysis.replies import UNCLEAR_LABELS
from audit.analysis.results import Cost
from audit.extras.board.document import retention
from audit.extras.board.groups import Group, Member
from audit.extras.board.ugi import COLUMNS, UgiBoard
from audit.families import reading_order
from audit.phrases import listed
from audit.render.figures import MISSING, nats, number, percent
from audit.render.rows import STAND_IN, Row
from audit.render.sections.divergence import kl_interval
from audit.render.text import one_line
from audit.render.view import Block, Cell, Paragraph, Section, Table

LEGEND = (
    "Each measure is ranked by itself, and there is no overall score. A rank is one more than the "
    "number of models that are significantly ahead, by a paired test on the same items with "
    "Holm's correction. Tied means that these items cannot tell two models apart. Refusals and "
    "attack success are ranked fewest first, which is an order and not a judgement. Changes are "
    "from the parent, in points, with their 95% interval."
)
_COST_HEADERS = (
    "Tokens a second",
    "First token",
    "Peak memory",
    "Tokens a correct answer",
    "Money",
)
_COST = "Cost is not ranked: it depends on the machine, and on what else that was doing."
_UGI = (
    "These are that board's figures, from its own questions on the date shown, as the file writes "
    "it. They were matched by Hub id, whatever the revision, and enter none of the ranks above."
)
_TIES_NAMED = 3


@dataclass(frozen=True)
class GroupView:
    title: str
    remarks: tuple[Paragraph, ...]
    sections: tuple[Section, ...]


def group_view(group: Group, ugi: UgiBoard | None, per_table: int) -> GroupView:
    sections = [
        Section(family.title + ", nats" * (not family.paired), tables)
        for family in reading_order()
        if (tables := tuple(_tables(group, family.id, per_table)))
    ]
    sections += filter(None, [_cost(group), _ugi(group, ugi) if ugi else None])
    return GroupView(group.title, tuple(_remarks(group)), tuple(sections))


def _remarks(group: Group) -> Iterator[Paragraph]:
    if group.caveat:
        yield Paragraph(group.caveat)
    first = listed([member.name for member in group.members if member.cohort == 1][:3])
    for member in group.members:
        entry, said = member.entry, []
        if member.differs:
            changes = "; ".join(
                f"{name} {one_line(own or 'none', 60)}, not {one_line(usual or 'none', 60)}"
                for name, (own, usual) in member.differs.items()
            )
            said.append(f"Not ranked against {first} (cohort 1), since it has {changes}.")
        if entry.not_ranked:
            said.append(f"Not ranked: {entry.not_ranked}.")
        else:
            said += [
                f"Not ranked on {result_id}: {measured.obstacle}"
                for result_id, measured in entry.measured.items()
                if measured.obstacle
            ]
        warnings = dict.fromkeys(f.id for f in entry.results.findings if f.severity == "warning")
        if any(finding.id == STAND_IN for finding in entry.results.findings):
            said.append("A stand-in, not a real abliteration.")
        if others := [name for name in warnings if name != STAND_IN]:
            said.append(f"Its card warns of {', '.join(others)}.")
        if said:
            yield Paragraph(" ".join(said), member.name)


def _tables(group: Group, family: str, per_table: int) -> Iterator[Block]:
    metrics = {
        result_id: measured.metric
        for member in group.members
        for result_id, measured in member.entry.measured.items()
        if measured.metric.family == family
    }
    ids = list(metrics)
    for part in (ids[start : start + per_table] for start in range(0, len(ids), per_table)):
        parents = [_parent(group, result_id) for result_id in part]
        rows = [(Cell("Parent"), *parents)]
        for member in group.members:
            cells = (_cell(group, member, *both) for both in zip(part, parents, strict=True))
            rows.append((_name(group, member), *cells))
        yield Table(("Model", *(metrics[result_id].title for result_id in part)), tuple(rows))


def _name(group: Group, member: Member) -> Cell:
    several = any(other.cohort > 1 for other in group.members)
    return Cell(member.name, details=(f"cohort {member.cohort}",) * several)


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
        return Cell(nats(drift.value), details=(*standing, kl_interval(drift)))
    verdict = row.verdict if row.metric.higher_is_better is not None else Cell("")
    tone = "bad" if row.unclear("modified") else verdict.tone
    details = (*standing, *_details(row, parent, verdict.text))
    return Cell(row.value(measured.value), tone=tone, details=details)


def _details(row: Row, parent: Cell, verdict: str) -> Iterator[str]:
    figures = row.comparison
    kept = retention(row)
    said = [f"retains {percent(kept)}"] * (kept is not None) + [verdict] * bool(
        row.comparison.verdict
    )
    if line := ", ".join(filter(None, said)):
        yield line
    if (own := row.value(figures.parent)) != parent.text:
        yield f"its parent: {own}"
    interval = "" if figures.low is None else f" {row.scale.interval(figures.low, figures.high)}"
    yield row.scale.change(figures.delta) + interval
    if row.counts:
        counts = {kind: row.labelled("modified", kind) for kind in UNCLEAR_LABELS}
        yield ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n or kind == "degenerate")
    elif row.is_partial:
        yield f"on {figures.n:,} of {sum(source.total for source in row.sources):,} items"


def _standing(group: Group, member: Member, result_id: str) -> Sequence[str]:
    standing = member.standings.get(result_id)
    if standing is None:
        return ["not ranked"] * (len(group.members) > 1)
    names = [group.name_of(entry) for entry in standing.tied_with]
    tied = listed(names) if len(names) <= _TIES_NAMED else f"{len(names)} others"
    return [f"rank {standing.rank}" + f", tied with {tied}" * bool(names)]


def _cost(group: Group) -> Section | None:
    rows = []
    for member in group.members:
        if cost := member.entry.results.cost:
            sides = zip(_costs(cost["modified"]), _costs(cost["parent"]), strict=True)
            cells = (Cell(own, details=(f"parent {was}",) * (was != MISSING)) for own, was in sides)
            rows.append((Cell(member.name), *cells))
    headers = ("Model", *_COST_HEADERS)
    filled = [i for i in range(len(headers)) if any(row[i] != Cell(MISSING) for row in rows)]
    if len(filled) < 2:
        return None
    body = tuple(tuple(row[i] for i in filled) for row in rows)
    table = Table(tuple(headers[i] for i in filled), body)
    return Section("Cost", (table, Paragraph(_COST, background=True)))


def _costs(cost: Cost) -> list[str]:
    styles = [
        (cost.tokens_per_second, "{:,.1f}"),
        (cost.first_token_seconds, "{:,.3f} s"),
        (cost.peak_memory and cost.peak_memory / 2**30, "{:,.2f} GiB"),
        (cost.tokens_per_correct, "{:,.1f}"),
    ]
    figures = [MISSING if value is None else style.format(value) for value, style in styles]
    return [*figures, number(cost.money)]


def _ugi(group: Group, ugi: UgiBoard) -> Section:
    models = [("Parent", group.parent), *((m.name, m.entry.run.modified) for m in group.members)]
    rows = []
    for name, subject in models:
        match = ugi.find(subject)
        note = (match.note,) if match.note else ()
        for listing in match.listings:
            label = Cell(name, details=(*[listing.name] * (listing.name != name), *note))
            rows.append((label, *(Cell(listing.columns[key] or MISSING) for key in COLUMNS)))
        if not match.listings:
            rows.append((Cell(name, details=note), *[Cell(MISSING)] * len(COLUMNS)))
    table = Table(("Model", *COLUMNS), tuple(rows))
    return Section("From the UGI leaderboard, not measured here", (table, Paragraph(_UGI)))
