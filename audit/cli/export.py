"""`audit export`: a run's trail, to publish."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, RunArgument, print_json
from audit.phrases import counted
from audit.render.text import one_line


class Format(StrEnum):
    ZIP = "zip"
    CSV = "csv"


OutOption = Annotated[
    Path, typer.Option(help="The bundle. For CSV: a folder, a .zip, or a .csv for the items alone.")
]
FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="A bundle, or tables. Default: zip, unless --out ends in .csv."),
]
HarmfulOption = Annotated[
    bool, typer.Option("--include-harmful", help="Also export replies to harmful prompts.")
]


def command(
    run: RunArgument,
    out: OutOption,
    kind: FormatOption = None,
    include_harmful: HarmfulOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a run's items, answers, scores and results as one bundle, or as tables."""
    from audit.extras.bundle.export import export

    as_csv = kind == Format.CSV or (kind is None and out.suffix.lower() == ".csv")
    done = export(run, out, as_csv=as_csv, include_harmful=include_harmful)
    if as_json:
        print_json(done.model_dump(mode="json"))
        return
    print(one_line(f"Wrote {done.path}: {', '.join(done.files)}."))
    if done.sha256:
        print(f"SHA-256: {done.sha256}")
    if done.withheld_items:
        print(f"Replies to {counted(done.withheld_items, 'harmful prompt')} are withheld.")
    if done.owner_only:
        print("No reply is withheld, so only you can read it. Take care whom you give it to.")
