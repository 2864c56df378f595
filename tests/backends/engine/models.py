"""Tiny models of each architecture, and what a plain, unbatched forward pass says of them."""

import functools
import random

import torch
from transformers import AutoModelForImageTextToText, Gemma3Config

from audit.backends.engine import Prompted, Scored
from tests import tiny

MIXED = ["sliding_attention", "full_attention"]
GEMMA = {"head_dim": 8, "sliding_window": 6, "layer_types": MIXED}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
MAMBA2 = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
GRANITE = MAMBA2 | {"num_local_experts": 0, "shared_intermediate_size": 64}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [5.0] * 4}
LLAMA4 = EXPERTS | {"head_dim": 8, "intermediate_size_mlp": 64, "no_rope_layers": [1, 0]}

# Name: model type, settings, and the paths for scoring and generating.
ARCHITECTURES = {
    "dense": ("llama", {}, "packed", "shared"),
    "eager": ("llama", {"attn_implementation": "eager"}, "packed", "shared"),
    "wide": ("qwen2", {"hidden_size": 256, "initializer_range": 0.05}, "packed", "shared"),
    "window": ("mistral", {"sliding_window": 6}, "packed", "shared"),
    "long window": ("mistral", {"sliding_window": 30}, "packed", "shared"),
    "soft-capped": (
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
        "packed",
        "shared",
    ),
    "gemma 3": ("gemma3_text", GEMMA, "packed", "shared"),
    "shared keys": (
        "gemma4_text",
        GEMMA
        | {
            "num_hidden_layers": 4,
            "layer_types": 2 * MIXED,
            "num_kv_shared_layers": 2,
            "vocab_size_per_layer_input": tiny.VOCABULARY,
            "hidden_size_per_layer_input": 8,
        },
        "packed",
        "shared",
    ),
    "multimodal": ("gemma3", GEMMA, "packed", "shared"),
    "granite": ("granite", {"logits_scaling": 4.0}, "packed", "shared"),
    "cohere": ("cohere", {"logit_scale": 0.5}, "packed", "shared"),
    "experts": ("mixtral", EXPERTS, "packed", "shared"),
    "sinks": ("gpt_oss", GEMMA | EXPERTS, "packed", "shared"),
    "chunked": (
        "llama4_text",
        LLAMA4 | {"attention_chunk_size": 20, "attn_temperature_tuning": False},
        "packed",
        "shared",
    ),
    "scaled by place": ("llama4_text", LLAMA4 | {"floor_scale": 30}, "forked", "single"),
    "learned positions": ("gpt2", {}, "packed", "shared"),
    "alibi": ("bloom", {}, "forked", "shared"),
    "local attention": (
        "gpt_neo",
        {"attention_types": [[["global", "local"], 1]], "window_size": 24},
        "forked",
        "shared",
    ),
    "longrope": (
        "phi3",
        {"original_max_position_embeddings": 28, "rope_parameters": LONGROPE},
        "packed",
        "shared",
    ),
    "dynamic rope": (
        "llama",
        {"max_position_embeddings": 28, "rope_parameters": {"rope_type": "dynamic", "factor": 4.0}},
        "packed",
        "shared",
    ),
    "qwen 3.5": (
        "qwen3_5_text",
        {
            "layer_types": ["linear_attention", "full_attention"],
            "head_dim": 16,
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
        },
        "forked",
        "shared",
    ),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention"]}, "forked", "shared"),
    "bamba": ("bamba", MAMBA2 | {"attn_layer_indices": [1]}, "forked", "shared"),
    "granite-h": (
        "granitemoehybrid",
        GRANITE | {"layer_types": ["mamba", "attention"]},
        "forked",
        "shared",
    ),
    "granite-h, all attention": (
        "granitemoehybrid",
        GRANITE | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
        "packed",
        "shared",
    ),
    "jamba": (
        "jamba",
        {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
        "plain",
        "batched",
    ),
    "mamba": ("mamba", {"state_size": 8}, "plain", "batched"),
    "rwkv": ("rwkv", {}, "plain", "single"),
}


def build(name):
    model_type, settings, *_ = ARCHITECTURES[name]
    if model_type != "gemma3":
        settings = dict(settings)
        attention = settings.pop("attn_implementation", None)
        model = tiny.model(model_type, **settings)
        if attention:
            model.set_attn_implementation(attention)
        return model
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = Gemma3Config(
        text_config=tiny.model("gemma3_text", **settings).config.to_dict(),
        vision_config=vision | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        initializer_range=0.2,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return AutoModelForImageTextToText.from_config(config).eval()


cached = functools.cache(build)


@torch.no_grad()
def plain_logits(model, context, continuation):
    if "dynamic" in str(getattr(model.config, "rope_parameters", "")):
        model(torch.tensor([[5]]))  # Forgets the last row's length.
    ids = torch.tensor([[*context, *continuation[:-1]]])
    return model(ids, use_cache=False).logits[0, len(context) - 1 :]


def plain_score(model, row):
    logits = plain_logits(model, row.context, row.continuation).float()
    total = logits.log_softmax(-1)[range(len(logits)), list(row.continuation)].sum()
    return total.item(), logits.argmax(-1).tolist() == list(row.continuation)


def assert_greedy(model, row, new):
    """Each token is a plain pass's best, given those before it, and the row ends when it should."""
    for count in range(len(new)):
        logits = plain_logits(model, [*row.prompt, *new[:count]], [0])[0]
        assert logits[new[count]] >= logits.max() - 1e-4
    ends = [row.finished(new[: count + 1]) for count in range(len(new))]
    assert not any(ends[:-1])
    assert len(new) == row.max_new_tokens or (ends[-1] and len(new) < row.max_new_tokens)


def words(seed):
    draw = random.Random(seed)
    return lambda count: [draw.randrange(4, tiny.VOCABULARY) for _ in range(count)]


def choices(questions=3, shots=22):
    """Few-shot items with one-token, longer, nested and repeated choices, and a lone short row."""
    some = words(0)
    prefix, rows = some(shots), [Scored(some(1), some(1))]
    for number in range(questions):
        context, answer = prefix + some(2 + 6 * (number % 3)), some(7)
        endings = [some(1), some(1), answer, answer[:3], answer, some(4)]
        rows += [Scored(context, ending) for ending in endings]
    return rows


def prompts(count=6, shots=20, **options):
    some = words(1)
    prefix = some(shots)
    texts = [some(2), *(prefix + some(1 + 3 * number % 14) for number in range(count - 1))]
    return [
        Prompted(text, 3 + 2 * (number % 4), lambda new: new[-1] % 11 == 0, **options)
        for number, text in enumerate(texts)
    ]


def in_order(batches, count):
    results = sorted((result for batch in batches for result in batch), key=lambda r: r[0])
    assert [result[0] for result in results] == list(range(count))
    return [result[1] if len(result) == 2 else result[1:] for result in results]


def tree_nodes(rows):
    inputs = [(*row.context, *row.continuation[:-1]) for row in rows]
    return len({tokens[: end + 1] for tokens in inputs for end in range(len(tokens))})
