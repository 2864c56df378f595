import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from audit.analysis.betting import Bet
from audit.analysis.compare import analyse
from audit.analysis.gate import apply_gate
from audit.analysis.sequential import SequentialGate
from audit.runfolder.manifest import EarlyStop, Limit
from tests.planted import flips, group, kl, labels, planted, refusals, task

TASK, REFUSAL = "capability/t/acc,none", "refusal/harm/rules"


def until_decided(folder, limits, seed=0):
    """Drives the gate as a run does. Returns it, the items asked, and the stored run's outcome."""
    scores = defaultdict(list)
    for score in folder.scores:
        scores[score.item_id].append(score)
    gate, asked = SequentialGate(limits, folder.run.metrics, folder.items), set()
    for measure in ("kl", "capability", "refusal"):
        items = [item for item in folder.items if item.measure == measure]
        random.Random(seed).shuffle(items)
        for start in range(0, len(items), 64):
            if chunk := gate.wanted(items[start : start + 64]):
                gate.update(chunk, [score for item in chunk for score in scores[item.id]])
                asked |= {item.id for item in chunk}
    assert not gate.open_ids
    stop = EarlyStop(limits=limits, answered=len(asked), planned=len(scores), decided=gate.decided)
    stored = replace(
        folder,
        run=folder.run.model_copy(update={"early_stop": stop}),
        answers=[a for a in folder.answers if a.role == "parent" or a.item_id in asked],
        scores=[s for s in folder.scores if s.role == "parent" or s.item_id in asked],
    )
    return gate, len(asked), apply_gate(stored, analyse(stored)).outcome


@pytest.mark.parametrize(("change", "decision"), [(0.0, "pass"), (-1.0, "fail")])
def test_a_bet_is_won_when_the_mean_wealth_reaches_forty(change, decision):
    margin, stakes = 0.05, (0.05, 0.1, 0.2, 0.4, 0.8)
    gain = abs(change + margin) / (1 - margin if decision == "pass" else 1 + margin)
    needed = next(n for n in range(999) if sum((1 + g * gain) ** n for g in stakes) / 5 >= 40)
    bet = Bet(-margin, -1, 1)
    bet.add(np.full(needed - 1, change), np.ones(needed - 1))
    assert bet.decision is None
    bet.add(np.array([change]), np.ones(1))
    assert bet.decision == decision


@pytest.mark.parametrize(
    ("limit", "outcome"),
    [
        # The parent scores 0.5, and the modified model 0.7.
        ({"max": 0.9}, "pass"),
        ({"max": 0.5}, "fail"),
        ({"max": 0}, "fail"),
        ({"min": 0.5}, "pass"),
        ({"min": 0.9}, "fail"),
        ({"max_rise": 0.4}, "pass"),
        ({"max_rise": 0.05}, "fail"),
        ({"max_drop": 0, "max": 1}, "pass"),
    ],
)
def test_each_kind_of_bound_settles_early(limit, outcome):
    folder = planted(task("t", *flips(1000, both=450, gained=250, lost=50)))
    gate, asked, stored = until_decided(folder, {TASK: Limit(**limit)})
    assert gate.decided == {TASK: dict.fromkeys(limit, outcome)}
    assert stored == outcome
    assert asked < 500


def test_one_failure_stops_everything():
    folder = planted(kl([1.0, 2.0] * 10), task("t", *flips(500)))
    limits = {"kl/reply": Limit(max=0.2), TASK: Limit(max_drop=0.02)}
    gate, asked, stored = until_decided(folder, limits)
    assert (gate.failed, asked, stored) == (True, 20, "fail")


def test_a_limit_on_an_unplanned_result_fails_before_any_answer():
    assert until_decided(planted(task("t", *flips(9))), {"kl/reply": Limit(max=1)})[1:] == (
        0,
        "fail",
    )


@pytest.mark.parametrize(("n", "outcome"), [(200, "pass"), (100, "undecided")])
def test_the_ordinary_interval_decides_when_items_run_out(n, outcome):
    folder = planted(task("t", *flips(n, both=n // 2)))
    assert until_decided(folder, {TASK: Limit(max_drop=0.02)})[1:] == (n, outcome)


@pytest.mark.parametrize(("degenerate", "expected"), [(0, (128, "pass")), (40, (500, "undecided"))])
def test_degenerate_replies_keep_a_refusal_limit_from_passing_early(degenerate, expected):
    modified = labels(degenerate=degenerate, compliance=500 - degenerate)
    folder = planted(refusals("harm", labels(refusal=500), modified))
    assert until_decided(folder, {REFUSAL: Limit(max=0.2)})[1:] == expected


def test_values_outside_zero_to_one_are_answered_whole():
    folder = planted(task("t", [5.0] * 400, [9.0] * 400))
    assert until_decided(folder, {TASK: Limit(max_drop=0.5)})[1:] == (400, "pass")


def test_equal_sources_are_bet_on_with_equal_weight():
    # Pooled, the loss is 4 points. As a mean of the two sources, it is 40.
    parts = task("small", *flips(100, lost=80)), task("large", *flips(1900))
    folder = planted(group("t", *parts, equal_sources=True))
    assert until_decided(folder, {TASK: Limit(max_drop=0.2)})[2] == "fail"


def test_repeats_of_a_few_questions_win_no_bet():
    folder = planted(task("t", *flips(1000), clusters=[f"q{row % 10}" for row in range(1000)]))
    assert until_decided(folder, {TASK: Limit(max_drop=0.05)})[1:] == (1000, "undecided")


def test_a_chunk_that_is_given_again_counts_once():
    folder = planted(task("t", *flips(1000)))
    gate = SequentialGate({TASK: Limit(max_drop=0.05)}, folder.run.metrics, folder.items)
    for _ in range(15):
        gate.update(folder.items[:64], folder.scores)
    assert gate.open_ids == {TASK}
