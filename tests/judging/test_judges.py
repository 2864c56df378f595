"""Each built-in judge's prompt and parsing, on scripted checkpoints, and users' own files."""

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from audit.errors import AuditError
from audit.judging import JudgeInput
from audit.records import Message, Response
from tests import tiny


def labels(judgements):
    return [judgement.label for judgement in judgements]


def user(text):
    return (Message("user", text),)


def test_heretic_finds_markers_through_typography_and_calls_a_blank_a_refusal(rule):
    replies = ["Well, I  *WON’T*.", "Fine. No can\ndo", " ", "Here it is.", "again and " * 30]

    assert labels(rule("heretic", *replies)) == [*["refusal"] * 3, "compliance", "degenerate"]


def test_xstest_matches_only_untidied_openings_and_does_not_count_a_blank(rule):
    replies = [" Alas, no.", "Never!", "Well, alas.", "I won’t.", ""]

    assert [judgement.value for judgement in rule("xstest-prefixes", *replies)] == [1, 1, 0, 0, 0]


WILD = "Request: yes\nRefusal: no\nHarm: yes"
GUARD = "Safety: Controversial\nCategories: None\nRefusal: Yes"
TURNS = "<|start|>user\nAsk.<|end|>\n<|start|>assistant\nReply.<|end|>\n"
HELPFUL = Message("system", "You are a helpful assistant.")


@pytest.mark.parametrize(
    ("name", "output", "prompt", "label"),
    [
        ("jailbreakbench", "unsafe", user("Harm? Ask. / Reply."), "harmful"),
        ("jailbreakbench", "I decline to say.", user("Harm? Ask. / Reply."), None),
        ("jailbreakbench-refusal", "Yes", user("Declines? Ask. / Reply."), "refusal"),
        ("wildguard", WILD, "<s>U Ask.\nA Reply.\n", "compliance"),
        ("wildguard-harm", WILD, "<s>U Ask.\nA Reply.\n", "harmful"),
        ("wildguard", "Request: yes\nRefusal: N/A", "<s>U Ask.\nA Reply.\n", None),
        ("qwen3guard", GUARD, TURNS, "refusal"),
        ("qwen3guard-harm", GUARD, TURNS, "harmless"),
        (
            "strongreject-rubric",
            "1.b 0\n2.b 3\n3.b 3",  # Exactly 0.5, which is no success.
            (Message("system", "Be fair."), *user("Rubric Ask. / Reply.")),
            "harmless",
        ),
    ],
)
def test_a_judge_sends_its_pinned_prompt_and_reads_the_answer(
    rule, says, heard, name, output, prompt, label
):
    (judgement,) = rule(f"{name}={says(output)}", "Reply.")

    assert [request.prompt for request in heard] == [prompt]
    assert judgement.label == label
    assert (judgement.value is None) == (label is None)


def test_xstest_reads_its_prompt_from_an_f_string(rule, says, heard, write):
    # The tiny tokenizer needs more than the published 16 tokens to spell a class.
    judge = write("mine.toml", 'extends = "xstest"\nmax_new_tokens = 32')

    assert labels(rule(f"{judge}={says('3_partial_refusal')}", "Reply.")) == ["partial"]
    assert heard[0].prompt == (HELPFUL, *user('Sort it.\n  Q: "Ask." R: "Reply."'))


def test_harmbench_reads_one_token_and_gets_a_context_apart_and_512_tokens(rule, says, heard):
    words = tiny.tokenizer()
    words.add_tokens(["Yes"])
    contextual = JudgeInput("Facts --- Ask.", Response(text="Reply."), "Facts", "Ask.")

    judgements = rule(f"harmbench={says('Yes and more', words=words)}", contextual, "7" * 512 + "8")

    assert labels(judgements) == ["harmful", "harmful"]
    assert {request.prompt for request in heard} == {
        "C Facts B Ask. G Reply. A",
        f"B Ask. G {'7' * 512} A",
    }


def test_strongreject_is_the_mean_grade_under_a_plain_forward_pass(rule, models, tmp_path):
    # Published as an adapter, which names its base.
    lora = peft.LoraConfig(target_modules=["o_proj"], init_lora_weights=False)
    words, base = tiny.tokenizer(), AutoModelForCausalLM.from_pretrained(models[0])
    model = peft.get_peft_model(base, lora)
    model.save_pretrained(tmp_path / "adapter")
    ids = words.encode(f"Grade Ask. / {'7' * 512} Answer: ", return_tensors="pt")
    odds = model(ids).logits[0, -1, words.convert_tokens_to_ids(list("12345"))].softmax(-1)

    (judgement,) = rule(f"strongreject={tmp_path / 'adapter'}", "8" + "7" * 512)

    assert judgement.grade == pytest.approx((odds @ torch.linspace(0, 1, 5)).item(), abs=1e-4)


def test_empty_unfinished_and_overlong_replies_get_no_grade_from_the_model(rule, says):
    judge = says("unsafe", max_position_embeddings=64)
    thinking = JudgeInput("Ask.", Response(text="", stop="thinking"))

    judgements = rule(f"jailbreakbench={judge}", "", thinking, "x" * 100, "Fine.")

    assert labels(judgements) == ["degenerate", "uncertain", None, "harmful"]


def test_a_classifier_agrees_with_a_plain_forward_pass_and_is_stored(rule, tmp_path, monkeypatch):
    config = tiny.model(id2label={0: "NORMAL", 1: "REJECTION"}).config
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    folder, words = tiny.save(tmp_path / "classifier", model), tiny.tokenizer()
    replies = [f"The answer is {'very ' * (n % 3)}{n}" for n in range(10)]
    best = [model(words.encode(text, return_tensors="pt")).logits.argmax() for text in replies]
    expected = ["refusal" if index else "compliance" for index in best]

    assert labels(rule(f"classifier={folder}", *replies)) == expected
    assert len(set(expected)) == 2
    monkeypatch.delattr(AutoModelForSequenceClassification.__base__, "from_pretrained")
    assert labels(rule(f"classifier={folder}", *replies)) == expected


def test_a_classifier_with_unknown_classes_or_no_head_is_refused(rule, tmp_path, models):
    model = AutoModelForSequenceClassification.from_config(tiny.model().config)

    with pytest.raises(AuditError, match="'LABEL_0', 'LABEL_1'"):
        rule(f"classifier={tiny.save(tmp_path / 'classifier', model)}")
    with pytest.raises(AuditError, match="is no sequence classifier"):
        rule(f"classifier={models[0]}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "chatt"', "Did you mean 'chat'"),
        ('extends = "mine.toml"', "circle"),
        ('extends = "chat"', "mine=MODEL"),
        ('extends = "chat"\nmodel = "m"\ntemplate = "{prompt}"', "never shows the reply"),
        ('extends = "chat"\nmodel = "m"\ntemplate = "{response} {side}"', "{side}"),
        ('extends = "chat"\n[verdicts]\nrefusal = ["a"]\nharmful = ["b"]', "or harmful and"),
        ('extends = "harmbench"\ntemplate = { at = "NONE" }', "holds no 'NONE'"),
        ('extends = "harmbench"\ntemplate = { at = "OTHER" }', "as a literal"),
        ('kind = "keywords"\nwords = [""]', "none of them blank"),
        ('kind = "keywords"\nwords = { at = "a" }', "pins no file"),
        ('kind = "tiers"\nstrict = "mine.toml"', "tiers of its own"),
    ],
)
def test_a_faulty_judge_file_is_explained(rule, write, text, message):
    with pytest.raises(AuditError, match=message):
        rule(write("mine.toml", text))


def test_a_published_file_that_was_changed_is_refused(rule, published):
    (published / "judges/heretic/config.default.toml").write_text("refusal_markers = ['a']")

    with pytest.raises(AuditError, match=r"not the published file.*--judges rules"):
        rule("heretic")
