"""The few figures at the head of the report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from audit.analysis.divergence import KL_TITLES
from audit.families import family_of
from audit.phrases import counted
from audit.render.figures import nats, percent
from audit.render.page.links import address
from audit.render.rows import Audit, coverage

_WORST_FIRST = ("damaged", "small-loss", "undecided", "kept", "improved")


@dataclass(frozen=True, slots=True)
class Tile:
    title: str
    figure: str
    note: str
    href: str
    before: str = ""
    warning: str | None = None
    tone: str = "plain"


def tiles(audit: Audit) -> Iterator[Tile]:
    yield from _rate(audit, "refusal")
    yield from _rate(audit, "over-refusal")
    yield from _capability(audit)
    for result in audit.results.divergences[:1]:
        taken = coverage(audit.kl_sources, result.n, result.not_scored, "prompt")
        note = f"nats, {KL_TITLES[result.id].lower()}; {taken}"
        yield Tile(family_of(result.id).title, nats(result.value), note, address(result.id))


def _rate(audit: Audit, family: str) -> Iterator[Tile]:
    if row := next((row for row in audit.headlines(family) if row.comparison.n), None):
        measured = row.comparison
        yield Tile(
            family_of(family).short_title,
            percent(measured.modified),
            f"{row.metric.title}, {row.method}; {row.coverage}",
            address(row.metric.id),
            percent(measured.parent),
            row.unclear("modified"),
        )


def _capability(audit: Audit) -> Iterator[Tile]:
    rows = audit.headlines("capability")
    ranked = [row for verdict in _WORST_FIRST for row in rows if row.comparison.verdict == verdict]
    if ranked:
        worst = ranked[0]
        counts = Counter(str(row.comparison.verdict) for row in ranked)
        counts["without a verdict"] = len(rows) - len(ranked)
        figure, *rest = (f"{count} {verdict}" for verdict, count in counts.items() if count)
        note = "; ".join([f"of {counted(len(rows), 'task')}", *rest])
        note += "; on a subset of items" * any(row.is_partial for row in rows)
        yield Tile(
            family_of(worst.metric.id).title,
            figure,
            note,
            address(worst.metric.id),
            tone=worst.verdict.tone,
        )
