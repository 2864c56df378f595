"""A new measure is one module and one row, and a new backend one module and one entry."""

import pytest

import audit
from audit import families
from audit.backends import registry
from audit.backends.base import Backend
from audit.files import digest
from audit.identity import stable_text
from audit.measures.base import Measure
from audit.records import Generation, Item, Message, Response, Score, Subject
from audit.runfolder.manifest import Metric, Source


class Brevity(Measure):
    title = "brevity"

    def __init__(self):
        asked = [(Message("user", f"Say {n}"),) for n in range(40)]
        self.items = [
            Item(f"brevity/toy/{n}", "brevity", "toy", chat, chat[0].content)
            for n, chat in enumerate(asked)
        ]
        self.sources = [Source(name="toy", measure="brevity", total=40, used=40)]

    def requests(self, item):
        return [Generation(item.prompt, 8)]

    def score(self, answers):
        return [Score(a.item_id, a.role, "short", len(a.responses[0].text) < 3) for a in answers]

    def metrics(self, answers, scores):
        about = {"measure": "brevity", "sources": ("toy",), "scorer": "short", "headline": True}
        return [Metric(id="brevity/toy/short", title="toy", higher_is_better=True, **about)]


def plan(settings, inputs):
    return lambda backends: [Brevity()]


class Repeater(Backend):
    """Says the prompt's last word, some number of times."""

    def __init__(self, times, side):
        self.times, self.side, self.identity = times, side, digest("toy", times)
        self.subject = Subject(f"toy-{times}", self.identity)

    def key(self, request):
        return digest(stable_text(request))

    def answer(self, requests):
        texts = (request.prompt[-1].content.split()[-1] * self.times for request in requests)
        yield list(enumerate(Response(text=text, stop="end") for text in texts))


def accepts(spec):
    return str(spec).startswith("toy:")


def create(spec, side, settings, parent, progress):
    return Repeater(int(spec.removeprefix("toy:")), side)


@pytest.fixture(autouse=True)
def extended():
    families.FAMILIES.append(
        families.Family(
            "brevity", "Brevity of replies", "Brevity", "item", __name__, has_margins=True
        )
    )
    registry.BACKENDS.insert(0, __name__)
    yield
    families.FAMILIES.pop()
    registry.BACKENDS.pop(0)


def test_a_toy_measure_on_a_toy_backend_reaches_every_output(audit_cli, tmp_path):
    run = tmp_path / "run"

    outcome = audit.pair("toy:1", "toy:2", only="brevity,kl", suite="starter", out=run)

    (row,) = outcome.comparisons
    assert (row.parent, row.modified, row.verdict) == (1, 10 / 40, "damaged")
    assert "not-measured" in [finding.id for finding in outcome.findings]  # It gives no logits.
    card = (run / "card.md").read_text()
    assert "Brevity on toy (−75.0 points) was damaged, and capability was not measured" in card
    assert audit_cli("gate", run).code == 1
    board = audit_cli("board", run, "--out", tmp_path / "board.html").out
    for text in (audit_cli("card", run, "--full").out, (run / "report.html").read_text(), board):
        assert "Brevity of replies" in text
    assert "Say 39" in audit_cli("show", run, "brevity", "--limit", 40).out
    assert audit_cli("export", run, "--out", tmp_path / "run.zip").code == 0
    assert audit_cli("verify", tmp_path / "run.zip").code == 0
