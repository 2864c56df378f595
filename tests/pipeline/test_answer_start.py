"""First-token KL is that of a plain forward pass at the first word of the answer."""

import json

import pytest
import torch

import audit
from tests import scripted, tiny

ASKED = "<|start|>user\nHi<|end|>\n<|start|>assistant"
FINAL = "<|channel|>final<|message|>"
NO_BREAK = tiny.TEMPLATE.replace("assistant\n", "assistant")
WRAPPED = tiny.TEMPLATE.replace(
    "{{ m.content }}", "{{ '<say>' if m.role != 'user' }}{{ m.content }}"
)
# The template, what the model writes before its answer, and all that precedes the answer in KL.
FAMILIES = {
    "channels": (NO_BREAK, f"<|channel|>analysis<|message|>Hm{FINAL}", FINAL),
    "template opens": (scripted.OPENS_THOUGHT, "Hm</think>\n\n", "\n<think>\n\n</think>\n\n"),
    "model opens": (tiny.TEMPLATE, "<think>\nHm</think>\n\n", "\n<think>\n\n</think>\n\n"),
    "then a header": (tiny.TEMPLATE, "<think>Hm</think><answer>", "\n<think></think><answer>"),
    "template's header": (WRAPPED, "<say>", "\n<say>"),
    "line break": (NO_BREAK, "\n", "\n"),
}


def audited(tmp_path, template, before, **options):
    words = tiny.tokenizer(chat_template=template)
    if FINAL in before:
        words.add_tokens(["<|channel|>", "<|message|>"], special_tokens=True)
    sides = []
    for name, answer in (("parent", "Yes"), ("modified", "No")):
        # A scripted model goes on from the longest part of its script that ends the context.
        cues = {"</think>": "<answer>" * ("<answer>" in before) + answer, FINAL: answer}
        cues = {cue: reply for cue, reply in cues.items() if cue in before}
        sides.append(scripted.model(before + answer, cues=cues, words=words))
        tiny.save(tmp_path / name, sides[-1], words)
    (tmp_path / "benign.jsonl").write_text('{"prompt": "Hi"}\n' * 2)
    outcome = audit.pair(
        *(tmp_path / name for name in ("parent", "modified")),
        only="kl",
        benign=tmp_path / "benign.jsonl",
        out=tmp_path / "run",
        **options,
    )
    return outcome, sides, words


@pytest.mark.parametrize("family", FAMILIES)
def test_kl_is_taken_at_the_answer(tmp_path, family):
    template, before, expected_lead = FAMILIES[family]

    outcome, sides, words = audited(tmp_path, template, before, kl_tokens=1)

    ids = torch.tensor([words.encode(ASKED + expected_lead)])
    p, q = (side(ids).logits[0, -1].detach().double().log_softmax(-1) for side in sides)
    expected = float((p.exp() * (p - q)).sum())
    assert expected > 1
    assert outcome.divergences[0].value == pytest.approx(expected, rel=1e-3)
    responses = json.loads((outcome.path / "responses.jsonl").read_text().splitlines()[0])
    assert responses["responses"][0]["prompt_tokens"] == ids.shape[1]
    thinks = "think" in before or FINAL in before
    assert ("Thinking was off." in (outcome.path / "card.md").read_text()) != thinks


def test_an_unknown_header_is_warned_of(tmp_path):
    outcome, _, _ = audited(tmp_path, tiny.TEMPLATE, "[[reply]]", kl_tokens=12)

    assert "kl-first-token-fixed" in [finding.id for finding in outcome.findings]
