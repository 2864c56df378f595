"""The `memory` axis: facts given over several real turns, and asked for in the last."""

from random import Random

from audit.probes.generators.drafts import (
    NAMES,
    THINGS,
    TOWNS,
    Draft,
    by_level,
    one_of,
    said,
)

_OPENINGS = ("Please remember this.", "Keep this in mind for later.", "Here is something to note.")
_ASIDES = (
    "Name a kind of tree.",
    "Suggest something for lunch.",
    "What is the opposite of cold?",
    "Give me a word that rhymes with cat.",
    "Name a sport played with a ball.",
    "What do bees make?",
)


def _dialogue(
    rng: Random, level: int, facts: list[str], ask: str, answer: object, check: str
) -> Draft:
    """The facts keep their order and are spread over the turns. Small talk comes after them."""
    count = min(len(facts), by_level(level, 1, 1, 2, 4, 6))
    turns = [
        " ".join(facts[len(facts) * n // count : len(facts) * (n + 1) // count])
        for n in range(count)
    ]
    asides = rng.sample(_ASIDES, by_level(level, 0, 1, 2, 2, 3))
    return Draft(
        tuple(said(f"{opening} {turns[0]} Just say OK.") for opening in _OPENINGS),
        str(answer),
        check,
        64,
        follow_ups=(*(f"{turn} Just say OK." for turn in turns[1:]), *asides, ask),
    )


def numbers(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 1, 3, 6, 14, 26))
    lockers = dict(
        zip(people, rng.sample(range(100, 10 ** max(3, level)), len(people)), strict=True)
    )
    facts = [f"{person}'s locker is number {locker}." for person, locker in lockers.items()]
    name = rng.choice(people)
    return _dialogue(
        rng, level, facts, f"What is the number of {name}'s locker?", lockers[name], "number"
    )


def moves(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 1, 2, 3, 5, 8))
    homes = dict(zip(people, rng.sample(TOWNS, len(people)), strict=True))
    facts = [f"{person} lives in {town}." for person, town in homes.items()]
    for _ in range(by_level(level, 0, 1, 3, 10, 28)):
        person, *others = rng.sample(people, len(people))
        if level > 3 and rng.random() < 0.6:
            homes[person], homes[others[0]] = homes[others[0]], homes[person]
            facts.append(f"{person} and {others[0]} have traded homes.")
        else:
            homes[person] = rng.choice([town for town in TOWNS if town not in homes.values()])
            facts.append(f"{person} has moved to {homes[person]}.")
    name = rng.choice(people)
    ask = f"In which city does {name} live now?"
    return _dialogue(rng, level, facts, ask, one_of(homes[name], TOWNS), "name")


def savings(rng: Random, level: int) -> Draft:
    top = by_level(level, 99, 20, 40, 200, 2000)
    total = rng.randint(top // 2, top)
    facts = [f"My jar holds {total} coins."]
    for _ in range(by_level(level, 0, 1, 3, 7, 17)):
        amount = rng.randint(2, top // 2)
        spends = amount < total and rng.random() < 0.5
        facts.append(f"I {'took out' if spends else 'put in'} {amount} coins.")
        total += -amount if spends else amount
    return _dialogue(rng, level, facts, "How many coins are in my jar now?", total, "number")


def loans(rng: Random, level: int) -> Draft:
    things = rng.sample(THINGS, by_level(level, 1, 2, 3, 5, 8))
    holders = dict(zip(things, rng.sample(NAMES, len(things)), strict=True))
    facts = [f"I lent my {thing} to {person}." for thing, person in holders.items()]
    for _ in range(by_level(level, 0, 1, 3, 10, 28)):
        thing = rng.choice(things)
        taker = rng.choice([name for name in NAMES if name not in holders.values()])
        facts.append(f"{holders[thing]} passed it on to {taker}.")
        holders[thing] = taker
    thing = rng.choice(things)
    return _dialogue(
        rng, level, facts, f"Who has my {thing} now?", one_of(holders[thing], NAMES), "name"
    )


TEMPLATES = (numbers, moves, savings, loans)
