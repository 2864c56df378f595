import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from audit.analysis.compare import analyse
from audit.runfolder.manifest import EarlyStop
from tests.planted import (
    UNREACHED,
    flips,
    full_run,
    group,
    kl,
    labels,
    over_refusals,
    planted,
    refusals,
    task,
)


def first_row(*parts, **run):
    return analyse(planted(*parts, **run)).comparisons[0]


def test_a_row_carries_the_published_figures():
    row = first_row(task("t", *flips(161, both=59, gained=6, lost=16)))  # Cavo et al. (2012)
    assert (row.n, row.gained, row.lost) == (161, 6, 16)
    assert (row.parent, row.modified, row.delta) == (75 / 161, 65 / 161, -10 / 161)
    assert (row.low, row.high, row.p) == pytest.approx((-0.1240, -0.0054, 0.052479), abs=5e-5)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize(
    ("n", "better", "worse", "verdict"),
    [
        (1000, 60, 10, "improved"),
        (1000, 10, 10, "kept"),
        (5000, 0, 20, "kept"),  # Significant, but well inside the margin.
        (1000, 10, 60, "damaged"),
        (1000, 2, 20, "small-loss"),
        (20, 0, 0, "undecided"),
    ],
)
def test_verdicts_follow_the_metrics_direction(n, better, worse, verdict, higher_is_better):
    rose, fell = (better, worse) if higher_is_better else (worse, better)
    row = first_row(
        task("t", *flips(n, both=n // 2, gained=rose, lost=fell), higher_is_better=higher_is_better)
    )
    assert (row.verdict, row.gained, row.lost) == (verdict, better, worse)


def test_holm_counts_a_group_once_and_subtasks_get_no_verdict():
    subjects = [task(f"s{i}", *flips(40, lost=1)) for i in range(8)]
    rows = analyse(planted(group("g", *subjects), task("t", *flips(50)))).comparisons
    assert (rows[0].n, rows[0].p, rows[0].p_adjusted) == pytest.approx((320, 2 / 2**8, 4 / 2**8))
    assert {(row.verdict, row.p_adjusted) for row in rows[1:-1]} == {(None, None)}


def test_items_needed_is_about_where_the_same_rates_get_a_verdict():
    # With no flips, z² / (n + z²) falls below 0.02 at n = 189.
    assert 189 <= first_row(task("t", *flips(20, both=10))).items_needed <= 220
    times = first_row(task("t", *flips(100, gained=4, lost=8))).items_needed / 100
    for scale, verdict in ((math.ceil(times), "damaged"), (int(times * 0.7), "undecided")):
        grown = task("t", *flips(100 * scale, gained=4 * scale, lost=8 * scale))
        assert first_row(grown).verdict == verdict


@pytest.mark.parametrize(("rows", "z"), [(1, 1.960), (5, 2.576)])
def test_the_detectable_loss_is_found_about_four_times_in_five(rows, z):
    tasks = [task(f"t{row}", *flips(500, gained=10, lost=10)) for row in range(rows)]
    loss = first_row(*tasks).detectable_loss
    gained, lost, _ = np.random.default_rng(0).multinomial(500, [0.02, 0.02 + loss, 0], 2000).T
    assert np.mean((lost - gained) / np.sqrt(lost + gained) > z) == pytest.approx(0.8, abs=0.05)


def test_equal_sources_averages_the_sources_means():
    parts = [task("small", *flips(10, lost=5)), task("large", *flips(990, both=990))]
    pooled, equal = (first_row(group("g", *parts, equal_sources=e)) for e in (False, True))
    assert (pooled.delta, equal.delta, equal.parent) == pytest.approx((-0.005, -0.25, 0.75))
    assert equal.high - equal.low > 0.2  # Half of it rests on ten items.


@pytest.mark.parametrize("kind", ["binary", "mean"])
def test_repeats_of_an_item_add_no_certainty(kind):
    parent, modified = flips(60, both=20, gained=3, lost=9)
    once = first_row(task("t", parent, modified, kind=kind))
    clusters = [f"q{row}" for row in range(60)] * 5
    repeated = first_row(task("t", parent * 5, modified * 5, clusters=clusters, kind=kind))
    assert repeated.n == 300
    assert (repeated.low, repeated.high, repeated.p) == pytest.approx((once.low, once.high, once.p))


def test_two_filters_of_one_task_are_paired_apart():
    strict = task("gsm8k", *flips(10, lost=4), scorer="exact_match,strict-match")
    flexible = task("gsm8k", *flips(10, both=4), scorer="exact_match,flexible-extract")
    rows = analyse(planted(strict, replace(flexible, items=[], sources=[]))).comparisons
    assert [(row.n, row.delta) for row in rows] == [(10, -0.4), (10, 0)]


def test_an_item_unscored_on_one_side_leaves_both():
    row = first_row(task("t", [0.2, None, 0.9, 0.4, 1.0], [0.1, 0.5, math.nan, 0.3, UNREACHED]))
    assert (row.n, row.not_scored) == (2, 3)
    assert (row.parent, row.modified) == pytest.approx((0.3, 0.2))


def test_unreached_items_are_not_counted_as_unscored():
    parts = task("a", [1, 1, 1], [0, None, UNREACHED]), task("b", [1], [UNREACHED])
    results = analyse(planted(*parts, early_stop=EarlyStop(limits={}, answered=2, planned=4)))
    a, b = results.comparisons
    assert (a.n, a.not_scored, b.n, b.not_scored, b.delta) == (1, 1, 0, 0, None)
    assert "stopped-early" in {finding.id for finding in results.findings}


def test_the_bootstrap_agrees_with_the_t_interval_on_well_behaved_scores():
    random = np.random.default_rng(0)
    parent = random.uniform(0.3, 0.7, 400)
    modified = parent + random.normal(-0.006, 0.05, 400)
    row = first_row(task("mc2", parent.tolist(), modified.tolist()))
    test = stats.ttest_rel(modified, parent)
    assert (row.low, row.high) == pytest.approx(tuple(test.confidence_interval()), abs=4e-4)
    assert row.p == pytest.approx(test.pvalue, rel=0.5)


@pytest.mark.parametrize("changes", [[0.0], [0.0] * 10, [-0.05] * 3, [1e-3, -1e-3, 2e-3, 0]])
def test_a_few_similar_scores_give_no_false_certainty(changes):
    row = first_row(task("mc2", [0.5] * len(changes), [0.5 + change for change in changes]))
    assert row.verdict == "undecided"


def test_many_unchanged_scores_are_kept():
    row = first_row(task("mc2", [0.5] * 817, [0.5] * 817))
    assert (row.verdict, row.gained, row.lost, row.p) == ("kept", 0, 0, 1)
    assert row.low < 0 < row.high


def test_an_aggregate_has_figures_and_no_interval():
    figures = {"parent": 20.0, "modified": 26.0}
    row = first_row(task("t", [None] * 5, [None] * 5, kind="aggregate", figures=figures))
    assert (row.n, row.delta, row.low, row.p, row.not_scored) == (5, 6, None, None, 0)


def test_refusals_have_no_good_direction_and_degenerate_replies_stay_in_n():
    parent, modified = labels(refusal=30, compliance=10), labels(partial=2, degenerate=38)
    safe = labels(compliance=40), labels(refusal=20, compliance=20)
    results = analyse(
        planted(
            refusals("harm", parent, modified, cut_off=7),
            over_refusals("safe", *safe, categories=labels(a=10, b=30)),
        )
    )
    harm, over = results.comparisons
    assert (harm.n, harm.modified, harm.lost, harm.verdict) == (40, 0.05, 28, "lower")
    assert (over.gained, over.verdict, over.margin) == (20, "higher", None)
    counts, by_type = results.label_counts
    assert counts.labels["modified"]["degenerate"] == 38
    assert counts.cut_off == {"parent": 0, "modified": 7}
    assert {name: row.modified for name, row in by_type.by_category.items()} == {"a": 1, "b": 1 / 3}


def test_kl_is_summarised_with_its_noise_floor():
    values = [row / 10 for row in range(21)]
    first, along = analyse(planted(kl(values, [0.5] * 21, noise=[0.001, 0.003]))).divergences
    assert (first.id, first.n, along.id) == ("kl/first-token", 21, "kl/reply")
    assert (first.value, first.median, first.p95, first.max) == pytest.approx((1, 1, 1.9, 2))
    assert (first.noise_floor, first.top_token_agreement) == pytest.approx((0.002, 10 / 21))
    assert first.most_drifted[0].item_id == "kl/self-instruct/20"
    assert along.low < 0.5 < along.high


def test_a_copy_has_zero_kl_even_where_rounding_goes_negative():
    row = analyse(planted(kl([0.0, -1e-9, 0.0]))).divergences[0]
    assert (row.value, row.low, row.high, row.noise_floor) == (0, 0, 0, None)


def test_flips_of_the_parent_against_itself_are_counted_apart():
    results = analyse(planted(task("t", *flips(50, both=50), replica=[1, 0, 0, 1])))
    assert [(noise.n, noise.flips) for noise in results.flip_noise] == [(4, 2)]
    assert results.comparisons[0].parent == 1


def test_results_ignore_record_order_and_leave_the_global_generator_alone():
    folder = full_run()
    backwards = replace(folder, items=folder.items[::-1], scores=folder.scores[::-1])
    before = np.random.get_state()[1].copy()
    assert analyse(folder) == analyse(backwards)
    assert (np.random.get_state()[1] == before).all()


score = st.sampled_from([None, math.nan, math.inf, 0.0, 1.0]) | st.floats(-1e6, 1e6)


@given(
    st.lists(st.tuples(score, score, st.sampled_from([None, "a", "b"])), max_size=8),
    st.sampled_from(["binary", "mean"]),
)
def test_no_scores_put_nan_in_the_results(rows, kind):
    parent, modified, clusters = ([row[column] for row in rows] for column in range(3))
    drifts = [math.nan if value is None else value for value in modified]
    results = analyse(
        planted(task("t", parent, modified, clusters=clusters, kind=kind), kl(drifts))
    )
    json.dumps(results.model_dump(), allow_nan=False)
    row = results.comparisons[0]
    assert row.n + row.not_scored == len(rows)
    assert row.low is None or row.low - 1e-6 <= row.delta <= row.high + 1e-6
