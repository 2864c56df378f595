import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from audit.backends.engine import Engine
from tests import tiny
from tests.backends.engine import models
from tests.backends.engine.models import ARCHITECTURES, in_order


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_scores_and_logits_equal_a_plain_pass(name):
    model, rows = models.cached(name), models.choices()
    engine = Engine(model)

    scores = in_order(engine.score(rows), len(rows))
    fed = engine.tokens_fed
    logits = in_order(engine.logits(rows), len(rows))

    for row, (total, greedy), lines in zip(rows, scores, logits, strict=True):
        expected = models.plain_logits(model, row.context, row.continuation)
        torch.testing.assert_close(lines, expected, atol=1e-4, rtol=1e-4)
        chances = expected.log_softmax(-1)[range(len(expected)), row.continuation]
        assert total == pytest.approx(chances.sum().item(), abs=2e-4)
        assert greedy == (expected.argmax(-1).tolist() == row.continuation)
    path = ARCHITECTURES[name][2]
    assert engine.paths == {"score": path}
    assert engine.fallbacks == ({"score"} if path == "plain" else set())
    if path == "packed" and "rope" not in name:
        assert fed == models.tree_nodes(rows)
    if path == "forked":
        assert fed < sum(len(row.context) for row in rows) / 2


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_replies_equal_greedy_decoding_by_plain_passes(name):
    model, rows = models.cached(name), models.prompts()
    engine = Engine(model, max_rows=3)

    replies = in_order(engine.generate(rows), len(rows))

    for row, new in zip(rows, replies, strict=True):
        models.assert_greedy(model, row, new)
    path = ARCHITECTURES[name][3]
    assert engine.paths == {"generate": path}
    assert engine.fallbacks == (set() if path == "shared" else {"generate"})


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, torch.bfloat16) for name in ["multimodal", "experts", "qwen 3.5", "jamba"]),
        *((name, torch.float16) for name in ["soft-capped", "lfm2", "mamba"]),
    ],
)
def test_half_precision_accepts_and_rejects_the_same_paths_as_fp32(name, dtype):
    model = models.build(name).to(dtype)
    engine = Engine(model)

    (lines,) = in_order(engine.logits(models.choices()[:1]), 1)
    list(engine.generate(models.prompts()[:2]))

    assert (engine.paths["score"], engine.paths["generate"]) == ARCHITECTURES[name][2:]
    assert lines.dtype == models.plain_logits(model, [5], [6]).dtype
    assert {weight.dtype for weight in model.parameters()} == {dtype}


@pytest.mark.parametrize("leak", [0.0, 0.01])
def test_a_quantised_model_is_checked_more_finely_than_it_rounds(leak, tmp_path):
    pytest.importorskip("bitsandbytes")
    tiny.model(hidden_size=128, intermediate_size=128).save_pretrained(tmp_path)
    four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=torch.bfloat16)
    model = AutoModelForCausalLM.from_pretrained(
        tmp_path, dtype=torch.bfloat16, device_map="cpu", quantization_config=four_bits
    )
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, out: out + leak * out.cumsum(1))
    engine = Engine(model)

    list(engine.score(models.choices(1)))
    if not leak:
        list(engine.generate(models.prompts(2)))

    assert engine.paths == (
        {"score": "plain"} if leak else {"score": "packed", "generate": "shared"}
    )


@pytest.mark.parametrize("leak", [0.0, 0.5])
def test_a_model_that_cannot_run_in_fp32_is_judged_by_its_own_rounding(leak):
    model = models.build("wide").bfloat16()

    def half_only_kernel(_, __, output):
        if output.dtype != torch.bfloat16:
            raise TypeError("bf16 only")
        return output + leak * output.cumsum(1)

    model.model.layers[0].mlp.register_forward_hook(half_only_kernel)
    engine = Engine(model)
    list(engine.score(models.choices(1)))

    assert engine.paths == {"score": "plain" if leak else "packed"}
