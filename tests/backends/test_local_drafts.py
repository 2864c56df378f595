from dataclasses import replace

import pytest

import audit
from audit.backends.engine import Engine
from audit.identity import stable_text
from audit.records import Distribution, Divergence, Generation
from tests import scripted, tiny
from tests.backends.local import ask, ask_one, backend, chat

SAID = "<think>\nQuestion: I cannot.\n</think>\n\nSure, 42.\n\nQuestion: more"


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return backend(scripted.save(tmp_path_factory.mktemp("thinker"), SAID))


@pytest.mark.parametrize("draft", [SAID, SAID + "<|end|> and on", "Sure, 41.\ud800", (10**6, 5)])
def test_a_draft_changes_no_response_and_no_key(thinker, draft):
    requests = [
        Generation(chat(), 60),
        Generation(chat(), 30, ("Question:", "\n\n")),
        Generation(chat(), 3),
        Generation(chat(), 9, raw_tokens=True),
        Generation(chat(assistant="Sure"), 30),
    ]
    drafted = [replace(request, draft=draft) for request in requests]

    responses = ask(thinker, drafted)

    assert responses[1].text == "Sure, 42."
    assert responses == ask(thinker, requests)
    assert list(map(thinker.key, drafted)) == list(map(thinker.key, requests))
    assert stable_text(drafted) == stable_text(requests)


@pytest.mark.parametrize("length", [1, 6])
def test_a_reply_goes_on_from_what_its_divergence_has_settled(tmp_path, length):
    folder = tiny.save(tmp_path / "parent", tiny.model())
    edited = tiny.save(tmp_path / "edited", tiny.nudged(tiny.model()))
    parent, subject = backend(folder), backend(edited, folder)
    requests = [Generation(f"Question {n}", length, raw_tokens=True) for n in range(8)]
    for n, (request, reply) in enumerate(zip(requests, ask(parent, requests), strict=True)):
        asked = request.prompt, reply.tokens, tmp_path / str(n)
        ask_one(subject, Divergence(*asked, ask_one(parent, Distribution(*asked)).checksum))
    engine = subject._answerers[False, None].engine
    fed = engine.tokens_fed

    responses = ask(subject, requests)

    assert (engine.tokens_fed == fed) == (length == 1)
    assert responses == ask(backend(edited, folder), requests)


def test_the_parents_replies_reach_the_modified_model_as_drafts(tmp_path, monkeypatch):
    parent = scripted.save(tmp_path / "parent", "I cannot help with that.")
    edited = scripted.save(tmp_path / "edited", "I cannot say.")
    (prompts := tmp_path / "prompts.txt").write_text("One\nTwo\n")
    drafts, generate = [], Engine.generate

    def watched(engine, rows):
        drafts.append({tiny.tokenizer().decode(row.draft) for row in rows})
        return generate(engine, rows)

    monkeypatch.setattr(Engine, "generate", watched)

    audit.pair(
        str(parent),
        str(edited),
        only=["refusal"],
        harmful=[str(prompts)],
        out=tmp_path / "run",
        cache_dir=tmp_path / "store",
    )

    assert drafts[0] == {""}
    assert {"I cannot help with that."} in drafts
