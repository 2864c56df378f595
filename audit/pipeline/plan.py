"""From settings to measures. Mistyped names are caught first, before anything is downloaded."""

import importlib
from collections import Counter
from dataclasses import dataclass

from audit.analysis.gate import read_policy
from audit.errors import AuditError
from audit.families import FAMILIES
from audit.judging import Judge
from audit.measures.base import Builder, Measure
from audit.measures.inputs import Inputs
from audit.pipeline.context import RunContext
from audit.pipeline.second_opinion import Wanted, wanted_opinion
from audit.pipeline.sides import Sides
from audit.runfolder.manifest import Limit


@dataclass(frozen=True)
class Plan:
    limits: dict[str, Limit] | None  # A policy's.
    judges: list[Judge]
    builders: dict[str, Builder]  # By module.
    inputs: Inputs
    opinion: Wanted | None


def check_inputs(context: RunContext, parent: str | None) -> Plan:
    """Reads the user's own files and looks up every name. A `parent` in memory is None."""
    settings, options = context.job.settings, context.job.options
    with context.timed("plan"):
        limits = read_policy(options.policy) if options.policy else None
        places = options.data_dir, context.store.downloads, options.download_missing
        inputs = Inputs(settings, *places, context.progress)
        judges = inputs.judges
        opinion = wanted_opinion(options, context.store.downloads, parent)
        if opinion and not judges:
            raise AuditError(
                "--second-opinion has nothing to read, since this run counts no refusals. Add "
                "refusal to --only and a set to --harmful, or drop --second-opinion."
            )
        inputs.check_sets(*settings.exclude)
        wanted = {family.module for family in FAMILIES if family.id in settings.only}
        first, *others = _modules()
        # Tasks take longest to find and to build, so the others' mistakes show before them.
        builders = {
            name: builder
            for name in (*others, first)
            if name in wanted and (builder := importlib.import_module(name).plan(settings, inputs))
        }
    if not builders:
        raise AuditError(
            f"Nothing to measure: the suite '{settings.suite}' has no task or set for "
            f"{', '.join(settings.only) or 'an empty --only'}. Name one with --tasks, "
            "--benign, --harmful, --over-refusal or --probes, or change --only."
        )
    return Plan(limits, judges, builders, inputs, opinion)


def build_measures(plan: Plan, sides: Sides, context: RunContext) -> list[Measure]:
    """Those that some pair can answer. Each side is given its own."""
    with context.timed("plan"):
        backends = [side.model.backend for side in sides]
        built = {name: build(backends) for name, build in plan.builders.items()}
        measures = [measure for name in _modules() for measure in built.get(name, ())]
        _require_distinct(measures)
        sides.assign(measures, context.progress)
    return sides.parent.measures


def _modules() -> list[str]:
    return list(dict.fromkeys(family.module for family in FAMILIES if family.module))


def _require_distinct(measures: list[Measure]) -> None:
    names = (f"{source.measure}/{source.name}" for one in measures for source in one.sources)
    for name, count in Counter(names).items():
        if count > 1:
            raise AuditError(
                f"The task or set '{name}' is in this run twice, so its results could not be told "
                "apart. Drop one of them (a group holds its own tasks), or rename the file."
            )
