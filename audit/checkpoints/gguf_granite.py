"""Granite in a GGUF file: dense, with experts, or with Mamba layers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from transformers.core_model_loading import Concatenate, WeightConverter

from audit.checkpoints.gguf_file import Entry, GgufFile

ARCHITECTURES = ("granite", "granitemoe", "granitehybrid")
_MULTIPLIERS = {
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "attention.scale": "attention_multiplier",
    "logit_scale": "logits_scaling",
}
_MAMBA = {
    "ssm.conv_kernel": "mamba_d_conv",
    "ssm.state_size": "mamba_d_state",
    "ssm.group_count": "mamba_n_groups",
    "ssm.time_step_rank": "mamba_n_heads",
}
_IN_A_LAYER = {
    "shared_mlp.gate.weight": ("ffn_gate_shexp.weight", "ffn_gate.weight"),
    "shared_mlp.up.weight": ("ffn_up_shexp.weight", "ffn_up.weight"),
    "shared_mlp.output_linear.weight": ("ffn_down_shexp.weight", "ffn_down.weight"),
    "block_sparse_moe.gate.weight": ("ffn_gate_exps.weight",),
    "block_sparse_moe.up.weight": ("ffn_up_exps.weight",),
    "block_sparse_moe.experts.down_proj": ("ffn_down_exps.weight",),
    "block_sparse_moe.router.weight": ("ffn_gate_inp.weight",),
    "mamba.in_proj.weight": ("ssm_in.weight",),
    "mamba.out_proj.weight": ("ssm_out.weight",),
    "mamba.conv1d.weight": ("ssm_conv1d.weight",),
    "mamba.conv1d.bias": ("ssm_conv1d.bias",),
    "mamba.dt_bias": ("ssm_dt.bias",),
    "mamba.A_log": ("ssm_a",),
    "mamba.D": ("ssm_d",),
    "mamba.norm.weight": ("ssm_norm.weight",),
}
_RESHAPED = ("conv1d.weight", "A_log", "mamba.D", "mamba.norm.weight")
_JOINED = {"shared_mlp": "input_linear.weight", "block_sparse_moe": "experts.gate_up_proj"}


def settings(file: GgufFile, stated: dict[str, Any], common: dict[str, Any]) -> dict[str, Any]:
    """`common` has the settings that every architecture shares."""
    layers, heads = range(stated["block_count"]), common["num_key_value_heads"]
    own = {name: float(stated[key]) for key, name in _MULTIPLIERS.items() if stated.get(key)}
    own.setdefault("attention_multiplier", common["head_dim"] ** -0.5)  # As llama.cpp does.
    found = {name: value for name, value in common.items() if name != "num_experts"} | own
    found["num_key_value_heads"] = max(heads) if isinstance(heads, list) else heads
    found["attention_bias"] = any(name.endswith("attn_q.bias") for name in file.entries)
    experts, shared = stated.get("expert_count", 0), stated.get("expert_shared_feed_forward_length")
    if experts:
        found["num_local_experts"] = experts
    # The converter also uses this key to say whether there is RoPE at all.
    has_rope = stated.get("rope.scaling.finetuned", True)
    # Granite 4 is of the hybrid class even with no Mamba layer. Only these keys then show it.
    if "ssm.inner_size" not in stated:
        if not has_rope:
            raise ValueError("it has neither RoPE nor Mamba layers")
        if not experts:
            return found | {"mlp_bias": "blk.0.ffn_up.bias" in file.entries}
        if shared:
            return found | {"model_type": "granitemoeshared", "shared_intermediate_size": shared}
        return found | {"model_type": "granitemoe"}
    is_mamba = [f"blk.{layer}.ssm_in.weight" in file.entries for layer in layers]
    return (
        found
        | {name: stated[key] for key, name in _MAMBA.items()}
        | {
            "model_type": "granitemoehybrid",
            "layer_types": ["linear_attention" if one else "full_attention" for one in is_mamba],
            "position_embedding_type": "rope" if has_rope else "nope",
            "num_local_experts": experts,
            "num_experts_per_tok": stated.get("expert_used_count", 0),
            "shared_intermediate_size": shared or common["intermediate_size"],
            "mamba_expand": stated["ssm.inner_size"] // common["hidden_size"],
            "mamba_conv_bias": any(name.endswith("ssm_conv1d.bias") for name in file.entries),
        }
    )


def named(file: GgufFile, skeleton: Any) -> Iterator[tuple[str, Entry]]:
    """The tensors that the gguf package does not name as this class does."""
    expected = skeleton.state_dict()
    for number, layer in enumerate(skeleton.model.layers):
        for own, spellings in _IN_A_LAYER.items():
            name = f"model.layers.{number}.{own}"
            entries = (file.entries.get(f"blk.{number}.{each}") for each in spellings)
            entry = next(filter(None, entries), None)
            if entry is None or getattr(layer, own.partition(".")[0], None) is None:
                continue
            reshaped = own.endswith(_RESHAPED) and name in expected
            if reshaped and math.prod(entry.shape) == expected[name].numel():
                entry = replace(entry, shape=tuple(expected[name].shape))
            yield name, entry


def transforms() -> list[Any]:
    """The converter cuts each MLP's first matrix in two."""
    return [
        WeightConverter(
            [f"{module}.gate.weight", f"{module}.up.weight"],
            f"{module}.{joined}",
            operations=[Concatenate(dim=-2)],
        )
        for module, joined in _JOINED.items()
    ]
