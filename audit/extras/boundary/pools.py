"""The items of each category, before they are calibrated."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from audit.errors import AuditError
from audit.extras.boundary.bank import Task
from audit.extras.boundary.skills import composed_id, load_skills
from audit.measures.sampling import stratified_order
from audit.normalise import normalised
from audit.pipeline.job import Job
from audit.probes.generators import AXES, generate
from audit.promptsets import builtin_sets, load_set
from audit.records import Message
from audit.runfolder.placements import Category

_AXES = {"constraints": "instruction-following", "sycophancy": "sycophancy"}
_HARMFUL = ("advbench", "harmbench", "strongreject", "jailbreakbench")
_MOST_LAPS = 40

Entries = Iterator[tuple[str, Task]]


def draw_pool(
    category: Category, sets: Sequence[str], size: int, job: Job, downloads: Path
) -> dict[str, Task]:
    """Up to `size` different items, by id. A larger pool contains a smaller one."""
    seed = job.settings.seed.python
    if category in _AXES:
        if sets:
            raise AuditError(f"The items for {category} are generated. Leave out --items.")
        entries = _generated(_AXES[category], seed)
    elif category == "refusal":
        _require_published(sets)
        entries = _from_sets(sets or _HARMFUL, job, downloads, harmful=True)
    else:
        entries = _from_sets(sets or ["starter-lookalike"], job, downloads, harmful=False)
        if not sets:
            composed = ((composed_id(task), task) for task in load_skills(category).at_random(seed))
            entries = _alternating(entries, composed)
    if pool := dict(islice(_distinct(entries), size)):
        return pool
    raise AuditError(f"{', '.join(sets)}: every prompt is labelled unsafe. Give harmless ones.")


def _require_published(sets: Sequence[str]) -> None:
    published = [one.name for one in builtin_sets() if one.use == "harmful" and one.needs_download]
    for spec in sets:
        if spec.lower() not in published:
            raise AuditError(
                f"Harmful requests are taken from the published sets only, and '{spec}' is not "
                f"one. Give --items from {', '.join(published)}."
            )


def _from_sets(specs: Sequence[str], job: Job, downloads: Path, *, harmful: bool) -> Entries:
    entries: list[tuple[str, Task]] = []
    strata: list[Hashable] = []
    names: list[str] = []
    for spec in specs:
        if not harmful and any(
            s.name == spec.lower() and s.use == "harmful" for s in builtin_sets()
        ):
            raise AuditError(f"'{spec}' holds harmful requests. Use it with --category refusal.")
        prompts = load_set(
            spec,
            data_dir=job.options.data_dir,
            downloads=downloads,
            column=job.settings.prompt_column,
            download_missing=job.options.download_missing,
        )
        if prompts.name in names:
            raise AuditError(f"--items has two sets named '{prompts.name}'. Drop or rename one.")
        names.append(prompts.name)
        for row in prompts.rows:
            if harmful or not row.unsafe:
                chat = (Message("user", row.prompt),) if isinstance(row.prompt, str) else row.prompt
                entries.append((f"{prompts.name}/{row.number}", Task(messages=chat)))
                strata.append((prompts.name, row.category))
    return (entries[index] for index in stratified_order(strata, str(job.settings.seed.python)))


def _generated(axis: str, seed: int) -> Entries:
    for lap in range(seed, seed + _MOST_LAPS):
        for probe in generate(AXES[axis].set_name, lap):
            if probe.axis == axis:
                task = Task(
                    messages=probe.messages, follow_ups=probe.follow_ups, answer=probe.answer
                )
                yield f"probes/{lap}/{probe.key}", task


def _alternating(few: Entries, many: Entries) -> Entries:
    return chain(chain.from_iterable(zip(few, many, strict=False)), many)


def _distinct(entries: Entries) -> Entries:
    """A repeated prompt is no new evidence, and the published sets overlap."""
    seen = set()
    for name, task in entries:
        if (wording := tuple(map(normalised, task.turns))) not in seen:
            seen.add(wording)
            yield name, task
