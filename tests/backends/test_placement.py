"""Where weights go and in what dtype, on simulated GPUs."""

import json

import accelerate
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.quantizers.quantizer_awq import AwqQuantizer

import audit
from audit.backends.hardware import place
from audit.backends.local.device_map import device_options
from audit.checkpoints import checkpoint_in_memory, open_checkpoint, quantisers
from audit.errors import AuditError
from audit.records import Generation
from audit.settings import Settings
from tests import tiny
from tests.backends.local import ask_one, backend, backend_of, chat
from tests.simulated_gpus import even_map, simulated_gpus

SMALL = {"suite": "starter", "limit": 2, "max_new_tokens": 3, "kl_tokens": 2, "dtype": "float32"}


def with_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept))
    return folder


def figures(outcome):
    rows = [value for row in outcome.comparisons for value in (row.parent, row.modified)]
    return rows + [row.value for row in outcome.divergences]


def test_a_whole_audit_over_two_gpus_gives_the_cpus_figures(models, tmp_path):
    expected = audit.pair(*models, out=tmp_path / "cpu", **SMALL)
    edited = AutoModelForCausalLM.from_pretrained(models[1])

    with simulated_gpus(2, spread=True) as gpus:
        saved = audit.pair(*models, out=tmp_path / "saved", **SMALL)
        spread = accelerate.dispatch_model(edited, even_map(edited, 2))
        in_memory = audit.pair(models[0], spread, out=tmp_path / "memory", **SMALL)

    assert gpus.worked == {0, 1}
    for outcome in (saved, in_memory):
        assert figures(outcome) == pytest.approx(figures(expected), abs=1e-4)
        assert "plain-path" not in [finding.id for finding in outcome.findings]


@pytest.mark.parametrize("load_in", ["4bit", "8bit"])
def test_a_model_is_placed_by_its_size_once_quantised(tmp_path, load_in):
    whole = tiny.save(tmp_path / "whole", tiny.model(intermediate_size=2048).bfloat16())
    packing = BitsAndBytesConfig(**{f"load_in_{load_in}": True})
    packed = AutoModelForCausalLM.from_pretrained(
        whole, quantization_config=packing, device_map="cpu"
    )
    size = (tiny.save(tmp_path / "packed", packed) / "model.safetensors").stat().st_size
    forms = [(whole, load_in), (tmp_path / "packed", None), (whole, None)]
    opened = [(open_checkpoint(str(folder), "parent"), bits) for folder, bits in forms]

    with simulated_gpus(2, memory=[size // 2, int(size / 0.7)]):
        maps = [device_options(one, place(Settings(), one), bits) for one, bits in opened]

    assert [each["device_map"] for each in maps] == [{"": "cuda:1"}, {"": "cuda:1"}, "auto"]


def test_offloading_is_announced_with_its_cost(tmp_path):
    tiny.save(tmp_path, tiny.model(intermediate_size=1024, num_hidden_layers=6))
    request = Generation(chat(), 3)
    expected = ask_one(backend(tmp_path), request)

    with simulated_gpus(1, memory=(tmp_path / "model.safetensors").stat().st_size * 3 // 4):
        subject = backend(tmp_path, device="cuda")
        assert ask_one(subject, request) == expected

    (finding,) = [one for one in subject.findings() if one.id == "offloaded"]
    assert "offloaded to the CPU" in finding.message and " s to each" in finding.message


@pytest.mark.parametrize(("device", "expected"), [("cuda", "bfloat16"), ("cpu", "float32")])
def test_mxfp4_with_no_dtype_runs_in_the_recorded_one(tmp_path, device, expected):
    model = tiny.model("gpt_oss", head_dim=8, num_local_experts=2, num_experts_per_tok=2).bfloat16()
    weights = model.state_dict()
    for key in [key for key in weights if key.endswith("_proj")]:
        experts, inputs, outputs = weights.pop(key).shape
        shape = (experts, outputs, inputs // 32)
        weights[f"{key}_blocks"] = torch.full((*shape, 16), 0x29, dtype=torch.uint8)
        weights[f"{key}_scales"] = torch.full(shape, 122, dtype=torch.uint8)
    save_file(weights, tiny.save(tmp_path, model) / "model.safetensors", {"format": "pt"})
    kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "lm_head"]
    packing = {"quant_method": "mxfp4", "modules_to_not_convert": kept}
    with_config(tmp_path, dtype=None, quantization_config=packing)

    with simulated_gpus(1) as gpus:
        assert ask_one(backend(tmp_path, device=device), Generation(chat(), 2)).reply_tokens

    assert {dtype for *_, dtype in gpus.passes} == {getattr(torch, expected)}


def test_both_sides_take_the_dtype_that_a_quantiser_insists_on(tmp_path, monkeypatch):
    folders = [tiny.save(tmp_path / name, tiny.model().bfloat16()) for name in ("parent", "awq")]
    with_config(folders[1], quantization_config={"quant_method": "awq", "bits": 4})
    sides = [
        open_checkpoint(str(one), side)
        for one, side in zip(folders, ("parent", "modified"), strict=True)
    ]
    monkeypatch.setattr(AwqQuantizer, "validate_environment", lambda *_, **__: None)
    monkeypatch.setattr(quantisers, "find_spec", lambda name: True)

    with simulated_gpus(1):
        assert place(Settings(), sides[0]).dtype == "bfloat16"
        placement = place(Settings(), *sides)
        with pytest.raises(AuditError, match="use --dtype float16"):
            place(Settings(dtype="bfloat16"), *sides)

    assert placement.dtype == "float16"
    assert "both sides ran in float16" in placement.findings[0].message


def test_whatever_changes_the_arithmetic_changes_the_identity(models, tmp_path, monkeypatch):
    parent = open_checkpoint(str(models[0]), "parent")
    eager = open_checkpoint(
        str(with_config(tiny.save(tmp_path), attn_implementation="eager")), "parent"
    )
    assert eager.subject.fingerprint == parent.subject.fingerprint

    def identity(checkpoint=parent, device="cpu"):
        return backend_of(checkpoint, checkpoint, device=device, dtype="float32").identity

    on_cpu = identity()
    found = [on_cpu, identity(eager)]
    with torch.autocast("cpu"):
        found.append(identity())
    with simulated_gpus(1):
        for allowed in ("YES", "NO"):
            monkeypatch.setenv("USE_HUB_KERNELS", allowed)
            found.append(identity(device="cuda"))
            assert identity() == on_cpu
        matmul = torch.backends.cuda.matmul
        before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
        try:
            found.append(identity(device="cuda"))
        finally:
            matmul.fp32_precision = before

    assert len(set(found)) == len(found)


def test_the_parent_takes_the_attention_kernel_of_a_model_in_memory(models):
    parent = open_checkpoint(str(models[0]), "parent")
    kernels = []
    for kernel in ("sdpa", "eager"):
        model = AutoModelForCausalLM.from_pretrained(models[1], attn_implementation=kernel)
        kernels.append(place(Settings(), parent, checkpoint_in_memory(model, parent)).attention)

    assert kernels == [None, "eager"]
