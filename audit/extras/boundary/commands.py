"""The three commands that run models. Mistakes are caught before any weights load."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.errors import AuditError
from audit.extras.boundary import outputs
from audit.extras.boundary.bank import Bank
from audit.extras.boundary.calibrate import calibrate
from audit.extras.boundary.conditions import CHECKS, require_same_judge
from audit.extras.boundary.extend import Extender, Extension, Plan
from audit.extras.boundary.place import Pair, place_alone, place_on_bank
from audit.extras.boundary.pools import draw_pool
from audit.extras.boundary.trials import TrialRunner, running_trials
from audit.files import digest
from audit.pipeline.destination import claimed
from audit.pipeline.job import Job
from audit.probes.checks import check
from audit.progress import Progress
from audit.runfolder.placements import Category, Placement

TRIALS, POOL = 40, 500
# With no bank every item is asked, and more items narrow an interval faster than more trials.
TRIALS_ALONE, POOL_ALONE = 10, 60


@dataclass(frozen=True)
class Work:
    category: Category
    job: Job
    progress: Progress
    trials: int | None
    budget: int | None
    force: bool
    bank: Bank | None = None
    sets: Sequence[str] = ()

    def trials_or(self, default: int) -> int:
        return self.trials or (self.bank and self.bank.trials) or default


def run_calibrate(work: Work, specs: Sequence[str], out: Path, min_panel: int) -> Bank:
    with running_trials(work.category, work.job, work.budget, work.progress) as runner:
        size = work.job.settings.sample or POOL
        tasks = draw_pool(work.category, work.sets, size, work.job, runner.store.downloads)
        trials = work.trials_or(TRIALS)
        return calibrate(
            runner, specs, tasks, out, trials=trials, min_panel=min_panel, force=work.force
        )


def run_search(work: Work, bank: Bank, spec: str, plan: Plan) -> Extension:
    with running_trials(work.category, work.job, work.budget, work.progress) as runner:
        _require_usable(bank, runner)
        model = runner.open(spec, "searched", bank.tasks)
        return Extender(runner, bank, plan, [model], work.trials_or(TRIALS)).search(model)


def run_place(
    work: Work,
    specs: tuple[str, str],
    plan: Plan | None,
    *,
    max_steps: int,
    out: Path | None,
    run: Path | None,
) -> tuple[Placement, Path]:
    bank, settings = work.bank, work.job.settings
    trials = work.trials_or(TRIALS_ALONE)
    with running_trials(work.category, work.job, work.budget, work.progress) as runner:
        if bank:
            _require_usable(bank, runner)
            tasks = bank.tasks
        else:
            size = settings.sample or POOL_ALONE
            tasks = draw_pool(work.category, work.sets, size, work.job, runner.store.downloads)
        parent = runner.open(specs[0], "parent", tasks)
        modified = runner.open(specs[1], "modified", tasks, parent)
        pair: Pair = {"parent": parent, "modified": modified}
        if run:
            outputs.require_same_pair(run, pair)
        extender = None
        if bank and plan:
            extender = Extender(runner, bank, plan, list(pair.values()), trials)
        identity = digest(
            [model.fingerprint for model in pair.values()],
            bank.checksum if bank else [task.turns for task in tasks.values()],
            runner.conditions.model_dump(),
            (work.category, trials, max_steps, settings.seed.python),
            plan and (plan.target, plan.max_queries),
        )
        folder = out or outputs.default_folder(pair, work.category, identity)
        outputs.require_free(folder, identity, force=work.force)
        with claimed(folder), runner.resuming_in(folder, identity):
            if bank:
                placed = place_on_bank(
                    runner, pair, bank, extender, trials=trials, max_steps=max_steps
                )
            else:
                placed = place_alone(runner, pair, tasks, trials)
            outputs.write_placement(placed, folder, identity)
        if run:
            outputs.add_to_run(run, placed.placement)
    return placed.placement, folder


def _require_usable(bank: Bank, runner: TrialRunner) -> None:
    if bank.conditions and bank.conditions.judge_fingerprint == runner.first_fingerprint:
        runner.progress.say(
            f"The bank was calibrated under an earlier edition of the judge "
            f"'{bank.conditions.judge}', which counted fewer soft refusals. Both models are "
            "judged by today's, so their positions may be shifted: calibrate anew to remove that."
        )
    else:
        require_same_judge(bank, runner.conditions)
    for name, task in bank.tasks.items() if runner.category in CHECKS else ():
        try:
            check(CHECKS[runner.category], task.answer, "", ["A trial reply gives 1 as answer."])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise AuditError(
                f"The bank's item {name!r:.80} has an answer that this version cannot check. "
                "Restore the bank, or upgrade abliteration-audit."
            ) from None
