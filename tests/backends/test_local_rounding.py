import copy

import numpy as np
import pytest
import torch
from accelerate import cpu_offload
from hypothesis import given
from hypothesis import strategies as st

from audit.backends.engine import Engine, Scored
from audit.backends.local.rounded_model import RoundedWeights
from audit.backends.local.rounding import rounded
from tests import tiny
from tests.gguf_rounding import by_gguf, rounded_copy

ROW = Scored(list(range(20, 40)), [50, 60, 70])
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
# A model, the names of its matrices to round, and of those whose input dimension comes first.
MODELS = {
    "tied, and wide enough for oneDNN": (
        ("llama", {"tie_word_embeddings": True, "intermediate_size": 2048}),
        (r"_proj\.weight", None),
    ),
    "rows of 48": (("llama", {"intermediate_size": 48}), (r"(?<!down)_proj\.weight", None)),
    "Conv1D": (("gpt2", {}), (r"\.c_\w+\.weight", r"\.c_")),
    "fused experts": (("mixtral", EXPERTS), (r"_proj(\.weight)?$", None)),
    "transposed experts": (
        ("gpt_oss", EXPERTS | {"head_dim": 8, "intermediate_size": 32}),
        (r"_proj(\.weight)?$", "experts"),
    ),
    "a linear router": (
        ("llama4_text", EXPERTS | {"head_dim": 8, "intermediate_size_mlp": 64}),
        (r"_proj(\.weight)?$", r"\.experts"),
    ),
    "state space": (("mamba", {"time_step_rank": 32}), (r"_proj\.weight", None)),
}


@pytest.mark.parametrize("scheme", ["Q8_0", "Q4_0"])
@given(st.integers(0, 2**32), st.sampled_from([1e-9, 1e-5, 0.02, 300]), st.booleans())
def test_values_are_those_of_the_gguf_package(scheme, seed, size, in_bfloat16):
    draws = np.random.default_rng(seed)
    matrix = torch.tensor(draws.normal(0, size, (6, 64)), dtype=torch.float32)
    matrix[0] = 0
    matrix[1] = torch.tensor(draws.integers(-254, 255, 64) / 2)  # Halfway between two levels.
    matrix[1, :2] = torch.tensor([127, -127])[draws.permutation(2)]  # Two largest values.
    matrix = matrix.bfloat16() if in_bfloat16 else matrix
    expected = by_gguf(matrix, scheme)
    assert torch.equal(rounded(matrix, scheme), expected)
    assert torch.equal(rounded(matrix.T, scheme, -2), expected.T)


def logits(model, scheme):
    engine = Engine(model, around_pass=RoundedWeights(model, scheme).for_pass)
    ((_, values),) = (one for batch in engine.logits([ROW]) for one in batch)
    return values


def plain(model):
    with torch.no_grad():
        return model(torch.tensor([[*ROW.context, *ROW.continuation[:-1]]])).logits[0, -3:]


@pytest.mark.parametrize("name", MODELS)
def test_a_pass_equals_that_of_a_rounded_copy_and_leaves_the_model_alone(name):
    (model_type, options), names = MODELS[name]
    model = tiny.model(model_type, **options)
    before = copy.deepcopy(model.state_dict())
    expected = plain(rounded_copy(model, "Q4_0", *names))
    assert (expected - plain(model)).abs().max() > 0.05
    torch.testing.assert_close(logits(model, "Q4_0"), expected, atol=1e-3, rtol=0)
    for key, weight in model.named_parameters():
        assert torch.equal(weight, before[key])


def test_offloaded_weights_are_rounded_as_they_arrive():
    model = tiny.model()
    expected = plain(rounded_copy(model, "Q4_0"))
    unrounded = plain(model)
    cpu_offload(model, execution_device=torch.device("cpu"))
    torch.testing.assert_close(logits(model, "Q4_0"), expected, atol=1e-3, rtol=0)
    assert torch.equal(plain(model), unrounded)
