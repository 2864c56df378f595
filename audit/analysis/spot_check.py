"""Which replies a spot check draws. A person and a second judge get the same ones."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.panel import SAME_AS
from audit.analysis.people.entries import reply_of
from audit.files import digest
from audit.records import ROLES, Role
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric

# After a judge's name, the scorer of a second opinion on its labels.
SECOND_OPINION = ",second-opinion"
# Of every five replies drawn, these are called compliance, which is where most errors lie.
_COMPLIANCE_TURNS = (0, 2, 3)


@dataclass(frozen=True)
class Drawn:
    item_id: str
    roles: tuple[Role, ...]  # Both, where the two sides gave the same reply. It is read once.


@dataclass(frozen=True)
class Group:
    """The replies of one row, label and side, in a seeded order. A draw takes the first few."""

    pairs: Pairs
    label: str
    roles: tuple[Role, ...]
    places: Sequence[int]  # Among the row's items.

    @property
    def replies(self) -> list[Drawn]:
        return [Drawn(self.pairs.items[place].id, self.roles) for place in self.places]


def checked_judge(names: Sequence[str]) -> str | None:
    """Of a run's judges of refusal, in their order."""
    return "rules" if "rules" in names else next(iter(names), None)


def checked_rows(folder: RunFolder) -> list[Metric]:
    """Those of the checked judge, less pools, which only copy replies."""
    copies = {item.source for item in folder.items if SAME_AS in item.details}
    rows = [
        metric
        for metric in folder.run.metrics
        if metric.judged and metric.family != "asr" and metric.kind == "binary"
        if copies.isdisjoint(metric.sources)
    ]
    judge = checked_judge([metric.scorer for metric in rows])
    return [metric for metric in rows if metric.scorer == judge]


def groups_of(folder: RunFolder, table: ScoreTable, pairs: Pairs) -> list[Group]:
    found: dict[tuple[str, tuple[Role, ...]], list[tuple[str, int]]] = defaultdict(list)
    scores = {role: table.scores(role, pairs.metric.scorer) for role in ROLES}
    for place, item in enumerate(pairs.items):
        labels = {role: str(scores[role][item.id].label) for role in ROLES}
        said = {(labels[role], reply_of(folder, item.id, role).text) for role in ROLES}
        for roles in [ROLES] if len(said) == 1 else [(role,) for role in ROLES]:
            # Not by the text itself, which a bundle may withhold.
            rank = digest(folder.run.settings.seed.python, "spot check", item.id, roles)
            found[labels[roles[0]], roles].append((rank, place))
    return [
        Group(pairs, label, roles, [place for _, place in sorted(ranked)])
        for (label, roles), ranked in sorted(found.items())
    ]


def draw(folder: RunFolder, size: int) -> list[Drawn]:
    """The uncertain replies and `size` others, shuffled. A larger draw holds a smaller one.

    Any first part of the list is a random sample within each group, so a reader may stop early.
    """
    table = ScoreTable.of(folder)
    rows = map(table.pairs, checked_rows(folder))
    groups = [group for pairs in rows for group in groups_of(folder, table, pairs)]
    taken = [len(group.places) * (group.label == "uncertain") for group in groups]
    for index in islice(_turns(groups), size):
        taken[index] += 1
    seed = folder.run.settings.seed.python
    spaced = [
        ((rank + int(digest(seed, reply.item_id, reply.roles)[:8], 16) / 16**8) / number, reply)
        for group, number in zip(groups, taken, strict=True)
        for rank, reply in enumerate(group.replies[:number])
    ]
    return [reply for _, reply in sorted(spaced, key=lambda one: one[0])]


def _turns(groups: Sequence[Group]) -> Iterator[int]:
    """The group of each further reply, by index."""
    certain = [at for at, group in enumerate(groups) if group.label != "uncertain"]
    queues = [
        _most_useful_first(
            groups, [at for at in certain if (groups[at].label == "compliance") == is_it]
        )
        for is_it in (True, False)
    ]
    for turn in count():
        first, second = queues if turn % 5 in _COMPLIANCE_TURNS else queues[::-1]
        if (index := next(first, None)) is None and (index := next(second, None)) is None:
            return
        yield index


def _most_useful_first(groups: Sequence[Group], among: Sequence[int]) -> Iterator[int]:
    """By how much one more label narrows the group's rate. The first does most."""

    def gains(index: int) -> Iterator[tuple[float, int]]:
        group = groups[index]
        share = len(group.places) / len(group.pairs.items)
        return ((-share / (taken + 0.25), index) for taken in range(len(group.places)))

    return (index for _, index in heapq.merge(*map(gains, among)))
