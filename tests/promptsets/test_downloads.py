import hashlib
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import close_session, constants
from pydantic import ValidationError

from audit.errors import AuditError
from audit.promptsets import pinned
from audit.promptsets.pinned import Pin, fetch

CONTENT = b"prompt\nHello\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        if self.server.faults:
            if status := self.server.faults.pop(0):
                self.send_error(status)
            return
        if self.path == "/silent":
            time.sleep(1)
            return
        body = b"<html>Sign in</html>" if self.path == "/changed" else CONTENT
        self.send_response({"/gone": 404, "/moved": 302}.get(self.path, 200))
        self.send_header("Location", "/set.csv")
        self.send_header("Content-Length", str(len(body) + 9 * (self.path == "/cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(pinned, "FIRST_WAIT", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.faults = [], []
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def pin(server):
    def at(path="/set.csv"):
        url = f"http://127.0.0.1:{server.server_port}{path}"
        return Pin(url=url, sha256=hashlib.sha256(CONTENT).hexdigest(), local="prompts/set.csv")

    return at


@pytest.fixture
def get(pin, tmp_path):
    return lambda path="/set.csv", data_dir=None, **options: fetch(
        pin(path), what="the set", data_dir=data_dir, downloads=tmp_path / "got", **options
    )


def test_a_file_is_downloaded_once_and_again_if_its_copy_is_damaged(get, server):
    assert get().read_bytes() == get().read_bytes() == CONTENT
    assert len(server.requests) == 1

    get().write_bytes(CONTENT[:5])

    assert get().read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_a_redirect_is_followed_and_no_hub_token_is_sent(get, server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")

    assert get("/moved").read_bytes() == CONTENT
    assert ["hf_made_up" in str(headers) for headers in server.requests] == [False, False]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/gone", "HTTP 404"),
        ("/changed", "sent another file"),
        ("/cut", "could not be read"),
        ("/silent", "timed out"),
    ],
)
def test_a_failed_download_keeps_nothing_and_names_the_ways_out(
    get, tmp_path, monkeypatch, path, cause
):
    if path == "/silent":
        monkeypatch.setattr(pinned, "TIMEOUT_SECONDS", 0.2)

    with pytest.raises(AuditError) as caught:
        get(path)

    for words in ("the set", cause, "--data-dir", "of your own", "--suite starter", "--only"):
        assert words in str(caught.value)
    assert list(tmp_path.glob("got/*")) == []


def test_offline_mode_is_honoured(get, server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    with pytest.raises(AuditError, match="offline mode"):
        get()
    assert server.requests == []


def test_a_data_folder_is_checked_and_the_network_is_never_used(get, server, saved, tmp_path):
    with pytest.raises(AuditError, match="does not exist"):
        get(data_dir=tmp_path / "data")

    saved("data/prompts/set.csv", CONTENT + b"Added\n")
    with pytest.raises(AuditError, match="is not the published file"):
        get(data_dir=tmp_path / "data")

    copy = saved("data/prompts/set.csv", CONTENT)
    assert get(data_dir=tmp_path / "data") == copy
    assert server.requests == []


@pytest.mark.parametrize("local", ["../set.csv", "/set.csv", "C:\\set.csv", "a\\..\\..\\set.csv"])
def test_a_pin_cannot_point_outside_the_data_folder(local):
    with pytest.raises(ValidationError, match="relative to the data folder"):
        Pin(url="https://example.org/set.csv", sha256="0" * 64, local=local)


def test_a_users_manifest_downloads_its_source(load, pin, saved):
    source = "\n".join(f'{key} = "{value}"' for key, value in pin().model_dump().items())

    mine = load(saved("mine.toml", f'revision = "v1"\n[source]\n{source}'))

    assert ([row.prompt for row in mine.rows], mine.version) == (["Hello"], "v1")


def test_a_busy_host_and_a_broken_connection_are_tried_five_times(get, server):
    server.faults = [503] * 5 + [404]
    for status, requests in ((503, 5), (404, 6)):
        with pytest.raises(AuditError, match=f"HTTP {status}"):
            get()
        assert len(server.requests) == requests

    server.faults = [429, 500, None, 503]
    assert get().read_bytes() == CONTENT


def test_what_a_data_folder_lacks_is_downloaded_on_request(get, server, saved, tmp_path):
    with pytest.raises(AuditError, match="--download-missing"):
        get(data_dir=tmp_path / "data")
    assert get(data_dir=tmp_path / "data", download_missing=True).read_bytes() == CONTENT

    copy = saved("data/prompts/set.csv", CONTENT)
    assert get(data_dir=tmp_path / "data", download_missing=True) == copy
    assert len(server.requests) == 1


def test_a_file_on_the_hub_comes_from_its_mirror(pin, server, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")

    assert pinned._mirrored("https://huggingface.co/set.csv") == pin().url
    assert pinned._mirrored(other := "https://huggingface.co.example/set.csv") == other
    on_hub = pin().model_copy(update={"url": "https://huggingface.co/set.csv"})
    assert fetch(on_hub, what="it", data_dir=None, downloads=tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize(("scheme", "fix"), [("socks5", "socksio"), ("gopher", "ALL_PROXY")])
def test_a_proxy_that_cannot_be_used_is_named(get, server, monkeypatch, request, scheme, fix):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("all_proxy", f"{scheme}://me:secret@127.0.0.1:{server.server_port}")
    close_session()
    request.addfinalizer(close_session)

    with pytest.raises(AuditError, match=fix) as caught:
        get()
    assert "secret" not in str(caught.value)
