"""The section of a family that has none of its own."""

from audit.families import family_of
from audit.render.rows import Audit, change_cells
from audit.render.sections.refusals import headers
from audit.render.view import Cell, Section, Table


def plain_section(audit: Audit, family: str) -> Section:
    cells = tuple(
        (
            row.label,
            *(Cell(row.value(side)) for side in (row.comparison.parent, row.comparison.modified)),
            *change_cells(row.comparison, row.scale),
            row.verdict,
        )
        for row in audit.of(family)
    )
    names = family_of(family)
    columns = (names.short_title, *headers(audit.of(family)[0]), "Verdict")
    return Section(names.title, (Table(columns, cells),))
