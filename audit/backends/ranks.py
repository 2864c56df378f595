"""The processes that `accelerate launch` or `torchrun` started for one command.

Each makes the same plan and holds its own copy of a model. They share out the requests, and
every one gets all the responses, so they stay in step with no scheduler.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from typing import Any, TypeVar

from audit.errors import AuditError, RunBrokeOff
from audit.phrases import counted
from audit.records import Request

Value = TypeVar("Value")

# Neighbouring prompts share their few-shot prefix, so they are dealt out in runs. Several runs
# a process even out the long and short subjects.
_RUNS_EACH = 16
_PATIENCE = timedelta(days=2)  # A process waits for the slowest one's whole share of a task.


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1
    local_index: int = 0  # On this machine: picks the GPU.

    @property
    def leads(self) -> bool:
        """One process writes the run folder and prints."""
        return self.index == 0

    def gather(self, own: Value) -> list[Value]:
        """Every process's value, in order. All of them must call it."""
        if self.count == 1:
            return [own]
        import torch.distributed

        values: list[Any] = [None] * self.count
        try:
            torch.distributed.all_gather_object(values, own)
        except RuntimeError as error:
            raise RunBrokeOff(
                "Another process of this run stopped; its own message says why. "
                "Repeat the command to resume."
            ) from error
        return values

    def share(self, requests: Sequence[Request]) -> list[int]:
        """The indices that this process answers. Requests on one prompt stay together."""
        if self.count == 1:
            return list(range(len(requests)))
        prompts = [repr(getattr(request, "prompt", request)) for request in requests]
        order = sorted(range(len(requests)), key=prompts.__getitem__)
        groups = [list(group) for _, group in groupby(order, key=prompts.__getitem__)]
        run = max(1, len(groups) // (self.count * _RUNS_EACH))
        return [
            index
            for number, group in enumerate(groups)
            if number // run % self.count == self.index
            for index in group
        ]


_current = Ranks()


def current() -> Ranks:
    return _current


@contextmanager
def joined(device: str | None = None) -> Iterator[Ranks]:
    """For commands only: `audit.pair` inside a caller's own distributed job stays on its own."""
    global _current
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield _current
        return
    import torch.distributed

    from audit.checkpoints import hashing

    local_index = int(os.environ["LOCAL_RANK"])
    _take_gpu((device or "cuda").strip().lower(), local_index)
    # Only small Python objects cross, so gloo serves GPUs too, and notices a dead peer at once.
    torch.distributed.init_process_group("gloo", timeout=_PATIENCE)
    _current = Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size(), local_index)
    try:
        with hashing.shared_by(_current):
            yield _current
    finally:
        _current = Ranks()
        torch.distributed.destroy_process_group()


def _take_gpu(device: str, local_index: int) -> None:
    """Otherwise every process also opens the first GPU, and some kernels run there."""
    import torch

    if not torch.cuda.is_available():
        return
    gpus = torch.cuda.device_count()
    if device == "cuda":
        processes = max(int(os.environ.get("LOCAL_WORLD_SIZE", 0)), local_index + 1)
        if processes > gpus:
            raise AuditError(
                f"This launch has {processes} processes on a machine with {counted(gpus, 'GPU')}, "
                f"and each needs its own. Launch at most {gpus}, or pass --device cpu."
            )
        torch.cuda.set_device(local_index)
    elif device in (named := [f"cuda:{index}" for index in range(gpus)]):
        torch.cuda.set_device(named.index(device))
