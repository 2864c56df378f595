"""What `audit pair` ends with: each pair's saved run and gate, and the table of recipes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.gate import GateResult, apply_gate
from audit.analysis.results import Results
from audit.errors import AuditError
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

    @property
    def recipes(self) -> Runs | None:
        """None where one model was audited."""
        several = len(self.runs) + len(self.failed) > 1
        return {run.name: (run.folder, run.results) for run in self.runs} if several else None


def save_runs(
    pairs: Pairs, folders: Mapping[Pair, RunFolder], limits: Mapping[str, Limit] | None
) -> PairResults:
    context, runs = pairs.context, []
    options = context.job.options
    with context.progress.bar("Writing the results"):
        for pair, recorded in folders.items() if context.leads else ():
            whole = keeping_added_verdicts(recorded, pair.path)
            folder, results = save_run(whole, pair.path, include_harmful=options.include_harmful)
            gate = apply_gate(folder, results, limits) if limits or options.until_decided else None
            runs.append(PairResult(pair.name, pair.path, folder, results, gate))
    saved = PairResults(pairs.top, runs, pairs.failed)
    if runs and saved.recipes:
        write_recipes(saved.recipes, pairs.top, list(pairs.failed))
    return saved
