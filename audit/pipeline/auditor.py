"""The steps of `run_pairs`, parted so that the parent's are done once for many trials."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, Self

from audit.analysis.compare import analyse
from audit.analysis.gate import apply_gate, policy_limits, read_policy
from audit.backends.address import is_server
from audit.backends.base import LogitsBackend
from audit.backends.cached_model import CachedModel
from audit.backends.slot import ModelSlot
from audit.checkpoints import Checkpoint, checkpoint_in_memory
from audit.checkpoints.memory_parent import parent_in_memory
from audit.errors import AuditError
from audit.files import digest
from audit.pipeline.context import RunContext, guarded
from audit.pipeline.early import early_stopping
from audit.pipeline.evaluate import Answering, answer_all, evaluate
from audit.pipeline.hold_out import held_out_ids, part_of
from audit.pipeline.job import Job, make_job
from audit.pipeline.judges import Judges, open_judges
from audit.pipeline.outcome import Outcome, Trial
from audit.pipeline.plan import Plan, build_measures, check_inputs
from audit.pipeline.preflight import preflight, require_gate
from audit.pipeline.record import record_run
from audit.pipeline.side_result import Evaluation
from audit.pipeline.sides import Side, Sides, open_sides, with_hub_id
from audit.pipeline.tuning import TrialLog
from audit.progress import SILENT
from audit.records import Subject
from audit.store import Store

Prompts = Literal["tuning", "held-out", "all"]
Policy = str | PathLike[str] | Mapping[str, Mapping[str, float]]

_FIRST_LOOK = 16  # Trials have few prompts, and this many can fail a bad one.


@dataclass(frozen=True)
class _Baseline:
    plan: Plan
    parent: Side
    backend: LogitsBackend
    checkpoint: Checkpoint
    judges: Judges
    parts: dict[Prompts, Evaluation]


class Auditor:
    """Measures models in memory against one parent, over and over.

    `parent` is a Hub id, a folder or a transformers model. It is answered now, so a model may then
    be edited in place. Its `tokenizer` defaults to that of the files it was loaded from.
    `hold_out` is the share of prompts that trials do not see. `options` are those of `audit.pair`.
    """

    def __init__(
        self, parent: Any, *, tokenizer: Any = None, hold_out: float = 0, **options: Any
    ) -> None:
        parent = fspath(parent) if isinstance(parent, PathLike) else parent
        _require_usable(parent, tokenizer, hold_out)
        job = replace(make_job(options), for_trials=True)
        self._hold_out, self._lock = hold_out, threading.Lock()
        self._name = parent if isinstance(parent, str) else None
        self._held = ExitStack()
        self._close = weakref.finalize(self, self._held.close)
        with guarded(), ExitStack() as on_failure:
            on_failure.callback(self._close)
            # While the store is open, no other run prunes the parent's distributions.
            store = self._held.enter_context(Store(job.options.cache_dir))
            slot = self._held.enter_context(closing(ModelSlot()))
            self._context = RunContext(job, store, SILENT, slot)
            plan, origin = check_inputs(self._context, self._name), None
            if self._name is None:
                parent, origin = parent_in_memory(parent, tokenizer, job.settings.trust_remote_code)
            self._baseline = self._prepare(plan, parent, origin=origin)
            on_failure.pop_all()
        tuning = self._baseline.parts["tuning"].by_measure
        questions = dict.fromkeys(item.question for measure in tuning for item in measure.items)
        self._log = TrialLog(tuple(questions), plan.inputs.excluded_wordings, bool(hold_out))

    def measure(
        self,
        model: Any,
        *,
        policy: Policy | None = None,
        stop_on_pass: bool = True,
        prompts: Prompts = "tuning",
    ) -> Outcome:
        """Audits `model` as it is now, and writes nothing.

        With a `policy`, a file or limits by result id, it stops once the gate is decided.
        Without `stop_on_pass`, only a failure stops it, so every other trial has all its figures.
        With a second opinion, nothing stops it.
        """
        with self._lock, guarded():
            self._require_measurable(model, prompts)
            job, plan = _under(policy, self._context.job, self._baseline.plan)
            checkpoint = checkpoint_in_memory(model, self._baseline.checkpoint, hashed=False)
            self._run_parent_like(checkpoint)
            context = replace(self._context, job=job, timings=defaultdict(float))
            answered = self._baseline.parts[prompts]
            stop = early_stopping(
                job, plan.limits, answered, first=_FIRST_LOOK, only_on_fail=not stop_on_pass
            )
            outcome = self._trial(checkpoint, answered, stop, plan, context)
            self._log.trials += prompts != "held-out"
            self._log.held_out_trials += prompts != "tuning"
            return outcome

    def close(self) -> None:
        """Frees any judge's model, and lets the store prune. Outcomes can still be saved."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _prepare(
        self,
        plan: Plan,
        parent: str | Checkpoint,
        *,
        like: Checkpoint | None = None,
        origin: Subject | None = None,
    ) -> _Baseline:
        context = self._context
        side = open_sides(parent, [like] if like else [], context).parent
        if origin:
            side.subject = with_hub_id(origin, context.job.options.parent_id)
        sides = Sides(side, [])
        measures = build_measures(plan, sides, context)
        require_gate(plan, Sides(side, [side]), until_decided=context.job.options.until_decided)
        ids = {item.id for measure in measures for item in measure.items}
        seed = context.job.settings.seed.python
        held_out = held_out_ids(measures, self._hold_out, seed) if self._hold_out else set()
        if self._hold_out and not held_out:
            raise AuditError("hold_out needs two prompts or more in a task or set. Take more.")
        judges = open_judges(plan, measures, replace(context, store=context.store.in_memory()))
        self._held.enter_context(judges.staying_loaded())
        preflight(plan, sides, None, context)
        answered = evaluate(side, context)
        backend = side.model.backend
        assert isinstance(backend, LogitsBackend)
        backend.let_go()
        assert backend.checkpoint
        parts: dict[Prompts, Evaluation] = {
            "tuning": part_of(answered, ids - held_out),
            "held-out": part_of(answered, held_out),
            "all": part_of(answered, ids),
        }
        return _Baseline(plan, side, backend, backend.checkpoint, judges, parts)

    def _require_measurable(self, model: Any, prompts: str) -> None:
        if not self._close.alive:
            raise AuditError("This auditor is closed. Make a new one.")
        if isinstance(model, str | PathLike):
            raise AuditError("measure takes a model in memory. For a saved one, call audit.pair.")
        if prompts not in tuple(self._baseline.parts):
            raise AuditError(f"prompts is {prompts!r:.40}. Give 'tuning', 'held-out' or 'all'.")
        if prompts != "tuning" and not self._hold_out:
            raise AuditError("No prompts are held out. Make the auditor with hold_out=0.25, say.")

    def _run_parent_like(self, checkpoint: Checkpoint) -> None:
        """As in `audit.pair`, a named parent takes the model's dtype, device and kernel."""
        if not (difference := self._baseline.backend.unlike(checkpoint)):
            return
        if self._name is None:
            raise AuditError(
                f"The model would not run as the parent did: {difference}. Both sides must run "
                "alike: put that back, or make a new auditor."
            )
        self._context.timings.clear()
        self._baseline = self._prepare(
            check_inputs(self._context, self._name), self._name, like=checkpoint
        )

    def _trial(
        self,
        checkpoint: Checkpoint,
        answered: Evaluation,
        stop: Answering | None,
        plan: Plan,
        context: RunContext,
    ) -> Outcome:
        baseline, job = self._baseline, context.job
        backend = baseline.backend.for_trial(checkpoint)
        subject = with_hub_id(backend.subject, job.options.model_id)
        side = Side(CachedModel(backend, context.store), subject, list(answered.by_measure))
        sides = Sides(baseline.parent, [side])
        require_gate(plan, sides, until_decided=job.options.until_decided)
        with context.timed("modified"), closing(backend):
            measures = side.measures
            own = (
                stop(side.model, measures) if stop else answer_all(side.model, "modified", measures)
            )
        if own.early_stop and own.early_stop.answered == own.early_stop.planned:
            # The command that repeats the trial must not stop sooner than it did.
            whole = job.options.model_copy(update={"until_decided": False})
            context = replace(context, job=replace(job, options=whole))
        identity = digest(subject.fingerprint)
        recorded = record_run(sides, identity, (answered, own), None, plan, context)
        folder = baseline.judges.score({identity: recorded})[identity]
        results = analyse(folder)
        gate = apply_gate(folder, results, plan.limits).outcome if plan.limits or stop else None
        outcome = Outcome(**dict(results), gate=gate)
        outcome._trial = Trial(folder, self._log, job.options)
        return outcome


def _require_usable(parent: Any, tokenizer: Any, hold_out: Any) -> None:
    if is_server(parent):
        raise AuditError(
            "A model in memory takes its tokenizer from the parent, and a server has none to "
            "give. Give the parent's files, or the parent in memory."
        )
    if isinstance(parent, str) and tokenizer is not None:
        raise AuditError("A named parent has its own tokenizer. Leave tokenizer= out.")
    if not isinstance(hold_out, int | float) or not 0 <= hold_out < 1:
        raise AuditError(f"hold_out is {hold_out!r:.40}. Give a share below 1, such as 0.25.")


def _under(policy: Policy | None, job: Job, plan: Plan) -> tuple[Job, Plan]:
    if policy is None:
        return job, plan
    if isinstance(policy, Mapping):
        document = policy if "limits" in policy else {"limits": dict(policy)}
        file, limits = Path("POLICY_FILE"), policy_limits(document, "The policy")
    elif isinstance(policy, str | PathLike):
        file = Path(policy).expanduser()
        limits = read_policy(file)
    else:
        raise AuditError('policy takes a file, or limits like {"kl/first-token": {"max": 0.2}}.')
    # A second opinion corrects the rates afterwards, so they cannot stop a trial.
    options = job.options.model_copy(update={"policy": file, "until_decided": not plan.opinion})
    return replace(job, options=options), replace(plan, limits=limits)
