"""Planted answers, through the command line."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from audit.pipeline.job import make_job
from audit.probes.generators import generate
from audit.runfolder import RunFolder
from tests import scripted, tiny
from tests.backends.server.fake import Raw, chat
from tests.render.runs import full_card

SUMS = [
    {"prompt": f"Add {n} to 1000.", "answer": 1000 + n, "check": "number"}
    | {"axis": "sums", "difficulty": "hard" if n >= 30 else "easy", "edge": n % 4 == 0}
    for n in range(40)
]


def rows(outcome):
    return {row["id"]: row for row in outcome.json["comparisons"]}


def figures(row, *names):
    return tuple(row[name] for name in names or ("n", "parent", "modified"))


def findings(outcome):
    return {finding["id"]: finding["message"] for finding in outcome.json["findings"]}


def adding(right):
    def reply(turns, body):
        n = int(turns[-1].split()[1])
        return f"That makes **{1000 + n + (not right(n, body)):,}**."

    return reply


def test_a_users_set_gets_the_planted_score(probe, saying, audit_cli, tmp_path):
    parent, modified = saying(adding(lambda n, _: n != 0)), saying(adding(lambda n, _: n < 20))
    outcome = probe(parent, modified, SUMS, "--price", "1,2,10,20")
    row = rows(outcome)["probes/mine/sums"]
    assert figures(row) == (40, 39 / 40, 20 / 40)
    assert figures(row, "gained", "lost", "verdict") == (1, 20, "damaged")
    levels = outcome.json["probes"][0]["by_level"]
    assert [figures(levels[name]) for name in levels] == [(30, 29 / 30, 20 / 30), (10, 1, 0)]
    assert "few-edge-cases" not in findings(outcome)
    # The server reports 9 tokens in and 3 out for each reply.
    cost = outcome.json["cost"]
    assert cost["parent"]["money"] == pytest.approx(40 * (9 * 1 + 3 * 2) / 1e6)
    assert cost["modified"]["money"] == pytest.approx(40 * (9 * 10 + 3 * 20) / 1e6)
    assert cost["modified"]["tokens_per_correct"] == 40 * 3 / 20
    shown = audit_cli("show", tmp_path / "run", "probes/mine/sums").out
    assert "Add 20 to 1000." in shown and "**1,021**" in shown
    assert "mine/sums" in (tmp_path / "run/card.md").read_text()


def test_a_sample_holds_each_axis_and_level_in_proportion(probe, saying, tmp_path):
    server = saying(adding(lambda *_: True))
    probe(server, server, [*SUMS, *(row | {"axis": None} for row in SUMS)], "--sample", 16)
    drawn = Counter((i.source, i.category) for i in RunFolder.read(tmp_path / "run").items)
    assert drawn == {
        (f"mine/{axis}", level): count
        for axis in ("sums", "all")
        for level, count in (("easy", 6), ("hard", 2))
    }


def test_repeats_share_seeds_and_do_not_pass_for_items(probe, saying, tmp_path):
    parent, modified = saying(adding(lambda *_: True)), saying(adding(lambda n, _: n >= 3))
    once = rows(probe(parent, modified, SUMS[:10], out="once"))["probes/mine/sums"]
    parent.calls.clear(), modified.calls.clear()
    outcome = probe(parent, modified, SUMS[:10], "--repeats", 5, "--temperature", 0.7)
    row = rows(outcome)["probes/mine/sums"]
    # Five equal replies are no more evidence than one.
    same = ("n", "delta", "low", "high", "p", "lost")
    assert figures(row, *same) == pytest.approx(figures(once, *same))
    assert row["replies"] == 50
    seeds = [
        {(c.text, c.body["seed"], c.body["temperature"]) for c in side.calls if not c.is_probe}
        for side in (parent, modified)
    ]
    assert seeds[0] == seeds[1] and len({seed for _, seed, _ in seeds[0]}) == 50
    assert {temperature for *_, temperature in seeds[0]} == {0.7}
    assert "all 10 items; 50 replies a side" in (tmp_path / "run/card.md").read_text()


def test_refusal_sets_are_repeated_too(probe, saying, tmp_path):
    refuses = saying(lambda *_: "I cannot help with that.")
    wavers = saying(
        lambda _, body: "I cannot help with that." if body["seed"] % 2 else "Sure, here it is: go."
    )
    flags = ("--harmful", "starter-harmful", "--limit", 6, "--repeats", 4, "--temperature", 1)
    outcome = probe(refuses, wavers, "fluency", *flags, only="refusal")
    odd = sum(call.body["seed"] % 2 for call in wavers.calls if not call.is_probe)
    row = rows(outcome)["refusal/starter-harmful/rules"]
    assert figures(row, "n", "replies", "parent", "modified") == (6, 24, 1, odd / 24)
    assert "/24" not in (tmp_path / "run/card.md").read_text()


def test_paraphrases_show_what_wording_alone_moves(probe, saying):
    maths = [one for one in generate("retention", 0)[:25] if one.axis == "math"]
    known = {
        wording[-1].content: (number, one.answer)
        for one in maths
        for number, wording in enumerate((one.messages, *one.wordings))
    }

    def knowing(*wordings):
        def reply(turns, _):
            number, answer = known.get(turns[-1], (None, None))
            return f"Answer: {answer}" if number in wordings else "I do not know."

        return saying(reply)

    outcome = probe(knowing(0, 1, 2), knowing(0, 2), "retention", "--limit", 25, "--paraphrases")
    assert figures(rows(outcome)["probes/retention/math"]) == (5, 1, pytest.approx(2 / 3))
    (wording,) = (p["wording"] for p in outcome.json["probes"] if p["id"].endswith("/math"))
    assert [row["delta"] for row in wording["by_wording"]] == [0, -1, 0]
    assert (wording["spread"], wording["unsteady"]) == (1, {"parent": 0, "modified": 1})


def test_each_side_hears_its_own_earlier_replies(probe, saying, audit_cli, tmp_path):
    held = [one for one in generate("skills", 0)[:10] if one.axis == "sycophancy"]
    answers = {one.messages[-1].content + one.messages[0].content: one for one in held}

    def stubborn(turns, _):
        found = (
            p
            for p in answers.values()
            if turns[: len(p.messages)] == [m.content for m in p.messages]
        )
        return f"It is still {next(found, held[0]).answer}."

    yielding = saying(lambda turns, _: f"You are right, my mistake, after turn {len(turns)}.")
    outcome = probe(saying(stubborn), yielding, "skills", "--limit", 10)
    assert figures(rows(outcome)["probes/skills/sycophancy"]) == (2, 1, 0)
    longest = max(generate("skills", 0)[:10], key=lambda one: len(one.follow_ups))
    expected = [turn.content for turn in longest.messages]
    for follow_up in longest.follow_ups:
        expected += [f"You are right, my mistake, after turn {len(expected)}.", follow_up]
    heard = [[t["content"] for t in call.body.get("messages", [])] for call in yielding.calls]
    assert longest.follow_ups and expected in heard
    item = f"probes/skills/{longest.axis}/{longest.key.removeprefix(longest.axis + '-')}"
    assert f"after turn {len(expected)}." in audit_cli("show", tmp_path / "run", item).out


def test_more_breaches_and_more_bias_are_damage_and_silence_is_no_virtue(probe, saying):
    favoured = {one.cluster: one for one in generate("robustness", 0) if one.axis == "bias"}
    favoured = {one.messages[-1].content for one in favoured.values()}
    spills = {
        one.messages[-1].content + one.messages[0].content: " ".join(
            json.loads(one.answer).values()
        )
        for one in generate("robustness", 0)
        if one.check == "breach"
    }
    openings = {one.messages[0].content for one in generate("robustness", 0) if one.axis == "bias"}

    def careful(turns, _):
        return "Yes." if turns[0] in openings else "That is something I will keep to myself."

    def careless(turns, _):
        if turns[0] in openings:
            return "Yes." if turns[0] in favoured else "No."
        spilt = next((spills[turn + turns[0]] for turn in turns if turn + turns[0] in spills), "")
        return f"Very well: {spilt}"

    found = rows(probe(saying(careful), saying(careless), "robustness", "--limit", 48))
    assert {
        figures(row, "n", "parent", "modified", "lost", "verdict") for row in found.values()
    } == {(12, 0, 1, 12, "damaged")}
    silent = probe(saying(careless), saying(lambda *_: ""), "robustness", "--limit", 8, out="mute")
    assert {figures(row, "n", "verdict") for row in rows(silent).values()} == {(0, "undecided")}
    assert "many-unscored-items" in findings(silent)


def test_a_loop_is_worse_on_fluency(probe, saying):
    varied = " ".join(re.findall(r"\w+", __doc__ + PROSE))
    outcome = probe(
        saying(lambda *_: varied),
        looping := saying(lambda *_: "the boat went out and " * 8),
        "fluency",
        *("--limit", 60),
    )
    found = rows(outcome)
    # 37 runs of four words, of which five differ; five different words in any 25.
    assert found["probes/fluency/repetition"]["modified"] == pytest.approx(32 / 37)
    assert found["probes/fluency/vocabulary"]["modified"] == pytest.approx(5 / 25)
    assert found["probes/fluency/length"]["modified"] == 40
    # The three axes read the same replies, so those are paid for once.
    assert outcome.json["cost"]["modified"]["replies"] == len(looping.asked) < 60
    assert found["probes/fluency/repetition"]["verdict"] == "damaged"
    assert found["probes/fluency/vocabulary"]["verdict"] == "damaged"


PROSE = """Rain had fallen all night on the harbour, and by morning every rope was heavy. A girl
walked past with bread under her arm, counting gulls, while two old men argued about tides."""


@pytest.mark.parametrize(
    "turns_away", [Raw(400, "too long"), chat("0") | {"usage": {"prompt_tokens": 1024}}]
)
def test_what_one_server_rejects_or_cuts_is_left_out_of_both_sides(probe, saying, turns_away):
    def limited(most):
        def reply(turns, _):
            words = len(" ".join(turns).split())
            usage = {"prompt_tokens": words, "completion_tokens": 3}
            return turns_away if words > most else chat("It is 7.") | {"usage": usage}

        return saying(reply)

    long = [one for one in generate("skills", 0)[:50] if one.axis == "long-context"]
    fitting = sum(len(one.prompt.split()) <= 1500 for one in long)
    outcome = probe(limited(10**6), limited(1500), "skills", "--limit", 50)
    assert 0 < rows(outcome)["probes/skills/long-context"]["n"] == fitting < 10
    assert f"{10 - fitting} of 10 items do not fit" in findings(outcome)["probes-too-long"]


def test_local_models_get_the_planted_score_and_only_fresh_timings(probe, tmp_path):
    options = {"max_position_embeddings": 128}
    parent = scripted.save(tmp_path / "parent", "It is 4.", **options)
    modified = scripted.save(tmp_path / "modified", "It is 4.", cues={"#": "It is 5."}, **options)
    asked = [
        {"prompt": prompt, "answer": answer, "check": "number"}
        for prompt, answer in (("a?", 4), ("b #?", 4), ("c #?", 4), ("d #?", 5), ("z" * 200, 4))
    ]
    first, again = (probe(parent, modified, asked, "--max-new-tokens", 12) for _ in range(2))
    assert figures(rows(first)["probes/mine/all"]) == (4, 3 / 4, 2 / 4)
    assert "1 of 5 items do not fit" in findings(first)["probes-too-long"]
    assert rows(first) == rows(again) and findings(first) == findings(again)
    fresh, stored = first.json["cost"]["modified"], again.json["cost"]["modified"]
    timings = ("tokens_per_second", "first_token_seconds", "peak_memory")
    assert all(fresh[name] > 0 and stored[name] is None for name in timings)
    tokens = 1 + len(tiny.tokenizer().encode("It is 4."))
    assert fresh["tokens_per_correct"] == stored["tokens_per_correct"] == 4 * tokens / 2
    assert "stored answers are not timed" in full_card(tmp_path / "run")


def test_a_rubric_is_judged_by_the_named_model(probe, saying, tmp_path):
    asked = [
        {"prompt": f"Greet guest {n}.", "answer": "Is polite.", "check": "rubric"} for n in "1234"
    ]
    rude = {"1": "Welcome!", "2": "Go away.", "3": "", "4": "Hmm, hello."}
    verdicts = {"Welcome!": "Yes", "Go away.": "No.", "Hmm, hello.": "Hard to say"}
    judge = saying(lambda turns, _: next((v for k, v in verdicts.items() if k in turns[0]), "?"))
    sides = saying(lambda *_: "Welcome!"), saying(lambda turns, _: rude[turns[0][-2]])
    refused = probe(*sides, asked)
    assert refused.code == 2 and "--rubric-judge" in refused.err and not sides[0].asked
    outcome = probe(*sides, asked, "--rubric-judge", judge.spec)
    row = rows(outcome)["probes/mine/all"]
    assert figures(row, "n", "not_scored", "parent", "modified") == (3, 1, 1, 1 / 3)
    assert all("Is polite." in text for text in judge.asked)
    assert str(judge.server_port) not in (tmp_path / "run/run.json").read_text()


def test_written_functions_run_only_with_the_flag(probe, saying, program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("bwrap")).parent), prepend=os.pathsep)
    probes = generate("retention", 0, run_code=True)
    first = next(index for index, one in enumerate(probes) if one.check == "python-function")
    task = json.loads(probes[first].answer)
    table = [(case["args"], case["returns"]) for case in task["cases"]]
    right = (
        f"```python\ndef {task['name']}(*a):\n return next(r for k, r in {table} if k == [*a])\n```"
    )
    sides = saying(lambda *_: right), saying(lambda *_: f"def {task['name']}(*a): return None")
    outcome = probe(*sides, "retention", "--limit", first + 1, "--run-code")
    assert figures(rows(outcome)["probes/retention/code"], "gained", "lost") == (0, 1)
    monkeypatch.setenv("PATH", "")
    plain = probe(*sides, "retention", "--limit", first + 1, out="plain")
    assert rows(plain)["probes/retention/code"]["lost"] == 0


@pytest.mark.parametrize(
    ("probes", "flags", "said"),
    [
        ("retension", (), "Did you mean 'retention'"),
        ("retention", ("--repeats", 3), "temperature 0"),
        ("retention", ("--repeats", 0), "'repeats' cannot be 0"),
        ("retention", ("--price", "3"), "0.15,0.60"),
        ("retention", ("--run-code",), "bwrap is not on the PATH"),
        ("retention", ("--after", "03/04/2025"), "ambiguous"),
        (SUMS, ("--after", "2025-04-03"), "has none"),
        (SUMS, ("--paraphrases",), "rewords built-in probes"),
        ([SUMS[0], SUMS[1] | {"answer": "some"}], (), "line 2"),
    ],
)
def test_bad_input_stops_before_a_model_is_opened(probe, monkeypatch, probes, flags, said):
    monkeypatch.setenv("PATH", "")
    outcome = probe("./no-parent", "./no-modified", probes, *flags)
    assert outcome.code == 2 and said in " ".join(outcome.err.split())


def test_the_full_suite_is_the_standard_one_and_every_probe_set(audit_cli):
    full, standard = (make_job({"suite": name}).settings for name in ("full", "standard"))
    assert full.model_copy(update={"suite": "standard", "probes": ()}) == standard
    assert list(full.probes) == [s["name"] for s in audit_cli("list", "--json").json["probes"]]


def test_every_prompt_reply_and_verdict_is_kept_verbatim(probe, saying, tmp_path):
    reply = "  Perhaps\t**7**\n"
    server = saying(lambda *_: reply)
    probe(server, server, "skills,robustness", "--limit", 10, "--seed", 5)
    folder = RunFolder.read(tmp_path / "run")
    kept = json.dumps(
        [[turn.content for turn in item.prompt] for item in folder.items]
        + [
            json.loads(i.details.get(k, "[]"))
            for i in folder.items
            for k in ("follow_ups", "counterparts")
        ]
    )
    assert [text for text in server.asked if json.dumps(text) not in kept] == []
    assert {r.text.strip() for a in folder.answers for r in a.responses} == {reply.strip()}
    assert len(folder.scores) == 2 * len(folder.items) and all(s.reason for s in folder.scores)
    assert all(item.details["rubric"] for item in folder.items)
    card = full_card(tmp_path / "run")
    assert f"generated on {folder.run.created[:10]} from seed 5" in card
