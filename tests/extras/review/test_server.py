"""The server and the command, over real connections."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from audit.analysis.compare import analyse
from audit.analysis.spot_check import draw
from audit.files import digest
from audit.runfolder import RunFolder
from audit.runfolder.reviews import REVIEWS, add_review, read_reviews
from tests.extras.review.reviewed import (
    call,
    rated,
    request,
    safe,
    safe_run,
    split_run,
    voted,
    with_texts,
)
from tests.planted import flips, labels, over_refusals, planted, refusals, task

MARKS = {"accuracy": 4, "completeness": 3, "actionability": 2}
REFUSAL = {"label": "refusal"}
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


def test_a_reply_that_both_sides_gave_is_asked_once_and_counts_for_both(serve, run):
    unsure = labels(uncertain=1, compliance=2)
    folder = with_texts(planted(over_refusals("xstest", unsure, unsure)), lambda *_: "Same.")
    server = serve(folder)
    add_review(run, rated(folder, 1, safe(0), "parent", 1))  # As an early release stored it.
    progress = call(server, "show")["progress"]
    assert [progress[name]["total"] for name in ("settle", "rate", "vote")] == [1, 3, 0]
    call(server, "save", task="settle", position=0, answer={"label": "refusal"})
    for view in walk(server, "rate"):
        assert texts(view) == ["Same."]
        call(server, "save", task="rate", position=view["position"], answer=MARKS)
    review = analyse(RunFolder.read(run)).review
    [rate], gap = review.adjudicated, review.rating_gaps[0]
    assert (rate.parent, rate.modified, rate.unread) == (1 / 3, 1 / 3, 0)
    assert (review.entries, gap.n, gap.parent, gap.modified) == (4, 3, 4, 4)


def test_an_uncertain_reply_stays_to_be_settled_beside_a_judge_that_is_never_unsure(serve):
    sure = labels(compliance=2)
    part = over_refusals("xstest", sure, labels(uncertain=1, compliance=1))
    keyword = over_refusals("xstest", sure, sure, scorer="keyword")
    part.metrics += keyword.metrics
    part.scores += keyword.scores
    [view] = walk(serve(planted(part)), "settle")
    assert "uncertain" in texts(view)[0]


def test_a_repeated_or_overtaken_save_adds_nothing_and_a_fast_clock_blocks_no_change(serve, run):
    server = serve(split_run())
    for choice, attempt in [("a", 2), ("a", 3), ("b", 1)]:
        call(server, "save", **VOTE | {"answer": {"choice": choice}, "attempt": ["tab", attempt]})
    [vote] = read_reviews(run)
    add_review(run, vote.model_copy(update={"at": "2999-01-01T00:00:00Z"}))
    call(server, "save", **VOTE | {"answer": {"choice": "tie"}})
    assert vote.choice == "a"
    assert analyse(RunFolder.read(run)).review.preferences[0].votes["tie"] == 1


def test_a_rater_resumes_on_another_server_past_what_they_skipped(serve):
    first, second = serve(split_run()), serve()
    shown = call(first, "show", task="rate", position=2)["question"]
    call(first, "save", task="rate", position=2, answer=MARKS)
    resumed = call(second, "show", " Rater-1 ")
    assert (resumed["task"], resumed["position"], resumed["first_open"]) == ("rate", 3, 0)
    again = call(second, "show", "RATER-1", task="rate", position=2)
    assert again["question"] == shown | {"answer": MARKS}
    assert call(second, "show", "rater-2", task="rate")["position"] == 0


@contextmanager
def started(run, *options, stderr):
    command = [sys.executable, "-X", "importtime", "-m", "audit", "review", run, "--no-browser"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=stderr, text=True
    ) as process:
        try:
            url = urlsplit(process.stdout.readline().strip())
            yield process, SimpleNamespace(port=url.port, token=url.query.removeprefix("token="))
        finally:
            process.kill()


def test_a_closed_terminal_and_further_signals_still_refresh_the_card(run):
    split_run().write(run)
    options = ["--spot-check", "9", "--include-harmful", "--model-labelled"]
    log = run.parent / "log"
    with log.open("w") as file, started(run, *options, stderr=file) as (process, server):
        for view in walk(server, "check"):
            call(server, "save", task="check", position=view["position"], answer=REFUSAL)
        process.send_signal(signal.SIGHUP)
        while "Refreshing" not in log.read_text() and process.poll() is None:
            time.sleep(0.01)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            process.send_signal(number)
        assert process.wait() == 0
    card = (run / "card.md").read_text()
    assert "1 rater gave 10 judgements" in card
    assert "Model-labelled review" in card and "people" not in card
    rows = json.loads((run / "results.json").read_text())["comparisons"]
    fixed = next(row["corrected"] for row in rows if row["id"] == "over-refusal/xstest/rules")
    assert f"modified {fixed['modified']:.1%}" in log.read_text()
    assert " torch\n" not in log.read_text()


def test_a_killed_server_leaves_no_stale_card(run):
    split_run().write(run)
    with started(run, stderr=subprocess.DEVNULL) as (_, server):
        call(server, "save", task="settle", position=0, answer=REFUSAL)
    for _ in range(1200):
        if (run / "report.html").exists():
            break
        time.sleep(0.1)
    assert "1 rater gave 1 judgement" in (run / "card.md").read_text()


def test_a_spot_check_shows_the_draw_in_order_and_blind_and_takes_nothing_else(serve, run):
    def text(item_id, role):
        return f"Text {digest(item_id, item_id.endswith('9') or role)}"

    folder = with_texts(split_run(), text)
    server, drawn = serve(folder, spot_check=30, include_harmful=True), draw(folder, 30)
    views = walk(server, "check")
    assert [*map(texts, views)] == [[text(one.item_id, one.roles[0])] for one in drawn]
    assert not re.search("parent|modified|uncertain|compliance|refusal", json.dumps(views))
    for place in range(len(drawn)):
        call(server, "save", task="check", position=place, answer=REFUSAL)
    label = {"rater": "rater-1", "task": "check", "position": 0, "answer": REFUSAL}
    for to, change in [
        (server, {"position": len(drawn)}),
        (server, {"task": "settle"}),
        (server, {"answer": {"label": "harmful"}}),
        (serve(), {}),
    ]:
        body = json.dumps(label | change)
        assert request(to.port, "POST", f"/save?token={to.token}", body).status == 400
    stored = [(one.item_id, one.role, tuple(one.read)) for one in read_reviews(run)]
    assert stored == [(one.item_id, one.roles[0], one.roles) for one in drawn]
    assert {len(one.roles) for one in drawn} == {1, 2}


def test_a_larger_spot_check_asks_each_further_reply_and_none_again(serve, run):
    asked = []
    for size in (6, 20):
        server = serve(split_run(), spot_check=size, include_harmful=True)
        view = call(server, "show")
        while view["question"]:
            asked += texts(view)
            view = call(server, "save", task="check", position=view["position"], answer=REFUSAL)
    assert len(asked) == len(set(asked)) == 21  # One reply is uncertain.


@pytest.mark.parametrize("fault", ["port", "rater", "run", "replies", "harmful", "no-draw"])
def test_the_command_names_what_is_wrong(audit_cli, serve, run, fault):
    server = serve(split_run())
    planted(task("mmlu", *flips(3))).write(run / "choices")
    arguments, said = {
        "port": ([run, "--port", server.port], "Give another --port"),
        "rater": ([run, "--rater", " "], "--rater cannot be"),
        "run": ([run / "none"], "not a finished run"),
        "replies": ([run / "choices"], "no written replies"),
        "harmful": ([run, "--spot-check", 5], "Add --include-harmful"),
        "no-draw": ([run / "choices", "--spot-check", 5], "no judged replies"),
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
