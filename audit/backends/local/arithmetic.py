"""What changes a model's arithmetic besides its weights and dtype, for the store's identity."""

import os
from importlib.metadata import PackageNotFoundError, version

import torch

from audit.backends.hardware import DeviceConfig
from audit.checkpoints import Checkpoint
from audit.checkpoints.quantisation import quantisation_of
from audit.checkpoints.wording import dtype_name

# Where one is installed, transformers prefers its kernels to PyTorch's.
_KERNEL_PACKAGES = (
    *("kernels", "triton", "flash-attn", "flash-attn-3", "fla-core", "flash-linear-attention"),
    *("causal-conv1d", "mamba-ssm", "bitsandbytes", "gptqmodel", "compressed-tensors", "torchao"),
    *("hqq", "fbgemm-gpu", "optimum-quanto"),
)
_FULL_PRECISION = ("none", "ieee")


def arithmetic(
    checkpoint: Checkpoint, placement: DeviceConfig, load_in: str | None
) -> list[object]:
    """PyTorch's defaults on a CPU add nothing, so that their stored responses stay valid."""
    kind = torch.device(placement.device).type
    stored = quantisation_of(checkpoint.config) or {}
    unusual = {
        "attention": placement.attention,
        "experts": _experts(checkpoint),
        "kernelised": getattr(checkpoint.model, "use_kernels", False),
        **switches(placement),
        # Loading overrides the dtype that such a checkpoint asks to be computed in.
        "4-bit": stored.get("load_in_4bit")
        and dtype_name(stored.get("bnb_4bit_compute_dtype")) != placement.dtype,
    }
    parts: list[object] = [load_in, version("bitsandbytes")] if load_in else []
    parts += [[name, value] for name, value in unusual.items() if value]
    if kind != "cpu" or ((load_in or stored) and _installed("kernels")):
        hub_kernels = os.environ.get("USE_HUB_KERNELS", "YES").upper() in ("1", "ON", "YES", "TRUE")
        parts += [hub_kernels, *map(_installed, _KERNEL_PACKAGES)]
    if kind == "cuda":
        cuda = torch.backends.cuda
        parts += [
            torch.version.cuda or torch.version.hip,
            [cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()],
            cuda.matmul.allow_bf16_reduced_precision_reduction,
            cuda.matmul.allow_fp16_reduced_precision_reduction,
        ]
    return parts


def switches(placement: DeviceConfig) -> dict[str, object]:
    """What a caller can turn on or off between two models."""
    kind = torch.device(placement.device).type
    return {
        "autocast": torch.is_autocast_enabled(kind) and str(torch.get_autocast_dtype(kind)),
        "matmul": _matmul_precision(kind),
    }


def _experts(checkpoint: Checkpoint) -> str | None:
    """The kernel of a mixture of experts, unless it is transformers' default."""
    chosen = getattr(checkpoint.config, "_experts_implementation", None)
    has_experts = any(".experts." in name for name in checkpoint.layout.weights)
    return chosen if has_experts and chosen != "grouped_mm" else None


def _matmul_precision(kind: str) -> str | None:
    """Training scripts often let float32 products run in TF32 or bfloat16."""
    library = torch.backends.cuda if kind == "cuda" else torch.backends.mkldnn
    precision = library.matmul.fp32_precision
    return None if precision in _FULL_PRECISION else precision


def _installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
