"""An adapter under the names of the class that its base is loaded as.

A multimodal model's text model has other names in the wrapper than in the text class, and had
others again in older versions of transformers. Settings name modules too, often by pattern.
"""

import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from peft.tuners.tuners_utils import check_target_module_exists

from audit.checkpoints.tensor_names import OTHER_MODALITY, common_name
from audit.checkpoints.wording import Fault, cause

_SAVED = "base_model.model."
_TEXT_MODEL = re.compile(r"(^|\.)(language_model|text_model)\.")
# transformers can save tensors under the older names beside settings that use the newer.
_NEWER = {"language_model.model.": "model.language_model.", "language_model.": ""}


@dataclass(frozen=True)
class Fitted:
    config: Any
    tensors: dict[str, torch.Tensor]
    left_out: list[str]  # Tensors of parts that text never passes through.


def fit(skeleton: Any, config: Any, tensors: dict[str, torch.Tensor]) -> Fitted:
    names = [name for name, _ in (*skeleton.named_modules(), *skeleton.named_parameters())]
    names = [name for name in names if common_name(name)]
    parts = {_part(name) for name in names}
    in_text = _in_text_model(skeleton, names)
    prefixes = {_part(name): _prefix(name) for name in in_text or names}

    renamed, left_out, trained_as = {}, [], dict[str, set[str]]()
    for key, tensor in tensors.items():
        name = key.removeprefix(_SAVED)
        if (own := prefixes.get(_part(name))) is not None:
            trained_as.setdefault(own, set()).add(_prefix(name))
            key = _SAVED + own + common_name(name)
        elif _part(name) in parts or OTHER_MODALITY.search(_part(name)):
            left_out.append(name)
            continue
        if key in renamed:
            raise Fault("is an adapter that holds one tensor under two names. Save it again.")
        renamed[key] = tensor
    if not in_text and renamed.keys() == tensors.keys():
        return Fitted(config, tensors, [])

    for spelled in trained_as.values():
        spelled |= {_NEWER[prefix] for prefix in spelled & _NEWER.keys()}
    spellings = {
        name: [each + common_name(name) for each in trained_as.get(_prefix(name), [_prefix(name)])]
        for name in in_text or names
    }
    try:
        return Fitted(_renamed_config(config, skeleton, spellings, renamed), renamed, left_out)
    except (re.error, TypeError, AttributeError) as error:
        raise Fault(f"has an invalid adapter_config.json ({cause(error)}). Correct it.") from error


def _in_text_model(skeleton: Any, names: list[str]) -> list[str]:
    """Of a wrapper, the names in its text model and its head. Of any other model, none."""
    inside = [name for name in names if _TEXT_MODEL.search(name)]
    paths = {module: name for name, module in skeleton.named_modules()}
    if not inside or paths.get(skeleton.get_input_embeddings()) not in inside:
        return []
    head = _part(paths.get(skeleton.get_output_embeddings(), "lm_head"))
    return [name for name in names if _TEXT_MODEL.search(name) or _part(name) == head]


def _prefix(name: str) -> str:
    return name.removesuffix(common_name(name))


def _part(name: str) -> str:
    """Such as `layers`, `lm_head` or `vision_tower`."""
    return common_name(name).partition(".")[0]


def _renamed_config(
    config: Any, skeleton: Any, spellings: dict[str, list[str]], keys: Iterable[str]
) -> Any:
    """Names in full what peft's rules picked in training, so that no pattern picks anew."""
    modules = [name for name, _ in skeleton.named_modules() if name in spellings]
    parameters = [name for name, _ in skeleton.named_parameters() if name in spellings]

    def ending(names: list[str], end: str) -> list[str]:
        return [n for n in names if any(f".{each}".endswith(end) for each in spellings[n])]

    def is_target(name: str) -> bool:
        found = [check_target_module_exists(config, each) for each in spellings[name]]
        excluded = any(not each and each not in (None, False) for each in found)
        return any(found) and not excluded

    new = copy.deepcopy(config)
    new.exclude_modules = new.layers_to_transform = new.layers_pattern = None
    new.target_modules = set(filter(is_target, modules)) if config.target_modules else set()
    if config.target_modules == "all-linear":
        adapted = {key.removeprefix(_SAVED).partition(".lora_")[0] for key in keys}
        new.target_modules = adapted.intersection(modules)
    whole = [name for end in config.modules_to_save or () for name in ending(modules, end)]
    new.modules_to_save = list(dict.fromkeys(whole)) or None
    fused = [
        name for end in config.target_parameters or () for name in ending(parameters, f".{end}")
    ]
    new.target_parameters = fused or None
    if isinstance(tokens := config.trainable_token_indices, dict):
        new.trainable_token_indices = {
            n: tokens[end] for end in tokens for n in ending(modules, end)
        }
    for setting in ("rank_pattern", "alpha_pattern"):
        patterns = list((getattr(config, setting) or {}).items())
        values = {
            f"^{re.escape(name)}": value
            for name in (*new.target_modules, *fused)
            for pattern, value in reversed(patterns)  # The first that matches holds.
            if any(re.match(rf"(.*\.)?({pattern})$", each) for each in spellings[name])
        }
        setattr(new, setting, values)
    return new
