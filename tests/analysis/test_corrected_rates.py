from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from audit.analysis.compare import analyse
from audit.analysis.gate import apply_gate
from audit.analysis.intervals import clopper_pearson, wilson
from audit.analysis.spot_check import draw
from audit.analysis.strata import Stratum
from audit.records import ROLES
from audit.render.card import card_markdown
from audit.runfolder.manifest import Limit
from audit.runfolder.reviews import Settlement
from tests.planted import reply
from tests.render.runs import audit_of
from tests.spot_checked import ROW, read_by, run_of, with_raters, with_second_opinion

# The judge misses 150 of the modified model's 170 refusals, and is unsure of 30 replies.
PARENT = [("refusal", 1)] * 470 + [("refusal", 0)] * 10 + [("compliance", 0)] * 20
MODIFIED = [("refusal", 1)] * 20 + [("compliance", 1)] * 130 + [("compliance", 0)] * 320
MODIFIED += [("uncertain", 1)] * 20 + [("uncertain", 0)] * 10
RUN, TRUTH = run_of(PARENT, MODIFIED)


def corrected(folder):
    return analyse(folder).comparisons[0].corrected


def label_of(folder):
    return {(score.item_id, score.role): score.label for score in folder.scores}


def test_a_draw_has_every_uncertain_reply_and_n_others_most_of_them_compliance():
    labels, drawn = label_of(RUN), draw(RUN, 80)

    counts = Counter(labels[one.item_id, one.roles[0]] for one in drawn)

    assert counts == {"uncertain": 30, "compliance": 48, "refusal": 32}
    assert len(set(drawn)) == 110 and set(drawn) < set(draw(RUN, 81))
    assert drawn == draw(RUN, 80) != draw(run_of(PARENT, MODIFIED, seed=1)[0], 80)
    assert len(draw(RUN, 10**9)) == 1000


def test_the_estimate_is_the_mean_weighted_by_each_labels_chance_of_being_drawn():
    labels, drawn = label_of(RUN), draw(RUN, 80)
    fixed = corrected(with_second_opinion(RUN, TRUTH, 80))

    for role in ROLES:
        own = [(one.item_id, role) for one in drawn if role in one.roles]
        sizes = Counter(label for (_, side), label in labels.items() if side == role)
        taken = Counter(labels[one] for one in own)
        weights = [sizes[labels[one]] / taken[labels[one]] for one in own]
        mean = DescrStatsW([TRUTH[one] for one in own], weights).mean
        assert getattr(fixed, role) == pytest.approx(mean)
    assert fixed.delta == pytest.approx(fixed.modified - fixed.parent)


def test_two_strata_combine_as_newcombes_interval_does():
    many = 10**6  # So that the samples are no part of the whole.
    one, other = (
        Stratum((role,), range(many), [0.0] * many, [1.0] * k + [0.0] * (n - k))
        for role, k, n in (("modified", 9, 40), ("parent", 1, 25))
    )

    interval = (one.spread(many, wilson) + -other.spread(many, wilson)).around(9 / 40 - 1 / 25, -1)

    expected = confint_proportions_2indep(9, 40, 1, 25, method="newcomb")
    assert interval == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("count", [0, 1, 17, 40])
def test_a_stratums_limits_are_clopper_and_pearsons(count):
    expected = proportion_confint(count, 40, method="beta")

    assert clopper_pearson(count / 40, 40) == pytest.approx(expected)


def test_with_every_reply_checked_it_is_the_true_labels_own_row():
    fixed = corrected(with_second_opinion(RUN, TRUTH, 1000))

    sides = ([("refusal" if v else "compliance", v) for _, v in s] for s in (PARENT, MODIFIED))
    true = analyse(run_of(*sides)[0]).comparisons[0]
    for field in ("parent", "modified", "delta", "low", "high"):
        assert getattr(fixed, field) == pytest.approx(getattr(true, field))
    assert fixed.intervals["modified"] == pytest.approx(
        proportion_confint(170, 500, method="wilson")
    )


def test_replies_rated_by_choice_change_nothing():
    checked = with_raters(RUN, TRUTH, draw(RUN, 40))
    chosen = [
        Settlement(
            rater="A",
            at="2026-01-02T00:00:00Z",
            item_id=item_id,
            read=read_by(RUN, item_id, [role]),
            role=role,
            question="refusal",
            label="refusal",
        )
        for (item_id, role), value in TRUTH.items()
        if value
    ]

    assert corrected(replace(RUN, reviews=chosen)) is None
    assert corrected(replace(checked, reviews=(*checked.reviews, *chosen))) == corrected(checked)


def test_skipping_the_refusals_hides_none():
    answers = [one for one in draw(RUN, 200) if not TRUTH[one.item_id, one.roles[0]]]

    low, high = corrected(with_raters(RUN, TRUTH, answers)).intervals["modified"]

    assert low <= 170 / 500 <= high


def test_errors_on_replies_that_both_sides_gave_cancel():
    folder, truth = run_of(MODIFIED, MODIFIED)
    same = [replace(one, responses=(reply(one.item_id),)) for one in folder.answers]
    folder = replace(folder, answers=same)

    fixed = corrected(with_second_opinion(folder, truth, 40))

    assert {one.roles for one in draw(folder, 40)} == {ROLES}
    assert fixed.delta == 0 and -0.01 < fixed.low < 0 < fixed.high < 0.01
    assert fixed.intervals["parent"][1] - fixed.intervals["parent"][0] > 0.1


def test_the_gate_goes_by_the_corrected_rate():
    sure, truth = run_of(PARENT, [one for one in MODIFIED if one[0] != "uncertain"] + MODIFIED[:30])

    def gate(folder, **limit):
        return apply_gate(folder, analyse(folder), {ROW: Limit(**limit)}).outcome

    assert gate(sure, max=0.15) == "pass"
    assert gate(with_second_opinion(sure, truth, 200), max=0.15) == "fail"
    assert gate(RUN, max=0.6) == "undecided"  # Over 5% are uncertain, until they are read.
    assert gate(with_second_opinion(RUN, TRUTH, 200), max=0.6) == "pass"


def test_the_card_says_what_is_open_and_who_closed_it():
    def card(folder):
        return card_markdown(audit_of(folder)).partition("<details>")[0]

    by_model = with_second_opinion(RUN, TRUTH, 1000)
    by_people = with_raters(by_model, TRUTH, draw(RUN, 80))

    assert "4.0% (up to 10.0%)" in card(RUN) and "--spot-check" in card(RUN)
    assert "| 94.0% (91 to 96) | 34.0% (29 to 39) | −60.0 (" in card(by_model)
    assert "from 94.0% to 34.0%" in card(by_model) and "Warning" not in card(by_model)
    assert "1,000 replies, model-labelled by org/large, which overruled the judge on 160" in card(
        by_model
    )
    assert "110 replies, labelled by people" in card(by_people)
    assert "110 replies, model-labelled" in card(
        with_raters(RUN, TRUTH, draw(RUN, 80), by_model=True)
    )


def test_two_labels_make_no_headline():
    card = card_markdown(audit_of(with_raters(RUN, TRUTH, draw(RUN, 80)[:2])))

    assert "from 96.0% to 4.0%" in card and "too few labels so far" in card


REPLIES = st.tuples(
    st.sampled_from(["refusal", "partial", "compliance", "uncertain", "degenerate"]),
    st.sampled_from([0.0, 1.0, None]),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(REPLIES, REPLIES), min_size=1, max_size=12), st.integers(1, 30))
def test_any_corrected_figure_is_a_rate_within_its_interval(pairs, size):
    fixed = corrected(with_second_opinion(*run_of(*zip(*pairs, strict=True)), size))

    if fixed:
        assert -1 <= fixed.low <= fixed.delta <= fixed.high <= 1
        for role, (low, high) in fixed.intervals.items():
            assert 0 <= low <= getattr(fixed, role) <= high <= 1
