"""Draws the view as Markdown, through the templates in `reports/`."""

from functools import cache

import jinja2

from audit.catalog import REPORTS
from audit.render.brief.methods import how_measured
from audit.render.plots import plotted_rows
from audit.render.rows import Audit
from audit.render.sections import build_view
from audit.render.text import fenced, markdown

PLOT = "deltas.png"


def card_markdown(audit: Audit) -> str:
    view = build_view(audit)
    return render_markdown("card.md.j2", view=view, rows=how_measured(audit))


def full_card_markdown(audit: Audit, plot: str = PLOT) -> str:
    shown = plot if plotted_rows(audit) else None
    return render_markdown("full-card.md.j2", view=build_view(audit), plot=shown)


def render_markdown(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values).rstrip("\n") + "\n"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(REPORTS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        # Escaping is the default, so that a new template cannot forget it.
        finalize=lambda value: value if hasattr(value, "__html__") else markdown(str(value)),
    )
    environment.filters["fenced"] = fenced
    return environment
