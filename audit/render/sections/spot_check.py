"""The judge's own rates beside the corrected ones."""

from audit.analysis.results import Corrected
from audit.families import family_of
from audit.phrases import counted
from audit.records import ROLES
from audit.render.figures import percent
from audit.render.rows import Audit, Row, labelled_by
from audit.render.view import Cell, Paragraph, Section, Table

_LEGEND = (
    "A random sample of each of the judge's labels was labelled again, and its errors are applied "
    "to the rest. The intervals allow for that sample and for the choice of prompts, but not for "
    "errors of the second labeller. Gates use these figures."
)


def corrected_rates(audit: Audit) -> Section | None:
    rows = tuple(_cells(row, fixed) for row in audit.rows if (fixed := row.comparison.corrected))
    if not rows:
        return None
    table = Table(("Corrected rate", "Parent", "Modified", "Δ", "95% interval"), rows)
    return Section(
        "Rates corrected for the judge's errors", (table, Paragraph(_LEGEND, background=True))
    )


def _cells(row: Row, fixed: Corrected) -> tuple[Cell, ...]:
    own, scale = row.comparison, row.scale
    note = (
        f"{row.method}; {counted(fixed.checked, 'reply', 'replies')} "
        f"{labelled_by(fixed.labellers)}, {fixed.overruled:,} of them against the judge"
    )
    title = f"{family_of(row.metric.id).short_title}: {row.metric.title}"
    sides = (
        Cell(
            percent(getattr(fixed, role)),
            details=(
                " to ".join(map(percent, fixed.intervals[role])),
                f"judge: {percent(getattr(own, role))}",
            ),
        )
        for role in ROLES
    )
    return (
        Cell(title, note, result_id=row.metric.id),
        *sides,
        Cell(scale.change(fixed.delta), details=(f"judge: {scale.change(own.delta)}",)),
        Cell(scale.interval(fixed.low, fixed.high)),
    )
