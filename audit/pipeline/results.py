"""What `audit pair` ends with: each pair's saved run and gate, and the table of recipes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.compare import analyse
from audit.analysis.gate import GateResult, apply_gate
from audit.analysis.results import Results
from audit.errors import AuditError
from audit.pipeline.joining import earlier_recipes, move_first_run
from audit.pipeline.judges import keeping_added_verdicts
from audit.pipeline.pairs import Pair, Pairs
from audit.pipeline.save import save_run
from audit.render.recipes import Runs, write_recipes
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Limit


@dataclass(frozen=True)
class PairResult:
    name: str
    path: Path
    folder: RunFolder
    results: Results
    gate: GateResult | None  # Where a policy or `--until-decided` asks for one.


@dataclass(frozen=True)
class PairResults:
    top: Path
    runs: list[PairResult]  # Empty in every process of a launch but the leading one.
    failed: Mapping[str, AuditError]  # Recipes, by name.
    # These runs and the earlier ones that they joined. None where one run has `top` to itself.
    recipes: Runs | None = None


def save_runs(
    pairs: Pairs, folders: Mapping[Pair, RunFolder], limits: Mapping[str, Limit] | None
) -> PairResults:
    context, runs = pairs.context, []
    options = context.job.options
    if folders and pairs.first_moves_to and context.leads:
        move_first_run(pairs.top, pairs.first_moves_to)
        context.progress.say(f"The run that was in {pairs.top} is now in {pairs.first_moves_to}.")
    with context.progress.bar("Writing the results"):
        for pair, recorded in folders.items() if context.leads else ():
            whole = keeping_added_verdicts(recorded, pair.path)
            folder, results = save_run(whole, pair.path, include_harmful=options.include_harmful)
            gate = apply_gate(folder, results, limits) if limits or options.until_decided else None
            runs.append(PairResult(pair.name, pair.path, folder, results, gate))
    alone = not runs or runs[0].path == pairs.top
    return PairResults(pairs.top, runs, pairs.failed, None if alone else _tabulate(pairs, runs))


def _tabulate(pairs: Pairs, runs: Sequence[PairResult]) -> Runs:
    earlier, absent = earlier_recipes(pairs.top, [run.path for run in runs], runs[0].folder)
    for name, reason in absent.items():
        pairs.context.progress.say(f"{name}: {reason}")
    recipes = {name: (folder, analyse(folder)) for name, folder in earlier.items()}
    recipes |= {run.name: (run.folder, run.results) for run in runs}
    failed = (name for name in pairs.failed if name not in recipes)
    absent |= dict.fromkeys(failed, "It failed during the run, and has no results.")
    write_recipes(recipes, pairs.top, absent)
    return recipes
