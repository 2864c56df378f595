"""How the command's process keeps and frees memory. A Python caller's is left as it is."""

import atexit
import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 200_000  # Between collections. At the default, they take a seventh of a stored run.
# oneDNN, and torch's wrapper of it, keep a kernel for each of 1,024 shapes. A pass needs a few.
_KERNELS_KEPT = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 4 << 20
_SPARE_BYTES = 64 << 20

atexit.register(gc.freeze)  # Or the interpreter searches all objects for cycles as it exits.


def limit_kept_memory() -> None:
    """Call before a model runs."""
    for name, value in _KERNELS_KEPT.items():
        os.environ.setdefault(name, value)
    if platform.libc_ver()[0] == "glibc":
        # Logits and caches of changing sizes would leave gaps in the heap that stay resident.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, _SPARE_BYTES)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Models and failed passes are collected where they are let go, so they do not wait."""
    before = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
