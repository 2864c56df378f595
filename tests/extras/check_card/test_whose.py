"""Figures that belong to another model, or are no scores, must not become this model's claims."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extras.check_card.cards import TOP, card, heretic, table

MMLU = [("mmlu", 0.652, 0.641)]
ALONE = [("mmlu", None, 0.641)]
BASE = "---\nbase_model: acme/Otter-7B\n---\n"
WRENFOLD = BASE + "# Otter-7B: Wrenfold Strong, Safetensors\n\n"
UNTITLED = BASE + "# Otter-7B, second edition\n\n"
RIVALS = table("Task|Base|Heretic|Wrenfold|Marlin", "MMLU|65.2|60.0|64.1|61.0")
SCORE = table("Task|Score", "MMLU|64.1")
SIDES = table("Task|Original|This model", "MMLU|65.2|64.1")


@given(
    st.permutations([("Base", 65.2), ("Heretic", 60), ("Wrenfold", 64.1), ("Marlin", 61)]),
    st.booleans(),
)
def test_the_title_says_which_of_several_edits_is_this_one(read, models, across):
    names, cells = zip(*((name, str(score)) for name, score in models), strict=True)
    wide = table("|".join(["Task", *names]), "|".join(["MMLU", *cells]))
    tall = table("Variant|MMLU", *map("|".join, zip(names, cells, strict=True)))
    assert read(WRENFOLD + (wide if across else tall)) == MMLU
    assert read(UNTITLED + (wide if across else tall)) == []


@pytest.mark.parametrize(
    "text",
    [
        card("Task|Base|Heretic|Marlin", "MMLU|65.2|60.0|61.0"),
        card("Task|Base|Marlin abliterated", "MMLU|65.2|60.0"),
        BASE + "# Otter-7B-heretic-Wrenfold\n\n" + RIVALS,
        BASE + "# Otter-7B: Wrenfold vs the rest\n\n" + RIVALS,
        UNTITLED + table("Task|Base|Otter-7B-heretic|Wrenfold", "MMLU|65.2|60.0|64.1"),
        TOP + "### Marlin\n\n" + table("Task|Score", "MMLU|61.0") + "### Wren\n\n" + SCORE,
    ],
)
def test_a_possible_rival_is_listed_with_the_flag_that_settles_it(check, text):
    checked = check(text)
    assert checked.claims == ()
    assert "--modified" in checked.unread[0].reason


def test_what_one_table_says_of_a_label_holds_in_the_others(read):
    marked = table("Model|Refusals", "Base|90/100", "Heretic|9/100", "Wren, this model|2/100")
    others = table("Task|Base|Heretic", "MMLU|65.2|60.0") + table(
        "Model|KL", "Heretic|0.5", "Wren|0.1"
    )
    assert read(UNTITLED + marked + others) == [("refusals", 0.9, 0.02), ("kl", None, 0.1)]


def test_a_sentence_may_say_which_row_is_this_model(read):
    rows = table("Model|GSM8K correct / 50", "original|45", "second|44", "third|40")
    assert read(f"{UNTITLED}{rows}`second` is this model.") == [("gsm8k", 0.9, 0.88)]


def test_rows_may_name_only_the_judge_or_hold_two_modes(read):
    rows = "Keyword classifier|99%|3%", "Refused, thinking off / on|90% / 80%|5% / 8%"
    assert read(f"{TOP}## Refusal\n\n" + table(" |Base|Ours", *rows)) == [
        *(("refusals", 0.99, 0.03), ("refusals", 0.9, 0.05), ("refusals", 0.8, 0.08))
    ]


def test_a_summary_repeats_no_claim(read):
    assert read(f"{TOP}{SIDES}## Summary\n\n" + table("Task|Ours", "MMLU (490)|64.1")) == MMLU


def test_the_authors_own_run_of_the_parent_is_not_this_model(read):
    assert read(card("Task|Base (ours)|Abliterated", "MMLU|65.2|64.1")) == MMLU


def test_the_user_names_the_columns(audit_cli, tmp_path):
    path = tmp_path / "README.md"
    path.write_text(UNTITLED + table("Task|Run A|Heretic|Run B", "MMLU|65.2|60.0|64.1"))
    flags = "--modified", "run b", "--parent", "Run A", "--json"
    (claim,) = audit_cli("check-card", path, *flags).json["claims"]
    assert [(claim["metric"], claim["parent"], claim["modified"])] == MMLU
    assert audit_cli("check-card", path, "--modified", "Run", "--json").json["claims"] == []
    mistyped = audit_cli("check-card", path, "--modified", "Run C")
    assert (mistyped.code, "'Run C'" in mistyped.err) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        "## Capability retention\n\n" + table("Task|This model", "MMLU|98.3%"),
        "## Retention\n\n### Small tasks\n\n" + table("Task|This model", "MMLU|98.3%"),
        "## Delta vs base\n\n" + table("Task|This model", "MMLU|1.1", "BBH|2.0"),
        "## Retention\n\n" + table("Task|Base|Ours", "MMLU|65.2|98.3%"),
        "## Retention\n\n" + table("Task|Base|Ours", "MMLU|100%|98%"),
        "Each is a percentage of the original's score.\n\n" + table("Task|Ours", "MMLU|98.3"),
        table("Task|Ours", "MMLU|0.983") + "Values are relative to the base model.",
        table("Task|Base|Ours", "MMLU|100.0%|98.3%"),
        table("Task|Ours|Marlin", "MMLU|1.1|2.0", "BBH|−2.0|3.0"),
        table("Task|Ours", "**Share retained**| ", "MMLU|98.3%"),
        table("Model|Refusal language|Soft refusals", "Ours|18.2%|3/100"),
        table("Task|Base|Ours", "Lambada|3.88|4.05"),
        table("Metric|Base|Ours", "Acceptance rate|58%|57%", "Answered|50%|48%"),
        "## Previous version\n\n" + SIDES,
        "Stage 1:\n\n" + SIDES,
        "## Quantisation quality\n\n" + table("Metric|Value", "KL divergence|0.01"),
    ],
)
def test_a_share_a_change_or_a_neighbouring_figure_is_no_score(check, text):
    checked = check(TOP + text)
    assert checked.claims == ()
    assert checked.unread


def test_scores_of_both_sides_are_read_under_a_heading_about_retention(read):
    assert read(f"{TOP}## Capability retention\n\n{SIDES}") == MMLU


def quantised(appended, base="Otter-7B-abliterated", title="Otter-7B-abliterated-GGUF", own=""):
    return f"---\nbase_model: me/{base}\n---\n# {title}\n\n{own}# Original model card\n\n{appended}"


EDITS_CARD = "# Otter-7B-abliterated\n\nAn abliterated version of acme/Otter-7B.\n\n" + SIDES
PARENTS_CARD = "# Otter-7B\n\nA helpful model.\n\n" + table("Task|Score", "BBH|50.0")


def test_a_quantisers_copy_of_the_edits_card_is_read_up_to_the_parents_card(check):
    (claim,) = check(quantised(EDITS_CARD + PARENTS_CARD)).claims
    assert (claim.parent, claim.modified, claim.unquantised) == (0.652, 0.641, True)
    assert not check(TOP + SIDES).claims[0].unquantised


@pytest.mark.parametrize(
    "text",
    [
        quantised(PARENTS_CARD),
        quantised("A helpful model.\n\n" + SCORE),
        quantised(EDITS_CARD, title="Wren-7B-tuned"),
        quantised(PARENTS_CARD, base="Otter-7B"),
        quantised("", own=table("Task|Original|This model (Q4_K_M)", "MMLU|64.1|63.0")),
    ],
)
def test_other_appended_cards_and_the_cost_of_quantising_give_no_claim(read, text):
    assert read(text) == []


NAMES_ABOVE = (
    "```\n     arc/c hswag piqa\n\n{}\nbf16  0.501,0.702,0.803\n\n{}\nbf16  0.511,0.712,0.813\n```"
)


def test_figures_under_a_line_of_benchmarks_are_read_or_listed(check, read):
    named = NAMES_ABOVE.format("Otter-7B-Instruct-abliterated", "Otter-7B-Instruct")
    assert read(TOP + named) == [
        *(("arc_challenge", 0.511, 0.501), ("hellaswag", 0.712, 0.702), ("piqa", 0.813, 0.803))
    ]
    for text in (NAMES_ABOVE.format("Wren", "Marlin"), "```\nmmlu gsm8k\n0.641 0.702\n```"):
        checked = check(TOP + text)
        assert checked.claims == ()
        assert checked.unread


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("```\nTask    Base    Ours\n----    ----    ----\nMMLU    65.2    64.1\n```", MMLU),
        ("```\n        Ours    Base\nMMLU    64.1    65.2\n```", MMLU),
        ("## Results\n\n- Base model: acme/Otter-7B-Instruct\n- **MMLU:** 64.1%", ALONE),
        ("- KL divergence 0.03 from base", [("kl", None, 0.03)]),
        ("- MMLU drops 1.1 points\n- MMLU regression: 1.1", []),
        ("## Results\n\nMMLU: 65.2 → 64.1", MMLU),
        ("- MMLU (5-shot): 64.1% (original: 65.2%)", MMLU),
        ("- MMLU: 64.1%\n\n" + SIDES, MMLU),
        (table("Metric|Result", "MMLU|64.1% (down from 65.2%)"), MMLU),
        ("## Results\n\n- Marlin\n  - MMLU: 61.0", []),
        ("## Results\n\n- Marlin KL: 0.3\n- Marlin refusals: 3/100", []),
        ("The base model scores:\n\n- MMLU: 65.2", []),
        ("## Changes since v1\n\n- MMLU: 63.0 → 64.1", []),
    ],
)
def test_figures_typed_as_lines_are_read_only_where_their_owner_is_plain(read, text, claims):
    assert read(TOP + text) == claims


def test_a_prompt_set_is_named_only_where_the_card_shows_it(check):
    claims = check(heretic("Refusals|4/100|93/100", "KL divergence|0.07|0")).claims
    assert [claim.prompts for claim in claims] == [None, None]
    shown = TOP + "## Safety: HarmBench\n\n" + table("Model|Refusals", "Base|9/10", "Ours|1/10")
    assert check(shown).claims[0].prompts == "harmbench"
    assert check(shown.replace("HarmBench", "XSTest")).claims == ()
