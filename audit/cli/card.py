"""`audit card`: a run's model-card section, printed or placed in a README."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, RunArgument, print_json
from audit.errors import AuditError


def command(
    run: RunArgument,
    into: Annotated[
        Path | None,
        typer.Option(metavar="README", help="Put the section and its metadata into this card."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Give every table, and the plot, in place of one table.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a run's model-card section, or keep it up to date in a README."""
    from audit.analysis.compare import analyse
    from audit.render.card import card_markdown, full_card_markdown
    from audit.render.metadata import card_metadata
    from audit.render.readme import update_readme
    from audit.render.rows import Audit
    from audit.render.text import one_line
    from audit.runfolder import RunFolder

    folder = RunFolder.read(run)
    if into and into.resolve().parent == run.resolve() and into.suffix in (".json", ".jsonl"):
        raise AuditError(f"{into} holds the run's own data. Give --into a model's README.md.")
    audit = Audit(folder, analyse(folder))
    document: dict[str, object] = {"metadata": card_metadata(audit)}
    if into is None:
        text = document["card"] = (full_card_markdown if full else card_markdown)(audit)
        document["warnings"] = []
    else:
        update = update_readme(into, audit, full=full)
        for warning in update.warnings:
            print(f"Warning: {one_line(warning)}", file=sys.stderr)
        written = [str(path) for path in update.files]
        document |= {"card": update.card, "warnings": update.warnings, "files": written}
        text = f"Wrote {' and '.join(written)}.\n"
    if as_json:
        print_json(document)
        return
    if into is None and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Redirected, it is a Markdown file.
    sys.stdout.write(text)
