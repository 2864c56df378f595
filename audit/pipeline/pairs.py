"""Each modified model with the parent: its identity, its folder, and its own failure."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from audit.analysis.pairing import Conditions
from audit.backends import ranks
from audit.backends.cached_model import replies_kept
from audit.errors import AuditError
from audit.files import digest
from audit.identity import stable_text
from audit.names import without_folders
from audit.pipeline.command import shareable
from audit.pipeline.context import RunContext
from audit.pipeline.destination import claimed, default_out, distinct_names, run_folders
from audit.pipeline.job import MAY_BE_FILES, Job
from audit.pipeline.joining import Recipe, join
from audit.pipeline.plan import Plan
from audit.pipeline.sides import Side, Sides
from audit.runfolder.manifest import JudgeRecord


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    path: Path
    modified: Side
    identity: str
    first_identity: str  # As the first release made it, so that its folders still resume.


@dataclass(frozen=True)
class Pairs:
    top: Path  # With one pair that joins no others, that pair's own folder.
    sides: Sides
    each: list[Pair]
    context: RunContext
    failed: dict[str, AuditError] = field(default_factory=dict)  # By name.
    first_moves_to: Path | None = None  # For an earlier run that lies in `top` itself.

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.each)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as claims:
            for pair in self if self.context.leads else ():
                claims.enter_context(claimed(pair.path, pair.identity, pair.first_identity))
            if self.first_moves_to and self.context.leads:
                claims.enter_context(claimed(self.top))
            run = digest(*(pair.first_identity for pair in self))
            models = [side.model for side in self.sides]
            with replies_kept(models, self.top, run, unfinished=self.failed):
                yield

    @contextmanager
    def isolating(self, pair: Pair) -> Iterator[None]:
        """Of several recipes, one that fails costs only itself."""
        if len(self.each) > 1:
            self.context.progress.say(f"Recipe {pair.modified.subject.name}")
        try:
            yield
        except AuditError as error:
            # The processes of a launch need not fail together, and would then be out of step.
            if len(self.each) == 1 or ranks.current().count > 1:
                raise
            # A new error, since this one's traceback would keep the failed model in memory.
            self.failed[pair.name] = type(error)(str(error))
            self.context.progress.say(f"{pair.name} failed, and is left out.")


def name_pairs(
    plan: Plan, sides: Sides, judges: Sequence[JudgeRecord], context: RunContext
) -> Pairs:
    job, parent = context.job, sides.parent
    firsts = [_first_identity(job, plan, sides, side, judges) for side in sides.modified]
    scoring = [s.scoring for measure in parent.measures for s in measure.sources if s.scoring]
    identities = [digest(first, scoring) if scoring else first for first in firsts]
    names = distinct_names([side.subject.name for side in sides.modified], identities)
    top = job.options.out or default_out(parent.subject.name, names, identities)
    recipes = [
        Recipe(without_folders(job.options.name or name), side.subject, (identity, first))
        for name, side, identity, first in zip(
            names, sides.modified, identities, firsts, strict=True
        )
    ]
    if joined := join(top, recipes, _conditions(job, sides, judges)):
        names, paths = [name for name, _ in joined.places], [path for _, path in joined.places]
    else:
        _, paths = run_folders(top, parent.subject.name, names, identities)
    each = list(map(Pair, names, paths, sides.modified, identities, firsts))
    return Pairs(
        top, sides, each, context, first_moves_to=joined.first_moves_to if joined else None
    )


def _conditions(job: Job, sides: Sides, judges: Sequence[JudgeRecord]) -> Conditions:
    """As the run's folder will record them."""
    settings, measures = job.settings, sides.parent.measures
    for measure in measures:
        settings = measure.as_run(settings)
    if any(side.checkpoint for side in sides):
        settings = settings.model_copy(update={"dtype": sides.placement.dtype})
    sources = [source for measure in measures for source in measure.sources]
    items = [item for measure in measures for item in measure.items]
    return Conditions(sides.parent.subject, shareable(settings), sources, items, judges)


def _first_identity(
    job: Job, plan: Plan, sides: Sides, side: Side, judges: Sequence[JudgeRecord]
) -> str:
    """Equal for the same weights, settings and items, wherever their files lie."""
    # A smaller batch or another GPU is how people resume after running out of memory.
    left_out = {*MAY_BE_FILES, "batch_size", "device", "dtype", "concurrency", "timeout"}
    policy = {name: limit.model_dump() for name, limit in (plan.limits or {}).items()}
    measures = sides.parent.measures
    return digest(
        [
            [own.fingerprint, own.tokenizer_fingerprint]
            for own in (sides.parent.subject, side.subject)
        ],
        sides.placement.dtype,
        shareable(job.settings).model_dump(mode="json", exclude=left_out, exclude_defaults=True),
        [
            digest(i.id, stable_text(i.prompt), i.choices, i.expected, i.category, i.details)
            for measure in measures
            for i in measure.items
        ],
        [stable_text(measure.requests(measure.items[0])) for measure in measures],  # The decoding.
        # A new edition of a judge scores the same run again.
        [[judge.name, judge.lineage] for judge in judges],
        policy if job.options.until_decided else None,
    )
