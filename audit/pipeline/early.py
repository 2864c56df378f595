"""Answers the modified side in random order, cheapest measure first, until a gate is decided."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

from audit.analysis.gate import default_limits
from audit.analysis.sequential import SequentialGate
from audit.backends.cached_model import CachedModel
from audit.measures.base import Measure
from audit.pipeline.evaluate import Answering
from audit.pipeline.job import Job
from audit.pipeline.side_result import Evaluation, SideResult
from audit.records import Answer
from audit.runfolder.manifest import EarlyStop, Limit

FIRST_CHUNK = 64
# A written token needs a pass of its own; read tokens share one. Only the order depends on this.
_WRITING_COST = 10


def early_stopping(
    job: Job,
    limits: Mapping[str, Limit] | None,
    baseline: Evaluation,
    *,
    first: int = FIRST_CHUNK,
    only_on_fail: bool = False,
) -> Answering | None:
    """The gate is first consulted after `first` items of a measure."""
    if not job.options.until_decided:
        return None
    seed = job.settings.seed.python
    return partial(_answer_until_decided, baseline, limits, seed, first, only_on_fail)


def _answer_until_decided(
    baseline: Evaluation,
    limits: Mapping[str, Limit] | None,
    seed: int,
    first: int,
    only_on_fail: bool,
    model: CachedModel,
    measures: Sequence[Measure],
) -> Evaluation:
    parent = {measure: baseline.by_measure[measure] for measure in measures}
    metrics = [
        metric
        for measure, answered in parent.items()
        for metric in measure.metrics(answered.answers, answered.scores)
    ]
    limits = limits or default_limits(metrics)
    planned = [item for measure in parent for item in measure.items]
    gate = SequentialGate(limits, metrics, planned)
    gate.update([], [score for answered in parent.values() for score in answered.scores])
    done = {measure: SideResult() for measure in parent}
    for measure in sorted(parent, key=lambda measure: _cost(measure, parent[measure].answers)):
        own = done[measure]
        waiting = random.Random(f"{seed}/{measure.title}").sample(measure.items, len(measure.items))
        whole = not measure.family.paired and not gate.failed
        while waiting := (
            waiting if whole or (only_on_fail and not gate.failed) else gate.wanted(waiting)
        ):
            # Chunks grow, so a long measure still gets full batches and shared prefixes.
            size = max(FIRST_CHUNK, len(own.answers) // 4) if own.answers else first
            size = len(waiting) if whole else size
            chunk, waiting = waiting[:size], waiting[size:]
            answers = measure.answer(model, "modified", chunk)
            gate.update(chunk, own.add(measure, answers))
    answered = sum(len(own.answers) + len(own.failed) for own in done.values())
    stop = EarlyStop(
        limits=dict(limits), answered=answered, planned=len(planned), decided=gate.decided
    )
    return Evaluation(done, stop)


def _cost(measure: Measure, answers: Sequence[Answer]) -> float:
    """The work for one item, going by the parent. KL is a few hundred short passes in all."""
    if not measure.family.paired or not answers:
        return 0
    return fmean(
        answer.responses[0].prompt_tokens
        + sum(_WRITING_COST * one.reply_tokens for one in answer.responses if one.text is not None)
        for answer in answers
    )
