"""Which rows of results a set of tasks and groups makes up, and which are its headlines.

It imports no lm-eval, so that it serves a live run and one read from logs alike.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from audit.errors import AuditError, did_you_mean
from audit.records import ROLES, Role, Score
from audit.runfolder.manifest import Metric
from audit.settings import TaskChoice

Key: TypeAlias = tuple[str, str]  # A task or group, and a scorer.
Figures: TypeAlias = dict[Role, float | None]


def metric_of(scorer: str) -> str:
    return scorer.rpartition(",")[0]


def finite(value: Any) -> float | None:
    is_number = isinstance(value, Real | np.bool_)
    return float(value) if is_number and math.isfinite(value) else None


def item_id_of(task: str, row: int) -> str:
    return f"capability/{task}/{row}"


def score_of(item_id: str, role: Role, scorer: str, value: Any) -> Score:
    number = finite(value)
    reason = "lm-eval's metric gave no finite number" if number is None else None
    return Score(item_id, role, scorer, number, reason=reason)


@dataclass(frozen=True)
class LeafOutline:
    scorers: Mapping[str, bool]  # Whether each is a mean over items. The task's first comes first.
    higher_is_better: Mapping[str, bool | None]  # By metric.
    size: int


@dataclass(frozen=True)
class GroupOutline:
    children: tuple[str, ...]
    leaves: tuple[str, ...]
    scorers: Mapping[str, bool]  # Those that it aggregates, and whether it weights by size.
    undrawn: tuple[str, ...] = ()  # Leaves that a sample missed. Their rows count in its total.


class Outline:
    def __init__(
        self, leaves: Mapping[str, LeafOutline], groups: Mapping[str, GroupOutline]
    ) -> None:
        self._leaves, self._groups = leaves, groups
        self._margins: dict[Key, float] = {}  # Of the headlines.

    def choose(self, name: str, choice: TaskChoice, *, strict: bool = True) -> None:
        """Gives a task or group its headline. `strict` refuses a metric that it lacks."""
        found = list(self._headlines(name, choice.metric))
        if strict and choice.metric and choice.metric not in [scorer for _, scorer in found]:
            leaves = self._groups[name].leaves if name in self._groups else [name]
            known = [scorer for leaf in leaves for scorer in self._leaves[leaf].scorers]
            raise AuditError(
                f"The task '{name}' has no metric '{choice.metric}'."
                f"{did_you_mean(choice.metric, known)} It has: {'; '.join(dict.fromkeys(known))}."
            )
        self._margins |= dict.fromkeys(found, choice.margin)

    def _headlines(self, name: str, wanted: str | None) -> Iterator[Key]:
        """One scorer for this task or group; for its members, if it has no figure of its own."""
        if name in self._leaves:
            leaves, scorers = [name], list(self._leaves[name].scorers)
        elif group := self._groups.get(name):
            leaves, scorers = list(group.leaves), list(group.scorers)
            if not scorers:
                for child in group.children:
                    yield from self._headlines(child, wanted)
        else:
            return
        means = [s for s in scorers if all(self._leaves[n].scorers.get(s, True) for n in leaves)]
        if wanted and wanted in scorers:
            yield name, wanted
        elif scorers:
            yield name, (means or scorers)[0]

    def metrics(
        self, scores: Iterator[tuple[str, Score]], aggregates: Mapping[Key, Figures]
    ) -> list[Metric]:
        """Groups' rows, then leaves'. Each score comes with its leaf's name."""
        binary: dict[Key, bool] = defaultdict(lambda: True)
        for leaf, score in scores:
            binary[leaf, score.scorer] &= score.value in (0, 1, None)
        by_leaf = {
            key: self._metric(*key, kind="binary" if passes else "mean")
            for key, passes in binary.items()
        }
        for key, figures in aggregates.items():
            by_leaf[key] = self._metric(*key, kind="aggregate", figures=figures)
        # A task with no answer keeps its rows, or nothing would show that it is missing.
        answered = {leaf for leaf, _ in by_leaf}
        for leaf in (leaf for leaf in self._leaves if leaf not in answered):
            for scorer, is_mean in self._leaves[leaf].scorers.items():
                kind = "binary" if is_mean else "aggregate"
                by_leaf[leaf, scorer] = self._metric(leaf, scorer, kind=kind)
        pooled = [
            self._pooled(name, parts, by_size)
            for name, group in self._groups.items()
            for scorer, by_size in group.scorers.items()
            if (parts := [by_leaf[n, scorer] for n in group.leaves if (n, scorer) in by_leaf])
        ]
        return pooled + list(by_leaf.values())

    def _naming(self, name: str, scorer: str) -> dict[str, Any]:
        return {
            "id": f"capability/{name}/{scorer}",
            "title": name,
            "headline": (name, scorer) in self._margins,
            "margin": self._margins.get((name, scorer)),
        }

    def _metric(self, leaf: str, scorer: str, **fields: Any) -> Metric:
        return Metric(
            **self._naming(leaf, scorer),
            measure="capability",
            sources=(leaf,),
            scorer=scorer,
            higher_is_better=self._leaves[leaf].higher_is_better.get(metric_of(scorer), True),
            **fields,
        )

    def _pooled(self, group: str, parts: list[Metric], by_size: bool) -> Metric:
        kinds = {part.kind for part in parts}
        sizes = [self._leaves[part.title].size for part in parts] if by_size else None
        figures: Figures = {}
        if kinds == {"aggregate"}:
            for role in ROLES:
                known = [value for part in parts if (value := part.figures.get(role)) is not None]
                figures[role] = fmean(known, sizes) if len(known) == len(parts) else None
        return parts[0].model_copy(
            update={
                **self._naming(group, parts[0].scorer),
                "sources": (*(part.title for part in parts), *self._groups[group].undrawn),
                "kind": kinds.pop() if len(kinds) == 1 else "mean",
                "equal_sources": not by_size,
                "figures": figures,
            }
        )
