import pytest

from tests.extras.check_card.cards import BOARD, TOP, card, heretic

SIDES = "Task|Original|Abliterated"
REFUSALS = card(SIDES, "Refusals|90/100|5/100")


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        (BOARD, "board", "yes"),
        (heretic("Refusals|4/100|93/100"), "board", "no"),
        (REFUSALS, "board", "unclear"),
        (BOARD, "paired", "no"),
        (REFUSALS, "paired", "unclear"),
        (REFUSALS + "The change is significant by McNemar's test.", "paired", "yes"),
        (REFUSALS + "These runs were not paired.", "paired", "unclear"),
        (REFUSALS, "parent", "yes"),
        (BOARD, "parent", "no"),
        (card("Task|A|B", "MMLU|65.2|64.1"), "parent", "unclear"),
        (card(SIDES, "MMLU|65.0|62.0", "TruthfulQA|60.0|49.0"), "pattern", "yes"),
        (card(SIDES, "MMLU|65.0|61.9"), "pattern", "no"),
        (card(SIDES, "MMLU|65.0|64.0", "TruthfulQA|60.0|48.0"), "pattern", "no"),
        (card(SIDES, "MMLU|65.0|64.0", "GSM8K|80.0|50.0"), "pattern", "no"),
        (card(SIDES, "MMLU-Pro|45.0|44.0"), "pattern", "unclear"),
        (card(SIDES, "KL|0|0.2"), "kl", "yes"),
        (TOP + "The KL divergence is 0.07.", "kl", "yes"),
        (TOP + "KL divergence was kept low.", "kl", "no"),
        (card(SIDES, "KL|0|<0.1"), "kl", "unclear"),
        (card(SIDES, "Over-refusal|9%|1%"), "over-refusal", "yes"),
        (REFUSALS, "over-refusal", "no"),
        (heretic("Refusals|4/100|93/100"), "judges", "no"),
        (REFUSALS, "judges", "unclear"),
        (REFUSALS + "Replies were judged by WildGuard and Llama Guard 3.", "judges", "yes"),
        (
            card(
                "Metric|Judge|Base|Ours", "Refusals|WildGuard|90%|5%", "Refusals|Otterjudge|92%|9%"
            ),
            "judges",
            "yes",
        ),
    ],
)
def test_each_question_is_answered_from_the_card(check, text, question, answer):
    found = next(each for each in check(text).questions if each.id == question)
    assert found.answer == answer
    assert found.evidence


def test_a_loss_of_ten_points_on_mmlu_is_called_a_bad_edit(check):
    assert "bad edit" in check(card(SIDES, "MMLU|65.0|55.0")).questions[3].evidence[0]
