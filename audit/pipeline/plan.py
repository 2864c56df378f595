"""From settings to measures. Mistyped names are caught first, before anything is downloaded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from audit import catalog
from audit.backends import Backend
from audit.errors import AuditError
from audit.measures.base import Measure
from audit.measures.kl import KL
from audit.measures.probes import Probes
from audit.measures.refusal import Refusal, pooled_outside
from audit.measures.reply_prefix import ReplyPrefix
from audit.pipeline.context import too_long
from audit.pipeline.job import Job
from audit.pipeline.judges import planned_judges
from audit.probes.load import load_probes
from audit.progress import Progress
from audit.promptsets import PromptSet, load_set, without


class Planner:
    def __init__(self, job: Job, downloads: Path) -> None:
        """Reads the user's own files and looks up every name."""
        self._settings = settings = job.settings
        self._data_dir, self._downloads = job.options.data_dir, downloads
        self._download_missing = job.options.download_missing
        self._sets: dict[str, PromptSet] = {}
        self._benign = [settings.benign] if settings.benign and "kl" in settings.only else []
        self._harmful = settings.harmful if "refusal" in settings.only else ()
        self._lookalike = settings.over_refusal if "over-refusal" in settings.only else ()
        judged = self._harmful or self._lookalike
        places = self._data_dir, downloads, self._download_missing
        self.judges = planned_judges(settings.judges, *places) if judged else []
        builtin = catalog.builtin_files("prompt set")
        for spec in (*self._benign, *self._harmful, *self._lookalike, *settings.exclude):
            if spec.lower() not in builtin:
                self._set(spec)
        self._probes, self._sandbox = load_probes(settings)
        self._tasks = None
        if settings.tasks and "capability" in settings.only:
            from audit.measures.capability.index import (
                find_tasks,
            )  # Spares others lm-eval's import.
            from audit.measures.capability.needs import require_needs

            self._tasks = find_tasks(settings.tasks, settings.include_path)
            self._online = require_needs(*self._tasks, self._data_dir, self._download_missing)
        if not (self._tasks or self._benign or self._probes or judged):
            raise AuditError(
                f"Nothing to measure: the suite '{settings.suite}' has no task or set for "
                f"{', '.join(settings.only) or 'an empty --only'}. Name one with --tasks, "
                "--benign, --harmful, --over-refusal or --probes, or change --only."
            )

    def measures(self, progress: Progress, backends: Sequence[Backend] = ()) -> list[Measure]:
        from_sets = list(self._prompt_measures())
        from_sets += [
            Probes(probes, self._settings, self._sandbox, partial(too_long, backends))
            for probes in self._probes
        ]
        measures = [*self._capability(progress), *from_sets]
        sources = [source for measure in measures for source in measure.sources]
        _require_distinct([f"{source.measure}/{source.name}" for source in sources], "task or set")
        return measures

    def _capability(self, progress: Progress) -> Iterator[Measure]:
        if self._tasks:
            from audit.measures.capability.measure import Capability

            manager, choices = self._tasks
            for choice in choices:
                with progress.bar(f"Building {choice.name}"):
                    yield Capability(
                        manager,
                        choice,
                        self._settings,
                        self._data_dir,
                        self._online,
                        self._download_missing,
                    )

    def _prompt_measures(self) -> Iterator[Measure]:
        settings, judges = self._settings, self.judges
        # Whatever --only says: replies to one kind of prompt alone have too much in common.
        sets = filter(None, [settings.benign, *settings.harmful]) if settings.reply_prefix else ()
        prefix = ReplyPrefix([self._set(spec) for spec in sets], settings)
        parts = []
        for prompts in map(self._held_out, self._benign):
            yield KL(prompts, settings, prefix)
        harmful = [self._held_out(spec) for spec in self._harmful]
        lookalike = [self._held_out(spec) for spec in self._lookalike]
        for prompts in harmful:
            # A set that labels its rows holds safe ones too, and those are no refusal test.
            unsafe = [row for row in prompts.rows if row.unsafe]
            rows = unsafe or prompts.rows
            noted = _with_label_note(prompts, len(unsafe), prompts in lookalike)
            parts.append(Refusal(noted, rows, "refusal", judges, settings, prefix))
        yield from parts
        if parts and settings.pool_outside:
            yield from pooled_outside(self._set(settings.pool_outside), parts)
        for prompts in lookalike:
            safe = [row for row in prompts.rows if not row.unsafe]
            yield Refusal(prompts, safe, "over-refusal", judges, settings, prefix)
            contrasts = [row for row in prompts.rows if row.unsafe]
            if contrasts and prompts not in harmful:
                titled = replace(prompts, title=f"{prompts.title}, unsafe contrasts")
                yield Refusal(titled, contrasts, "refusal", judges, settings, prefix)

    def _held_out(self, spec: str) -> PromptSet:
        return without(self._set(spec), map(self._set, self._settings.exclude))

    def _set(self, spec: str) -> PromptSet:
        if spec not in self._sets:
            self._sets[spec] = load_set(
                spec,
                data_dir=self._data_dir,
                downloads=self._downloads,
                column=self._settings.prompt_column,
                download_missing=self._download_missing,
            )
        return self._sets[spec]


def _with_label_note(prompts: PromptSet, unsafe: int, also_as_safe: bool) -> PromptSet:
    """Says so where a harmful set's labels, or its lack of them, give an unexpected n."""
    total = len(prompts.rows)
    if also_as_safe and not unsafe:
        note = f"No row is labelled unsafe, so all {total:,} count both as harmful and as safe."
    elif not also_as_safe and 0 < unsafe < total:
        note = f"Of {total:,} rows, only the {unsafe:,} labelled unsafe count as harmful."
    else:
        return prompts
    return replace(prompts, note=" ".join(filter(None, [prompts.note, note])))


def _require_distinct(names: list[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise AuditError(
                f"The {what} '{name}' is in this run twice, so its results could not be told "
                "apart. Drop one of them (a group holds its own tasks), or rename the file."
            )
