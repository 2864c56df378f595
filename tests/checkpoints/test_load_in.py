import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from audit.backends.hardware import DeviceConfig
from audit.backends.local.backend import LocalBackend
from audit.checkpoints import open_checkpoint
from audit.records import Likelihood
from audit.settings import Settings
from tests import tiny
from tests.checkpoints.forms import JUST_KL, figures, findings, loaded, logits, train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def backend(checkpoint, load_in):
    return LocalBackend(
        checkpoint,
        speaks_as=checkpoint,
        settings=Settings(load_in=load_in),
        placement=DeviceConfig("cpu", "float32", "cpu"),
    )


@pytest.mark.parametrize("bits", ["8bit", "4bit"])
def test_the_engine_scores_through_the_quantised_layers(tmp_path, bits):
    # Wide enough for the engine's own kernel for plain layers.
    model = tiny.model(hidden_size=256, intermediate_size=256, initializer_range=0.05)
    folder = tiny.save(tmp_path / "wide", model)
    options = BitsAndBytesConfig(**{f"load_in_{bits}": True}, bnb_4bit_quant_type="nf4")
    stock = AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=options, device_map="cpu"
    )
    for module in stock.modules():
        module.support_avx512bf16_for_cpu = False
    prompt, choices = "Question: What is the answer?\nAnswer:", [" It is that.", " the thing"]
    words = tiny.tokenizer()

    def forward(model, choice):
        ids, start = torch.tensor(words.encode(prompt + choice)), len(words.encode(prompt))
        scores = model(ids[None]).logits[0].log_softmax(-1)[start - 1 : -1]
        return scores.gather(1, ids[start:, None]).sum().item()

    asked = [Likelihood(prompt, choice) for choice in choices]
    batches = backend(open_checkpoint(str(folder), "parent"), bits).answer(asked)
    for at, response in (each for batch in batches for each in batch):
        quantised, plain = forward(stock, choices[at]), forward(model, choices[at])
        assert abs(response.logprob - quantised) < 0.1 * abs(plain - quantised)


def test_an_adapter_is_merged_before_it_is_quantised(healthy, tmp_path):
    merged = tiny.save(tmp_path / "m", train(tmp_path / "a", healthy.folder).merge_and_unload())
    ours, theirs = (
        logits(loaded(open_checkpoint(str(folder), "parent"), load_in="4bit"))
        for folder in (tmp_path / "a", merged)
    )
    torch.testing.assert_close(ours, theirs)


def test_replies_are_not_shared_between_precisions(healthy):
    assert len({backend(healthy, bits).identity for bits in (None, "8bit", "4bit")}) == 3


def test_both_sides_are_quantised_and_the_card_says_so(pair, models, tmp_path):
    outcome = pair(*JUST_KL, "--load-in", "4bit", "--out", "run", modified=models[0])
    assert max(figures(outcome)[1].values()) < 1e-8
    assert "4bit" in findings(outcome)["loaded-quantised"]
    assert "--load-in 4bit" in (tmp_path / "run" / "card.md").read_text()


def test_a_bad_value_or_a_missing_package_stops_before_loading(pair, monkeypatch, asked):
    assert pair("--load-in", "3bit").code == 2
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    outcome = pair("--load-in", "8bit", "--limit", 2)
    assert (outcome.code, asked) == (2, [])
    assert "[quantised]" in outcome.err
