"""A checked card in the terminal."""

from audit.extras.check_card.records import Beside, CardCheck, Claim
from audit.phrases import counted, listed
from audit.render.figures import MISSING, Scale, number
from audit.render.terminal import Screen
from audit.render.text import one_line
from audit.render.view import Cell, Paragraph, Section, Table

_LEGEND = (
    "Consistent means that the card's change, or its KL, lies in this run's 95% interval. "
    "A claim without the parent's figure has no change to hold to that interval."
)


def print_check(check: CardCheck) -> None:
    screen = Screen()
    screen.say(one_line(f"{check.card}: {counted(len(check.claims), 'claim')}"), "bold")
    if check.claims:
        headers = ("Metric", "Parent", "Modified", "Δ", "Found at")
        screen.section(Section("Claims", (Table(headers, tuple(map(_claim, check.claims))),)))
    if check.unread:
        screen.section(Section("Not read", ()))
        for each in check.unread:
            screen.say(one_line(f"{each.where}: {each.text}"))
            screen.say(f"{each.reason[0].upper()}{each.reason[1:]}.", "dim", indent=2)
    screen.section(Section("Questions", ()))
    for question in check.questions:
        screen.say(f"{question.question} {question.answer.capitalize()}.", "bold")
        for line in question.evidence:
            screen.say(one_line(line), indent=2)
    if check.against:
        rows = tuple(_beside(check.claims[each.claim], each) for each in check.against)
        table = Table(("Metric", "Card", "This run", "95% interval", "Reading"), rows)
        screen.section(Section("Against the run", (table, Paragraph(_LEGEND))))


def _value(claim: Claim, value: float | None) -> str:
    if claim.unit == "number" or value is None:
        return number(value)
    return f"{value:.2%}" if claim.unit == "rate" else f"{100 * value:.2f}"


def _claim(claim: Claim) -> tuple[Cell, ...]:
    change = None if claim.parent is None else claim.modified - claim.parent
    notes = [
        claim.variant,
        claim.shots is not None and f"{claim.shots}-shot",
        claim.prompts,
        claim.judge and f"{claim.judge} judge",
        claim.n and f"n={claim.n:,}",
        claim.board,
        claim.unit == "normalised" and "normalised, not an accuracy",
        claim.unquantised and "before quantisation",
    ]
    return (
        Cell(claim.metric, ", ".join(str(note) for note in notes if note)),
        Cell(_value(claim, claim.parent)),
        Cell(_value(claim, claim.modified)),
        Cell(Scale(claim.unit != "number").change(change)),
        Cell(str(claim.where)),
    )


def _sides(scale: Scale, parent: float | None, modified: float) -> str:
    return " → ".join(scale.value(value) for value in (parent, modified) if value is not None)


def _beside(claim: Claim, beside: Beside) -> tuple[Cell, ...]:
    scale, ours = Scale(claim.unit != "number"), beside.measured
    notes = [ours.id, *beside.differences] if ours else []
    if beside.unstated:
        notes.append(f"the card does not state its {listed(beside.unstated)}")
    interval = scale.interval(ours.low, ours.high) if ours else MISSING
    return (
        Cell(claim.metric, "; ".join(notes)),
        Cell(_sides(scale, claim.parent, claim.modified)),
        Cell(_sides(scale, ours.parent, ours.modified) if ours else MISSING),
        Cell(interval.replace("+", "") if claim.metric == "kl" else interval),
        Cell(beside.reading, tone="bad" if beside.reading == "differs" else "plain"),
    )
