"""The share of a run that is done and the time left, over all sides."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from audit.backends import ranks
from audit.pipeline.cost.workload import Step, kind_of, rough_tokens
from audit.pipeline.sides import Side
from audit.progress import Progress
from audit.records import Generation, Request

# In tokens read, for each token that a reply may have. They serve until the step has been timed.
_WRITING_WORK = 2
_WRITING_ALONE_WORK = 20  # A noise floor's replies are not batched.


@contextmanager
def tracking(steps: Sequence[Step], progress: Progress) -> Iterator["Tracker"]:
    with progress.overall() as show:
        yield Tracker(steps, show)


class Tracker:
    """Weighs each step by its tokens, and takes the seconds for them from the run so far."""

    def __init__(self, steps: Sequence[Step], show: Callable[[float, float], None]) -> None:
        self._show = show
        self._left = {step: len(step.pending) for step in steps if step.pending}
        self._each = {step: _work(step) / len(step.pending) for step in self._left}
        self._total = sum(self._each[step] * count for step, count in self._left.items())
        # By a step's topic, by whether it generates, and under None for all.
        self._seconds: dict[object, float] = defaultdict(float)
        self._timed: dict[object, float] = defaultdict(float)
        for model in {step.side.model for step in self._left}:
            own = [step for step in self._left if step.side.model is model]
            copies = ranks.current().count if model.splits else 1
            model.on_batch = partial(self._add, own, copies)

    def finish(self, *sides: Side) -> None:
        """A side that stops early or fails leaves requests unasked."""
        self._left |= {step: 0 for step in self._left if step.side in sides}
        self._report()

    def _add(
        self, steps: Sequence[Step], copies: int, batch: Mapping[str, Request], seconds: float
    ) -> None:
        for key, request in batch.items():
            if step := self._step_of(steps, key, request):
                self._left[step] = max(self._left[step] - copies, 0)
                for group in _groups(step):
                    self._seconds[group] += seconds / len(batch)
                    self._timed[group] += self._each[step] * copies
        if batch:
            self._report()

    def _step_of(self, steps: Sequence[Step], key: str, request: Request) -> Step | None:
        """A request that follows a reply was planned under another key."""
        alike = [step for step in steps if step.topic[1:] == kind_of(request) and self._left[step]]
        return next((step for step in alike if key in step.pending), next(iter(alike), None))

    def _report(self) -> None:
        if self._timed[None]:
            work = {step: self._each[step] * count for step, count in self._left.items()}
            seconds = sum(left * self._rate(step) for step, left in work.items())
            self._show(1 - sum(work.values()) / self._total, seconds)

    def _rate(self, step: Step) -> float:
        """The first replies of a batch end long after it starts, so they count for little."""
        rate = self._seconds[None] / self._timed[None]
        whole = self._each[step] * len(step.pending)
        for group in _groups(step)[1:]:
            if timed := self._timed[group]:
                trust = min(1, timed / whole)
                rate += trust * (self._seconds[group] / timed - rate)
        return rate


def _groups(step: Step) -> tuple[object, ...]:
    return None, step.kind is Generation, step.topic


def _work(step: Step) -> float:
    writing = _WRITING_ALONE_WORK if step.replica else _WRITING_WORK
    return len(step.pending) + rough_tokens(step.pending.values()) + writing * step.most_written
