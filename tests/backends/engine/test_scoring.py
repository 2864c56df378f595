import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.backends.engine import Engine, NonFiniteLogits, Scored, tree
from tests import tiny
from tests.backends.engine import models
from tests.backends.engine.models import in_order

few_words = st.lists(st.integers(4, 6), min_size=1, max_size=8)


def assert_plain(model, rows, batches):
    for row, (total, greedy) in zip(rows, in_order(batches, len(rows)), strict=True):
        expected, expected_greedy = models.plain_score(model, row)
        assert (total, greedy) == (pytest.approx(expected, abs=2e-4), expected_greedy)


@pytest.fixture(scope="module", params=["window", "lfm2"])
def checked(request):
    model = models.cached(request.param)
    return model, Engine(model)


@settings(max_examples=20)
@given(
    rows=st.lists(st.builds(Scored, few_words, few_words), min_size=1, max_size=8),
    sizes=st.lists(st.integers(1, 12), min_size=5, max_size=5),
    accelerated=st.booleans(),
)
def test_any_tree_in_any_batches_scores_as_a_plain_pass(checked, rows, sizes, accelerated):
    model, engine = checked
    list(engine.score([Scored([4] * 9, [4])]))
    limits = dict(zip(["tokens", "reads", "rows", "block", "worth"], sizes, strict=True))
    engine._budget = replace(engine._budget, **limits, stem=accelerated, bucket=1 + accelerated)
    before = engine.tokens_fed

    assert_plain(model, rows, engine.score(rows))
    assert not engine.fallbacks
    if engine.paths["score"] == "packed":
        assert engine.tokens_fed - before == models.tree_nodes(rows)


def test_a_continuation_is_greedy_only_if_every_token_is():
    model, best = models.cached("dense"), []
    for _ in range(3):
        best.append(int(models.plain_logits(model, [7, 8, *best], [0]).argmax()))
    rows = [Scored([7, 8], best), Scored([7, 8], [*best[:2], best[2] ^ 1])]

    assert [greedy for _, greedy in in_order(Engine(model).score(rows), 2)] == [True, False]


def test_a_hybrid_model_is_fed_little_more_than_the_tree():
    rows, engine = models.choices(questions=9, shots=400), Engine(models.cached("lfm2"))
    some = models.words(2)
    rows += [Scored(shots, some(20)) for shots in (some(500), some(600)) for _ in range(4)]

    list(engine.score(rows))

    assert engine.tokens_fed < 1.25 * models.tree_nodes(rows)


def test_a_large_shuffled_call_keeps_like_rows_together(monkeypatch):
    monkeypatch.setattr(tree, "_WINDOW_ROWS", 32)
    some, model = models.words(3), models.cached("dense")
    contexts = [some(40) for _ in range(16)]
    rows = [Scored(context, [token, 9]) for token in range(4, 8) for context in contexts]
    engine = Engine(model)

    assert_plain(model, rows, engine.score(rows))
    assert engine.tokens_fed == models.tree_nodes(rows)


@pytest.mark.parametrize("kind", [tuple, np.array])
def test_token_ids_may_be_any_sequence(kind):
    model, rows = models.cached("dense"), models.choices(1)
    given_rows = [Scored(kind(row.context), kind(row.continuation)) for row in rows]

    assert_plain(model, rows, Engine(model).score(given_rows))


def test_logits_are_computed_only_where_they_are_read():
    model, some, positions = tiny.model(), models.words(4), []
    rows = [Scored(context, [token]) for context in (some(50), some(60)) for token in range(4, 8)]
    engine = Engine(model)
    list(engine.score(rows))
    model.lm_head.register_forward_hook(lambda _, __, out: positions.append(out.shape[1]))

    list(engine.score(rows))

    assert positions == [2]


def test_plain_shares_no_prefix_and_runs_no_check():
    model, some = models.cached("dense"), models.words(5)
    prefix = some(80)
    rows = [Scored(prefix + some(3), some(2)) for _ in range(3)]
    engine = Engine(model, plain=True)

    assert_plain(model, rows, engine.score(rows))
    assert (engine.tokens_fed, engine.tokens_checked, engine.fallbacks) == (3 * 84, 0, set())


def test_no_rows_need_no_pass():
    engine = Engine(models.cached("dense"))

    assert [*engine.score([]), *engine.logits([]), *engine.generate([])] == []
    assert engine.tokens_checked == 0


def test_a_window_that_the_shared_path_misses_is_found_once_rows_cross_it():
    model = tiny.model()
    model.config.window_size = 40

    def by_place(_, __, output):
        return torch.cat([output[:, :40], 2 * output[:, 40:]], 1)

    # Acts on a token's place in the input, which a packed pass changes.
    model.model.layers[0].mlp.register_forward_hook(by_place)
    engine, long = Engine(model), models.choices(shots=50)

    list(engine.score([Scored([5, 6], [7])]))
    assert not engine.fallbacks
    assert_plain(model, long, engine.score(long))
    assert engine.fallbacks == {"score"}


def test_rows_that_mix_outside_attention_leave_the_packed_path():
    model, rows = tiny.model().bfloat16(), models.choices(1)

    def leak(_, __, output):
        return output + 0.01 * output.cumsum(1)  # As small as bf16's own rounding.

    model.model.layers[0].mlp.register_forward_hook(leak)
    engine = Engine(model)
    list(engine.score(rows))

    assert (engine.paths, engine.fallbacks) == ({"score": "plain"}, {"score"})


def with_logit(value):
    model = tiny.model()
    model.lm_head.register_forward_hook(
        lambda _, __, out: out.index_fill(-1, torch.tensor(5), value)
    )
    return model


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("work", ["score", "logits", "generate"])
def test_nan_and_infinite_logits_raise(value, work):
    rows = models.prompts(2) if work == "generate" else models.choices(1)

    with pytest.raises(NonFiniteLogits):
        list(getattr(Engine(with_logit(value)), work)(rows))


def test_a_token_that_the_model_rules_out_is_no_error():
    model, rows = with_logit(-math.inf), [Scored([7, 8], [5]), Scored([7, 8], [6])]
    engine = Engine(model)

    assert_plain(model, rows, engine.score(rows))
    assert not engine.fallbacks


@pytest.mark.parametrize("name", ["wide", "dynamic rope"])
def test_the_model_and_the_random_state_are_left_as_found(name):
    model = models.build(name).train()
    model.lm_head.eval()
    model.model.layers[0].self_attn.attention_dropout = 0.5

    def state():
        parts = [(part.training, "forward" in vars(part)) for part in model.modules()]
        buffers = dict(model.named_buffers(remove_duplicate=False)).values()
        tensors = [tensor.clone() for tensor in (*model.parameters(), *buffers)]
        facts = (parts, copy.deepcopy(vars(model.config)), torch.is_grad_enabled())
        return facts, [*tensors, torch.get_rng_state()]

    facts, tensors = state()
    engine = Engine(model, max_rows=4)
    for batches in (
        engine.score(models.choices()),
        engine.generate(models.prompts(3, temperature=1)),
    ):
        for _ in batches:
            facts_now, tensors_now = state()
            assert facts_now == facts
            assert all(map(torch.equal, tensors_now, tensors))
    assert not engine.fallbacks


def test_a_model_with_layers_on_disk_takes_the_fast_paths(tmp_path):
    from accelerate import dispatch_model

    reference, rows, prompts = models.cached("dense"), models.choices(1), models.prompts(3)
    parts = ["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"]
    places = dict.fromkeys(parts, "cpu") | {"model.layers.1": "disk"}
    engine = Engine(dispatch_model(tiny.model(), places, main_device="cpu", offload_dir=tmp_path))

    assert_plain(reference, rows, engine.score(rows))
    for row, new in zip(prompts, in_order(engine.generate(prompts), 3), strict=True):
        models.assert_greedy(reference, row, new)
    assert engine.paths == {"score": "packed", "generate": "shared"}
