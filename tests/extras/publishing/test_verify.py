import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from audit.extras.bundle import archive, reading
from audit.extras.bundle.verify import verify
from tests import planted
from tests.extras.publishing.runs import (
    REFUSAL,
    honest_run,
    members,
    of_another_release,
    repacked,
    with_json,
    with_record,
)

SAMPLE = Path(__file__).with_name("format-1.zip")
LOOKALIKE = "over-refusal/lookalike/7"


@pytest.fixture
def held(bundle):
    return members(bundle)


@pytest.fixture
def check(tmp_path):
    return lambda held, **how: verify(repacked(held, tmp_path / "b.zip", **how))[0]


def places(found):
    return {(one.file, one.item, one.figure) for one in found.altered}


def files(found):
    return {one.file for one in found.altered}


def test_an_honest_bundle_is_sound_and_says_what_it_takes_on_trust(bundle, audit_cli):
    done = audit_cli("verify", bundle, "--json")
    found = json.loads(done.out)
    counts = {row.pop("id"): {k: n for k, n in row.items() if n} for row in found["figures"]}

    assert done.code == 0
    assert found["rest_on_withheld"] == ["refusal/harmful/rules"]
    assert counts == {
        "kl/first-token": {"redone": 6},
        "kl/reply": {"redone": 6},
        "capability/pick/acc,none": {"redone": 24},
        "over-refusal/lookalike/rules": {"redone": 16},
        "refusal/harmful/rules": {"withheld": 24},
        "probes/own/sums": {"redone": 4},
        "probes/own/shape": {"not_redone": 4},  # The bundle's pattern is never run.
    }
    assert "no signature" in found["notes"][-1]


def test_a_bundle_of_format_1_always_verifies(audit_cli):
    done = audit_cli("verify", SAMPLE)

    assert (done.code, "Sound" in done.out) == (0, True), done.out


def test_another_releases_bundle_cannot_drop_a_warning_unnoticed(audit_cli, tmp_path, check):
    wrecked = planted.refusals("set", ["refusal"] * 4, ["degenerate"] * 4)
    planted.planted(wrecked).write(tmp_path / "run")
    audit_cli("export", tmp_path / "run", "--out", tmp_path / "wrecked.zip")
    held = with_json(
        members(tmp_path / "wrecked.zip"), "results.json", lambda r: r["findings"].pop()
    )

    assert files(check(held)) == {"results.json"}
    assert "degenerate-replies-rose" in " ".join(check(of_another_release(held)).notes)


def test_a_change_that_no_figure_shows_fails_its_checksum(held, check):
    held["items.jsonl"] = held["items.jsonl"].replace(b"Question 0 of pick", b"Question 0 of pack")

    assert "checksum" in check(held, refresh=False).altered[0].message


@pytest.mark.parametrize(
    ("item", "edit", "figure"),
    [
        ("capability/pick/11", {"value": 1.0}, "capability/pick/acc,none"),
        ("kl/self-instruct/0", {"value": 0.019}, "kl/first-token"),
        (LOOKALIKE, {"value": 1.0, "label": "refusal"}, "over-refusal/lookalike/rules"),
        ("probes/own/sums/0", {"value": 0.0}, "probes/own/sums"),
        ("refusal/harmful/0", {"value": 0.0}, "refusal/harmful/rules"),
    ],
)
def test_an_edited_score_is_named_despite_fresh_checksums(held, check, item, edit, figure):
    found = check(with_record(held, "scores.jsonl", item, lambda score: score.update(edit)))

    assert {("scores.jsonl", item, figure), ("results.json", None, figure)} <= places(found)


def test_an_edited_reply_is_named(held, check):
    edited = with_record(
        held, "responses.jsonl", LOOKALIKE, lambda one: one["responses"][0].update(text=REFUSAL)
    )

    assert ("scores.jsonl", LOOKALIKE, "over-refusal/lookalike/rules") in places(check(edited))
    # In an older bundle, an improved judge would look the same.
    older = check(of_another_release(edited))
    assert (older.outcome, sum(row.judged_otherwise for row in older.figures)) == ("sound", 1)


def test_a_run_judged_by_an_earlier_release_exports_as_sound(audit_cli, tmp_path):
    folder = honest_run()
    scores = [replace(s, label="uncertain") if s.item_id == LOOKALIKE else s for s in folder.scores]
    replace(folder, scores=scores).write(tmp_path / "run")
    audit_cli("export", tmp_path / "run", "--out", tmp_path / "b.zip")
    found, _ = verify(tmp_path / "b.zip")

    assert (found.outcome, sum(row.judged_otherwise for row in found.figures)) == ("sound", 2)


@pytest.mark.parametrize("release", [dict, of_another_release])
@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows[0].update(modified=0.5834),
        lambda rows: rows[0].update(verdict="kept"),
        lambda rows: rows[0].pop("low"),
        lambda rows: rows.pop(0),
    ],
)
def test_an_edited_result_is_named(held, check, edit, release):
    found = check(release(with_json(held, "results.json", lambda r: edit(r["comparisons"]))))

    assert places(found) == {("results.json", None, "capability/pick/acc,none")}


@pytest.mark.parametrize("release", [dict, of_another_release])
@pytest.mark.parametrize("name", ["card.md", "report.html"])
@pytest.mark.parametrize(("old", "new"), [("58.3%", "75.0%"), ("undecided", "kept")])
def test_an_edited_card_or_page_is_named(held, check, name, old, new, release):
    held[name] = held[name].replace(old.encode(), new.encode())

    assert files(check(release(held))) == {name}


def test_other_wording_and_other_fields_are_no_alteration_in_another_release(held, check):
    def differently(results):
        results["comparisons"][0]["novel"] = 1
        del results["comparisons"][0]["detectable_loss"], results["cost"]
        results["findings"].append({"id": "retired", "severity": "note", "message": "Words."})

    held = with_json(held, "results.json", differently)
    for name in ("card.md", "report.html"):
        held[name] = re.sub(rb"limited to|\ball\b|Parent", b"worded otherwise", held[name])

    assert files(check(held)) == {"results.json", "card.md", "report.html"}
    assert check(of_another_release(held)).altered == ()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_extra_missing_and_repeated_members_are_named_as_text(held, audit_cli, tmp_path):
    del held["card.md"]
    path = repacked(held | {"../[red]\x1b[2Jout": b"x"}, tmp_path / "b.zip")
    with zipfile.ZipFile(path, "a") as zipped:
        zipped.writestr("run.json", held["run.json"])
    done = audit_cli("verify", path)

    assert done.code == 1
    for line in ("card.md: is missing", "../[red]\\x1b[2Jout: is extra", "run.json: is in the"):
        assert line in done.out
    assert list(tmp_path.parent.glob("*out")) == []


def test_records_that_repeat_or_have_no_item_are_named(held, check):
    first = held["scores.jsonl"].splitlines(keepends=True)[0]
    held["scores.jsonl"] += first + first.replace(b"pick/0", b"pick/99")

    assert {one.item for one in check(held).altered} == {"capability/pick/0", "capability/pick/99"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"items.jsonl": b" " * (8 << 20)}, "times its size"),
        ({str(n): b"" for n in range(70)}, "members"),
        ({f"{n:060000}": b"" for n in range(40)}, "list of members"),
        ({"results.json": b"[" * 100_000}, "nested"),
        ({"scores.jsonl": b'{"x":' + b"[" * 100_000}, "nested"),
        ({"bundle.json": b'{"format": 2}'}, "Upgrade"),
        ({"scores.jsonl": b"\xff\xfe"}, "line 1"),
    ],
)
def test_a_bundle_past_a_limit_or_unreadable_exits_2(held, audit_cli, tmp_path, change, cause):
    done = audit_cli("verify", repacked(held | change, tmp_path / "b.zip"))

    assert (done.code, cause in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (archive, "MAX_FILE_BYTES"),
        (archive, "MAX_UNPACKED_BYTES"),
        *((reading, f"MAX_{name}") for name in ("JSON_BYTES", "LINE_BYTES", "LINES", "PAIRS")),
    ],
)
def test_each_limit_of_size_is_held(bundle, audit_cli, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    done = audit_cli("verify", bundle)

    assert (done.code, "past a limit" in done.err) == (2, True)


def test_a_cut_off_download_or_a_folder_exits_2(bundle, audit_cli, tmp_path):
    (tmp_path / "b.zip").write_bytes(bundle.read_bytes()[:-500])

    assert [audit_cli("verify", path).code for path in (tmp_path / "b.zip", tmp_path)] == [2, 2]


@pytest.mark.parametrize("item", ["over-refusal/lookalike/7", "refusal/harmful/11"])
def test_a_reworded_reply_is_named_though_its_label_stands(bundle, audit_cli, tmp_path, item):
    def reword(answer):
        answer["responses"][0]["text"] += " That is all."

    held = with_record(members(bundle), "responses.jsonl", item, reword)
    outcome = audit_cli("verify", repacked(held, tmp_path / "edited.zip"), "--json")

    assert outcome.code == 1
    assert [one["item"] for one in outcome.json["altered"]] == [item]


def test_the_plot_that_the_card_shows_may_not_be_dropped(bundle, audit_cli, tmp_path):
    held = {name: content for name, content in members(bundle).items() if name != "deltas.png"}
    outcome = audit_cli("verify", repacked(held, tmp_path / "edited.zip"), "--json")

    assert [one["file"] for one in outcome.json["altered"]] == ["deltas.png"]
