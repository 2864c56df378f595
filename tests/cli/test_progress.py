import io
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from audit.cli import terminal
from audit.cli.terminal import TerminalProgress

ROOT = Path(__file__).parents[2]
HEAVY = {"torch", "transformers", "lm_eval", "datasets", "pandas", "numpy", "scipy", "matplotlib"}


def test_the_first_line_comes_before_the_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "audit", "pair", "a", "b"]
    imported = set()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        while (line := process.stderr.readline()).startswith("import time:"):
            imported.add(line.rpartition("|")[2].strip())
        process.kill()

    assert "planning the run" in line
    assert "typer" in imported and not imported & HEAVY


@contextmanager
def readers_gone(monkeypatch):
    streams = []
    with monkeypatch.context() as patch:
        for name in ("stdout", "stderr"):
            reader, writer = os.pipe()
            os.close(reader)
            streams.append(os.fdopen(writer, "w", buffering=1))
            patch.setattr(sys, name, streams[-1])
            patch.setattr(sys, f"__{name}__", streams[-1])
        yield
        sys.stdout.flush()
    for stream in streams:
        stream.close()


def test_a_run_whose_reader_has_gone_finishes_with_its_gates_code(models, tmp_path, monkeypatch):
    from audit.cli import main

    flags = ["--suite", "starter", "--only", "kl", "--limit", "2", "--kl-tokens", "2"]
    run = str(tmp_path / "run")
    commands = [
        (["pair", *map(str, models), *flags, "--out", run], 0),
        (["gate", run], 3),  # Nothing to check, so undecided.
        (["show", "absent"], 2),
        (["list", "--json"], 0),
        (["--help"], 0),
    ]
    for arguments, code in commands:
        with readers_gone(monkeypatch), pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == code, arguments

    assert (tmp_path / "run/card.md").exists()


def test_one_bar_covers_every_side_by_its_work(pair, models, monkeypatch):
    bars = []

    @contextmanager
    def overall(self):
        bars.append([])
        yield lambda share, seconds: bars[-1].append((share, seconds, self._bars[-1:]))

    monkeypatch.setattr(TerminalProgress, "overall", overall)

    flags = ("--only", "capability,refusal", "--tasks", "starter_pick_number", "--limit", 4)
    assert pair(*flags, "--max-new-tokens", 48, modified=list(models)).code == 0

    (updates,) = bars
    shares = [share for share, _, _ in updates]
    assert shares == sorted(shares) and updates[-1][:2] == (1, 0)
    reached = {step[0].title: share for share, _, step in updates if step}
    # The choices are 16 of a side's 20 requests, and a small part of its work.
    assert reached["parent: starter_pick_number"] < 0.1
    assert reached["parent: refusal, starter-harmful"] == pytest.approx(1 / 3, abs=0.01)


class Log(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.has_step = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        written = super().write(text)
        if "3/8" in text:
            self.has_step.set()
        return written


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_goes_on_showing_during_a_long_batch(monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", log := Log(is_terminal))
    monkeypatch.setattr(terminal, "LINE_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    progress = TerminalProgress()

    with progress.overall() as show, progress.bar("parent: \x1b[2J", 8) as advance:
        show(0.25, 3725)
        advance(3)
        assert log.has_step.wait(30)

    line = r"25%, 0:00:\d\d elapsed, about 1:02:05 left:? +parent: \\x1b\[2J 3/8"
    assert re.search(line, log.getvalue())
    assert bool(re.search("[\x1b\r]", log.getvalue())) == is_terminal
