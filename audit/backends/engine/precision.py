"""Telling a half-precision model's rounding from a mistake, with its weights untouched.

In bf16, rounding moves logits as much as a small mistake would. In fp32 the two are far apart.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

HALF = (torch.bfloat16, torch.float16)
_WEIGHTS_AT_ONCE = 2**24


@contextlib.contextmanager
def widened(model: torch.nn.Module) -> Iterator[None]:
    """Runs in fp32: embeddings come out in it, and whatever meets it is raised to it."""
    mode = _Widened()
    # An offloaded weight that was fetched in fp32 would stay so.
    hooks = {vars(module).get("_hf_hook") for module in model.modules()} - {None}
    with contextlib.ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(_wrapped(hook, "pre_forward", mode.as_is))
        with mode:
            yield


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
