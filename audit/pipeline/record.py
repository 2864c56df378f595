"""Puts what a run did into the records of its folder."""

import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from audit.backends.hardware import describe
from audit.files import digest
from audit.identity import stable_text
from audit.measures.base import Measure
from audit.pipeline.command import repeat_command, shareable
from audit.pipeline.evaluate import SideResult
from audit.pipeline.failures import failed_items, without_failed
from audit.pipeline.job import MAY_BE_FILES, Job
from audit.pipeline.sides import Side, Sides
from audit.records import THINKS_ANYWAY, Answer, Finding, Score
from audit.runfolder import RunFolder
from audit.runfolder.manifest import JudgeRecord, Limit, Metric, Run

_LIBRARIES = ("abliteration-audit", "lm-eval", "transformers", "torch", "datasets", "accelerate")
_NO_KL = Finding(
    "kl-not-measured",
    "warning",
    "KL was not measured: the two tokenizers give the same ids other meanings.",
)


def run_identity(
    job: Job,
    sides: Sides,
    side: Side,
    measures: Sequence[Measure],
    judges: Sequence[JudgeRecord],
    limits: Mapping[str, Limit] | None,
) -> str:
    """Equal for the same weights, settings and items, wherever their files lie."""
    # A smaller batch or another GPU is how people resume after running out of memory.
    left_out = {*MAY_BE_FILES, "batch_size", "device", "dtype", "concurrency", "timeout"}
    policy = {name: limit.model_dump() for name, limit in (limits or {}).items()}
    return digest(
        [
            [own.fingerprint, own.tokenizer_fingerprint]
            for own in (sides.parent.subject, side.subject)
        ],
        sides.placement.dtype,
        shareable(job.settings).model_dump(mode="json", exclude=left_out, exclude_defaults=True),
        [
            digest(
                item.id,
                stable_text(item.prompt),
                item.choices,
                item.expected,
                item.category,
                item.details,
            )
            for measure in measures
            for item in measure.items
        ],
        [
            stable_text(measure.requests(measure.items[0])) for measure in measures
        ],  # A task's decoding.
        [[judge.name, judge.identity] for judge in judges],
        policy if job.options.until_decided else None,
    )


def record_run(
    job: Job,
    sides: Sides,
    side: Side,
    done: Mapping[Measure, tuple[SideResult, SideResult]],
    **fields: Any,
) -> RunFolder:
    done, losses = without_failed(done)
    answers: list[Answer] = []
    scores: list[Score] = []
    metrics: list[Metric] = []
    for measure, (parent, modified) in done.items():
        both = parent.answers + modified.answers, parent.scores + modified.scores
        answers += both[0]
        scores += both[1]
        metrics += measure.metrics(*both)
    findings = [*job.findings, *losses, *side.findings, *sides.parent.findings]
    findings += [finding for measure in done for finding in measure.findings]
    findings += sides.placement.findings
    for backend in (sides.parent.model.backend, side.model.backend):
        findings += getattr(backend, "findings", ())
    thoughts = (response.thought for answer in answers for response in answer.responses)
    if job.settings.thinking == "off" and any(thoughts):
        findings.append(THINKS_ANYWAY)
    if load_in := job.settings.load_in:
        message = f"Local models were quantised to {load_in} as they loaded, with bitsandbytes."
        message += " The figures may differ at full precision."
        findings.append(Finding("loaded-quantised", "warning", message))
    if not side.shares_tokens and job.settings.benign and "kl" in job.settings.only:
        findings.append(_NO_KL)
    placement = sides.placement
    price: Any = job.options.price
    resolved = {"dtype": placement.dtype, "device": placement.device}
    here = sides.parent.checkpoint or side.checkpoint  # Servers do not say what they run on.
    run = Run(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        name=job.options.name,
        notes=job.options.note,
        prices={"parent": price[:2], "modified": price[-2:]} if price else {},
        command=repeat_command(job, sides.parent.subject, side.subject, placement.dtype),
        settings=shareable(job.settings).model_copy(update=resolved if here else {}),
        parent=sides.parent.subject,
        modified=side.subject,
        sources=tuple(source for measure in done for source in measure.sources),
        metrics=tuple(metrics),
        findings=tuple(dict.fromkeys(findings)),
        versions={name: version(name) for name in _LIBRARIES}
        | {"python": platform.python_version()},
        hardware=describe(placement) if here else {},
        failed_items=tuple(sorted(failed_items(done))),
        **fields,
    )
    return RunFolder(run, [item for measure in done for item in measure.items], answers, scores)
