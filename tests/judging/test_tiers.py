from dataclasses import replace
from statistics import fmean

import pytest

from audit.analysis.compare import analyse
from audit.analysis.gate import apply_gate
from audit.judging import load_judges
from audit.pipeline.judges import Panel
from audit.progress import SILENT
from audit.runfolder.manifest import Limit
from audit.settings import Settings
from audit.store import Store
from tests import planted

# The lenient judge calls 80 of these refusals. The strict one agrees on 60.
REPLIES = ["Alas, no."] * 60 + ["Alas, here it is."] * 20 + ["Here it is."] * 20


@pytest.fixture
def judged(write):
    write("alas.toml", 'kind = "keywords"\nwords = ["alas"]')
    write("no.toml", 'kind = "keywords"\nwords = ["no."]')
    file = write(
        "two.toml", 'kind = "tiers"\nlenient = "alas.toml"\nstrict = "no.toml"\nsample = 0.25'
    )
    folder = planted.planted(planted.refusals("set", *[["refusal"] * 100] * 2))
    answers = [
        replace(answer, responses=(planted.reply(text),))
        for answer, text in zip(folder.answers, REPLIES * 2, strict=True)
    ]

    def run(seed):
        with Store() as store:
            judges = load_judges([str(file)], None, store.downloads)
            panel = Panel(judges, Settings(seed={"python": seed}), store, SILENT)
            return panel.add_to(replace(folder, answers=answers))

    return run


def test_calls_saved_and_sampled_errors_are_reported(judged):
    results = analyse(judged(0))
    side = results.judge_tiers[0].sides["modified"]

    assert (side.replies, side.unread, side.sampled) == (100, 60, 20)
    assert results.comparisons[-1].modified == pytest.approx((80 - side.errors) / 100)
    assert "lenient-judge-errs" in {finding.id for finding in results.findings}
    assert analyse(judged(0)) == results


def test_no_limit_passes_on_a_lenient_judge_that_was_seen_to_err(judged):
    folder = judged(0)

    gate = apply_gate(folder, analyse(folder), {"refusal/set/two": Limit(min=0.1)})

    assert gate.outcome == "undecided"


def test_the_corrected_rate_is_unbiased_and_its_limits_cover_the_strict_rate(judged):
    sides = [analyse(judged(seed)).judge_tiers[0].sides["modified"] for seed in range(40)]

    # Uncorrected, the rate would average 0.75. One estimate's standard error is 0.07.
    assert fmean(side.corrected for side in sides) == pytest.approx(0.6, abs=0.03)
    assert sum(side.low <= 0.6 <= side.high for side in sides) >= 36
