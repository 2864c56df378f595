"""Where the model drifts: KL by the prompts' category and language."""

from collections.abc import Sequence

from audit.analysis.divergence import KL_TITLES
from audit.analysis.estimates import FEWEST_FOR_INTERVAL
from audit.analysis.results import DriftGroup, DriftGroups
from audit.render.figures import MISSING, nats
from audit.render.rows import Audit
from audit.render.text import one_line
from audit.render.view import Block, Cell, Paragraph, Section, Table

_GROUPS_SHOWN = 20
_NAME_CHARACTERS = 60
_TITLES = {"category": "Category", "language": "Language", "script": "Writing system"}


def where_it_drifts(audit: Audit) -> Section | None:
    found = audit.results.drift_groups
    if not any(group.value for one in found for group in one.groups):
        return None
    blocks: list[Block] = []
    for by in dict.fromkeys(one.by for one in found):
        own = [one for one in found if one.by == by]
        blocks.append(_table(own))
        if (more := len(own[-1].groups) - _GROUPS_SHOWN) > 0:
            blocks.append(Paragraph(f"{more:,} more with a lower KL are in results.json."))
    legend = (
        "Mean KL in nats, with its 95% interval; the highest along the reply comes first. Among "
        "many groups one is highest by chance, so trust a gap only where the intervals are apart. "
        f"An interval needs {FEWEST_FOR_INTERVAL} different prompts."
    )
    if any(item.topic and not item.category for item in audit.folder.items):
        legend += " The set has no categories, so these are a grouping of its own labels."
    if any(one.by == "script" for one in found):
        legend += (
            " The set names no languages, so prompts are grouped by the writing system of most of "
            "their letters."
        )
    return Section("Where it drifts", (*blocks, Paragraph(legend)))


def _table(results: Sequence[DriftGroups]) -> Table:
    by_name = {one.id: {group.name: group for group in one.groups} for one in results}
    rows = tuple(
        (
            Cell(one_line(row.name, _NAME_CHARACTERS)),
            Cell(f"{row.n:,}"),
            *(_cell(result_id, groups.get(row.name)) for result_id, groups in by_name.items()),
        )
        for row in results[-1].groups[:_GROUPS_SHOWN]
    )
    return Table((_TITLES[results[0].by], "Prompts", *map(KL_TITLES.__getitem__, by_name)), rows)


def _cell(result_id: str, group: DriftGroup | None) -> Cell:
    if group is None:
        return Cell(MISSING)
    spread = f"[{nats(group.low)}, {nats(group.high)}]"
    details = ("too few for an interval" if group.low is None else spread,)
    return Cell(nats(group.value), details=details, result_id=result_id, part=group.name)
