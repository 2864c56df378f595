"""What surrounds every run: the store is open, random state is kept, a full disk is no crash."""

import errno
import random
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch

from audit.backends import ranks
from audit.backends.slot import ModelSlot
from audit.errors import AuditError, RunBrokeOff
from audit.pipeline.job import Job
from audit.progress import Progress
from audit.store import Store

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RESUME = "What was answered is stored: repeat the command to resume."


@dataclass(frozen=True)
class RunContext:
    job: Job
    store: Store
    progress: Progress
    slot: ModelSlot
    timings: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # By step.

    @property
    def leads(self) -> bool:
        """Of the processes of a launch, only one locks, inspects and saves."""
        return ranks.current().leads

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[step] += time.perf_counter() - start


@contextmanager
def run_context(job: Job, progress: Progress, *, dry: bool = False) -> Iterator[RunContext]:
    with (
        guarded(),
        Store(job.options.cache_dir, prunes=not dry) as store,
        closing(ModelSlot()) as slot,
    ):
        _require_shared(store)
        try:
            yield RunContext(job, store, progress, slot)
        except KeyboardInterrupt:
            progress.say("Interrupted." if dry else f"Interrupted. {RESUME}")
            raise


@contextmanager
def guarded() -> Iterator[None]:
    with _resumable(), _random_state_kept():
        yield


@contextmanager
def _random_state_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _require_shared(store: Store) -> None:
    """One process reads the distributions that another wrote, so all need the same store."""
    team = ranks.current()
    if team.count > 1:
        own = store.root / f"{uuid.uuid4().hex}.here"
        own.touch()
        seen = all((store.root / name).exists() for name in team.gather(own.name))
        seen = all(team.gather(seen))
        own.unlink()
        if not seen:
            raise AuditError(
                f"The {team.count} processes do not all see the same {store.root}. "
                "Give a --cache-dir on a file system that the machines share."
            )


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise RunBrokeOff(f"The machine ran out of memory. Free some. {RESUME}") from None
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise RunBrokeOff(
            f"Cannot write {error.filename or 'to the store or the run folder'}: "
            f"{error.strerror}. Make room on that disk. {RESUME}"
        ) from None
