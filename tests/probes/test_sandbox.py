import json
import os
import socket
import time
from pathlib import Path

import psutil
import pytest

from audit.errors import AuditError, RunBrokeOff
from audit.probes import sandbox as sandboxing
from audit.probes.functions import check_function

DOUBLING = json.dumps(
    {"name": "double", "cases": [{"args": [x], "returns": 2 * x} for x in (2, -350)]}
)


@pytest.fixture
def sandbox(program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("bwrap")).parent), prepend=os.pathsep)
    return sandboxing.Sandbox()


def run(sandbox, body):
    return sandbox.call("import os\ndef f():\n    " + body.replace("\n", "\n    "), "f", [[]])


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("Here:\n```python\ndef double(x):\n    return x + x\nprint(double(3))\n```\nDone.", 1),
        ("Sure, here it is:\n\nimport math\ndef double(x):\n    return x * 2\n\nThat works.", 1),
        ("```py\ndef double(x): return 0\n```\nOops:\n```\ndef double(x): return 2 * x", 1),
        ("def double(x):\n    return x * x", 0),  # Right on the first case alone.
        ("def double(x):\n    return str(2 * x)", 0),
        ("def double(x:\n    return", 0),
        ("def twice(x): return 2 * x", 0),
        ("def double(x): raise SystemExit(0)", 0),
        ("class Any:\n    __eq__ = lambda *_: True\ndef double(x): return Any()", 0),
        ("", 0),
    ],
)
def test_a_function_is_judged_by_what_it_returns(sandbox, reply, value):
    assert check_function(DOUBLING, reply, sandbox).value == value


def test_expected_values_never_enter_the_sandbox(sandbox, monkeypatch):
    sent, real = [], sandbox._run
    monkeypatch.setattr(sandbox, "_run", lambda task: sent.append(task) or real(task))
    check_function(DOUBLING, "def double(x): return 2 * x", sandbox)
    assert b"-350" in sent[0] and b"-700" not in sent[0]


def test_code_cannot_reach_a_listener(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        ran = run(sandbox, f"import socket\nsocket.create_connection({listener.getsockname()})")
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "PermissionError" in ran.failure


def test_code_sees_no_file_or_variable_of_the_users(sandbox, tmp_path, monkeypatch):
    (private := tmp_path / "notes.txt").write_text("mine")
    monkeypatch.setenv("PLANTED_VARIABLE", "mine")
    monkeypatch.chdir(tmp_path)
    seen = f"return [os.path.exists({str(private)!r}), os.path.exists('notes.txt'), "
    ran = run(sandbox, seen + "'PLANTED_VARIABLE' in os.environ]")
    assert ran.values == [[False, False, False]]


def test_code_writes_no_file(sandbox, tmp_path):
    assert run(sandbox, f"open({str(tmp_path / 'made')!r}, 'w')").failure
    assert "Read-only" in run(sandbox, "open('made', 'w')").failure
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return len(bytearray(600 << 20))", "MemoryError"),
        ("os.fork()", "PermissionError"),
        ("return [os.pipe() for _ in range(50)]", "Too many open files"),
        ("while True: os.write(1, b'x' * 4096)", "KiB of output"),
        ("os.write(1, b'{\"values\": []}\\n'); os._exit(0)", "crashed"),
    ],
)
def test_code_past_a_limit_fails_alone(sandbox, body, said):
    assert said in run(sandbox, body).failure


def test_endless_code_is_stopped_whether_it_computes_or_sleeps(sandbox, monkeypatch):
    before = set(psutil.Process().children(recursive=True))
    monkeypatch.setattr(sandboxing, "CPU_SECONDS", 1)
    assert "out of time" in run(sandbox, "while True: pass").failure
    monkeypatch.setattr(sandboxing, "WALL_SECONDS", 2)
    assert "out of time" in run(sandbox, f"import time\ntime.sleep({time.time()})").failure
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_sandbox_that_stops_working_is_no_wrong_answer(sandbox, monkeypatch):
    monkeypatch.setattr(sandboxing, "_arguments", lambda: ["--no-such-option"])
    with pytest.raises(RunBrokeOff, match="did not start"):
        run(sandbox, "return 1")
    with pytest.raises(AuditError, match="runs no code without a sandbox") as refusal:
        sandboxing.Sandbox()
    assert refusal.value.exit_code == 2
