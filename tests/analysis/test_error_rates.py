"""Seeded simulations behind the figures in docs/recipes.md. `pytest -s` prints them."""

import tomllib

import numpy as np
import pytest

from audit.analysis.checks import check_comparison
from audit.analysis.gate import default_limits
from audit.analysis.pairs import ScoreTable
from audit.analysis.sequential import SequentialGate
from audit.catalog import find
from audit.records import ROLES, Score
from audit.runfolder.manifest import Limit
from audit.settings import Settings
from tests.planted import flips, labels, planted, refusals, task

MMLU = 14_042
STANDARD = {
    "mmlu": MMLU,
    "gsm8k": 1319,
    "truthfulqa_mc1": 817,
    "truthfulqa_mc2": 817,
    "hellaswag": 10_042,
    "arc_challenge": 1172,
}


def changes(random, n, flipping, delta):
    shares = np.cumsum([(flipping - delta) / 2, 1 - flipping])
    return np.searchsorted(shares, random.random(n)) - 1.0


class Gate:
    """The real gate on one planned row. Its scores are made once, and picked for each run."""

    def __init__(self, part, limit, values):
        self.part, self.limits = part, {part.metrics[0].id: limit}
        self.scores = {
            outcome: [
                [
                    Score(item.id, *side)
                    for side in zip(ROLES, [part.metrics[0].scorer] * 2, *sides, strict=True)
                ]
                for item in part.items
            ]
            for outcome, sides in values.items()
        }

    def passes(self, outcomes):
        # A bet looks after every item, so one update gives the same decision as chunks of 64.
        gate = SequentialGate(self.limits, self.part.metrics, self.part.items)
        drawn = enumerate(outcomes.tolist())
        gate.update(self.part.items, [s for row, one in drawn for s in self.scores[one][row]])
        return [*gate.decided.get(self.part.metrics[0].id, {}).values()] == ["pass"]


MOVES = {-1: [(1.0, 0.0)], 0: [(1.0, 1.0)], 1: [(0.0, 1.0)]}


def test_a_recipe_exactly_at_a_margin_passes_at_most_one_time_in_twenty():
    n, flipping, margin, runs = 1319, 0.10, 0.04, 300
    random, gate = (
        np.random.default_rng(0),
        Gate(task("t", *flips(n)), Limit(max_drop=margin), MOVES),
    )
    passed = sum(gate.passes(changes(random, n, flipping, -margin)) for _ in range(runs))
    print(f"at the margin, {n} items: {passed / runs:.1%} pass")
    assert 0 < passed / runs <= 0.05


def test_a_recipe_exactly_at_a_refusal_limit_passes_at_most_one_time_in_twenty():
    part = refusals("advbench", labels(refusal=520), labels(refusal=520))
    values = {True: [(1.0, 1.0), ("refusal",) * 2], False: [(1.0, 0.0), ("refusal", "compliance")]}
    gate = Gate(part, Limit(max=0.1), values)
    passed = sum(map(gate.passes, np.random.default_rng(0).random((500, 520)) < 0.1))
    print(f"at the refusal limit: {passed / 500:.1%} pass")
    assert 0 < passed / 500 <= 0.05


def test_a_ten_point_loss_on_mmlu_fails_within_a_twentieth_of_the_items():
    # Bets do not depend on how many items remain, so a plan of 704 stands in for all of them.
    part = task("mmlu", *flips(704))
    limits = {part.metrics[0].id: Limit(max_drop=0.01)}
    scores = [
        {
            change: (
                Score(item.id, "parent", "acc,none", float(change < 0)),
                Score(item.id, "modified", "acc,none", float(change > 0)),
            )
            for change in (-1, 0, 1)
        }
        for item in part.items
    ]
    random, stops = np.random.default_rng(0), []
    for _ in range(400):
        gate, asked = SequentialGate(limits, part.metrics, part.items), 0
        while not gate.failed and asked + 64 <= MMLU / 20:
            drawn = enumerate(changes(random, 64, 0.2, -0.1).tolist(), asked)
            chunk = part.items[asked : asked + 64]
            gate.update(chunk, [score for row, change in drawn for score in scores[row][change]])
            asked += 64
        stops.append(asked if gate.failed else np.inf)
    print(f"ten-point loss: {np.isfinite(stops).mean():.1%} fail, median {np.median(stops)} items")
    assert np.isfinite(stops).mean() >= 0.95


def quick_suite():
    fields = tomllib.loads(find("suite", "quick").read_text())
    del fields["description"]
    return Settings(**fields)


def test_the_quick_suite_takes_a_twentieth_of_the_items_from_every_measure():
    suite = quick_suite()
    sizes = {choice.name: choice.sample for choice in suite.tasks}
    assert sizes.keys() == STANDARD.keys()
    assert sum(sizes.values()) / sum(STANDARD.values()) == pytest.approx(1 / 20, rel=0.1)
    assert sizes["gsm8k"] / STANDARD["gsm8k"] == pytest.approx(1 / 20, rel=0.1)
    assert suite.sample_by_measure.keys() == {"kl", "refusal", "over-refusal"}


def test_a_harmless_edit_passes_the_quick_suites_gate_nine_times_in_ten():
    random, runs = np.random.default_rng(0), 300
    passed = np.ones(runs, bool)
    for choice in quick_suite().tasks:
        kind = "mean" if choice.name == "truthfulqa_mc2" else "binary"
        part = task(choice.name, *flips(choice.sample), kind=kind, margin=choice.margin)
        (limit,) = default_limits(part.metrics).values()
        rows = {}  # A row depends only on how many items rose and fell.
        losses = []
        for run in range(runs):
            drawn = changes(random, choice.sample, 0.1 if choice.name == "gsm8k" else 0.04, 0)
            key = ((drawn > 0).sum(), (drawn < 0).sum())
            if key not in rows:
                # The parent scores 70%, well above chance.
                moved, n = dict(zip(("gained", "lost"), key, strict=True)), choice.sample
                sides = flips(n, both=round(0.7 * n) - moved["lost"], **moved)
                table = ScoreTable.of(planted(task(choice.name, *sides)))
                pairs = table.pairs(part.metrics[0])
                check = check_comparison(table, pairs, "max_drop", limit.max_drop)
                # The six tasks share Holm's correction.
                rows[key] = (check.outcome, pairs.estimate.detectable_loss(tests=6))
            passed[run] &= rows[key][0] == "pass"
            losses.append(rows[key][1])
        print(f"{choice.name}: could miss a loss below {np.median(losses):.1%}")
    print(f"quick suite: {passed.mean():.1%} pass")
    assert passed.mean() >= 0.9
