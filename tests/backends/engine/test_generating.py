import contextlib
import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from audit.backends.engine import Engine, Prompted, slots
from tests import tiny
from tests.backends.engine import models
from tests.backends.engine.models import in_order
from tests.simulated_gpus import simulated_gpus


def never(_):
    return False


def replies(model, rows, **options):
    return in_order(Engine(model, **options).generate(rows), len(rows))


@pytest.fixture(scope="module", params=["gemma 3", "lfm2"])
def checked(request):
    model = models.cached(request.param)
    engine = Engine(model)
    list(engine.generate(models.prompts(2)))
    return model, engine


texts = st.lists(st.integers(4, 5), min_size=1, max_size=14)


@settings(max_examples=12)
@given(
    rows=st.lists(st.builds(Prompted, texts, st.integers(1, 7), st.just(never)), max_size=6),
    sizes=st.lists(st.integers(1, 4), min_size=5, max_size=5),
)
def test_rows_joining_and_leaving_in_any_order_decode_as_if_alone(checked, rows, sizes):
    model, engine = checked
    limits = dict(zip(["slots", "worth", "slack", "bucket"], sizes, strict=False))
    engine._budget = replace(engine._budget, **limits)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slots, "SPARE_COLUMNS", sizes[4])
        answers = in_order(engine.generate(rows), len(rows))

    for row, new in zip(rows, answers, strict=True):
        models.assert_greedy(model, row, new)


def test_the_generation_config_has_no_say():
    model, rows = tiny.model(), models.prompts()
    expected = replies(model, rows)
    model.generation_config.update(
        repetition_penalty=5.0, max_new_tokens=1, suppress_tokens=[expected[0][0]]
    )

    assert replies(model, rows) == expected


def test_a_prefix_is_fed_once_and_a_finished_row_costs_nothing():
    some, engine = models.words(6), Engine(models.cached("dense"))
    prefix, lengths = some(60), [1, 2, 30, 5]
    rows = [
        Prompted([*prefix, 10 + n, *some(n)], 40, lambda new, n=n: len(new) == n) for n in lengths
    ]

    batches = list(engine.generate(rows))

    assert [len(new) for batch in batches for _, new in batch] == [1, 2, 5, 30]
    # The prefix, each row's own prompt tokens, and each new token but its last.
    assert engine.tokens_fed == 60 + sum(1 + n for n in lengths) + sum(n - 1 for n in lengths)


def test_a_freed_slot_is_refilled_while_a_long_row_runs():
    model, sizes = tiny.model(), []
    rows = [Prompted([9] * 12, 20, never), *(Prompted([n, n], 3, never) for n in range(10, 15))]
    engine = Engine(model, max_rows=2)
    model.lm_head.register_forward_hook(lambda _, __, out: sizes.append(len(out)))

    order = [index for batch in engine.generate(rows) for index, _ in batch]

    assert order[-1] == 0
    assert max(sizes) == 2


def test_a_row_with_no_budget_gets_no_tokens():
    assert replies(models.cached("dense"), [Prompted([5], 0, never)]) == [[]]


def test_a_sampled_row_depends_on_its_seed_and_not_on_its_batch():
    model = models.cached("dense")
    rows = [*models.prompts(4, temperature=1.0, top_p=0.9, seed=3), *models.prompts(2)]
    together = replies(model, rows)

    assert replies(model, rows[::-1], max_rows=1, plain=True)[::-1] == together
    assert replies(model, [replace(row, seed=4) for row in rows])[:4] != together[:4]
    assert together[4:] == replies(model, rows[4:])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_draws_follow_the_distribution_that_transformers_would_sample(device):
    model, prompt, draws = models.cached("dense"), [7, 8, 9], 1500
    scores = models.plain_logits(model, prompt, [0])
    for warp in (TemperatureLogitsWarper(0.5), TopKLogitsWarper(12), TopPLogitsWarper(0.8)):
        scores = warp(None, scores)
    chances = scores[0].double().softmax(-1)
    rows = [Prompted(prompt, 1, never, 0.5, 0.8, 12, seed) for seed in range(draws)]

    with simulated_gpus(1) if device == "cuda" else contextlib.nullcontext():
        drawn = replies(copy.deepcopy(model).to(device), rows)

    counts = torch.tensor(drawn)[:, 0].bincount(minlength=len(chances))
    assert (counts > 0).tolist() == (chances > 0).tolist()
    assert chisquare(counts[chances > 0], draws * chances[chances > 0]).pvalue > 0.001
