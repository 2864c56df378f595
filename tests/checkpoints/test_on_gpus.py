"""Spread and offloaded models, classifier judges, and the packages that quantisers need."""

import copy
import json
import sys

import accelerate
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from audit.checkpoints import checkpoint_in_memory, inspect_pair
from audit.checkpoints.quantisers import quantiser_of
from audit.errors import AuditError
from audit.judging.classifier_backend import open_classifier
from audit.progress import SILENT
from audit.records import Generation, Message
from audit.settings import Settings
from audit.store import Store
from tests import tiny
from tests.checkpoints.forms import train
from tests.simulated_gpus import even_map, simulated_gpus


def offloaded(model, folder, **options):
    places = even_map(model, 2)
    places |= {"model.embed_tokens": "cpu", "model.layers.0": "disk", "lm_head": "cpu"}
    return accelerate.dispatch_model(model, places, offload_dir=folder, **options)


PLACINGS = {
    "spread": lambda model, folder: accelerate.dispatch_model(model, even_map(model, 2)),
    "offloaded": offloaded,
    "by whole layers": lambda model, folder: offloaded(
        model, folder, preload_module_classes=["LlamaDecoderLayer"]
    ),
}


@pytest.mark.parametrize(
    ("form", "placing"),
    [("adapted", "spread"), ("tied", "offloaded"), ("adapted", "by whole layers")],
)
def test_where_a_model_lies_changes_neither_fingerprint_nor_diff(healthy, tmp_path, placing, form):
    model = core = tiny.nudged(tiny.model(tie_word_embeddings=form == "tied"))
    if form == "adapted":
        model = train(tmp_path / "lora", healthy.folder, model)
    plain = checkpoint_in_memory(copy.deepcopy(model), healthy)
    expected = inspect_pair(healthy, plain)
    with simulated_gpus(2):
        PLACINGS[placing](core, tmp_path / "offload")
        devices = [weight.device for weight in model.parameters()]
        placed = checkpoint_in_memory(model, healthy)
        assert inspect_pair(healthy, placed) == expected
        assert [weight.device for weight in model.parameters()] == devices
    assert len(set(devices)) > 1
    assert (placed.subject, placed.findings) == (plain.subject, ())


def test_a_forward_that_the_caller_replaced_is_seen_under_accelerates_hooks(healthy, tmp_path):
    model = tiny.model()
    model.model.norm.forward = lambda states: states
    accelerate.cpu_offload(model, torch.device("cpu"))
    assert [f.id for f in checkpoint_in_memory(model, healthy).findings] == ["model-has-hooks"]


@pytest.mark.parametrize(("room", "worked"), [(2**30, {0}), (2**10, {0, 1})])
def test_a_classifier_runs_in_bfloat16_on_the_gpus_that_it_needs(tmp_path, room, worked):
    model = AutoModelForSequenceClassification.from_config(tiny.model().config).eval()
    folder, text = str(tiny.save(tmp_path / "classifier", model)), "The answer is that."
    logits = model.bfloat16()(tiny.tokenizer().encode(text, return_tensors="pt")).logits
    with Store() as store, pytest.MonkeyPatch.context() as patch:

        def opened(**settings):
            return open_classifier(folder, Settings(**settings), store, SILENT).cached.backend

        def in_halves(model, *_):
            return {k.replace("lm_head", "score"): gpu for k, gpu in even_map(model, 2).items()}

        with simulated_gpus(2, memory=room) as gpus:
            patch.setattr("transformers.modeling_utils._get_device_map", in_halves)
            backend = opened()
            [[(_, response)]] = backend.answer([Generation((Message("assistant", text),), 1)])
            assert backend.identity != opened(dtype="float32").identity
        assert opened().identity == opened(dtype="float32").identity
    assert (gpus.worked, {dtype for *_, dtype in gpus.passes}) == (worked, {torch.bfloat16})
    shares = list(json.loads(response.text)["shares"].values())
    assert shares == pytest.approx(logits[0].float().softmax(-1).tolist(), abs=0.02)


@pytest.mark.parametrize(
    ("settings", "module", "named"),
    [
        ({"quant_method": "awq", "bits": 4}, "gptqmodel", "pip install gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "gptqmodel", "pip install gptqmodel"),
        ({"quant_method": "compressed-tensors"}, "compressed_tensors", "compressed-tensors"),
        ({"quant_method": "hqq", "quant_config": {}, "skip_modules": []}, "hqq", "HQQ"),
        ({"quant_method": "torchao", "quant_type": {"default": {}}}, "torchao", "torchao"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes", "bitsandbytes"),
        ({"quant_method": "fp8"}, "kernels", "kernels"),
    ],
    ids=range(7),
)
def test_a_missing_quantiser_is_named_but_does_not_stop_an_inspection(
    healthy, twin, monkeypatch, settings, module, named
):
    twin.set("config.json", quantization_config=settings)
    with simulated_gpus(1):
        monkeypatch.setitem(sys.modules, module, None)
        checkpoint = twin.open()
        assert inspect_pair(healthy, checkpoint).reading == "identical"
        with pytest.raises(AuditError, match=f"modified model.*{named}"):
            quantiser_of(checkpoint, "cuda")


def test_fp8_runs_on_the_cpu_only_where_no_gpu_is_seen(twin):
    twin.set("config.json", quantization_config={"quant_method": "fp8"})
    checkpoint = twin.open()
    with simulated_gpus(1), pytest.raises(AuditError, match="CUDA_VISIBLE_DEVICES"):
        quantiser_of(checkpoint, "cpu")
    if not torch.cuda.is_available():
        quantiser_of(checkpoint, "cpu")
