from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, print_json
from audit.cli.flags import RECORDING, Flags, with_flags
from audit.cli.terminal import TerminalProgress

_SUITE = typer.Option(
    metavar="NAME|FILE",
    help="Gives tasks their headline metrics and margins. Default: standard, or leaderboard-v2 "
    "for its own tasks.",
)
_FLAGS = {"suite": Annotated[str | None, _SUITE]} | {
    name: RECORDING[name] for name in ("out", "name", "note", "parent_id", "model_id")
}


@with_flags(_FLAGS)
def command(
    flags: Flags,
    parent: Annotated[
        Path,
        typer.Argument(
            metavar="PARENT_DIR",
            help="lm_eval's --output_path, the model's folder in it, or one results file.",
        ),
    ],
    modified: Annotated[
        Path, typer.Argument(metavar="MODIFIED_DIR", help="The same for the modified model.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Audit two existing runs of `lm_eval --log_samples`, with no model loaded."""
    from audit.extras.compare.run import compare_logs
    from audit.render.terminal import print_results

    path, folder, results = compare_logs(parent, modified, flags)
    if as_json:
        print_json(results.model_dump(mode="json"))
    else:
        print_results(folder, results)
    written = "".join(f"Wrote {path / name}\n" for name in ("card.md", "report.html"))
    where = f"\n{written}See the items behind the numbers: audit show {path}"
    (TerminalProgress().say if as_json else print)(where)
