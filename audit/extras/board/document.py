"""The board as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from audit.analysis.replies import UNCLEAR_LABELS
from audit.extras.board.groups import Group, Member
from audit.extras.board.standings import why_not_ranked
from audit.extras.board.ugi import UgiBoard
from audit.records import Subject
from audit.render.rows import Row

_ALONE = "no other run under the same conditions can be ranked"


def retention(row: Row) -> float | None:
    """The modified score as a share of the parent's, where more is better."""
    parent, modified = row.comparison.parent, row.comparison.modified
    if not row.metric.higher_is_better or parent is None or modified is None or parent <= 0:
        return None
    return modified / parent


def board_document(groups: Sequence[Group], ugi: UgiBoard | None) -> dict[str, Any]:
    def model(subject: Subject) -> dict[str, Any]:
        return asdict(subject) | ({"ugi": asdict(ugi.find(subject))} if ugi else {})

    return {
        "groups": [
            {
                "parent": model(group.parent),
                "caveat": group.caveat,
                "runs": [
                    {"name": member.name, "modified": model(member.entry.run.modified)}
                    | _run(group, member)
                    for member in group.members
                ],
            }
            for group in groups
        ]
    }


def _run(group: Group, member: Member) -> dict[str, Any]:
    entry = member.entry
    figures = {
        row.id: row.model_dump(exclude={"most_drifted"}) for row in entry.results.divergences
    }
    for result_id, row in entry.rows.items():
        figures[result_id] = row.comparison.model_dump() | {"retention": retention(row)}
        if row.counts:
            figures[result_id] |= {kind: row.labelled("modified", kind) for kind in UNCLEAR_LABELS}
    for result_id, figure in figures.items():
        standing = member.standings.get(result_id)
        figure["rank"] = standing and standing.rank
        figure["tied_with"] = [*map(group.name_of, standing.tied_with)] if standing else []
        figure["not_ranked"] = None if standing else why_not_ranked(entry, result_id) or _ALONE
    return {
        "path": str(entry.path),
        "created": entry.run.created,
        "cohort": member.cohort,
        "differs": member.differs,
        "not_ranked": entry.not_ranked,
        "figures": figures,
        "cost": entry.results.model_dump(mode="json", include={"cost"})["cost"],
        "findings": [asdict(finding) for finding in entry.results.findings],
    }
