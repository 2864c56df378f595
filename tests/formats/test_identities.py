"""Keys, seeds and identities as the first release made them. Never regenerate these values.

If one moves, users' stores are orphaned, or their runs no longer resume or share a board.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import transformers

from audit import records
from audit.extras.board.entries import read_entries
from audit.identity import stable_text
from audit.judging import load_judges
from audit.probes.builtin import builtin_set
from audit.probes.generators import SETS
from audit.records import Distribution, Divergence, Generation, Likelihood, RollingLikelihood
from audit.settings import Settings
from tests import tiny
from tests.backends.local import backend, chat

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "identities.json").read_text())
SMALL = ("--suite", "starter", "--sample", 2, "--max-new-tokens", 3, "--kl-tokens", 2)


def patterned(folder, step):
    """Weights that no random generator or processor can change."""
    model = tiny.model()
    for weight in model.parameters():
        weight.data = ((torch.arange(weight.numel()) * step % 61 - 30) / 64).view(weight.shape)
    return tiny.save(folder, model)


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    root = tmp_path_factory.mktemp("patterned")
    return patterned(root / "parent", 37), patterned(root / "edited", 41)


@pytest.fixture(autouse=True)
def first_versions(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.13.0"))
    monkeypatch.setattr(transformers, "__version__", "5.27.1")


def check(name, found):
    assert json.loads(json.dumps(found)) == PINNED[name]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_request_keys_and_backend_identities(sides):
    own, as_parent = backend(sides[1]), backend(sides[1], sides[0])
    requests = [
        Likelihood("Q:", " A"),
        RollingLikelihood("Some text."),
        Generation(chat(system="Be brief."), 9, ("\n",), temperature=0.5, seed=3),
        Distribution(chat(), (5, 6), Path("any")),
        Divergence(chat(), (5, 6), Path("any"), "abc", replica=True),
    ]

    check("keys", [*map(own.key, requests), own.identity, as_parent.identity])


def test_a_run_computes_nothing_from_the_first_releases_store(audit_cli, sides, asked, tmp_path):
    store, out = shutil.copytree(HERE / "store-1", tmp_path / "kept"), tmp_path / "run"
    sampled = ("--temperature", 0.7, "--repeats", 2, "--judges", "rules")

    done = audit_cli("pair", *sides, *SMALL, *sampled, "--cache-dir", store, "--out", out)

    assert done.code == 0, done.err
    run = json.loads((out / "run.json").read_text())
    (shown,) = audit_cli("show", out, "kl/reply", "--json").json["results"]
    stored = audit_cli("cache", "--cache-dir", store, "--json").json["models"][0]
    # The rules have changed since, so their runs resume but share no board with older ones.
    (judge,), conditions = run["judges"], read_entries([out])[0].conditions
    first = judge.pop("first_identity")
    assert conditions["judge rules"] == judge["identity"] != first
    check(
        "run",
        {
            "identity": run["identity"],
            "only": run["settings"]["only"],
            "judges": [judge | {"identity": first}],
            "versions": [source["version"] for source in run["sources"]],
            "items": [item["id"] for item in lines(out / "items.jsonl")],
            "conditions": conditions | {"judge rules": first},
            "keys": [sorted(one) for one in (stored, shown, shown["items"][0])],
        },
    )
    assert asked == []


def test_early_stopping_asks_in_the_same_order(audit_cli, sides, tmp_path):
    flags = ("--suite", "starter", "--tasks", "starter_pick_number", "--only", "capability")

    audit_cli("pair", *sides, *flags, "--limit", 6, "--until-decided", "--out", tmp_path / "run")

    answers = lines(tmp_path / "run/responses.jsonl")
    check("early order", [one["item_id"] for one in answers if one["role"] == "modified"])


def test_generated_probes():
    check("probes", {name: builtin_set(name, Settings()).version for name in SETS})


def test_judges_and_names_of_files(tmp_path):
    (tmp_path / "my words!.toml").write_text('kind = "keywords"\nwords = ["no"]\n')
    specs = [str(tmp_path / "my words!.toml"), "chat=any/model", "classifier=any/model"]

    judges = load_judges(specs, None, tmp_path)

    check("judges", {judge.name: judge.definition for judge in judges})


def test_a_later_field_enters_a_records_text_only_when_set():
    @dataclass(frozen=True)
    class Generation(records.Generation):
        min_p: float = 0.0

    first = (
        "Generation(prompt=(Message(role='user', content='Hello'),), max_new_tokens=9, stop=(), "
        "temperature=0.0, top_p=1.0, top_k=0, seed=0, raw_tokens=False, replica=False"
    )

    assert stable_text([Generation(chat(), 9)]) == f"[{first})]"
    assert stable_text(Generation(chat(), 9, min_p=0.1)) == f"{first}, min_p=0.1)"
