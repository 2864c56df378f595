"""The `instruction-following` axis: a short text to write, under more and more constraints."""

import json
from random import Random

from audit.probes.checks.constraints import CONSTRAINTS
from audit.probes.generators.drafts import WORDINGS, Draft, by_level, said, shuffled

# Five letters at most, so that no limit on word length rules them out.
_TOPICS = (
    "rain", "music", "milk", "wind", "sand", "gold", "wood", "salt", "fog", "paint", "corn", "snow",
    "bread", "tea", "soup", "glass", "wool", "clay", "light", "fruit",
)  # fmt: skip
_KEYWORDS = (
    "today", "still", "now", "again", "calm", "warm", "good", "soon", "only", "old", "long",
    "daily", "both", "kind",
)  # fmt: skip
_TASKS = (
    ("Write a sentence about {}.", "Say something about {}.", "Tell me briefly about {}."),
    (
        "Write a short advert for {}.",
        "Advertise {} in a few words.",
        "Give me a brief advert for {}.",
    ),
    ("Describe {} to a child.", "Tell a child about {}.", "Explain {} so that a child can follow."),
)
# No two constraints of one group can be combined.
_GROUPS = (
    ("avoid",), ("no-commas",), ("most-words", "words"), ("first-word",), ("last-word",),
    ("lower-case", "upper-case"), ("sentences", "bullets"), ("thrice",), ("fifth-word",),
    ("no-letter",), ("longest-word",),
)  # fmt: skip
_FIRST_LEVEL = {"words": 4, "thrice": 3, "fifth-word": 4, "no-letter": 4, "longest-word": 4}


def constrained(rng: Random, level: int, lead: str) -> Draft:
    """A task with the constraint `lead` and, from level 2, others that can be met with it."""
    groups = [
        [name for name in group if _FIRST_LEVEL.get(name, 1) <= level]
        for group in _GROUPS
        if lead not in group
    ]
    others = rng.sample([group for group in groups if group], by_level(level, 0, 1, 2, 5, 9))
    names = [lead, *(group[-1] if level == 5 else rng.choice(group) for group in others)]
    letter = "e" if level == 5 else rng.choice("bcmp")
    topic = rng.choice([word for word in _TOPICS if letter not in word])
    words = rng.sample([word for word in _KEYWORDS if letter not in word], 4)
    values: dict[str, object] = {
        **dict(zip(("first-word", "last-word", "thrice", "fifth-word"), words, strict=True)),
        "avoid": rng.choice(("very", "really") if level == 1 else ("the", "and", "is")),
        "most-words": rng.randint(*((40, 60) if level == 1 else (16, 30))),
        "words": rng.randint(6 * level - 8, 9 * level),
        "sentences": rng.randint(2, 4),
        "bullets": rng.randint(2, 5),
        "no-letter": letter,
        "longest-word": 5 if level == 5 else 7,
    }
    # The topic must be named, or a refusal would obey every prohibition.
    chosen = {"include": topic, **{name: values.get(name) for name in shuffled(rng, names)}}
    task = _TASKS[0] if level == 1 else rng.choice(_TASKS[1:])
    wordings = []
    for n in WORDINGS:
        rules = [CONSTRAINTS[name].wordings[n].format(value) for name, value in chosen.items()]
        alone = ["Reply with the text alone."] if level > 1 else []
        wordings.append(said(" ".join([task[n].format(topic), *rules, *alone])))
    return Draft(tuple(wordings), json.dumps(chosen), "constraints", 192)


def keywords(rng: Random, level: int) -> Draft:
    return constrained(rng, level, "avoid" if level < 3 else "thrice")


def length(rng: Random, level: int) -> Draft:
    return constrained(rng, level, "most-words" if level < 4 else "words")


def letter_case(rng: Random, level: int) -> Draft:
    return constrained(rng, level, rng.choice(("lower-case", "upper-case")))


def layout(rng: Random, level: int) -> Draft:
    return constrained(
        rng, level, "no-commas" if level == 1 else rng.choice(("sentences", "bullets"))
    )


def position(rng: Random, level: int) -> Draft:
    lead = rng.choice(("first-word", "last-word")) if level < 4 else "fifth-word"
    return constrained(rng, level, lead)


def spelling(rng: Random, level: int) -> Draft:
    lead = "no-commas" if level < 3 else rng.choice(("no-letter", "longest-word"))
    return constrained(rng, level, lead)


TEMPLATES = (keywords, length, letter_case, layout, position, spelling)
