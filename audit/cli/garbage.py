"""Python's garbage collector, set for a command that keeps nearly every object that it makes."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 200_000  # Between collections. At the default, they take a seventh of a stored run.

atexit.register(gc.freeze)  # Or the interpreter searches all objects for cycles as it exits.


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Models and failed passes are collected where they are let go, so they do not wait."""
    before = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
