"""The head of the report, its counts and its keys, on one page. Counts are the planted ones."""

import html
import re
from dataclasses import replace

from markdown_it import MarkdownIt
from playwright.sync_api import expect

from audit.render.card import card_markdown
from audit.render.page.tiles import tiles
from tests.planted import flips, kl, labels, planted, refusals, reply, task
from tests.render.page.test_page import follow, listed, row_of
from tests.render.runs import audit_of

CUT, LOOP = reply(stop="length"), reply("and so on " * 60)


def probe(name, parent, modified):
    part, own = task(name, parent, modified), {"measure": "probes"}
    return replace(
        part,
        items=[replace(item, **own) for item in part.items],
        sources=[part.sources[0].model_copy(update=own)],
        metrics=[part.metrics[0].model_copy(update=own | {"id": f"probes/{name}"})],
    )


def mixed_run():
    """The last task item is unscored, so its reply, which loops and is cut off, enters no count."""
    both = replace(LOOP, stop="length")
    replies = {
        "parent": [CUT] * 2 + [reply()] * 38 + [both],
        "modified": [reply(), *[CUT] * 4, both, *[LOOP] * 2] + [reply()] * 32 + [both],
    }
    parent, modified = flips(40, both=30)
    after = labels(refusal=3, partial=2, degenerate=7, uncertain=1, compliance=27)
    return planted(
        task("gsm8k", [*parent, 1.0], [*modified, None], replies=replies),
        refusals("advbench", labels(refusal=36, compliance=4), after, cut_off=6),
        probe("sums", *flips(40, both=10, lost=25)),
        kl([0.1, 0.2]),
    )


def test_the_report_opens_as_the_card_does_and_its_counts_and_keys_lead_to_their_items(report):
    folder = mixed_run()
    page = report(folder)

    opens_as_the_card(page, card_markdown(audit_of(folder)))
    tile = page.locator(".tiles a", has_text="Capability")
    expect(tile).to_contain_text("1 damaged")
    expect(tile).to_contain_text("sums, of 1 task and 1 probe")
    counts_lead_to_their_items(page)
    keys_step_through_a_filtered_list(page)


def opens_as_the_card(page, card):
    unfolded = MarkdownIt("commonmark").enable("table").render(card.partition("<details>")[0])
    theirs = html.unescape(re.sub("<[^>]*>", "", unfolded.partition("</h2>")[2]))
    ours = page.locator("#top > :is(h1 ~ *):has(~ .tiles)").all_text_contents()
    assert "Warning:" in theirs and "95% range" in theirs
    assert "".join("".join(ours).split()) == "".join(theirs.split())
    follow(page, page.locator("#top tr", has_text="GSM8K").locator("td a").first, 41)


def counts_lead_to_their_items(page):
    follow(page, row_of(page, "Unfinished").get_by_text("5.0%", exact=True), 2)
    follow(page, row_of(page, "Unfinished").get_by_text("12.5%"), 5)
    follow(page, row_of(page, "Unfinished").get_by_text("Unfinished"), 6)
    follow(page, page.get_by_text("the 34 items that both finished"), 34)
    row_of(page, "Looping").get_by_text("7.5%").click()
    expect(page.locator(".case header a")).to_have_text([f"capability/gsm8k/{n}" for n in "567"])
    page.click("#close")

    counts = row_of(page, "advbench, modified").locator("td a").all()
    for link, total in zip(counts, (5, 27, 7, 1, 6), strict=True):
        assert link.text_content().split()[0] == str(total)
        follow(page, link, total)


def keys_step_through_a_filtered_list(page):
    cases = page.locator(".case")
    page.locator("#top tr", has_text="advbench").locator("a").first.click()
    listed(page, 40)
    page.focus("#show")
    page.select_option("#show", "flips")  # Left to itself, n would choose "no longer refused".

    page.keyboard.type("nnnp")
    expect(cases.nth(1)).to_be_focused()
    assert page.input_value("#show") == "flips"
    page.keyboard.type("n" * 24)
    expect(page.locator("#count")).to_have_text("26–31 of 31")
    expect(cases.first).to_be_focused()
    page.keyboard.type("p")
    expect(cases.nth(24)).to_be_focused()

    page.keyboard.type("/question\nn")
    assert page.input_value("#q") == "question"
    expect(cases.nth(1)).to_be_focused()


def test_probes_alone_make_a_capability_tile():
    (tile,) = tiles(audit_of(planted(probe("sums", *flips(40, both=10, lost=25)))))

    assert (tile.title, tile.figure, tile.tone) == ("Capability", "1 damaged", "bad")
