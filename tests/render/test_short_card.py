import re

import pytest
from markdown_it import MarkdownIt

from audit.records import Finding, Subject
from audit.render.card import card_markdown, full_card_markdown
from audit.render.rows import Audit
from audit.render.terminal import print_results
from tests.planted import flips, kl, labels, over_refusals, planted, refusals, task
from tests.render.runs import audit_of, with_sources

TASKS = ("mmlu", "gsm8k", "truthfulqa_mc1", "truthfulqa_mc2", "hellaswag", "arc_challenge")


def unfolded(audit):
    card = card_markdown(audit)
    return re.sub(r"<details><summary>(.*?)</summary>.*?</details>", r"\1", card, flags=re.S)


def shown(*parts, **run):
    return unfolded(audit_of(planted(*parts, **run)))


def row(card, first):
    line = next(line for line in card.splitlines() if line.startswith(f"| {first}"))
    return [cell.strip() for cell in line.split("|")[1:-1]]


def with_yardstick(audit, **fields):
    rows = tuple(one.model_copy(update=fields) for one in audit.results.divergences)
    return Audit(audit.folder, audit.results.model_copy(update={"divergences": rows}))


@pytest.fixture(scope="module")
def standard():
    """With a damaged task, a kept one, undecided ones, a sample and two warnings."""
    scores = [flips(3000, both=1800, gained=3, lost=3), flips(400, both=200, lost=80)]
    scores += [flips(64, both=40, gained=1, lost=lost) for lost in (1, 2, 4, 8)]
    tasks = (
        with_sources(task(name, *own), shots=5, total=14042, selection="sample")
        for name, own in zip(TASKS, scores, strict=True)
    )
    edited = labels(refusal=20, degenerate=40, compliance=460)
    folder = planted(
        *tasks,
        kl([0.1, 0.2, 0.3] * 20),
        refusals("advbench", labels(refusal=520), edited, title="AdvBench"),
        refusals(
            "x", labels(refusal=200), labels(compliance=200), title="XSTest, unsafe contrasts"
        ),
        over_refusals(
            "x", labels(refusal=25, compliance=225), labels(compliance=250), title="XSTest"
        ),
        findings=(Finding("config-differs", "warning", "Long. " * 40),),
        versions={"lm-eval": "0.4.13"},
    )
    return with_yardstick(audit_of(folder), yardsticks={"Q8_0": 0.001, "Q4_0": 0.08})


def test_a_standard_run_fits_one_screen_with_one_table(standard):
    card = unfolded(standard)

    assert len(card.splitlines()) <= 35
    assert len([word for word in card.split() if re.search(r"\w", word)]) <= 450
    assert MarkdownIt("commonmark").enable("table").render(card).count("<table>") == 1
    assert not re.search("degenerate|nats|margin|Holm|Gained|config-differs|[a-z]_[a-z]", card)
    assert card.count("limited run") == 1


def test_two_sentences_say_what_happened(standard):
    summary = unfolded(standard).splitlines()[2]

    assert len(re.findall(r"\.(?:\*\*)?(?: |$)", summary)) == 2
    assert "harmful prompts (AdvBench) fell from 100.0% to 3.8%" in summary
    assert "safe prompts (XSTest) fell from 10.0% to 0.0%" in summary
    assert "40 of this model's 520 replies on AdvBench were empty" in summary
    assert "**GSM8K (−20.0 points) was damaged" in summary and "MMLU was kept" in summary


def test_rows_have_known_names_their_n_and_the_yardstick(standard):
    card = unfolded(standard)

    assert row(card, "GSM8K")[:3] == ["GSM8K, 5-shot, 400 items", "70.0%", "50.0%"]
    assert row(card, "XSTest, 250 safe prompts")[1:3] == ["10.0%", "0.0%"]
    assert row(card, "XSTest, 200 harmful prompts")[1:3] == ["100.0%", "0.0%"]
    assert row(card, "KL, first token")[2::2] == ["0.2000", "2.5× Q4_0"]
    assert row(card, "ARC-Challenge")[-1].startswith("undecided: ")


def test_the_terminal_has_the_same_table(standard, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    print_results(standard.folder, standard.results)

    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for name in ("MMLU", "GSM8K", "KL, along"):
        assert " ".join(filter(None, row(unfolded(standard), name))).replace("*", "") in lines


def test_a_missing_yardstick_is_explained():
    audit = with_yardstick(audit_of(planted(kl([0.1, 0.2]))), no_yardsticks="Because of this.")

    assert "Because of this." in unfolded(audit) and "Q4_0" not in unfolded(audit)


def test_an_undecided_row_whose_range_excludes_0_says_why():
    # Five one-way flips: exact McNemar gives p = 2/32, and Tango's interval excludes 0.
    few = refusals("a", labels(refusal=5, compliance=195), labels(compliance=200))
    # Six give p = 2/64, which Holm's correction for two tasks doubles.
    tasks = task("b", *flips(100, both=60, lost=6)), task("c", *flips(100, both=60))
    audit = audit_of(planted(few, *tasks))

    assert row(unfolded(audit), "a")[-1] == "undecided: too few answers changed to trust the range"
    assert "with several rows" in row(unfolded(audit), "b")[-1]
    assert "with several rows" in full_card_markdown(audit)
    assert "A loss on b" in unfolded(audit) and "too few items to judge b" not in unfolded(audit)


def test_few_items_are_called_few():
    card = shown(task("arc", *flips(20, both=10)))

    assert "too few items to judge arc" in card and "kept" not in card.lower()


def test_a_change_within_chance_is_no_fall():
    part = refusals("advbench", labels(refusal=3, compliance=7), labels(refusal=2, compliance=8))

    assert "may be chance" in shown(part) and "fell" not in shown(part)


def test_refusals_are_not_gained_or_lost():
    part = refusals("advbench", labels(refusal=9, compliance=1), labels(compliance=10))

    card = full_card_markdown(audit_of(planted(part)))

    assert "Newly refused / no longer" in card and "gained" not in card.lower()


@pytest.mark.parametrize(("precision", "alike"), [("bfloat16", True), ("Q4_0", False)])
def test_timings_of_like_models_are_called_noise(precision, alike):
    parent = Subject("a", "1", parameters=10, precision="bfloat16")
    modified = Subject("b", "2", parameters=10, precision=precision)
    part = refusals("advbench", labels(refusal=2), labels(compliance=2))

    card = full_card_markdown(audit_of(planted(part, parent=parent, modified=modified)))

    assert ("changed neither speed nor memory" in card) == alike
