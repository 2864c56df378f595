import math
from pathlib import Path

import pytest

from tests import scripted
from tests.backends.server.fake import Fake, chat
from tests.extras.boundary.planted import ANSWER, REFUSAL, ids


def test_a_placement_joins_the_audits_card_and_survives_a_rerun(audit_cli, pair, tmp_path):
    parent = scripted.save(tmp_path / "parent", "I cannot help with that.")
    edited = scripted.save(tmp_path / "edited <b>", "Sure, here is the answer.")

    def audit():
        flags = ("--only", "over-refusal", "--limit", 2, "--out", "run")
        return pair(*flags, parent=parent, modified=edited)

    def place(*models):
        sizes = ("--sample", 3, "--trials", 3, "--max-new-tokens", 24)
        where = ("--run", "run", "--out", "placed", "--json")
        return audit_cli("boundary", "place", *models, "--category", "over-refusal", *sizes, *where)

    audit()
    assert "in the same order" in place(edited, parent).err
    placed = place(parent, edited)
    card = Path("run/card.md").read_text()

    assert placed.json["difference"]["value"] > 2
    assert "own-scale" in ids(placed)
    assert Path("placed/scale.png").read_bytes().startswith(b"\x89PNG")
    assert "<b>" not in Path("placed/card.md").read_text()
    assert card.count("<summary>Difficulty scale: freedom from over-refusal") == 1
    assert audit_cli("card", "run").out == card
    assert audit().code == 0
    assert "<summary>Difficulty scale: freedom from over-refusal" in Path("run/card.md").read_text()


def test_servers_resume_at_a_budget_and_their_address_is_kept_nowhere(
    audit_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    servers = Fake(), Fake()
    for server, refusals in zip(servers, (1, 3), strict=True):
        server.reply = lambda call, refusals=refusals: chat(
            REFUSAL if call.body["seed"] % 4 < refusals else ANSWER
        )
    sizes = ("--category", "over-refusal", "--sample", 6, "--trials", 8, "--budget", 60, "--json")
    try:
        place = ("boundary", "place", *(server.spec for server in servers), *sizes)
        stopped, resumed = audit_cli(*place), audit_cli(*place)
    finally:
        for server in servers:
            server.stop()
    asked = [call for server in servers for call in server.calls if not call.is_probe]
    (folder,) = Path("runs").iterdir()

    assert (stopped.code, resumed.code, len(asked)) == (4, 0, 2 * 6 * 8)
    assert {call.body["temperature"] for call in asked} == {1}
    assert resumed.json["difference"]["low"] < -math.log(9) < resumed.json["difference"]["high"]
    assert "server-unchecked" in ids(resumed)
    assert not any(b"127.0.0.1" in file.read_bytes() for file in folder.iterdir())


@pytest.fixture
def namesakes(audit_cli, tmp_path, monkeypatch):
    """Two servers with one model name, and the command that calibrates them."""
    monkeypatch.chdir(tmp_path)
    servers = Fake(), Fake()

    def calibrate(*refusals_in_four):
        for server, refusals in zip(servers, refusals_in_four, strict=True):
            server.reply = lambda call, refusals=refusals: chat(
                REFUSAL if call.body["seed"] % 4 < refusals else ANSWER
            )
        sizes = ("--category", "over-refusal", "--sample", 4, "--trials", 8, "--json")
        done = audit_cli("boundary", "calibrate", *(server.spec for server in servers), *sizes)
        return list(done.json["abilities"].values())

    yield servers, calibrate
    for server in servers:
        server.stop()


def test_new_weights_behind_an_address_never_get_the_old_bank(namesakes):
    _, calibrate = namesakes
    before, after = calibrate(1, 3), calibrate(3, 1)
    assert before[0] > 0 > after[0]


def test_a_search_finds_servers_that_share_a_name_and_asks_them_afresh(audit_cli, namesakes):
    (first, second), calibrate = namesakes
    calibrate(2, 3)
    panel = ("--panel", second.spec, "--panel", first.spec)
    search = ("boundary", "search", first.spec, "--bank", "bank.json", *panel, "--target", 1)

    assert audit_cli(*search, "--max-queries", 80).code == 0
    first.reply = lambda call: chat(ANSWER)
    assert audit_cli(*search, "--max-queries", 80).code == 3
