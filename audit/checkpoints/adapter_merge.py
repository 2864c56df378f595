"""A LoRA adapter on a weightless model, from which peft merges one module at a time."""

import copy
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import peft
import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper

from audit.checkpoints.layout import Layout
from audit.checkpoints.wording import Fault, cause, plain_name, some, some_names
from audit.phrases import counted

_WRAPPING = re.compile(r"(?<![^.])(base_layer|original_module|token_adapter)\.")
_SIZES = re.compile(r"size mismatch for (\S+): .*?Size\((\[.*?\])\).*?Size\((\[.*?\])\)")
_FIX = "Give as PARENT the model that it was trained on, or save the adapter again."
# PiSSA, OLoRA, CorDA and LoftQ also rewrite the base, with data that the adapter does not hold.
_LEAVE_BASE_ALONE = (True, False, "gaussian", "eva", "orthogonal")
_NOT_MERGEABLE = ("alora_invocation_tokens", "layer_replication", "arrow_config", "megatron_config")


def lora_config(written: Mapping[str, Any]) -> Any:
    unusual = [key for key in _NOT_MERGEABLE if written.get(key)]
    if written.get("peft_type") != "LORA":
        unusual = ["peft_type"]
    elif written.get("init_lora_weights", True) not in _LEAVE_BASE_ALONE:
        unusual = ["init_lora_weights"]
    if unusual:
        raise Fault(
            f"is not a plain LoRA adapter (see {unusual[0]} in adapter_config.json). Merge it with "
            "peft's `merge_and_unload`, save that with its tokenizer, and give the new folder."
        )
    # The plain model takes any task type, and its first values are overwritten.
    plain = {"task_type": None, "init_lora_weights": True, "base_model_name_or_path": None}
    try:
        with warnings.catch_warnings(action="ignore"):
            return peft.PeftConfig.from_peft_type(**{**written, **plain})
    except Exception as error:
        raise Fault(f"has an invalid adapter_config.json ({cause(error)}). Correct it.") from error


class Merger:
    def __init__(
        self, skeleton: Any, config: Any, tensors: dict[str, torch.Tensor], base: Layout
    ) -> None:
        self._model, self._base = skeleton, base
        self.shapes = {name: tuple(each.shape) for name, each in skeleton.state_dict().items()}
        for module in skeleton.modules():
            for name, tensor in module._parameters.items():
                if tensor is not None:
                    module._parameters[name] = _placeholder(tensor.shape)
        if tensors:
            _attach(skeleton, config, tensors)

        self._wrappers: dict[str, Any] = {}
        for path, module in skeleton.named_modules():
            wraps = isinstance(module, BaseTunerLayer | AuxiliaryTrainingWrapper)
            if wraps and not self._wrapper_of(path):
                self._wrappers[path] = module
        self._replaced = {
            name: tensor
            for name, tensor in skeleton.state_dict().items()
            if name in self.shapes and not _is_placeholder(tensor)
        }
        self.changed = [n for n in self.shapes if n in self._replaced or self._wrapper_of(n)]

    def _wrapper_of(self, name: str) -> str | None:
        steps = name.split(".")
        above = (".".join(steps[:length]) for length in range(1, len(steps)))
        return next((path for path in above if path in self._wrappers), None)

    def idle_targets(self, targets: Any, saved: Iterable[str]) -> list[str]:
        """`saved` has the tensors' names as they were in training."""
        if not isinstance(targets, set | list):
            return []
        paths = [*self._wrappers, *self.changed, *(name.partition(".lora_")[0] for name in saved)]
        return sorted(t for t in targets if not any(f".{p}".endswith(f".{t}") for p in paths))

    def read(self, name: str) -> torch.Tensor:
        """In float32, so that the sum is rounded only once."""
        path = self._wrapper_of(name)
        if path is None:
            return self._replaced[name]
        module = copy.deepcopy(self._wrappers[path])
        try:
            with torch.no_grad():
                for own, tensor in module.named_parameters():
                    if _is_placeholder(tensor):
                        tensor.data = self._from_base(f"{path}.{_WRAPPING.sub('', own)}")
                merged = _merged(module).state_dict()[name.removeprefix(f"{path}.")]
            if not merged.isfinite().all():
                raise ValueError("the sum has non-finite values")
            return merged
        except (RuntimeError, ValueError, KeyError, TypeError) as error:
            raise Fault(
                f"is an adapter that peft cannot merge into {plain_name(name)} ({cause(error)}). "
                f"{_FIX}"
            ) from error

    def _from_base(self, name: str) -> torch.Tensor:
        read = self._base.weights[self._base.tied.get(name, name)].read
        assert read
        return read().to(torch.float32, copy=True)


def _placeholder(shape: torch.Size) -> torch.nn.Parameter:
    """Takes no memory. On the meta device, peft would drop the adapter's values too."""
    return torch.nn.Parameter(torch.full((), torch.nan).expand(shape), requires_grad=False)


def _is_placeholder(tensor: torch.Tensor) -> bool:
    # An adapter's own tensors are known to be finite.
    return tensor.is_meta or bool(tensor.numel() and tensor[(0,) * tensor.ndim].isnan())


def _merged(module: Any) -> Any:
    if hasattr(module, "unload_and_optionally_merge_module"):
        return module.unload_and_optionally_merge_module(True, False, None)
    module.merge()
    return module.get_base_layer()


def _attach(skeleton: Any, config: Any, tensors: dict[str, torch.Tensor]) -> None:
    """peft only warns of tensors that are missing or left over."""
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            model = peft.get_peft_model(skeleton, config, low_cpu_mem_usage=True)
            report = peft.set_peft_model_state_dict(model, tensors, low_cpu_mem_usage=True)
    except KeyError as error:
        raise Fault(f"is an adapter that is missing {_short(error.args[0])}. {_FIX}") from error
    except Exception as error:
        if sizes := _SIZES.findall(str(error)):
            shapes = some((f"{_short(n)} has shape {a}, not {b}" for n, a, b in sizes), shown=2)
            raise Fault(f"is an adapter that does not fit its base: {shapes}. {_FIX}") from error
        raise Fault(f"is an adapter that does not fit its base ({cause(error)}). {_FIX}") from error
    if strays := report.unexpected_keys:
        raise Fault(
            f"is an adapter with {counted(len(strays), 'tensor')} that its base and its "
            f"target_modules have no place for: {some_names(map(_short, strays))}. {_FIX}"
        )
    missing = [
        name
        for name, tensor in model.named_parameters()
        if "default" in name.split(".") and _is_placeholder(tensor)
    ]
    if missing:
        raise Fault(
            f"is an adapter that is missing {counted(len(missing), 'tensor')}: "
            f"{some_names(map(_short, missing))}. {_FIX}"
        )


def _short(name: object) -> str:
    return plain_name(str(name).removeprefix("base_model.model.").replace(".default", ""))
