"""The few figures at the head of the report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from audit.analysis.divergence import KL_TITLES
from audit.families import family_of
from audit.phrases import counted, listed
from audit.render.brief.names import row_name
from audit.render.figures import nats, percent
from audit.render.page.links import address
from audit.render.rows import Audit, coverage

_WORST_FIRST = ("damaged", "small-loss", "undecided", "kept", "improved")
_MOST_NAMED = 3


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
        measured = row.as_corrected.comparison
        method = row.method + ", corrected" * bool(measured.corrected)
        yield Tile(
            family_of(family).short_title,
            percent(measured.modified),
            f"{row_name(row)}, {method}; {row.coverage}",
            address(row.metric.id),
            percent(measured.parent),
            row.unclear("modified"),
        )


def _capability(audit: Audit) -> Iterator[Tile]:
    tasks = audit.headlines("capability")
    probes = [row for row in audit.headlines("probes") if row.metric.higher_is_better is not None]
    rows = [*tasks, *probes]
    ranked = [row for verdict in _WORST_FIRST for row in rows if row.comparison.verdict == verdict]
    if ranked:
        worst = [row for row in ranked if row.comparison.verdict == ranked[0].comparison.verdict]
        counts = Counter(str(row.comparison.verdict).replace("-", " ") for row in ranked)
        counts["without a verdict"] = len(rows) - len(ranked)
        figure, *rest = (f"{count} {verdict}" for verdict, count in counts.items() if count)
        sizes = [
            counted(len(own), noun) for own, noun in ((tasks, "task"), (probes, "probe")) if own
        ]
        note = "; ".join([f"of {listed(sizes)}", *rest])
        if rest and len(worst) <= _MOST_NAMED:
            note = f"{listed([row_name(row) for row in worst])}, {note}"
        note += "; on a subset of items" * any(row.is_partial for row in rows)
        yield Tile(
            family_of("capability").title,
            figure,
            note,
            address(worst[0].metric.id),
            tone=worst[0].verdict.tone,
        )
