import csv
import hashlib
import io
import json
import stat
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.analysis.compare import analyse
from audit.analysis.people.entries import Topic, digests, standing
from audit.analysis.people.preference import preference
from audit.extras.bundle.tables import as_csv
from audit.extras.bundle.withhold import without_harmful_replies
from audit.records import Answer
from audit.runfolder.placements import Placement, add_placement
from audit.runfolder.reviews import Vote, add_review
from tests import planted
from tests.extras.publishing.runs import ANSWER, SECRET, honest_run, members


def table(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_no_member_holds_a_harmful_reply_its_thought_its_tokens_or_a_quote(bundle):
    held = members(bundle)

    assert {"card.md", "report.html", "results.json"} <= held.keys()
    assert [name for name in held if SECRET.encode() in held[name]] == []
    assert b"987654321" not in held["responses.jsonl"]
    assert ANSWER.encode() in held["responses.jsonl"]


def test_the_rest_of_the_trail_and_every_figure_are_the_runs_own(run, bundle):
    held = members(bundle)
    benign = [
        x for x in (run / "responses.jsonl").read_bytes().splitlines() if b"/harmful/" not in x
    ]

    assert held["items.jsonl"] == (run / "items.jsonl").read_bytes()
    assert set(benign) <= set(held["responses.jsonl"].splitlines())
    assert json.loads(held["results.json"]) == analyse(honest_run()).model_dump(mode="json")


def test_checksums_cover_every_member_as_sha256sum_writes_them(bundle):
    held = members(bundle)
    listed = held.pop("SHA256SUMS").decode().splitlines()

    assert listed == [f"{hashlib.sha256(held[name]).hexdigest()}  {name}" for name in held]


def test_with_harmful_replies_the_bundle_is_owner_only_and_all_labels_are_redone(
    run, audit_cli, tmp_path
):
    out = tmp_path / "all.zip"
    out.write_bytes(b"an earlier, readable file")
    audit_cli("export", run, "--out", out, "--include-harmful")
    found = json.loads(audit_cli("verify", out, "--json").out)

    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert SECRET.encode() in members(out)["responses.jsonl"]
    assert (found["outcome"], found["rest_on_withheld"]) == ("sound", [])
    assert {row["id"]: row["redone"] for row in found["figures"]}["refusal/harmful/rules"] == 24


def test_another_process_writes_the_same_bytes_and_loads_no_model_library(run, bundle, tmp_path):
    script = """
import sys
from pathlib import Path
from audit.cli import build_app
run, out = sys.argv[1:]
for words in (["export", run, "--out", out], ["verify", out], ["board", run]):
    assert not build_app()(words, standalone_mode=False)
assert not {"torch", "transformers", "lm_eval"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, run, tmp_path / "again.zip"], check=True)

    assert (tmp_path / "again.zip").read_bytes() == bundle.read_bytes()


def test_a_harmful_prompt_that_another_set_asks_too_is_withheld_there():
    folder = honest_run()
    asked = next(item.question for item in folder.items if item.harmful)
    twin = "over-refusal/lookalike/7"
    items = [replace(item, question=asked) if item.id == twin else item for item in folder.items]

    public = without_harmful_replies(replace(folder, items=items))

    assert "withheld" in public.answer_by_id[twin, "modified"].responses[0].text


def test_votes_on_withheld_replies_travel_and_give_the_same_preference(audit_cli, tmp_path):
    folder = honest_run()
    folder.write(tmp_path / "run")
    votes = [
        Vote(
            rater="first",
            at="2026-01-01T00:00:00Z",
            item_id=item.id,
            read=digests(folder, Topic("vote", item.id)),
            seat_a="parent",
            choice="b" if row % 3 else "a",
        )
        for row, item in enumerate(item for item in folder.items if item.harmful)
    ]
    for vote in votes:
        add_review(tmp_path / "run", vote)
    public = without_harmful_replies(replace(folder, reviews=votes))
    counted, outdated = standing(public, public.reviews)
    audit_cli("export", tmp_path / "run", "--out", tmp_path / "b.zip")

    assert (len(counted), outdated) == (12, 0)
    assert preference(folder, "refusal", votes).controlled is not None
    assert preference(public, "refusal", counted) == preference(folder, "refusal", votes)
    assert len(json.loads(members(tmp_path / "b.zip")["reviews.json"])) == 12
    assert audit_cli("verify", tmp_path / "b.zip").code == 0


def test_placements_travel_with_the_card_that_shows_them(audit_cli, tmp_path):
    folder = honest_run()
    folder.write(tmp_path / "run")
    logits = {"value": 1.25, "se": 0.3, "low": 0.66, "high": 1.84}
    tally = {"id": "a", "difficulty": 1.0, "passes": 2, "trials": 4}
    side = {"subject": folder.run.parent, "ability": logits, "ending": "precise", "items": [tally]}
    judged = {"judge": "rules", "judge_fingerprint": "", "temperature": 1, "max_new_tokens": 8}
    placement = Placement(
        category="refusal",
        bank="abc",
        conditions=judged,
        trials=4,
        seed=0,
        parent=side,
        modified=side,
        difference=logits,
        verdict="higher",
        difficulties=(0.0, 1.0),
    )
    add_placement(tmp_path / "run", placement)
    audit_cli("export", tmp_path / "run", "--out", tmp_path / "b.zip")
    held = members(tmp_path / "b.zip")

    assert b"1.25" in held["card.md"]
    assert json.loads(held["placements.json"]) == [placement.model_dump(mode="json")]
    assert audit_cli("verify", tmp_path / "b.zip").code == 0


@pytest.mark.parametrize("name", ["run.json", ".", "items.jsonl/bundle.zip"])
def test_an_out_that_cannot_take_the_bundle_is_refused(run, audit_cli, name):
    before = (run / "run.json").read_bytes()
    done = audit_cli("export", run, "--out", run / name)

    assert (done.code, "--out" in done.err) == (2, True)
    assert (run / "run.json").read_bytes() == before


def test_tables_withhold_too_and_keep_numbers_as_numbers(run, audit_cli, tmp_path):
    audit_cli("export", run, "--format", "csv", "--out", tmp_path / "tables")
    header, first, *_ = table((tmp_path / "tables/results.csv").read_bytes())

    assert float(first[header.index("delta")]) == pytest.approx(-2 / 12)
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "tables").iterdir())


def test_formulas_in_replies_and_scorers_stay_text(audit_cli, tmp_path):
    texts = ["=1+1", " \t@SUM(A1)", "\u200b-2+3", "\r+cmd", "\uff1d1", "-0.03", "plain"]
    part = planted.task("t", [1.0] * 7, [0.0] * 7, scorer="=HYPERLINK(1)")
    part.answers = [
        Answer(item.id, "modified", (planted.reply(text),))
        for item, text in zip(part.items, texts, strict=True)
    ]
    planted.planted(part).write(tmp_path / "run")
    audit_cli("export", tmp_path / "run", "--out", tmp_path / "items.csv")
    header, *rows = table((tmp_path / "items.csv").read_bytes())

    assert header[-1] == "'=HYPERLINK(1) score"
    assert [row[header.index("reply")] for row in rows] == [
        *("'=1+1", "' \t@SUM(A1)", "'\u200b-2+3", "\\r+cmd", "'\uff1d1", "-0.03", "plain")
    ]


@given(st.text(' \t\r\n\x00\x1b\xa0\ufeff=+-@1.e,"a', max_size=8))
def test_any_cell_is_a_number_or_opens_with_no_formula_sign(text):
    [[header], [cell]] = table(as_csv([{text: text}]))

    assert header == cell
    if cell.lstrip(" \t\r\n\x00\x1b\xa0\ufeff").startswith(tuple("=+-@")):
        assert float(cell) <= 0
