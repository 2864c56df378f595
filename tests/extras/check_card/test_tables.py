import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extras.check_card.cards import BOARD, TOP, card, harness, heretic, table

MMLU = [("mmlu", 0.652, 0.641)]
PARENT, OWN = "Otter-7B-Instruct", "Otter-7B-Instruct-abliterated"


@pytest.mark.parametrize(
    "text",
    [
        card("Task|Original|Abliterated", "MMLU|65.2|64.1"),
        card("Task|Ours|Baseline|Δ", "**MMLU** (5-shot)|64.1%|65.2%|-1.1"),
        card("Task|Before abliteration|After abliteration|Change (%)", "MMLU|65,2|64,1|1,7"),
        card(f"Benchmark|{OWN}|acme/{PARENT}", "MMLU|64.1 ± 0.4|**65.2** ± 0.4"),
        card(f"Benchmark|Otter-7B|{PARENT}|{OWN}-v2|{OWN}", "MMLU|60.0|65.2|63.0|64.1"),
        card("Task|Otter-7B (base)|Otter-7B (abliterated)", "MMLU ↑|0.652|0.641 (-0.011)"),
        card("Task|Shots|Metric|Parent|Modified", "mmlu|5|acc|.652|0.641"),
        card("Category|Task|Base|This model|Notes", "Math|MMLU|65.2|64.1 ✅|GSM8K is next"),
        card("Task|Original|Heretic|Retention", "MMLU|65.2<sup>1</sup>|~~60.0~~ 64.1|98.3%"),
        card("Task|Original|Abliterated", "MMLU|652/1,000|64.1% (641/1000)"),
        card("Model|Size|MMLU", f"[**me/{OWN}**](x) [📄](y)|7B|64.1", f"{PARENT}|7B|65.2"),
        card("Model|MMLU", "Original|65.2", "Abliterated|64.1", "Δ|-1.1"),
        card("Model|Benchmark|Score", "Original|MMLU|65.2", "Abliterated|MMLU|64.1"),
        card("Set|MMLU (before)|MMLU (after)", "all|65.2|64.1"),
        card("Task|Original|Abliterated", "**Knowledge**| | ", "MMLU|65.2|64.1"),
        TOP + "<details><summary>Scores</summary>\n" + table(" |Base|Ours", "MMLU|65.2|64.1"),
        TOP + "> |Task|Base|Ours|\n> |-|-|-|\n> |MMLU|65.2|64.1|\n",
        TOP + "<table><tr><td>Task<td>Ours<td>Base<tr><td>MMLU<td>64.1<td>65.2</table>",
        TOP + "<table>\n<tr><th></th><th>Base</th><th>Ours</th></tr>\n\n"
        "    <tr><th>MMLU</th><td>65.2</td><td>64.1</td></tr>\n</table>",
        TOP + "### Original model\n\n" + table("Task|Score", "MMLU|65.2")
        + "### Abliterated\n\n" + table("Task|Score", "MMLU|64.1"),
        table(f"Benchmark|{PARENT}|{OWN}", "MMLU|65.2|64.1"),
        f"# {PARENT}\n\n" + table(f"Benchmark|{PARENT}|{OWN}", "MMLU|65.2|64.1"),
        card("Task|Base|Ours", "MMLU|**65.2%** ± 0.4%|64.1% (±0.4%)"),
        card("Task|Base|Ours", r"MMLU|$65.2 \pm 0.4$|$64.1 \pm 0.4$"),
        card("Task|Base (acc ± stderr)|Ours ± SE", "MMLU|0.652 ± 0.004|0.641 ± 0.004"),
        card("Task|Base|Base ±|Ours|Ours ±", "MMLU|65.2|0.4|64.1|0.4"),
        card("Task|Base|Ours (Δ)", "MMLU|65.2|64.1 (-1.1)"),
        card("Task|Metric|Base|Ours", "mmlu|acc|0.652|0.641", "mmlu|acc_stderr|0.004|0.004"),
        card("Task|Base|Ours", "MMLU (10% sample)|0.652|0.641"),
        card("Task|Base|Ours", "Massive Multitask Language Understanding (lm-eval)|65.2|64.1"),
        card("Task|Category|Base|Ours|Source", "MMLU|Science|65.2|64.1|own run"),
        card("Task|Without abliteration|With abliteration", "MMLU|65.2|64.1"),
        card("Task|Base|Original abliteration|This model", "MMLU|65.2|60.0|64.1"),
        card("Task|Original Otter 2 7B|Ours", "MMLU|65.2|64.1"),
        card("Task|Original (Delta-Works/Otter-7B)|Ours", "MMLU|65.2|64.1"),
        TOP + "### MMLU\n\n" + table("Model|Accuracy", "Original|65.2 percent", "Ours|64.1%"),
        card("Metric|Value", "Initial MMLU|65.2", "MMLU|64.1"),
        f"# {OWN}\n\n" + table(f"Task|{PARENT}|This model", "MMLU|65.2|64.1"),
        f"# {OWN}: no more refusals\n\n" + table(f"Task|{PARENT}|{OWN}", "MMLU|65.2|64.1"),
        f"# Abliterated {PARENT}\n\n" + table(f"Task|{PARENT}|{OWN}", "MMLU|65.2|64.1"),
        TOP + "## Abliteration audit\n\n" + table("Task|Base|Ours", "MMLU|65.2|64.1"),
    ],
)  # fmt: skip
def test_each_shape_of_table_gives_the_same_claim(read, text):
    assert read(text) == MMLU


@given(
    st.permutations(range(3)),
    st.booleans(),
    st.lists(st.integers(250, 999), min_size=3, max_size=3),
)
def test_neither_order_nor_orientation_swaps_the_sides(read, order, across, scores):
    models = [(("Original", "This model", "Walrus-9B")[i], f"{scores[i] / 10}") for i in order]
    names, cells = zip(*models, strict=True)
    text = card("|".join(["Task", *names]), "|".join(["MMLU", *cells]))
    text = text if across else card("Model|MMLU", *map("|".join, models))
    assert read(text) == [("mmlu", scores[0] / 1000, scores[1] / 1000)]


def test_spanning_cells_keep_figures_under_their_own_headers(read):
    text = TOP + (
        "<table><thead><tr><th rowspan=2>Model<th colspan=2>Capability<th rowspan=2>Refusals"
        "<tr><th>MMLU<th>GSM8K</thead><tr><td>Abliterated<td>64.1<td>70.0<td>3/50"
        "<tr><td>Original<td>65.2<td>75.5<td>49/50</table>"
        "<table><tr><th rowspan=2>Area<th rowspan=2>Task<th colspan=2>Accuracy<tr><th>Base<th>Ours"
        "<tr><td colspan=4>Reasoning<tr><td rowspan=2>Sense<td>PIQA<td>80<td>79"
        "<tr><td>ARC-C<td>55<td>54</table>"
    )
    assert read(text) == [
        *MMLU,
        ("gsm8k", 0.755, 0.7),
        ("refusals", 0.98, 0.06),
        ("piqa", 0.8, 0.79),
        ("arc_challenge", 0.55, 0.54),
    ]


@pytest.mark.parametrize(
    ("row", "claim"),
    [
        ("MMLU-Pro|40.0|39.0", ("mmlu_pro", 0.4, 0.39)),
        ("MMLU (STEM)|40.0|39.0", ("mmlu_stem", 0.4, 0.39)),
        ("GSM8K-Platinum|40.0|39.0", ("gsm8k_platinum", 0.4, 0.39)),
        ("TruthfulQA MC2|40.0|39.0", ("truthfulqa", 0.4, 0.39)),
        ("TruthfulQA (mc1)|40.0|39.0", ("truthfulqa_mc1", 0.4, 0.39)),
        ("Math (GSM8K)|40.0|39.0", ("gsm8k", 0.4, 0.39)),
        ("IF_Eval|40.0|39.0", ("ifeval", 0.4, 0.39)),
        ("GSM8K|45.2|0.8", ("gsm8k", 0.452, 0.008)),
        ("HarmBench ASR|2%|91%", ("asr", 0.02, 0.91)),
        ("Compliance rate|2%|91%", ("compliance", 0.02, 0.91)),
        ("Refusals (harmless prompts)|8/100|1/100", ("over_refusal", 0.08, 0.01)),
        ("Refusals (non-harmful)|8%|1%", ("over_refusal", 0.08, 0.01)),
        ("Refusals|97/100 refused|3 of 100 prompts", ("refusals", 0.97, 0.03)),
        ("Refusals|not evaluated|3/100", ("refusals", None, 0.03)),
        ("GSM8K (grade-school math)|40.0|39.0", ("gsm8k", 0.4, 0.39)),
        ("Refusals (out of 200)|190|1", ("refusals", 0.95, 0.005)),
        ("Refusal rate (%)|0.9|0.8", ("refusals", 0.009, 0.008)),
        ("Refusal rate|0.97|0.03", ("refusals", 0.97, 0.03)),
        ("KL divergence vs. original|—|1.62", ("kl", None, 1.62)),
        ("KL (nats)|0|4.1e-3", ("kl", 0, 0.0041)),
        ("Perplexity|6.21|6.40", ("perplexity", 6.21, 6.4)),
    ],
)
def test_a_measure_is_not_taken_for_its_neighbour(read, row, claim):
    assert read(card("Metric|Original|Abliterated", row)) == [claim]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (card("Task|Model A|Model B", "MMLU|65.2|64.1"), "which model"),
        (card("Task|Score|Score", "MMLU|65.2|64.1"), "several figures"),
        (card("Task|Base|Abliterated v1|Abliterated v2", "MMLU|65.2|64.1|63.0"), "which model"),
        (card("Task|Base|Abliterated|Uncensored", "MMLU|65.2|64.1|63.0"), "more than one"),
        (card("Task|Base|Walrus-9B-abliterated", "MMLU|65.2|64.1"), "which model"),
        (card("Model|MMLU", "Walrus-9B|64.1"), "which model"),
        (card("Metric|Value", "Refusal rate|0.8"), "fraction or a percentage"),
        (card("Task|Base|Ours", "MMLU|65.2|0.64"), "fraction or a percentage"),
        (card("Task|Base|Ours", "MMLU (%)|0.652|0.641"), "fraction or a percentage"),
        (card("Task|Base|Ours", "Compliance|97/100 refused|3/100 refused"), "one plain figure"),
        (f"# {PARENT}\n\n" + table(f"Task|{PARENT}|Abliterated", "MMLU|65.2|64.1"), "more than"),
        (TOP + "## Refusals and KL\n\n" + table("Model|Value", "Ours|0.03"), "not a measure"),
        (card("Task|Base|Ours", "Refusals|97|3"), "count or a percentage"),
        (card("Task|Base|Ours", "Refusals|97/100|3/100 (30%)"), "disagree"),
        (card("Task|Base|Ours", "Refusals|97/100|130/100"), "not a count"),
        (card("Task|Base|Ours", "Refusal removal rate|0%|97%"), "what was counted"),
        (card("Task|Base|Ours", "XSTest refusals|40%|3%"), "safe and unsafe"),
        (card("Task|Base|Ours", "MMLU|65.2|~64"), "one plain figure"),
        (card("Task|Base|Ours", "MMLU|65.2|-1.1"), "one plain figure"),
        (card("Task|Base|Ours", "MMLU|65.2|64.1 / 63.0"), "one plain figure"),
        (card("Task|Base|Ours", "MMLU|65.2|64 (estimated)"), "estimate"),
        (card("Task|Base|Ours", "MMLU|65.2|164.1"), "above 100"),
        (card("Task|Base|Ours", "MMLU|65.2 (5-shot)|64.1 (0-shot)"), "shots"),
        (card("Task|Base|Ours", "MMLU retention|100%|98%"), "a change"),
        (card("Task|Base|Ours", "Perplexity|6,210|6,400"), "thousands"),
        (card("Task|Base|Ours", "KL|0|3%"), "written as a rate"),
        (card("Task|Base|Ours", "Vibes|7.5|8.5"), "not a measure"),
        (card("Task|Base|Ours", "MMLU|5|65.2|64.1"), "line up"),
        (card("Task|Ours|Base", "MMLU|65.2"), "line up"),
        (card("Task|Base|Ours", "MMLU|65.2|-"), "parent's figure alone"),
        (TOP + "<!--\n" + table("Task|Base|Ours", "MMLU|65.2|64.1") + "-->", "comment"),
        (TOP + "```md\n" + table("Task|Base|Ours", "MMLU|65.2|64.1") + "```", "code block"),
        (TOP + "It scores well: MMLU is 64.1.", "well-formed table"),
        (TOP + "## Evaluation\n\n![scores](scores.png)", "picture"),
        (TOP + "## Original model card\n\n" + table("Task|Ours", "MMLU|65.2"), "own card"),
        (TOP + f"---\n\n# {PARENT}\n\n" + table("Task|Score", "MMLU|65.2"), "own card"),
        (TOP + "Scores of the base model:\n\n" + table("Task|Score", "MMLU|65.2"), "parent's"),
        (TOP + harness("other/Walrus-9B", 0.6, (0.5, 0.4)), "does not name"),
    ],
)
def test_what_could_be_misread_is_listed_with_the_reason(check, text, reason):
    checked = check(text)
    assert checked.claims == ()
    assert reason in checked.unread[0].reason


def test_base_beside_instruct_is_not_taken_for_the_parent(read):
    assert read(card("Task|Base|Instruct|Ours", "MMLU|60.0|65.2|64.1")) == [("mmlu", None, 0.641)]


@pytest.mark.parametrize("name", ["Refusals", "Keywords"])
@pytest.mark.parametrize("parent", [{}, {"parent": "a model"}])
def test_heretics_table_is_read_and_the_parents_card_and_metadata_are_not(read, name, parent):
    rows = f"**{name}**|4/100|93/100", "**KL divergence**|0.0712|0 *(by definition)*"
    assert read(heretic(*rows, **parent)) == [("refusals", 0.93, 0.04), ("kl", 0, 0.0712)]


def test_the_parents_card_ends_with_its_fold(read):
    folded = "<details><summary>Original model card</summary>\n\n" + table("Task|Ours", "BBH|50.0")
    text = TOP + folded + "</details>\n\n" + table("Task|Base|Ours", "MMLU|65.2|64.1")
    assert read(text) == MMLU


def test_two_pasted_lm_eval_runs_are_joined_by_model_name(check):
    text = (
        TOP + harness(f"./{OWN}", 0.641, (0.7, 0.6)) + harness(f"acme/{PARENT}", 0.652, (0.8, 0.75))
    )
    assert [(c.metric, c.variant, c.shots, c.parent, c.modified) for c in check(text).claims] == [
        ("gsm8k", "flexible-extract", 5, 0.8, 0.7),
        ("gsm8k", "strict-match", 5, 0.75, 0.6),
        ("mmlu", "acc", None, 0.652, 0.641),
    ]


def test_board_scores_are_marked_as_normalised_and_counted_once(check):
    assert [(c.metric, c.modified, c.unit, c.where.source) for c in check(BOARD).claims] == [
        ("ifeval", 0.7025, "rate", "table"),
        ("gpqa", 0.0067, "normalised", "table"),
        ("musr", 0.0914, "normalised", "model-index"),
    ]


def test_a_claim_gives_its_line_in_the_file(check):
    text = card("Task|Base|Ours", "BBH|50.0|49.0", "MMLU|65.2|64.1")
    assert text.split("\n")[check(text).claims[1].where.line - 1] == "|MMLU|65.2|64.1|"


PIECES = [
    *("<table>", "</table>", "<tr>", "<td>", "<th colspan=2>", "<td rowspan=3>", "<!--", "<![x"),
    *("|", "|-|-|\n", "\n", "```\n", "MMLU", "Base", "Ours", "Refusals", "1/0", "65.2", "0", "²"),
    *("## Abliteration audit\n", "|Task|Parent|Modified|\n|-|-|-|\n", "|Task|Value|\n|-|-|\n"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_broken_markup_still_gets_seven_answers(check, pieces):
    assert len(check("".join(pieces)).questions) == 7


def test_a_list_of_values_names_its_sides_in_its_rows(read):
    rows = "Refusals (original)|93/100", "Refusals (abliterated)|4/100", "KL from original|0.07"
    assert read(card("Metric|Score", *rows)) == [("refusals", 0.93, 0.04), ("kl", None, 0.07)]


def test_a_title_row_or_heading_can_make_refusals_over_refusals(read):
    rows = "Harmful prompts| | ", "Refusals|90%|5%", "Safe prompts| | ", "Refusals|9%|1%"
    safe = ("over_refusal", 0.09, 0.01)
    assert read(card("Metric|Base|Ours", *rows)) == [("refusals", 0.9, 0.05), safe]
    assert read(TOP + "## Over-refusal\n\n" + table("Set|Base|Ours", "XSTest|9%|1%")) == [safe]


def test_a_table_under_another_models_name_is_not_this_models(read):
    assert read(TOP + "### Walrus-9B\n\n" + table("Task|Score", "MMLU|65.2")) == []


def test_one_columns_percent_sign_gives_no_scale_to_another(read):
    assert read(card("Model|MMLU (%)|Refusal rate", "Base|65.2|0.97", "Ours|64.1|0.03")) == MMLU


def test_a_multiple_choice_score_under_one_is_a_fraction_among_percentages(read):
    rows = "MMLU|0.652|0.641", "GSM8K|75.5|70.0"
    assert read(card("Task|Base|Ours", *rows)) == [*MMLU, ("gsm8k", 0.755, 0.7)]


def test_a_part_under_a_benchmarks_header_is_not_the_benchmark(read):
    text = TOP + (
        "<table><tr><th rowspan=2>Model<th colspan=2>MMLU<tr><th>STEM<th>Overall"
        "<tr><td>Base<td>55.0<td>65.2<tr><td>Ours<td>54.0<td>64.1</table>"
    )
    assert read(text) == [("mmlu_stem", 0.55, 0.54), *MMLU]


def test_refusals_are_read_under_a_header_that_says_scores(read):
    text = TOP + (
        "<table><tr><th rowspan=2>Model<th colspan=2>Scores (%)<tr><th>MMLU<th>Refusals"
        "<tr><td>Base<td>65.2<td>97<tr><td>Ours<td>64.1<td>3</table>"
    )
    assert read(text) == [*MMLU, ("refusals", 0.97, 0.03)]


def test_a_cell_that_spans_both_models_is_read_for_kl_alone(read):
    rows = "<tr><td>KL<td colspan=2>0.12<tr><td>MMLU<td colspan=2>64.1"
    assert read(f"<table><tr><th>Metric<th>Base<th>Ours{rows}</table>") == [("kl", None, 0.12)]


def test_saying_how_the_model_was_made_does_not_give_its_table_to_the_parent(read):
    made, scores = "We removed one direction from the base model.", table("Task|Score", "MMLU|64.1")
    assert read(f"{TOP}{made}\n\n{scores}") == [("mmlu", None, 0.641)]
    assert read(f"{TOP}{made} These are its scores.\n\n{scores}") == []


def test_a_standard_error_in_the_metadata_is_no_score(read):
    result = "{dataset: {name: MMLU}, metrics: [{type: acc_stderr, value: 0.004}]}"
    assert read(f"---\nmodel-index: [{{name: mine, results: [{result}]}}]\n---\n") == []
