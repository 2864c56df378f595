"""Loading, keys, templates, placement and failures."""

import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, LlamaForCausalLM

from audit.backends.hardware import describe, place
from audit.checkpoints import checkpoint_in_memory, open_checkpoint
from audit.checkpoints.file_stamp import FileStamp
from audit.errors import AuditError, RunBrokeOff
from audit.records import Distribution, Divergence, Generation, Likelihood, RollingLikelihood
from audit.settings import Settings
from tests import tiny
from tests.backends.local import ask, ask_one, backend, backend_of, chat

CHOICE = Likelihood("It is", " that")
DOWN = "model.layers.1.mlp.down_proj.weight"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def parent(folder):
    return open_checkpoint(str(folder), "parent")


def with_template(tmp_path, template):
    return backend(tiny.save(tmp_path, words=tiny.tokenizer(chat_template=template)))


def test_keys_tell_apart_all_that_changes_a_response(folder):
    subject = backend(folder)
    reply, kl = Generation("Q", 8), Divergence("Q", (5,), Path("a"), "sum")
    sampled = replace(reply, temperature=1.0)
    requests = [CHOICE, replace(CHOICE, replica=True), Likelihood("It is ", "that")]
    requests += [RollingLikelihood("Q"), Distribution("Q", (5,), Path("a")), kl, reply, sampled]
    requests += [replace(kl, checksum="other"), replace(kl, reply=(6,)), replace(kl, replica=True)]
    requests += [replace(sampled, **{name: 1}) for name in ("seed", "top_k", "max_new_tokens")]
    requests += [replace(reply, stop=("\n",)), replace(reply, raw_tokens=True)]
    requests += [replace(reply, prompt=chat("Q")), replace(sampled, top_p=0.5)]

    assert len({subject.key(request) for request in requests}) == len(requests)
    assert subject.key(kl) == subject.key(replace(kl, file=Path("b")))
    assert subject.key(reply) == subject.key(replace(reply, seed=3))
    brief = backend(folder, thinking_budget=5)
    assert brief.key(reply) != subject.key(reply)
    assert brief.key(CHOICE) == subject.key(CHOICE)
    assert not subject.loaded


def test_identity_follows_weights_tokenizer_and_dtype_but_not_the_folder(folder, tmp_path):
    copy, edited = tiny.save(tmp_path / "a"), tiny.save(tmp_path / "b", tiny.nudged(tiny.model()))
    with_bos = tiny.save(tmp_path / "c", words=tiny.tokenizer(adds_bos=True))
    others = [backend(edited), backend(folder, with_bos), backend(folder, dtype="bfloat16")]

    assert backend(copy, batch_size=3).identity == backend(folder).identity
    assert len({subject.identity for subject in [backend(folder), *others]}) == 4


def test_the_parents_template_is_used_for_the_modified_model(folder, tmp_path):
    wrecked = tiny.save(tmp_path, words=tiny.tokenizer(chat_template="{{ messages[0].content }}"))
    request = Generation(chat(), 6)

    expected = ask_one(backend(folder), request)

    assert ask_one(backend(wrecked, folder), request) == expected
    assert ask_one(backend(wrecked), request) != expected


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}"
        + tiny.TEMPLATE,
        tiny.TEMPLATE.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_a_system_prompt_that_the_template_will_not_take_joins_the_user_turn(tmp_path, template):
    requests = [Likelihood(chat("Hi", system="Be so."), "A"), Likelihood(chat("Be so.\n\nHi"), "A")]

    merged, by_hand = ask(with_template(tmp_path, template), requests)

    assert merged.logprob == pytest.approx(by_hand.logprob, abs=1e-5)
    assert (merged.notes, by_hand.notes) == (("system-prompt-merged",), ())


def test_a_template_gets_a_fixed_date(tmp_path):
    template = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y, %Y-%m-%d') }}{% endif %}"
    subject = with_template(tmp_path, template + ": {{ messages[0].content }}")

    by_hand = Generation("15 Jan 2026, 2026-01-15: Hello", 4)
    assert subject.key(Generation(chat(), 4)) == subject.key(by_hand)


def test_a_failing_template_is_an_error_with_its_message(tmp_path):
    subject = with_template(tmp_path, "{{ raise_exception('Roles must alternate') }}")

    with pytest.raises(AuditError, match="Roles must alternate"):
        subject.check([Generation(chat(), 4)])


@pytest.fixture
def changes_unnoticed(monkeypatch):
    """Lets a fault slip past the earlier checks, to the loader's own."""
    monkeypatch.setattr(FileStamp, "require_unchanged", lambda self, side: None)


@pytest.mark.usefixtures("changes_unnoticed")
@pytest.mark.parametrize(("rows", "fault"), [(0, "is missing"), (8, r"has shape \(8, 64\)")])
def test_loading_stops_on_a_tensor_that_would_be_made_up(tmp_path, rows, fault):
    subject = backend(tiny.save(tmp_path))
    tensors = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    tensors[DOWN] = tensors[DOWN][:rows]
    kept = {name: tensor for name, tensor in tensors.items() if len(tensor)}
    safetensors.torch.save_file(kept, tmp_path / "model.safetensors")

    with pytest.raises(AuditError, match=f"the modified model.*{DOWN} {fault}"):
        ask_one(subject, CHOICE)


@pytest.mark.usefixtures("changes_unnoticed")
def test_pickled_weights_may_hold_tensors_only(tmp_path):
    subject = backend(tiny.save(tmp_path))
    (tmp_path / "model.safetensors").unlink()
    torch.save(tiny.model().state_dict() | {"extra": Path("a")}, tmp_path / "pytorch_model.bin")

    with pytest.raises(AuditError, match="more than tensors"):
        ask_one(subject, CHOICE)


def test_float16_overflow_stops_the_run_with_the_fix(tmp_path):
    weights = tiny.model()
    weights.model.norm.weight.data.fill_(60_000)
    subject = backend(tiny.save(tmp_path, weights), dtype="float16")

    for request in (CHOICE, Generation("Q", 2), Distribution("Q", (5,), tmp_path / "logits")):
        with pytest.raises(AuditError, match=r"non-finite.*the modified model.*--dtype bfloat16"):
            ask_one(subject, request)


@pytest.mark.parametrize("step", ["forward", "__init__"])
def test_running_out_of_memory_breaks_off_and_can_resume(folder, monkeypatch, step):
    def exhausted(*_, **__):
        raise torch.OutOfMemoryError("out of memory")

    subject = backend(folder)
    with monkeypatch.context() as patch:
        patch.setattr(LlamaForCausalLM, step, exhausted)
        with pytest.raises(RunBrokeOff, match=r"out of memory.*the modified model"):
            ask_one(subject, CHOICE)

    assert ask_one(subject, CHOICE).logprob < 0


def test_closing_frees_the_weights_and_no_random_state_is_touched(folder):
    subject, state = backend(folder), torch.get_rng_state()
    requests = [CHOICE, replace(CHOICE, replica=True), Generation("Q", 3, temperature=1.0)]
    first = ask(subject, requests)
    weights = weakref.ref(subject._model.lm_head.weight)

    subject.close()

    assert weights() is None
    assert not subject.loaded
    assert ask(subject, requests) == first
    assert first[1].logprob == pytest.approx(first[0].logprob, abs=1e-4)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_in_memory_answers_without_dropout_and_is_left_as_found(folder, parent):
    model = tiny.model(attention_dropout=0.9).train()
    model.lm_head.eval()
    modes = [module.training for module in model.modules()]
    subject = backend_of(checkpoint_in_memory(model, parent), parent)

    response = ask_one(subject, CHOICE)
    subject.close()

    assert response.logprob == pytest.approx(ask_one(backend(folder), CHOICE).logprob, abs=1e-5)
    assert [module.training for module in model.modules()] == modes


def test_a_model_in_memory_is_never_cast(parent):
    model = tiny.model().bfloat16()

    with pytest.raises(AuditError, match=r"runs in float32.*in memory in bfloat16"):
        backend_of(checkpoint_in_memory(model, parent), parent)
    assert model.dtype == torch.bfloat16


def test_a_multimodal_wrapper_answers_as_its_text_model_within_its_context(tmp_path):
    text = tiny.model("gemma3_text", head_dim=8, max_position_embeddings=32)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 28, "patch_size": 14}
    config = AutoConfig.for_model(
        "gemma3", text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    wrapper = AutoModelForImageTextToText.from_config(config)
    wrapper.model.language_model.load_state_dict(text.model.state_dict())
    folders = tiny.save(tmp_path / "wrapper", wrapper), tiny.save(tmp_path / "text", text)

    wrapped, bare = (ask_one(backend(path), Likelihood("?" * 50, " that")) for path in folders)

    assert wrapped.logprob == pytest.approx(bare.logprob, abs=1e-4)
    assert "prompt-cut" in wrapped.notes


def test_a_cpu_runs_in_float32_unless_told_otherwise(tmp_path):
    parent = open_checkpoint(str(tiny.save(tmp_path, tiny.model().bfloat16())), "parent")

    placement = place(Settings(device="cpu"), parent)

    assert (placement.device, placement.dtype) == ("cpu", "float32")
    assert describe(placement)["device"] == "cpu"
    assert place(Settings(device="cpu", dtype="float16"), parent).dtype == "float16"


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_an_absent_device_is_refused_with_those_present(parent, device):
    with pytest.raises(AuditError, match=f"no device '{device}'.*cpu"):
        place(Settings(device=device), parent)
