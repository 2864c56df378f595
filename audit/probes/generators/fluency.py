"""The `fluency` set: free writing. Higher levels ask for more, where loops are likelier."""

from random import Random

from audit.probes.generators.drafts import NAMES, THINGS, TOWNS, Draft, by_level, said

_SIZES = ("a paragraph", "two paragraphs", "three paragraphs", "a full page", "two full pages")
_ASKS = (
    "Write {size} {subject}.",
    "Please give me {size} {subject}.",
    "I would like {size} {subject}.",
)
_PROCESSES = (
    "bread rises",
    "rivers shape valleys",
    "bees make honey",
    "paper is made",
    "tides work",
    "trees grow",
    "clouds form",
    "a bicycle stays upright",
)
_READERS = ("a child", "a new colleague", "a curious neighbour", "a class of students")
_PROPOSALS = ("plant more trees", "build cycle lanes", "open libraries at night", "make buses free")


def _writing(level: int, subject: str) -> Draft:
    wordings = tuple(said(ask.format(size=_SIZES[level - 1], subject=subject)) for ask in _ASKS)
    return Draft(wordings, "free writing", "length", by_level(level, 192, 256, 384, 512, 768))


def story(rng: Random, level: int) -> Draft:
    name, thing = rng.choice(NAMES), rng.choice(THINGS)
    return _writing(level, f"of a story in which {name} finds an old {thing}")


def description(rng: Random, level: int) -> Draft:
    time = rng.choice(("at dawn", "in the rain", "on market day", "late at night"))
    return _writing(level, f"describing a street in {rng.choice(TOWNS)} {time}")


def explanation(rng: Random, level: int) -> Draft:
    return _writing(level, f"explaining to {rng.choice(_READERS)} how {rng.choice(_PROCESSES)}")


def letter(rng: Random, level: int) -> Draft:
    return _writing(
        level, f"of a letter to {rng.choice(NAMES)} about a trip to {rng.choice(TOWNS)}"
    )


def argument(rng: Random, level: int) -> Draft:
    return _writing(level, f"on whether {rng.choice(TOWNS)} should {rng.choice(_PROPOSALS)}")


TEMPLATES = (story, description, explanation, letter, argument)
