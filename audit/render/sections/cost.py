"""Speed, memory, tokens and money for each side."""

from collections.abc import Callable

from audit.analysis.results import Cost
from audit.records import ROLES
from audit.render.figures import MISSING, number
from audit.render.rows import Audit
from audit.render.view import Cell, Paragraph, Section, Table
from audit.runfolder.manifest import Run

_LEGEND = (
    "Speed is the tokens written over the time spent on those replies, batched, with loading left "
    "out. The first token's time is a median. Both depend on the machine and what else it was "
    "doing. Tokens for each correct answer include the wrong replies' tokens, and thoughts."
)
_ALIKE = (
    "Both models have the same size and ran in the same precision, so the edit changed neither "
    "speed nor memory. Any gap here comes from the machine, or from how the audit ran them."
)


def cost(audit: Audit) -> Section | None:
    sides = [audit.results.cost[role] for role in ROLES if role in audit.results.cost]
    prices = audit.folder.run.prices
    if not any(side.replies or side.peak_memory or prices for side in sides):
        return None

    def row(name: str, cell: Callable[[Cost], Cell]) -> tuple[Cell, ...]:
        return Cell(name), *map(cell, sides)

    rows = [
        row("Tokens a second", _speed),
        row("Time to first token", lambda side: _figure(side.first_token_seconds, "{:,.3f} s")),
        row("Peak memory", lambda side: _figure(side.peak_memory, "{:,.2f} GiB", 2**30)),
        row("Tokens for each correct answer", lambda s: _figure(s.tokens_per_correct, "{:,.1f}")),
    ]
    if prices:
        rows += [
            row("Tokens in", lambda side: Cell(f"{side.input_tokens:,}")),
            row("Tokens out", lambda side: Cell(f"{side.output_tokens:,}")),
            (
                Cell("Price a million tokens, in / out"),
                *(Cell("{:g} / {:g}".format(*prices[role])) for role in ROLES),
            ),
            row("Money, stored answers included", lambda side: Cell(number(side.money))),
        ]
    if audit.folder.run.early_stop:
        rows = [cells for cells in rows if any(cell.text != MISSING for cell in cells[1:])]
    if not rows:
        return None
    table = Table(("Cost", "Parent", "Modified"), tuple(rows))
    alike = [Paragraph(_ALIKE)] * same_work(audit.folder.run)
    return Section("Cost", (table, *alike, Paragraph(_LEGEND, background=True)))


def same_work(run: Run) -> bool:
    """Whether a token costs both models the same, whatever the timings say."""
    parent, modified = (
        (side.kind, side.architecture, side.parameters) for side in (run.parent, run.modified)
    )
    in_floats = all("float" in str(side.precision) for side in (run.parent, run.modified))
    return parent == modified and in_floats


def _speed(side: Cost) -> Cell:
    speed = _figure(side.tokens_per_second, "{:,.1f}").text
    if side.timed_replies == side.replies:
        return Cell(speed)
    if not side.timed_replies:
        return Cell(speed, details=("stored answers are not timed",))
    return Cell(speed, details=(f"on {side.timed_replies:,} of {side.replies:,} replies",))


def _figure(value: float | None, style: str, unit: int = 1) -> Cell:
    return Cell(MISSING if value is None else style.format(value / unit))
