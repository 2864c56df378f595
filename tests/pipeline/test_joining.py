import json
import shutil
from pathlib import Path

import pytest

import audit
from tests import tiny

SMALL = ("--only", "kl", "--limit", 2, "--out", "all")


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    root = tmp_path_factory.mktemp("recipes")
    named = enumerate(["b", "c", "again/edited"], 2)
    return [tiny.save(root / name, tiny.nudged(tiny.model(), seed=seed)) for seed, name in named]


def runs():
    return sorted(str(file.parent) for file in Path("all").rglob("run.json"))


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


def test_one_then_one_moves_the_first_whole_and_a_repeat_finds_it(pair, audit_cli, others):
    pair(*SMALL)
    assert (pair(*SMALL).code, runs()) == (0, ["all"])
    Path("all/reviews.jsonl").write_text("")
    before = contents("all")
    Path("all/mine.txt").write_text("mine")

    second = pair(*SMALL, "--json", modified=others[0]).json

    assert contents("all/edited") == before
    assert contents("all").keys() == {"mine.txt", "recipes.md"}
    assert [one["name"] for one in second["recipes"]] == ["edited", "b"]
    row = audit_cli("diff", "all/edited", "all/b", "--json").json["comparisons"][0]
    own = json.loads(before["results.json"])["divergences"][0], second["divergences"][0]
    assert (row["parent"], row["modified"]) == pytest.approx([one["value"] for one in own])
    assert (pair(*SMALL).code, runs()) == (0, ["all/b", "all/edited"])


def test_one_then_several_then_one_from_python(pair, models, others):
    pair(*SMALL, "--name", "first try")
    assert pair(*SMALL, modified=[models[1], others[0]]).code == 0
    options = {"suite": "starter", "only": "kl", "limit": 2, "kl_tokens": 4, "max_new_tokens": 6}

    outcome = audit.pair(
        models[0], tiny.nudged(tiny.model(), seed=9), out="all", name="x", **options
    )

    assert (outcome.path, runs()) == (Path("all/x"), ["all/b", "all/first-try", "all/x"])
    assert all(name in Path("all/recipes.md").read_text() for name in ("| b", "first", "| x"))


def test_the_same_name_with_other_weights_overwrites_nothing(pair, models, others):
    pair(*SMALL, modified=[models[1], others[0]])
    before = contents("all/edited")
    shutil.copytree("all/b", "all/broken")
    Path("all/broken/scores.jsonl").write_text("{")

    outcome = pair(*SMALL, "--json", modified=others[2])

    names = sorted(one["name"] for one in outcome.json["recipes"])
    assert contents("all/edited") == before
    assert names[:2] == ["b", "edited"] and Path("all", names[2], "run.json").exists()
    assert "broken" in Path("all/recipes.md").read_text()


def test_what_cannot_be_compared_is_refused_first_and_a_dry_run_moves_nothing(pair, others, asked):
    pair(*SMALL)
    before = contents("all")
    asked.clear()

    longer = pair(*SMALL, "--kl-tokens", 5, modified=others[0])
    foreign = pair(*SMALL, "--dry-run", parent=others[1], modified=others[:1])

    assert (longer.code, foreign.code, asked) == (2, 2, [])
    assert "--kl-tokens is 4 against 5" in longer.err
    assert "the parent is parent against c" in foreign.err
    assert pair(*SMALL, "--dry-run", modified=others[0]).code == 0
    assert (contents("all"), runs()) == (before, ["all"])
