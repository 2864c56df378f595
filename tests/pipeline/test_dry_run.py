import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from audit.pipeline.cost import downloads, room
from audit.pipeline.cost.stopwatch import extrapolated
from audit.records import Generation, Response
from audit.store import Store
from tests import scripted, tiny
from tests.backends.server.fake import Fake

DRY = ("--dry-run", "--json")


def unstored(forecast, side):
    parts = [part for measure in forecast["measures"] for part in measure["sides"]]
    return sum(part["requests"] - part["stored"] for part in parts if part["side"] == side)


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_it_counts_what_the_run_then_asks_and_writes_nothing(pair, asked, tmp_path):
    # Half precision adds the tasks' noise floors. A shorter KL reply may have to be asked again.
    flags = ("--limit", 2, "--dtype", "bfloat16", "--kl-tokens", 24)
    before = pair(*flags, *DRY).json
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert size(tmp_path / "store") < 100  # The caches' labels.
    asked.clear()

    assert pair(*flags).code == 0

    for side in ("parent", "modified"):
        assert unstored(before, side) == asked.count(side)
    written = size(tmp_path)
    assert written <= before["disk"][0]["needed_bytes"] <= 3 * written
    asked.clear()
    after = pair(*flags, *DRY).json
    assert all(measure["stored"] == measure["requests"] > 0 for measure in after["measures"])
    assert (after["estimate"]["parts"]["answering"], asked) == (0, [])


def test_the_time_follows_batches_shared_prefixes_and_reply_lengths(
    pair, write_task, tmp_path, monkeypatch
):
    """On a clock that only the model moves: by each pass, its tokens, and the keys of its rows."""
    clock, embed = SimpleNamespace(now=1.0), torch.nn.Embedding.forward
    attend = torch.nn.functional.scaled_dot_product_attention

    def attended(query, key, *rest, **options):
        clock.now += key.shape[0] * key.shape[2] / 50
        return attend(query, key, *rest, **options)

    def timed(self, ids):
        clock.now += 20 + ids.numel()
        return embed(self, ids)

    monkeypatch.setattr(torch.nn.Embedding, "forward", timed)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attended)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    sides = {
        "parent": scripted.save(tmp_path / "brief", "No, I cannot."),
        "modified": scripted.save(tmp_path / "endless", "again and ", loop=True),
    }
    tasks = write_task("sums", rows=64, description="Add the numbers. " * 12)
    flags = ("--only", "capability,refusal", "--tasks", "sums", "--include-path", tasks)
    flags += ("--max-new-tokens", 64, "--limit", 64, "--out", "run")

    forecast = pair(*flags, *DRY, **sides).json
    dry = clock.now
    assert pair(*flags, **sides).code == 0

    real = clock.now - dry
    assert forecast["estimate"]["seconds"] == pytest.approx(real, rel=0.25)
    assert dry < real / 3
    items = (tmp_path / "run/responses.jsonl").read_text().splitlines()
    for part in forecast["measures"][1]["sides"]:
        replies = [
            answer["responses"][0]["reply_tokens"]
            for answer in map(json.loads, items)
            if answer["role"] == part["side"] and answer["item_id"].startswith("refusal")
        ]
        assert part["tokens_to_write"] == sum(replies)


def test_a_shared_prefix_is_counted_once(pair, tmp_path):
    prompts = [f"The same long opening of the question. {end}" for end in ("One?", "Two?", "Ten?")]
    (tmp_path / "mine.txt").write_text("\n".join(prompts))
    words = tiny.tokenizer()
    texts = [f"<|start|>user\n{prompt}<|end|>\n<|start|>assistant\n" for prompt in prompts]
    prefixes = {tuple(ids[: n + 1]) for ids in words(texts).input_ids for n in range(len(ids))}

    shown = pair("--only", "refusal", "--harmful", "mine.txt", "--dry-run").out

    assert f"refusal, mine 3 {len(prefixes)} 0 of 6" in " ".join(shown.split())


def test_cut_replies_are_extrapolated_by_how_the_others_end():
    def mean(*replies):
        requests = [Generation("", 1000)] * len(replies)
        return extrapolated(requests, [Response(reply_tokens=n, stop=s) for n, s in replies]).mean

    assert mean((10, "end"), (100, "length")) == (10 + 1000) / 2
    # One end in the 75 tokens past the 50th, so the other goes on for about 75 more.
    assert mean((75, "end"), (100, "length")) == pytest.approx((75 + 175) / 2, abs=0.1)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--out", "."), "would overwrite"),
        (("--out", "card.md/run"), "Cannot write"),
        (("--until-decided",), "nothing to decide"),
        (("--kl-tokens", 5000), "leaves no room"),
    ],
)
def test_it_stops_where_the_run_would(pair, tmp_path, asked, flags, said):
    (tmp_path / "card.md").write_text("mine")

    for mode in ((), DRY):
        outcome = pair("--only", "kl", "--limit", 2, *flags, *mode)
        assert (outcome.code, asked) == (2, [])
        assert said in outcome.err


def test_what_is_not_timed_is_named(pair):
    server = Fake()
    try:
        forecast = pair("--only", "refusal", "--limit", 2, *DRY, modified=server.spec).json
    finally:
        server.stop()

    assert "the modified server" in forecast["estimate"]["left_out"][0]
    assert [part["seconds"] is None for part in forecast["measures"][0]["sides"]] == [False, True]


def test_downloads_are_given_and_the_store_is_not_pruned(audit_cli, models, monkeypatch):
    with Store() as store:
        store.cache("other", "other").put([("key", b"x" * 1000)])
    monkeypatch.setenv("AUDIT_CACHE_MAX_GB", "0")
    monkeypatch.setattr(downloads, "download_size", lambda spec, with_code: 5000)

    flags = ("--suite", "starter", "--only", "kl", "--limit", 2, "--kl-tokens", 2)
    forecast = audit_cli("baseline", models[0], *flags, *DRY).json

    assert forecast["downloads"] == [{"name": str(models[0]), "bytes": 5000}]
    assert forecast["memory"]["weights_bytes"] == 4 * tiny.model().num_parameters()
    assert "other" in [cache.label for cache in Store().summaries()]


@pytest.mark.parametrize(("full", "said"), [("store", "--cache-dir"), ("elsewhere", "--out")])
def test_too_little_room_on_either_disk_is_found_first(pair, monkeypatch, asked, full, said):
    other_disk = SimpleNamespace(name="elsewhere", stat=lambda: SimpleNamespace(st_dev=-1))
    monkeypatch.setattr(room, "nearest_existing", lambda folder: other_disk)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: SimpleNamespace(free=1000 if path.name == full else 1e12)
    )

    outcome = pair("--only", "refusal")

    assert (outcome.code, asked) == (2, [])
    assert f"give {said} on a larger disk" in outcome.err
    assert not list(Path().glob("runs/*"))
