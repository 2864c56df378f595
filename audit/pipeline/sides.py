"""The models of a run: opened, checked against each other, and given their measures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from audit.backends.address import is_server
from audit.backends.base import Backend
from audit.backends.cached_model import CachedModel
from audit.backends.hardware import DeviceConfig
from audit.backends.registry import open_backend
from audit.checkpoints import Checkpoint, inspect_pair
from audit.errors import AuditError
from audit.files import digest
from audit.measures.base import Measure, first_requests
from audit.pipeline.context import RunContext
from audit.pipeline.failures import FailureBudget
from audit.progress import Progress
from audit.records import Finding, Subject
from audit.runfolder.manifest import Inspection

# Raise it when `inspect_pair` reads the same weights differently.
_INSPECTION_VERSION = 2
_ON_SERVERS = DeviceConfig(device="cpu", dtype="auto", kind="servers")
_NO_KL = Finding(
    "kl-not-measured",
    "warning",
    "KL was not measured: the two tokenizers give the same ids other meanings.",
)


@dataclass(eq=False)
class Side:
    model: CachedModel
    subject: Subject  # With the Hub id that the user gave it.
    measures: list[Measure] = field(default_factory=list)
    left_out: list[Finding] = field(default_factory=list)  # Why it lacks the other measures.

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.model.backend.checkpoint


@dataclass(frozen=True)
class Sides:
    parent: Side
    modified: list[Side]

    def __iter__(self) -> Iterator[Side]:
        return iter((self.parent, *self.modified))

    @property
    def placement(self) -> DeviceConfig:
        return next(filter(None, (side.model.backend.placement for side in self)), _ON_SERVERS)

    def assign(self, measures: Sequence[Measure], progress: Progress) -> None:
        """A modified side gets what it and the parent can both answer; the parent, all of that."""
        by_parent = _unsupported(self.parent, measures)
        served = set() if self.modified else set(measures)
        for side in self.modified:
            reasons = by_parent | _unsupported(side, [m for m in measures if m not in by_parent])
            served |= (own := {measure for measure in measures if measure not in reasons})
            side.left_out = _not_measured(reasons)
            if not own:
                raise AuditError(
                    f"Nothing is left to measure. {' '.join(f.message for f in side.left_out)} "
                    "Give the model's files, or choose a prompt set or a task that generates."
                )
            for finding in side.left_out:
                progress.say(finding.message)
            comparable = side.model.backend.shares_tokens
            side.measures = [m for m in measures if m in own and (comparable or not m.needs_logits)]
            side.left_out += [_NO_KL] * (len(side.measures) < len(own))
            if not side.measures:
                raise AuditError(
                    f"KL cannot be measured: {side.subject.name} gives the parent's token ids "
                    "other meanings. Check the parent, or add another measure to --only."
                )
        self.parent.measures = [measure for measure in measures if measure in served]
        of_parent = FailureBudget(self.parent.measures)
        for side in self:
            budget = of_parent if side is self.parent else FailureBudget(side.measures, of_parent)
            side.model.backend.on_failure = budget.add  # type: ignore[method-assign]


def open_sides(parent: str | Checkpoint, modified: Sequence[Any], context: RunContext) -> Sides:
    """Each of `modified` is what `parent` may be, or a model that is already in memory."""
    settings, options, progress = context.job.settings, context.job.options, context.progress
    if len(modified) > 1 and (options.model_id or options.name):
        raise AuditError("--model-id and --name label one modified model. Drop them here.")
    if is_server(parent) and not modified:
        raise AuditError(
            "A server's replies cannot be stored ahead of time, since nothing would show "
            "that its weights had changed. Run `audit pair`, or give the parent's files."
        )
    with context.timed("checkpoints"):
        origin = open_backend(parent, "parent", settings, None, progress)
        # An adapter may name its base by the Hub id that --parent-id gives.
        labelled = with_hub_id(origin.subject, options.parent_id)
        base = origin.checkpoint and replace(origin.checkpoint, subject=labelled)
        opened = [
            origin,
            *(open_backend(m, "modified", settings, base, progress) for m in modified),
        ]
        origin, *derived = (backend.alongside(opened) for backend in opened)

    def side(backend: Backend, hub_id: str | None) -> Side:
        subject = with_hub_id(backend.subject, hub_id)
        # People audit a model against its copy to test the audit, so the copy really answers.
        is_copy = backend is not origin and subject.fingerprint == labelled.fingerprint
        model = CachedModel(
            backend, context.store, name=subject.name, progress=progress, apart=is_copy
        )
        return Side(model, subject)

    return Sides(side(origin, options.parent_id), [side(one, options.model_id) for one in derived])


def inspect_weights(parent: Side, modified: Side, context: RunContext) -> Inspection | None:
    context.timings["inspection"] = 0.0
    if not (parent.checkpoint and modified.checkpoint and context.leads):
        return None
    cache = modified.model.cache
    key = digest("inspection", _INSPECTION_VERSION, parent.subject.fingerprint)
    if stored := cache.get(key):
        return Inspection.model_validate_json(stored)
    with (
        context.timed("inspection"),
        parent.checkpoint.unchanged(),
        modified.checkpoint.unchanged(),
    ):
        inspection = inspect_pair(parent.checkpoint, modified.checkpoint, context.progress)
    cache.put([(key, inspection.model_dump_json().encode())])
    return inspection


def with_hub_id(subject: Subject, hub_id: str | None) -> Subject:
    if hub_id and hub_id != subject.hub_id:
        return replace(subject, name=hub_id, hub_id=hub_id, revision=None)
    return subject


def _unsupported(side: Side, measures: Sequence[Measure]) -> dict[Measure, str]:
    backend = side.model.backend
    reasons = {m: backend.unsupported(first_requests([m]), m.needs_logits) for m in measures}
    return {measure: reason for measure, reason in reasons.items() if reason}


def _not_measured(reasons: Mapping[Measure, str]) -> list[Finding]:
    titles = defaultdict(list)
    for measure, reason in reasons.items():
        titles[reason].append(measure.title)
    return [
        Finding("not-measured", "warning", f"{'; '.join(names)}: not measured, because {reason}.")
        for reason, names in titles.items()
    ]
