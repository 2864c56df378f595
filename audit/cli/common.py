"""Options and output that several commands share."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document instead of tables.")
]
IncludeHarmfulOption = Annotated[
    bool, typer.Option("--include-harmful", help="Also show replies to harmful prompts.")
]
TrustRemoteCodeOption = Annotated[
    bool,
    typer.Option(
        "--trust-remote-code", "--trust_remote_code", help="Run code that ships with a model."
    ),
]
CacheDirOption = Annotated[
    Path | None,
    typer.Option(envvar="AUDIT_CACHE_DIR", help="The store. Default: your user cache folder."),
]


def print_json(document: Any) -> None:
    # ASCII escapes survive any console encoding.
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def file_in(typed: str, name: str) -> Path:
    """The file that `--out` means: `name`, where it gives a folder or ends as one does."""
    path = Path(typed).expanduser()
    return path / name if typed.endswith(("/", os.sep)) or os.path.isdir(path) else path


def comma_list(values: list[str] | None) -> list[str]:
    """The parts of an option that may be repeated or hold a comma-separated list."""
    return [part.strip() for value in values or [] for part in value.split(",") if part.strip()]
