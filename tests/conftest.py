import contextlib
import io
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from audit.cli.terminal import quiet_libraries

# Tiny models gain nothing from threads, and test workers share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
quiet_libraries()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        lacking("the real benchmarks, prompt sets and labels in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def program():
    """Finds a program that scripts/install-programs provides."""
    path = os.pathsep.join(
        [str(Path(__file__).parents[1] / ".tools/conda/bin"), os.environ["PATH"]]
    )
    return lambda name: shutil.which(name, path=path) or lacking(f"the program {name}")


@pytest.fixture(scope="session")
def small_model():
    """The folder of a real, small chat model."""
    from audit.checkpoints import open_checkpoint
    from audit.errors import AuditError
    from audit.pipeline.demo import PARENT

    try:
        return open_checkpoint(PARENT, "parent").folder
    except AuditError as error:
        return lacking(f"{PARENT}: {error}")


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_CACHE_DIR", str(tmp_path / "store"))


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def audit_cli():
    """Runs `audit ...` in this process, which spares each test the libraries' import time."""
    from audit.cli import main

    def run(*arguments):
        out, err, code = io.StringIO(), io.StringIO(), 0
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code or 0
        return Outcome(code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A parent and a derivative, as folders."""
    from tests import tiny

    root = tmp_path_factory.mktemp("models")
    return tiny.save(root / "parent"), tiny.save(root / "edited", tiny.nudged(tiny.model()))


@pytest.fixture
def pair(audit_cli, models, tmp_path, monkeypatch):
    """Runs `audit pair` on small built-in data, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*flags, parent=models[0], modified=models[1]):
        small = ("--suite", "starter", "--max-new-tokens", 6, "--kl-tokens", 4)
        several = modified if isinstance(modified, list) else [modified]
        return audit_cli("pair", parent, *several, *small, *flags)

    return run


@pytest.fixture
def asked(monkeypatch):
    """The side of each request that reached a model instead of the store."""
    from audit.backends.local.backend import LocalBackend

    sides = []
    answer = LocalBackend.answer

    def watched(self, requests):
        sides.extend([self.checkpoint.side] * len(requests))
        return answer(self, requests)

    monkeypatch.setattr(LocalBackend, "answer", watched)
    return sides
