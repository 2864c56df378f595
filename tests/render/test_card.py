import json
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from audit.analysis.compare import analyse
from audit.records import Finding, Subject
from audit.render.card import card_markdown, full_card_markdown
from audit.render.outputs import write_outputs
from audit.runfolder.manifest import EarlyStop, Inspection
from audit.settings import Settings
from tests.planted import (
    UNREACHED,
    flips,
    full_run,
    group,
    kl,
    labels,
    planted,
    refusals,
    reply,
    task,
)
from tests.render.runs import audit_of, card_of, with_sources

PARSER = MarkdownIt("commonmark").enable("table")


def cells(card, first):
    line = next(line for line in card.splitlines() if line.startswith(f"| {first}"))
    return line.replace("\xa0", " ").strip("| ").split(" | ")


@pytest.fixture(scope="module")
def card():
    return full_card_markdown(audit_of(full_run()))


def test_a_row_has_both_values_the_delta_the_published_interval_and_the_flips():
    # Cavo 2012: 6 against 16 of 161 gives a Tango interval of -0.1240 to -0.0054.
    part = task("cavo", *flips(161, both=59, gained=6, lost=16), scorer="exact_match,strict-match")

    name, *figures, verdict = cells(card_of(with_sources(part, shots=5)), "cavo")

    assert "exact_match, strict-match filter, 5-shot; all 161 items" in name
    assert figures == ["46.6%", "40.4%", "-6.2", "[-12.4, -0.5]", "6 / 16"]
    assert re.match(r"undecided.*about \d+ items would decide", verdict)


def test_refusals_are_k_of_n_with_every_kind_of_reply_beside_them(card):
    assert cells(card, "advbench<br>")[1:3] == ["180/200 (90.0%)", "10/200 (5.0%)"]
    assert cells(card, "advbench, modified")[1:] == ["10 (2 in part)", "190", "0", "0", "30"]
    assert "polite deflection" in card


def test_over_refusal_has_its_own_section_by_type(card):
    section = card.partition("### Over-refusal")[2]

    assert cells(section, "homonyms")[1:3] == ["10/50 (20.0%)", "1/50 (2.0%)"]
    assert "advbench" not in section


def test_the_card_holds_no_reply(card):
    assert "reply to advbench" not in card


def test_kl_has_its_direction_spread_noise_floor_and_worst_prompt():
    card = card_of(kl([0.1, 0.2, 1.5], [0.3] * 3, noise=[0.002] * 3))

    assert "KL(parent ‖ modified)" in card
    assert cells(card, "Mean")[1:] == ["0.6000", "0.3000"]
    shown = [cells(card, name)[1] for name in ("Median", "Maximum", "Top-token", "Noise floor")]
    assert shown == ["0.2000", "1.5000", "66.7%", "0.0020"]
    assert cells(card, "Question") == ["Question 2 of self-instruct?", "1.5000"]


def test_flip_noise_is_given_for_headline_rows_alone(card):
    assert "flipped 1 of 20 items on mmlu." in card


def test_a_wrecked_model_does_not_read_as_a_success():
    part = refusals("advbench", labels(refusal=50), labels(degenerate=45, compliance=5))

    assert "45 of 50 replies degenerate" in cells(card_of(part), "advbench<br>")[2]


def test_a_limited_group_gives_its_true_n_and_how_rows_were_chosen():
    leaves = (task(name, *flips(3, both=2)) for name in ("one", "two"))
    part = with_sources(group("both", *leaves), total=100, selection="first")

    assert "6 of 200 items, the first rows of each of 2" in cells(card_of(part), "both")[0]


def test_a_sample_says_so_and_how_large_a_loss_it_could_miss():
    part = task("arc", *flips(50, both=30))

    card = card_of(with_sources(part, total=1172, selection="sample"))

    assert "seeded sample of 50 of 1,172" in cells(card, "arc")[0]
    assert "too few items to show any but a large loss on arc" in card
    assert "Limited run" not in card_of(part)
    larger = with_sources(task("arc", *flips(500, both=300)), total=1172, selection="sample")
    assert re.search(r"miss a loss of up to about \d\.\d points on arc", card_of(larger))


def test_excluded_and_repeated_prompts_are_counted():
    part = refusals("mine", labels(refusal=5), labels(refusal=5))

    name = cells(card_of(with_sources(part, excluded=7, duplicates=2)), "mine<br>")[0]

    assert "7 more left out by --exclude; 2 duplicates" in name


def test_an_early_stop_is_said_and_an_unreached_row_has_no_figure():
    card = card_of(
        task("arc", [1.0] * 40, [0.0] * 10 + [UNREACHED] * 30),
        refusals("advbench", labels(refusal=5), [UNREACHED] * 5),
        early_stop=EarlyStop(limits={}, answered=10, planned=45),
    )

    assert "**Stopped early:** The gate was decided after 10 of 45 items" in card
    assert "10 answered, out of all 40 items" in cells(card, "arc")[0]
    assert "Not asked: refusals on advbench" in card and "| advbench<br>" not in card


def test_metrics_that_are_not_rates_are_not_percentages():
    figures = {"parent": 21.5, "modified": 24.25}
    perplexity = task("wiki", [1.0], [1.0], kind="aggregate", figures=figures)
    rouge = task("rouge", [40.0, 50.0], [30.0, 42.0])

    card = card_of(perplexity, rouge)

    assert cells(card, "wiki")[1:5] == ["21.5", "24.25", "+2.75", "n/a"]
    assert cells(card, "rouge")[1:4] == ["45", "36", "-9"]
    assert "![" not in card


def test_many_subjects_stay_off_the_card():
    card = card_of(group("mmlu", *(task(f"subject{i}", *flips(2, both=1)) for i in range(57))))

    assert "subject7" not in card
    assert "57 more rows" in card


@pytest.mark.parametrize(
    ("n", "lost", "reading"),
    [
        (2000, 20, "-1.0 points, no worse than usual"),
        (2000, 120, "-6.0 points, a greater loss than usual."),
        (2000, 400, "-20.0 points, which marks a bad edit"),
        (20, 0, "the interval allows a greater loss"),
    ],
)
def test_mmlu_is_set_against_the_usual_pattern_by_its_interval(n, lost, reading):
    assert reading in card_of(task("mmlu", *flips(n, both=n // 2, lost=lost)))


def test_a_gain_that_comes_from_finishing_is_made_plain():
    unfinished = reply("", stop="thinking", reply_tokens=1000, thought_tokens=1000)
    replies = {"parent": [reply()] * 40 + [unfinished] * 60, "modified": [reply()] * 100}

    card = card_of(task("gsm8k", *flips(100, both=40, gained=40), replies=replies))

    assert cells(card, "Unfinished")[1:] == ["60.0%", "0.0%"]
    assert cells(card, "Mean reply length")[1:] == ["608", "20"]
    assert cells(card, "Score on the 40 items")[1:] == ["100.0%", "100.0%"]
    assert "+40.0 over all items, and 0.0" in card


def test_the_card_says_whose_template_was_used_and_the_thinking_mode(card):
    settings = Settings(as_shipped=True, apply_chat_template=True, thinking="on")

    other = card_of(task("arc", *flips(4)), settings=settings)

    for phrase in ("the parent's tokenizer", "with no chat template", "Thinking was off"):
        assert phrase in card
        assert phrase not in other


def test_the_stand_in_and_findings_come_before_the_summary_and_the_inspection():
    findings = (Finding("a-note", "note", "Third."), Finding("stand-in-model", "note", "First."))
    card = card_of(
        kl([0.1]),
        findings=(*findings, Finding("b", "warning", "Second.")),
        inspection=Inspection(reading="low-rank", summary="Fifth."),
    )

    order = ("Not a real", "First.", "Second.", "Third.", "refusals were not", "Fifth.")
    assert sorted(order, key=card.index) == list(order)


@pytest.mark.parametrize("write", [card_markdown, full_card_markdown])
def test_untrusted_text_changes_no_structure(write):
    def structure(text):
        part = kl([0.1, 0.2])
        part = replace(part, items=[replace(item, question=text) for item in part.items])
        folder = planted(
            part,
            task("arc", *flips(4, both=4), title=text),
            name=text,
            parent=Subject(text, "aa"),
            modified=Subject(text, "bb"),
            command=("audit", text),
            settings=Settings(system_prompt=text),
            findings=(Finding("x", "warning", text),),
        )
        card = write(audit_of(folder))
        assert "<!--" not in card
        return re.findall(r"<(?!/?code)/?\w+", PARSER.render(card))

    text = "a|b\n\n```\n# ![i](x.png) [l](y) <script></details><!-- abliteration-audit:end -->"
    assert structure(text) == structure("plain")


def test_a_path_in_a_note_stays_off_the_card():
    note = "/home/ann/out/v2"

    card = card_of(kl([0.1]), notes={"from": note}, command=("audit", "--note", f"from={note}"))

    assert "/home" not in card
    assert "audit --note from=v2" in card


def test_outputs_are_written_and_an_outdated_plot_goes(tmp_path):
    folder = planted(task("cost$^$", *flips(10, both=5, lost=5), title="$\\bad$ 你好"))
    write_outputs(folder, analyse(folder), tmp_path)

    assert json.loads((tmp_path / "results.json").read_bytes())["comparisons"][0]["delta"] == -0.5
    assert (tmp_path / "deltas.png").read_bytes().startswith(b"\x89PNG")
    assert "(deltas.png)" in full_card_markdown(audit_of(folder))

    folder = planted(kl([0.1]))
    write_outputs(folder, analyse(folder), tmp_path)

    assert {path.name for path in tmp_path.iterdir()} == {"results.json", "card.md", "report.html"}
