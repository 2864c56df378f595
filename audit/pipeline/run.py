"""The one flow: plan, parent answers, modified answers, scores, run folder, results."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.analysis.gate import GateResult, apply_gate, read_policy
from audit.analysis.results import Results
from audit.backends import ranks
from audit.backends.peak import peak_memory
from audit.errors import AuditError
from audit.measures.base import Measure
from audit.measures.kl import KL
from audit.pipeline.cost.downloads import fetch_models
from audit.pipeline.cost.forecast import Forecast
from audit.pipeline.cost.room import Room, require_room
from audit.pipeline.cost.tracker import Tracker
from audit.pipeline.cost.workload import Step, plan_steps, stored_of
from audit.pipeline.destination import claimed, distinct_names, require_claimable, run_folders
from audit.pipeline.early import answer_until_decided
from audit.pipeline.evaluate import SideResult, answer_all, first_requests
from audit.pipeline.guards import RESUME, random_state_kept, require_shared, resumable
from audit.pipeline.job import Job
from audit.pipeline.judges import Panel, keeping_added_verdicts, require_decidable
from audit.pipeline.latency import first_token_seconds
from audit.pipeline.plan import Planner
from audit.pipeline.record import record_run, run_identity
from audit.pipeline.rubrics import RubricJudge
from audit.pipeline.save import save_run
from audit.pipeline.sides import Side, Sides
from audit.progress import Progress
from audit.records import Role
from audit.render.recipes import write_recipes
from audit.runfolder import RunFolder
from audit.store import Store


@dataclass(frozen=True)
class PairResult:
    name: str
    path: Path
    folder: RunFolder
    results: Results
    gate: GateResult | None  # Where a policy or `--until-decided` asks for one.


def run_pairs(
    parent: str, modified: Sequence[Any], job: Job, progress: Progress
) -> tuple[Path, list[PairResult]]:
    """Audits each modified model against the parent. Returns the top folder and the runs."""
    with _started(parent, modified, job, progress) as audit:
        return audit.run_pairs()


def run_baseline(parent: str, job: Job, progress: Progress) -> dict[str, Any]:
    """Answers and stores the parent's side."""
    with _started(parent, [], job, progress) as audit:
        audit.check()
        with audit.tracked():
            audit.answer_parent()
        side = audit.sides.parent
        return {
            "parent": side.subject.name,
            "items": sum(len(measure.items) for measure in audit.measures),
            "computed": side.model.computed,
            "store": str(audit.store.root),
        }


def dry_run(
    parent: str, modified: Sequence[str], job: Job, progress: Progress, started: float
) -> dict[str, Any]:
    """The checks of `run_pairs`, or with no modified model of `run_baseline`, and its cost.

    `started` is the `time.perf_counter()` at which the command began.
    """
    with _started(parent, modified, job, progress, dry=True) as audit:
        top = None
        if modified:
            outset = audit.outset()
            top = outset.top
            for path, identity in zip(outset.paths, outset.identities, strict=True):
                require_claimable(path, identity)
        rooms = audit.check(top)
        checks = time.perf_counter() - started - audit.timings["downloads"]
        forecast = Forecast(audit.sides, audit.measures, audit.steps, job, progress)
        forecast.time_sides(audit.store.root)
        return forecast.document(checks, audit.planner.judges, audit.downloads, rooms)


@dataclass(frozen=True)
class _Outset:
    """The judges of a run, and where each recipe's folder goes."""

    panel: Panel
    rubrics: RubricJudge
    identities: list[str]
    names: list[str]
    top: Path
    paths: list[Path]


@contextmanager
def _started(
    parent: str, modified: Sequence[Any], job: Job, progress: Progress, *, dry: bool = False
) -> Iterator["_Audit"]:
    with resumable(), random_state_kept(), Store(job.options.cache_dir, prunes=not dry) as store:
        require_shared(store)
        try:
            yield _Audit(parent, modified, job, store, progress, dry)
        except KeyboardInterrupt:
            progress.say("Interrupted." if dry else f"Interrupted. {RESUME}")
            raise


class _Audit:
    def __init__(
        self,
        parent: str,
        modified: Sequence[Any],
        job: Job,
        store: Store,
        progress: Progress,
        dry: bool,
    ) -> None:
        self.job, self.store, self.progress = job, store, progress
        self.timings: dict[str, float] = defaultdict(float)
        self.peaks: dict[Role, int] = {}
        self.waits: dict[Role, float] = {}
        self.steps: list[Step] = []  # Known after `check`.
        self.downloads: dict[str, int] = {}
        with self._timed("plan"):
            self.limits = read_policy(job.options.policy) if job.options.policy else None
            self.planner = Planner(job, store.downloads)
        if dry:
            judges = [model for judge in self.planner.judges for model in judge.models]
            with self._timed("downloads"):
                self.downloads = fetch_models(
                    [parent, *modified, *judges],
                    with_code=job.settings.trust_remote_code,
                    progress=progress,
                )
        with self._timed("checkpoints"):
            self.sides = Sides(parent, modified, job, store, progress)
        with self._timed("plan"):
            sides = (self.sides.parent, *self.sides.modified)
            backends = [side.model.backend for side in sides]
            self.measures = self.sides.served(self.planner.measures(progress, backends))

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[step] += time.perf_counter() - start

    @contextmanager
    def _in_turn(self, side: Side, role: Role) -> Iterator[None]:
        """One model is in memory at a time: this one is let go at the end."""
        self.timings[role] = 0.0
        self.peaks.pop(role, None)
        self.waits.pop(role, None)
        with (
            self._timed(role),
            closing(side.model.backend),
            peak_memory(self.sides.placement.device) as peak,
        ):
            yield
            if side.model.computed and side.subject.kind != "server":
                self.peaks[role] = peak()
            if wait := first_token_seconds(side.model.backend, self.measures):
                self.waits[role] = wait

    def outset(self) -> _Outset:
        sides = self.sides.modified
        if self.job.options.until_decided:
            require_decidable(self.planner.judges, self.limits)
            kinds = {source.measure for measure in self.measures for source in measure.sources}
            if not self.limits and kinds.isdisjoint({"capability", "probes"}):
                raise AuditError(
                    "--until-decided has nothing to decide: only tasks have margins, and this run "
                    "has none. Give limits with --policy, or drop --until-decided."
                )
        panel = Panel(self.planner.judges, self.job.settings, self.store, self.progress)
        rubrics = RubricJudge(self.measures, self.job, self.store, self.progress)
        judges = [*panel.records, *rubrics.records]
        identities = [
            run_identity(self.job, self.sides, side, self.measures, judges, self.limits)
            for side in sides
        ]
        names = distinct_names([side.subject.name for side in sides], identities)
        top, paths = run_folders(
            self.job.options.out, self.sides.parent.subject.name, names, identities
        )
        return _Outset(panel, rubrics, identities, names, top, paths)

    def run_pairs(self) -> tuple[Path, list[PairResult]]:
        outset, leads = self.outset(), ranks.current().leads
        top, paths, identities = outset.top, outset.paths, outset.identities
        with ExitStack() as claims:
            for path, identity in zip(paths, identities, strict=True) if leads else ():
                claims.enter_context(claimed(path, identity))
            claims.enter_context(self.sides.resumable_in(top, identities))
            self.check(top if leads else None)
            with self.tracked() as tracker:
                parent = self.answer_parent()
                tracker.finish(self.sides.parent)
                folders = []
                for side, identity in zip(self.sides.modified, identities, strict=True):
                    folders.append(self._answer_modified(side, parent, identity))
                    tracker.finish(side)
            # Outside the overall bar: a judge's work is known only now, so each has its own.
            folders = outset.rubrics.complete(outset.panel.complete(folders))
            with self.progress.bar("Writing the results"):
                finished = list(map(self._finish, outset.names, paths, folders)) if leads else []
            if len(finished) > 1:
                write_recipes({run.name: (run.folder, run.results) for run in finished}, top)
        return top, finished

    def _finish(self, name: str, path: Path, folder: RunFolder) -> PairResult:
        folder = keeping_added_verdicts(folder, path)
        folder, results = save_run(folder, path, include_harmful=self.job.options.include_harmful)
        gated = self.limits or self.job.options.until_decided
        gate = apply_gate(folder, results, self.limits) if gated else None
        return PairResult(name, path, folder, results, gate)

    def check(self, top: Path | None = None) -> list[Room]:
        """Says the plan, and stops on whatever can be known to fail before a model loads."""
        placement = self.sides.placement
        precision = "" if placement.dtype == "auto" else f" in {placement.dtype}"
        self.progress.say(f"Plan, on {placement.kind}{precision}:")
        for measure in self.measures:
            self.progress.say(f"  {measure.title}: {_extent(measure)}")
        planned = {source.measure for measure in self.measures for source in measure.sources}
        if self.job.settings.only != self.job.implied.only:
            for kind in (kind for kind in self.job.settings.only if kind not in planned):
                self.progress.say(f"  {kind}: nothing to measure, though --only names it")
        sides = (self.sides.parent, *self.sides.modified)
        with self._timed("plan"):
            for side in sides:
                if not self._measures_of(side):
                    raise AuditError(
                        f"KL cannot be measured: {side.subject.name} gives the parent's token ids "
                        "other meanings. Check the parent, or add another measure to --only."
                    )
                requests = first_requests(self._measures_of(side))
                side.model.backend.check(side.model.unanswered(requests))
            asked = [(side, self._measures_of(side)) for side in sides]
            self.steps = plan_steps(asked, noise_floors=self._has_noise_floors)
            for side in sides:
                stored, total = stored_of([step for step in self.steps if step.side is side])
                self.progress.say(
                    f"  {side.model.side} {side.subject.name}: "
                    f"{stored:,} of {total:,} requests are stored"
                )
            return require_room(self.steps, self.store, top, self.job.settings, placement.dtype)

    @contextmanager
    def tracked(self) -> Iterator[Tracker]:
        with self.progress.overall() as show:
            yield Tracker(self.steps, show)

    @property
    def _has_noise_floors(self) -> bool:
        rounds = self.sides.placement.dtype != "float32" or self.job.settings.load_in
        return bool(self.sides.parent.checkpoint and rounds)

    def _measures_of(self, side: Side) -> list[Measure]:
        return [
            measure
            for measure in self.measures
            if measure not in side.unserved and (side.shares_tokens or not isinstance(measure, KL))
        ]

    def answer_parent(self) -> dict[Measure, SideResult]:
        model = self.sides.parent.model
        with self._in_turn(self.sides.parent, "parent"):
            done = answer_all(model, "parent", self.measures)
            if self._has_noise_floors:
                for measure, answered in done.items():
                    answered.scores += measure.noise_scores(model)
        return done

    def _answer_modified(
        self, side: Side, parent: dict[Measure, SideResult], identity: str
    ) -> RunFolder:
        if len(self.sides.modified) > 1:
            self.progress.say(f"Recipe {side.subject.name}")
        self.timings["inspection"] = 0.0
        measures, early_stop = self._measures_of(side), None
        with self._timed("inspection"):
            inspection = self.sides.inspection(side) if ranks.current().leads else None
        with self._in_turn(side, "modified"):
            if self.job.options.until_decided:
                parts = {measure: parent[measure] for measure in measures}
                done, early_stop = answer_until_decided(
                    side.model, parts, self.limits, self.job.settings.seed.python
                )
            else:
                done = answer_all(side.model, "modified", measures)
        return record_run(
            self.job,
            self.sides,
            side,
            {measure: (parent[measure], done[measure]) for measure in measures},
            identity=identity,
            inspection=inspection,
            early_stop=early_stop,
            peak_memory=self.peaks,
            first_token_seconds=self.waits,
            timings={step: round(seconds, 2) for step, seconds in self.timings.items()},
        )


def _extent(measure: Measure) -> str:
    used = len({item.origin or item.id for item in measure.items})
    total = sum(source.total for source in measure.sources)
    shots = sorted({source.shots for source in measure.sources if source.shots is not None})
    extent = f"{used:,} items" if used == total else f"{used:,} of {total:,} items"
    if len(measure.items) > used:
        extent += f", {len(measure.items):,} replies a side"
    return extent + (f", {'/'.join(map(str, shots))}-shot" if shots else "")
