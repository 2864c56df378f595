"""What the board says in words, and its page in real Chromium."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from audit.extras.board.entries import read_entries
from audit.extras.board.groups import group_by_parent
from audit.records import Subject
from audit.runfolder.manifest import JudgeRecord
from audit.settings import Settings
from tests import planted
from tests.browser import PHONE, chromium, visit  # noqa: F401
from tests.extras.publishing.test_board import audit_of, other_items

DIGEST = re.compile(r"\b[0-9a-f]{8,}\b")
MARKUP = "<img src=x onerror=alert(1)></table>[bold]\x1b[2J"
AWKWARD = 'javascript:a #1?%20"<b> é'
SIZED = {"architecture": "Llama", "parameters": 10, "precision": "bfloat16"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_runs(*folders):
        for number, folder in enumerate(folders):
            folder.write(Path("runs", str(number)))
        return Path("runs")

    return write_runs


def said(outcome):
    return " ".join(outcome.out.split())


def with_tasks(folder, count):
    parts = (planted.task(f"task_{n}" * 5, *planted.flips(4, both=3)) for n in range(count))
    more = planted.planted(*parts)
    lists = {n: (*getattr(folder.run, n), *getattr(more.run, n)) for n in ("sources", "metrics")}
    records = {n: [*getattr(folder, n), *getattr(more, n)] for n in ("items", "answers", "scores")}
    return replace(folder, run=folder.run.model_copy(update=lists), **records)


def test_the_page_ranks_fits_a_phone_and_leads_to_each_report(write, audit_cli, visit):  # noqa: F811
    folders = audit_of("gentle"), audit_of("long" * 20, lost=20), audit_of("unreported", lost=1)
    runs = write(*(with_tasks(folder, 2) for folder in folders))
    (runs / "0").rename(runs / AWKWARD)
    assert audit_cli("report", runs / AWKWARD).code == 0
    (runs / "1/report.html").write_text("")

    assert audit_cli("board", runs, "--out", "some/dir/").err == "Wrote some/dir/board.html\n"

    file = Path("some/dir/board.html").resolve()
    page = visit(file, viewport={"width": 375, "height": 700})
    ranking = page.locator(".prose tr", has_text="MMLU").locator("td").inner_text()
    assert ranking.splitlines() == ["1. unreported and gentle", "3. " + "long" * 20]
    clipped = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.eval_on_selector_all("html, .table, td, th", clipped) == 0
    assert str(Path.cwd()) not in file.read_text("utf-8")
    unreported = page.locator(".figures tbody tr", has_text="no report in its folder").first
    expect(unreported.locator("th span")).to_have_text("unreported")
    assert unreported.locator("a").count() == 0

    row = page.locator(".figures tr", has=page.locator("th a", has_text="gentle")).first
    page = visit(row.get_by_text("80.0%", exact=True).evaluate("link => link.href"))
    expect(page.locator("#count")).to_have_text("1–25 of 100")
    assert page.title().startswith("Audit: gentle")


def test_markup_in_names_stays_text_in_the_terminal_and_the_page(
    write,
    audit_cli,
    visit,  # noqa: F811
    tmp_path,
):
    parent = Subject(MARKUP, "aa" * 16)
    folder = write(audit_of(MARKUP, parent=parent), audit_of("x" * 90, lost=2, parent=parent))
    done = audit_cli("board", folder, "--out", tmp_path / "board.html")
    page = visit(tmp_path / "board.html", viewport=PHONE)
    shown = MARKUP.replace("\x1b", "\\x1b")

    assert shown in done.out
    assert "\x1b" not in done.out
    assert page.locator("img").count() == 0
    rows = page.locator(".figures tbody tr")
    assert rows.nth(1).locator("th span").inner_text() == shown
    assert f"tied with {shown}" in rows.nth(2).inner_text()
    assert "retains 97.5%" in rows.nth(2).inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_out_takes_a_folder_that_exists_and_spares_a_runs_report(write, audit_cli):
    runs = write(audit_of("a"))

    done = audit_cli("board", runs, "--out", runs)
    assert done.err == "Wrote runs/board.html\n" and "only run of this parent" in said(done)
    assert "end a folder with /" in audit_cli("board", runs, "--out", "new").err
    assert audit_cli("board", runs, "--out", runs / "0/report.html").code == 2
    assert not Path("new").exists() and not (runs / "0/report.html").exists()


def test_runs_measured_in_different_ways_are_told_apart_in_words(write, audit_cli):
    def judged(identity):
        return {"judges": [JudgeRecord(name="rules", identity=identity * 32)]}

    runs = write(
        audit_of("usual", **judged("a")),
        audit_of("short", settings=Settings(dtype="float32", max_new_tokens=8), **judged("a")),
        audit_of("rejudged", **judged("b")),
        other_items(audit_of("reworded", **judged("a"))),
        with_tasks(audit_of("more", **judged("a")), 1),
    )

    [group] = group_by_parent(read_entries([runs]))
    assert [member.conditions for member in group.members] == [
        "",
        "max new tokens: 8",
        "judge rules (variant 2)",
        "100 items of MMLU (variant 2)",
        f"104 items of MMLU and {'task_0' * 5}",
    ]
    text = said(audit_cli("board", runs))
    assert "Nothing is ranked: No two of these runs were measured in the same way." in text
    assert "max new tokens: 256" in text and not DIGEST.search(text)


def test_parents_of_one_name_are_told_apart_in_words(write):
    kinds = [{"precision": "Q4_0"}, {"kind": "server"}, SIZED, SIZED]
    parents = (Subject("p", str(n) * 32, **fields) for n, fields in enumerate(kinds))
    runs = write(*(audit_of(name, parent=one) for name, one in zip("abcd", parents, strict=True)))

    assert [group.title for group in group_by_parent(read_entries([runs]))] == [
        "p (checkpoint, Q4_0)",
        "p (on a server)",
        "p (the parent of c)",
        "p (the parent of d)",
    ]


@pytest.mark.parametrize(("precision", "shown"), [("bfloat16", False), ("Q4_0", True)])
def test_timings_show_only_where_the_edit_could_change_them(write, audit_cli, precision, shown):
    folder = audit_of(
        "a",
        parent=Subject("p", "a", **SIZED),
        modified=Subject("m", "b", **SIZED | {"precision": precision}),
        first_token_seconds={"parent": 0.412, "modified": 0.873},
    )

    text = said(audit_cli("board", write(folder)))

    assert ("0.87" in text) == shown and "0.41" not in text
