"""Addresses, keys, and what is found out before a run starts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.backends.address import is_server, public_name, read_address
from audit.errors import AuditError
from audit.records import Generation, Message
from tests.backends.server.fake import MODEL, Raw, chat

HELLO = Generation((Message("user", "Hello"),), 8)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_address_is_read_as_people_paste_it(path):
    address = read_address(f" http://gpu-1.lan:8000{path}#org/model:8b", "parent")
    assert (address.base, address.model) == ("http://gpu-1.lan:8000/v1", "org/model:8b")
    assert address.key_variable == "AUDIT_API_KEY_GPU__1_LAN_8000"


def test_hosts_that_differ_in_a_hyphen_or_a_port_share_no_key():
    specs = ["https://a-b.example", "https://a.b.example", "https://a.b.example:8443"]
    assert len({read_address(spec, "parent").key_variable for spec in specs}) == 3


@pytest.mark.parametrize(
    "spec", ["http://me:hunter2@h/v1#m", "http://h/v1?key=hunter2#m", "http://me:hunter2/v1"]
)
def test_credentials_in_an_address_are_refused_and_not_repeated(spec):
    with pytest.raises(AuditError) as refusal:
        read_address(spec, "parent")
    assert "hunter2" not in str(refusal.value)


@given(st.text(max_size=30))
def test_any_address_is_read_or_refused_without_a_traceback(rest):
    try:
        assert read_address(f"http://{rest}", "parent").base.startswith("http://")
    except AuditError as error:
        assert "http://HOST:PORT/v1#MODEL" in str(error)


def test_a_link_to_the_hub_is_no_server():
    assert not is_server("https://huggingface.co/org/model")
    assert not is_server("org/model")


@pytest.mark.parametrize("name", ["/home/me/m.gguf", "C:\\me\\m.gguf", "models/m.gguf"])
def test_a_model_named_by_its_path_is_published_by_its_last_part(name):
    assert public_name(name) == "m.gguf"


def test_an_unreachable_server_is_bad_input(fake, pair):
    fake.stop()
    outcome = pair(modified=fake.spec)
    assert outcome.code == 2 and "no connection" in outcome.err and "modified" in outcome.err


def test_an_unknown_model_gets_the_nearest_name(fake, opened):
    with pytest.raises(AuditError, match=f"Did you mean '{MODEL}'"):
        opened(f"{fake.base}#org/tiny-chot")


def test_a_model_that_is_loaded_on_demand_need_not_be_listed(fake, opened):
    known = lambda call: chat("OK") if call.body["model"] == "other" else Raw(404)  # noqa: E731
    fake.routes["/v1/chat/completions"] = known
    assert opened(f"{fake.base}#other").answer([HELLO], "")[0].text == "OK"


def test_chat_completions_are_all_that_replies_need(fake, opened):
    del fake.routes["/v1/models"]
    assert opened(fake.spec).answer([HELLO], "")[0].text == "Here is how it is done."


def test_a_rejected_key_is_not_repeated_and_the_servers_words_stay_text(fake, opened, monkeypatch):
    monkeypatch.setenv(fake.key_variable, "sk-secret\n")
    fake.routes["/v1/models"] = lambda call: Raw(401, f"\x1b[2J{call.headers['Authorization']}")
    with pytest.raises(AuditError, match=fake.key_variable) as refusal:
        opened(fake.spec)
    assert "Bearer [key]" in str(refusal.value)
    assert "sk-secret" not in str(refusal.value) and "\x1b" not in str(refusal.value)


def test_a_key_that_no_header_can_hold_is_not_repeated(fake, opened, monkeypatch):
    monkeypatch.setenv(fake.key_variable, "sk-secret\nmore")
    with pytest.raises(AuditError) as refusal:
        opened(fake.spec)
    assert "sk-secret" not in str(refusal.value)


def test_no_redirect_and_no_proxy_is_followed(new_fake, opened, monkeypatch):
    server, other = new_fake(), new_fake()
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, other.base.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    moved = Raw(307, headers={"Location": f"{other.base}/chat/completions"})
    server.routes["/v1/chat/completions"] = lambda call: moved
    with pytest.raises(AuditError, match="redirect"):
        opened(server.spec)
    assert other.calls == []


def test_a_wrong_path_is_caught_by_the_first_check(fake, opened):
    with pytest.raises(AuditError, match="HTTP 404"):
        opened(fake.spec.replace("/v1", "/v2")).backend.check([HELLO])
