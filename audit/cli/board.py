"""`audit board`: many audits in one table."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, file_in, print_json
from audit.errors import AuditError
from audit.render.text import one_line

RunsArgument = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")
]
OutOption = Annotated[
    str | None, typer.Option(metavar="FILE|DIR/", help="Also write a page; in DIR, board.html.")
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

    page = file_in(out, "board.html") if out else None
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise AuditError(
            f"--out {out} is not a page. Give a name such as board.html, or end a folder with /."
        )
    theirs = UgiBoard(ugi) if ugi else None
    groups = group_by_parent(read_entries(runs))
    if page:
        write_board(groups, theirs, page)
        print(one_line(f"Wrote {page}"), file=sys.stderr)
    if as_json:
        print_json(board_document(groups, theirs))
    else:
        print_board(groups, theirs)
