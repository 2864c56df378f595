"""The page, in real Chromium."""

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
