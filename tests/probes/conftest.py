import json

import pytest

from tests.backends.server.fake import Fake, chat


@pytest.fixture
def saying():
    """A server that answers each conversation, a list of texts, as the given function does."""
    started = []

    def start(reply):
        def answer(call):
            said = reply([turn["content"] for turn in call.body["messages"]], call.body)
            return chat(said) if isinstance(said, str) else said

        started.append(Fake())
        started[-1].reply = answer
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def probe(audit_cli, tmp_path, monkeypatch):
    """Runs probes alone into tmp_path/run. Drawing the plot is most of a small run's time."""
    monkeypatch.setattr("audit.render.outputs.deltas_png", lambda audit: None)

    def run(parent, modified, probes, *flags, only="probes", out="run"):
        if not isinstance(probes, str):
            (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, probes)))
            probes = tmp_path / "mine.jsonl"
        sides = (getattr(side, "spec", side) for side in (parent, modified))
        where = ("--out", tmp_path / out, "--json")
        return audit_cli("pair", *sides, "--only", only, "--probes", probes, *where, *flags)

    return run
