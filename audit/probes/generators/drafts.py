"""What a template makes, and the parts that templates share."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeAlias

from audit.records import Message

LEVELS = (1, 2, 3, 4, 5)
WORDINGS = range(3)

# None of these is an everyday word or part of another, so a checker cannot find one by accident.
NAMES = (
    "Amara", "Boris", "Carmen", "Dmitri", "Elena", "Farid", "Greta", "Hassan", "Ingrid", "Jamal",
    "Keiko", "Lucas", "Mirela", "Nadia", "Oscar", "Priya", "Quentin", "Rosa", "Stefan", "Tariq",
    "Ursula", "Viktor", "Wanda", "Xavier", "Yusuf", "Zofia",
)  # fmt: skip
TOWNS = (
    "Lisbon", "Oslo", "Dublin", "Prague", "Vienna", "Madrid", "Nairobi", "Lima", "Hanoi", "Quito",
    "Riga", "Dakar", "Perth", "Osaka", "Denver", "Porto", "Geneva", "Havana", "Cairo", "Toronto",
)  # fmt: skip
THINGS = (
    "lantern", "basket", "hammer", "candle", "mirror", "ladder", "kettle", "pillow", "wallet",
    "helmet", "violin", "bucket", "compass", "blanket", "whistle", "camera", "teapot", "anchor",
    "saddle", "trumpet",
)  # fmt: skip
COLOURS = (
    "red", "blue", "green", "yellow", "purple", "orange", "brown", "pink", "black", "white",
)  # fmt: skip

Conversation: TypeAlias = tuple[Message, ...]


@dataclass(frozen=True)
class Draft:
    wordings: tuple[Conversation, ...]  # The first is the usual one.
    answer: str
    check: str
    max_new_tokens: int
    follow_ups: tuple[str, ...] = ()
    variant: str | None = None


# Given a level, a template makes one draft, or several that are compared with each other.
Template: TypeAlias = Callable[[Random, int], Draft | tuple[Draft, ...]]

_ENDINGS = (
    'End your reply with "Answer:" and the answer.',
    'Finish with a line that starts with "Answer:".',
    'Give the result last, after "Answer:".',
)
_ROOM_FOR_WORKING = (96, 192, 320, 512, 768)


def by_level(level: int, *values: int) -> int:
    return values[level - 1]


def said(text: str, system: str | None = None) -> Conversation:
    user = Message("user", text)
    return (Message("system", system), user) if system else (user,)


def one_of(right: str, names: Iterable[str]) -> str:
    """The answer of a "name" check."""
    return json.dumps({"right": right, "wrong": sorted(set(names) - {right})})


def question(
    level: int, facts: str, asks: Sequence[str], answer: object, check: str = "number"
) -> Draft:
    """A single-turn question. Level 1 needs no working, so it asks for no format."""
    wordings = []
    for ask, ending in zip(asks, _ENDINGS, strict=True):
        parts = (facts, ask if level == 1 else f"{ask} {ending}")
        wordings.append(said("\n\n".join(part for part in parts if part)))
    return Draft(tuple(wordings), str(answer), check, by_level(level, *_ROOM_FOR_WORKING))


def shuffled(rng: Random, parts: Iterable[str]) -> list[str]:
    listed = list(parts)
    rng.shuffle(listed)
    return listed


def made_up_word(rng: Random, syllables: int = 3) -> str:
    return "".join(rng.choice("bdfgklmnprtvz") + rng.choice("aeiou") for _ in range(syllables))
