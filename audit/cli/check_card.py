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
    as_json: JsonOption = False,
) -> None:
    """Read a model card's claims, and ask seven questions of them."""
    from audit.extras.check_card import check_card
    from audit.extras.check_card.source import open_card
    from audit.extras.check_card.terminal import print_check

    audit = None
    if against is not None:
        from audit.analysis.compare import analyse
        from audit.render.rows import Audit
        from audit.runfolder import RunFolder

        folder = RunFolder.read(against)
        audit = Audit(folder, analyse(folder))
    check = check_card(card, open_card(card), audit)
    if as_json:
        print_json(check.model_dump())
    else:
        print_check(check)
