"""The main job: plan, parent answers, modified answers, judges, run folder, results."""

import time
from collections.abc import Sequence
from typing import Any

from audit.pipeline.context import run_context
from audit.pipeline.cost.downloads import fetch_models
from audit.pipeline.cost.forecast import Forecast
from audit.pipeline.cost.tracker import tracking
from audit.pipeline.destination import require_claimable
from audit.pipeline.early import early_stopping
from audit.pipeline.evaluate import evaluate
from audit.pipeline.job import Job
from audit.pipeline.judges import open_judges
from audit.pipeline.pairs import name_pairs
from audit.pipeline.plan import build_measures, check_inputs
from audit.pipeline.preflight import preflight
from audit.pipeline.record import record_run
from audit.pipeline.results import PairResults, save_runs
from audit.pipeline.sides import Sides, inspect_weights, open_sides
from audit.progress import Progress


def run_pairs(parent: str, modified: Sequence[Any], job: Job, progress: Progress) -> PairResults:
    """Audits each modified model against the parent."""
    with run_context(job, progress) as context:
        plan = check_inputs(context, parent)  # Names fail before anything is downloaded.
        sides = open_sides(parent, modified, context)
        measures = build_measures(plan, sides, context)
        judges = open_judges(plan, measures, context)
        pairs = name_pairs(plan, sides, judges.records, context)
        with pairs.locked():
            work = preflight(plan, sides, pairs.top, context)  # No weights are loaded yet.
            runs = {}
            with tracking(work.steps, progress) as tracker:
                baseline = evaluate(sides.parent, context)
                for pair in pairs:
                    with pairs.isolating(pair):
                        inspection = inspect_weights(sides.parent, pair.modified, context)
                        stop = early_stopping(job, plan.limits, baseline)
                        answers = evaluate(pair.modified, context, stop)
                        runs[pair] = record_run(
                            Sides(sides.parent, [pair.modified]),
                            pair.identity,
                            (baseline, answers),
                            inspection,
                            plan,
                            context,
                        )
                    tracker.finish(sides.parent, pair.modified)
            return save_runs(pairs, judges.score(runs), plan.limits)


def run_baseline(parent: str, job: Job, progress: Progress) -> dict[str, Any]:
    """Answers and stores the parent's side."""
    with run_context(job, progress) as context:
        plan = check_inputs(context, parent)
        sides = open_sides(parent, [], context)
        measures = build_measures(plan, sides, context)
        with tracking(preflight(plan, sides, None, context).steps, progress):
            evaluate(sides.parent, context)
        return {
            "parent": sides.parent.subject.name,
            "items": sum(len(measure.items) for measure in measures),
            "computed": sides.parent.model.computed,
            "store": str(context.store.root),
        }


def dry_run(
    parent: str, modified: Sequence[str], job: Job, progress: Progress, started: float
) -> dict[str, Any]:
    """The checks of `run_pairs`, or with no modified model of `run_baseline`, and its cost.

    `started` is the `time.perf_counter()` at which the command began.
    """
    with run_context(job, progress, dry=True) as context:
        plan = check_inputs(context, parent)
        readers = [*plan.judges, *([plan.opinion.judge] if plan.opinion else [])]
        specs = [parent, *modified, *(model for judge in readers for model in judge.models)]
        with context.timed("downloads"):
            trust = job.settings.trust_remote_code
            downloads = fetch_models(specs, with_code=trust, progress=progress)
        sides = open_sides(parent, modified, context)
        measures, out = build_measures(plan, sides, context), None
        if modified:
            judges = open_judges(plan, measures, context)
            pairs = name_pairs(plan, sides, judges.records, context)
            out = pairs.top
            for pair in pairs:
                require_claimable(pair.path, pair.identity, pair.first_identity)
        work = preflight(plan, sides, out, context)
        checks = time.perf_counter() - started - context.timings["downloads"]
        forecast = Forecast(sides, measures, work.steps, job, progress)
        forecast.time_sides(context.store.root)
        return forecast.document(checks, plan, downloads, work.rooms)
