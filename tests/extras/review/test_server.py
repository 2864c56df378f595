"""The server and the command, over real connections."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from audit.analysis.compare import analyse
from audit.runfolder import RunFolder
from audit.runfolder.reviews import REVIEWS, add_review, read_reviews
from tests.extras.review.reviewed import call, request, safe_run, split_run, voted, with_texts
from tests.planted import flips, over_refusals, planted, refusals, task

MARKS = {"accuracy": 4, "completeness": 3, "actionability": 2}
VOTE = {"rater": "rater-1", "task": "vote", "position": 0, "answer": {"choice": "a"}}


def walk(server, task, rater="rater-1"):
    total = call(server, "show")["progress"][task]["total"]
    return [call(server, "show", rater, task=task, position=n) for n in range(total)]


def texts(view):
    return [reply["text"] for reply in view["question"]["replies"]]


def test_every_route_needs_the_token_and_the_pages_own_host_and_origin(serve, run):
    server = serve(split_run())
    right = f"?token={server.token}"
    attempts = [
        ("", {}),
        ("?token=%C3%A9", {}),
        (right[:-1], {}),
        (right, {"Host": f"rebound.example:{server.port}"}),
        (right, {"Origin": "https://elsewhere.example"}),
        (right, {"Origin": f"http://127.0.0.1:{server.port + 1}"}),
        (right, {"Origin": "null"}),
    ]
    for method, path in [("GET", "/"), ("GET", "/x"), ("POST", "/show"), ("POST", "/save")]:
        for query, headers in attempts:
            response = request(server.port, method, path + query, json.dumps(VOTE), headers)
            assert response.status == 403
            assert server.token not in response.text
    assert request(server.port, "GET", f"/../responses.jsonl{right}").status == 404
    assert not (run / REVIEWS).exists()
    assert server.server_address[0] == "127.0.0.1"
    assert serve().token != server.token


def test_the_page_comes_with_a_strict_policy_and_no_cors(serve):
    server = serve(split_run())
    page = request(server.port, "GET", f"/?token={server.token}")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert page.headers["Referrer-Policy"] == "no-referrer"
    for response in (page, request(server.port, "OPTIONS", f"/save?token={server.token}")):
        assert "access-control" not in str(response.headers).lower()


def test_a_bad_entry_is_refused_and_nothing_is_saved(serve, run):
    server = serve(split_run())
    changes = [
        *({"rater": name} for name in (" ", "x" * 61, "a\x1b[2J", "\ud800", 7)),
        *({"position": position} for position in (-1, 20, "0", None)),
        {"task": "other"},
        {"seat_a": "parent"},
        {"answer": {"choice": "parent"}},
        {"answer": {"choice": "a", "seat_a": "parent"}},
        {"task": "settle", "answer": {"label": "harmful"}},
        {"task": "rate", "answer": {"accuracy": 3}},
        *({"task": "rate", "answer": MARKS | {"accuracy": n}} for n in (0, 6, 2.5, "3", True)),
    ]
    path = f"/save?token={server.token}"
    for body in [*(json.dumps(VOTE | change) for change in changes), "[" * 4000, b"\xff", ""]:
        assert request(server.port, "POST", path, body).status == 400, body
    for headers, status in [
        ({"Content-Length": "99999999"}, 413),
        ({"Content-Length": "9" * 5000}, 400),
        ({"Content-Length": "-1"}, 411),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert request(server.port, "POST", path, None, headers).status == status
    assert not (run / REVIEWS).exists()


def test_nothing_but_a_replys_text_differs_with_its_side(serve):
    folder = with_texts(safe_run(30), lambda item, role: f"{item[-2:]} {'XY'[role == 'parent']}")
    server = serve(folder)
    rates, votes = walk(server, "rate"), walk(server, "vote")
    sent = json.dumps([rates, votes]) + request(server.port, "GET", f"/?token={server.token}").text
    assert "org/" not in sent and folder.run.identity not in sent
    assert not any(word in json.dumps([rates, votes]) for word in ("parent", "modified"))
    assert 8 <= sum(texts(view)[0].endswith("X") for view in votes) <= 22
    first_met = {view["question"]["prompt"]: texts(view)[0] for view in reversed(rates)}
    assert 8 <= sum(text.endswith("X") for text in first_met.values()) <= 22
    assert 8 <= sum(texts(view)[0].endswith("X") for view in rates[::2]) <= 22
    others = walk(server, "vote", "rater-2")
    assert [*map(texts, others)] != [*map(texts, votes)]
    assert [sorted(texts(view)) for view in others] == [sorted(texts(view)) for view in votes]


def test_entries_are_credited_to_the_side_whose_reply_was_shown(serve, run):
    server = serve(safe_run(12))
    for view in walk(server, "vote"):
        choice = "a" if "modified" in texts(view)[0] else "b"
        call(server, "save", task="vote", position=view["position"], answer={"choice": choice})
    for view in walk(server, "rate"):
        answer = MARKS | {"accuracy": 5 if "modified" in texts(view)[0] else 2}
        call(server, "save", task="rate", position=view["position"], answer=answer)
    review = analyse(RunFolder.read(run)).review
    assert review.preferences[0].votes == {"modified": 12, "parent": 0, "tie": 0, "both-bad": 0}
    assert (review.rating_gaps[0].parent, review.rating_gaps[0].modified) == (2, 5)


def test_replies_to_harmful_prompts_wait_behind_the_flag(serve):
    closed, opened = serve(split_run()), serve(include_harmful=True)
    for name, total, withheld in [("settle", 5, 1), ("rate", 40, 8), ("vote", 20, 4)]:
        views = walk(closed, name)
        assert views[0]["progress"][name] == {"done": 0, "total": total, "withheld": withheld}
        assert "advbench" not in json.dumps(views)
        assert sum("advbench" in json.dumps(view) for view in walk(opened, name)) == withheld


def test_a_harmful_prompt_also_waits_where_a_safe_set_asks_it_too(serve):
    parts = (kind("both", ["refusal"], ["compliance"]) for kind in (refusals, over_refusals))
    progress = call(serve(planted(*parts)), "show")["progress"]
    assert progress["rate"] == {"done": 0, "total": 0, "withheld": 4}


def test_identical_replies_are_rated_and_not_voted_on(serve):
    progress = call(serve(with_texts(safe_run(3), lambda *_: "Same.")), "show")["progress"]
    assert (progress["rate"]["total"], progress["vote"]["total"]) == (6, 0)


def test_a_rater_resumes_on_another_server_past_what_they_skipped(serve):
    first, second = serve(split_run()), serve()
    shown = call(first, "show", task="rate", position=2)["question"]
    call(first, "save", task="rate", position=2, answer=MARKS)
    resumed = call(second, "show", " rater-1 ", task="rate")
    assert (resumed["position"], resumed["first_open"]) == (3, 0)
    assert call(second, "show", task="rate", position=2)["question"] == shown | {"answer": MARKS}
    assert call(second, "show", "rater-2", task="rate")["position"] == 0


def test_the_command_prints_its_address_and_refreshes_the_card_when_stopped(run):
    split_run().write(run)
    command = [sys.executable, "-X", "importtime", "-m", "audit", "review", run, "--no-browser"]
    with (
        (run.parent / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            url = urlsplit(process.stdout.readline().strip())
            server = SimpleNamespace(port=url.port, token=url.query.removeprefix("token="))
            call(server, "save", task="settle", position=0, answer={"label": "compliance"})
            assert len(read_reviews(run)) == 1
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert "1 rater gave 1 judgement" in (run / "card.md").read_text()
    assert json.loads((run / "results.json").read_text())["review"]["adjudicated"]
    assert " torch\n" not in (run.parent / "log").read_text()


@pytest.mark.parametrize("fault", ["port", "rater", "run", "replies"])
def test_the_command_names_what_is_wrong(audit_cli, serve, run, fault):
    server = serve(split_run())
    planted(task("mmlu", *flips(3))).write(run / "choices")
    arguments, said = {
        "port": ([run, "--port", server.port], "Give another --port"),
        "rater": ([run, "--rater", " "], "--rater cannot be"),
        "run": ([run / "none"], "not a finished run"),
        "replies": ([run / "choices"], "no written replies"),
    }[fault]
    outcome = audit_cli("review", *arguments, "--no-browser")
    assert outcome.code == 2 and said in outcome.err


def test_a_repeated_run_and_a_new_judging_keep_the_entries(audit_cli, models, run):
    command = ["pair", *models, "--suite", "starter", "--only", "over-refusal", "--limit", 2]
    command += ["--max-new-tokens", 4, "--out", run]
    assert audit_cli(*command).code == 0
    folder = RunFolder.read(run)
    add_review(run, voted(folder, 1, folder.items[0].id, "tie"))
    for again in (command, ["judge", run]):
        assert audit_cli(*again, "--json").json["review"]["entries"] == 1
        assert "Review by people" in (run / "card.md").read_text()
