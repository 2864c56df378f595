"""Brings a run's results, card and report up to date with its reviews."""

from pathlib import Path

from audit.analysis.results import Results
from audit.errors import AuditError
from audit.pipeline.destination import claimed
from audit.pipeline.save import refresh_run
from audit.runfolder.reviews import REVIEWS


def refresh_outputs(run: Path) -> Results:
    try:
        with claimed(run):
            results = refresh_run(run)
    except (AuditError, OSError) as error:
        raise AuditError(
            f"The entries are saved in {run / REVIEWS}, but the card and report were not "
            f"refreshed. audit card and audit report show them at any time. The cause: {error}"
        ) from None
    return results
