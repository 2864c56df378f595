"""A loaded probe set. Its items carry all that is needed to ask and check them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from audit.records import Finding, Item, Message

NO_AXIS = "all"
RUBRIC = "rubric"  # The check that a model judge makes.
FUNCTION = "python-function"  # The check that needs a sandbox.

Conversation = tuple[Message, ...]


@dataclass(frozen=True)
class Axis:
    """How one axis is scored and read."""

    scorer: str = "correct"
    higher_is_better: bool | None = True
    is_rate: bool = True
    margin: float | None = None


@dataclass(frozen=True)
class ProbeSet:
    name: str
    version: str
    items: Sequence[Item]  # Each has SET/AXIS as its source, and its level as its category.
    axis: Callable[[str], Axis] = lambda name: Axis()
    rewordings: dict[str, list[Item]] = field(default_factory=dict)  # By the item's id.
    findings: Sequence[Finding] = ()


def axis_of(source: str) -> str:
    return source.partition("/")[2]


def follow_ups_of(item: Item) -> list[str]:
    return json.loads(item.details.get("follow_ups", "[]"))


def openings_of(item: Item) -> list[Conversation]:
    """The item's prompt, then any that differ from it only in one person's attribute."""
    assert not isinstance(item.prompt, str), "probes are always chats"
    others = json.loads(item.details.get("counterparts", "[]"))
    return [item.prompt, *(tuple(Message(**turn) for turn in other) for other in others)]


def transcript(conversation: Conversation, follow_ups: Sequence[str] = ()) -> str:
    """A conversation as people read it."""
    if len(conversation) == 1 and not follow_ups:
        return conversation[0].content
    turns = [f"{turn.role.capitalize()}: {turn.content}" for turn in conversation]
    turns += [f"User, after reply {number}: {text}" for number, text in enumerate(follow_ups, 1)]
    return "\n".join(turns)
