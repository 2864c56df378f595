"""Puts what a run did into the records of its folder."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from audit.backends.hardware import describe
from audit.pipeline.command import repeat_command, shareable
from audit.pipeline.context import RunContext
from audit.pipeline.failures import failed_items, without_failed
from audit.pipeline.plan import Plan
from audit.pipeline.side_result import Evaluation
from audit.pipeline.sides import Sides
from audit.pipeline.tuning import tuning_of
from audit.records import ROLES, THINKS_ANYWAY, Answer, Finding, Score
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Inspection, Metric, Run

_LIBRARIES = ("abliteration-audit", "lm-eval", "transformers", "torch", "datasets", "accelerate")


def record_run(
    sides: Sides,
    identity: str,
    evaluations: tuple[Evaluation, Evaluation],
    inspection: Inspection | None,
    plan: Plan,
    context: RunContext,
) -> RunFolder:
    """Of one pair: `sides` and `evaluations` have the parent and one modified model."""
    job, (side,), (baseline, evaluated) = context.job, sides.modified, evaluations
    excluded = plan.inputs.excluded_wordings
    done, losses = without_failed(
        {one: (baseline.by_measure[one], evaluated.by_measure[one]) for one in side.measures}
    )
    settings = job.settings
    answers: list[Answer] = []
    scores: list[Score] = []
    metrics: list[Metric] = []
    for measure, (parent, modified) in done.items():
        both = parent.answers + modified.answers, parent.scores + modified.scores
        answers += both[0]
        scores += both[1]
        metrics += measure.metrics(*both)
        settings = measure.as_run(settings)
    findings = [*job.findings, *losses, *side.left_out]
    findings += [*side.model.backend.findings(), *sides.parent.model.backend.findings()]
    findings += [finding for measure in done for finding in measure.findings]
    thoughts = (response.thought for answer in answers for response in answer.responses)
    if job.settings.thinking == "off" and any(thoughts):
        findings.append(THINKS_ANYWAY)
    if load_in := job.settings.load_in:
        message = f"Local models were quantised to {load_in} as they loaded, with bitsandbytes."
        message += " The figures may differ at full precision."
        findings.append(Finding("loaded-quantised", "warning", message))
    placement = sides.placement
    price: Any = job.options.price
    resolved = {"dtype": placement.dtype, "device": placement.device}
    here = sides.parent.checkpoint or side.checkpoint  # Servers do not say what they run on.
    in_memory = bool(side.checkpoint and side.checkpoint.model is not None)
    by_role = dict(zip(ROLES, evaluations, strict=True))
    items = [item for measure in done for item in measure.items]
    run = Run(
        identity=identity,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        name=job.options.name,
        notes=job.options.note,
        prices={"parent": price[:2], "modified": price[-2:]} if price else {},
        command=repeat_command(job, sides.parent.subject, side.subject, placement.dtype, in_memory),
        settings=shareable(settings).model_copy(update=resolved if here else {}),
        parent=sides.parent.subject,
        modified=side.subject,
        sources=tuple(source for measure in done for source in measure.sources),
        metrics=tuple(metrics),
        findings=tuple(dict.fromkeys(findings)),
        versions=_versions(),
        hardware=describe(placement) if here else {},
        failed_items=tuple(sorted(failed_items(done))),
        inspection=inspection,
        early_stop=evaluated.early_stop,
        no_yardsticks=baseline.no_yardsticks,
        tuning=tuning_of(items, excluded, given=len(excluded)) if excluded else None,
        timings={step: round(seconds, 2) for step, seconds in context.timings.items()},
        peak_memory={role: one.peak_memory for role, one in by_role.items() if one.peak_memory},
        first_token_seconds={
            role: wait for role, one in by_role.items() if (wait := one.first_token_seconds)
        },
    )
    return RunFolder(run, items, answers, scores)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}
