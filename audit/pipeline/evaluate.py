"""Has one side answer its measures."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from audit.backends.cached_model import CachedModel
from audit.backends.peak import peak_memory
from audit.measures.base import Measure, first_requests
from audit.pipeline.context import RunContext
from audit.pipeline.job import Job
from audit.pipeline.side_result import Evaluation, SideResult
from audit.pipeline.sides import Side
from audit.records import Generation, Likelihood, Role
from audit.settings import Settings

Answering: TypeAlias = Callable[[CachedModel, Sequence[Measure]], Evaluation]


def evaluate(side: Side, context: RunContext, early: Answering | None = None) -> Evaluation:
    """Loads the model if it must, and lets it go. `early` answers in place of every item."""
    model, backend = side.model, side.model.backend
    role: Role = "parent" if model.side == "parent" else "modified"
    context.timings[role] = 0.0
    device = backend.placement.device if backend.placement else "cpu"
    with context.timed(role), context.slot.holding(model), peak_memory(device) as peak:
        done = early(model, side.measures) if early else answer_all(model, role, side.measures)
        if role == "parent" and has_noise_floors(side, context.job.settings):
            for measure, own in done.by_measure.items():
                own.scores += measure.noise_scores(model)
        done.peak_memory = peak() if model.computed and backend.placement else None
        requests = first_requests([measure for measure in side.measures if measure.family.paired])
        prompts = dict.fromkeys(one.prompt for one in requests if isinstance(one, Generation))
        done.first_token_seconds = backend.first_token_seconds(list(prompts))
        if role == "parent":  # Last, so that they are no part of its memory or speed.
            _add_yardsticks(side, done, context.job)
    return done


def _add_yardsticks(parent: Side, done: Evaluation, job: Job) -> None:
    measures, done.no_yardsticks = plan_yardsticks(parent, job)
    for measure in measures:
        answers = measure.with_yardsticks(parent.model, done.by_measure[measure].answers)
        done.by_measure[measure] = SideResult()
        done.by_measure[measure].add(measure, answers)


def plan_yardsticks(parent: Side, job: Job) -> tuple[list[Measure], str | None]:
    """The measures that get them; or none, and why, if they are wanted and cannot be had."""
    measures = [one for one in parent.measures if one.has_yardsticks and job.wants_yardsticks]
    if measures and (reason := parent.model.backend.why_not_roundable()):
        return [], f"KL has no yardstick, because {reason}."
    return measures, None


def has_noise_floors(parent: Side, settings: Settings) -> bool:
    """Below float32, a score can depend on its batch."""
    placement = parent.model.backend.placement
    return bool(placement and (placement.dtype != "float32" or settings.load_in))


def answer_all(model: CachedModel, role: Role, measures: Sequence[Measure]) -> Evaluation:
    done = {}
    for group in sharing_prompts(measures):
        if len(group) > 1:
            model.answer(first_requests(group), ", ".join(measure.title for measure in group))
        for measure in group:
            done[measure] = SideResult()
            done[measure].add(measure, measure.answer(model, role, measure.items))
    return Evaluation(done)


def sharing_prompts(measures: Sequence[Measure]) -> list[list[Measure]]:
    """Neighbours that score choices after the same prompts, like TruthfulQA's, read them once."""
    groups: list[list[Measure]] = []
    before: set[object] = set()
    for measure in measures:
        scored = isinstance(next(iter(measure.requests(measure.items[0])), None), Likelihood)
        prompts: set[object] = {item.prompt for item in measure.items if scored}
        if prompts.isdisjoint(before):
            groups.append([])
        groups[-1].append(measure)
        before = prompts
    return groups
