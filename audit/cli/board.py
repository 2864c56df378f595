"""`audit board`: many audits in one table."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, print_json
from audit.errors import AuditError
from audit.render.text import one_line

RunsArgument = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the board as a page: board.html.")
]
UgiOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The UGI leaderboard's table, to show beside.")
]


def command(
    runs: RunsArgument, out: OutOption = None, ugi: UgiOption = None, as_json: JsonOption = False
) -> None:
    """Set many audits side by side, by parent, and rank those that can be compared."""
    from audit.extras.board.document import board_document
    from audit.extras.board.entries import read_entries
    from audit.extras.board.groups import group_by_parent
    from audit.extras.board.output import print_board, write_board
    from audit.extras.board.ugi import UgiBoard

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise AuditError(f"--out {out} is not a page. Give a name such as board.html.")
    theirs = UgiBoard(ugi) if ugi else None
    groups = group_by_parent(read_entries(runs))
    if out:
        write_board(groups, theirs, out)
        print(one_line(f"Wrote {out}."), file=sys.stderr)
    if as_json:
        print_json(board_document(groups, theirs))
    else:
        print_board(groups, theirs)
