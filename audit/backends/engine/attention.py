"""Which attention function and which of torch's kernels a pass uses."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

FOLDING = "audit_folding"


@contextlib.contextmanager
def swapped_attention(config: Any, name: str) -> Iterator[None]:
    before = config._attn_implementation_internal
    try:
        config._attn_implementation_internal = name
        yield
    finally:
        config._attn_implementation_internal = before


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN's attention makes a plan for each new shape, which takes longer than the pass."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    try:
        torch.backends.cuda.enable_cudnn_sdp(False)
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


def needs_eager(options: Mapping[str, Any]) -> bool:
    """Soft-capped scores and attention sinks."""
    return any(options.get(name) is not None for name in ("softcap", "s_aux"))


def folded_sdpa(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Stacks the query heads that share a key head, so that keys and values are not repeated."""
    rows, heads, length, width = query.shape
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(rows, key.shape[1], -1, width), key, value, attn_mask=mask, scale=scaling
    )
    return output.reshape(rows, heads, length, -1).transpose(1, 2), None


def _attend(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """Older transformers copies the whole cache once for each query head, at every masked step."""
    folds = (
        query.shape[2] == 1
        and attention_mask is not None
        and attention_mask.shape[1:] == (1, 1, key.shape[2])
        and options.get("position_bias") is None
        and not needs_eager(options)
    )
    kernel = folded_sdpa if folds else AttentionInterface()["sdpa"]
    return kernel(module, query, key, value, attention_mask, **options)


AttentionInterface.register(FOLDING, _attend)
AttentionMaskInterface.register(FOLDING, AttentionMaskInterface()["sdpa"])
