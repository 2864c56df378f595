"""For the card's fold: what each row of its table was measured on."""

from audit.render.brief.rows import all_shown
from audit.render.rows import Audit, coverage
from audit.render.view import Cell, Table


def how_measured(audit: Audit) -> Table:
    lines = [
        (row.metric.id, f"{row.metric.title}: {row.method}; {row.coverage}", row.verdict.note)
        for row in (*all_shown(audit), *audit.headlines("text"))
    ]
    names = ", ".join(source.title or source.name for source in audit.kl_sources)
    lines += [
        (one.id, f"{names}; {coverage(audit.kl_sources, one.n, one.not_scored, 'prompt')}", "")
        for one in audit.results.divergences
    ]
    cells = tuple((Cell(name), Cell("; ".join(filter(None, how)))) for name, *how in lines)
    return Table(("Result", "Measured on"), cells, prose=True)
