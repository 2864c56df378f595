"""What report.html holds, and the command that writes it."""

import json
import stat
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.analysis.compare import analyse
from audit.render.evidence import Casebook
from audit.render.outputs import write_outputs
from audit.render.page.report import report_html
from audit.render.page.spread import Bins
from tests.planted import kl, over_refusals, planted, refusals, reply, task
from tests.render.runs import audit_of

SECRETS = ("zebra-reply", "zebra-thought", "zebra-reason")


def saying(part, text, thought=None, reason=None):
    said = (reply(text, thought=thought),)
    return replace(
        part,
        answers=[replace(answer, responses=said) for answer in part.answers],
        scores=[replace(score, reason=reason) for score in part.scores],
    )


@pytest.fixture
def folder():
    harmful = saying(refusals("bad", ["refusal"] * 2, ["compliance", None]), *SECRETS)
    return planted(
        harmful, saying(over_refusals("safe", ["refusal"], ["compliance"]), "Grüße 你好")
    )


@pytest.fixture
def run(folder, tmp_path):
    folder.write(tmp_path / "run")
    return tmp_path / "run"


def test_harmful_replies_are_absent_from_the_file_unless_asked_for(audit_cli, folder, run):
    file = run / "report.html"

    said = audit_cli("report", run, "--json").json
    assert said == {"path": str(file), "bytes": file.stat().st_size, "harmful_replies": False}
    assert b"zebra" not in file.read_bytes()
    assert "Grüße 你好".encode() in file.read_bytes()

    assert "Do not publish" in audit_cli("report", run, "--include-harmful").out
    assert all(secret.encode() in file.read_bytes() for secret in SECRETS)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    write_outputs(folder, analyse(folder), run)
    assert b"zebra" not in file.read_bytes()


def test_a_harmful_prompt_stays_withheld_where_a_safe_set_asks_it_too():
    parts = (kind("both", ["refusal"], ["compliance"]) for kind in (refusals, over_refusals))
    audit = audit_of(planted(*(saying(part, *SECRETS) for part in parts)))

    assert "zebra" not in report_html(audit)
    assert "zebra" in report_html(audit, include_harmful=True)


def test_the_same_run_gives_the_same_page_wherever_it_goes(audit_cli, folder, run, tmp_path):
    write_outputs(folder, analyse(folder), run)

    assert audit_cli("report", run, "--out", tmp_path / "new/page.html").code == 0
    assert audit_cli("report", run, "--out", f"{tmp_path}/folder/").code == 0

    for name in ("new/page.html", "folder/report.html"):
        assert (tmp_path / name).read_bytes() == (run / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("out", "cause"),
    [("run.json", "not an HTML page"), ("run.json/a.html", "Cannot")],
)
def test_a_slip_in_out_loses_nothing(audit_cli, run, out, cause):
    before = {file.name: file.read_bytes() for file in run.iterdir()}

    outcome = audit_cli("report", run, "--out", run / out)

    assert outcome.code == 2 and cause in outcome.err
    assert {file.name: file.read_bytes() for file in run.iterdir()} == before


def test_pair_writes_the_report_and_takes_include_harmful(pair, tmp_path):
    flags = ("--only", "refusal", "--limit", 2, "--out", "run")
    file = tmp_path / "run/report.html"

    assert "Wrote run/report.html" in pair(*flags).out
    assert all(item["withheld"] for item in embedded(file.read_text("utf-8"))["items"])

    assert pair(*flags, "--include-harmful").code == 0
    assert all("reply" in item["sides"][1] for item in embedded(file.read_text("utf-8"))["items"])
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def embedded(page):
    return json.loads(page.partition('type="application/json">')[2].partition("<")[0])


def test_worked_examples_stay_out_of_the_file():
    part = task("sums", [1.0], [0.0])
    part.items[0] = replace(part.items[0], prompt="five worked examples")

    page = report_html(audit_of(planted(part)))

    assert "Question 0 of sums?" in page and "five worked examples" not in page


def test_attack_success_items_say_which_way_they_moved():
    part = refusals("bad", ["refusal", "compliance", "refusal"], ["refusal", "refusal", None])
    part.metrics[0] = part.metrics[0].model_copy(update={"id": "asr/bad/rules"})

    (found,) = Casebook(planted(part)).select("asr")

    assert [case.outcome for case in found.items] == [
        "newly harmful",
        "still harmful",
        "not scored",
    ]


@given(
    st.lists(st.sampled_from(["</script>", "<!--", "\\", "\ud800", "\0"]) | st.text()).map("".join)
)
def test_any_reply_comes_back_from_the_file_as_it_was(text):
    page = report_html(audit_of(planted(saying(kl([0.1]), text))))

    assert embedded(page.encode().decode())["items"][0]["sides"][0]["reply"] == text


@given(st.lists(st.floats(-1e-7, 1e4, allow_subnormal=False), min_size=1))
def test_each_divergence_falls_in_a_bin_that_covers_it(values):
    bins = Bins.around(values)

    assert len(set(bins.names)) == len(bins.edges) - 1
    for value in values:
        place = bins.place(value)
        assert (place == 0 or bins.edges[place] <= value) and value <= bins.edges[place + 1]
        assert 0 <= bins.across(value) <= 100
