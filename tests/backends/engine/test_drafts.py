import copy
import functools
import random
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.backends.engine import Engine, PassedChecks, Prompted, Scored, lanes
from tests import tiny
from tests.backends.engine import models
from tests.backends.engine.models import in_order

LENGTH = 12
CHECKS = PassedChecks()
KINDS = {
    "right": lambda reply: reply,
    "wrong": lambda reply: [token ^ 1 for token in reply],
    "one token changed": lambda reply: [*reply[:4], reply[4] ^ 1, *reply[5:]],
    "one token lacking": lambda reply: reply[:3] + reply[4:],
    "short": lambda reply: reply[:5],
    "too long": lambda reply: reply * 50,
    "unreadable": lambda reply: [*reply[:3], tiny.VOCABULARY, -5],
    "empty": lambda reply: [],
}


@functools.cache
def stock(name, count=6):
    """Prompts, and what transformers' own `generate` writes after each."""
    model, prompts = models.cached(name), [row.prompt for row in models.prompts(count, shots=9)]
    options = {"do_sample": False, "max_new_tokens": LENGTH, "eos_token_id": None}
    inputs = [torch.tensor([prompt]) for prompt in prompts]
    outputs = [model.generate(i, attention_mask=torch.ones_like(i), **options) for i in inputs]
    return [(p, out[0, len(p) :].tolist()) for p, out in zip(prompts, outputs, strict=True)]


def drafted(name, kind="right", count=6):
    return [
        Prompted(prompt, LENGTH, lambda _: False, draft=KINDS[kind](reply))
        for prompt, reply in stock(name, count)
    ]


def run(model, rows, **limits):
    """The replies, and how many passes they took."""
    engine, passes = Engine(model, checks=CHECKS), []
    engine._budget = replace(engine._budget, **limits)
    call = engine._runner._call
    engine._runner._call = lambda *given, **named: passes.append(1) or call(*given, **named)
    return in_order(engine.generate(rows), len(rows)), len(passes)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_no_draft_changes_a_reply_or_where_it_ends(seed):
    draw, rows, expected = random.Random(seed), [], []
    for prompt, reply in draw.choices(stock("dense"), k=draw.randint(1, 7)):
        limit, end = draw.randint(1, LENGTH), draw.choice([*reply, *[None] * LENGTH])
        draft, known = draw.choice([*KINDS.values()])(reply), reply[: draw.choice([0, 0, 3, 99])]
        rows.append(
            Prompted(prompt, limit, lambda new, end=end: new[-1] == end, known=known, draft=draft)
        )
        expected.append(reply[: reply.index(end) + 1 if end else None][:limit])
    limits = {name: draw.choice([1, 3, 20]) for name in ("slots", "worth", "slack", "reads")}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "SPARE_COLUMNS", draw.randint(0, 3))
        assert run(models.cached("dense"), rows, **limits)[0] == expected


@pytest.mark.parametrize(
    ("name", "helped"),
    [
        *((name, True) for name in ("dense", "eager", "experts", "learned positions")),
        *((name, True) for name in ("long window", "granite-h, all attention")),
        *((name, False) for name in ("window", "soft-capped", "lfm2", "alibi", "longrope")),
    ],
)
def test_a_draft_saves_passes_or_is_left_unused(name, helped):
    rows = drafted(name, count=2)
    if name == "longrope":  # Past its switch, `generate` keeps keys of the other frequencies.
        rows = [replace(row, max_new_tokens=20) for row in rows]

    replies, passes = run(models.cached(name), rows)

    assert [new[:LENGTH] for new in replies] == [reply for _, reply in stock(name, 2)]
    assert passes <= 5 if helped else passes >= LENGTH


def test_a_reply_rejoins_its_draft():
    model, expected = models.cached("dense"), stock("dense")[1][1]
    row = drafted("dense")[1]

    replies, passes = run(model, [replace(row, draft=[expected[0] ^ 1, *expected[1:]])])

    assert replies == [expected]
    assert passes <= LENGTH // 2


def test_wrong_drafts_cost_few_tokens():
    engine, rows = Engine(models.cached("dense")), drafted("dense", "wrong")

    list(engine.generate(rows))

    assert engine.tokens_fed <= 1.25 * sum(len(row.prompt) + LENGTH for row in rows)


def test_a_sampled_row_draws_the_same_beside_drafted_ones():
    model, rows = models.cached("dense"), drafted("dense", count=3)
    rows[0] = replace(rows[0], temperature=1.0)

    assert run(model, rows)[0] == run(model, [replace(row, draft=()) for row in rows])[0]


def test_half_precision_goes_without_drafts():
    model = copy.deepcopy(models.cached("dense")).bfloat16()

    assert run(model, drafted("dense", count=2))[1] >= LENGTH


def test_a_model_that_fails_the_check_goes_without_drafts(monkeypatch):
    step = lanes.Lanes.step
    monkeypatch.setattr(lanes.Lanes, "step", lambda *given: step(*given).roll(1, 0))
    engine = Engine(models.cached("dense"))

    assert in_order(engine.generate(drafted("dense")), 6) == [reply for _, reply in stock("dense")]
    assert not engine.fallbacks


@pytest.mark.parametrize(("kind", "count"), [("right", 12), ("wrong", 1), ("one token changed", 5)])
def test_logits_along_a_continuation_settle_the_reply_up_to_the_first_difference(kind, count):
    engine, (prompt, reply) = Engine(models.cached("dense"), checks=CHECKS), stock("dense")[1]
    row = Scored(prompt, KINDS[kind](reply))

    (logits,) = in_order(engine.logits([row]), 1)

    assert engine.settled(row, logits) == reply[:count]
