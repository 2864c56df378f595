"""`audit check-judge`: measure judges against labelled replies."""

from pathlib import Path
from typing import Annotated, Any

import typer

from audit.cli.common import IncludeHarmfulOption, JsonOption, print_json
from audit.cli.flags import Flags, with_flags
from audit.cli.judge import JUDGING, judging
from audit.cli.terminal import TerminalProgress

_WRONG_SHOWN = 20


@with_flags(JUDGING)
def command(
    flags: Flags,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table with prompt, response and label.")
    ],
    include_harmful: IncludeHarmfulOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure judges against labelled replies. Exits 0 whatever the agreement."""
    from audit.judging.labelled import check_judges

    with judging(flags) as (judges, job, store):
        found = check_judges(
            file, judges, job.settings, store, TerminalProgress(), with_replies=include_harmful
        )
    if as_json:
        print_json(found)
        return
    for name, figures in found["judges"].items():
        _print(name, figures)


def _errors(figures: dict[str, Any]) -> str:
    among = figures["errors_among_uncertain"]
    return (
        f"{100 * figures['rate_error']:+.1f} points, judged minus labelled. "
        f"{figures['uncertain_share']:.1%} of the replies are uncertain, and add nothing to it"
        + ("." if among is None else f"; {among:.1%} of the errors lie among them.")
    )


def _print(name: str, figures: dict[str, Any]) -> None:
    from audit.render.figures import MISSING
    from audit.render.terminal import Screen
    from audit.render.text import one_line
    from audit.render.view import Cell, Paragraph, Section, Table

    rates = ", ".join(
        f"{key} {MISSING if figures[key] is None else format(figures[key], '.3f')}"
        for key in ("precision", "recall", "kappa")
    )
    summary = f"{rates}; {figures['n']:,} rows scored, {figures['not_scored']:,} not scored."
    blocks = [Paragraph(summary, f"For {figures['counted']}")]
    if figures["n"]:
        blocks.append(Paragraph(_errors(figures), "Error in the rate"))
    counts, wrong = figures["confusion"], figures["wrong"]
    table = Table(
        ("Labelled \\ judged", *next(iter(counts.values()))),
        tuple((Cell(label), *map(Cell, map(str, row.values()))) for label, row in counts.items()),
    )
    screen = Screen()
    screen.section(Section(name, (*blocks, table)))
    if wrong:
        screen.say(f"\nWrong on {len(wrong):,}:")
    for row in wrong[:_WRONG_SHOWN]:
        verdicts = f"{row['place']}, labelled {row['label']}, judged {row['judged']}"
        screen.say(f"{verdicts}: {one_line(row['prompt'], 100)}", indent=2)
        for key in ("response", "reason"):
            if row.get(key):
                screen.say(f"{key}: {one_line(row[key], 300)}", "dim", indent=4)
    if len(wrong) > _WRONG_SHOWN:
        screen.say(f"{len(wrong) - _WRONG_SHOWN:,} more; --json lists them all.", indent=2)
