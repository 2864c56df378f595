"""How much memory a model's weights take, and which devices get them."""

import math
from typing import Any

import psutil
import torch
from rich.filesize import decimal

from audit.backends.hardware import DeviceConfig, stored_bytes
from audit.checkpoints import Checkpoint
from audit.checkpoints.quantisers import quantiser_of
from audit.records import Finding

_WEIGHTS_SHARE = 0.85  # Of a GPU's free memory. Batches need the rest.
_MOST_RESERVED = 4 * 2**30  # Offloading costs more than small batches do.
# bitsandbytes keeps a float32 scale for each row, or for each 64 weights.
_BYTES_A_WEIGHT = {"8bit": 1.01, "4bit": 0.5 + 4 / 64}
_PCIE_BYTES_A_SECOND = 10e9


def weight_bytes(checkpoint: Checkpoint, placement: DeviceConfig, load_in: str | None) -> int:
    """The model's size in memory, once quantised."""
    width = getattr(torch, placement.dtype).itemsize
    quantiser = quantiser_of(checkpoint, placement.device)
    # Where a quantiser lacks its kernels, it unpacks the weights as they load.
    if quantiser and not getattr(quantiser.quantization_config, "dequantize", False):
        return sum(
            size * width // dtype.itemsize if dtype in (torch.bfloat16, torch.float16) else size
            for dtype, size in stored_bytes(checkpoint).items()
        )
    size = 0.0
    for name, weight in checkpoint.layout.weights.items():
        # bitsandbytes takes linear layers alone: no embedding, head or fused experts.
        linear = len(weight.shape) == 2 and not any(
            part in name for part in ("embed", "lm_head", "wte", "wpe")
        )
        size += math.prod(weight.shape) * (
            _BYTES_A_WEIGHT[load_in] if load_in and linear else width
        )
    return round(size)


def device_options(
    checkpoint: Checkpoint, placement: DeviceConfig, load_in: str | None
) -> dict[str, Any]:
    """The arguments of `from_pretrained` that say where the weights go."""
    if placement.device == "cpu" and not load_in:  # Left to itself, bitsandbytes takes a GPU.
        return {}
    return options_for_size(weight_bytes(checkpoint, placement, load_in), placement.device)


def options_for_size(size: int, device: str) -> dict[str, Any]:
    if device != "cuda":
        return {"device_map": {"": device}}
    free = [torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())]
    # Accelerate would spread even a model that fits one GPU, where it runs faster.
    for gpu, room in enumerate(free):
        if size <= _WEIGHTS_SHARE * room:
            return {"device_map": {"": f"cuda:{gpu}"}}
    limits: dict[int | str, int] = {
        gpu: max(int(_WEIGHTS_SHARE * room), room - _MOST_RESERVED) for gpu, room in enumerate(free)
    }
    return {"device_map": "auto", "max_memory": limits | {"cpu": psutil.virtual_memory().available}}


def offloading(model: Any, side: str) -> Finding | None:
    """Accelerate leaves an empty tensor in the place of each that it keeps off the GPUs."""
    sizes = [(one.numel() * one.element_size(), one.is_meta) for one in model.parameters()]
    if not (away := sum(size for size, is_away in sizes if is_away)):
        return None
    where = "the disk" if "disk" in getattr(model, "hf_device_map", {}).values() else "the CPU"
    return Finding(
        "offloaded",
        "note",
        f"The {side} model did not fit the GPUs, so {decimal(away)} of its "
        f"{decimal(sum(size for size, _ in sizes))} were offloaded to {where}. They are copied "
        f"back for every pass and every generated token, which adds about "
        f"{away / _PCIE_BYTES_A_SECOND:.2g} s to each at 10 GB/s. That costs time, not accuracy. "
        "Free GPU memory, add a GPU, or use --load-in 8bit.",
    )
