"""Where both sides run, and in what precision."""

import os
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from audit.backends import ranks
from audit.checkpoints import Checkpoint
from audit.checkpoints.checkpoint import names_in
from audit.checkpoints.quantisers import quantiser_of
from audit.checkpoints.tensors import list_tensors
from audit.checkpoints.weight_files import choose_weight_files
from audit.checkpoints.wording import dtype_name
from audit.errors import AuditError
from audit.records import Finding
from audit.settings import Settings

COMPUTE_DTYPES = ("float32", "bfloat16", "float16")


@dataclass(frozen=True)
class DeviceConfig:
    device: str  # "cuda" may spread over every GPU; "cuda:1" keeps to that one.
    dtype: str
    kind: str  # "cpu", "mps" or the GPUs' names.
    attention: str | None = None  # The kernel, where a side names another than the default.
    findings: tuple[Finding, ...] = ()


def place(settings: Settings, *sides: Checkpoint) -> DeviceConfig:
    """One placement for all of `sides`. The first, the parent, gives `auto` its dtype."""
    for model in (side.model for side in sides if side.model is not None):
        # A caller's model is never cast or moved, so the others take its dtype and device.
        own = dtype_name(model.dtype) if settings.dtype == "auto" else settings.dtype
        where = settings.device or device_of(model)
        settings = settings.model_copy(update={"dtype": own, "device": where})
    present = _devices()
    device = (settings.device or present[0]).strip().lower()
    if device == "cuda" and ranks.current().count > 1:
        device = f"cuda:{ranks.current().local_index}"
    if device not in present and device.removesuffix(":0") not in present:
        raise AuditError(
            f"This machine has no device '{settings.device or device}' that PyTorch can use. "
            f"Give --device one of: {', '.join(present)}; or leave it out to use the best."
        )
    if device.startswith("cuda"):
        gpus = range(torch.cuda.device_count()) if device == "cuda" else [torch.device(device)]
        kind = " + ".join(dict.fromkeys(map(torch.cuda.get_device_name, gpus)))
    else:
        kind = device = device.removesuffix(":0")
    dtype: str = settings.dtype
    if dtype == "auto":
        dtype = "float32" if device == "cpu" else _own_dtype(sides[0])
    dtype, findings = _as_quantisers_allow(dtype, settings, sides, device)
    attention = next(filter(None, map(_own_attention, sides[::-1])), None)
    return DeviceConfig(device, dtype, kind, attention, findings)


def device_of(model: Any) -> str:
    """Where a caller's model runs, as --device names it."""
    devices = {weight.device for weight in model.parameters()}
    kinds = {device.type for device in devices}
    spread = len(devices) > 1 and "cuda" in kinds
    if spread or ("meta" in kinds and torch.cuda.is_available()):  # Offloaded weights are on meta.
        return "cuda"
    return next((str(device) for device in devices if device.type != "meta"), "cpu")


def stored_bytes(checkpoint: Checkpoint) -> Counter[torch.dtype]:
    """By dtype, from the headers of a folder's weight files."""
    sizes: Counter[torch.dtype] = Counter()
    if folder := (checkpoint.base or checkpoint).folder:
        files = [folder / name for name in choose_weight_files(folder, names_in(folder))]
        for tensor in list_tensors(files).values():
            sizes[tensor.dtype] += tensor.size * tensor.dtype.itemsize
    return sizes


def describe(placement: DeviceConfig) -> dict[str, str]:
    """The hardware, for the run's record. Names no host and no user."""
    description = {
        "device": placement.kind,
        "dtype": placement.dtype,
        "system": f"{platform.system()} {platform.machine()}",
        "cores": str(os.cpu_count()),
        "processes": str(ranks.current().count),
        "memory": _gibibytes(psutil.virtual_memory().total),
    }
    if placement.attention:
        description["attention"] = placement.attention
    device = torch.device(placement.device)
    if device.type == "cuda":
        description |= {
            "gpus": str(torch.cuda.device_count() if device.index is None else 1),
            "gpu_memory": _gibibytes(torch.cuda.get_device_properties(device).total_memory),
            "cuda": str(torch.version.cuda or torch.version.hip),
        }
    return description


def _devices() -> list[str]:
    """Best first."""
    devices = []
    if torch.cuda.is_available():
        devices += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        devices.append("mps")
    return [*devices, "cpu"]


def _own_dtype(parent: Checkpoint) -> str:
    # A quantised checkpoint's precision is no compute dtype. Its config or other tensors give one.
    named = (parent.subject.precision, parent.config.dtype, parent.config.get_text_config().dtype)
    if found := [name for name in map(dtype_name, named) if name in COMPUTE_DTYPES]:
        return found[0]
    # Scales are often float32 whatever the model computes in, so half precision comes first.
    stored = [dtype_name(dtype) for dtype, _ in stored_bytes(parent).most_common()]
    floats = sorted((name for name in stored if name in COMPUTE_DTYPES), key="float32".__eq__)
    return floats[0] if floats else "bfloat16"


def _as_quantisers_allow(
    dtype: str, settings: Settings, sides: Sequence[Checkpoint], device: str
) -> tuple[str, tuple[Finding, ...]]:
    """Some quantisers load in another dtype than they are asked for. All sides then take that."""
    quantisers = [(side, one) for side in sides if (one := quantiser_of(side, device))]

    def objector(name: str) -> Checkpoint | None:
        wanted = getattr(torch, name)
        return next((side for side, one in quantisers if not _keeps(one, wanted)), None)

    if (side := objector(dtype)) is None:
        return dtype, ()
    cause = f"The {side.side} model is stored as {side.subject.precision}, which cannot run in"
    if (allowed := next((n for n in COMPUTE_DTYPES[::-1] if not objector(n)), None)) is None:
        raise AuditError(f"{cause} any dtype that the other models can. Audit them separately.")
    if settings.dtype != "auto":
        raise AuditError(f"{cause} {dtype} here. Both sides must run alike: use --dtype {allowed}.")
    message = f"{cause} {dtype} here, so both sides ran in {allowed}."
    return allowed, (Finding("dtype-changed", "note", message),)


def _keeps(quantiser: Any, dtype: torch.dtype) -> bool:
    try:
        return quantiser.update_dtype(dtype) == dtype
    except ValueError:
        return False


def _own_attention(side: Checkpoint) -> str | None:
    """The kernel that a config names or a model in memory has, unless it is the default."""
    default = "sdpa" if getattr(side.model, "_supports_sdpa", True) else "eager"
    named = getattr(side.config, "_attn_implementation", None)
    return None if named == default else named


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:.0f} GiB"
