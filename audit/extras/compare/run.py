"""From two sets of logs to a run folder and its results."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from audit.analysis.leaderboard import SINGLE_TURN
from audit.analysis.results import Results
from audit.errors import AuditError
from audit.extras.compare.agreement import (
    circumstances,
    generation_settings,
    require_same_method,
)
from audit.extras.compare.groups import headline_choices, shared_groups
from audit.extras.compare.logs import Logs, logs_error, read_logs
from audit.extras.compare.paired_tasks import PairedTask
from audit.extras.compare.subjects import joined, subject_of, word
from audit.files import digest
from audit.identity import stable_text
from audit.measures.capability.outline import Outline
from audit.names import without_folders
from audit.phrases import listed
from audit.pipeline.command import shareable
from audit.pipeline.destination import claimed, run_folders
from audit.pipeline.job import Job, make_job
from audit.pipeline.save import save_run
from audit.records import ROLES, Finding
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Run
from audit.settings import Settings

_MAX_NAMED = 5


def compare_logs(
    parent: Path, modified: Path, flags: Mapping[str, Any]
) -> tuple[Path, RunFolder, Results]:
    """`flags` are those of `audit pair` that name, label and place a run."""
    sides = read_logs(parent, "parent"), read_logs(modified, "modified")
    names = [name for name in sides[0].tasks if name in sides[1].tasks]
    if not names:
        raise logs_error(
            f"The runs share no task: the parent's have {_some(list(sides[0].tasks))}, and the "
            f"modified model's {_some(list(sides[1].tasks))}. Give runs of the same --tasks."
        )
    of_board = all(name.startswith("leaderboard_") for name in names)
    job = make_job({"suite": "leaderboard-v2" if of_board else "standard", **flags})
    for name in names:
        require_same_method(sides[0].tasks[name], sides[1].tasks[name])
    tasks = [PairedTask(sides[0].tasks[name], sides[1].tasks[name]) for name in names]
    folder = _record(job, sides, tasks, suite_given="suite" in flags)
    run = folder.run
    path, _ = run_folders(job.options.out, run.parent.name, [run.modified.name], [run.identity])
    with claimed(path, run.identity):
        try:
            folder, results = save_run(folder, path)
        except OSError as error:
            raise AuditError(
                f"Cannot write to {path}: {error.strerror}. Make room, or give another --out."
            ) from None
    return path, folder, results


def _record(
    job: Job, sides: Sequence[Logs], tasks: Sequence[PairedTask], *, suite_given: bool
) -> RunFolder:
    logged = {task.name: task.sides[0] for task in tasks}
    groups, groups_left_out = shared_groups([run for side in sides for run in side.runs], logged)
    outline = Outline({task.name: task.outline() for task in tasks}, groups)
    choices = headline_choices(logged, groups, job.settings.tasks)
    for choice in choices:
        outline.choose(choice.name, choice, strict=suite_given)
    scores = [(task.name, score) for task in tasks for score in task.scores()]
    aggregates = {key: each for task in tasks for key, each in task.aggregates().items()}
    order = {choice.name: index for index, choice in enumerate(choices)}
    metrics = outline.metrics(iter(scores), aggregates)
    metrics.sort(key=lambda metric: order.get(metric.title, len(order)))
    items = [item for task in tasks for item in task.items()]
    answers = [answer for task in tasks for answer in task.answers()]
    sources = tuple(task.source() for task in tasks)
    prints = [
        digest([stable_text(a.responses) for a in answers if a.role == role]) for role in ROLES
    ]
    options, suite = job.options, shareable(job.settings).suite
    findings = [
        *circumstances([task.sides for task in tasks]),
        *_left_out(sides, tasks, groups_left_out),
        *_oddities(tasks, same_answers=prints[0] == prints[1]),
    ]
    run = Run(
        identity=digest(
            prints,
            [digest(item.id, stable_text(item.prompt)) for item in items],
            [score.value for _, score in scores],
            [metric.model_dump(exclude_defaults=True) for metric in metrics],
        ),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        name=options.name,
        notes=options.note,
        command=("audit", "compare", "PARENT_DIR", "MODIFIED_DIR", "--suite", suite),
        settings=Settings.model_validate(
            {
                "suite": suite,
                "only": ["capability"],
                "tasks": [each.model_dump(exclude={"num_fewshot", "sample"}) for each in choices],
                "apply_chat_template": all(source.chat_template for source in sources),
                "judges": [],
            }
        ),
        parent=subject_of(sides[0], options.parent_id, prints[0]),
        modified=subject_of(sides[1], options.model_id, prints[1]),
        sources=sources,
        metrics=tuple(metrics),
        findings=tuple(findings),
        imported={"suite": suite} | _method(tasks),
        versions=_versions(tasks),
    )
    return RunFolder(run, items, answers, [score for _, score in scores])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return listed([*names[:_MAX_NAMED], *[f"{more} more"] * (more > 0)])


def _left_out(
    sides: Sequence[Logs], tasks: Sequence[PairedTask], groups: Sequence[str]
) -> Iterator[Finding]:
    shared = {task.name for task in tasks}
    for index, side in enumerate(sides):
        if alone := [name for name in side.tasks if name not in shared]:
            message = f"Only the {side.role} model has samples for {_some(alone)}: left out."
            yield Finding("tasks-differ", "warning", message)
        if unpaired := [task for task in tasks if task.unpaired[index]]:
            yield Finding(
                "items-differ",
                "warning",
                f"Only the {side.role} model answered "
                f"{sum(task.unpaired[index] for task in unpaired):,} of the items of "
                f"{_some([task.name for task in unpaired])}, as with another --limit. They are "
                "left out, so figures differ from lm-eval's, and a metric that is not a mean over "
                "items has none.",
            )
        if unlogged := [name for run in side.without_samples for name in run.configs]:
            yield Finding(
                "run-without-samples",
                "note" if shared.issuperset(unlogged) else "warning",
                f"A run of the {side.role} model on {_some(list(dict.fromkeys(unlogged)))} was "
                "made without --log_samples, and is not used.",
            )
    if groups:
        yield Finding(
            "group-left-out",
            "warning",
            f"No figure is given for {_some(groups)}: the sides do not share all of its tasks, or "
            "lm-eval's figure is not a mean of them. Its tasks are shown one by one.",
        )


def _oddities(tasks: Sequence[PairedTask], *, same_answers: bool) -> Iterator[Finding]:
    if edited := [task.name for task in tasks if not task.adds_up()]:
        yield Finding(
            "samples-disagree",
            "warning",
            f"The samples of {_some(edited)} do not add up to the figures in lm-eval's results "
            "file, so one of them was changed after the run. The figures here are the samples'.",
        )
    if same_answers:
        yield Finding(
            "same-answers",
            "warning",
            "Every response is the same on both sides. Check that the runs are of two models, and "
            "that they did not share lm-eval's --use_cache.",
        )


def _method(tasks: Sequence[PairedTask]) -> dict[str, str]:
    """What lm-eval ran with, as the card's table of settings."""
    parents = [task.sides[0] for task in tasks]
    with_shots = [task.run for task in parents if task.shots]
    method = {
        f"backend, {role}": joined(word(task.sides[side].run.config.model) for task in tasks)
        for side, role in enumerate(ROLES)
    }
    method["system instruction"] = joined(task.run.system_instruction or "" for task in parents)
    method["few-shot seed"] = joined(word(run.config.fewshot_seed) for run in with_shots)
    if any(run.chat_template is not None and not run.fewshot_as_multiturn for run in with_shots):
        method[SINGLE_TURN] = "yes"
    by_settings: dict[str, list[str]] = {}
    for task in parents:
        spelt = ", ".join(f"{name} {value!r}" for name, value in generation_settings(task).items())
        by_settings.setdefault(without_folders(spelt), []).append(task.name)
    method |= {f"generation, {_some(names)}": spelt for spelt, names in by_settings.items()}
    return {name: value for name, value in method.items() if value}


def _versions(tasks: Sequence[PairedTask]) -> dict[str, str]:
    runs = [side.run for task in tasks for side in task.sides]
    versions = {
        "abliteration-audit": version("abliteration-audit"),
        "lm-eval": joined(word(run.lm_eval_version) for run in runs),
        "transformers": joined(word(run.transformers_version) for run in runs),
    }
    return {name: value for name, value in versions.items() if value}
