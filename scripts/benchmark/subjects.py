"""Writes the benchmark's parent and its recipes.

Usage: subjects.py MODEL real|SIZE DEVICE RECIPES FOLDER
"""

import sys
from pathlib import Path

# Width, inner width, layers, heads and key heads. 1b and 8b have the layers of those Llamas.
SIZES = {"tiny": (64, 128, 2, 4, 2), "1b": (2048, 8192, 16, 32, 8), "8b": (4096, 14336, 32, 32, 8)}


def save_random(tokenizer_of, size, device, folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    tokenizer = AutoTokenizer.from_pretrained(tokenizer_of)
    width, inner, layers, heads, key_heads = SIZES[size]
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        max_position_embeddings=8192,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="4GB")
    tokenizer.save_pretrained(folder)


def main(spec, weights, device, recipes, folder):
    from audit.checkpoints import open_checkpoint
    from audit.pipeline.demo import save_damaged_copy

    parent = Path(folder) / "parent"
    if weights == "real":
        parent.symlink_to(open_checkpoint(spec, "parent").folder.resolve())
    else:
        save_random(spec, weights, device, parent)
    for seed in range(1, int(recipes) + 1):
        save_damaged_copy(parent, Path(folder) / f"recipe-{seed}", seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
