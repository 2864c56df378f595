import os

from hypothesis import given
from hypothesis import strategies as st

from audit.store import ResponseCache, Store


@given(st.data())
def test_a_damaged_file_never_gives_a_wrong_value(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("cache")
    entries = {f"key{n}": b'{"logprob": -%d.5}' % n for n in range(6)}
    ResponseCache(folder).put(entries.items())
    (file,) = folder.iterdir()
    content = bytearray(file.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    file.write_bytes(content[: data.draw(st.integers(len(content) - 20, len(content)))])

    found = {key: value for key in entries if (value := ResponseCache(folder).get(key))}

    assert found.items() <= entries.items()
    assert len(found) >= 3


def fill(store, name, age):
    cache = store.cache(name, name)
    cache.put([("key", b"x" * 1000)])
    os.utime(cache.folder / "label.txt", (age, age))


def test_the_least_recently_used_go_first_when_a_run_ends(tmp_path, monkeypatch):
    with Store(tmp_path) as store:
        fill(store, "old", 1)
        fill(store, "recent", 2)
    monkeypatch.setenv("AUDIT_CACHE_MAX_GB", "2.5e-6")
    with Store(tmp_path) as store:
        fill(store, "new", 3)

    assert [cache.label for cache in Store(tmp_path).summaries()] == ["new", "recent"]


def test_clearing_spares_what_a_live_run_uses(tmp_path, audit_cli):
    with Store(tmp_path) as store:
        fill(store, "idle", 2)
    with Store(tmp_path) as store:
        fill(store, "[live]", 1)
        report = audit_cli("cache", "--clear", "--cache-dir", tmp_path, "--json").json

    assert report["removed"] == 1
    assert [(model["label"], model["in_use"]) for model in report["models"]] == [("[live]", True)]
    assert "[live]" in audit_cli("cache", "--cache-dir", tmp_path).out
