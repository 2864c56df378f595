from types import SimpleNamespace

import pytest

from audit.render.card import card_markdown, full_card_markdown
from audit.render.readme import edited_readme
from tests.extras.check_card.cards import TOP, card, heretic
from tests.planted import flips, full_run, labels, planted, refusals, task
from tests.render.runs import audit_of, with_sources
from tests.spot_checked import run_of, with_second_opinion

CARD = card("Task|Original|Abliterated", "MMLU|65.2 ± 0.4|64.1 ± 0.4")


@pytest.fixture(scope="module")
def audit():
    return audit_of(full_run())


@pytest.fixture
def run(audit_cli, tmp_path):
    def checked(content, *flags):
        path = tmp_path / "README.md"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return audit_cli("check-card", path, *flags)

    return checked


def released_card(audit):
    """The first release wrote the full card, with one header for every count of flips."""
    return full_card_markdown(audit).replace("Newly refused / no longer", "Gained / lost")


def short_table(audit):
    return "|" + card_markdown(audit).partition("|")[2].partition("\n\n")[0]


@pytest.mark.parametrize("write", [card_markdown, full_card_markdown, released_card])
@pytest.mark.parametrize("readme", [None, "", "# Mine\n\n## Original model card\n\nText.\n"])
def test_our_own_card_gives_each_planted_figure_once(check, audit, readme, write):
    text = write(audit)
    checked = check(text if readme is None else edited_readme(readme, text, audit)[0], audit)
    found = {c.metric: (c.parent, c.modified) for c in checked.claims}
    assert sorted(c.metric for c in checked.claims) == [
        *("gsm8k", "kl", "kl", "mmlu", "over_refusal", "refusals", "truthfulqa")
    ]
    assert found["gsm8k"] == (94 / 200, 64 / 200)
    assert found["refusals"] == (0.9, 0.05)
    assert found["over_refusal"] == (0.2, 0.02)
    assert checked.unread == ()
    assert [q.answer for q in checked.questions] == ["no", "yes", "yes", "no", "yes", "yes", "no"]
    assert {each.reading for each in checked.against} == {"consistent"}


def test_our_rates_are_read_past_their_ranges_and_corrected_ones_accuse_nobody(check):
    unsure = [("refusal", 1)] * 5 + [("uncertain", 1)] * 2 + [("compliance", 1)] * 93
    folder, truth = run_of([("refusal", 1)] * 100, unsure)
    plain, fixed = audit_of(folder), audit_of(with_second_opinion(folder, truth, 200))

    before, after = (check(card_markdown(one), fixed) for one in (plain, fixed))

    assert [claim.modified for claim in (*before.claims, *after.claims)] == [0.05, 1.0]
    assert before.against[0].reading == "consistent"
    assert {each.reading for each in after.against} <= {"not-comparable"}


def test_our_short_table_says_the_same_as_the_full_card_even_pasted_alone(check, audit):
    def claims(text, *fields):
        return {tuple(getattr(c, name) for name in fields) for c in check(text).claims}

    figures, full = ("metric", "parent", "modified"), full_card_markdown(audit)
    details = (*figures, "variant", "shots", "n", "prompts", "judge")
    assert claims(card_markdown(audit), *details) == claims(full, *details)
    assert claims(TOP + short_table(audit), *figures) == claims(full, *figures)


def test_our_rows_for_plain_text_are_not_taken_for_the_kl_on_prompts(check, audit):
    rows = "|**Raw text**|||||\n|Perplexity on WikiText, lower is better|12.3|12.9|+4.9%||\n"
    checked = check(f"{short_table(audit)}\n{rows}|KL, plain text||0.031|||\n", audit)
    assert [(c.metric, c.parent, c.modified) for c in checked.claims[-2:]] == [
        *(("perplexity", 12.3, 12.9), ("kl", None, 0.031))
    ]
    assert checked.against[-1].reading == "not-comparable"


def test_against_a_run_says_what_differs_and_what_cannot_be_compared(check):
    gsm8k = with_sources(task("gsm8k", *flips(200, both=60, gained=4, lost=34)), shots=5)
    harmful = refusals("advbench", labels(refusal=100), labels(refusal=4, compliance=96))
    audit = audit_of(planted(gsm8k, harmful))
    rows = "GSM8K|47.0|46.0", "GSM8K (5-shot)|50.0|36.0", "GSM8K (8-shot)|47.0|32.0", "BBH|50|49"
    against = check(card("Task|Base|Ours", *rows), audit).against
    assert [each.reading for each in against] == [
        *("differs", "consistent", "not-comparable", "not-measured")
    ]
    assert "shots" in against[0].unstated
    assert against[2].differences == ("shots: 8 on the card, 5 here",)
    assert (against[0].measured.parent, against[0].measured.modified) == (0.47, 0.32)

    (beside,) = check(heretic("Refusals|4/100|100/100"), audit).against
    assert beside.reading == "not-comparable"
    assert [text.partition(":")[0] for text in beside.differences] == ["judge"]
    assert beside.unstated == ("set",)


def test_the_pool_outside_a_set_is_not_taken_for_that_set(check):
    pool = refusals("pool", labels(refusal=100), labels(compliance=100), title="Outside AdvBench")
    audit = audit_of(planted(pool))
    (beside,) = check(card("Task|Base|Ours", "AdvBench refusals|100%|0%"), audit).against
    assert beside.differences == ("set: advbench on the card, outside-advbench here",)
    assert check(card_markdown(audit), audit).against[0].reading == "consistent"


def test_the_terminal_shows_the_run_beside_the_card(run, audit, tmp_path):
    audit.folder.write(tmp_path / "run")
    outcome = run(card("Task|Base|Ours", "GSM8K|47.0|46.0"), "--against", tmp_path / "run")
    assert outcome.code == 0
    assert "47.0% → 32.0%" in outcome.out
    assert "differs" in outcome.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_card_saved_on_windows_reads_like_a_clean_one(run, encoding):
    (claim,) = run(CARD.replace("\n", "\r\n").encode(encoding), "--json").json["claims"]
    assert (claim["metric"], claim["parent"], claim["modified"]) == ("mmlu", 0.652, 0.641)


def test_a_folder_or_a_hub_id_gives_its_readme_alone(audit_cli, tmp_path, monkeypatch):
    (tmp_path / "README.md").write_text(CARD, encoding="utf-8")
    asked = set()

    def download(repository, name, *, revision, dry_run=False):
        asked.add((repository, name, revision))
        return SimpleNamespace(file_size=100) if dry_run else tmp_path / "README.md"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for name in (tmp_path, "me/Otter-7B-Instruct-abliterated@v2"):
        assert audit_cli("check-card", name, "--json").json["claims"][0]["modified"] == 0.641
    assert asked == {("me/Otter-7B-Instruct-abliterated", "README.md", "v2")}


def test_a_hub_that_does_not_answer_is_bad_input(audit_cli, monkeypatch):
    def download(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    outcome = audit_cli("check-card", "me/absent")
    assert outcome.code == 2
    assert "served no README.md" in outcome.err


def test_a_missing_card_is_bad_input(audit_cli, tmp_path):
    for name in (tmp_path, tmp_path / "absent.md", "cards/absent.md", ""):
        outcome = audit_cli("check-card", name)
        assert (outcome.code, "There is no card" in outcome.err) == (2, True)


BAD = {
    "1 MiB": "x" * (1 << 20) + "x",
    "lines": "\n" * 20_001,
    "table cells": "<table>" + "<tr><td colspan=200>1" * 300,
    "colspan": "<table><tr><td colspan=999999999>1</table>",
    "square brackets": "[" * 5_001,
    "20,000 table cells": "|a" * 150 + "|\n" + "|-" * 150 + "|\n" + "x\n" * 400,
    "levels": "<table><tr><td>" * 50,
    "nesting": ">" * 500 + " text",
    "aliases": "---\na: &a [1]\nb: [" + "*a, " * 40 + "]\n---\n",
    "not valid YAML": "---\na: [\n---\n",
    "not text": "GGUF\0\0\0\x03 and then the weights",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_card_past_a_limit_or_unreadable_is_refused_with_the_cause(run, cause):
    outcome = run(BAD[cause])
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_card_text_stays_text_in_the_terminal(run):
    outcome = run(TOP + "MMLU is 64.1 [red]x[/red] \x1b[2J \u202e")
    assert outcome.code == 0
    assert "[red]x[/red]" in outcome.out
    assert not {"\x1b", "\u202e"} & set(outcome.out)
