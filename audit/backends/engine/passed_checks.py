"""Remembering which fast paths have passed, for a model whose weights change between engines."""

from collections.abc import Hashable
from typing import Any

import torch

from audit.backends.engine.traits import Traits

# Their hooks move tensors or record outputs, and treat every position alike.
_TRUSTED_HOOKS = ("transformers.", "accelerate.")


class PassedChecks:
    """Give one to several engines, and a path is checked once for each structure of model.

    Failures are not kept, because broken weights can fail a sound path.
    """

    def __init__(self) -> None:
        self._by_structure: dict[Hashable, dict[Hashable, int]] = {}

    def of(self, model: Any, traits: Traits) -> dict[Hashable, int]:
        """The longest probe that each path has passed. The caller adds to it."""
        if _has_foreign_hooks(model):
            return {}  # What a hook does can change with nothing to show for it.
        modules = tuple((name, *_described(module)) for name, module in model.named_modules())
        settings = repr(traits.settings), traits.config._attn_implementation
        experts = getattr(traits.config, "_experts_implementation", None)
        return self._by_structure.setdefault((settings, experts, modules), {})


def _described(module: torch.nn.Module) -> tuple[Any, ...]:
    weights = tuple((w.shape, w.dtype, w.device, type(w)) for w in module.parameters(recurse=False))
    options = tuple(
        (name, value)
        for name, value in vars(module).items()
        if isinstance(value, int | str) and name != "training"
    )
    return type(module), type(module).forward, weights, options


def _has_foreign_hooks(model: Any) -> bool:
    everywhere = torch.nn.modules.module
    hooks = [
        *everywhere._global_forward_hooks.values(),
        *everywhere._global_forward_pre_hooks.values(),
    ]
    for module in model.modules():
        hooks += [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        if own := vars(module).get("forward"):
            hooks.append(own)
    homes = (getattr(getattr(hook, "func", hook), "__module__", None) for hook in hooks)
    return not all(str(home).startswith(_TRUSTED_HOOKS) for home in homes)
