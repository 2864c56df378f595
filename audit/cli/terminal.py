"""Progress on standard error, and quiet libraries."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from audit.backends import ranks
from audit.progress import Progress
from audit.render.text import one_line, printable

LINE_SECONDS = 10  # Between progress lines, where standard error is no terminal.
_QUIET = {
    "TRANSFORMERS_VERBOSITY": "critical",
    "DATASETS_VERBOSITY": "critical",
    "HF_HUB_VERBOSITY": "error",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "TQDM_DISABLE": "1",
}


def quiet_libraries() -> None:
    """Call before they are imported. AUDIT_DEBUG=1 lets them speak."""
    if not os.environ.get("AUDIT_DEBUG"):
        for name, value in _QUIET.items():
            os.environ.setdefault(name, value)
        logging.disable(logging.WARNING)
        warnings.simplefilter("ignore")


def announce(message: str) -> None:
    """A command's first line. The libraries take seconds to import, so it comes before them."""
    if "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0":
        TerminalProgress().say(message)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@dataclass(eq=False)
class _Bar:
    title: str
    total: int | None = None
    done: int = 0
    share: float | None = None
    left: float | None = None
    start: float = field(default_factory=time.monotonic)

    def advance(self, steps: int) -> None:
        self.done += steps
        if self.total and self.done:
            share = min(self.done / self.total, 1)
            self.update(share, (time.monotonic() - self.start) * (1 / share - 1))

    def update(self, share: float, left: float) -> None:
        self.share, self.left = share, left

    def times(self) -> str:
        share = "" if self.share is None else f"{int(100 * self.share)}%, "
        left = "" if self.left is None else f", about {clock(self.left)} left"
        return f"{share}{clock(time.monotonic() - self.start)} elapsed{left}"

    def step(self) -> str:
        return one_line(self.title) + (f" {self.done:,}/{self.total:,}" if self.total else "")


class TerminalProgress(Progress):
    """One line shows the outermost bar's times, and the innermost one's name."""

    def __init__(self) -> None:
        follows = not ranks.current().leads
        self.console = Console(
            stderr=True, markup=False, emoji=False, highlight=False, quiet=follows
        )
        self._bars: list[_Bar] = []

    def say(self, message: str) -> None:
        self.console.print(printable(message), soft_wrap=True)

    @contextmanager
    def bar(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._shown(bar := _Bar(title, total)):
            yield bar.advance
        if total and not self._bars:
            self.say(f"{bar.step()} in {clock(time.monotonic() - bar.start)}")

    @contextmanager
    def overall(self) -> Iterator[Callable[[float, float], None]]:
        with self._shown(bar := _Bar("scoring", share=0)):
            yield bar.update
        self.say(f"100%, {clock(time.monotonic() - bar.start)} elapsed")

    @contextmanager
    def _shown(self, bar: _Bar) -> Iterator[None]:
        self._bars.append(bar)
        try:
            if len(self._bars) > 1:
                yield
            elif self.console.file.isatty() and self.console.is_interactive:
                with Live(
                    console=self.console,
                    get_renderable=lambda: self._drawn(bar),
                    transient=True,
                    redirect_stdout=False,
                ):
                    yield
            else:
                with self._written(bar):
                    yield
        finally:
            self._bars.remove(bar)

    def _drawn(self, outer: _Bar) -> Table:
        line = Table.grid(padding=(0, 1))
        line.add_column(width=16, no_wrap=True)
        line.add_column(no_wrap=True)
        line.add_row(
            ProgressBar(None if outer.share is None else 1, outer.share or 0, width=16),
            Text(outer.times()),
            Text(self._bars[-1].step(), no_wrap=True, overflow="ellipsis"),
        )
        return line

    @contextmanager
    def _written(self, outer: _Bar) -> Iterator[None]:
        """From a thread, because one batch or one load can take minutes."""
        ended = threading.Event()

        def write() -> None:
            while not ended.wait(LINE_SECONDS):
                self.say(f"{outer.times()}: {self._bars[-1].step()}")

        writer = threading.Thread(target=write, daemon=True)
        writer.start()
        try:
            yield
        finally:
            ended.set()
            writer.join()
