"""`audit check-card`: what a published card shows, omits or gets wrong."""

from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, print_json


def command(
    card: Annotated[
        str, typer.Argument(metavar="CARD", help="A file, a model's folder or a Hub id.")
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Set each claim beside this run's figure.")
    ] = None,
    modified: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="This model's column, row or heading. May be repeated."),
    ] = None,
    parent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The parent's, likewise.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read a model card's claims, and ask seven questions of them."""
    from audit.extras.check_card import check_card
    from audit.extras.check_card.source import open_card
    from audit.extras.check_card.terminal import print_check
    from audit.records import Role

    chosen: list[tuple[Role, str]] = [("modified", name) for name in modified or []]
    chosen += [("parent", name) for name in parent or []]
    audit = None
    if against is not None:
        from audit.analysis.compare import analyse
        from audit.render.rows import Audit
        from audit.runfolder import RunFolder

        folder = RunFolder.read(against)
        audit = Audit(folder, analyse(folder))
    check = check_card(card, open_card(card), audit, tuple(chosen))
    if as_json:
        print_json(check.model_dump())
    else:
        print_check(check)
