"""How much goes into one pass, from the memory that is free."""

import contextlib
import gc
import logging
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import psutil
import torch

from audit.backends.engine.footprint import Footprint
from audit.backends.engine.traits import Traits

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "alloc_failed",
    "bad_alloc",
    "failed to allocate",
    "invalid buffer size",  # MPS, for one tensor that is larger than it allows.
)
_FEWEST_TOKENS = 16
_PAUSES = (0, 0, 0, 0.5, 1, 2, 4)  # Seconds before each new try, for another program to let go.
# The rest is for prompts on their way into the batch, and for gaps between torch's blocks.
_CACHE_SHARE = 0.8
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


def out_of_memory(error: BaseException) -> bool:
    """Whether an allocator on CUDA, MPS or the CPU refused."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    text = str(error).lower()
    return isinstance(error, RuntimeError) and any(form in text for form in _OUT_OF_MEMORY)


def release() -> None:
    """Returns a failed pass's tensors, which its traceback kept alive, to the device."""
    gc.collect()
    if torch.accelerator.is_available():
        torch.get_device_module().empty_cache()


def patiently(work: Callable[[], _Result]) -> _Result:
    """For work that cannot be made smaller: tries again while memory runs out, and then raises."""
    for pause in _PAUSES:
        try:
            return work()
        except Exception as error:
            if not out_of_memory(error):
                raise
        _log.debug("Out of memory. Trying again.")
        release()
        if torch.accelerator.is_available():
            time.sleep(pause)
    return work()


@dataclass(frozen=True)
class Budget:
    """The limits on one pass. A pass always takes at least one row, or one token of a tree."""

    tokens: int
    reads: int  # Positions with logits.
    rows: int
    held: int  # Tokens whose keys and values are in memory at once.
    slots: int  # Rows that generate together.
    slot_tokens: int  # Past this many held tokens, more than a few slots gain nothing.
    block: int  # Queries in one attention call of the packed path.
    worth: int  # Tokens that a shared prefix must save to earn a pass of its own.
    slack: int  # Prompt tokens that may be left over for single steps, to batch unequal prompts.
    stem: int = 0  # Tokens that a prefix must save to be fed in a batch of prefixes. 0: none is.
    bucket: int = 1  # Attention's lengths are rounded up to a multiple of this.
    rooms: tuple[tuple[int, Footprint], ...] = ()  # Each device's bytes for caches, if measured.

    def halved(self) -> "Budget":
        return replace(
            self,
            tokens=max(self.tokens // 2, _FEWEST_TOKENS),
            reads=max(self.reads // 2, 1),
            rows=max(self.rows // 2, 1),
            held=max(self.held // 2, 1),
            slots=max(self.slots // 2, 1),
            rooms=tuple((room // 2, footprint) for room, footprint in self.rooms),
        )

    @property
    def smallest(self) -> bool:
        return self.rows == self.slots == 1 and self.tokens <= _FEWEST_TOKENS

    def holds(self, length: int) -> int:
        """How many rows of `length` tokens can have a cache at once."""
        rooms = (room // footprint.of(length) for room, footprint in self.rooms)
        return min([self.held // length, *rooms])

    def slots_for(self, length: int) -> int:
        useful = max(16, self.slot_tokens // length)
        return max(1, min(self.slots, self.holds(length), useful))

    def joining(self, length: int) -> int:
        """How many rows may be read at once beside a full batch. Their caches are held twice."""
        return self.holds(length) // 8 if self.rooms else sys.maxsize


# Where larger stops paying. `reads` is counted in logits here, and in positions once sized.
_ON_CPU = Budget(512, 2**24, 512, 2**18, 64, 2**14, block=128, worth=48, slack=4)
_ON_ACCELERATOR = Budget(
    8192, 2**29, 8192, 2**20, 512, 2**20, block=1024, worth=1024, slack=32, stem=48, bucket=64
)


def budget_for(
    traits: Traits, max_rows: int | None, footprints: Mapping[torch.device, Footprint] | None = None
) -> Budget:
    """Without `footprints`, each device is taken to hold the cache of every layer."""
    on_cpu = traits.device.type == "cpu"
    cap = _ON_CPU if on_cpu else _ON_ACCELERATOR
    visiting = 0 if on_cpu else traits.visiting_bytes
    # Rounded, so that a little more or less free memory leaves the batches as they were.
    frees = {
        device: _rounded(free_bytes(device) - visiting, digits=1 if on_cpu else 3)
        for device in (*traits.devices, *(footprints or ()))
    }
    free = min(frees.values())
    tokens = max(min(cap.tokens, _rounded(free // 8 // traits.working_bytes)), _FEWEST_TOKENS)
    # A logit is held as returned, in fp32, and once more by the softmax.
    reads = _rounded(min(cap.reads, free // 8 // 12) // traits.vocabulary)
    working = max(tokens * traits.working_bytes, reads * traits.vocabulary * 12)
    rooms = tuple(
        (int(max(frees[device] - working, 0) * _CACHE_SHARE), footprint)
        for device, footprint in (footprints or {}).items()
    )
    return replace(
        cap,
        tokens=tokens,
        reads=reads,
        rows=max_rows or cap.rows,
        held=cap.held if rooms else min(cap.held, _rounded(free // 2 // traits.cache_bytes)),
        slots=max_rows or cap.slots,
        rooms=rooms,
    )


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return min([psutil.virtual_memory().available, *_cgroup_room()])
    if device.type == "mps":
        room = torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        return min(room, psutil.virtual_memory().available)
    module = torch.get_device_module(device)
    reusable = module.memory_reserved(device) - module.memory_allocated(device)
    return module.mem_get_info(device)[0] + reusable


def _cgroup_room() -> list[int]:
    """What is left under each limit on this process's control group and those above it."""
    rooms = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root, limit, used = _CGROUPS, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit, used = _CGROUPS / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (root / level for level in (own, *own.parents)):
            # No such file, or the word "max", means no limit at this level.
            with contextlib.suppress(OSError, ValueError, KeyError):
                words = (folder / "memory.stat").read_text().split()
                usage = dict(zip(words[::2], words[1::2], strict=True))
                rooms.append(int((folder / limit).read_text()) - int(usage[used]))
    return rooms


def _rounded(number: int, digits: int = 1) -> int:
    """Down to its leading binary digits, and at least 1."""
    dropped = max(max(number, 1).bit_length() - digits, 0)
    return max(number, 1) >> dropped << dropped
