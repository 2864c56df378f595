"""Opens a parent's part of the board: the order on each measure, or why there is none."""

from collections.abc import Iterator, Sequence

from audit.extras.board.entries import Measured
from audit.extras.board.groups import Group, Member
from audit.extras.board.standings import why_not_ranked
from audit.families import family_of, reading_order
from audit.phrases import listed
from audit.render.view import Block, Cell, Paragraph, Section, Table

_NAMED = 5


def ranking(group: Group) -> Section:
    cohorts, blocks = group.cohorts, list[Block]()
    for members in cohorts:
        if any(member.standings for member in members):
            way = f"with {members[0].conditions}" if members[0].conditions else "alike"
            among = f" among the runs measured {way}" * (len(cohorts) > 1)
            blocks.append(Table(("Measure", f"Rank{among}"), tuple(_orders(members)), prose=True))
    if not blocks:
        blocks.append(Paragraph(_why_nothing(group), "Nothing is ranked"))
    if len(cohorts) > 1:
        blocks += _cohorts(cohorts)
    blocks += _left_out(group)
    return Section("Ranking", tuple(blocks))


def some_names(members: Sequence[Member]) -> str:
    names = [member.name for member in members]
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED} more"]
    return listed(names)


def _orders(members: Sequence[Member]) -> Iterator[tuple[Cell, Cell]]:
    measures = {key: one for member in members for key, one in member.entry.measured.items()}
    families = [family.id for family in reading_order()]
    for one in (one for name in families for one in measures.values() if one.metric.family == name):
        metric = one.metric
        first = "highest" if metric.higher_is_better else "fewest" if metric.judged else "lowest"
        ranked = [member for member in members if metric.id in member.standings]
        if ranked:
            yield Cell(_title(one), details=(f"{first} first",)), _order(ranked, metric.id)
        else:
            reasons = [why_not_ranked(member.entry, metric.id) for member in members]
            why = reasons[0] if len(set(reasons)) == 1 else "fewer than two runs qualify"
            yield Cell(_title(one)), Cell(f"Not ranked: {why}")


def _title(measured: Measured) -> str:
    metric = measured.metric
    judge = f", {metric.scorer} judge" * metric.judged
    return f"{family_of(metric.id).short_title}: {measured.title}{judge}"


def _order(ranked: Sequence[Member], result_id: str) -> Cell:
    places: dict[int, list[Member]] = {}
    for member in ranked:
        places.setdefault(member.standings[result_id].rank, []).append(member)
    if len(places) == 1:
        return Cell(f"{some_names(ranked)} are tied: these items cannot tell them apart")
    lines = [f"{rank}. {some_names(members)}" for rank, members in sorted(places.items())]
    if len(lines) > _NAMED:
        lines[_NAMED:] = ["The rest are in the tables below."]
    return Cell(lines[0], details=tuple(lines[1:]))


def _why_nothing(group: Group) -> str:
    if len(group.members) == 1:
        return "This is the only run of this parent."
    if len(group.cohorts) == len(group.members):
        return "No two of these runs were measured in the same way."
    return "No measure has two runs that were measured in the same way and can be ranked."


def _cohorts(cohorts: Sequence[Sequence[Member]]) -> Iterator[Block]:
    yield Paragraph(
        "Runs that were measured in different ways are not ranked against each other, since a gap "
        "may come from that. To rank them, audit them with the same flags, or in one audit pair "
        "command."
    )
    rows = tuple(
        (Cell(some_names(members)), Cell("; ".join(members[0].differences))) for members in cohorts
    )
    yield Table(("Runs", "Measured with"), rows, prose=True)


def _left_out(group: Group) -> Iterator[Paragraph]:
    by_reason: dict[str, list[Member]] = {}
    for member in group.members:
        for reason in _reasons(member):
            by_reason.setdefault(reason, []).append(member)
    return (Paragraph(reason, some_names(members)) for reason, members in by_reason.items())


def _reasons(member: Member) -> list[str]:
    if member.entry.not_ranked:
        return [f"Not ranked on any measure: {member.entry.not_ranked}."]
    return [
        f"Not ranked on {_title(measured)}. {measured.obstacle}"
        for measured in member.entry.measured.values()
        if measured.obstacle
    ]
