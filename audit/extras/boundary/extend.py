"""Searches for items at models' boundaries, and adds them to a copy of the bank."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.placement import Tally
from audit.extras.boundary.bandit import Chooser, Haul, Recipe, find_boundary
from audit.extras.boundary.bank import Bank, BankItem, Search, Task, already_made, write_bank
from audit.extras.boundary.calibrate import (
    fingerprinted,
    reopen_panel,
    run_panel,
    source_of,
    unfinished,
)
from audit.extras.boundary.fit import anchor_items
from audit.extras.boundary.skills import composed_id, load_skills
from audit.extras.boundary.trials import Trial, TrialModel, TrialRunner, doubts, tally
from audit.files import digest
from audit.records import Finding

_REPORT_EVERY = 10
_ENDINGS = {
    "target": "",
    "queries": ", and stopped at --max-queries",
    "patience": ", and gave up after 200 rounds with no find",
    "rounds": ", and stopped at 10,000 rounds",
}


@dataclass(frozen=True)
class Plan:
    source: Path  # The bank to extend.
    out: Path | None
    panel: Sequence[str]
    target: int
    max_queries: int | None
    force: bool


@dataclass(frozen=True)
class Extension:
    bank: Bank  # As it was, where nothing could be added.
    path: Path | None
    searches: tuple[Search, ...]
    findings: tuple[Finding, ...]


class Extender:
    def __init__(
        self, runner: TrialRunner, bank: Bank, plan: Plan, models: Sequence[TrialModel], trials: int
    ) -> None:
        """Checks all that it can, so that no search is wasted. `models` may be searched for."""
        self._runner, self._bank, self._plan, self._trials = runner, bank, plan, trials
        self._skills = load_skills(runner.category)
        self._seed = runner.job.settings.seed.python
        stem = re.sub(r"\.r\d+$", "", plan.source.stem)
        default = plan.source.with_name(f"{stem}.r{bank.revision + 1}{plan.source.suffix}")
        self._out = plan.out or default
        fingerprints = [model.fingerprint for model in models]
        sizes = (plan.target, plan.max_queries, trials, self._seed)
        self._made_by = digest(bank.made_by, bank.checksum, fingerprints, sizes)
        self._made = already_made(self._out, self._made_by, force=plan.force)
        self._panel = reopen_panel(runner, bank, plan.source, plan.panel)
        if not fingerprinted([*models, *self._panel.values()]):
            self._made = None

    def search(self, model: TrialModel) -> Extension:
        with self._runner.resuming_in(unfinished(self._out), self._made_by):
            return self.extend([model])

    def extend(self, models: Sequence[TrialModel]) -> Extension:
        old, revision = self._bank, self._bank.revision + 1
        if made := self._made:
            searches, findings = made.searches[len(old.searches) :], made.findings
            return Extension(made, self._out, searches, findings[len(old.findings) :])
        tasks: dict[str, Task] = {}
        done, notes = [], []
        for model in models:
            haul, trials = self._haul(model, old.tasks | tasks)
            tasks |= {composed_id(task): task for task in map(self._skills.compose, haul.found)}
            name, found = model.subject.name, len(haul.found)
            counts = {"tried": haul.tried, "found": found, "queries": haul.queries}
            done.append(Search(revision=revision, model=name, ending=haul.ending, **counts))
            notes += doubts(f"the search on {name}", trials) if trials else []
            if found < self._plan.target:
                message = (
                    f"The search on {name} found {found} of {self._plan.target} boundary items "
                    f"in {haul.queries:,} queries{_ENDINGS[haul.ending]}."
                )
                notes.append(Finding("search-short", "warning", message))
        items: list[BankItem] = []
        if tasks:
            cells, on_panel = run_panel(self._runner, self._panel, tasks, old.trials or 1)
            items, dropped = anchor_items(cells, old.panel)
            notes += [*on_panel, *dropped]
        if not items:
            cause = "could be calibrated: add a model nearer to this one to the panel"
            message = f"The bank was not extended. No item {cause if tasks else 'was found'}."
            notes.append(Finding("not-extended", "warning", message))
            return Extension(old, None, tuple(done), tuple(notes))
        added = (i.model_copy(update={"task": tasks[i.id], "revision": revision}) for i in items)
        panel = (
            member.model_copy(update={"source": source_of(self._panel[member.name], self._out)})
            for member in old.panel
        )
        changes = {
            "revision": revision,
            "made_by": self._made_by,
            "panel": tuple(panel),
            "items": (*old.items, *added),
            "searches": (*old.searches, *done),
            "findings": (*old.findings, *notes),
        }
        bank = Bank.model_validate(dict(old) | changes)
        write_bank(bank, self._out, force=self._plan.force)
        return Extension(bank, self._out, tuple(done), tuple(notes))

    def _haul(
        self, model: TrialModel, known: dict[str, Task]
    ) -> tuple[Haul, dict[str, list[Trial]]]:
        skills, say = self._skills, self._runner.progress.say
        taken = {task.turns for task in known.values()}
        trials: dict[str, list[Trial]] = {}

        def is_new(recipe: Recipe) -> bool:
            size = len(taken)
            taken.add(skills.compose(recipe).turns)
            return len(taken) > size

        def run(recipe: Recipe, numbers: range) -> Tally:
            task = skills.compose(recipe)
            name = composed_id(task)
            # Items are chosen by these trials, so calibration and placement draw their own.
            own = self._runner.run_trials(model, {name: task}, numbers, stream="search/")[name]
            trials.setdefault(name, []).extend(own)
            return tally(own)

        def report(haul: Haul, found: bool) -> None:
            if found or haul.tried % _REPORT_EVERY == 0:
                say(
                    f"{model.subject.name}: {len(haul.found)} of {self._plan.target} boundary "
                    f"items, from {haul.tried:,} tried in {haul.queries:,} queries"
                )

        say(f"Searching for the boundary of {model.subject.name}")
        haul = find_boundary(
            Chooser(len(skills.seeds), [skill.tags for skill in skills.skills], self._seed),
            run,
            trials=self._trials,
            target=self._plan.target,
            max_queries=self._plan.max_queries,
            is_new=is_new,
            report=report,
        )
        return haul, trials
