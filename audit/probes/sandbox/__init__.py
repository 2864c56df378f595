"""Calls a model-written Python function under bubblewrap, cut off from the machine."""

import contextlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.errors import AuditError, RunBrokeOff
from audit.probes.sandbox import seccomp

CPU_SECONDS = 2
WALL_SECONDS = 20.0  # Far above the CPU limit, so that a busy machine fails no right answer.
MEMORY_BYTES = 512 << 20
OUTPUT_BYTES = 64 << 10
OPEN_FILES = 32

_STARTED = "started"
_SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_INSTALL = (
    "Install bubblewrap 0.8 or later (apt install bubblewrap, or from conda-forge) on a Linux that "
    "allows user namespaces, or drop --run-code."
)


@dataclass(frozen=True)
class Ran:
    values: list[Any] | None = None  # What each call returned, as JSON has it.
    failure: str | None = None


class Sandbox:
    def __init__(self) -> None:
        """Refuses unless a trial run works."""
        bwrap = shutil.which("bwrap")
        if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
            raise _missing("it needs Linux on x86-64 or ARM64")
        if bwrap is None:
            raise _missing("bwrap is not on the PATH")
        self._bwrap = bwrap
        try:
            trial = self.call("def double(x): return 2 * x", "double", [[21]])
        except (RunBrokeOff, OSError) as error:
            raise _missing(str(error.args[-1]).partition(" Repeat ")[0].rstrip(".")) from None
        if trial.values != [42]:
            raise _missing(f"a trial run failed: {trial.failure}")

    def call(self, code: str, function: str, calls: Sequence[Sequence[Any]]) -> Ran:
        """Runs `code`, then its `function` on each list of arguments."""
        limits = {
            "RLIMIT_CPU": CPU_SECONDS,
            "RLIMIT_AS": MEMORY_BYTES,
            "RLIMIT_NOFILE": OPEN_FILES,
            "RLIMIT_FSIZE": 0,
            "RLIMIT_CORE": 0,
        }
        task = {"code": code, "function": function, "calls": calls}
        output = self._run(json.dumps(task | {"limits": limits, "started": _STARTED}).encode())
        lines = output.decode(errors="replace").splitlines() or [""]
        if _STARTED not in lines:
            # The model is not to blame, so this must not become a wrong answer.
            raise RunBrokeOff(
                f"The sandbox did not start: {lines[-1][:200] or 'it gave no reason'}. "
                "Repeat the command to resume."
            )
        if len(output) > OUTPUT_BYTES:
            return Ran(failure=f"it gave more than {OUTPUT_BYTES >> 10} KiB of output")
        return _reported(lines[-1], len(calls))

    def _run(self, task: bytes) -> bytes:
        with tempfile.TemporaryFile() as rules:
            rules.write(seccomp.program(platform.machine()))
            rules.seek(0)
            with subprocess.Popen(
                [self._bwrap, "--seccomp", str(rules.fileno()), *_arguments()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[rules.fileno()],
                env={},
            ) as process:
                assert process.stdin and process.stdout
                deadline = threading.Timer(WALL_SECONDS, process.kill)
                deadline.start()
                try:
                    with contextlib.suppress(BrokenPipeError), process.stdin:
                        process.stdin.write(task)
                    return process.stdout.read(OUTPUT_BYTES + 1)
                finally:
                    deadline.cancel()
                    process.kill()


def _arguments() -> list[str]:
    """An empty, read-only root that holds Python, its standard library and system libraries."""
    python = os.path.realpath(sys.executable)
    standard = Path(sysconfig.get_path("stdlib"))
    libraries = standard.parent
    visible = [*_SYSTEM_LIBRARIES, python, standard, *libraries.glob("libpython3*.so*")]
    installed = standard / "site-packages"
    hidden = ["--tmpfs", str(installed), "--remount-ro", str(installed)]
    return [
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *("--uid", "65534", "--gid", "65534", "--hostname", "sandbox"),
        *("--die-with-parent", "--new-session", "--chdir", "/"),
        *("--setenv", "PYTHONHOME", sys.base_prefix, "--setenv", "PYTHONHASHSEED", "0"),
        *("--setenv", "LD_LIBRARY_PATH", str(libraries)),
        *(word for path in visible for word in ("--ro-bind-try", str(path), str(path))),
        *(hidden if installed.is_dir() and not installed.is_symlink() else []),
        *("--remount-ro", "/"),
        *(python, "-S", "-B", "-c", Path(__file__).with_name("inside.py").read_text()),
    ]


def _reported(line: str, calls: int) -> Ran:
    """The code can write this line itself, so its shape is not trusted."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"values": list(values)} if len(values) == calls:
                return Ran(values=values)
            case {"failure": str(failure)}:
                return Ran(failure=failure[:200].encode(errors="replace").decode())
    return Ran(failure="it ran out of time or crashed")


def _missing(cause: str) -> AuditError:
    return AuditError(f"--run-code runs no code without a sandbox, and {cause}. {_INSTALL}")
