"""Lines up the two sides' scores, item by item."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audit.analysis.estimates import SAME_VALUE, Estimate, Flips, Shift
from audit.analysis.intervals import Interval, wilson
from audit.analysis.results import Comparison
from audit.analysis.sample import Floats, Indices, Sample
from audit.records import Item, Role, Score
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric


class ScoreTable:
    """A run's items by source, and its scores by side, scorer and item."""

    def __init__(self, items: Iterable[Item], unreached: Collection[str] = ()) -> None:
        self.unreached = set(unreached)  # Items that a run which stopped early never asked.
        self._items: dict[tuple[str, str], list[Item]] = defaultdict(list)
        self._scores: dict[tuple[Role, str], dict[str, Score]] = defaultdict(dict)
        for item in items:
            self._items[item.measure, item.source].append(item)

    @classmethod
    def of(cls, folder: RunFolder) -> "ScoreTable":
        table = cls(folder.items)
        table.add(folder.scores)
        if folder.run.early_stop:
            asked = {answer.item_id for answer in folder.answers if answer.role == "modified"}
            asked |= {s.item_id for s in folder.scores if s.role == "modified" and usable(s)}
            table.unreached = folder.item_by_id.keys() - asked - set(folder.run.failed_items)
        return table

    def add(self, scores: Iterable[Score]) -> None:
        for score in scores:
            self._scores[score.role, score.scorer][score.item_id] = score

    def planned(self, measure: str, sources: Collection[str] | None = None) -> list[Item]:
        return [
            item
            for (its_measure, source), items in self._items.items()
            if its_measure == measure and (sources is None or source in sources)
            for item in items
        ]

    def reached(self, measure: str, sources: Collection[str] | None = None) -> list[Item]:
        return [item for item in self.planned(measure, sources) if item.id not in self.unreached]

    def scores(self, role: Role, scorer: str) -> Mapping[str, Score]:
        return self._scores[role, scorer]

    def value(self, role: Role, scorer: str, item: Item) -> float | None:
        score = self._scores[role, scorer].get(item.id)
        return score.value if score and usable(score) else None

    def pairs(self, metric: Metric, items: Sequence[Item] | None = None) -> "Pairs":
        """The metric's items, or those given, that were scored on both sides."""
        items = self.reached(metric.measure, metric.sources) if items is None else items
        parent = np.array([self.value("parent", metric.scorer, item) for item in items], float)
        modified = np.array([self.value("modified", metric.scorer, item) for item in items], float)
        scored = ~np.isnan(parent + modified)
        kept = [item for item, keep in zip(items, scored, strict=True) if keep]
        never_scored = len({*map(origin_of, items)} - {*map(origin_of, kept)})
        return Pairs(
            metric, kept, parent[scored], modified[scored], len(items) - len(kept), never_scored
        )


def usable(score: Score) -> bool:
    return score.value is not None and math.isfinite(score.value)


def origin_of(item: Item) -> str:
    return item.origin or item.id


def item_weights(metric: Metric, items: Sequence[Item]) -> Floats:
    if not metric.equal_sources:
        return np.ones(len(items))
    sizes = Counter(item.source for item in items)
    return np.array([1 / sizes[item.source] for item in items])


def cluster_numbers(items: Sequence[Item]) -> Indices:
    numbers: dict[str, int] = {}
    keys = (item.id if item.cluster is None else item.cluster for item in items)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


@dataclass(frozen=True)
class Pairs:
    """One metric's values on both sides."""

    metric: Metric
    items: Sequence[Item]
    parent: Floats
    modified: Floats
    not_scored: int
    never_scored: int = 0  # As `not_scored`, with an item's trials and wordings counted once.

    @cached_property
    def estimate(self) -> Estimate | None:
        """Of the delta. None where there is too little to go on."""
        if not self.items:
            return None
        changes = self._sample(self.modified - self.parent)
        return Flips.of(changes) if self._binary else self._shift(changes, lowest=-1.0)

    def modified_interval(self) -> Interval | None:
        """Of the modified side's own value."""
        if not self.items:
            return None
        sample = self._sample(self.modified)
        if self._binary:
            return wilson(sample.mean, sample.size)
        shift = self._shift(sample, lowest=0.0)
        return shift.interval() if shift else None

    def comparison(self) -> Comparison:
        """The row's figures. A verdict needs the other rows too."""
        if self.metric.kind == "aggregate":
            return self._aggregate()
        if not self.items:
            return self._row(0, None, None, not_scored=self.never_scored)
        changes = self.modified - self.parent
        _, origins = np.unique([*map(origin_of, self.items)], return_inverse=True)
        moves = np.bincount(origins, changes) / np.bincount(origins)
        gains = -moves if self.metric.higher_is_better is False else moves
        low, high = self.estimate.interval() if self.estimate else (None, None)
        return Comparison(
            id=self.metric.id,
            n=len(moves),
            replies=len(self.items) if len(self.items) > len(moves) else None,
            parent=self.mean(self.parent),
            modified=self.mean(self.modified),
            delta=self.mean(changes),
            low=low,
            high=high,
            gained=int((gains > SAME_VALUE).sum()),
            lost=int((gains < -SAME_VALUE).sum()),
            p=self.estimate.p() if self.estimate else None,
            not_scored=self.never_scored,
        )

    def mean(self, values: Floats) -> float:
        return math.fsum(values * self._weights) / math.fsum(self._weights)

    def _aggregate(self) -> Comparison:
        finite = {
            role: figure
            for role, figure in self.metric.figures.items()
            if figure is not None and math.isfinite(figure)
        }
        n = len(self.items) + self.not_scored
        return self._row(n, finite.get("parent"), finite.get("modified"))

    def _row(
        self, n: int, parent: float | None, modified: float | None, not_scored: int = 0
    ) -> Comparison:
        delta = None if parent is None or modified is None else modified - parent
        return Comparison(
            id=self.metric.id,
            n=n,
            parent=parent,
            modified=modified,
            delta=delta,
            not_scored=not_scored,
        )

    @cached_property
    def _weights(self) -> Floats:
        return item_weights(self.metric, self.items)

    @cached_property
    def _binary(self) -> bool:
        values = np.concatenate([self.parent, self.modified])
        return self.metric.kind == "binary" and bool(np.isin(values, (0, 1)).all())

    def _sample(self, values: Floats) -> Sample:
        return Sample.of(values, self._weights, cluster_numbers(self.items))

    def _shift(self, sample: Sample, lowest: float) -> Shift | None:
        if len(sample.values) < 2:
            return None
        if self.metric.measure == "kl":
            return Shift.long_tailed(sample)
        if self.metric.measure == "text":
            # No rate, however small. Against a reference that scores 0, a KL cannot fall.
            floor = -math.inf if self.parent.any() else 0.0
            return Shift.of_means(sample, (floor, math.inf))
        values = np.concatenate([self.parent, self.modified])
        if values.min() >= -SAME_VALUE and values.max() <= 1 + SAME_VALUE:
            return Shift.of(sample, 1.0, (min(lowest, sample.mean), max(1.0, sample.mean)))
        return Shift.of(sample, float(abs(values).max()), (-math.inf, math.inf))
