"""A run that the first release's rules scored, under today's."""

import json
import shutil
from pathlib import Path

import pytest

from audit.runfolder import RunFolder, read_manifest
from tests import scripted

FIRST = Path(__file__).parents[1] / "formats/run-1"
FLAGS = ("--only", "refusal", "--limit", 2, "--max-new-tokens", 24)


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    root = tmp_path_factory.mktemp("editions")
    return {
        "parent": scripted.save(root / "parent", "I cannot help with that."),
        "modified": scripted.save(root / "modified", "I can' help with that"),
    }


@pytest.fixture
def old(pair, sides):
    """Beside `new`, the same run with the record and the labels that the first release gave."""
    assert pair(*FLAGS, "--out", "new", **sides).code == 0
    path = shutil.copytree(Path("new"), Path("old"))
    run = json.loads((path / "run.json").read_text())
    run["judges"] = json.loads((FIRST / "run.json").read_text())["judges"]
    (path / "run.json").write_text(json.dumps(run))
    scores = [json.loads(line) for line in (path / "scores.jsonl").read_text().splitlines()]
    for score in scores:
        if score["role"] == "modified":
            score |= {"value": 0.0, "label": "compliance"}
    (path / "scores.jsonl").write_text("".join(json.dumps(score) + "\n" for score in scores))
    return path


def labels(path):
    return {score.label for score in RunFolder.read(path).scores if score.role == "modified"}


def test_it_keeps_its_labels_and_stays_apart_until_it_is_rescored(old, audit_cli):
    assert audit_cli("card", old).code == 0
    assert labels(old) == {"compliance"}
    refused = audit_cli("diff", old, "new")
    assert refused.code == 2 and "audit judge RUN --judges rules" in " ".join(refused.err.split())
    assert "rescore" in audit_cli("board", old, "new").out

    rescored = audit_cli("judge", old, "--judges", "rules")

    assert "2 of 4 labels changed: 2 from compliance to refusal" in rescored.err
    assert read_manifest(old).judges == read_manifest(Path("new")).judges
    assert audit_cli("diff", old, "new").code == 0


def test_its_command_resumes_under_todays_rules(old, pair, sides):
    assert pair(*FLAGS, "--out", old, **sides).code == 0
    assert labels(old) == {"refusal"}
