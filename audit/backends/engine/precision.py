"""Telling a half-precision model's rounding from a mistake, with its weights untouched.

In bf16, rounding moves logits as much as a small mistake would. In fp32 the two are far apart.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

HALF = (torch.bfloat16, torch.float16)
_FLOATS = (torch.float32, *HALF)
_WEIGHTS_AT_ONCE = 2**24
_SAME_INPUT = 1e-2  # Relative distance. Above what TF32 does to an input.


def quantised_layers(model: Any) -> list[torch.nn.Module]:
    """A quantised model's linear layers. Empty if it has quantised parts of other kinds too."""
    head, layers = model.get_output_embeddings(), []
    for module in model.modules():
        odd = any(weight.dtype not in _FLOATS for weight in module.parameters(recurse=False))
        if [part for part in module.modules() if hasattr(part, "in_features")] == [module]:
            usual = type(module) is torch.nn.Linear and not odd
            if not (usual and (module is head or module.weight.dtype == torch.float32)):
                layers.append(module)
        elif odd or type(module).__module__.startswith("transformers.integrations"):
            return []
    return layers


@contextlib.contextmanager
def widened(model: Any, quantised: Sequence[torch.nn.Module], dtype: torch.dtype) -> Iterator[None]:
    """Runs in fp32: embeddings come out in it, and whatever meets it is raised to it."""
    mode = _Widened()
    # An offloaded weight that was fetched in fp32 would stay so.
    hooks = {vars(module).get("_hf_hook") for module in model.modules()} - {None}
    with contextlib.ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(_wrapped(hook, "pre_forward", mode.as_is))
        for layer in quantised:
            repeating = functools.partial(mode.as_is, _Repeating(dtype))
            stack.enter_context(_wrapped(layer, "forward", repeating))
        with mode:
            yield


class _Repeating:
    """Runs a layer that must round. An input that it has met gets the output that it got then."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._met: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __call__(self, forward: Callable[..., torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
        output = forward(inputs.to(self._dtype))
        lines, results = (part.flatten(0, -2).cpu().float() for part in (inputs, output))
        if self._met and len(lines):
            earlier, given = map(torch.cat, zip(*self._met, strict=True))
            exactly = "donot_use_mm_for_euclid_dist"
            distance, nearest = torch.cdist(lines, earlier, compute_mode=exactly).min(-1)
            same = distance <= _SAME_INPUT * lines.norm(dim=-1)
            results = torch.where(same[:, None], given[nearest], results)
        if len(lines):
            self._met.append((lines.clone(), results.clone()))
        return results.view(output.shape).to(output.device)


@contextlib.contextmanager
def _wrapped(owner: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    own = vars(owner).get(method)
    vars(owner)[method] = functools.partial(wrapper, getattr(owner, method))
    try:
        yield
    finally:
        del vars(owner)[method]
        if own is not None:
            vars(owner)[method] = own


class _Widened(TorchFunctionMode):
    _paused = False

    def as_is(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before, self._paused = self._paused, True
        try:
            return func(*args, **kwargs)
        finally:
            self._paused = before

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._paused:
            return func(*args, **kwargs)
        if func is functional.embedding:
            return func(*args, **kwargs).float()
        if func is functional.linear and len(args) == 3 and args[2] is None:
            # The output layer is too large to copy whole.
            parts = args[1].split(max(_WEIGHTS_AT_ONCE // args[1].shape[1], 1))
            return torch.cat([func(args[0].float(), part.float()) for part in parts], -1)
        mixed = any(_dtype(value) == torch.float32 for value in (*args, *kwargs.values()))

        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value in HALF:
                return torch.float32
            return value.float() if mixed and _dtype(value) in HALF else value

        return func(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})


class Jittered(TorchFunctionMode):
    """Moves each embedding by one step of its precision, so that all later rounding differs."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **kwargs or {})
        if func is not functional.embedding:
            return output
        signs = 1 - 2 * (torch.arange(output.shape[-1], device=output.device) % 2)
        return (output * (1 + signs * torch.finfo(output.dtype).eps)).to(output.dtype)


def _dtype(value: Any) -> torch.dtype | None:
    return value.dtype if isinstance(value, torch.Tensor) else None
