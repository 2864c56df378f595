"""What the tests of adapters, GGUF files and --load-in share."""

import json

import peft
import torch

from audit.backends.hardware import DeviceConfig
from audit.backends.local.loading import load
from tests import tiny

JUST_KL = ("--json", "--only", "kl", "--limit", 2)
IDS = torch.randint(4, 320, (2, 48), generator=torch.Generator().manual_seed(0))


def loaded(checkpoint, dtype="float32", **options):
    return load(checkpoint, DeviceConfig("cpu", dtype, "cpu"), trust_remote_code=False, **options)


@torch.no_grad()
def logits(model):
    return model.eval()(IDS).logits


def assert_same_logits(checkpoint, model):
    torch.testing.assert_close(logits(loaded(checkpoint)), logits(model), atol=2e-4, rtol=0)


def figures(outcome):
    assert outcome.code == 0, outcome.err
    results = outcome.json
    found = {row["id"]: (row["parent"], row["modified"]) for row in results["comparisons"]}
    return found, {row["id"]: row["value"] for row in results["divergences"]}


def findings(outcome):
    return {finding["id"]: finding["message"] for finding in outcome.json["findings"]}


def train(folder, base, model=None, embeddings=False, **options):
    """Saves an adapter that names `base`, with each trainable value moved at random."""
    config = peft.LoraConfig(**{"r": 2, "lora_alpha": 6, "target_modules": ["o_proj"]} | options)
    torch.manual_seed(0)
    adapted = peft.get_peft_model(model or tiny.model(), config)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder, save_embedding_layers=embeddings)
    configure(folder, base_model_name_or_path=str(base))
    return adapted


def configure(folder, **values):
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | values))
