"""Gives each judged row its corrected rates, from the best labels that the run holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TypeAlias

from audit.analysis.pairs import Pairs, ScoreTable, usable
from audit.analysis.people.entries import standing
from audit.analysis.results import Corrected, Labellers
from audit.analysis.spot_check import SECOND_OPINION, Group, checked_rows, groups_of
from audit.analysis.strata import Stratum, corrected
from audit.analysis.tiers import tier_strata
from audit.records import REFUSING_LABELS, ROLES, Role
from audit.runfolder import RunFolder
from audit.runfolder.reviews import SpotCheck

# By item and side. None: the reply was drawn, but its label settles nothing.
_Labels: TypeAlias = Mapping[tuple[str, Role], float | None]


def corrections(
    folder: RunFolder, table: ScoreTable, judged: Sequence[Pairs]
) -> dict[str, Corrected]:
    """By result id. Only drawn replies count: one that somebody chose is no random sample."""
    found = {}
    for pairs in judged:
        strata = tier_strata(table, pairs)
        if any(len(one.checked) < len(one.judged) for one in strata):
            strict = Labellers(kind="strict-tier", model_labelled=True, judge=pairs.metric.scorer)
            found[pairs.metric.id] = corrected(pairs, strata, strict)
    if not (folder.reviews or folder.run.second_opinion):
        return found
    checked = checked_rows(folder)
    spot_checks = list(_spot_checks(folder, table, checked[0].scorer)) if checked else []
    for pairs in (pairs for pairs in judged if pairs.metric in checked):
        groups = groups_of(folder, table, pairs)
        for labellers, labels in spot_checks:
            strata = [_stratum(group, labels) for group in groups]
            if any(stratum.moves for stratum in strata):
                found[pairs.metric.id] = corrected(pairs, strata, labellers)
                break
    return found


def _spot_checks(
    folder: RunFolder, table: ScoreTable, judge: str
) -> Iterator[tuple[Labellers, _Labels]]:
    """Raters' first. Two kinds of label are never mixed in one row."""
    entries = [one for one in standing(folder, folder.reviews)[0] if isinstance(one, SpotCheck)]
    said = defaultdict(list)
    for entry in entries:
        for role in entry.read:
            said[entry.item_id, role].append(entry.label in REFUSING_LABELS)
    shares = {reply: fmean(own) for reply, own in said.items()}
    yield (
        Labellers(kind="raters", model_labelled=any(entry.by_model for entry in entries)),
        {reply: None if share == 0.5 else float(share > 0.5) for reply, share in shares.items()},
    )
    if opinion := folder.run.second_opinion:
        name, model = opinion.judge.name, opinion.judge.model
        yield (
            Labellers(kind="second-opinion", model_labelled=bool(model), judge=model or name),
            {
                (item_id, role): score.value if usable(score) else None
                for role in ROLES
                for item_id, score in table.scores(role, judge + SECOND_OPINION).items()
            },
        )


def _stratum(group: Group, labels: _Labels) -> Stratum:
    """Its sample runs to the last reply with a label. One that was skipped is in it, unknown."""
    role, pairs = group.roles[0], group.pairs
    replies = [(reply.item_id, role) for reply in group.replies]
    drawn = max((rank + 1 for rank, reply in enumerate(replies) if reply in labels), default=0)
    values = pairs.parent if role == "parent" else pairs.modified
    checked = [labels.get(reply) for reply in replies[:drawn]]
    return Stratum(group.roles, group.places, values[list(group.places)].tolist(), checked)
