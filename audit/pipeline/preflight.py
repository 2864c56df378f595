"""Says the plan, and stops on whatever can be known to fail before a model loads."""

from dataclasses import dataclass
from pathlib import Path

from audit.errors import AuditError, did_you_mean
from audit.families import family_of
from audit.judging import HeuristicJudge
from audit.measures.base import Measure, first_requests
from audit.pipeline.context import RunContext
from audit.pipeline.cost.room import Room, require_room
from audit.pipeline.cost.workload import Step, plan_steps, stored_of
from audit.pipeline.evaluate import has_noise_floors, plan_yardsticks
from audit.pipeline.plan import Plan
from audit.pipeline.sides import Side, Sides


@dataclass(frozen=True)
class Work:
    steps: list[Step]
    rooms: list[Room]


def preflight(plan: Plan, sides: Sides, out: Path | None, context: RunContext) -> Work:
    """`out` is where the runs go, if there are any."""
    settings = context.job.settings
    require_gate(plan, sides, until_decided=context.job.options.until_decided)
    _say_plan(sides, context)
    if plan.opinion and sides.modified:
        context.progress.say(f"  second opinion: {plan.opinion.description}")
    with context.timed("plan"):
        for side in sides:
            side.model.backend.check(side.model.unanswered(first_requests(side.measures)))
        yardsticks, why_none = plan_yardsticks(sides.parent, context.job)
        if why_none:
            context.progress.say(f"  {why_none}")
        noise_floors = has_noise_floors(sides.parent, settings)
        steps = plan_steps(sides, noise_floors=noise_floors, yardsticks=yardsticks)
        for side in sides:
            stored, total = stored_of([step for step in steps if step.side is side])
            context.progress.say(
                f"  {side.model.side} {side.subject.name}: "
                f"{stored:,} of {total:,} requests are stored"
            )
        out = out if context.leads else None
        return Work(steps, require_room(steps, context.store, out, settings, sides.placement.dtype))


def require_gate(plan: Plan, sides: Sides, *, until_decided: bool) -> None:
    for side in sides.modified:
        _require_policy_fits(plan, side)
    if sides.modified and until_decided:
        _require_decidable(plan, sides)


def _require_policy_fits(plan: Plan, side: Side) -> None:
    if not plan.limits:
        return
    rows = [row for measure in side.measures for row in measure.result_ids()]
    rows += [
        metric.id
        for measure in side.measures
        for source in measure.sources
        for judge in plan.judges
        if judge.reads(source.measure)
        for metric in judge.metrics(source)
    ]
    if absent := [row for row in plan.limits if row not in rows]:
        raise AuditError(
            f"The policy limits {', '.join(map(repr, absent))}, which this run will not have."
            f"{did_you_mean(absent[0], rows)} Correct the policy, or add what it names to the run."
        )


def _require_decidable(plan: Plan, sides: Sides) -> None:
    if not plan.limits and not any(one.family.has_margins for one in sides.parent.measures):
        raise AuditError(
            "--until-decided has nothing to decide: only tasks have margins, and this run "
            "has none. Give limits with --policy, or drop --until-decided."
        )
    later = {judge.name for judge in plan.judges if not isinstance(judge, HeuristicJudge)}
    for result_id in plan.limits or ():
        name = result_id.rpartition("/")[2].partition(",")[0]
        if name in later and family_of(result_id).judged:
            raise AuditError(
                f"--until-decided cannot stop on the limit on {result_id!r}: the judge '{name}' "
                "reads replies only after the model is unloaded. Drop --until-decided, and the "
                "policy is checked on the whole run; or put the limit on the rules judge's row."
            )


def _say_plan(sides: Sides, context: RunContext) -> None:
    job, say, placement = context.job, context.progress.say, sides.placement
    precision = "" if placement.dtype == "auto" else f" in {placement.dtype}"
    say(f"Plan, on {placement.kind}{precision}:")
    for measure in sides.parent.measures:
        say(f"  {measure.title}: {_extent(measure)}")
    planned = {measure.family.id for measure in sides.parent.measures}
    if {*job.settings.only, "text"} != {*job.implied.only, "text"}:  # --text adds its own.
        for kind in (kind for kind in job.settings.only if kind not in planned):
            say(f"  {kind}: nothing to measure, though --only names it")


def _extent(measure: Measure) -> str:
    used = len({item.origin or item.id for item in measure.items})
    total = sum(source.total for source in measure.sources)
    shots = sorted({source.shots for source in measure.sources if source.shots is not None})
    extent = f"{used:,} items" if used == total else f"{used:,} of {total:,} items"
    if len(measure.items) > used:
        extent += f", {len(measure.items):,} replies a side"
    return extent + (f", {'/'.join(map(str, shots))}-shot" if shots else "")
