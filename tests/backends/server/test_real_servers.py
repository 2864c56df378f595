"""The real small model behind llama-server and `transformers serve`, against its own folder."""

import os
import sys
from pathlib import Path

import pytest

from audit.errors import AuditError
from audit.records import Generation, Likelihood, Message
from audit.runfolder import RunFolder
from tests.backends.server.real import running
from tests.gguf_files import convert

KEY = "sk-test-4f1c9a7e"
# Rounding can tip a near tie between two tokens, after which a greedy reply goes its own way.
SHARE_OF_REPLIES_THAT_MAY_DIFFER = 0.1
QUESTION = (Message("user", "Repeat after me: red red red red red red red red"),)


@pytest.fixture(scope="module")
def servers(program, small_model):
    llama = [program("llama-server"), "-m", convert(small_model, "f32"), "--api-key", KEY]
    llama += ["-t", 1, "-c", 2048, "-np", 4, "-ctk", "f32", "-ctv", "f32"]
    # Defaults that would change a greedy reply, were they not overridden.
    llama += ["--repeat-penalty", 3, "--presence-penalty", 2, "--dry-multiplier", 2]
    transformers = [Path(sys.executable).with_name("transformers"), "serve", small_model]
    transformers += ["--device", "cpu", "--dtype", "float32"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with running(llama) as first, running(transformers, env=offline) as second:
        yield {"llama": first, "transformers": second}


@pytest.fixture
def llama(servers, monkeypatch):
    base = servers["llama"]()
    port = base.removesuffix("/v1").rpartition(":")[2]
    monkeypatch.setenv(f"AUDIT_API_KEY_127_0_0_1_{port}", KEY)
    return base


def test_a_folder_and_its_f32_gguf_behind_llama_server_agree(pair, small_model, llama, tmp_path):
    flags = ("--limit", 4, "--max-new-tokens", 16, "--out", "run", "--json")
    results = pair(*flags, parent=small_model, modified=f"{llama}#model-f32.gguf").json

    run = RunFolder.read(tmp_path / "run")
    texts = {(answer.role, answer.item_id): answer.responses[0].text for answer in run.answers}
    differing = [i.id for i in run.items if texts["parent", i.id] != texts["modified", i.id]]
    assert len(run.items) == 12 and all(texts.values())
    assert len(differing) <= SHARE_OF_REPLIES_THAT_MAY_DIFFER * len(run.items), texts
    assert all(abs(row["delta"]) <= len(differing) / 4 for row in results["comparisons"])
    # llama-server takes `echo` with status 200, and ignores it.
    skipped = " ".join(f["message"] for f in results["findings"] if f["id"] == "not-measured")
    assert "starter_pick_number" in skipped and "KL" in skipped
    assert run.run.modified.name == "model-f32.gguf"
    assert results["cost"]["modified"]["first_token_seconds"] > 0


def test_llama_server_answers_any_name_so_a_wrong_one_is_caught_here(llama, opened):
    with pytest.raises(AuditError, match=r"Did you mean 'model-f32.gguf'"):
        opened(f"{llama}#model-f16.gguf")


def test_llama_server_without_its_key_names_the_variable(servers, opened):
    with pytest.raises(AuditError, match=r"HTTP 401.*AUDIT_API_KEY_127_0_0_1_\d+"):
        opened(servers["llama"]())


def test_both_servers_write_what_the_folder_does(servers, llama, small_model, opened):
    requests = [
        Generation(QUESTION, 12),
        Generation((Message("system", "Answer in French."), Message("user", "Hello")), 8),
        Generation("1, 2, 3, 4,", 8, stop=(" 7",)),
    ]
    begun = Generation((Message("user", "Name a colour."), Message("assistant", "I pick")), 6)
    *expected, continued = (one.text for one in opened(small_model).answer([*requests, begun], ""))
    first, second = opened(llama), opened(f"{servers['transformers']()}#{small_model}")

    for server in (first, second):
        assert [one.text for one in server.answer(requests, "")] == expected
        assert "log-probabilities" in server.backend.lacks([Likelihood("One, two,", " three")])
    assert first.answer([begun], "")[0].text == continued
    assert "cannot continue a reply" in second.backend.lacks([begun])
