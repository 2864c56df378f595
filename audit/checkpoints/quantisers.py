"""Whether this machine has what it takes to load a pre-quantised checkpoint."""

import copy
import warnings
from importlib.util import find_spec
from typing import Any

from transformers.quantizers.auto import AutoHfQuantizer
from transformers.utils import is_kernels_available

from audit.checkpoints.checkpoint import Checkpoint, blaming
from audit.checkpoints.quantisation import quantisation_of
from audit.checkpoints.wording import Fault, cause

# For GPTQ transformers names one package a try, or asks for a GPU where gptqmodel is what lacks.
_PACKAGES = {"awq": ("gptqmodel",), "gptq": ("gptqmodel", "optimum")}
_FP8 = ("fp8", "mxfp8")


def quantiser_of(checkpoint: Checkpoint, device: str) -> Any:
    """The one that loading will use, or None. Makes loading's checks, without reading a weight."""
    settings = quantisation_of(checkpoint.config)
    if not settings or checkpoint.model is not None:
        return None
    method, stored = settings["quant_method"], f"is stored as {checkpoint.subject.precision}"
    with blaming(checkpoint.side, checkpoint.subject.name):
        if missing := [name for name in _PACKAGES.get(method, ()) if not find_spec(name)]:
            raise Fault(
                f"{stored}, which needs {' and '.join(missing)}. "
                f"Run: pip install {' '.join(missing)}"
            )
        try:
            quantiser = _validated(settings, device)
        except Exception as error:  # Each quantiser refuses in its own way.
            raise Fault(
                f"{stored}, which cannot be loaded here: {cause(error)}. Provide that, give the "
                "unquantised checkpoint, or serve this one and give its address."
            ) from error
        # transformers looks for these kernels only at the first forward pass.
        in_fp8 = method in _FP8 and not quantiser.quantization_config.dequantize
        if in_fp8 and device == "cpu":
            raise Fault(
                f"{stored}, which transformers unpacks for the CPU only where it sees no GPU. "
                "Set CUDA_VISIBLE_DEVICES= (empty), or drop --device cpu."
            )
        if in_fp8 and not is_kernels_available():
            raise Fault(
                f"{stored}, which on a GPU needs the kernels package. "
                "Run: pip install 'transformers[kernels]'"
            )
    return quantiser


def _validated(settings: dict[str, Any], device: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        quantiser = AutoHfQuantizer.from_config(copy.deepcopy(settings), pre_quantized=True)
        device_map = None if device == "cpu" else {"": device}
        quantiser.validate_environment(device_map=device_map, weights_only=True)
    return quantiser
