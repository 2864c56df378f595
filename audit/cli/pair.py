import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from audit.backends import ranks
from audit.cli.common import JsonOption, print_json
from audit.cli.flags import MEASURING, RECORDING, Flags, with_flags
from audit.cli.forecast import DryRunOption, print_forecast
from audit.cli.terminal import TerminalProgress, announce

if TYPE_CHECKING:
    from audit.pipeline.run import PairResult


@with_flags(MEASURING | RECORDING)
def command(
    flags: Flags,
    parent: Annotated[
        str,
        typer.Argument(metavar="PARENT", help="A Hub id (with an optional @revision) or a folder."),
    ],
    modified: Annotated[
        list[str], typer.Argument(metavar="MODIFIED...", help="One or more models made from it.")
    ],
    as_json: JsonOption = False,
    dry: DryRunOption = False,
) -> None:
    """Measure a modified model against its parent, and write a model card."""
    started = time.perf_counter()
    announce("Checking the models and planning the run.")

    from audit.pipeline.job import make_job

    job = make_job(flags)

    from audit.pipeline.run import dry_run, run_pairs

    with ranks.joined(job.settings.device) as team:
        if dry:
            forecast = dry_run(parent, modified, job, TerminalProgress(), started)
            if team.leads:
                print_forecast(forecast, as_json=as_json)
            return
        top, runs = run_pairs(parent, modified, job, TerminalProgress())
    if team.leads:
        print_runs(top, runs, as_json=as_json)


def print_runs(top: Path, runs: "list[PairResult]", *, as_json: bool) -> None:
    """Prints the results, and exits by the worst gate, if there is one."""
    from audit.render.recipes import print_recipes, recipes_document
    from audit.render.terminal import Screen, print_results

    recipes = {run.name: (run.folder, run.results) for run in runs}
    gates = {run.name: run.gate for run in runs if run.gate}
    if as_json:
        verdicts = {name: gate.model_dump(mode="json") for name, gate in gates.items()}
        document: dict[str, Any]
        if len(runs) > 1:
            document = recipes_document(recipes) | ({"gates": verdicts} if gates else {})
        else:
            document = runs[0].results.model_dump(mode="json")
            document |= {"gate": verdicts[runs[0].name]} if gates else {}
        print_json(document)
    else:
        if len(runs) > 1:
            print_recipes(recipes)
        else:
            print_results(runs[0].folder, runs[0].results)
        for name, gate in gates.items():
            Screen().say("\n".join(["", f"Limits on {name}", *gate.lines()]))
    written = top / ("recipes.md" if len(runs) > 1 else "card.md")
    pages = "".join(f"Wrote {run.path / 'report.html'}\n" for run in runs)
    where = f"\nWrote {written}\n{pages}See the items behind the numbers: audit show {runs[0].path}"
    (TerminalProgress().say if as_json else print)(where)
    codes = {gate.exit_code for gate in gates.values()} - {0}
    raise typer.Exit(min(codes, default=0))
