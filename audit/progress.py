"""How long work tells the user where it stands, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The command line's subclass draws on standard error."""

    def say(self, message: str) -> None:
        """One line of plain text."""

    @contextmanager
    def bar(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each number of steps done."""
        yield lambda steps: None

    @contextmanager
    def overall(self) -> Iterator[Callable[[float, float], None]]:
        """One bar for a whole run, inside which other bars only name the current step.

        Yields a function to call with the share of the work that is done, and the seconds left.
        """
        yield lambda share, seconds: None


SILENT = Progress()
