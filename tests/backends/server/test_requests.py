"""Retries, limits and concurrency."""

import signal
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.backends.server import client
from audit.records import Generation, Message
from tests.backends.server.fake import HANG_UP, Raw, chat


def asking(*texts):
    return [Generation((Message("user", str(text)),), 8) for text in texts]


def test_retry_after_is_seconds_or_a_date_and_is_capped():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    assert 30 < client.seconds_to_wait(soon) <= 50
    assert [client.seconds_to_wait(text) for text in ("7", "86400", "-3", "nan")] == [7, 60, 0, 0]


@given(st.text(max_size=40))
def test_no_header_gives_a_wait_out_of_bounds(text):
    assert 0 <= client.seconds_to_wait(text) <= 60


def test_a_busy_server_is_asked_again_after_the_wait_it_names(fake, opened, monkeypatch):
    replies, waits = iter([Raw(429, headers={"Retry-After": "17"}), HANG_UP, chat("Done")]), []
    fake.reply = lambda call: next(replies)
    server = opened(fake.spec)
    monkeypatch.setattr(server.backend._client._closed, "wait", waits.append)

    assert server.answer(asking("a"), "")[0].text == "Done"
    assert waits[0] == 17 and waits[1] < 1


@pytest.mark.parametrize(
    ("fault", "error", "attempts"),
    [
        (Raw(500, "I cannot help"), "HTTP 500", 5),
        (Raw(400, "too long"), "HTTP 400", 1),
        (HANG_UP, "no connection", 5),
        (Raw(200, "<html>"), "unreadable response", 5),
        (Raw(200, "[" * 3000), "unreadable response", 5),
        ({"error": {"message": "I cannot help"}}, "unreadable response", 5),
        ({"choices": []}, "unreadable response", 5),
        (chat("", "content_filter"), "reply ended by the server (content_filter)", 1),
        (chat("x" * 2**20), "response over 1 MiB", 1),
    ],
)
def test_a_fault_is_an_error_never_a_reply_and_is_not_remembered(
    fake, opened, monkeypatch, fault, error, attempts
):
    monkeypatch.setattr(client, "LARGEST_RESPONSE", 2**20)
    fake.reply = lambda call: fault
    server = opened(fake.spec)

    (response,) = server.answer(asking("a"), "")
    assert (response.error, response.text, len(fake.asked)) == (error, None, attempts)
    fake.reply = lambda call: chat("Done")
    assert server.answer(asking("a"), "")[0].text == "Done"


def test_a_request_that_stalls_times_out(fake, opened):
    over = threading.Event()
    fake.reply = lambda call: over.wait(30) and HANG_UP
    (response,) = opened(fake.spec, timeout=1).answer(asking("a"), "")
    over.set()
    assert (response.error, len(fake.asked)) == ("timed out", 2)


def test_sixteen_requests_are_in_flight_and_replies_keep_their_order(fake, opened):
    together, flying, peaks = threading.Barrier(16, timeout=30), set(), []

    def reply(call):
        flying.add(call.text)
        together.wait()
        peaks.append(len(flying))
        flying.remove(call.text)
        return chat(call.text)

    fake.reply = reply
    responses = opened(fake.spec).answer(asking(*range(48)), "")
    assert [one.text for one in responses] == [str(number) for number in range(48)]
    assert max(peaks) == 16


def test_ctrl_c_does_not_wait_for_requests_in_flight(fake, opened, request):
    # A shell's background jobs ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    over, ended = threading.Event(), []

    def reply(call):
        if not over.is_set():  # A retry must not interrupt the tests themselves.
            signal.raise_signal(signal.SIGINT)
        ended.append(over.wait(30))
        return HANG_UP

    fake.reply = reply
    with pytest.raises(KeyboardInterrupt):
        opened(fake.spec, concurrency=1).answer(asking("a", "b"), "")
    assert (ended, fake.asked) == ([], ["a"])
    over.set()
