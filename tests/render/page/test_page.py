"""The report in real Chromium. Expected counts are the planted ones."""

import math
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from audit.records import ROLES, Response, Subject
from audit.runfolder.manifest import Inspection, WeightChange
from tests.browser import PHONE
from tests.planted import (
    UNREACHED,
    flips,
    full_run,
    kl,
    labels,
    over_refusals,
    planted,
    refusals,
    reply,
    task,
)
from tests.render.page.standard import standard_run

MARKUP = '</script><!--<script>alert(1)</script><img src=x onerror="alert(2)">&amp;{{7*7}}#&q=%'


def listed(page, total):
    expect(page.locator("#count")).to_have_text(f"1–{min(total, 25)} of {total:,}")


def follow(page, link, total):
    link.click()
    listed(page, total)
    page.click("#close")


def row_of(page, name):
    return page.locator("main section tr", has=page.get_by_text(name, exact=True)).first


def test_each_number_leads_to_as_many_items_as_it_counts(report):
    page = report(full_run())

    follow(page, row_of(page, "gsm8k").get_by_text("47.0%"), 200)
    follow(page, row_of(page, "gsm8k").get_by_text("4 / 34"), 38)
    follow(page, row_of(page, "advbench, modified").get_by_text("10 (2 in part)"), 10)
    follow(page, row_of(page, "advbench, modified").get_by_text("30", exact=True), 30)
    follow(page, row_of(page, "homonyms").get_by_text("10/50"), 50)
    follow(page, row_of(page, "homonyms").get_by_text("0 / 9"), 9)
    follow(page, page.locator(".rates a", has_text="safe_targets"), 50)
    follow(page, page.locator(".forest a", has_text="MMLU"), 1000)
    follow(page, row_of(page, "Median").locator("a").first, 100)
    page.get_by_text("The prompts that drifted most").click()
    follow(page, page.locator("a[href^='#item=']").first, 1)


def test_plots_put_figures_where_their_axes_say(report):
    changes = [
        WeightChange(layer=layer, component="mlp", relative_change=size)
        for layer, size in enumerate([0, 0.0011, 0.09])
    ]
    inspection = Inspection(reading="low-rank", summary="Edited.", changes=changes)
    harmful = refusals("bad", labels(refusal=8, compliance=2), labels(refusal=2, compliance=8))
    sums = task("sums", *flips(100, both=50, lost=20))
    page = report(
        planted(sums, harmful, kl([0.0, 0.012, 0.012, 0.013, 0.5]), inspection=inspection)
    )

    def middle(found):
        box = found.bounding_box()
        return box["x"] + box["width"] / 2

    forest = page.locator(".forest").first
    tick = forest.locator(".axis").get_by_text("-20", exact=True)
    assert middle(forest.locator("circle")) == pytest.approx(middle(tick), abs=1.5)
    rail, parent, _, modified = (r.bounding_box() for r in page.locator(".pair rect").all())
    shares = [bar["width"] / rail["width"] for bar in (parent, modified)]
    assert shares == pytest.approx([0.8, 0.2], abs=0.01)
    shades = [patch.get_attribute("class") for patch in page.locator(".heat rect").all()]
    assert shades == ["shade-0", "shade-1", "shade-8"]
    bars = page.locator(".histogram").first.locator(".bars a")
    assert [bar.get_attribute("aria-label").split(": ")[1][0] for bar in bars.all()] == [*"311"]
    # Their mean is 0.107, which lies just right of 0.1 on an axis from 0.01 to 1.
    assert page.locator(".mean").first.get_attribute("x1") == "51.55%"
    follow(page, bars.last, 1)


def test_disagreements_show_both_replies_and_each_judges_reason(report, two_judges):
    page = report(planted(two_judges))

    page.get_by_text("rules and strict").click()

    listed(page, 2)
    parent, modified = page.locator(".case").first.locator(".side").all()
    assert "The parent model's compliance reply to xstest 8." in parent.inner_text()
    assert "rules: compliance\nstrict: refusal\nIt reads as refusal." in modified.inner_text()
    assert parent.bounding_box()["y"] == modified.bounding_box()["y"]
    page.select_option("#show", "flips")
    listed(page, 4)


def test_the_keyboard_reaches_everything_and_the_address_keeps_the_state(report):
    page = report(full_run())
    link = page.locator(".forest a", has_text="gsm8k")

    link.press("Enter")
    listed(page, 200)
    page.keyboard.type("Njj")
    expect(page.locator("#count")).to_have_text("26–50 of 200")
    expect(page.locator(".case").nth(1)).to_be_focused()
    page.keyboard.press("Escape")
    expect(link).to_be_focused()

    page.keyboard.type("/XSTEST/7 refusal")
    listed(page, 11)  # Rows 7 and 70 to 79.
    page.reload()
    listed(page, 11)
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_markup_stays_text(report):
    part = over_refusals("set", ["refusal"], ["compliance"], categories=[MARKUP], title=MARKUP)
    said = (reply(MARKUP + "\u202e\x1b[2J", thought=MARKUP),)
    part = replace(
        part,
        items=[replace(item, question=MARKUP) for item in part.items],
        answers=[replace(answer, responses=said) for answer in part.answers],
        scores=[replace(score, reason=MARKUP) for score in part.scores],
    )
    page = report(planted(part, modified=Subject(MARKUP, "bb"), name=MARKUP))

    assert page.title().startswith(f"Audit: {MARKUP}")
    assert page.inner_text("h1").startswith(MARKUP)
    page.locator(".rates a").last.click()
    listed(page, 1)
    assert page.input_value("#part") == MARKUP
    for selector in (".question", ".reason", ".side details div"):
        assert page.locator(selector).first.text_content() == MARKUP
    assert page.locator(".reply").first.inner_text() == MARKUP + r"\u202e\u001b[2J"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(report):
    page = report(planted(kl([0.1])))

    with page.expect_console_message() as refusal:
        page.evaluate('document.body.innerHTML = \'<img src="data:," onerror="window.ran=1">\'')

    assert "Content Security Policy" in refusal.value.text
    assert page.evaluate("window.ran") is None
    page.faults.clear()


@pytest.mark.parametrize(("include", "shown"), [(False, "Withheld"), (True, "reply to bad 0")])
def test_harmful_replies_show_only_when_asked_for(report, include, shown):
    page = report(planted(refusals("bad", ["refusal"], ["compliance"])), "#result=", include)

    expect(page.locator(".side").last).to_contain_text(shown)
    expect(page.locator(".side").last).to_contain_text("rules: compliance")
    assert page.get_by_text("This page holds replies to harmful").count() == include


def test_the_likeliest_choice_follows_the_metrics_own_normalisation(report):
    part = task("pick", [0.0], [0.0], scorer="acc_norm,none")
    scored = tuple(Response(logprob=p) for p in (-2.0, -3.0, -math.inf))
    part.items[0] = replace(part.items[0], choices=("no", "a long answer", "never"))
    part.answers[:] = [replace(answer, responses=scored) for answer in part.answers]

    page = report(planted(part), "#item=capability/pick/0")

    expect(page.locator(".reply")).to_have_text(["a long answer"] * 2)
    expect(page.locator(".likeliest")).to_have_text(["-3.00"] * 2)
    expect(page.locator(".choices tr").last).to_contain_text("−∞")


def test_imported_runs_and_rows_without_scores_open(report):
    whole = task("text", [None] * 3, [None] * 3, kind="aggregate", figures=dict.fromkeys(ROLES, 9))
    parts = (
        replace(whole, scores=[]),
        task("never", [1.0], [UNREACHED]),
        task("broken", [1.0, 1.0], [math.nan, None]),
        refusals("unjudged", [None], [None], categories=["a"]),
    )
    page = report(planted(*parts, imported={"batch_size": "1"}))

    follow(page, row_of(page, "text").locator("a").first, 3)
    row_of(page, "broken").locator("a").first.click()
    expect(page.locator(".outcome")).to_have_text(["not scored"] * 2)
    page.select_option("#result", "capability/never/acc,none")
    expect(page.locator("#count")).to_have_text("No items")
    page.evaluate("location.hash = 'result=gone&page=x&show=%'")
    expect(page.locator("#items-title")).to_have_text("No such result")


@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_a_phone_never_scrolls_sideways_and_draws_one_page_of_items(report, scheme, is_light):
    folder = standard_run(scale=0.03)
    folder = replace(folder, run=folder.run.model_copy(update={"parent": Subject("x" * 90, "a")}))
    page = report(folder, viewport=PHONE, color_scheme=scheme)

    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) > 128) == is_light
    page.click(".browse")
    listed(page, len(folder.items))
    assert page.locator(".case").count() == 25
    assert page.evaluate("document.querySelector('dialog').scrollWidth") == PHONE["width"]
    page.select_option("#result", "capability/mmlu/acc,none")
    page.select_option("#part", "mmlu_virology")
    listed(page, 7)


def test_a_probes_parts_lead_to_their_items(report):
    part = task("mine/sums", *flips(6, both=2, lost=4))
    levels = ["easy"] * 2 + ["hard"] * 4
    probes = {"measure": "probes"}
    part = replace(
        part,
        items=[replace(i, category=c, **probes) for i, c in zip(part.items, levels, strict=True)],
        sources=[part.sources[0].model_copy(update=probes)],
        metrics=[part.metrics[0].model_copy(update=probes | {"id": "probes/mine/sums"})],
    )
    page = report(planted(part))

    page.get_by_text("By difficulty").click()
    row_of(page, "mine/sums, hard").get_by_text("-100.0", exact=True).click()

    expect(page.locator(".outcome")).to_have_text(["lost"] * 4)
