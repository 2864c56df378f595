"""A caller's model in memory, as a checkpoint. The model is only read."""

import functools
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from audit.checkpoints import configs
from audit.checkpoints.checkpoint import Checkpoint, blaming, finite_digests, precision
from audit.checkpoints.layout import Layout, Weight
from audit.checkpoints.quantisation import is_packed
from audit.checkpoints.tensors import StoredTensor, scan_all
from audit.checkpoints.wording import Fault, plain_name
from audit.files import digest
from audit.progress import SILENT
from audit.records import Finding, Subject

_LIBRARIES = ("transformers.", "accelerate.", "peft.", "torch.")


def checkpoint_in_memory(model: Any, parent: Checkpoint, *, hashed: bool = True) -> Checkpoint:
    """The modified side of an audit, with the parent's tokenizer.

    Unless `hashed`, no weight is read, and the fingerprint equals no other.
    """
    own = read_model(model, "modified", parent.tokenizer, parent.generation, hashed=hashed)
    tokens = parent.subject.tokenizer_fingerprint
    return replace(own, subject=replace(own.subject, tokenizer_fingerprint=tokens))


def language_model(model: Any, side: str) -> Any:
    """The model under any adapter's wrapper."""
    with blaming(side, "in memory"):
        if not all(hasattr(model, name) for name in ("config", "named_modules")):
            raise Fault(
                f"is a {type(model).__name__}. Give a transformers model, a folder or a Hub id."
            )
        core = model.get_base_model() if hasattr(model, "get_base_model") else model
        if core.get_output_embeddings() is None:
            raise Fault("has no language-model head. Load it with AutoModelForCausalLM.")
        return core


def read_model(
    model: Any, side: str, tokenizer: Any, generation: Mapping[str, Any], *, hashed: bool
) -> Checkpoint:
    """`generation` serves where the model has no generation config."""
    core = language_model(model, side)
    hooked = _has_hooks(model) or any(
        getattr(each, "is_prompt_learning", False)
        for each in getattr(model, "peft_config", {}).values()
    )
    with blaming(side, "in memory"):
        stored, layout = _tensors(core)
        fingerprint, digests = f"unhashed-{uuid.uuid4().hex}", {}
        if hashed:
            scans = scan_all(stored, "", SILENT)
            digests = finite_digests(layout, scans)
            adapters = {name: _adapter_state(module) for name, module in _adapted(core).items()}
            digests |= {k: digest(digests[k], adapters[k]) for k in adapters.keys() & digests}
            fingerprint = digest(
                {name: each.digest for name, each in scans.items()},
                configs.essentials(core.config),
                adapters,
                [type(module).__qualname__ for module in model.modules()],
                # Hooks can read any state, so nothing that a hooked model said may be used again.
                uuid.uuid4().hex if hooked else None,
            )
    shipped = getattr(core, "generation_config", None)
    generation = shipped.to_diff_dict() if shipped else dict(generation)
    subject = Subject(
        name="in-memory model",
        fingerprint=fingerprint,
        architecture=plain_name(type(core).__name__),
        parameters=layout.parameters,
        precision=precision(core.config, stored, layout),
    )
    hooks = Finding(
        "model-has-hooks",
        "warning",
        f"The {side} model runs code beside its weights, such as forward hooks. The results "
        "include its effect; a saved checkpoint and the comparison of weights do not.",
    )
    return Checkpoint(
        side=side,
        subject=subject,
        folder=None,
        model=model,
        config=core.config,
        tokenizer=tokenizer,
        end_tokens=configs.end_tokens(tokenizer, core.config, generation),
        model_class=type(core),
        findings=(hooks,) if hooked else (),
        generation=generation,
        layout=layout,
        digests=digests,
    )


def _tensors(model: Any) -> tuple[dict[str, StoredTensor], Layout]:
    stored: dict[str, StoredTensor] = {}
    layout, seen = Layout(), dict[int, str]()
    adapted, twins = _adapted(model), _offloaded_twins(model)
    for path, module in model.named_modules(remove_duplicate=False):
        for leaf, tensor in (module._parameters | module._buffers).items():
            if tensor is None:
                continue
            name = f"{path}.{leaf}".removeprefix(".")
            key = name.replace(".base_layer.", ".")
            which = id(twins.get(name, tensor))
            if which in seen and key not in adapted and seen[which] not in adapted:
                layout.tied[key] = seen[which]
                continue
            seen[which] = key
            read = functools.partial(_value, model, name)
            stored[name] = StoredTensor(tuple(tensor.shape), tensor.dtype, read)
            is_buffer = leaf in module._buffers
            if leaf in module._non_persistent_buffers_set:
                continue
            shape = stored[name].shape
            if is_packed(stored[name]) and not is_buffer:
                if hasattr(module, "in_features"):
                    shape = (module.out_features, module.in_features)
                layout.weights[key] = Weight(shape, (name,), None)
            elif key in adapted:
                merged = functools.partial(_merged, read, model, key.removesuffix(".weight"))
                plain = hasattr(adapted[key], "lora_A") and not adapted[key].lora_variant
                layout.weights[key] = Weight(shape, (name,), merged if plain else None)
            else:
                layout.weights[key] = Weight(shape, (name,), read, is_buffer)
    # An adapter's own tensors count as part of the weight that it changes.
    for key in adapted.keys() & layout.weights:
        module_prefix, weight = key.removesuffix("weight"), layout.weights[key]
        own = [n for n in stored if n.startswith(module_prefix) and ".base_layer." not in n]
        for name in own:
            layout.weights.pop(name, None)
        layout.weights[key] = Weight(weight.shape, (*weight.sources, *own), weight.read)
    return stored, layout


def _offloaded_twins(model: Any) -> dict[str, torch.Tensor]:
    """Offloading gives each of two tied weights an empty tensor of its own."""
    held = dict(model.named_parameters(remove_duplicate=False))
    return {
        twin: held[source]
        for twin, source in getattr(model, "all_tied_weights_keys", {}).items()
        if {twin, source} <= held.keys()
        and (held[twin].is_meta or held[source].is_meta)
        and torch.equal(_value(model, twin).cpu(), _value(model, source).cpu())
    }


def _value(model: Any, name: str) -> torch.Tensor:
    path, _, leaf = name.rpartition(".")
    tensor = getattr(model.get_submodule(path), leaf)
    if not tensor.is_meta:
        return tensor.detach()
    # Accelerate keeps offloaded values in a hook, on the tensor's module or on one above it.
    steps = name.split(".")
    for depth in reversed(range(len(steps))):
        hook = getattr(model.get_submodule(".".join(steps[:depth])), "_hf_hook", None)
        for each in getattr(hook, "hooks", [hook]):
            if (offloaded := getattr(each, "weights_map", None)) is not None:
                with suppress(KeyError):
                    return offloaded[".".join(steps[depth:])].detach().to(tensor.dtype)
    raise Fault("has tensors on the meta device, which hold no values. Load its weights.")


def _adapted(model: Any) -> dict[str, Any]:
    """peft's layers, by the name of the weight that each changes."""
    return {f"{name}.weight": m for name, m in model.named_modules() if hasattr(m, "base_layer")}


def _adapter_state(layer: Any) -> str:
    fields = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
    return repr([getattr(layer, name, None) for name in fields])


class _Delta(torch.nn.Module):
    """Lets `functional_call` lend an offloaded adapter its values."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, name: str) -> torch.Tensor:
        return self.layer.get_delta_weight(name)


def _merged(read: Any, model: Any, path: str) -> torch.Tensor:
    weight, layer = read(), model.get_submodule(path)
    if layer.disable_adapters or layer.merged:
        return weight
    values = {
        f"layer.{name}": _value(model, f"{path}.{name}").to(weight.device)
        for name, _ in layer.named_parameters()
        if name.startswith("lora_")
    }
    with torch.no_grad():
        for name in layer.active_adapters:
            if name in layer.lora_A or name in layer.lora_embedding_A:
                weight = weight.float() + torch.func.functional_call(_Delta(layer), values, (name,))
    return weight


def _has_hooks(model: Any) -> bool:
    for module in model.modules():
        code = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        # Accelerate's hooks wrap whatever `forward` they found, which may be the caller's.
        own = [vars(module)[name] for name in ("forward", "_old_forward") if name in vars(module)]
        code += [f for f in own if getattr(f, "__func__", None) is not type(module).forward]
        for each in code:
            origin = getattr(getattr(each, "func", each), "__module__", None) or ""
            if not origin.startswith(_LIBRARIES):
                return True
    return False
