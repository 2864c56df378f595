"""The one place that calls the model. Whatever it changes for a pass, it puts back."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from audit.backends.engine.attention import FOLDING, swapped_attention, without_cudnn
from audit.backends.engine.traits import Traits

AroundPass = Callable[[], contextlib.AbstractContextManager[None]]


class Runner:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.traits = Traits(model)
        self.tokens = 0
        self.around_pass: AroundPass = contextlib.nullcontext
        self._modules = list(model.modules())
        self._linears = [module for module in self._modules if _suits_onednn(module)]

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.traits.device)

    def plain(self, ids: np.ndarray, columns: np.ndarray) -> torch.Tensor:
        """Logits at `columns` from the model as it stands: no cache, mask or positions."""
        return self._call(ids, columns, ids.shape[1], use_cache=False)[0]

    def extend(self, ids: np.ndarray, columns: np.ndarray, cache: Any, start: int) -> Any:
        """Logits at `columns` and the cache, after rows that follow `start` cached tokens."""
        positions = np.tile(np.arange(start, start + ids.shape[1]), (len(ids), 1))
        return self.feed(ids, columns, positions, None, cache=cache)

    def step(
        self, ids: np.ndarray, positions: np.ndarray, mask: np.ndarray | None, cache: Any
    ) -> tuple[torch.Tensor, Any]:
        """Logits and the cache, after one more token for each row."""
        with contextlib.ExitStack() as stack:
            if self.traits.folds and mask is not None:
                stack.enter_context(swapped_attention(self.traits.config, FOLDING))
            return self.feed(ids, np.array([0]), positions, mask, cache=cache)

    def feed(
        self,
        ids: np.ndarray,
        columns: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray | None,
        *,
        cache: Any = None,
        use_cache: bool = True,
    ) -> tuple[torch.Tensor, Any]:
        name = self.traits.cache_argument or "cache"
        inputs = {} if mask is None else {"attention_mask": self.tensor(mask)}
        if "position_ids" in self.traits.arguments:
            inputs["position_ids"] = self.tensor(positions)
        if cache is not None:
            inputs[name] = cache
        with self._onednn():
            length = int(positions.max()) + 1
            logits, output = self._call(ids, columns, length, use_cache=use_cache, **inputs)
        return logits, getattr(output, name) if use_cache else None

    def _call(self, ids: np.ndarray, columns: np.ndarray, length: int, **inputs: Any) -> Any:
        tokens = self.tensor(ids)
        # A tensor would be sent to the first device, and could not index states on the last.
        wanted = columns.tolist() if len(self.traits.devices) > 1 else self.tensor(columns)
        if "logits_to_keep" in self.traits.arguments:
            # Given a count, Gemma 4 skips work by cutting its mask, which a packed pass lacks.
            as_count = inputs["use_cache"] and columns[0] == ids.shape[1] - len(columns)
            inputs["logits_to_keep"] = len(columns) if as_count else wanted
        with self._evaluating(), without_cudnn(), self.around_pass():
            try:
                output = self.model(input_ids=tokens, return_dict=True, **inputs)
            finally:
                if self.traits.rope_dynamic and self.traits.regime(length):
                    # Dynamic RoPE keeps its stretched frequencies until it sees a short row.
                    self.model(input_ids=tokens[:1, :1], use_cache=False)
        self.tokens += ids.size
        logits = output.logits
        if logits.shape[1] != len(columns):
            logits = logits[:, columns.tolist()]
        return logits, output

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [module for module in self._modules if module.training]
        try:
            for module in training:
                module.training = False
            # Not inference mode: a buffer that the model makes in it could never be trained on.
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    @contextlib.contextmanager
    def _onednn(self) -> Iterator[None]:
        """torch gives fp32 products to MKL, which is slower than oneDNN on AMD processors."""
        linears = [module for module in self._linears if "forward" not in vars(module)]
        try:
            for module in linears:
                vars(module)["forward"] = functools.partial(_onednn_linear, module)
            yield
        finally:
            for module in linears:
                vars(module).pop("forward", None)


def _suits_onednn(module: torch.nn.Module) -> bool:
    return (
        type(module) is torch.nn.Linear
        and type(module.weight) is torch.nn.Parameter
        and module.weight.is_cpu
        and module.weight.is_contiguous()
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= 2**16  # Below this, the call costs more than it saves.
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def _onednn_linear(module: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    product = torch.ops.mkldnn._linear_pointwise
    # Given gaps between lines, oneDNN takes a kernel that is hundreds of times slower.
    lines = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    if module.bias is None and 8 < len(lines) <= 48:
        # oneDNN rearranges its second operand on each call, so for a few lines they go there.
        output = product(module.weight, lines, None, "none", [], "").T.contiguous()
        return output.view(*inputs.shape[:-1], -1)
    return product(inputs, module.weight, module.bias, "none", [], "")
