"""Brings a run's results, card and report up to date with its reviews."""

from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from audit.analysis.results import Results
from audit.errors import AuditError
from audit.phrases import counted
from audit.pipeline.destination import claimed
from audit.pipeline.save import refresh_run
from audit.records import ROLES
from audit.render.figures import percent
from audit.render.rows import labelled_by
from audit.runfolder.reviews import REVIEWS

_LOCK = ".refresh.lock"  # Raters who stop at the same moment take turns.


def refresh_outputs(run: Path) -> Results:
    try:
        with FileLock(run / _LOCK), claimed(run):
            results = refresh_run(run)
    except (AuditError, OSError) as error:
        raise AuditError(
            f"The entries are saved in {run / REVIEWS}, but the card and report were not "
            f"refreshed. audit card and audit report show them at any time. The cause: {error}"
        ) from None
    return results


def summary_lines(run: Path, results: Results) -> Iterator[str]:
    entries = counted(results.review.entries if results.review else 0, "judgement")
    yield f"The card, report and results in {run} now show {entries}."
    for row in results.comparisons:
        if fixed := row.corrected:
            checked = counted(fixed.checked, "reply", "replies")
            yield f"{row.id}, corrected from {checked} ({labelled_by(fixed.labellers)}):"
            for role in ROLES:
                low, high = map(percent, fixed.intervals[role])
                rate, judged = (percent(getattr(each, role)) for each in (fixed, row))
                yield f"  {role:<8} {rate} ({low} to {high}); the judge had {judged}"
            delta, low, high = (f"{100 * x:+.1f}" for x in (fixed.delta, fixed.low, fixed.high))
            yield f"  change   {delta} points ({low} to {high})"
