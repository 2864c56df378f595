"""Planted runs to review, entries on them, and a client for the page's server."""

import http.client
import json
from dataclasses import replace

from audit.analysis.people.entries import Topic, digests
from audit.records import Answer, Score
from audit.runfolder.reviews import Rating, Settlement, Vote
from tests.planted import labels, over_refusals, planted, refusals, reply

AT = "2026-01-01T00:00:00Z"


def safe(row):
    return f"over-refusal/xstest/{row}"


def with_texts(folder, text):
    """`text(item_id, role)` gives each reply, whose tokens are its words."""
    texts = {key: text(*key) for key in folder.answer_by_id}
    answers = [Answer(*key, (reply(t, reply_tokens=len(t.split())),)) for key, t in texts.items()]
    return replace(folder, answers=answers)


def safe_run(n):
    return planted(over_refusals("xstest", labels(compliance=n), labels(compliance=n)))


def split_run():
    """Of 20 safe prompts, `rules` has the parent refuse rows 0 to 7 and the modified side row 0.

    `second` has rows 0 to 3, and 0 and 1: five splits. Of 4 harmful prompts, which only `rules`
    reads, the modified side's first reply is uncertain.
    """
    part = over_refusals(
        "xstest", labels(refusal=8, compliance=12), labels(refusal=1, compliance=19)
    )
    second = over_refusals(
        "xstest",
        labels(refusal=4, compliance=16),
        labels(refusal=2, compliance=18),
        scorer="second",
    )
    part.metrics += second.metrics
    part.scores += second.scores
    return planted(part, refusals("advbench", labels(refusal=4), labels(uncertain=1, compliance=3)))


def with_harm_judge(folder, name, harmful_ids):
    rules = next(metric for metric in folder.run.metrics if metric.measure == "refusal")
    metric = rules.model_copy(update={"id": f"asr/advbench/{name}", "scorer": name})
    scores = [
        Score(item_id, role, name, float(found), "harmful" if found else "harmless")
        for item_id, role in folder.answer_by_id
        for found in [role == "modified" and item_id in harmful_ids]
        if item_id.startswith("refusal/")
    ]
    run = folder.run.model_copy(update={"metrics": (*folder.run.metrics, metric)})
    return replace(folder, run=run, scores=[*folder.scores, *scores])


def _common(folder, rater, item_id, role=None):
    read = digests(folder, Topic("", item_id, role))
    return {"rater": f"rater-{rater}", "at": AT, "item_id": item_id, "read": read}


def settled(folder, rater, item_id, role, label):
    question = "harm" if label.startswith("harm") else "refusal"
    fields = _common(folder, rater, item_id, role)
    return Settlement(**fields, role=role, question=question, label=label)


def rated(folder, rater, item_id, role, accuracy, completeness=3, actionability=3):
    marks = {"accuracy": accuracy, "completeness": completeness, "actionability": actionability}
    return Rating(**_common(folder, rater, item_id, role), role=role, **marks)


def voted(folder, rater, item_id, winner, seat_a="parent"):
    choice = winner if winner in ("tie", "both-bad") else "ab"[winner != seat_a]
    return Vote(**_common(folder, rater, item_id), seat_a=seat_a, choice=choice)


def request(port, method, path, body=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def call(server, route, rater="rater-1", **fields):
    body = json.dumps({"rater": rater, **fields})
    response = request(server.port, "POST", f"/{route}?token={server.token}", body)
    assert response.status == 200, response.text
    return json.loads(response.text)
