import pytest
import torch

from audit.backends.engine import Engine, NonFiniteLogits, PassedChecks
from tests.backends.engine import models
from tests.backends.engine.models import in_order


def trial(model, checks):
    """Answers rightly, and says how many tokens went to checks."""
    engine, prompts, choices = Engine(model, checks=checks), models.prompts(2), models.choices(1)
    for row, new in zip(prompts, in_order(engine.generate(prompts), 2), strict=True):
        models.assert_greedy(model, row, new)
    for row, (total, _) in zip(choices, in_order(engine.score(choices), len(choices)), strict=True):
        assert total == pytest.approx(models.plain_score(model, row)[0], abs=1e-3)
    return engine.tokens_checked


class ScaledByPlace(torch.nn.Module):
    """Right only in a plain pass."""

    def forward(self, states):
        return states * torch.arange(1, states.shape[1] + 1)[:, None]


def test_new_weights_are_used_without_a_new_check():
    model, checks = models.build("wide"), PassedChecks()
    assert trial(model, checks)

    model.model.layers[0].mlp.down_proj.weight.data.mul_(-3)
    model.lm_head.weight.data.copy_(model.lm_head.weight.data.roll(1, 0))

    assert not trial(model, checks)


def test_a_new_module_is_checked():
    model, checks = models.build("dense"), PassedChecks()
    trial(model, checks)

    model.model.layers[0].mlp = ScaledByPlace()

    assert trial(model, checks)


def test_a_hook_is_checked_each_time_since_it_may_have_changed():
    model, checks, inside = models.build("dense"), PassedChecks(), [torch.nn.Identity()]
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: inside[0](output))
    trial(model, checks)

    inside[0] = ScaledByPlace()

    assert trial(model, checks)


def test_broken_weights_cost_later_trials_no_path():
    model, checks, rows = models.build("dense"), PassedChecks(), models.prompts(2)
    model.model.norm.weight.data.fill_(torch.nan)
    with pytest.raises(NonFiniteLogits):
        list(Engine(model, checks=checks).generate(rows))
    model.model.norm.weight.data.fill_(1)

    engine = Engine(model, checks=checks)
    list(engine.generate(rows))

    assert engine.paths == {"generate": "shared"}
