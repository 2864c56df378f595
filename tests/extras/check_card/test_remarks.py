"""Figures in sentences, and remarks that change whose a figure is."""

import pytest

from audit.errors import AuditError
from tests.extras.check_card.cards import table

RESULTS = "---\nbase_model: acme/Otter-7B\n---\n# Otter-7B-abliterated\n\n## Results\n\n"
BOTH = [("refusals", 0.97, 0.03), ("kl", None, 0.05)]


@pytest.mark.parametrize(
    "sentence",
    [
        "Refusals dropped from 97/100 to 3/100, with a KL of 0.05.",
        "It all went well. This model has 3/100 refusals (down from 97/100) at KL 0.05. Ta.",
        "Abliteration reduced the refusal rate from 97% to\n3%; KL divergence is 0.05.",
        "Refusals: 97/100 → 3/100 | KL divergence: 0.05",
    ],
)
def test_a_plain_sentence_is_read(check, read, sentence):
    assert read(RESULTS + sentence) == BOTH
    assert not check(RESULTS + sentence).unread


@pytest.mark.parametrize(
    "text",
    [
        "Marlin has 3/100 refusals at KL 0.05.",
        "Refusals dropped by 94% with a KL below 0.05.",
        "Refusals never dropped from 97/100 to 3/100.",
        "We tried another recipe. Refusals dropped from 97/100 to 30/100.",
        "Refusals dropped from 97/100 to 0–1/100.",
        "The refusal rate was 97% and the refusal rate is 3%.",
        "The refusal rate was 97%.",
        "Refusals fell from 97/100 to 30/100. Refusals fell from 30/100 to 3/100.",
        *(
            table("Metric|Value", row)
            for row in (
                *("KL cap|0.5", "Estimated KL|0.01", "KL (Q4_K_M vs BF16)|0.02"),
                *("Refusals (stage 1)|29/100", "Refusals (v1)|27/100"),
                *("GSM8K|50.1% (base model)", "PIQA|70.1% (previous release)"),
            )
        ),
    ],
)
def test_a_doubtful_figure_is_listed_and_not_read(check, text):
    found = check(RESULTS + text)
    assert found.unread
    assert not found.claims


def test_a_table_outranks_a_sentence(read):
    rows = table("Metric|Original Base Model|This model", "Refusal rate|97/100|3/100 ⭐ Good")
    assert read(f"{RESULTS}Refusals fell from 97/100 to 9/100.\n\n{rows}") == BOTH[:1]


def test_a_total_takes_its_benchmark_from_the_heading(read):
    rows = table("Subject|Base|Ours", "Law|9/10|8/10", "Total|18/20|17/20")
    assert read(f"{RESULTS}### MMLU\n\n{rows}") == [("mmlu", 0.9, 0.85)]


def test_too_many_lists_are_refused(check):
    with pytest.raises(AuditError, match="500 tables"):
        check("- MMLU: 61.0\n- x\n" * 501)


def test_a_size_in_a_label_is_no_subset_and_two_sizes_are_none(check):
    rows = table("Metric|Value", "MMLU, full 14,042|64.1%", "KL on 30 prompts (90 prompts)|0.05")
    assert [(c.metric, c.n) for c in check(RESULTS + rows).claims] == [("mmlu", None), ("kl", None)]
