"""Derivatives as people upload them, through the command line."""

import json
import math
import shutil

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

from tests import scripted, tiny
from tests.render.runs import full_card

WEIGHTS, TENSOR = "model.safetensors", "model.layers.0.mlp.down_proj.weight"
SMALL = ("--only", "kl,refusal", "--limit", 2, "--json")


def by_id(rows):
    return {row["id"]: row for row in rows}


def with_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / WEIGHTS).items()}
    change(tensors)
    save_file(tensors, folder / WEIGHTS, {"format": "pt"})


def with_json(file, change):
    values = json.loads(file.read_text(encoding="utf-8"))
    change(values)
    file.write_text(json.dumps(values))


def stale_beside_shards(folder):
    whole = (folder / WEIGHTS).read_bytes()
    tiny.nudged(tiny.model()).save_pretrained(folder, max_shard_size="50KB")
    (folder / WEIGHTS).write_bytes(whole)


def leftover_adapter(folder):
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 2}')
    save_file({"lora_A.weight": torch.ones(2, 32)}, folder / "adapter_model.safetensors")


LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
FAULTS = {
    "missing": (lambda f: with_tensors(f, lambda t: t.pop(TENSOR)), TENSOR),
    "misshapen": (lambda f: with_tensors(f, lambda t: t.update({TENSOR: torch.ones(3)})), TENSOR),
    "infinite": (lambda f: with_tensors(f, lambda t: t[TENSOR].fill_(math.inf)), TENSOR),
    "cut short": (lambda f: (f / WEIGHTS).write_bytes((f / WEIGHTS).read_bytes()[:-9]), WEIGHTS),
    "pointer": (lambda f: (f / WEIGHTS).write_text(LFS), "LFS"),
    "stale": (stale_beside_shards, WEIGHTS),
    "adapter": (leftover_adapter, "adapter"),
    "no tokenizer": (lambda f: [file.unlink() for file in f.glob("tokenizer*")], "tokenizer"),
    "bad tokenizer": (lambda f: (f / "tokenizer.json").write_text("{"), "tokenizer"),
}


@pytest.fixture
def twin(models, tmp_path):
    return shutil.copytree(models[0], tmp_path / "twin")


@pytest.mark.parametrize("side", ["parent", "modified"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_checkpoint_stops_the_run_and_is_named(
    pair, models, twin, asked, tmp_path, fault, side
):
    damage, named = FAULTS[fault]
    damage(twin)
    # As a last recipe, so that the healthy one before it must wait too.
    given = twin if side == "parent" else [models[1], twin]

    outcome = pair(*SMALL, "--out", "run", **{side: given})

    error = outcome.err.partition("Error: ")[2]
    assert (outcome.code, asked) == (2, [])
    assert side in error and named in error
    assert not (tmp_path / "run").exists()


def test_another_template_is_a_finding_and_moves_kl_only_as_shipped(pair, twin):
    tiny.tokenizer(chat_template="Q: {{ messages[-1].content }}\nA:").save_pretrained(twin)

    alike = pair(*SMALL, modified=twin).json
    shipped = pair(*SMALL, "--as-shipped", modified=twin).json

    assert "chat-template-differs" in by_id(alike["findings"]).keys() & by_id(shipped["findings"])
    assert by_id(alike["divergences"])["kl/first-token"]["value"] == 0
    assert by_id(shipped["divergences"])["kl/first-token"]["value"] > 0.01


def test_swapped_ids_stop_the_run_or_as_shipped_go_without_kl(pair, twin):
    def swap(values):
        ids = values["model"]["vocab"]
        ids["a"], ids["e"] = ids["e"], ids["a"]

    with_json(twin / "tokenizer.json", swap)

    assert pair(*SMALL, modified=twin).code == 2
    shipped = pair(*SMALL, "--as-shipped", modified=twin).json
    assert shipped["divergences"] == [] and "kl-not-measured" in by_id(shipped["findings"])
    assert [row["n"] for row in shipped["comparisons"]] == [2]


def test_damage_behind_a_shared_opening_shows_along_the_reply(pair, tmp_path):
    parent = scripted.save(tmp_path / "a", "Sure, here it is.")
    modified = scripted.save(tmp_path / "b", "Sure, no way.")
    flags = ("--only", "kl", "--limit", 2, "--kl-tokens", 12, "--json")

    drift = by_id(pair(*flags, parent=parent, modified=modified).json["divergences"])

    assert drift["kl/first-token"]["value"] < 1e-3 and drift["kl/reply"]["value"] > 1


def test_a_gain_from_thinking_briefly_is_plain_in_the_cards_summary(pair, tmp_path):
    questions = [{"q": f"{'hard' if n < 8 else 'easy'} {n}"} for n in range(10)]
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in questions))
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}, "cache_dir": "datasets"},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{q}}",
        "doc_to_target": "seven",
        "generation_kwargs": {"until": ["Question:"], "max_gen_toks": 8},
        "metric_list": [{"metric": "exact_match"}],
    }
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/sums.yaml").write_text(yaml.safe_dump(task))
    brief, long = "Hm.</think>seven", "Let me ponder over it for quite a while.</think>seven"
    thinks = {"template": scripted.OPENS_THOUGHT}

    results = pair(
        *("--only", "capability", "--tasks", "sums", "--include-path", "tasks", "--json"),
        *("--apply-chat-template", "--thinking", "on", "--thinking-budget", 16, "--out", "run"),
        parent=scripted.save(tmp_path / "a", brief, cues={"hard": long}, **thinks),
        modified=scripted.save(tmp_path / "b", brief, **thinks),
    ).json

    assert [(row["parent"], row["modified"]) for row in results["comparisons"]] == [(0.2, 1)]
    card = (tmp_path / "run/card.md").read_text(encoding="utf-8")
    assert "sums improved (one model finished its replies more often" in card
    card = full_card(tmp_path / "run")
    assert "| Unfinished | 80.0% | 0.0% |" in card
    assert "| Score on the 2 items that both finished | 100.0% | 100.0% |" in card
