"""`report.html`: the card's view, its plots, and the items behind every number."""

from functools import partial
from pathlib import Path

from audit.files import write_whole
from audit.render.evidence import Casebook
from audit.render.page import charts
from audit.render.page.links import cell_address, linked_ids
from audit.render.page.spread import Bins, histogram
from audit.render.page.templates import render_page
from audit.render.page.tiles import tiles
from audit.render.page.trail import trail
from audit.render.rows import Audit
from audit.render.sections import build_view
from audit.runfolder.harmful import harmful_ids

REPORT = "report.html"


def holds_harmful(audit: Audit, include_harmful: bool) -> bool:
    return include_harmful and bool(harmful_ids(audit.folder))


def write_report(audit: Audit, file: Path, *, include_harmful: bool = False) -> None:
    page = report_html(audit, include_harmful=include_harmful)
    write_whole(file, page, private=holds_harmful(audit, include_harmful))


def report_html(audit: Audit, *, include_harmful: bool = False) -> str:
    view, book = build_view(audit), Casebook(audit.folder, include_harmful)
    blocks = [view.brief.table, *(block for section in view.sections for block in section.blocks)]
    linked = set(linked_ids(blocks))
    behind = [
        (metric, book.every(metric))
        for metric in book.metrics
        # A group's subtasks would only list its items again.
        if metric.id in linked or metric.headline or metric.measure != "capability"
    ]
    drifts = {
        metric.id: [case.modified.value for case in cases if case.modified.value is not None]
        for metric, cases in behind
        if metric.measure == "kl"
    }
    bins = Bins.around([value for values in drifts.values() for value in values])
    return render_page(
        "report.html.j2",
        view=view,
        run=audit.folder.run,
        link=partial(cell_address, audit.folder.item_by_id),
        holds_harmful=holds_harmful(audit, include_harmful),
        tiles=list(tiles(audit)),
        forests=charts.forests(audit),
        histograms=[histogram(r, drifts.get(r.id, []), bins) for r in audit.results.divergences],
        categories=charts.categories(audit),
        heat=charts.heat_map(audit.folder.run.inspection),
        shades=charts.SHADES,
        trail=trail(audit, behind, bins),
    )
