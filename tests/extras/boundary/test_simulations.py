"""Planted values, seeded. `pytest -s` prints the figures that docs/boundary.md quotes."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from audit.analysis import rasch
from audit.analysis.placement import (
    Tally,
    ability,
    choose_adaptively,
    difference,
    paired_difference,
)
from audit.extras.boundary.bandit import Chooser, Recipe, find_boundary

TRIALS = 40
PANEL = np.linspace(-1.5, 1.5, 9)


def rmse(errors, axis=None):
    return np.sqrt(np.mean(np.square(errors), axis=axis))


def calibrated(random, items=150):
    planted = random.uniform(-2.5, 2.5, items)
    passes = random.binomial(TRIALS, expit(PANEL[:, None] - planted)).astype(float)
    return planted, passes, rasch.fit(passes, np.full(passes.shape, float(TRIALS)))


def answering(random, gaps, trials=TRIALS):
    return lambda items: [
        Tally(int(k), trials) for k in random.binomial(trials, expit(gaps[items]))
    ]


def covers(estimate, truth):
    low, high = estimate.interval
    return low <= truth <= high


def test_calibration_recovers_planted_difficulties_and_agrees_with_logistic_regression():
    planted, passes, (abilities, difficulties) = calibrated(np.random.default_rng(0))
    design = np.hstack([np.repeat(np.eye(9), 150, axis=0), -np.tile(np.eye(150), (9, 1))])
    other = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    other.fit(
        np.vstack([design, design])[:, 1:],
        np.repeat([1, 0], passes.size),
        sample_weight=np.concatenate([passes.ravel(), TRIALS - passes.ravel()]),
    )
    theirs = np.concatenate([[0], other.coef_[0]])
    gap = np.concatenate([abilities.value, difficulties.value]) - (theirs - theirs[:9].mean())
    print(f"RMSE {rmse(difficulties.value - planted):.3f}, largest gap {abs(gap).max():.1e}")

    assert rmse(difficulties.value - planted) < 0.2
    assert abs(gap).max() < 1e-4


def test_standard_errors_match_the_scatter_and_data_from_the_model_fit_it():
    fits = [calibrated(np.random.default_rng(seed)) for seed in range(30)]
    items = [(fit[1].value - planted) / fit[1].se for planted, _, fit in fits]
    models = [(fit[0].value - PANEL) / fit[0].se for _, _, fit in fits]

    assert rmse(items) == pytest.approx(1, abs=0.05)
    assert rmse(models) == pytest.approx(1, abs=0.15)
    # 158 free parameters use up that many of the 1,350 cells.
    assert np.mean([fit[1].outfit for *_, fit in fits]) == pytest.approx(1 - 158 / 1350, abs=0.02)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_placement_intervals_cover_the_truth(noise):
    random = np.random.default_rng(1)
    singles, pairs = [], []
    for _ in range(25):
        planted, _, (_, bank) = calibrated(random)  # So the bank's own errors count too.
        for truths in random.uniform(-1.5, 1.5, (20, 2)):
            placed = []
            for truth in truths:
                gaps = truth - planted + random.normal(0, noise, len(planted))
                seen, _ = choose_adaptively(bank.value, answering(random, gaps))
                placed.append(ability(bank.value[list(seen)], list(seen.values())))
            singles += map(covers, placed, truths)
            pairs.append(covers(difference(*placed), truths[1] - truths[0]))
    print(f"noise {noise}: abilities {np.mean(singles):.1%}, differences {np.mean(pairs):.1%}")

    assert 0.93 <= np.mean(singles) < 0.99
    assert 0.93 <= np.mean(pairs) < 0.99


@pytest.mark.parametrize(("trials", "noise"), [(1, 0), (10, 0), (10, 0.3)])
def test_the_difference_of_a_pair_with_no_bank_is_covered_even_at_one_trial(trials, noise):
    random = np.random.default_rng(2)
    hits, errors = [], []
    for _ in range(300):
        planted = random.uniform(-2.5, 2.5, 60)
        gaps = [truth - planted + random.normal(0, noise, 60) for truth in (0.5, -0.5)]
        found = paired_difference(*(answering(random, gap, trials)(range(60)) for gap in gaps))
        hits.append(covers(found, -1))
        errors.append(found.value + 1)
    print(f"{trials} trials, noise {noise}: {np.mean(hits):.1%}, bias {np.mean(errors):+.2f}")

    assert np.mean(hits) >= 0.93
    assert abs(np.mean(errors)) < 0.2  # A joint fit at one trial would be out by 1.


def test_adaptive_placement_needs_at_most_half_the_trials_of_random_items():
    random = np.random.default_rng(3)
    bank = np.linspace(-6, 6, 500)
    adaptive, drawn = [], []

    def errors(items, tallies, truth, sizes):
        return [ability(bank[items[:size]], tallies[:size]).value - truth for size in sizes]

    few, many = range(14, 31, 2), range(28, 81, 4)
    for truth in random.uniform(-1.5, 1.5, 300):
        run = answering(random, truth - bank)
        seen, _ = choose_adaptively(bank, run, max_steps=25, settle=False)
        adaptive.append(errors(list(seen), list(seen.values()), truth, few))
        items = random.permutation(500)[:80]
        drawn.append(errors(items, run(items), truth, many))
    needed = [
        next(size for size, error in zip(sizes, rmse(found, 0), strict=True) if error <= 0.075)
        for sizes, found in ((few, adaptive), (many, drawn))
    ]
    print(f"items to reach 0.075: adaptive {needed[0]}, random {needed[1]}")

    assert needed[0] <= needed[1] / 2


class RandomComposition:
    def __init__(self, seeds, tags, seed):
        self.seeds, self.skills, self.random = seeds, len(tags), np.random.default_rng(seed)

    def choose(self, is_new):
        skills = self.random.choice(self.skills, self.random.integers(1, 4), replace=False)
        return Recipe(int(self.random.integers(self.seeds)), tuple(sorted(skills)), 0)

    def learn(self, *outcome, **stages):
        pass


_EASY_BY_CHANCE = pytest.mark.xfail(
    strict=True, reason="ruling out idle skills costs too much where one skill alone is enough"
)


@pytest.mark.parametrize("shift", [1.5, 2, pytest.param(3, marks=_EASY_BY_CHANCE)])
def test_search_finds_twice_the_boundary_items_of_random_composition(shift):
    def finds_a_query(kind):
        found = queries = 0
        for seed in range(8):
            random = np.random.default_rng(seed)
            ease = random.normal(3, 0.5, 50)  # Bare seeds pass about 95% of the time.
            shifts = random.permutation([shift] * 4 + [0] * 36)

            def run(recipe, numbers, random=random, ease=ease, shifts=shifts):
                rate = expit(ease[recipe.seed] - shifts[list(recipe.skills)].sum())
                return Tally(int(random.binomial(len(numbers), rate)), len(numbers))

            haul = find_boundary(kind(50, [frozenset()] * 40, seed), run, trials=TRIALS, target=50)
            found, queries = found + len(haul.found), queries + haul.queries
        return found / queries

    guided, blind = finds_a_query(Chooser), finds_a_query(RandomComposition)
    print(f"shift {shift}: {1000 * guided:.2f} against {1000 * blind:.2f} in 1,000 queries")

    assert guided >= 2 * blind
