"""The engine on simulated GPUs, against plain passes of the same model on the CPU."""

import copy
import threading
from dataclasses import replace

import pytest
import torch
from accelerate import dispatch_model

from audit.backends.engine import Engine, Prompted, Scored, memory
from tests.backends.engine import models
from tests.backends.engine.models import ARCHITECTURES, in_order
from tests.simulated_gpus import even_map, simulated_gpus

MiB = 2**20


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(memory.gc, "collect", lambda: 0)
    monkeypatch.setattr(memory, "_PAUSES", [0] * len(memory._PAUSES))


def placed(model, count, offloaded=False):
    """A copy, cut evenly over the GPUs. With `offloaded`, its last layer is kept on the CPU."""
    model = copy.deepcopy(model)
    places = even_map(model, count)
    if offloaded:
        places[max(name for name in places if ".layers." in name)] = "cpu"
    return dispatch_model(model, places)


def never(_):
    return False


def test_the_simulation_refuses_to_mix_devices_and_is_undone():
    found = torch.cuda.is_available(), threading.Thread.run
    with simulated_gpus(2):
        first, second = (torch.zeros(2, dtype=torch.long, device=gpu) for gpu in (0, 1))
        for mistake in (lambda: first + second, lambda: first[second], lambda: first + first.cpu()):
            with pytest.raises(RuntimeError, match="got tensors on"):
                mistake()

    assert (torch.cuda.is_available(), threading.Thread.run) == found
    assert first.is_cpu


@pytest.mark.parametrize(
    ("name", "offloaded"),
    [("chunked", False), ("lfm2", False), ("window", True)],
)
def test_every_path_works_on_a_model_that_is_spread_over_gpus(name, offloaded):
    reference, rows, prompts = models.cached(name), models.choices(1), models.prompts(3)
    # One token to choose from, so the draw is made and its result is known.
    prompts[1] = replace(prompts[1], temperature=1.0, top_k=1, top_p=0.9)

    with simulated_gpus(2) as gpus:
        model = placed(reference, 2, offloaded)
        engine = Engine(model, max_rows=2)
        scores = in_order(engine.score(rows), len(rows))
        logits = [lines.cpu() for lines in in_order(engine.logits(rows[:3]), 3)]
        replies = in_order(engine.generate(prompts), len(prompts))
        plain = in_order(Engine(model, plain=True).score(rows), len(rows))

    assert gpus.worked == {0, 1}
    assert (engine.paths["score"], engine.paths["generate"]) == ARCHITECTURES[name][2:]
    expected = [models.plain_score(reference, row)[0] for row in rows]
    assert [total for total, _ in scores + plain] == pytest.approx(2 * expected, abs=2e-4)
    for row, lines in zip(rows, logits, strict=False):
        expected = models.plain_logits(reference, row.context, row.continuation)
        torch.testing.assert_close(lines, expected, atol=1e-4, rtol=1e-4)
    for row, new in zip(prompts, replies, strict=True):
        models.assert_greedy(reference, row, new)


@pytest.mark.parametrize("name", ["lfm2", "qwen 3.5", "granite-h"])
def test_a_hybrid_scores_in_few_passes_and_reads_each_prompt_about_once(name, monkeypatch):
    monkeypatch.setattr(memory, "_ON_ACCELERATOR", replace(memory._ON_ACCELERATOR, tokens=1024))
    reference, some = models.cached(name), models.words(7)
    shots = some(60)
    contexts = [shots + some(40 + number) for number in range(8)]
    rows = [Scored(context, some(size)) for context in contexts for size in (2, 3, 4, 5)]
    rows.append(Scored(shots + some(5), some(2)))

    with simulated_gpus(1) as gpus:
        engine = Engine(placed(reference, 1))
        list(engine.score(rows[-1:]))
        before, gpus.passes = engine.tokens_fed, []
        scores = in_order(engine.score(rows), len(rows))

    assert not engine.fallbacks
    assert len(gpus.passes) <= 4  # The shots, the questions, the choices and the lone row.
    assert engine.tokens_fed - before < 1.6 * models.tree_nodes(rows)
    expected = [models.plain_score(reference, row)[0] for row in rows[::3]]
    assert [total for total, _ in scores[::3]] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "free", "cached", "layers"),
    [
        ("dense", [64 * MiB], 60 * MiB, 2),
        ("dense", [4096 * MiB, 32 * MiB], 0, 1),
        ("lfm2", [32 * MiB], 0, 1),
    ],
)
def test_generation_fills_the_memory_of_the_tightest_gpu(name, free, cached, layers):
    reference = models.cached(name)
    rows = [Prompted([4 + number], 3999, lambda _: True) for number in range(80)]
    # Keys and values of 2 heads of 8 in fp32, in that GPU's layers. One is copied as it grows.
    fitting = min(free) // (4000 * 2 * 2 * 8 * 4 * (layers + 1))

    with simulated_gpus(len(free)) as gpus:
        engine = Engine(placed(reference, len(free)))
        gpus.memory = [used + more for used, more in zip(gpus.used, free, strict=True)]
        gpus.cached = [cached] * len(free)
        together = len(next(engine.generate(rows)))

    assert 0.6 * fitting < together <= 0.8 * fitting


def test_attention_meets_few_shapes_and_never_cudnn():
    reference, some = models.cached("dense"), models.words(8)
    prompts = [Prompted(some(3), 2 + number // 2, never) for number in range(48)]

    with simulated_gpus(1) as gpus:
        engine = Engine(placed(reference, 1))
        list(engine.generate(prompts[:1]))
        list(engine.score([Scored([5], [6])]))
        gpus.attention.clear()
        replies = in_order(engine.generate(prompts), len(prompts))
        steps, gpus.attention = gpus.attention, []
        for length in range(30, 33):
            list(engine.score([Scored(some(length), [6])]))

    assert len({keys[2] for _, keys, _ in steps[2:]}) == 1
    assert len(set(steps)) <= 19  # Rows finish at each of 24 steps.
    assert len(set(gpus.attention)) == 1
    assert not any(cudnn for *_, cudnn in steps + gpus.attention)
    assert torch.backends.cuda.cudnn_sdp_enabled()
    for row, new in zip(prompts[::12], replies[::12], strict=True):
        models.assert_greedy(reference, row, new)


@pytest.mark.parametrize(("name", "path"), [("mamba", "plain"), ("dense", "packed")])
def test_the_check_is_as_strict_with_a_layer_offloaded_and_leaves_its_dtype(name, path):
    reference = models.cached(name)

    with simulated_gpus(1):
        model = placed(reference, 1, offloaded=True).bfloat16()
        engine = Engine(model)
        list(engine.score(models.choices(1)))

    assert engine.paths == {"score": path}
    assert {weight.dtype for weight in model.parameters()} == {torch.bfloat16}


@pytest.mark.parametrize(("name", "path", "first"), [("dense", "packed", 0), ("mamba", "plain", 5)])
def test_a_passing_lack_of_memory_changes_no_verdict(name, path, first):
    model, calls = copy.deepcopy(models.cached(name)).bfloat16(), []

    def refuse(*_):
        calls.append(first <= len(calls) < first + 4)
        if calls[-1]:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.get_input_embeddings().register_forward_pre_hook(refuse)
    engine = Engine(model)
    list(engine.score(models.choices(1)))

    assert sum(calls) == 4
    assert engine.paths == {"score": path}
