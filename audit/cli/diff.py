"""`audit diff`: two recipes of one parent, item by item."""

from pathlib import Path
from typing import Annotated

import typer

from audit.cli.common import JsonOption, print_json


def command(
    run_a: Annotated[Path, typer.Argument(metavar="RUN_A", help="One recipe's run folder.")],
    run_b: Annotated[Path, typer.Argument(metavar="RUN_B", help="Another's, of the same parent.")],
    as_json: JsonOption = False,
) -> None:
    """Compare two recipes of one parent: B minus A, item by item. Loads no model."""
    from audit.analysis.compare import analyse
    from audit.analysis.diff import diff_runs
    from audit.render.diff import print_diff
    from audit.runfolder import RunFolder

    paths = run_a, run_b
    folders = [RunFolder.read(path) for path in paths]
    diff = diff_runs(*folders)
    names = [run.name or run.modified.name for run in diff.runs]
    warnings = [analyse(folder).warning_ids for folder in folders]
    if not as_json:
        print_diff(diff, [f"{n} ({p})" for n, p in zip(names, paths, strict=True)], warnings)
        return
    sides = {
        letter: {"name": name, "notes": run.notes, "warnings": ids}
        for letter, name, run, ids in zip("ab", names, diff.runs, warnings, strict=True)
    }
    fields = {"format", "comparisons", "findings", "label_counts"}
    print_json(sides | diff.results.model_dump(mode="json", include=fields))
