"""Slips on the command line end in a message, and never cost anyone a file."""

import errno
import shutil

import pytest

import audit
from audit.backends.local.backend import LocalBackend
from audit.pipeline.job import make_job
from audit.store import Store

SMALL = ("--only", "kl", "--limit", 2)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--parent-id", "/home/me/base"), "Give a Hub id"),
        (("--model-id", "C:\\Users\\me\\edited"), "Give a Hub id"),
        (("--name", "caf\udce9"), "not UTF-8"),
        (("--note", "by=caf\udce9"), "not UTF-8"),
        (("--harmful", "caf\udce9.txt"), "not UTF-8"),
        (("--out", "x" * 300), "too long"),
        (("--suite", "x" * 300), "too long"),
        (("--batch-size", 0), "greater than 0"),
        (("--until-decided",), "--policy"),
    ],
)
def test_a_flag_that_cannot_work_stops_before_any_answer(pair, asked, flags, said):
    outcome = pair(*SMALL, *flags)

    assert (outcome.code, asked) == (2, [])
    assert said in outcome.err


def test_a_read_only_store_is_named(pair, monkeypatch):
    def refuse(self, identity, label):  # Permission bits do not bind root.
        raise OSError(errno.EROFS, "Read-only file system", str(self.root))

    monkeypatch.setattr(Store, "cache", refuse)

    outcome = pair(*SMALL, "--cache-dir", "kept")

    assert outcome.code == 2 and "kept: Read-only" in outcome.err


def test_junk_in_the_store_is_passed_over_and_strangers_folders_survive_clearing(
    pair, audit_cli, asked, tmp_path
):
    caches = tmp_path / "store/shelves"
    first = pair(*SMALL, "--json").json
    for cache in caches.iterdir():
        for name in ("a.lines", "b.scratch", "c.lease"):
            (cache / name).mkdir()
        (cache / "d.lines").symlink_to("nowhere")
    (caches / "books").mkdir()
    (caches / "books/novel.part").write_text("mine")
    asked.clear()

    assert (pair(*SMALL, "--json").json["divergences"], asked) == (first["divergences"], [])
    assert audit_cli("cache", "--clear", "--json").json["removed"] == 2
    assert (caches / "books/novel.part").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "recipes"),
    [("deltas.png", 1), ("report.html", 1), ("recipes.md", 1), ("recipes.md", 2)],
)
def test_files_that_a_run_would_replace_stop_it(pair, models, tmp_path, name, recipes):
    (tmp_path / name).write_text("mine")
    modified = [models[1], shutil.copytree(models[0], tmp_path / "copy")][:recipes]

    assert pair(*SMALL, "--out", ".", modified=modified).code == 2
    assert (tmp_path / name).read_text() == "mine"


def test_a_card_never_goes_into_the_runs_data_and_a_damaged_run_has_a_way_out(
    pair, audit_cli, tmp_path
):
    pair(*SMALL, "--out", "run")
    manifest = tmp_path / "run/run.json"
    whole = manifest.read_bytes()

    assert audit_cli("card", "run", "--into", manifest).code == 2
    assert manifest.read_bytes() == whole

    manifest.write_bytes(whole[:40])
    outcome = pair(*SMALL, "--out", "run")

    assert outcome.code == 2 and "another --out" in outcome.err


def test_a_config_saved_on_windows_finds_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = tmp_path / "mine.toml"
    config.write_bytes(b'\xef\xbb\xbfout = "~/run"\r\ndata-dir = "~"\r\nas-shipped = true\r\n')

    job = make_job({"config": config})

    assert (job.options.out, job.options.data_dir) == (tmp_path / "run", tmp_path)
    assert job.settings.as_shipped


def test_notes_from_python_may_be_numbers(models, tmp_path):
    small = {"suite": "starter", "only": "kl", "limit": 2, "kl_tokens": 2}

    outcome = audit.pair(*models, **small, out=tmp_path / "run", note={"layer": 12})

    assert "layer=12" in (outcome.path / "card.md").read_text(encoding="utf-8")


def test_ctrl_c_says_how_to_resume_and_the_plan_names_an_empty_measure(pair, monkeypatch):
    def interrupt(self, requests):
        raise KeyboardInterrupt

    monkeypatch.setattr(LocalBackend, "answer", interrupt)

    outcome = pair("--only", "kl,probes", "--limit", 2)

    assert outcome.code == 130 and "repeat the command" in outcome.err
    assert "probes: nothing to measure" in outcome.err
