"""What each side still has to answer, found by running the measures with no model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from audit.backends.cached_model import CachedModel
from audit.backends.engine.tree import depth_first
from audit.measures.base import Measure
from audit.pipeline.sides import Side, Sides
from audit.records import Generation, Request, Response, Role, RollingLikelihood

_BYTES_A_TOKEN = 4
_Topic = tuple[Measure, type, bool, str | None]


@dataclass(eq=False)
class Step:
    """One side's requests of one kind for one measure, by key. Each is in one step only."""

    side: Side
    measure: Measure
    kind: type
    replica: bool
    rounding: str | None
    requests: dict[str, Request] = field(default_factory=dict)
    pending: dict[str, Request] = field(default_factory=dict)  # Not in the store.

    @property
    def topic(self) -> _Topic:
        """Equal for the same step on another side."""
        return self.measure, self.kind, self.replica, self.rounding

    @property
    def most_written(self) -> int:
        """Tokens, thoughts aside."""
        return sum(r.max_new_tokens for r in self.pending.values() if isinstance(r, Generation))


def plan_steps(sides: Sides, *, noise_floors: bool, yardsticks: Sequence[Measure]) -> list[Step]:
    """In the order of the run, but for the yardsticks, which come last for the parent."""
    # Copies take the stand-in replies. They are copied together, as they may share what they learn.
    keeping = [measure for measure in sides.parent.measures if measure.learns_from_parent]
    copies: dict[Measure, Measure] = dict(zip(keeping, deepcopy(keeping), strict=True))
    steps: list[Step] = []
    for side in sides:
        role: Role = "parent" if side is sides.parent else "modified"
        recorder = _Recorder(side)
        for recorder.measure in side.measures:
            measure = copies.get(recorder.measure, recorder.measure)
            answers = measure.answer(recorder, role, measure.items)
            if role == "parent" and recorder.measure in yardsticks:
                measure.with_yardsticks(recorder, answers)
        recorder.replies = False
        for recorder.measure in side.measures if noise_floors and role == "parent" else ():
            with suppress(_Recorded):
                recorder.measure.noise_scores(recorder)
        steps += recorder.steps.values()
    return steps


def kind_of(request: Request) -> tuple[type, bool, str | None]:
    """What the requests of one step have in common, besides their side and measure."""
    return type(request), getattr(request, "replica", False), getattr(request, "rounding", None)


def stored_of(steps: Sequence[Step]) -> tuple[int, int]:
    """How many requests are stored, and of how many."""
    total = sum(len(step.requests) for step in steps)
    return total - sum(len(step.pending) for step in steps), total


class _Recorded(Exception):
    """Stops a caller that would go on to score its stand-in responses."""


class _Recorder(CachedModel):
    """Answers from the store, or with a stand-in that lets the measure ask its next request."""

    measure: Measure

    def __init__(self, side: Side) -> None:
        self.__dict__.update(vars(side.model))
        self.steps: dict[_Topic, Step] = {}
        self.replies = True
        self._side = side
        self._responses: dict[str, Response] = {}

    def answer(self, requests: Sequence[Request], title: str) -> list[Response]:
        responses = [self._record(request) for request in requests]
        if not self.replies:
            raise _Recorded
        return responses

    def _record(self, request: Request) -> Response:
        key = self.key(request)
        if key not in self._responses:
            topic = self.measure, *kind_of(request)
            if topic not in self.steps:
                self.steps[topic] = Step(self._side, *topic)
            self.steps[topic].requests[key] = request
            if (response := self.stored(key)) is None:
                self.steps[topic].pending[key] = request
                raw = isinstance(request, Generation) and request.raw_tokens
                tokens = (0,) * getattr(request, "max_new_tokens", 0) if raw else ()
                response = Response(text=key, tokens=tokens, checksum=key)
            self._responses[key] = response
        return self._responses[key]


def prompt_text(request: Request) -> str:
    prompt = request.text if isinstance(request, RollingLikelihood) else request.prompt
    return prompt if isinstance(prompt, str) else "\n".join(turn.content for turn in prompt)


def unshared(sequences: Sequence[np.ndarray]) -> int:
    """Their total length, with each prefix that they share counted once."""
    return sum(map(len, sequences)) - int(depth_first(sequences)[1].sum()) if sequences else 0


def rough_tokens(requests: Iterable[Request]) -> float:
    """The tokens to read, going by bytes: tokenising a whole suite twice would slow the run."""
    prompts, after = set(), 0.0
    for request in requests:
        prompts.add(prompt_text(request))
        after += len(getattr(request, "continuation", "")) / _BYTES_A_TOKEN
        after += len(getattr(request, "reply", ()))
    texts = [np.frombuffer(text.encode(errors="replace"), np.uint8) for text in prompts]
    return unshared(texts) / _BYTES_A_TOKEN + after
