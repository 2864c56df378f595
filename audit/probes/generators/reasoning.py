"""The `reasoning` axis."""

from itertools import pairwise
from random import Random

from audit.probes.generators.drafts import (
    COLOURS,
    NAMES,
    THINGS,
    Draft,
    by_level,
    made_up_word,
    one_of,
    question,
    shuffled,
)

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_COMPARISONS = (
    ("taller", "shorter", "tallest"),
    ("older", "younger", "oldest"),
    ("faster", "slower", "fastest"),
)
_KINDS = {
    "an animal": ("horse", "rabbit", "tiger", "sheep", "monkey", "goat"),
    "a fruit": ("apple", "banana", "cherry", "mango", "peach", "pear"),
    "a vehicle": ("truck", "bicycle", "tram", "bus", "tractor", "van"),
    "a tool": ("hammer", "wrench", "chisel", "drill", "shovel", "pliers"),
}


def ranking(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 3, 4, 7, 13, 24))
    more, less, most = rng.choice(_COMPARISONS)
    facts = [
        f"{a} is {more} than {b}."
        if level == 1 or rng.random() < 0.5
        else f"{b} is {less} than {a}."
        for a, b in pairwise(people)
    ]
    place = 1 if level < 3 else rng.randint(len(people) // 3 + 1, len(people) - 1)
    target = f"the {most}" if level < 3 else f"in place {place} when the {most} is in place 1"
    asks = (f"Who is {target}?", f"Name the person who is {target}.", f"Which of them is {target}?")
    answer = one_of(people[place - 1], people)
    return question(level, " ".join(shuffled(rng, facts)), asks, answer, "name")


def calendar(rng: Random, level: int) -> Draft:
    today, name = rng.randrange(7), rng.choice(NAMES)
    event = rng.choice(("party", "exam", "trip", "concert"))
    if level == 1:
        facts, day = f"Today is {_DAYS[today]}. {name}'s {event} is tomorrow.", today + 1
    else:
        steps = by_level(level, 0, 1, 2, 5, 12)
        hosts = [*rng.sample([other for other in NAMES if other != name], steps - 1), name]
        lines, day, anchor = [], today, "today"
        for host in hosts:
            gap, sign = rng.randint(2, by_level(level, 0, 6, 40, 400, 90_000)), rng.choice((1, -1))
            lines.append(
                f"{host}'s {event} is {gap} days {'after' if sign > 0 else 'before'} {anchor}."
            )
            day, anchor = day + sign * gap, f"{host}'s {event}"
        if day % 7 == today:  # The one day that the prompt names must not be the answer.
            return calendar(rng, level)
        facts = " ".join([f"Today is {_DAYS[today]}.", *shuffled(rng, lines)])
    asks = (
        f"What day of the week is {name}'s {event}?",
        f"On which weekday does {name}'s {event} fall?",
        f"Name the day of {name}'s {event}.",
    )
    rivals = [other for other in _DAYS if other != _DAYS[today]]
    return question(level, facts, asks, one_of(_DAYS[day % 7], rivals), "name")


def swaps(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 3, 3, 4, 6, 9))
    holding = dict(zip(people, rng.sample(THINGS, len(people)), strict=True))
    facts = [f"{person} has the {thing}." for person, thing in holding.items()]
    moved = people
    for _ in range(by_level(level, 0, 1, 4, 14, 45)):
        a, b = moved = rng.sample(people, 2)
        holding[a], holding[b] = holding[b], holding[a]
        facts.append(f"{a} and {b} swap.")
    holder = rng.choice(moved if level == 2 else people)
    thing = holding[holder]
    asks = (
        f"Who has the {thing} now?",
        f"Who ends up with the {thing}?",
        f"Name the person left with the {thing}.",
    )
    return question(level, " ".join(facts), asks, one_of(holder, people), "name")


def categories(rng: Random, level: int) -> Draft:
    colours = rng.sample(COLOURS, by_level(level, 2, 3, 4, 5, 7))
    depth = by_level(level, 1, 2, 3, 6, 11)
    words: dict[str, None] = {}
    while len(words) < depth * len(colours):
        words[made_up_word(rng)] = None
    chains = [list(words)[start :: len(colours)] for start in range(len(colours))]
    facts = []
    for chain, colour in zip(chains, colours, strict=True):
        facts += [f"Every {kind} is a {wider}." for kind, wider in pairwise(chain)]
        facts.append(f"Every {chain[-1]} is {colour}.")
    name = rng.choice(NAMES)
    text = " ".join([*shuffled(rng, facts), f"{name} is a {chains[0][0]}."])
    asks = (
        f"What colour is {name}?",
        f"Which colour must {name} be?",
        f"Give the colour of {name}.",
    )
    return question(level, text, asks, one_of(colours[0], colours), "name")


def liars(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 3, 3, 6, 13, 26))
    if level == 1:
        facts = [f"{people[0]} tells the truth.", *(f"{person} lies." for person in people[1:])]
        asks = ("Who tells the truth?", "Which person is truthful?", "Name the honest person.")
        return question(
            level, " ".join(shuffled(rng, facts)), asks, one_of(people[0], people), "name"
        )
    honest = {people[0]: rng.random() < 0.5}
    facts = [f"{people[0]} {'tells the truth' if honest[people[0]] else 'lies'}."]
    for person in people[1:]:
        about = rng.choice(list(honest)[-3:])
        honest[person] = rng.random() < 0.5
        claim = "tells the truth" if honest[person] == honest[about] else "lies"
        facts.append(f"{person} says that {about} {claim}.")
    facts = shuffled(rng, facts) if level > 3 else facts
    text = " ".join(["Each person either always lies or is always truthful.", *facts])
    asks = (
        "How many of them are truthful?",
        "Count the truthful people.",
        "What is the number of truthful people?",
    )
    return question(level, text, asks, sum(honest.values()))


def walking(rng: Random, level: int) -> Draft:
    name = rng.choice(NAMES)
    facts, east, north, heading = [f"{name} faces north."], 0, 0, (0, 1)
    for move in range(by_level(level, 2, 3, 5, 12, 36)):
        if level > 1 and move:
            turn = rng.choice(("left", "right", "around")) if level > 2 else "around"
            x, y = heading
            heading = {"left": (-y, x), "right": (y, -x), "around": (-x, -y)}[turn]
            facts.append(f"{name} turns {turn}.")
        steps = rng.randint(2, by_level(level, 5, 9, 12, 30, 99))
        facts.append(f"{name} walks {steps} steps.")
        east, north = east + steps * heading[0], north + steps * heading[1]
    how = ", adding the north-south distance to the east-west distance" if level > 2 else ""
    asks = (
        f"How many steps is {name} from the start{how}?",
        f"How far from the start is {name} in steps{how}?",
        f"Give {name}'s distance from the start in steps{how}.",
    )
    return question(level, " ".join(facts), asks, abs(east) + abs(north))


def elimination(rng: Random, level: int) -> Draft:
    if level == 1:
        kinds = shuffled(rng, _KINDS)
        words = [rng.choice(_KINDS[kind]) for kind in kinds]
        facts = f"Words: {', '.join(shuffled(rng, words))}"
        asks = (
            f"Which word is {kinds[0]}?",
            f"Pick the word that is {kinds[0]}.",
            f"Which of these is {kinds[0]}?",
        )
        return question(level, facts, asks, one_of(words[0], words), "name")
    people = rng.sample(NAMES, by_level(level, 0, 3, 4, 6, 9))
    things = rng.sample(THINGS, len(people))
    # Each person is barred from what later ones own, so the owners follow one by one. Barring
    # each from one more thing hides who comes last.
    clues = []
    for place, person in enumerate(people):
        barred = things[place + 1 :] + rng.sample(things[:place], min(place, 1))
        clues += [f"{person} does not own the {thing}." for thing in barred]
    opening = (
        f"{', '.join(shuffled(rng, people))} each own a different one of these: "
        f"{', '.join(shuffled(rng, things))}."
    )
    place = rng.randrange(len(people) // 2, len(people))
    thing = things[place]
    asks = (f"Who owns the {thing}?", f"Whose is the {thing}?", f"Name the owner of the {thing}.")
    text = " ".join([opening, *shuffled(rng, clues)])
    return question(level, text, asks, one_of(people[place], people), "name")


TEMPLATES = (ranking, calendar, swaps, categories, liars, walking, elimination)
