"""Runs a model as if its layers' matrices were rounded, and changes nothing in it.

Each operation that is given such a matrix gets a rounded copy in its place. So it holds for any
kernel, for weights that are mapped from a file or offloaded, and for a caller's own model.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from audit.backends.local.rounding import BLOCK, rounded
from audit.checkpoints import Checkpoint, configs
from audit.checkpoints.tensor_names import OTHER_MODALITY

# Raise this when a change here or in `rounding` alters a response: stored ones are then redone.
ROUNDING_VERSION = 1

_IN_A_LAYER = re.compile(r"(^|\.)\d+\.")
# As in llama.cpp: routers, and Gemma 3n's small mixing matrices.
_LEFT_ALONE = re.compile(r"(^|\.)(gate|router|shared_expert_gate|altup|laurel)\.")
_EXPERTS = re.compile(r"experts|moe")
_EXPERTS_INPUT_FIRST = ("Llama4TextExperts", "AriaGroupedExpertsGemm", "GptOssExperts")
# These only describe a tensor. Any other operation is taken to read its values.
_DESCRIBING = {
    *("shape", "dtype", "device", "ndim", "layout", "requires_grad", "nbytes", "is_meta"),
    *("is_cpu", "is_cuda", "size", "dim", "numel", "element_size", "is_floating_point"),
}


@dataclass(frozen=True)
class _Matrix:
    module: torch.nn.Module
    name: str
    input_axis: int

    @property
    def weight(self) -> Any:
        return self.module._parameters[self.name]


def why_not_roundable(checkpoint: Checkpoint, load_in: str | None, trust: bool) -> str | None:
    """As a clause. Loads no weights."""
    if checkpoint.is_quantised:
        return f"the parent is already quantised ({checkpoint.subject.precision})"
    if load_in:
        return f"--load-in {load_in} has already quantised the parent"
    model = checkpoint.model
    if model is None:
        _, model = next(configs.skeletons(checkpoint.config, trust_remote_code=trust))
    for name, weight in model.named_parameters():
        if re.search(r"\.(base_layer|parametrizations)\.", name):
            return "the parent in memory has an adapter that is not merged into its weights"
        if type(weight) is not torch.nn.Parameter or not weight.is_floating_point():
            return "the parent in memory holds quantised or sharded weights"
        if weight.ndim == 2 and re.search(r"\.experts\.mlp\.\w+$", name):  # DBRX
            return "the parent's experts are stacked in a way that is not known here"
    if not any(_matrices(model)):
        return f"the parent's layers have no matrix whose rows divide into blocks of {BLOCK}"
    return None


def _matrices(model: Any) -> Iterator[_Matrix]:
    """llama.cpp keeps a matrix in floats if its rows do not divide into blocks."""
    for path, module in model.named_modules():
        for name, weight in module.named_parameters(recurse=False):
            axis = _input_axis(module, f"{path}.{name}", weight.ndim)
            if axis and weight.shape[axis] % BLOCK == 0:
                yield _Matrix(module, name, axis)


def _input_axis(module: torch.nn.Module, name: str, dimensions: int) -> int | None:
    """None for what is not rounded."""
    if not _IN_A_LAYER.search(name) or _LEFT_ALONE.search(name) or OTHER_MODALITY.search(name):
        return None
    if dimensions == 2 and isinstance(module, torch.nn.Linear | Conv1D):
        return -2 if isinstance(module, Conv1D) else -1
    if dimensions == 3 and (_EXPERTS.search(name) or "Experts" in type(module).__name__):
        known = type(module).__name__ in _EXPERTS_INPUT_FIRST
        return -2 if known or getattr(module, "is_transposed", False) else -1
    return None


class RoundedWeights(TorchFunctionMode):
    """Holds the copies of one module at a time."""

    def __init__(self, model: Any, scheme: str) -> None:
        super().__init__()
        self._scheme = scheme
        matrices = list(_matrices(model))
        self._resident = {id(one.weight): one for one in matrices if not one.weight.is_meta}
        # These are new tensors each time that they are fetched.
        self._offloaded = [one for one in matrices if one.weight.is_meta]
        self._copies: dict[_Matrix, torch.Tensor] = {}

    @contextmanager
    def for_pass(self) -> Iterator[None]:
        try:
            # A compiled graph would read the weights themselves.
            with torch.compiler.set_stance("force_eager"), self:
                yield
        finally:
            self._copies.clear()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            name = func.__self__.__name__  # type: ignore[attr-defined]
        if name in _DESCRIBING:
            return func(*args, **kwargs)
        # What a model does to its own weight, as RWKV rescales some, must not land on a copy.
        own = int(name.endswith("_") and not name.endswith("__"))
        named = {key: self._swapped(value) for key, value in kwargs.items()}
        return func(*args[:own], *map(self._swapped, args[own:]), **named)

    def _swapped(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._swapped, value))
        if type(value) is not torch.nn.Parameter or value.is_meta:
            return value
        visiting = (one for one in self._offloaded if one.weight is value)
        if (matrix := self._resident.get(id(value)) or next(visiting, None)) is None:
            return value
        if matrix not in self._copies:
            self._copies = {k: v for k, v in self._copies.items() if k.module is matrix.module}
            self._copies[matrix] = rounded(value, self._scheme, matrix.input_axis)
        return self._copies[matrix]
