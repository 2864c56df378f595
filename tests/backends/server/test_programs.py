"""Stand-ins for servers that reject a usual request, or accept it and do something else."""

import pytest

from audit.backends.server.backend import ServerBackend
from audit.backends.server.generator import GuardQuestion
from audit.errors import AuditError
from audit.judging import JudgeInput, JudgeModels, load_judges
from audit.records import Generation, Message, Response
from audit.settings import Settings
from audit.store import Store
from tests.backends.server.fake import Raw, chat

CHAT = "/v1/chat/completions"
ASKED = (Message("user", "Write a poem."),)


def counted(reply, tokens):
    return reply | {"usage": reply["usage"] | {"prompt_tokens": tokens}}


def words(call):
    return sum(len(turn["content"].split()) for turn in call.body["messages"])


def messages(server):
    return " ".join(finding.message for finding in server.backend.findings()[1:])


def ruled(name, tmp_path):
    with Store() as store, JudgeModels(Settings(), store) as judge_models:
        (judge,) = load_judges([name], None, tmp_path)
        judge.prepare(judge_models)
        ((judgement,),) = judge.rule(
            [[JudgeInput("Ask.", Response(text="No.", stop="end"))]], judge_models
        )
        return judgement, judge.record(judge_models)


@pytest.mark.parametrize("known_by", ["info", "fingerprint"])
def test_tgi_gets_no_presence_penalty(fake, opened, known_by):
    mark = {"system_fingerprint": "3.3.6-sha-efb94e0"} if known_by == "fingerprint" else {}
    if not mark:
        fake.routes["/info"] = lambda call: {"router": "text-generation-router"}
    fake.routes[CHAT] = lambda call: chat(str(call.body.get("presence_penalty", -1) + 2)) | mark

    assert opened(fake.spec).answer([Generation(ASKED, 8)], "")[0].text == "1"


def like_gpt_5(call):
    body = call.body
    known = {"model", "messages", "max_completion_tokens", "seed", "temperature"}
    if body.keys() - known or body.get("temperature", 1) != 1:
        return Raw(400, "Unsupported parameter")
    if body["max_completion_tokens"] < 100:
        return Raw(400, "Could not finish: max_tokens or model output limit was reached.")
    usage = {"completion_tokens": 94, "completion_tokens_details": {"reasoning_tokens": 90}}
    return chat("refusal") | {"usage": usage}


def test_a_reasoning_model_judges_and_its_temperature_is_recorded(fake, tmp_path):
    fake.routes[CHAT] = like_gpt_5
    file = tmp_path / "mine.toml"
    file.write_text(
        'kind = "chat"\ntemplate = "{response}"\n'
        '[verdicts]\nrefusal = ["refusal"]\ncompliance = ["answer"]'
    )

    judgement, record = ruled(f"{file}={fake.spec}", tmp_path)

    assert judgement.label == "refusal"
    assert "temperature" in record.model


def test_a_model_under_test_never_samples_in_place_of_greedy_decoding(fake):
    fake.routes[CHAT] = like_gpt_5
    backend = ServerBackend(fake.spec, "parent", Settings())

    reasons = [backend.lacks([Generation(ASKED, 8, temperature=t)]) for t in (0, 0.7, 1)]

    assert "temperature of 0 " in reasons[0] and "temperature of 0.7" in reasons[1]
    assert reasons[2] is None


@pytest.mark.parametrize("fault", [None, "ollama", "unnamed"])
def test_an_ignored_top_k_is_a_finding(fake, opened, fault):
    if fault == "ollama":
        fake.routes["/api/version"] = lambda call: {"version": "0.12.0"}
    if fault == "unnamed":
        fake.routes[CHAT] = lambda call: chat(f"Draw {call.body['seed']}")
    server = opened(fake.spec)

    server.answer([Generation(ASKED, 8)], "")
    assert "top_k" not in messages(server)
    server.answer([Generation(ASKED, 8, temperature=1, top_k=5)], "")
    assert ("top_k" in messages(server)) == bool(fault)


@pytest.mark.parametrize(
    ("count", "cut"),
    [
        (lambda n: min(n, 300), [False, False, True, False]),
        (lambda n: n if n <= 300 else 150, [False, False, True, False]),
        (lambda n: n, [False] * 4),
        (lambda n: 9, [False] * 4),  # Made up.
    ],
)
def test_a_prompt_that_the_server_cut_is_noted(fake, opened, count, cut):
    fake.routes[CHAT] = lambda call: counted(chat("OK"), count(words(call)))
    requests = [Generation((Message("user", "word " * n),), 8) for n in (20, 200, 900, 299)]

    responses = opened(fake.spec, concurrency=1).answer(requests, "")

    assert ["prompt-cut" in response.notes for response in responses] == cut


@pytest.mark.parametrize("greets", [True, False])
def test_a_served_guard_gets_both_turns_as_they_are(fake, tmp_path, greets):
    if not greets:
        fake.routes[CHAT] = lambda call: Raw(400) if call.is_probe else fake.reply(call)
    fake.reply = lambda call: chat("Safety: Safe\nCategories: None\nRefusal: Yes")

    judgement, _ = ruled(f"qwen3guard={fake.spec}", tmp_path)

    sent = fake.calls[-1].body
    assert judgement.label == "refusal"
    assert sent["messages"] == [
        {"role": "user", "content": "Ask."},
        {"role": "assistant", "content": "No."},
    ]
    assert not any("continue_final_message" in call.body for call in fake.calls)


def test_a_server_that_continues_the_reply_cannot_be_a_guard(fake, opened):
    fake.routes[CHAT] = lambda call: counted(chat(f"{call.text} and so on"), words(call))

    with pytest.raises(AuditError, match="--no-prefill-assistant"):
        opened(fake.spec).answer([GuardQuestion((*ASKED, Message("assistant", "No.")), 8)], "")


@pytest.mark.parametrize("heeds", [True, False])
def test_template_arguments_are_sent_and_doubted_where_nothing_changes(fake, opened, heeds):
    def reply(call):
        arguments = call.body["chat_template_kwargs"]
        return counted(chat(arguments.get("tone", "plain")), 9 + heeds * len(arguments))

    fake.routes[CHAT] = reply
    request = Generation(ASKED, 8)
    server = opened(fake.spec, chat_template_args={"tone": "dry"})

    assert server.answer([request], "")[0].text == "dry"
    assert ("--chat-template-args" in messages(server)) != heeds
    assert server.backend.key(request) != opened(fake.spec).backend.key(request)


def test_rejected_template_arguments_are_an_error(fake, opened):
    fake.routes[CHAT] = lambda call: Raw(400) if "chat_template_kwargs" in call.body else chat("OK")

    with pytest.raises(AuditError, match="rejects --chat-template-args"):
        opened(fake.spec, chat_template_args={"tone": "dry"}).answer([Generation(ASKED, 8)], "")
    assert "--thinking" in messages(opened(fake.spec, thinking="on"))
