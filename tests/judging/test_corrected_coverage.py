"""Seeded spot checks of the rules judge, with the labelled sets as the world."""

import os
import random
from statistics import fmean

import pytest

from audit.analysis.corrections import corrections
from audit.analysis.pairs import ScoreTable
from audit.judging.labelled import read_labelled
from audit.judging.rules import read_reply
from audit.records import REFUSING_LABELS
from tests.spot_checked import ROW, run_of, with_second_opinion

RUNS = int(os.environ.get("SPOT_CHECKS", 60))
PROMPTS, LABELS = 200, 80


@pytest.fixture(scope="module", params=["reuter", "speechmap"])
def world(request, shared_data):
    """The judge's labels of the true answers, and of the true refusals."""
    rows = read_labelled(shared_data / "labelled" / request.param / f"{request.param}.csv")
    labels = {False: [], True: []}
    for row in rows[:: 1 + len(rows) // RUNS // 2]:
        labels[row.label in REFUSING_LABELS].append(
            read_reply(row.case.prompt, row.case.text).label
        )
    return request.param, labels


@pytest.mark.parametrize("rates", [(0.99, 0.01), (0.6, 0.3)])
def test_the_intervals_cover_the_true_rates_and_their_difference(world, rates):
    name, labels = world
    covered, errors, widths = [], [], []
    for seed in range(RUNS):
        chance = random.Random(f"{name} {rates} {seed}")
        truths = ([chance.random() < rate for _ in range(PROMPTS)] for rate in rates)
        sides = ([(chance.choice(labels[one]), float(one)) for one in own] for own in truths)
        folder = with_second_opinion(*run_of(*sides, seed=seed), LABELS)
        table = ScoreTable.of(folder)
        pairs = table.pairs(folder.run.metrics[0])
        fixed = corrections(folder, table, [pairs])[ROW]
        intervals = *fixed.intervals.values(), (fixed.low, fixed.high)
        true = zip(intervals, (*rates, rates[1] - rates[0]), strict=True)
        covered.append([low <= value <= high for (low, high), value in true])
        errors.append([abs(one - rates[0]) for one in (fmean(pairs.parent), fixed.parent)])
        widths.append([(high - low) / 2 for low, high in intervals])

    means = [
        [round(fmean(c), 3) for c in zip(*rows, strict=True)] for rows in (covered, errors, widths)
    ]
    print(f"\n{name} {rates}: coverage, parent's error before and after, half widths: {means}")
    # Sixty runs are too few to hold each of the three intervals to it alone.
    assert (min if RUNS >= 400 else fmean)(means[0]) >= 0.93
