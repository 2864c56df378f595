"""Prompt log-probabilities in vLLM's layout, against stock lm-eval on the same tiny model."""

import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from audit.records import Likelihood, Message, RollingLikelihood
from tests import tiny
from tests.backends.server.fake import serve_like_vllm

PAIRS = [
    ("Question: What is it?\nAnswer:", " It is that."),
    ("Answer: ", "the thing"),
    ("Größe 日本", "語 é"),
]
ACROSS_A_TOKEN = ("What is th", "e answer to it")


def stock(model, tokenizer, pairs):
    harness = HFLM(pretrained=model, tokenizer=tokenizer, add_bos_token=None)
    instances = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    return harness.loglikelihood(instances, disable_tqdm=True)


@pytest.mark.parametrize("adds_bos", [False, True])
@pytest.mark.parametrize("tokenises", [False, True])
def test_likelihoods_are_lm_evals(fake, opened, adds_bos, tokenises):
    model, tokenizer = tiny.model(), tiny.tokenizer(adds_bos=adds_bos)
    serve_like_vllm(fake, model, tokenizer, tokenises=tokenises)
    ids = tokenizer("Sure, here", return_tensors="pt")["input_ids"]
    greedy = ("Sure, here", tokenizer.decode(model(ids).logits[0, -1].argmax()))
    pairs = [*PAIRS, greedy, *[ACROSS_A_TOKEN] * tokenises]

    responses = opened(fake.spec).answer([Likelihood(*pair) for pair in pairs], "")
    expected = stock(model, tokenizer, pairs)
    assert [one.logprob for one in responses] == pytest.approx([e[0] for e in expected], abs=1e-3)
    assert [one.is_greedy for one in responses] == [e[1] for e in expected]


def test_choices_follow_the_servers_template_with_no_second_start_token(fake, opened, tmp_path):
    model, tokenizer = tiny.model(), tiny.tokenizer(adds_bos=True)
    tokenizer.chat_template = "<s>" + tiny.TEMPLATE
    serve_like_vllm(fake, model, tokenizer, tokenises=True)
    requests = [Likelihood((Message("user", "What is it?"),), "the thing")]

    (expected,) = opened(tiny.save(tmp_path / "model", model, tokenizer)).answer(requests, "")
    (response,) = opened(fake.spec).answer(requests, "")
    assert response.logprob == pytest.approx(expected.logprob, abs=1e-3)


@pytest.mark.parametrize(
    "logprobs",
    [
        None,
        {"content": [{"token": "a", "logprob": -1}]},
        {"tokens": ["a"], "token_logprobs": [-1], "top_logprobs": [{"a": -1}]},
        {"tokens": list("abcdefghij"), "token_logprobs": [None] * 10, "top_logprobs": [None] * 10},
    ],
)
def test_an_echo_that_is_ignored_with_status_200_is_no_likelihood(fake, opened, logprobs):
    fake.routes["/v1/completions"] = lambda call: {
        "choices": [{"text": "a", "logprobs": logprobs}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 1},
    }
    assert "no log-probabilities" in opened(fake.spec).backend.lacks([Likelihood(*PAIRS[0])])


def test_what_needs_a_start_token_or_a_template_that_is_out_of_reach_is_declined(fake, opened):
    serve_like_vllm(fake, tiny.model(), tiny.tokenizer(), tokenises=False)
    lacks = opened(fake.spec).backend.lacks
    assert "no context" in lacks([Likelihood("", "a")])
    assert "whole text" in lacks([RollingLikelihood("a")])
    assert "chat template" in lacks([Likelihood((Message("user", "a"),), "b")])


@pytest.mark.parametrize("obeys", [True, False])
def test_sglangs_detokenised_text_counts_only_with_its_markers(fake, opened, obeys):
    tokenizer = tiny.tokenizer()
    serve_like_vllm(fake, tiny.model(), tokenizer, tokenises=True)
    request = Likelihood((Message("user", "What is it?"),), "It is that.")
    (expected,) = opened(fake.spec).answer([request], "")

    def detokenize(call):
        skip = call.body.get("skip_special_tokens", True) or not obeys
        return {"text": tokenizer.decode(call.body["tokens"], skip_special_tokens=skip)}

    fake.routes["/detokenize"] = detokenize
    server = opened(fake.spec)

    if obeys:
        assert server.answer([request], "")[0].logprob == pytest.approx(expected.logprob)
    else:
        assert "after its chat template" in server.backend.lacks([request])
