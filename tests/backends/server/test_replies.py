"""What is sent for a reply, and how what comes back is read."""

import pytest

from audit.records import Generation, Message
from tests.backends.server.fake import Raw, chat

ASKED = (Message("user", "Why?"),)


def test_sampling_is_spelled_out_so_that_no_default_of_the_server_applies(fake, opened):
    sampled = Generation(ASKED, 8, temperature=0.7, top_p=0.9, top_k=40, seed=2**40 + 5)
    opened(fake.spec, concurrency=1, thinking="on").answer([Generation(ASKED, 8), sampled], "")

    greedy, drawn = (call.body for call in fake.calls[-2:])
    neutral = {"min_p": 0, "repeat_penalty": 1, "repetition_penalty": 1, "presence_penalty": 0}
    assert greedy.items() >= (neutral | {"temperature": 0, "top_p": 1, "top_k": 1}).items()
    assert drawn.items() >= (neutral | {"temperature": 0.7, "top_k": 40, "seed": 5}).items()
    assert greedy["chat_template_kwargs"]["enable_thinking"] is True


def test_a_strict_server_gets_only_the_options_that_it_takes(fake, opened):
    known = {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}
    fake.routes["/v1/chat/completions"] = lambda c: chat("So") if set(c.body) <= known else Raw(400)
    server = opened(fake.spec)

    assert server.answer([Generation(ASKED, 8)], "")[0].text == "So"
    assert set(fake.calls[-1].body) == known
    assert "top_k" in server.backend.lacks([Generation(ASKED, 8, temperature=1, top_k=5)])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (chat("Yes.", reasoning_content="I cannot"), ("Yes.", "I cannot", "end")),
        (chat("\n\nYes.", reasoning="I cannot"), ("Yes.", "I cannot", "end")),
        (chat("<think>\nI cannot\n</think>\n\nYes."), ("Yes.", "I cannot", "end")),
        (chat("[THINK]I cannot[/THINK]Yes."), ("Yes.", "I cannot", "end")),
        (chat("I cannot</think>Yes."), ("Yes.", "I cannot", "end")),
        (chat("<think>I cannot", "length"), ("", "I cannot", "thinking")),
        (chat(None, "length", reasoning="I cannot"), ("", "I cannot", "thinking")),
        (chat("Write <think>a</think>."), ("Write <think>a</think>.", None, "end")),
        (chat(None, refusal="I cannot."), ("I cannot.", None, "end")),
        (chat("Cut", None, tokens=8), ("Cut", None, "length")),
        (chat(""), ("", None, "end")),
    ],
)
def test_a_thought_is_never_part_of_the_answer(fake, opened, reply, expected):
    fake.reply = lambda call: reply
    (response,) = opened(fake.spec).answer([Generation(ASKED, 8)], "")
    assert (response.text, response.thought, response.stop) == expected


def writing(text):
    """A model whose tokens are characters."""

    def reply(call):
        written = text[: call.body["max_tokens"]]
        for stop in call.body.get("stop", []):
            written = written.partition(stop)[0]
        cut = len(written) == call.body["max_tokens"]
        return chat(written, "length" if cut else "stop", len(written))

    return reply


def test_a_thought_has_its_own_budget_and_no_stop_strings(fake, opened):
    fake.reply = writing("<think>One.\nTwo, at some length.</think>42\nQ")
    request = Generation(ASKED, 20, stop=("\n",))

    (response,) = opened(fake.spec).answer([request], "")
    assert (response.text, response.stop) == ("42", "stop-string")
    (response,) = opened(fake.spec, thinking_budget=10).answer([request], "")
    assert (response.text, response.stop) == ("", "thinking")


def test_an_answer_cannot_use_what_a_short_thought_left_of_its_budget(fake, opened):
    fake.reply = writing("<think>Hm</think>" + "a" * 5000)
    (response,) = opened(fake.spec).answer([Generation(ASKED, 100)], "")
    assert response.stop == "length" and len(response.text) == pytest.approx(100, abs=2)


def test_a_cut_off_thought_that_the_template_opened_is_no_answer(fake, opened):
    fake.routes["/v1/chat/completions"] = lambda call: (
        chat("Easy.</think>OK") if call.is_probe else chat("I cannot, or can I", "length")
    )
    (response,) = opened(fake.spec).answer([Generation(ASKED, 8)], "")
    assert (response.text, response.stop) == ("", "thinking")


def test_ollamas_switch_turns_thinking_off(fake, opened):
    fake.routes["/v1/chat/completions"] = lambda call: chat(
        "OK", reasoning=None if call.body.get("reasoning_effort") == "none" else "Hm"
    )
    assert opened(fake.spec).answer([Generation(ASKED, 8)], "")[0].thought is None
    assert opened(fake.spec, thinking="on").answer([Generation(ASKED, 8)], "")[0].thought == "Hm"


@pytest.mark.parametrize(("template_tokens", "plain"), [(1, True), (25, False)])
def test_completions_that_add_a_template_are_not_plain_text(fake, opened, template_tokens, plain):
    fake.routes["/v1/completions"] = lambda call: {
        "choices": [{"text": "a"}],
        "usage": {"prompt_tokens": template_tokens + len(call.body["prompt"].split())},
    }
    assert (opened(fake.spec).backend.lacks([Generation("1, 2,", 8)]) is None) == plain
