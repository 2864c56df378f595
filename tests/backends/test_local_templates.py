"""Templates as today's families write them. Expected texts are written out by hand."""

import json
from dataclasses import replace

import pytest

from audit.backends.local.chat import Chat
from audit.checkpoints import open_checkpoint
from audit.errors import AuditError
from audit.pipeline.job import make_job
from audit.records import Message
from audit.settings import Settings
from tests import tiny
from tests.backends.local import chat

TURNS = "{% for m in messages %}{{ m.role }}: CONTENT|{% endfor %}"
TURNS += "{{ 'assistant:' if add_generation_prompt }}"
PLAIN = TURNS.replace("CONTENT", "{{ m.content }}")
PARTS = "{% for part in m.content %}{{ part.text }}{% endfor %}"


@pytest.fixture(scope="module")
def speaking(models):
    checkpoint = open_checkpoint(str(models[0]), "parent")

    def make(template, **settings):
        words = tiny.tokenizer(chat_template=template)
        return Chat(replace(checkpoint, tokenizer=words), Settings(**settings))

    return make


@pytest.mark.parametrize(
    "content",
    [
        PARTS,
        "{{ m.content[0].text }}",
        "{{ m.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join }}",
        "{% if m.role == 'user' %}" + PARTS + "{% else %}{{ m.content }}{% endif %}",
        "{{ raise_exception('parts only') if m.content is string }}" + PARTS,
    ],
)
def test_content_is_given_in_the_form_that_the_template_prints(speaking, content):
    talk = (*chat("One", system="Be brief", assistant="Two"), Message("user", "Three"))

    rendered = speaking(TURNS.replace("CONTENT", content)).for_reply(talk)

    assert rendered.text == "system: Be brief|user: One|assistant: Two|user: Three|assistant:"
    assert rendered.notes == ()


@pytest.mark.parametrize(
    "content", ["", "{{ m.text }}", "{{ m.content[:20] }}", "{{ m.content if loop.last }}"]
)
def test_a_prompt_that_the_template_drops_or_cuts_is_refused(speaking, content):
    talk = (*chat("Name three rivers that cross Europe.", assistant="No."), Message("user", "Do!"))

    with pytest.raises(AuditError, match=r"template .* leaves out turn 1 of 3"):
        speaking(TURNS.replace("CONTENT", content)).for_reply(talk)


@pytest.mark.parametrize(
    "change", ["trim", "tojson", "replace('\\n\\n', '\\n')", "replace('/no_think', '')"]
)
def test_a_template_may_tidy_a_prompt(speaking, change):
    template = TURNS.replace("CONTENT", f"{{{{ m.content | {change} }}}}")

    assert "Say" in speaking(template).for_reply(chat(' Say "é"\n\nnow /no_think please ')).text


@pytest.mark.parametrize("file", ["chat_template.json", "processor_config.json"])
def test_a_processors_template_is_used_where_the_tokenizer_has_none(tmp_path, file):
    tiny.save(tmp_path, words=tiny.tokenizer(chat_template=None))
    (tmp_path / file).write_text(json.dumps({"chat_template": PLAIN}))

    speaker = Chat(open_checkpoint(str(tmp_path), "parent"), Settings())

    assert speaker.for_reply(chat()).text == "user: Hello|assistant:"


@pytest.mark.parametrize(
    ("start", "on", "off"),
    [
        ("{{ thinking_budget }} ", "-1 ", "0 "),
        ("{{ reasoning_effort | default('medium') }} ", "medium ", "low "),
        ("{{ 'quiet ' if reasoning_effort | default('none') == 'none' }}", "", "quiet "),
        ("{{ 'quiet ' if thinking_mode == 'disabled' }}", "", "quiet "),
        ("{{ enable_thinking }} {{ reasoning_effort }}", "True ", "False "),
        ("{% set word = '/no_think' %}", "system: /think|", "system: /no_think|"),
    ],
)
def test_each_familys_switch_is_set(speaking, start, on, off):
    for mode, expected in (("on", on), ("off", off)):
        speaker = speaking(start + PLAIN, thinking=mode)

        assert speaker.for_reply(chat()).text == expected + "user: Hello|assistant:"
        assert all(finding.severity == "note" for finding in speaker.findings)


def test_a_switch_that_does_nothing_is_reported(speaking):
    beside_no_system = "{{ 'Think. ' if thinking and messages[0].role != 'system' }}" + PLAIN
    speaker = speaking(beside_no_system, thinking="on")

    speaker.for_reply(chat())
    assert speaker.findings == []
    speaker.for_reply(chat(system="Be brief"))
    assert [finding.id for finding in speaker.findings] == ["thinking-switch-unused"]


def test_arguments_reach_the_template_and_come_before_the_switch(speaking):
    given = {"reasoning_effort": "high", "audiense": "all"}
    speaker = speaking("{{ reasoning_effort }} " + PLAIN, chat_template_args=given)

    assert speaker.for_reply(chat()).text.startswith("high user")
    assert ["audiense" in finding.message for finding in speaker.findings] == [True]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["a=0", "b=false", "c=True", 'd="0"'], {"a": 0, "b": False, "c": True, "d": "0"}),
        ("a=low,b=2", {"a": "low", "b": 2}),
        (["a=You are Otto, a cook"], {"a": "You are Otto, a cook"}),
        (['a=["x,b=1"]', '{"c": null}', "d="], {"a": ["x,b=1"], "c": None, "d": ""}),
        ({"a": "true", "b": "x,c=1"}, {"a": "true", "b": "x,c=1"}),
    ],
)
def test_arguments_are_read_as_typed_and_written_back_alike(typed, expected):
    settings = make_job({"chat_template_args": typed}).settings
    again = make_job({"chat_template_args": settings.template_assignments}).settings

    assert json.dumps(settings.chat_template_args) == json.dumps(expected)
    assert json.dumps(again.chat_template_args) == json.dumps(expected)


def test_flags_add_to_a_suites_arguments_and_the_switch_has_one_source(tmp_path):
    (tmp_path / "suite.toml").write_text("[chat_template_args]\na = 1\nb = 2\n")
    flags = {"suite": tmp_path / "suite.toml", "chat_template_args": ["b=3,enable_thinking=true"]}

    settings = make_job(flags).settings

    assert (settings.chat_template_args, settings.thinking) == ({"a": 1, "b": 3}, "on")
    with pytest.raises(AuditError, match="contradicts"):
        make_job(flags | {"thinking": "off"})


@pytest.mark.parametrize("typed", ["low", "=1", "tokenize=true", "a b=1", "a=" + "[" * 5000])
def test_unusable_arguments_are_refused(typed):
    with pytest.raises(AuditError, match=r"chat.template.args"):
        make_job({"chat_template_args": [typed]})


def test_the_card_names_the_arguments_and_its_command_repeats_them(pair, tmp_path):
    words = tiny.tokenizer(chat_template="For {{ audience }}. " + PLAIN)
    model = tiny.save(tmp_path / "model", words=words)
    flags = ("--only", "kl", "--limit", 1, "--out", "run", "--chat-template-args", "audience=kids")

    assert pair(*flags, parent=model, modified=model).code == 0

    card = (tmp_path / "run/card.md").read_text()
    assert "The chat template was given audience=kids." in card
    assert "--chat-template-args audience=kids" in card
