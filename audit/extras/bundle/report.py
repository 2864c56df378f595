"""What verifying a bundle found."""

from typing import Literal

from audit.extras.bundle.rescore import TOLERANCE
from audit.phrases import counted
from audit.render.terminal import Screen
from audit.render.text import one_line
from audit.render.view import Cell, Section, Table
from audit.runfolder.manifest import Stored

_SHOWN = 25
NO_SIGNATURE = (
    "Checksums are no signature. A sound bundle agrees with itself; that does not show who made "
    "it, or that these models gave these answers. Only repeating the run shows that."
)


class Alteration(Stored):
    file: str
    message: str
    item: str | None = None
    figure: str | None = None


class Footing(Stored):
    """The scores behind one figure, by how far each could be checked."""

    id: str
    redone: int = 0  # Made again from the answer.
    withheld: int = 0  # The reply is not in the bundle.
    not_redone: int = 0  # Needs a model, lm-eval or the bundle's own code.
    judged_otherwise: int = 0  # By another release's judge or checker, which may be no fault.


class Verification(Stored):
    outcome: Literal["sound", "altered"]
    altered: tuple[Alteration, ...]
    figures: tuple[Footing, ...] = ()
    rest_on_withheld: tuple[str, ...] = ()
    tolerance: float = TOLERANCE  # Relative.
    notes: tuple[str, ...] = ()


def print_verification(found: Verification, headlines: set[str]) -> None:
    screen = Screen()
    if shown := [row for row in found.figures if row.id in headlines or row.withheld]:
        headers = ("Figure", "Redone", "Reply withheld", "Not redone", "Judged otherwise")
        rows = tuple(
            (
                Cell(one_line(row.id, 200)),
                *(Cell(f"{count:,}") for count in row.model_dump(exclude={"id"}).values()),
            )
            for row in shown
        )
        screen.section(Section("The scores behind each headline figure", (Table(headers, rows),)))
    for note in found.notes:
        screen.say()
        screen.say(one_line(note, 2000))
    screen.say()
    if not found.altered:
        screen.say(
            f"Sound: {counted(len(found.figures), 'result')} recomputed from the items, each "
            f"figure within a relative {found.tolerance:g}.",
            "bold green",
        )
        return
    screen.say(f"Altered: {counted(len(found.altered), 'difference')}.", "bold red")
    for one in found.altered[:_SHOWN]:
        place = ", ".join(one_line(part, 200) for part in (one.file, one.item, one.figure) if part)
        screen.say(f"- {place}: {one_line(one.message, 400)}", indent=2)
    if len(found.altered) > _SHOWN:
        screen.say("--json lists the rest.")
