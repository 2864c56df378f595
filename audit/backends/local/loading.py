"""Bringing a checkpoint's weights into memory, and letting them go."""

import copy
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import BitsAndBytesConfig, GenerationConfig

from audit.backends.engine import out_of_memory
from audit.backends.hardware import DeviceConfig, device_of
from audit.backends.local.device_map import device_options
from audit.checkpoints import Checkpoint
from audit.checkpoints.layout import Weight
from audit.checkpoints.wording import Fault, dtype_name
from audit.errors import AuditError, RunBrokeOff

_LOAD_FAILURES = (OSError, ValueError, RuntimeError, ImportError, MemoryError, SafetensorError)


class _Deferred:
    """A tensor that is made when transformers slices it, so that few are in float32 at once."""

    def __init__(self, weight: Weight) -> None:
        self.shape, self._read = weight.shape, weight.read

    def __getitem__(self, index: Any) -> torch.Tensor:
        assert self._read
        return self._read()[index]


def load(
    checkpoint: Checkpoint,
    placement: DeviceConfig,
    *,
    trust_remote_code: bool,
    load_in: str | None = None,
) -> Any:
    dtype = getattr(torch, placement.dtype)
    try:
        with torch.random.fork_rng(devices=[]):
            # Loading keeps a saved lm_head that differs from the embeddings, whatever the config
            # says. Calling `tie_weights` afterwards would throw it away.
            model, report = checkpoint.model_class.from_pretrained(
                **_source(checkpoint),
                dtype=dtype,
                **_quantising(load_in, dtype),
                **device_options(checkpoint, placement, load_in),
                **({"attn_implementation": placement.attention} if placement.attention else {}),
                weights_only=True,
                trust_remote_code=trust_remote_code,
                generation_config=GenerationConfig(),  # The model's own is never used.
                ignore_mismatched_sizes=True,  # So that the report names them.
                output_loading_info=True,
            )
    except UnpicklingError as error:
        raise AuditError(
            f"The pickled weights of the {checkpoint.side} model hold more than tensors, and "
            "loading them could run code. Get a copy saved as safetensors."
        ) from error
    except Fault as fault:
        raise AuditError(f"The {checkpoint.side} model {fault}") from fault
    except _LOAD_FAILURES as error:
        if out_of_memory(error):
            raise RunBrokeOff(
                f"Ran out of memory loading the {checkpoint.side} model in {placement.dtype} on "
                f"{placement.device}. {memory_advice(placement)}"
            ) from error
        cause = str(error).strip().partition("\n")[0][:400]
        raise AuditError(
            f"Cannot load the {checkpoint.side} model: {cause} Install what it needs, or download "
            "or export it again."
        ) from error
    _require_every_tensor(checkpoint.side, report)
    _hold_to(dtype, model, checkpoint)
    return model.eval()


def _hold_to(dtype: torch.dtype, model: Any, checkpoint: Checkpoint) -> None:
    """The dtype that is recorded must be the one that runs, and quantisers have their own ideas."""
    for module in model.modules():
        # On some processors bitsandbytes would compute in bfloat16, whatever the dtype.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
        if hasattr(module, "compute_type_is_set"):
            module.compute_dtype, module.compute_type_is_set = dtype, True
    for weight in model.parameters() if checkpoint.is_quantised else ():
        if weight.dtype == torch.bfloat16 and weight.ndim == 3:  # MXFP4 unpacks experts to that.
            weight.data = weight.data.to(dtype)
    loaded = model.get_input_embeddings().weight.dtype
    if loaded != dtype and loaded in (torch.float16, torch.bfloat16):
        raise AuditError(
            f"The {checkpoint.side} model loaded in {dtype_name(loaded)}, though the audit runs in "
            f"{dtype_name(dtype)}. Both sides must run alike: use --dtype {dtype_name(loaded)}."
        )


def _source(checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.folder:
        return {"pretrained_model_name_or_path": checkpoint.folder}
    return {
        "pretrained_model_name_or_path": None,
        "config": copy.deepcopy(checkpoint.config),
        "state_dict": {name: _Deferred(each) for name, each in checkpoint.layout.weights.items()},
    }


def _quantising(load_in: str | None, dtype: torch.dtype) -> dict[str, Any]:
    if not load_in:
        return {}
    options = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
    return {"quantization_config": BitsAndBytesConfig(**{f"load_in_{load_in}": True}, **options)}


def require_quantisable(checkpoint: Checkpoint, load_in: str | None) -> None:
    if not load_in:
        return
    if checkpoint.model is not None:
        raise AuditError(
            f"load_in='{load_in}' applies to both sides, but the {checkpoint.side} model is "
            "already in memory. Save it and give its folder, or leave load_in out."
        )
    if checkpoint.is_quantised:
        raise AuditError(
            f"--load-in {load_in} quantises both sides, but the {checkpoint.side} model is already "
            f"stored as {checkpoint.subject.precision}. Drop --load-in, or give the original."
        )
    if not find_spec("bitsandbytes"):
        raise AuditError(
            "--load-in needs bitsandbytes. Run: pip install 'abliteration-audit[quantised]'"
        )


def require_placed(checkpoint: Checkpoint, placement: DeviceConfig) -> None:
    """A caller's model is never cast or moved, so it must already be where the audit runs."""
    model, wanted = checkpoint.model, torch.device(placement.device)
    dtype, device = dtype_name(model.dtype), torch.device(device_of(model))
    on_device = device.type == wanted.type and wanted.index in (None, device.index)
    if dtype != placement.dtype or not on_device:
        raise AuditError(
            f"The audit runs in {placement.dtype} on {placement.device}, but the {checkpoint.side} "
            f"model is in memory in {dtype} on {device}. Both sides must run alike: set "
            f"dtype='{dtype}' and device='{device}', or convert the model first."
        )


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turns dropout off, then leaves each module in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    for module, _ in modes:
        module.training = False
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def release_memory(placement: DeviceConfig) -> None:
    gc.collect()  # Hooks tie a model's modules into cycles.
    if placement.device.startswith("cuda"):
        torch.cuda.empty_cache()
    elif placement.device == "mps":
        torch.mps.empty_cache()


def memory_advice(placement: DeviceConfig) -> str:
    smaller = ", or start over with --dtype bfloat16" if placement.dtype == "float32" else ""
    return f"Free some memory and run the same command to resume{smaller}."


def _require_every_tensor(side: str, report: dict[str, Any]) -> None:
    """transformers fills a missing or misshapen tensor with random numbers, and carries on."""
    faults = [f"{name} is missing" for name in sorted(report["missing_keys"])]
    faults += [
        f"{name} has shape {tuple(saved)} where the config needs {tuple(needed)}"
        for name, saved, needed in sorted(report["mismatched_keys"])
    ]
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise AuditError(
            f"The weights of the {side} model do not match its config: "
            f"{'; '.join(faults[:3])}{more}. Download or export the model again."
        )
