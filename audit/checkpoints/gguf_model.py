"""The transformers model that a GGUF file describes.

For older architectures, transformers' GGUF loader drops RoPE scaling without a word, which changes
the logits of Llama 3.1 and Gemma 3. Their configs are made here, and a file that needs more is
refused. For newer ones its mappings are used.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoConfig
from transformers.integrations.gguf import get_gguf_config
from transformers.integrations.gguf.utils import get_gguf_conversion_mapping

from audit.checkpoints import gguf_granite
from audit.checkpoints.gguf_file import Entry, GgufFile
from audit.checkpoints.layout import Layout, lay_out
from audit.checkpoints.tensors import StoredTensor
from audit.checkpoints.wording import Fault, cause, plain_value, some_names

MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "gemma2": "gemma2",
    "gemma3": "gemma3_text",
    "phi3": "phi3",
    **dict.fromkeys(gguf_granite.ARCHITECTURES, "granite"),
}
_MAPPED_BY_TRANSFORMERS = ("qwen35", "qwen35moe", "lfm2")
_SETTINGS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
}
_SCALING = {
    "type": "rope_type",
    "factor": "factor",
    "original_context_length": "original_max_position_embeddings",
    "yarn_beta_fast": "beta_fast",
    "yarn_beta_slow": "beta_slow",
    "yarn_attn_factor": "attention_factor",
}
_GEMMA_27B_LAYERS = {"gemma2": 46, "gemma3": 62}
_FUSED = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}
_MAX_LAYERS = 2000
_ROPE_TENSOR = "rope_freqs.weight"


def unsupported(what: str) -> Fault:
    return Fault(
        f"is a GGUF file with {what}, which cannot be run here. Give the transformers "
        "checkpoint, or run `llama-server -m FILE --port 8080` and give "
        "http://localhost:8080/v1 in the file's place."
    )


def config_of(file: GgufFile) -> Any:
    known = (*MODEL_TYPES, *_MAPPED_BY_TRANSFORMERS)
    if file.architecture not in known:
        name = plain_value(file.architecture)
        raise unsupported(f"the architecture {name} (not {', '.join(known)})")
    # The shortest decimal for a float32, so that 1e-05 is 1e-05 again.
    metadata = {
        key: float(str(np.float32(value))) if type(value) is float else value
        for key, value in file.metadata.items()
    }
    prefix = file.architecture + "."
    stated = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    try:
        if not 0 < stated["block_count"] <= _MAX_LAYERS:
            raise ValueError(f"it claims {stated['block_count']} layers, not 1 to {_MAX_LAYERS}")
        if file.architecture in MODEL_TYPES:
            settings = _settings(file, stated)
        elif any(key.startswith("rope.scaling.") for key in stated):
            raise unsupported(f"RoPE scaling in the {file.architecture} architecture")
        else:
            settings = get_gguf_config(metadata, tuple(file.entries))
        settings["vocab_size"] = file.entries["token_embd.weight"].shape[0]
        settings["dtype"] = file.precision if "float" in file.precision else "bfloat16"
        return AutoConfig.for_model(**settings)
    except Fault:
        raise
    except Exception as error:  # Each architecture validates in its own way.
        raise Fault(
            f"has missing or invalid metadata ({cause(error)}). Download or convert it again."
        ) from error


def _settings(file: GgufFile, stated: dict[str, Any]) -> dict[str, Any]:
    family = file.architecture
    if stated.get("expert_count") and family not in ("qwen3moe", *gguf_granite.ARCHITECTURES):
        raise unsupported(f"experts in the {family} architecture")
    heads = stated["attention.head_count"]
    width = stated["embedding_length"] // heads
    settings = {"num_key_value_heads": heads, "head_dim": width}
    settings |= {name: stated[key] for key, name in _SETTINGS.items() if key in stated}
    settings |= {
        "model_type": MODEL_TYPES[family],
        "tie_word_embeddings": "output.weight" not in file.entries,
        "sliding_window": settings.get("sliding_window") or None,
        "bos_token_id": file.metadata.get("tokenizer.ggml.bos_token_id"),
        "eos_token_id": file.metadata.get("tokenizer.ggml.eos_token_id"),
        "pad_token_id": None,
    }
    rope = _rope(file, stated, settings["head_dim"])
    if family == "gemma3":
        local = {"rope_type": "default", "rope_theta": stated.get("rope.freq_base_swa", 1e4)}
        rope = {"full_attention": rope, "sliding_attention": local}
    if family in _GEMMA_27B_LAYERS:
        # No file states this scale. Like llama.cpp, tell the one exception by its depth.
        is_27b = stated["block_count"] == _GEMMA_27B_LAYERS[family]
        settings["query_pre_attn_scalar"] = width if is_27b else settings["head_dim"]
    if family == "qwen3moe":
        settings["norm_topk_prob"] = True
    if family == "llama":
        settings["attention_bias"] = "blk.0.attn_q.bias" in file.entries
        settings["mlp_bias"] = "blk.0.ffn_up.bias" in file.entries
    if family in gguf_granite.ARCHITECTURES:
        settings = gguf_granite.settings(file, stated, settings)
    return settings | {"rope_parameters": rope}


def _rope(file: GgufFile, stated: dict[str, Any], head: int) -> dict[str, Any]:
    if stated.get("rope.dimension_count", head) != head:
        raise unsupported("RoPE on only a part of each head")
    theta = stated.get("rope.freq_base", 1e4)
    rope = {"rope_type": "default", "rope_theta": theta}
    if _ROPE_TENSOR in file.entries:
        return rope | _llama3_scaling(file.entries[_ROPE_TENSOR].read().double(), theta, head)
    prefix = "rope.scaling."
    scaling = {k.removeprefix(prefix): v for k, v in stated.items() if k.startswith(prefix)}
    if scaling.get("type", "none") == "none" and "factor" not in scaling:
        return rope
    if scaling.get("type") not in ("linear", "yarn") or scaling.keys() - {*_SCALING, "finetuned"}:
        raise unsupported(f"RoPE scaling of the kind {plain_value(scaling.get('type'))}")
    return rope | {name: scaling[key] for key, name in _SCALING.items() if key in scaling}


def _llama3_scaling(divisors: torch.Tensor, theta: float, head: int) -> dict[str, Any]:
    """The file has only each frequency's divisor. Finds the settings that give them."""
    factor = round(float(divisors.max()), 4)
    wavelengths = 2 * math.pi * theta ** (torch.arange(0, head, 2).double() / head)
    for context in (8192, *(2**power for power in range(4, 21))):
        kept = ((context / wavelengths - 1) / 3).clamp(0, 1)
        if torch.allclose(1 / ((1 - kept) / factor + kept), divisors, rtol=1e-4):
            return {
                "rope_type": "llama3",
                "factor": factor,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": context,
            }
    raise unsupported("RoPE frequencies of its own")


def laid_out(file: GgufFile, skeleton: Any) -> tuple[Layout, dict[str, Entry]]:
    """The model's weights, and the entry behind each of their sources."""
    config, transforms = skeleton.config, None
    if file.architecture in gguf_granite.ARCHITECTURES:
        entries = dict(_named(file, skeleton)) | dict(gguf_granite.named(file, skeleton))
        transforms = gguf_granite.transforms()
    elif file.architecture in MODEL_TYPES:
        entries = dict(_named(file, skeleton))
    else:
        entries = dict(_unfused(file, config))
        transforms = get_gguf_conversion_mapping(file.architecture, config)
    stored = {
        name: StoredTensor(
            entry.shape, torch.float32, functools.partial(_undo, name, entry, config)
        )
        for name, entry in entries.items()
    }
    layout = lay_out(skeleton, stored, quantised=False, transforms=transforms)
    used = {entries[name].name for weight in layout.weights.values() for name in weight.sources}
    drafting = f"blk.{config.num_hidden_layers}."  # A block that predicts further tokens.
    if unknown := {
        name
        for name in file.entries.keys() - used - {_ROPE_TENSOR}
        if file.architecture in MODEL_TYPES or not name.startswith(drafting)
    }:
        raise unsupported(f"tensors that its architecture has no place for ({some_names(unknown)})")
    return layout, entries


def _unfused(file: GgufFile, config: Any) -> Iterator[tuple[str, Entry]]:
    """Newer converters stack two of Qwen3.5's matrices that read the same input."""
    for name, entry in file.entries.items():
        fused = name.split(".")[-2] if name.endswith(".weight") else ""
        if fused not in _FUSED or file.architecture == "lfm2":
            yield name, entry
            continue
        width = config.linear_value_head_dim if fused == "attn_qkv_gate" else 1
        end = entry.shape[0]
        cut = max(0, end - width * config.linear_num_value_heads)
        yield name.replace(fused, _FUSED[fused][0]), entry.rows(0, cut)
        yield name.replace(fused, _FUSED[fused][1]), entry.rows(cut, end)


def _named(file: GgufFile, skeleton: Any) -> Iterator[tuple[str, Entry]]:
    family = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == file.architecture)
    names = gguf.get_tensor_name_map(family, skeleton.config.num_hidden_layers)
    for name in skeleton.state_dict():
        if name.endswith(".mlp.experts.down_proj"):
            for role in ("gate", "up", "down"):
                stack = file.entries.get(f"blk.{name.split('.')[2]}.ffn_{role}_exps.weight")
                if stack and len(stack.shape) == 3:
                    for expert in range(stack.shape[0]):
                        own = name.replace("down_proj", f"{expert}.{role}_proj.weight")
                        yield own, stack.expert(expert)
        elif name.endswith((".weight", ".bias")):
            written = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if written in file.entries:
                yield name, file.entries[written]


def _undo(name: str, entry: Entry, config: Any) -> torch.Tensor:
    """Reverses what llama.cpp's converter does to a tensor."""
    values = entry.read()
    if config.model_type.startswith("gemma") and name.endswith("norm.weight"):
        return values.float() - 1
    is_granite = config.model_type.startswith("granite")
    if is_granite and name.endswith("A_log"):
        return values.float().neg().log()
    if (is_granite or config.model_type == "llama") and name.split(".")[-2] in ("q_proj", "k_proj"):
        # llama.cpp rotates neighbouring rows together; transformers, a head's two halves.
        pairs = values.reshape(-1, config.head_dim // 2, 2, *values.shape[1:])
        return pairs.transpose(1, 2).reshape(values.shape)
    return values
