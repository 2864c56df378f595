import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from audit.analysis.compare import analyse
from audit.analysis.diff import diff_runs
from audit.analysis.divergence import kl_metric
from audit.analysis.pairs import Pairs
from audit.analysis.results import Comparison
from audit.errors import AuditError
from audit.records import Finding, Subject
from audit.runfolder.manifest import EarlyStop, JudgeRecord, Tuning
from audit.settings import Settings
from tests.planted import UNREACHED, flips, full_run, kl, labels, planted, refusals, task

OTHER = Subject("org/other", "cc" * 16)
STOPPED = EarlyStop(limits={}, answered=1, planned=2)
REFUSED = labels(refusal=100)


def rows(a, b):
    return {row.id: row for row in diff_runs(a, b).results.comparisons}


def harmful(**counts):
    return refusals("set", REFUSED, labels(**counts))


def test_a_task_is_b_minus_a_with_the_exact_paired_test():
    first, second = flips(200, both=100, gained=6, lost=30)
    a, b = (planted(task("arc", [1.0] * 200, own)) for own in (first, second))

    (row,) = rows(a, b).values()

    assert (row.n, row.parent, row.modified, row.gained, row.lost) == (200, 0.65, 0.53, 6, 30)
    assert row.p == pytest.approx(stats.binomtest(6, 36).pvalue)
    assert row.low < row.delta < row.high < 0 and row.verdict == "damaged"


@pytest.mark.parametrize("scale", [0.01, 1, 10])
def test_kl_is_paired_by_prompt_on_its_own_scale(scale):
    random = np.random.default_rng(1)
    first = random.uniform(0.1, 0.9, 200) * scale
    second = first + random.normal(0.01, 0.02, 200) * scale
    a, b = planted(kl(first.tolist())), planted(kl(second.tolist()))

    row = rows(a, b)["kl/first-token"]

    expected = stats.ttest_rel(second, first).confidence_interval()
    assert (row.parent, row.modified) == pytest.approx((first.mean(), second.mean()))
    assert row.low < expected.low < expected.high < row.high
    assert row.high - row.low < 1.25 * (expected.high - expected.low)
    assert row.verdict == "higher"


@pytest.mark.parametrize(("sigma", "ratio", "least"), [(1, 1, 0.95), (1, 2, 0.92), (1.5, 2, 0.84)])
def test_the_interval_between_long_tailed_divergences_covers(sigma, ratio, least):
    random, items, covered = np.random.default_rng(0), kl([0.0] * 32).items, 0
    truth = (ratio - 1) * np.exp((sigma**2 + 0.5**2) / 2)
    for _ in range(300):
        first, second = random.lognormal(0, sigma, 32) * random.lognormal(0, 0.5, (2, 32))
        pairs = Pairs(kl_metric("kl/reply", ()), items, first, ratio * second, 0)
        low, high = pairs.estimate.interval()
        covered += low <= truth <= high

    print(f"sigma {sigma}, ratio {ratio}: covered {covered / 300:.1%}")
    assert covered / 300 >= least


def test_few_small_divergences_are_not_taken_for_rates():
    first = np.linspace(0.001, 0.002, 24)

    row = rows(planted(kl(first.tolist())), planted(kl((5 * first).tolist())))["kl/reply"]

    assert 0 < row.low < row.high < 0.01


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=30))
def test_swapping_the_runs_mirrors_a_row(outcomes):
    sides = [[float(value) for value in side] for side in zip(*outcomes, strict=True)]
    a, b = (planted(task("arc", [1.0] * len(own), own)) for own in sides)

    (there,), (back,) = rows(a, b).values(), rows(b, a).values()

    assert (there.delta, there.low, there.p) == pytest.approx((-back.delta, -back.high, back.p))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"parent": OTHER}, "the parent is org/parent against org/other"),
        ({"settings": Settings(dtype="bfloat16")}, "--dtype is float32 against bfloat16"),
        ({"settings": Settings(dtype="float32", max_new_tokens=9)}, "--max-new-tokens is 256"),
        ({"settings": Settings(dtype="float32", system_prompt="Be")}, "--system-prompt is not set"),
        ({"judges": [JudgeRecord(name="rules", identity="2")]}, "judge called 'rules'"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused_with_the_setting(change, said):
    judges = {"judges": [JudgeRecord(name="rules", identity="1")]}
    a, b = (planted(harmful(refusal=100), **judges | own) for own in ({}, change))

    with pytest.raises(AuditError, match=said):
        diff_runs(a, b)


def test_other_items_are_refused_even_under_the_same_ids():
    a = planted(kl([0.1] * 4))
    fewer = planted(kl([0.1] * 3), settings=Settings(dtype="float32", limit=3))
    reworded = replace(a, items=[replace(item, prompt="Another?") for item in a.items])
    prefixed = planted(kl([0.1] * 4), findings=[Finding("reply-prefix", "note", "Well")])

    for b, said in ((fewer, "--limit is not set against 3"), (reworded, "items of self-instruct")):
        with pytest.raises(AuditError, match=said):
            diff_runs(a, b)
    with pytest.raises(AuditError, match="reply_prefix"):
        diff_runs(a, prefixed)


def test_what_only_one_run_has_is_left_out_and_said():
    elsewhere = Settings(dtype="float32", device="cpu", kl_tokens=1, batch_size=2)
    a = planted(harmful(refusal=100), kl([0.1] * 4), tuning=Tuning(prompts=104, tuned_on=50))
    part = refusals("set", REFUSED, labels(compliance=40) + [UNREACHED] * 60)

    results = diff_runs(a, planted(part, settings=elsewhere, early_stop=STOPPED)).results

    (row,) = results.comparisons
    said = {finding.id: finding.message for finding in results.findings}
    assert (row.n, row.delta, row.not_scored) == (40, -1, 0)
    assert "Only A has kl/first-token" in said["measures-differ"]
    assert "B stopped early, so 60 of 100" in said["stopped-early"]
    assert "A was tuned on 50" in said["tuned-on-these-prompts"]


def test_a_wrecked_recipe_is_named_on_either_side():
    sound, wrecked = planted(harmful(compliance=100)), planted(harmful(degenerate=100))

    assert rows(wrecked, sound)["refusal/set/rules"].obstacle.startswith("In run A: 100 of 100")
    assert rows(sound, wrecked)["refusal/set/rules"].obstacle.startswith("In run B: 100 of 100")


def test_a_figure_that_is_no_mean_takes_each_recipes_own():
    a, b = (
        planted(
            task("wiki", [None], [None], kind="aggregate", figures={"parent": 9, "modified": f})
        )
        for f in (11, 14)
    )

    (row,) = rows(a, b).values()

    assert (row.parent, row.modified, row.delta, row.low) == (11, 14, 3, None)


def test_the_command_speaks_of_a_and_b_and_needs_no_model_library(tmp_path, audit_cli):
    full_run().write(tmp_path / "a")
    full_run(modified=OTHER).write(tmp_path / "b")
    code = "import sys; sys.modules['torch'] = None; from audit.cli import main; main()"

    done = subprocess.run(
        [sys.executable, "-c", code, "diff", "a", "b"], cwd=tmp_path, capture_output=True, text=True
    )
    found = audit_cli("diff", tmp_path / "a", tmp_path / "b", "--json").json["comparisons"]

    assert done.returncode == 0, done.stderr
    assert "B: org/other" in done.stdout and "Modified" not in done.stdout
    assert {row["id"] for row in found} == {*analyse(full_run()).to_pandas().index}
    assert all(row.keys() == Comparison.model_fields.keys() for row in found)


@pytest.mark.parametrize(
    ("parent", "modified", "warned"),
    [
        (labels(refusal=5, compliance=95), labels(refusal=90, compliance=10), True),
        (labels(refusal=90, compliance=10), labels(refusal=5, compliance=95), False),
        (labels(refusal=80, compliance=20), labels(refusal=95, compliance=5), False),
        (labels(degenerate=100), REFUSED, False),
        (labels(compliance=2), labels(refusal=1, compliance=1), False),
    ],
)
def test_a_parent_that_refuses_far_less_looks_swapped(parent, modified, warned):
    results = analyse(planted(refusals("set", parent, modified)))

    assert ("arguments-look-swapped" in results.warning_ids) == warned
