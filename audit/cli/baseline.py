import time
from typing import Annotated

import typer

from audit.backends import ranks
from audit.cli.common import JsonOption, print_json
from audit.cli.flags import MEASURING, Flags, with_flags
from audit.cli.forecast import DryRunOption, print_forecast
from audit.cli.terminal import TerminalProgress, announce


@with_flags(MEASURING)
def command(
    flags: Flags,
    parent: Annotated[str, typer.Argument(metavar="PARENT", help="A Hub id or a folder.")],
    as_json: JsonOption = False,
    dry: DryRunOption = False,
) -> None:
    """Answer and store the parent's side ahead of time. Give the flags that `pair` will get."""
    started = time.perf_counter()
    announce("Checking the model and planning the run.")

    from audit.pipeline.job import make_job

    job = make_job(flags)

    from audit.pipeline.run import dry_run, run_baseline

    with ranks.joined(job.settings.device) as team:
        if dry:
            forecast = dry_run(parent, [], job, TerminalProgress(), started)
            if team.leads:
                print_forecast(forecast, as_json=as_json)
            return
        stored = run_baseline(parent, job, TerminalProgress())
    if not team.leads:
        return
    if as_json:
        print_json(stored)
    else:
        print(
            f"The parent's answers to {stored['items']:,} items are in {stored['store']}.\n"
            "`audit pair` with the same flags will not load it."
        )
