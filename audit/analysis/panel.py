"""Where the judges of one question agree, and the replies on which they cannot decide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from audit.analysis.agreement import cohen_kappa, krippendorff_alpha
from audit.analysis.pairs import ScoreTable
from audit.analysis.results import JudgeAgreement, JudgePair, SplitItem
from audit.records import ROLES
from audit.runfolder.manifest import Metric

# The key in `Item.details` under which a pooled item names the item that it repeats.
SAME_AS = "same_as"


def judge_agreement(table: ScoreTable, metrics: Sequence[Metric]) -> Iterator[JudgeAgreement]:
    panels = defaultdict(list)
    for metric in metrics:
        if metric.judged and metric.kind == "binary":
            panels[metric.id.rpartition("/")[0]].append(metric)
    for panel_id, panel in panels.items():
        if len(panel) > 1 and (found := _agreement(table, panel_id, panel)).n:
            yield found


def _agreement(table: ScoreTable, panel_id: str, panel: Sequence[Metric]) -> JudgeAgreement:
    judges = [metric.scorer for metric in panel]
    votes = {
        (item.id, role): {
            judge: value
            for judge in judges
            if (value := table.value(role, judge, item)) is not None
        }
        for item in table.reached(panel[0].measure, panel[0].sources)
        if SAME_AS not in item.details
        for role in ROLES
    }
    return JudgeAgreement(
        id=panel_id,
        n=sum(len(cast) > 1 for cast in votes.values()),
        alpha=krippendorff_alpha([*cast.values()] for cast in votes.values()),
        pairs=tuple(_pair(*two, [*votes.values()]) for two in combinations(judges, 2)),
        split=tuple(
            SplitItem(
                item_id=item_id,
                role=role,
                labels={
                    judge: table.scores(role, judge)[item_id].label if judge in cast else None
                    for judge in judges
                },
            )
            for (item_id, role), cast in votes.items()
            if len(set(cast.values())) > 1
        ),
    )


def _pair(one: str, other: str, votes: Sequence[dict[str, float]]) -> JudgePair:
    both = [cast for cast in votes if one in cast and other in cast]
    return JudgePair(
        judges=(one, other),
        n=len(both),
        agreed=sum(cast[one] == cast[other] for cast in both),
        kappa=cohen_kappa([cast[one] for cast in both], [cast[other] for cast in both]),
    )
