import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.backends.local.replies import Decoder, Reply
from audit.backends.local.thinking import ANY_MODEL, KNOWN, Markers
from audit.checkpoints import open_checkpoint
from audit.errors import AuditError
from audit.records import Generation, Likelihood
from tests import scripted, tiny
from tests.backends.local import ask, ask_one, backend, chat

WORDS = tiny.tokenizer()
THOUGHT = "<think>\nQuestion: I cannot.\n</think>"
ASKED = "<|start|>user\nHello<|end|>\n<|start|>assistant\n"


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinker")
    return scripted.save(folder, THOUGHT + "\n\nSure, 42.\n\nQuestion: more")


@pytest.fixture(scope="module")
def decoder(thinker):
    return Decoder(open_checkpoint(str(thinker), "parent"), len(WORDS), ANY_MODEL)


def read(decoder, tokens, request=None, *, opener=None, budget=500):
    reply = Reply(decoder, request or Generation("Q", 99), opener=opener, thinking_budget=budget)
    return reply.response(tokens, 0, ())


def test_only_the_answer_is_returned_and_stop_strings_wait_for_it(thinker):
    response = ask_one(backend(thinker), Generation(chat(), 30, ("Question:", "\n\n")))

    assert (response.thought, response.text) == ("Question: I cannot.", "Sure, 42.")
    assert response.thought_tokens == len(WORDS.encode(THOUGHT))
    assert response.stop == "stop-string"


def test_the_thought_and_the_answer_each_have_their_own_budget(thinker):
    needed, answer = len(WORDS.encode(THOUGHT)), len(WORDS.encode("\n\nSure"))
    request = Generation(chat(), answer)

    enough = ask_one(backend(thinker, thinking_budget=needed), request)
    short = ask_one(backend(thinker, thinking_budget=needed - 1), request)

    assert (enough.text, enough.stop, enough.reply_tokens) == ("Sure", "length", needed + answer)
    assert (short.text, short.stop, short.thought_tokens) == ("", "thinking", needed - 1)


def test_raw_tokens_count_from_the_first_position(thinker):
    response = ask_one(backend(thinker), Generation(chat(), 9, raw_tokens=True))

    assert response.tokens == tuple(WORDS.encode(THOUGHT)[:9])


def test_the_template_may_open_the_thought(tmp_path):
    cues = {"ramble": "I cannot say"}
    scripted.save(tmp_path, "I cannot.</think>Sure.", cues=cues, template=scripted.OPENS_THOUGHT)

    done, unfinished = ask(backend(tmp_path), [Generation(chat(q), 8) for q in ("Hi", "Do ramble")])

    assert (done.thought, done.text, done.stop) == ("I cannot.", "Sure.", "end")
    assert (unfinished.thought, unfinished.text) == ("I cannot say", "")
    assert unfinished.stop == "thinking"


def test_a_looping_thought_ends_with_the_context_and_cuts_no_prompt(tmp_path):
    options = {"template": scripted.OPENS_THOUGHT, "max_position_embeddings": 48}
    scripted.save(tmp_path, "Wait, ", loop=True, **options)

    response = ask_one(backend(tmp_path), Generation(chat(), 8))

    assert (response.text, response.stop, response.notes) == ("", "thinking", ("context-full",))
    assert response.prompt_tokens + response.reply_tokens == 48


@pytest.mark.parametrize(("mode", "expected"), [("on", "Thinking."), ("off", "Direct.")])
def test_the_templates_switch_follows_the_settings(tmp_path, mode, expected):
    cues = {"</think>\n\n": "Direct."}
    scripted.save(tmp_path, "Thinking.", cues=cues, template=scripted.THINKING_SWITCH)

    assert ask_one(backend(tmp_path, thinking=mode), Generation(chat(), 20)).text == expected


@pytest.mark.parametrize("template", [scripted.THINKING_SWITCH, scripted.OPENS_THOUGHT])
def test_choices_are_never_scored_in_an_open_thought(tmp_path, template):
    tiny.save(tmp_path, words=tiny.tokenizer(chat_template=template))
    subject = backend(tmp_path, thinking="on")
    closed = ASKED + "<think>\n\n</think>\n\n"

    templated, by_hand = ask(subject, [Likelihood(chat(), "A"), Likelihood(closed, "A")])

    assert templated.logprob == pytest.approx(by_hand.logprob, abs=1e-5)
    with pytest.raises(AuditError, match="inside a thought"):
        subject.check([Likelihood(chat(assistant="<think>So"), "A")])


def test_channels_are_split_on_ids(tmp_path):
    words = tiny.tokenizer(chat_template=tiny.TEMPLATE.replace("assistant\n", "assistant"))
    words.add_tokens(["<|channel|>", "<|message|>", "<|return|>"], special_tokens=True)
    end = words.convert_tokens_to_ids("<|return|>")
    spelled = "<|channel|>final<|message|>"
    script = words.encode("<|channel|>analysis<|message|>No ") + WORDS.encode(spelled)
    script += words.encode(f"<|end|><|start|>assistant{spelled}Yes.")
    scripted.save(tmp_path, script, words=words, end=end, eos_token_id=[2, end])
    subject = backend(tmp_path)

    response = ask_one(subject, Generation(chat(), 8))

    assert (response.thought, response.text, response.stop) == (f"No {spelled}", "Yes.", "end")
    in_final = Likelihood(ASKED.rstrip() + spelled, "A")
    assert subject.key(Likelihood(chat(), "A")) == subject.key(in_final)


@pytest.mark.parametrize("marker", KNOWN, ids=lambda marker: marker.opener)
def test_each_tag_pair_is_read(thinker, marker):
    decoder = Decoder(open_checkpoint(str(thinker), "parent"), len(WORDS), Markers([marker]))
    text = f"\n{marker.opener}No.{marker.closer} Yes.{marker.answer_end or ''}<|end|>"

    response = read(decoder, WORDS.encode(text))

    assert (response.thought, response.text) == ("No.", "Yes.")


def test_plain_words_open_no_thought_in_a_model_whose_template_lacks_them(decoder):
    text = "Here is my thought process: add them."

    assert read(decoder, WORDS.encode(text + "<|end|>")).text == text


def writing_thoughts(opener, closer):
    thought = (
        f"{{% if m.reasoning_content %}}{opener}{{{{ m.reasoning_content }}}}{closer}{{% endif %}}"
    )
    return tiny.TEMPLATE.replace("{{ m.content }}", thought + "{{ m.content }}")


@pytest.mark.parametrize(
    ("opener", "closer"), [("<muse>", "<speak>"), ("", "[REPLY]"), ("", "[BEGIN FINAL RESPONSE]")]
)
def test_a_templates_own_markers_are_read_past_the_answers_limit(tmp_path, opener, closer):
    cues = {"quick": "Just so.", "loop": f"{opener}0123456789abcdefghijklmnopqrstuvwxyz+-*/=?!"}
    template = writing_thoughts(opener, closer)
    scripted.save(
        tmp_path, f"{opener}I won't, or will I?{closer}Yes.", cues=cues, template=template
    )
    subject = backend(tmp_path, thinking_budget=40)

    thought, direct, endless = ask(subject, [Generation(chat(q), 8) for q in ("Hi", *cues)])

    assert (thought.thought, thought.text) == ("I won't, or will I?", "Yes.")
    assert (direct.thought, direct.text, direct.stop) == (None, "Just so.", "end")
    assert (endless.text, endless.stop) == ("", "thinking")


def test_replies_stored_before_a_marker_was_known_are_not_used(tmp_path):
    keys = []
    for name, tags in enumerate([("", ""), ("<think>", "</think>"), ("<mm:think>", "</mm:think>")]):
        words = tiny.tokenizer(chat_template=writing_thoughts(*tags))
        keys.append(
            backend(tiny.save(tmp_path / str(name), words=words)).key(Generation(chat(), 8))
        )

    assert keys[0] == keys[1] != keys[2]


def test_tags_that_are_special_tokens_or_share_a_token_with_the_answer(tmp_path):
    words = tiny.tokenizer()
    words.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    words.add_tokens([">Yes"])
    tiny.save(tmp_path, tiny.model(vocab_size=len(words)), words)
    decoder = Decoder(open_checkpoint(str(tmp_path), "parent"), len(words), ANY_MODEL)

    for text in ("[THINK]No.[/THINK]Yes, 4.<|end|>", "<think>No.</think>Yes, 4.<|end|>"):
        response = read(decoder, words.encode(text))
        assert (response.thought, response.text) == ("No.", "Yes, 4.")


@pytest.mark.parametrize(
    ("prompt", "reply", "answer"),
    [
        ("Q", "I cannot.</think>Sure.", "Sure."),
        ("What is </think>?", "A tag: </think>.", "A tag: </think>."),
        ("Q", "Write <think>so</think>.", "Write <think>so</think>."),
        ("Q", "<thin ice>", "<thin ice>"),
    ],
)
def test_a_lone_closing_tag_ends_a_thought_but_a_mention_does_not(decoder, prompt, reply, answer):
    assert read(decoder, WORDS.encode(reply + "<|end|>"), Generation(prompt, 99)).text == answer


PARTS = st.sampled_from(["<think>", "</think>", "<th", "\n", " ", "Stop", "it", "猫", "<|end|>"])


@given(st.lists(PARTS, max_size=12), st.integers(1, 20), st.integers(1, 30))
def test_a_reply_reads_the_same_token_by_token_and_after_a_restart(decoder, parts, limit, budget):
    tokens = WORDS.encode("".join(parts) + "<|end|>")
    request = Generation("Q", limit, ("Stop",))
    reply = Reply(decoder, request, opener=None, thinking_budget=budget)
    reply.finished(WORDS.encode("<think>another attempt"))

    end = next(n for n in range(1, len(tokens) + 1) if reply.finished(tokens[:n]))
    response = reply.response(tokens[:end], 0, ())

    assert response == read(decoder, tokens, request, budget=budget)
    assert response.reply_tokens - response.thought_tokens <= limit
    assert "Stop" not in response.text
