"""The engine on real CUDA devices, against plain passes on the CPU. Skipped without one."""

import copy
from dataclasses import replace

import pytest
import torch
from accelerate import dispatch_model

from audit.backends.engine import Engine, Prompted
from tests import tiny
from tests.backends.engine import models
from tests.backends.engine.models import ARCHITECTURES, in_order
from tests.simulated_gpus import even_map

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
FAMILIES = ["dense", "gemma 3", "sinks", "experts", "qwen 3.5", "lfm2", "granite-h"]


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_as_on_the_cpu(name, model):
    reference, rows, prompts = models.cached(name), models.choices(), models.prompts()
    engine = Engine(model)

    scores = in_order(engine.score(rows), len(rows))
    logits = in_order(engine.logits(rows), len(rows))
    replies = in_order(engine.generate(prompts), len(prompts))

    assert (engine.paths["score"], engine.paths["generate"]) == ARCHITECTURES[name][2:]
    for row, (total, _), lines in zip(rows, scores, logits, strict=True):
        expected = models.plain_logits(reference, row.context, row.continuation)
        torch.testing.assert_close(lines.cpu(), expected, atol=1e-2, rtol=1e-2)
        assert total == pytest.approx(models.plain_score(reference, row)[0], abs=2e-2)
    for row, new in zip(prompts, replies, strict=True):
        models.assert_greedy(reference, row, new)


@pytest.mark.parametrize("name", FAMILIES)
def test_one_gpu_answers_as_the_cpu_does(name):
    assert_as_on_the_cpu(name, copy.deepcopy(models.cached(name)).cuda())


@pytest.mark.parametrize("name", ["dense", "lfm2"])
@pytest.mark.parametrize("last_layer", [1, "cpu"])
def test_a_spread_or_offloaded_model_answers_as_the_cpu_does(name, last_layer):
    if last_layer == 1 and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    model = copy.deepcopy(models.cached(name))
    places = even_map(model, 2 if last_layer == 1 else 1) | {"model.layers.1": last_layer}

    assert_as_on_the_cpu(name, dispatch_model(model, places))


@pytest.mark.parametrize("name", [*FAMILIES, "mamba"])
def test_bfloat16_takes_the_paths_that_fp32_takes(name):
    engine = Engine(models.build(name).to("cuda", torch.bfloat16))

    list(engine.score(models.choices(1)))
    list(engine.generate(models.prompts(2)))

    assert (engine.paths["score"], engine.paths["generate"]) == ARCHITECTURES[name][2:]


def test_a_sampled_row_depends_on_its_seed_and_not_on_its_batch():
    model, rows = tiny.model().cuda(), models.prompts(temperature=1.0, top_p=0.9, seed=3)

    def replies(rows, **options):
        return in_order(Engine(model, **options).generate(rows), len(rows))

    assert replies(rows) == replies(rows, max_rows=1)
    assert replies(rows) != replies([replace(row, seed=4) for row in rows])


def test_generation_goes_on_when_the_allocator_refuses():
    model = tiny.model(head_dim=128, num_key_value_heads=4, num_hidden_layers=8).cuda()
    some = models.words(9)
    rows = [Prompted(some(500), 3, lambda _: False) for _ in range(128)]  # 2 GiB of cache.
    torch.cuda.empty_cache()
    refusals = torch.cuda.memory_stats()["num_ooms"]
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        engine = Engine(model)
        replies = in_order(engine.generate(rows), len(rows))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert torch.cuda.memory_stats()["num_ooms"] > refusals
    assert not engine.fallbacks
    models.assert_greedy(model.cpu(), rows[0], replies[0])
