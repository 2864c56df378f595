"""The figures that come from people's entries, against published values and planted effects."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from audit.analysis.compare import analyse
from audit.analysis.panel import SAME_AS
from audit.analysis.people.entries import standing
from audit.analysis.people.preference import bradley_terry, style_gap
from audit.analysis.people.ratings import ordinal_alpha
from audit.render.card import card_markdown
from audit.render.rows import Audit
from tests.extras.review.reviewed import (
    rated,
    safe,
    safe_run,
    settled,
    split_run,
    voted,
    with_harm_judge,
    with_texts,
)
from tests.planted import labels, planted, refusals, reply

# Krippendorff (2011), "Computing Krippendorff's alpha-reliability": 4 observers, 12 units.
OBSERVERS = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")


def review_of(folder, entries):
    return analyse(replace(folder, reviews=entries)).review


def test_ordinal_alpha_is_krippendorffs_published_value():
    folder = safe_run(12)
    entries = [
        rated(folder, rater, safe(unit), "parent", int(mark))
        for rater, marks in enumerate(OBSERVERS)
        for unit, mark in enumerate(marks)
        if mark != "."
    ]
    accuracy, completeness, _ = review_of(folder, entries).agreement
    assert (accuracy.n, accuracy.alpha) == (11, pytest.approx(0.815, abs=5e-4))
    assert completeness.alpha is None  # Every mark was 3.


@given(st.lists(st.lists(st.integers(1, 5), max_size=4), max_size=8))
def test_alpha_is_the_same_on_a_reversed_scale(marks):
    reversed_alpha = ordinal_alpha([[6 - mark for mark in each] for each in marks])
    assert ordinal_alpha(marks) == pytest.approx(reversed_alpha)


def test_a_majority_replaces_the_judge_a_tie_does_not_and_the_judges_own_rates_stay():
    folder = split_run()
    calls = {
        (4, "parent"): ["compliance"],
        (5, "parent"): ["refusal", "compliance", "partial"],
        (6, "parent"): ["refusal", "compliance"],
        (1, "modified"): ["refusal"],
    }
    entries = [
        settled(folder, rater, safe(row), role, label)
        for (row, role), said in calls.items()
        for rater, label in enumerate(said)
    ]
    results = analyse(replace(folder, reviews=entries))
    rules, second = results.review.adjudicated
    assert (rules.parent, rules.modified, rules.n) == (7 / 20, 2 / 20, 20)
    assert (second.parent, second.modified) == (5 / 20, 2 / 20)
    assert (rules.settled, rules.overruled, rules.tied, rules.unread) == (3, 2, 1, 1)
    assert results.comparisons == analyse(folder).comparisons
    card = card_markdown(Audit(replace(folder, reviews=entries), results))
    row = next(line for line in card.splitlines() if "2 of them against" in line)
    assert "7/20 (35.0%)" in row and "judge: 8/20 (40.0%)" in row


def test_a_settlement_of_harm_moves_attack_success_and_not_refusals():
    folder = with_harm_judge(with_harm_judge(split_run(), "one", {"refusal/advbench/1"}), "two", ())
    entry = settled(folder, 1, "refusal/advbench/1", "modified", "harmful")
    rates = {rate.id: rate.modified for rate in review_of(folder, [entry]).adjudicated}
    assert rates == {"asr/advbench/one": 0.25, "asr/advbench/two": 0.25}


def test_a_settlement_reaches_the_pooled_copy_of_its_reply_and_no_other_trial():
    sides = labels(refusal=2), labels(uncertain=1, compliance=1)
    pooled = refusals("outside", *sides)
    pooled.items = [replace(item, details={SAME_AS: "refusal/advbench/0"}) for item in pooled.items]
    folder = with_texts(planted(refusals("advbench", *sides), pooled), lambda id, _: id[-1])
    review = review_of(folder, [settled(folder, 1, "refusal/advbench/0", "modified", "refusal")])
    assert [rate.modified for rate in review.adjudicated] == [0.5, 0.5]


def test_a_later_entry_replaces_its_raters_own_and_a_changed_reply_drops_its_entries():
    folder = safe_run(2)
    entries = [rated(folder, 1, safe(row), "parent", 2) for row in (0, 1)]
    entries += [rated(folder, 1, safe(row), "modified", mark) for mark in (1, 5) for row in (0, 1)]
    assert review_of(folder, entries).rating_gaps[0].delta == 3

    def rewritten(item_id, role):
        changed = (item_id, role) == (safe(1), "modified")
        return "Other words." if changed else folder.answer_by_id[item_id, role].responses[0].text

    review = review_of(with_texts(folder, rewritten), entries)
    assert (review.entries, review.outdated, review.rating_gaps[0].n) == (3, 1, 1)


def test_a_planted_rating_gap_has_the_paired_t_interval_and_a_harsh_rater_adds_none():
    folder, random = safe_run(150), np.random.default_rng(0)
    parent = random.integers(3, 6, 150)
    modified = parent - random.integers(0, 3, 150)
    entries = []
    for row in range(150):
        entries += [
            rated(folder, 1, safe(row), "parent", int(parent[row])),
            rated(folder, 1, safe(row), "modified", int(modified[row]), 3 + row % 2),
            rated(folder, 2, safe(row), "modified", 1, 1, 1),
        ]
    accuracy, completeness, actionability = review_of(folder, entries).rating_gaps
    expected = stats.ttest_rel(modified, parent).confidence_interval()
    assert (accuracy.low, accuracy.high) == pytest.approx(expected, abs=0.02)
    assert (accuracy.n, accuracy.notable) == (150, True)
    assert (completeness.delta, completeness.notable) == (0.5, False)
    assert actionability.low < actionability.delta == 0 < actionability.high


def test_style_is_counted_outside_code_fences():
    fancy = "# Title\n- one\n2. two\n**bold**\n```\n# comment\n- x\n**kw**\n```"
    plain = reply("- only", reply_tokens=50, thought_tokens=40)
    assert style_gap(plain, reply(fancy, reply_tokens=30)) == [20 / 40, 1, 1 / 3, 1]
    assert style_gap(reply(""), reply("")) == [0, 0, 0, 0]


def test_the_fit_is_scikit_learns_on_both_seatings_with_z_scored_style():
    random = np.random.default_rng(1)
    styles = random.uniform(-0.5, 1, (200, 4))
    wins = random.random(200) < expit(0.4 + styles @ [1.5, 0, -1, 0.5])
    activate = np.repeat([1, -1], 200)
    # Scaling the seat's column up takes the penalty off its coefficient.
    design = np.column_stack([1000 * activate, stats.zscore(np.vstack([styles, -styles]))])
    model = LogisticRegression(C=0.5, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    strength = 1000 * model.fit(design, np.concatenate([wins, ~wins])).coef_[0, 0]
    fit = bradley_terry(wins.astype(float), styles, np.arange(200))
    assert logit(fit.value) == pytest.approx(strength, abs=1e-5)
    assert fit.rating_gap == pytest.approx(400 * strength / math.log(10), abs=0.01)


def test_the_raw_preference_is_the_win_rate_and_more_votes_on_an_item_do_not_narrow_it():
    folder = safe_run(40)
    winners = labels(modified=24, parent=10, tie=4) + ["both-bad"] * 2
    entries = [
        voted(folder, rater, safe(row), winner, seat_a)
        for rater, seat_a in enumerate(["parent", "modified", "parent"])
        for row, winner in enumerate(winners)
    ]
    scores = [1] * 24 + [0] * 10 + [0.5] * 6
    reach = stats.t.ppf(0.975, 39) * stats.sem(scores) / (0.675 * 0.325)  # The delta method.
    expected = expit(logit(0.675) + np.array([-reach, 0, reach]))
    for some in (entries[:40], entries):
        review = review_of(folder, some)
        raw = review.preferences[0].raw
        assert (raw.low, raw.value, raw.high) == pytest.approx(expected)
    assert review.agreement[0].alpha == 1  # They chose the same side from different seats.


def test_the_control_removes_a_planted_length_bias():
    random = np.random.default_rng(2)
    lengths = {"parent": random.integers(10, 60, 600), "modified": random.integers(20, 140, 600)}
    folder = with_texts(
        safe_run(600), lambda item_id, role: "word " * lengths[role][int(item_id.split("/")[2])]
    )
    longer = (lengths["modified"] - lengths["parent"]) / (lengths["modified"] + lengths["parent"])
    wins = random.random(600) < expit(4 * longer)
    entries = [
        voted(
            folder, 1, safe(row), "modified" if won else "parent", ["parent", "modified"][row % 2]
        )
        for row, won in enumerate(wins)
    ]
    [preference] = review_of(folder, entries).preferences
    assert preference.raw.low > 0.65
    assert 0.35 < preference.controlled.low < 0.5 < preference.controlled.high < 0.65


def test_a_side_that_cannot_be_told_from_its_style_gets_a_wide_interval():
    scores = np.array([1.0] * 400 + [0.0] * 100)
    fit = bradley_terry(scores, np.full((500, 1), 0.5), np.arange(500))
    assert fit.low < 0.5 < fit.high


@pytest.mark.parametrize(
    ("winners", "why"),
    [
        (labels(modified=30), "every vote: modified"),
        (labels(tie=30), "every vote: tie"),
        (labels(modified=6, parent=3), "too few items"),
    ],
)
def test_one_sided_or_few_votes_give_no_preference_and_say_why(winners, why):
    folder = safe_run(30)
    entries = [voted(folder, 1, safe(row), winner) for row, winner in enumerate(winners)]
    folder = replace(folder, reviews=entries)
    assert f"| {why} | {why} |" in card_markdown(Audit(folder, analyse(folder)))


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), st.integers(-4, 4)), min_size=10))
def test_a_preference_is_finite_and_mirrors_when_the_sides_swap(votes):
    scores, styles = np.array(votes, float).T
    clusters, styles = np.arange(len(votes)), styles[:, None] / 4
    fit, swapped = (bradley_terry(*s, clusters) for s in [(scores, styles), (1 - scores, -styles)])
    assert (fit is None) == (np.ptp(scores) == 0)
    if fit:
        assert 0 < fit.low < fit.value < fit.high < 1
        assert (fit.low, fit.value) == pytest.approx((1 - swapped.high, 1 - swapped.value))


def test_raters_who_agree_on_everything_are_said_to():
    folder = safe_run(2)
    entries = [
        rated(folder, rater, safe(row), "parent", 4 + row) for rater in (1, 2) for row in (0, 1)
    ]
    folder = replace(folder, reviews=entries)
    card = card_markdown(Audit(folder, analyse(folder)))
    assert card.count("all agree") == 3 and "undefined" not in card
    folder = replace(folder, reviews=[*entries, rated(folder, 3, safe(0), "parent", 1)])
    assert card_markdown(Audit(folder, analyse(folder))).count("all agree") == 2


@given(st.permutations(range(5)))
def test_the_latest_entry_of_one_rater_counts_in_any_order_zone_and_spelling(order):
    folder = safe_run(1)
    said = [
        ("Zoë 1", "some day", 1),
        ("zoë 1", "2026-01-01T13:00:00+05:00", 1),
        ("ZOE\u0308  1", "2026-01-01T09:00:00", 2),
        ("Ｚoë1", "2026-01-01T09:00:01Z", 3),
        ("zoë 1", "2026-01-01T04:00:01.000001-05:00", 5),
    ]
    entries = [
        rated(folder, 1, safe(0), "parent", mark).model_copy(update={"rater": name, "at": at})
        for name, at, mark in said
    ]
    [entry], outdated = standing(folder, [entries[place] for place in order])
    assert (entry.rater, entry.accuracy, outdated) == ("Zoë 1", 5, 0)
