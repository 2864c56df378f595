"""Writes a run's folder and all that is derived from it."""

from dataclasses import replace
from pathlib import Path

from audit.analysis.compare import analyse
from audit.analysis.results import Results
from audit.render.outputs import write_outputs
from audit.runfolder import RunFolder
from audit.runfolder.placements import read_placements
from audit.runfolder.reviews import read_reviews


def save_run(
    folder: RunFolder, path: Path, *, include_harmful: bool = False
) -> tuple[RunFolder, Results]:
    """Keeps the ratings and placements that were added to an earlier writing of this run."""
    folder = replace(folder, reviews=read_reviews(path), placements=read_placements(path))
    results = analyse(folder)
    folder.write(path)
    write_outputs(folder, results, path, include_harmful=include_harmful)
    return folder, results


def refresh_run(path: Path) -> Results:
    """Derives the results, card and report again, after something was added to the folder."""
    folder = RunFolder.read(path)
    results = analyse(folder)
    write_outputs(folder, results, path)
    return results
