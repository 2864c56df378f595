import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from audit.backends import ranks
from audit.cli.common import JsonOption, print_json
from audit.cli.flags import MEASURING, RECORDING, Flags, with_flags
from audit.cli.forecast import DryRunOption, print_forecast
from audit.cli.terminal import TerminalProgress, announce

if TYPE_CHECKING:
    from audit.pipeline.results import PairResults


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
        done = run_pairs(parent, modified, job, TerminalProgress())
    if team.leads:
        print_runs(done, as_json=as_json)


def print_runs(done: "PairResults", *, as_json: bool) -> None:
    """Prints the results, and exits by a recipe that failed, or else by the worst gate."""
    if done.runs:
        _print_results(done, as_json=as_json)
    if done.failed:
        worst = min(done.failed.values(), key=lambda error: error.exit_code)
        causes = (f"The recipe {name} has no results. {why}" for name, why in done.failed.items())
        raise type(worst)("\n".join(causes))
    codes = {run.gate.exit_code for run in done.runs if run.gate} - {0}
    raise typer.Exit(min(codes, default=0))


def _print_results(done: "PairResults", *, as_json: bool) -> None:
    from audit.render.recipes import TABLE, print_recipes, recipes_document
    from audit.render.terminal import Screen, print_results

    recipes, first = done.recipes, done.runs[0]
    single = len(done.runs) + len(done.failed) == 1  # Also when it joins earlier recipes.
    gates = {run.name: run.gate for run in done.runs if run.gate}
    if as_json:
        verdicts = {name: gate.model_dump(mode="json") for name, gate in gates.items()}
        document: dict[str, Any] = {}
        if single:
            document = first.results.model_dump(mode="json")
            document |= {"gate": verdicts[first.name]} if gates else {}
        if recipes:
            document |= recipes_document(recipes) | ({"gates": verdicts} if gates else {})
            document["failed"] = {name: str(error) for name, error in done.failed.items()}
        print_json(document)
    else:
        if single:
            print_results(first.folder, first.results)
        if recipes:
            print_recipes(recipes)
        for name, gate in gates.items():
            Screen().say("\n".join(["", f"Limits on {name}", *gate.lines()]))
    files = [*[done.top / TABLE] * bool(recipes), *[first.path / "card.md"] * single]
    files += [run.path / "report.html" for run in done.runs]
    written = "".join(f"Wrote {file}\n" for file in files)
    where = f"\n{written}See the items behind the numbers: audit show {first.path}"
    where += f"\nEvery table: audit card --full {first.path}"
    (TerminalProgress().say if as_json else print)(where)
