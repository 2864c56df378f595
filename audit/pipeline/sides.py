"""The models of a run: opened, checked against each other, and ready to answer."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from audit.backends.address import is_server
from audit.backends.cached_model import CachedModel
from audit.backends.hardware import DeviceConfig, device_of, place
from audit.backends.local import LocalBackend
from audit.backends.server.backend import ServerBackend
from audit.backends.server.respondent import ServerRespondent
from audit.checkpoints import (
    Checkpoint,
    checkpoint_in_memory,
    differences,
    inspect_pair,
    open_checkpoint,
    same_token_ids,
)
from audit.checkpoints.wording import dtype_name
from audit.errors import AuditError
from audit.files import digest
from audit.measures.base import Measure
from audit.pipeline import serving
from audit.pipeline.failures import FailureBudget
from audit.pipeline.job import Job
from audit.progress import Progress
from audit.records import Finding, Subject
from audit.runfolder.manifest import Inspection
from audit.store import Store

# Raise it when `inspect_pair` reads the same weights differently.
_INSPECTION_VERSION = 2
_ON_SERVERS = DeviceConfig(device="cpu", dtype="auto", kind="servers")


@dataclass(frozen=True)
class Side:
    checkpoint: Checkpoint | None  # None for a server.
    subject: Subject
    model: CachedModel
    findings: tuple[Finding, ...]
    shares_tokens: bool = True  # With the parent. KL has no meaning otherwise.
    unserved: frozenset[Measure] = frozenset()  # By this side's server, or by the parent's.


class Sides:
    def __init__(
        self, parent: str, modified: Sequence[Any], job: Job, store: Store, progress: Progress
    ) -> None:
        """Each of `modified` is what `parent` may be, or a model that is already in memory."""
        self._job, self._store, self._progress = job, store, progress
        options, settings = job.options, job.settings
        if len(modified) > 1 and (options.model_id or options.name):
            raise AuditError("--model-id and --name label one modified model. Drop them here.")
        if is_server(parent) and not modified:
            raise AuditError(
                "A server's replies cannot be stored ahead of time, since nothing would show "
                "that its weights had changed. Run `audit pair`, or give the parent's files."
            )
        origin = self._open(parent, "parent", None)
        base = origin if isinstance(origin, Checkpoint) else None
        if base:  # An adapter may name its base by the Hub id that --parent-id gives.
            base = replace(base, subject=_labelled(base.subject, options.parent_id))
        derived = [self._open(spec, "modified", base) for spec in modified]
        local = [one for one in (origin, *derived) if isinstance(one, Checkpoint)]
        for checkpoint in local:
            if checkpoint.model is not None:
                settings = _following(checkpoint.model, settings)
        self.placement = place(settings, *local) if local else _ON_SERVERS
        self.parent = self._alone(origin, options.parent_id)
        self.modified = [self._modified_side(one) for one in derived]

    def served(self, measures: Sequence[Measure]) -> list[Measure]:
        """The measures that both sides of some pair can answer. Each pair notes what it lacks."""
        by_parent = serving.unserved(self.parent.model, measures)
        for number, side in enumerate(self.modified):
            left = [measure for measure in measures if measure not in by_parent]
            reasons = by_parent | serving.unserved(side.model, left)
            findings = serving.not_measured(reasons)
            if reasons and len(reasons) == len(measures):
                raise AuditError(
                    f"Nothing is left to measure. {' '.join(one.message for one in findings)} "
                    "Give the model's files, or choose a prompt set or a task that generates."
                )
            for finding in findings:
                self._progress.say(finding.message)
            self.modified[number] = replace(
                side, unserved=frozenset(reasons), findings=(*side.findings, *findings)
            )
        served = [
            measure
            for measure in measures
            if not self.modified or any(measure not in side.unserved for side in self.modified)
        ]
        self._count_failures(served)
        return served

    def _count_failures(self, measures: Sequence[Measure]) -> None:
        of_parent = FailureBudget(measures)
        for side in (self.parent, *self.modified):
            if isinstance(backend := side.model.backend, ServerBackend):
                own = [measure for measure in measures if measure not in side.unserved]
                backend.on_failure = (
                    of_parent if side is self.parent else FailureBudget(own, of_parent)
                ).add

    def resumable_in(self, top: Path, identities: Sequence[str]) -> AbstractContextManager[None]:
        respondents = [side.model for side in (self.parent, *self.modified)]
        return serving.replies_kept(respondents, top, digest(*identities))

    def _open(self, spec: Any, side: str, parent: Checkpoint | None) -> Checkpoint | ServerBackend:
        settings = self._job.settings
        if is_server(spec):
            return ServerBackend(spec, side, settings)
        if isinstance(spec, str):
            return open_checkpoint(
                spec,
                side,
                parent=parent,
                trust_remote_code=settings.trust_remote_code,
                progress=self._progress,
            )
        if parent is None:
            raise AuditError(
                "A model in memory takes its tokenizer from the parent, and a server has none to "
                "give. Give the parent's files, or save the model and give its folder."
            )
        return checkpoint_in_memory(spec, parent)

    def _alone(self, opened: Checkpoint | ServerBackend, hub_id: str | None) -> Side:
        """A side that is checked against no other."""
        if isinstance(opened, Checkpoint):
            return self._side(opened, opened, hub_id, opened.findings)
        model = ServerRespondent(opened, self._store, self._progress)
        subject = _labelled(opened.subject, hub_id)
        return Side(None, subject, model, (serving.unchecked(opened.side),))

    def _modified_side(self, opened: Checkpoint | ServerBackend) -> Side:
        origin, as_shipped = self.parent.checkpoint, self._job.settings.as_shipped
        if origin is None or isinstance(opened, ServerBackend):
            return self._alone(opened, self._job.options.model_id)
        findings = [*differences(origin, opened, as_shipped=as_shipped), *opened.findings]
        speaks_as = opened if as_shipped else origin
        side = self._side(opened, speaks_as, self._job.options.model_id, findings)
        return replace(side, shares_tokens=not as_shipped or same_token_ids(origin, opened))

    def _side(
        self,
        checkpoint: Checkpoint,
        speaks_as: Checkpoint,
        hub_id: str | None,
        findings: Sequence[Finding],
    ) -> Side:
        subject = _labelled(checkpoint.subject, hub_id)
        backend = LocalBackend(
            checkpoint,
            speaks_as=speaks_as,
            settings=self._job.settings,
            placement=self.placement,
            progress=self._progress,
        )
        # People audit a model against its copy to test the audit, so the copy really answers.
        is_copy = checkpoint.side != "parent" and (
            subject.fingerprint == self.parent.subject.fingerprint
        )
        model = CachedModel(
            backend,
            self._store,
            name=subject.name,
            side=checkpoint.side,
            progress=self._progress,
            apart=is_copy,
        )
        return Side(checkpoint, subject, model, tuple(findings))

    def inspection(self, side: Side) -> Inspection | None:
        if self.parent.checkpoint is None or side.checkpoint is None:
            return None
        cache = side.model.cache
        key = digest("inspection", _INSPECTION_VERSION, self.parent.subject.fingerprint)
        if stored := cache.get(key):
            return Inspection.model_validate_json(stored)
        inspection = inspect_pair(self.parent.checkpoint, side.checkpoint, self._progress)
        cache.put([(key, inspection.model_dump_json().encode())])
        return inspection


def _labelled(subject: Subject, hub_id: str | None) -> Subject:
    if hub_id and hub_id != subject.hub_id:
        return replace(subject, name=hub_id, hub_id=hub_id, revision=None)
    return subject


def _following(model: Any, settings: Any) -> Any:
    """A caller's model is never cast or moved, so the parent takes its dtype and device."""
    dtype = dtype_name(model.dtype) if settings.dtype == "auto" else settings.dtype
    return settings.model_copy(
        update={"dtype": dtype, "device": settings.device or device_of(model)}
    )
