"""What a planned run will cost: its counted work at the rates that a few batches show."""

import importlib
import math
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.backends import ranks
from audit.backends.base import LogitsBackend
from audit.backends.peak import peak_memory
from audit.checkpoints import change
from audit.measures.base import Measure
from audit.pipeline.cost.room import Room
from audit.pipeline.cost.stopwatch import Lengths, Stopwatch, tokens_to_read
from audit.pipeline.cost.workload import Step, stored_of
from audit.pipeline.evaluate import sharing_prompts
from audit.pipeline.job import Job
from audit.pipeline.plan import Plan
from audit.pipeline.sides import Side, Sides
from audit.probes.sets import RUBRIC
from audit.progress import Progress
from audit.records import Generation, Likelihood

# A batch that fills the device. The engine splits one that is larger than it takes.
_ROWS_ON_CPU, _ROWS_ON_ACCELERATOR = 64, 512
# Scoring, analysing and writing one run, as timed on one core.
_RUN_SECONDS, _ITEM_SECONDS, _REPLY_TOKEN_SECONDS = 1.0, 0.001, 0.00002


@dataclass
class _Cost:
    """Of a step's pending requests."""

    read: int
    written: float = 0.0
    seconds: float = 0.0


class Forecast:
    """Times the parent and one modified model of each architecture, size and precision."""

    def __init__(
        self,
        sides: Sides,
        measures: Sequence[Measure],
        steps: Sequence[Step],
        job: Job,
        progress: Progress,
    ) -> None:
        self._sides, self._measures, self._steps = sides, measures, steps
        self._job, self._settings, self._progress = job, job.settings, progress
        self._all = [sides.parent, *sides.modified]
        self._costs: dict[Step, _Cost] = {}
        self._counts: dict[object, int] = {}
        self._rates: dict[object, float] = {}
        self._lengths: dict[object, Lengths] = {}
        self._loading = 0.0
        self._peak = 0

    def time_sides(self, scratch_in: Path) -> None:
        for side in self._all:
            steps = [step for step in self._steps if step.side is side and step.pending]
            backend = side.model.backend
            if steps and isinstance(backend, LogitsBackend):
                with (
                    self._progress.bar(f"Timing {side.subject.name}"),
                    tempfile.TemporaryDirectory(dir=scratch_in) as scratch,
                    closing(backend),
                    peak_memory(self._sides.placement.device) as peak,
                ):
                    self._time(side, steps, Stopwatch(backend, Path(scratch)))
                    self._peak = max(self._peak, peak())

    def _time(self, side: Side, steps: Sequence[Step], watch: Stopwatch) -> None:
        model = side.subject.architecture, side.subject.parameters, side.subject.precision
        # An edit changes how long replies are, which is why the parent's do not serve.
        writer = model, side is self._sides.parent
        self._loading += self._once(("loading", writer), watch.loading, steps)
        writing = [step for step in steps if step.kind is Generation]
        if unknown := [step for step in writing if (writer, step.topic) not in self._lengths]:
            self._lengths |= {(writer, s.topic): n for s, n in watch.lengths(unknown).items()}
        for step in steps:
            cost = self._costs[step] = _Cost(self._tokens(step, pending=True))
            reading = self._once((model, step.topic), watch.reading, step, cost.read)
            shared, last = cost.read * reading, 0.0
            if lengths := self._lengths.get((writer, step.topic)):
                rows = self._rows(step)
                cost.written = lengths.mean * len(step.pending)
                batched = self._once((model, step.topic, rows), watch.writing, step, rows, lengths)
                # It is a difference of two times, so noise could take it below a token read.
                shared += (cost.written - len(step.pending)) * max(batched, reading)
                # The longest replies end in a batch that is nearly empty.
                if rows > 1 and (tail := lengths.longest - lengths.mean):
                    last = tail * self._once(model, watch.writing, step, 1, lengths)
            cost.seconds = shared / ranks.current().count + last

    def _once(self, key: object, measure: Callable[..., float], *arguments: Any) -> float:
        """A 0 is measured again: it comes from a model whose replies end at once."""
        if not self._rates.get(key):
            self._rates[key] = measure(*arguments)
        return self._rates[key]

    def _rows(self, step: Step) -> int:
        full = _ROWS_ON_CPU if self._sides.placement.device == "cpu" else _ROWS_ON_ACCELERATOR
        own = math.ceil(len(step.pending) / ranks.current().count)
        return 1 if step.replica else min(own, self._settings.batch_size or full)

    def _tokens(self, step: Step, *, pending: bool) -> int:
        """Without those that an earlier measure, which is read with this one, has too."""
        together = [step]
        if step.kind is Likelihood and not step.replica:
            group = next(one for one in sharing_prompts(self._measures) if step.measure in one)
            earlier = {
                (measure, Likelihood, False, None) for measure in group[: group.index(step.measure)]
            }
            together += [s for s in self._steps if s.side is step.side and s.topic in earlier]
        return self._count(together, pending) - self._count(together[1:], pending)

    def _count(self, steps: Sequence[Step], pending: bool) -> int:
        requests = {k: r for s in steps for k, r in (s.pending if pending else s.requests).items()}
        if not requests:
            return 0
        side = steps[0].side
        assert isinstance(side.model.backend, LogitsBackend)
        key = frozenset(requests), self._settings.as_shipped and side.subject.tokenizer_fingerprint
        if key not in self._counts:
            self._counts[key] = tokens_to_read(side.model.backend, list(requests.values()))
        return self._counts[key]

    def document(
        self,
        checks: float,
        plan: Plan,
        downloads: Mapping[str, int],
        rooms: Sequence[Room],
    ) -> dict[str, Any]:
        """`checks` is the seconds that the run will spend before its first model loads."""
        parts = {"checks": checks, **self._seconds()}
        backends = [side.model.backend for side in self._all]
        weights = [one.weight_bytes for one in backends if isinstance(one, LogitsBackend)]
        return {
            "measures": self._by_measure(),
            "downloads": [{"name": name, "bytes": size} for name, size in downloads.items()],
            "disk": [
                {
                    "holds": room.holds,
                    "path": str(room.path),
                    "needed_bytes": room.needed,
                    "free_bytes": room.free,
                }
                for room in rooms
            ],
            "memory": {
                "device": self._sides.placement.kind,
                "weights_bytes": max(weights, default=None),
                "peak_bytes": self._peak or None,
            },
            "estimate": {
                "seconds": round(sum(parts.values()), 1),
                "parts": {name: round(seconds, 2) for name, seconds in parts.items()},
                "may_stop_early": self._job.options.until_decided,
                "left_out": self._left_out(plan),
            },
        }

    def _left_out(self, plan: Plan) -> list[str]:
        names = [
            f"the {side.model.side} server's answers ({side.subject.name})"
            for side in self._all
            if side.checkpoint is None
        ]
        if self._sides.modified:
            names += [f"the judge '{judge.name}'" for judge in plan.judges if judge.models]
            if plan.opinion:
                names.append(f"the second opinion of {plan.opinion.description}")
            if any(i.details.get("check") == RUBRIC for m in self._measures for i in m.items):
                names.append("the rubric judge")
        return names + ["running the models' code"] * self._settings.run_code

    def _by_measure(self) -> list[dict[str, Any]]:
        rows = []
        for measure in self._measures:
            own = [step for step in self._steps if step.measure is measure]
            local = next((step.side for step in own if step.side.checkpoint), None)
            tokens = sum(self._tokens(step, pending=False) for step in own if step.side is local)
            stored, requests = stored_of(own)
            rows.append(
                {
                    "title": measure.title,
                    "items": len(measure.items),
                    "tokens": tokens if local or not own else None,
                    "requests": requests,
                    "stored": stored,
                    "sides": [
                        self._part(side, [step for step in own if step.side is side])
                        for side in self._all
                    ],
                }
            )
        return rows

    def _part(self, side: Side, steps: Sequence[Step]) -> dict[str, Any]:
        costs = [self._costs[step] for step in steps if step in self._costs]
        stored, requests = stored_of(steps)
        to_do = {
            "tokens_to_read": sum(cost.read for cost in costs),
            "tokens_to_write": round(sum(cost.written for cost in costs)),
            "seconds": round(sum(cost.seconds for cost in costs), 2),
        }
        return {
            "side": side.model.side,
            "name": side.subject.name,
            "requests": requests,
            "stored": stored,
            **(to_do if side.checkpoint else dict.fromkeys(to_do)),
        }

    def _seconds(self) -> dict[str, float]:
        """By part of the run, after its checks."""
        changed = [
            side
            for side in self._sides.modified
            if any(step.pending for step in self._steps if step.side is side)
        ]
        return {
            "loading": self._loading,
            "answering": sum(cost.seconds for cost in self._costs.values()),
            "comparing_weights": sum(_comparing(self._sides.parent, side) for side in changed),
            "writing": self._writing() if self._sides.modified else 0.0,
        }

    def _writing(self) -> float:
        start = time.perf_counter()
        importlib.import_module("matplotlib.figure")  # Which a run imports only at its end.
        items = sum(len(measure.items) for measure in self._measures)
        written = sum(cost.written for cost in self._costs.values())
        each = _RUN_SECONDS + _ITEM_SECONDS * items
        rest = len(self._sides.modified) * each + _REPLY_TOKEN_SECONDS * written
        return time.perf_counter() - start + rest


def _comparing(parent: Side, modified: Side) -> float:
    """Only tensors that differ are compared. One of typical size is timed."""
    if not (parent.checkpoint and modified.checkpoint):
        return 0.0
    same = set(parent.checkpoint.digests.values())
    changed = sorted(
        (
            weight
            for name, weight in modified.checkpoint.layout.weights.items()
            if weight.read and modified.checkpoint.digests.get(name) not in same
        ),
        key=lambda weight: math.prod(weight.shape),
    )
    matrices = [weight for weight in changed if len(weight.shape) > 1]
    if not matrices or not (read := matrices[len(matrices) // 2].read):
        return 0.0
    start = time.perf_counter()
    tensor = read()
    change.measure(tensor, read().roll(1, 0))
    values = sum(math.prod(weight.shape) for weight in changed)
    return (time.perf_counter() - start) * values / max(tensor.numel(), 1)
