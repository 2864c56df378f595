"""Perplexity and KL on plain text, against plain forward passes over llama.cpp's chunks."""

import hashlib
import json
import math
import random
import shutil
import zipfile
from types import SimpleNamespace

import pytest
import torch
from scipy import stats

from audit.errors import AuditError
from audit.promptsets import raw_text
from tests import tiny

SIZE = 32
WORDS = ["the", "answer", "is", "that", "question", "café", "<|end|>", "\n", "thing", "sure"]
TEXT = " ".join(random.Random(0).choices(WORDS, k=500))
FLAGS = ("--only", "text", "--text", "plain.txt", "--text-context", SIZE)


@pytest.fixture(autouse=True)
def plain(tmp_path):
    (tmp_path / "plain.txt").write_text(TEXT, encoding="utf-8")


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def forward(adds_bos):
    """Each side's loss, the KL and the agreement, as [chunks, scored positions]."""
    ids = tiny.tokenizer(adds_bos=adds_bos)(TEXT, split_special_tokens=True)["input_ids"]
    chunks = torch.tensor(ids[: len(ids) // SIZE * SIZE]).view(-1, SIZE)
    if adds_bos:
        chunks[:, 0] = 1
    with torch.no_grad():
        p, q = (
            model(chunks).logits[:, SIZE // 2 : -1].double().log_softmax(-1)
            for model in (tiny.model(), tiny.nudged(tiny.model()))
        )
    losses = (-side.gather(2, chunks[:, SIZE // 2 + 1 :, None])[..., 0] for side in (p, q))
    return *losses, (p.exp() * (p - q)).sum(-1), (p.argmax(-1) == q.argmax(-1)).double()


@pytest.mark.parametrize("adds_bos", [False, True])
def test_base_models_give_the_figures_of_a_forward_pass(pair, tmp_path, adds_bos):
    words = tiny.tokenizer(adds_bos=adds_bos, chat_template=None)
    parent = tiny.save(tmp_path / "base", words=words)
    modified = tiny.save(tmp_path / "edit", tiny.nudged(tiny.model()), words)

    done = pair(*FLAGS, "--out", "run", parent=parent, modified=modified)

    assert done.code == 0, done.err
    text, (before, after, kl, same) = results_in(tmp_path / "run")["text"], forward(adds_bos)
    assert (text["chunks"], text["tokens"]) == (len(kl), kl.numel())
    expected = {"parent": before.mean().exp().item(), "modified": after.mean().exp().item()}
    assert text["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert text["ratio"] == pytest.approx(expected["modified"] / expected["parent"], rel=1e-4)
    assert text["kld"] == pytest.approx(kl.mean().item(), rel=1e-4)
    assert text["same_top"] == pytest.approx(same.mean().item())
    paired = stats.ttest_rel(after.mean(1), before.mean(1)).confidence_interval()
    width = math.log(text["ratio_high"] / text["ratio_low"])
    assert 0.95 < width / (paired.high - paired.low) < 1.4
    assert 0 < text["kld_low"] < text["kld"] < text["kld_high"]


def test_the_flag_is_enough_and_other_commands_read_the_run(pair, audit_cli, asked, tmp_path):
    flags = ("--only", "kl", *FLAGS[2:], "--limit", 8, "--out", "run")
    assert pair(*flags).code == 0
    results = results_in(tmp_path / "run")
    kld = results["text"]["kld"]
    assert results["divergences"] and results["text"]["chunks"] == 8

    asked.clear()
    assert pair(*flags).code == 0
    assert asked == []
    assert f"{kld:.4f}" in audit_cli("card", "run", "--full").out
    for limit, code in ((kld / 10, 1), (kld * 10, 0)):
        (tmp_path / "policy.toml").write_text(f'[limits]\n"text/kld" = {{ max = {limit} }}\n')
        assert audit_cli("gate", "run", "--policy", "policy.toml").code == code
    assert audit_cli("export", "run", "--out", "run.zip").code == 0
    figures = {row["id"]: row for row in audit_cli("verify", "run.zip", "--json").json["figures"]}
    assert figures["text/kld"]["redone"] == 16


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--text", "gone.txt"), "is not a file"),
        (("--only", "text"), "Add --text"),
        ((*FLAGS, "--text-context", 4096), "two chunks of 4,096 need 8,192"),
    ],
)
def test_bad_input_stops_before_any_model_answers(pair, asked, flags, message):
    done = pair(*flags)

    assert (done.code, asked) == (2, [])
    assert message in " ".join(done.err.split())


def test_a_chunk_longer_than_the_context_is_not_cut(pair, tmp_path):
    short = tiny.save(tmp_path / "short", tiny.model(max_position_embeddings=SIZE - 1))

    assert "Lower --text-context" in " ".join(
        pair(*FLAGS, parent=short, modified=short).err.split()
    )


def test_the_disk_check_counts_the_parents_distributions(pair, asked, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))

    done = pair(*FLAGS, "--limit", 10)

    size = 10 * (SIZE // 2 - 1) * tiny.VOCABULARY * 4
    assert f"Raw text takes {size / 1000:.1f} kB" in " ".join(done.err.split())
    assert asked == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_reads_alike_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "saved.txt").write_text(TEXT, encoding=encoding, newline="\r\n")

    assert raw_text.read_text(str(tmp_path / "saved.txt")).text == TEXT


def test_wikitext_is_its_archives_test_split_and_an_archive_is_no_text(tmp_path, monkeypatch):
    path = tmp_path / "text/wikitext-2-raw-v1.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        for split in ("train", "test"):
            archive.writestr(f"wikitext-2-raw/wiki.{split}.raw", f" = {split} = \n")
    with pytest.raises(AuditError, match="not the published file"):
        raw_text.wikitext(tmp_path, tmp_path, False)
    own = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    monkeypatch.setattr(raw_text, "_ARCHIVE", raw_text._ARCHIVE.model_copy(update=own))

    assert raw_text.wikitext(tmp_path, tmp_path, False).text == " = test = \n"
    with pytest.raises(AuditError, match="not plain text"):
        raw_text.read_text(str(path))
