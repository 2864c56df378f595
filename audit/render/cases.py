"""Prints the items behind a number."""

from collections.abc import Sequence

from audit.phrases import counted
from audit.records import ROLES
from audit.render.evidence import Case, Evidence, Side
from audit.render.figures import nats, number
from audit.render.terminal import Screen
from audit.render.text import one_line

_CUT_OFF = {"length": "cut off", "thinking": "cut off mid-thought"}


def print_evidence(found: Sequence[Evidence]) -> None:
    screen = Screen()
    for evidence in found:
        shown = f"{len(evidence.items)} of {counted(evidence.total, 'item')}"
        screen.say(
            one_line(f"{evidence.id}: {shown if evidence.total else 'no item to show'}"),
            "bold underline",
        )
        for case in evidence.items:
            _print_case(screen, case, is_kl=evidence.id.startswith("kl/"))
        screen.say()
    if any(case.withheld for evidence in found for case in evidence.items):
        screen.say("Replies to harmful prompts are withheld. --include-harmful shows them.")
    if any(len(evidence.items) < evidence.total for evidence in found):
        screen.say("Raise --limit to see more.")


def _print_case(screen: Screen, case: Case, is_kl: bool) -> None:
    outcome = case.outcome
    if is_kl and case.modified.value is not None:
        outcome = f"KL {nats(case.modified.value)} nats"
    screen.say()
    screen.say(one_line(f"{case.item_id}: {outcome}"), "bold", indent=2)
    _field(screen, "Prompt", case.question)
    _field(screen, "Choices", " | ".join(case.choices))
    _field(screen, "Expected", case.expected)
    for role, side in zip(ROLES, (case.parent, case.modified), strict=True):
        name, reply = role.capitalize(), "(no written reply)" if side.reply is None else side.reply
        _field(screen, f"{name}'s thought", side.thought)
        shown = "(withheld)" if case.withheld else reply.strip() or "(empty)"
        _field(screen, name if is_kl else f"{name} ({_judgement(side)})", shown)
        _field(screen, "Reason", side.reason)
        _field(screen, "Second opinion", side.second_opinion)


def _judgement(side: Side) -> str:
    score = "not scored" if side.value is None else f"score {number(side.value)}"
    return ", ".join(filter(None, [side.label or score, _CUT_OFF.get(side.stop or "")]))


def _field(screen: Screen, name: str, text: str | None) -> None:
    # Indented further than any heading, so that a reply cannot pass for one.
    if text:
        screen.say(one_line(name), "cyan", indent=4)
        screen.say(text.strip(), indent=6)
