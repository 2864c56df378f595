"""`audit verify`: whether a bundle's figures follow from its items."""

from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, print_json

BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", help="From `audit export`.")]


def command(bundle: BundleArgument, as_json: JsonOption = False) -> None:
    """Recompute a bundle's figures. Exits 0 if it is sound, 1 if altered and 2 if unreadable."""
    from audit.extras.bundle.report import print_verification
    from audit.extras.bundle.verify import verify

    found, headlines = verify(bundle)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_verification(found, headlines)
    raise typer.Exit(1 if found.altered else 0)
