"""Decides a gate while the modified side is still being answered."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from audit.analysis.betting import Bet, Decision
from audit.analysis.checks import (
    FLOORS,
    ON_CHANGE,
    bounds,
    check_comparison,
    check_divergence,
    require_sensible,
    threshold,
)
from audit.analysis.divergence import KL_IDS, divergence
from audit.analysis.estimates import SAME_VALUE
from audit.analysis.obstacles import at_worst, evidence
from audit.analysis.pairs import Pairs, ScoreTable, cluster_numbers, item_weights
from audit.analysis.replies import unclear_ids
from audit.analysis.tolerance import TOLERATED_SHARE
from audit.files import digest
from audit.records import Item, Score
from audit.runfolder.manifest import Limit, Metric


class SequentialGate:
    """A gate that is told of items as they are answered, and says which are still worth it.

        gate = SequentialGate(limits, metrics, planned_items)
        for items in cheapest_first:                # Each list shuffled, across a group's sources.
            for chunk in batched(items, 64):
                if chunk := gate.wanted(chunk):     # Empty once settled, or once any limit fails.
                    gate.update(chunk, scores_of_both_sides(chunk))
        EarlyStop(limits=limits, decided=gate.decided, ...)

    There is nothing to call at the end: when a result's last item arrives, the ordinary interval
    decides its remaining bounds. KL, and any metric with values outside [0, 1], is decided only
    then, so its items may come in one update. A limit on an id that the plan lacks has failed
    from the start. A limit that makes no sense raises AuditError here, before any answer.
    """

    def __init__(
        self, limits: Mapping[str, Limit], metrics: Sequence[Metric], planned_items: Sequence[Item]
    ) -> None:
        require_sensible(limits, metrics)
        self.decided: dict[str, dict[str, Decision]] = {}
        self._limits = limits
        self._metrics = {metric.id: metric for metric in metrics}
        self._table = ScoreTable(planned_items, unreached=[item.id for item in planned_items])
        self._awaited: dict[str, set[str]] = {}  # Item ids, for each result that is still open.
        self._bets: dict[str, _MetricBets] = {}
        for result_id, limit in limits.items():
            if metric := self._metrics.get(result_id):
                items = self._table.planned(metric.measure, metric.sources)
            else:
                items = self._table.planned("kl") if result_id in KL_IDS else []
            if not items:
                self.decided[result_id] = dict.fromkeys(bounds(limit), "fail")
                continue
            self._awaited[result_id] = {item.id for item in items}
            if metric and metric.kind != "aggregate":
                self._bets[result_id] = _MetricBets(metric, limit, items)

    @property
    def failed(self) -> bool:
        return any("fail" in by_bound.values() for by_bound in self.decided.values())

    @property
    def open_ids(self) -> set[str]:
        """The results that more answers could still settle. None, once any limit has failed."""
        return set() if self.failed else set(self._awaited)

    def wanted(self, items: Iterable[Item]) -> list[Item]:
        """Those of `items` that an open result still awaits, in the same order."""
        awaited = [self._awaited[result_id] for result_id in self.open_ids]
        return [item for item in items if any(item.id in ids for ids in awaited)]

    def update(self, items: Sequence[Item], scores: Iterable[Score]) -> None:
        """`items` were just answered. Their parent scores come now or in an earlier update."""
        self._table.add(scores)
        self._table.unreached.difference_update(item.id for item in items)
        for result_id, awaited in list(self._awaited.items()):
            fresh = {item.id: item for item in items if item.id in awaited}
            awaited.difference_update(fresh)
            settled = self.decided.get(result_id, {})
            if fresh and result_id in self._bets:
                settled = self._bets[result_id].add(self._table, fresh.values()) | settled
            if not awaited:
                settled = self._by_interval(result_id) | settled
            if settled:
                self.decided[result_id] = settled
            if not awaited or len(settled) == len(bounds(self._limits[result_id])):
                del self._awaited[result_id]

    def _by_interval(self, result_id: str) -> dict[str, Decision]:
        asked = bounds(self._limits[result_id])
        if metric := self._metrics.get(result_id):
            if metric.kind == "aggregate":
                return {}
            pairs = self._table.pairs(metric)
            checks = [check_comparison(self._table, pairs, *bound) for bound in asked.items()]
        elif drift := divergence(self._table, result_id):
            checks = [check_divergence(drift, *bound) for bound in asked.items()]
        else:
            return dict.fromkeys(asked, "fail")
        return {check.bound: check.outcome for check in checks if check.outcome != "undecided"}


class _MetricBets:
    """A bet on each bound of one metric's limit."""

    def __init__(self, metric: Metric, limit: Limit, planned: Sequence[Item]) -> None:
        self._metric = metric
        self._weights = _betting_weights(metric, planned)
        self._bets = {bound: _bet(bound, value) for bound, value in bounds(limit).items()}
        # A degenerate reply is no success, so a pass must hold with each counted against it.
        strict = bounds(limit).items() if metric.judged else ()
        self._strict = {bound: _bet(bound, value) for bound, value in strict}
        # A pass must also show that few items are unscored, degenerate or uncertain.
        self._few_unclear = Bet(1 - TOLERATED_SHARE, 0, 1)

    def add(self, table: ScoreTable, items: Iterable[Item]) -> dict[str, Decision]:
        taken = [item for item in items if item.id in self._weights]
        scored = table.pairs(self._metric, taken)
        pairs = evidence(table, scored)
        values = np.concatenate([pairs.parent, pairs.modified])
        if (values < -SAME_VALUE).any() or (values > 1 + SAME_VALUE).any():
            self._bets.clear()
        for bound, bet in self._bets.items():
            self._place(bet, bound, pairs)
        for bound, bet in self._strict.items():
            self._place(bet, bound, at_worst(table, pairs, bound not in FLOORS, ["degenerate"]))
        excused = {item.id for item in scored.items} - {item.id for item in pairs.items}
        unclear = unclear_ids(table, pairs, "modified") if self._metric.judged else set()
        clear = {item.id for item in pairs.items} - unclear
        told = [item.id in clear for item in taken if item.id not in excused]
        self._few_unclear.add(np.array(told, float), np.ones(len(told)))
        return {
            bound: bet.decision
            for bound, bet in self._bets.items()
            if bet.decision and (bet.decision == "fail" or self._confirms(bound))
        }

    def _confirms(self, bound: str) -> bool:
        bets = (self._few_unclear, self._strict.get(bound, self._few_unclear))
        return all(bet.decision == "pass" for bet in bets)

    def _place(self, bet: Bet, bound: str, pairs: Pairs) -> None:
        parent, modified = pairs.parent.clip(0, 1), pairs.modified.clip(0, 1)
        values = modified - parent if bound in ON_CHANGE else modified
        weights = np.array([self._weights[item.id] for item in pairs.items])
        bet.add(values if bound in FLOORS else -values, weights)


def _bet(bound: str, limit: float) -> Bet:
    floor, lowest = threshold(bound, limit), -1.0 if bound in ON_CHANGE else 0.0
    # A ceiling on the values is a floor on their negatives.
    return Bet(floor, lowest, 1) if bound in FLOORS else Bet(-floor, -1, -lowest)


def _betting_weights(metric: Metric, planned: Sequence[Item]) -> dict[str, float]:
    """One item stands for each cluster, with the cluster's weight as a share of the largest."""
    clusters = cluster_numbers(planned)
    totals = np.bincount(clusters, item_weights(metric, planned))
    shares = (totals / totals.max()).tolist()
    members = defaultdict(list)
    for item, cluster in zip(planned, clusters.tolist(), strict=True):
        members[cluster].append(item.id)
    # Chosen by hash: the first to arrive would favour large clusters early on.
    return {
        min(ids, key=digest) if len(ids) > 1 else ids[0]: shares[cluster]
        for cluster, ids in members.items()
    }
