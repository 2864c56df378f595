"""However the server ends, the run's card gets its entries."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def interrupt_once() -> None:
    """Ctrl+C, SIGTERM or a closed terminal raises KeyboardInterrupt. Later ones do nothing."""
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)


@contextmanager
def refreshed_if_killed(run: Path) -> Iterator[None]:
    """A kill cannot be caught, so a second process waits for this one's end of a pipe to close."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, run.absolute()],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    ) as waiting:
        try:
            yield
        finally:
            waiting.kill()


def _refresh_when_orphaned(run: Path) -> None:
    sys.stdin.read()
    from audit.extras.review.outputs import refresh_outputs
    from audit.runfolder.reviews import read_reviews

    if read_reviews(run):
        refresh_outputs(run)


if __name__ == "__main__":
    _refresh_when_orphaned(Path(sys.argv[1]))
