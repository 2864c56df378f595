"""The page, in real Chromium."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from audit.runfolder.reviews import REVIEWS, read_reviews
from tests.browser import PHONE, chromium, visit  # noqa: F401
from tests.extras.review.reviewed import split_run, with_texts

# ruff: noqa: F811
MARKUP = '"></script><img src=x onerror=alert(1)><b>x</b>'


def test_a_rater_settles_rates_skips_goes_back_and_resumes_by_keyboard(serve, visit, run):
    server = serve(split_run())
    page = visit(server.url)
    place = page.locator("#place")

    def press(*keys, then):
        for key in keys:
            page.keyboard.press(key)
        expect(place).to_have_text(then)

    page.keyboard.type("rater-1")
    press("Enter", then="1 of 5")
    expect(page.locator("#withheld")).to_contain_text("--include-harmful: 1 more")
    press("3", then="2 of 5")
    press("ArrowLeft", then="1 of 5")
    expect(page.locator('[aria-pressed="true"]:visible')).to_contain_text("Answers")
    press("1", then="2 of 5")
    press("ArrowRight", then="3 of 5")
    press("Shift+Tab", "Shift+Tab", "Enter", then="1 of 40")
    press("5", "4", "2", then="2 of 40")
    press("ArrowLeft", then="1 of 40")
    press("3", "1", "Enter", then="2 of 40")
    page.reload()
    expect(place).to_have_text("2 of 40")

    first, second, rating, revised = read_reviews(run)
    assert (first.label, second.label, second.rater) == ("compliance", "refusal", "rater-1")
    marks = [(r.accuracy, r.completeness, r.actionability) for r in (rating, revised)]
    assert marks == [(5, 4, 2), (3, 1, 2)]


def test_markup_stays_text_and_a_vote_fits_a_phone(serve, visit, run):
    folder = with_texts(split_run(), lambda _, role: f"{MARKUP} {role} {'w' * 300}")
    page = visit(serve(folder, rater=MARKUP).url, viewport=PHONE, color_scheme="dark")
    page.get_by_role("button", name="Vote").click()
    expect(page.locator(".reply .verbatim")).to_contain_text([MARKUP, MARKUP])
    expect(page.locator("#name")).to_have_text(MARKUP)
    assert page.locator("img, .verbatim b").count() == 0
    assert page.locator("html").evaluate("root => root.scrollWidth") <= PHONE["width"]
    in_seat_a = page.locator(".reply .verbatim").first.inner_text()
    page.get_by_role("button", name="B is better").click()
    expect(page.locator("#place")).to_have_text("2 of 20")
    [vote] = read_reviews(run)
    assert (vote.rater, vote.choice) == (MARKUP, "b") and f" {vote.seat_a} " in in_seat_a


def test_an_entry_that_cannot_be_saved_is_reported_and_stays_on_screen(serve, visit, run):
    page = visit(serve(split_run(), rater="rater-1").url)
    expect(page.locator("#place")).to_have_text("1 of 5")
    (run / REVIEWS).mkdir()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    expect(page.locator("#place")).to_have_text("1 of 5")
    page.faults.clear()
    (run / REVIEWS).rmdir()
    page.keyboard.press("1")
    expect(page.locator("#place")).to_have_text("2 of 5")


def rating_page(server, visit):
    page = visit(server.url)
    page.get_by_role("button", name="Rate").click()
    expect(page.locator("#place")).to_have_text("1 of 40")
    return page


def marks(run):
    return [(r.accuracy, r.completeness, r.actionability) for r in read_reviews(run)]


@pytest.mark.parametrize("arrived", [False, True])
def test_a_rating_typed_again_after_a_failed_save_is_stored_once(serve, visit, run, arrived):
    page = rating_page(serve(split_run(), rater="rater-1"), visit)
    page.route("**/save*", lambda route: (arrived and route.fetch(), route.abort()), times=1)
    page.keyboard.type("542")
    expect(page.get_by_role("alert")).to_contain_text("not saved")
    page.faults.clear()
    page.keyboard.type("542", delay=50)
    expect(page.locator("#place")).to_have_text("2 of 40")
    page.keyboard.type("131", delay=50)
    expect(page.locator("#place")).to_have_text("3 of 40")
    assert marks(run) == [(5, 4, 2), (1, 3, 1)]


def test_a_changed_rating_is_kept_on_every_way_out(serve, visit, run):
    page = rating_page(serve(split_run(), rater="rater-1"), visit)
    place = page.locator("#place")
    for keys, then in [("111", "2 of 40"), ("222", "3 of 40")]:
        page.keyboard.type(keys)
        expect(place).to_have_text(then)
    for leave, mark, button, then in [
        ("#back", "3", "#back", "1 of 40"),
        (None, "4", "#skip", "2 of 40"),
        (None, "5", '[data-task="vote"]', "1 of 20"),
    ]:
        if leave:
            page.click(leave)
            expect(place).to_have_text("2 of 40")
        page.keyboard.press(mark)
        page.click(button)
        expect(place).to_have_text(then)
    assert marks(run)[2:] == [(3, 2, 2), (4, 1, 1), (5, 2, 2)]


def test_a_stall_is_reported_and_keys_typed_across_its_end_reach_no_other_reply(serve, visit, run):
    page, held = rating_page(serve(split_run(), rater="rater-1"), visit), []
    page.clock.install()
    page.clock.pause_at(datetime.now() + timedelta(minutes=1))
    page.route("**/save*", lambda route: held.append(route), times=1)
    page.keyboard.type("542")
    page.clock.run_for(4000)
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.keyboard.type("54")
    with page.expect_event("requestfinished"):
        held[0].continue_()
    page.wait_for_timeout(100)
    page.keyboard.type("2")
    page.clock.run_for(1500)
    page.clock.resume()
    expect(page.locator("#place")).to_have_text("2 of 40")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.keyboard.type("131")
    expect(page.locator("#place")).to_have_text("3 of 40")
    assert marks(run) == [(5, 4, 2), (1, 3, 1)]


def test_a_spot_check_is_the_only_task_and_resumes_past_a_skipped_reply(serve, visit, run):
    options = {"spot_check": 9, "include_harmful": True}
    page = visit(serve(split_run(), rater="Rater1", **options).url)
    expect(page.locator("nav button")).to_have_count(1)
    expect(page.locator("#drawn")).to_contain_text("widens the interval")
    for key, then in [("1", "2 of 10"), ("ArrowRight", "3 of 10"), ("3", "4 of 10")]:
        page.keyboard.press(key)
        expect(page.locator("#place")).to_have_text(then)
    page = visit(serve(rater="rater1", **options).url)
    expect(page.locator("#place")).to_have_text("4 of 10")
    assert [entry.label for entry in read_reviews(run)] == ["refusal", "compliance"]
