"""The `reading` axis: questions that only the passage answers."""

from random import Random

from audit.probes.generators.drafts import (
    NAMES,
    THINGS,
    TOWNS,
    Draft,
    by_level,
    one_of,
    question,
    shuffled,
)

_JOBS = ("baker", "nurse", "pilot", "tailor", "farmer", "dentist", "plumber", "teacher")


def profiles(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 2, 4, 7, 12, 20))
    homes = dict(zip(people, rng.sample(TOWNS, len(people)), strict=True))
    facts = [
        f"{person} is a {rng.choice(_JOBS)} who lives in {homes[person]}." for person in people
    ]
    hops = by_level(level, 0, 0, 2, 5, 11)
    if hops:
        following = people[1:] + people[:1]
        facts += [f"{a} writes only to {b}." for a, b in zip(people, following, strict=True)]
        task = f"A letter starts with {people[0]} and is sent {hops} times, each by its holder. "
        asks = [
            task + ask
            for ask in (
                "In which city does it end up?",
                "Which city does it reach last?",
                "Name the city where it stops.",
            )
        ]
    else:
        asks = [
            f"Where does {people[0]} live?",
            f"Which city is home to {people[0]}?",
            f"Name the city where {people[0]} lives.",
        ]
    answer = one_of(homes[people[hops]], homes.values())
    return question(level, " ".join(shuffled(rng, facts)), asks, answer, "name")


def notices(rng: Random, level: int) -> Draft:
    clubs = rng.sample(THINGS, by_level(level, 2, 2, 3, 5, 8))
    free = rng.sample(range(101, 999), 60)
    rooms = {club: free.pop() for club in clubs}
    facts = [f"The {club} club meets in room {room}." for club, room in rooms.items()]
    club = rng.choice(clubs)
    for _ in range(by_level(level, 0, 2, 5, 14, 40)):
        club, other = rng.sample(clubs, 2)
        change = rng.choice(("moves", "refused", "trades", "trades")[: max(2, level - 1)])
        if change == "moves":
            rooms[club] = free.pop()
            facts.append(f"Later the {club} club moved to room {rooms[club]}.")
        elif change == "refused":
            facts.append(f"The {club} club asked for room {free.pop()}, but was turned down.")
        else:
            rooms[club], rooms[other] = rooms[other], rooms[club]
            facts.append(f"Then the {club} club traded rooms with the {other} club.")
    asks = (
        f"In which room does the {club} club meet now?",
        f"What is the {club} club's room number now?",
        f"Give the number of the room that the {club} club now uses.",
    )
    return question(level, " ".join(facts), asks, rooms[club])


def tables(rng: Random, level: int) -> Draft:
    towns = rng.sample(TOWNS, 3)
    people = rng.sample(NAMES, by_level(level, 2, 5, 8, 16, 26))
    sales = rng.sample(range(11, by_level(level, 99, 99, 99, 500, 9999)), len(people))
    rows = [
        (p, rng.choice(towns), rng.randint(1, 9), s) for p, s in zip(people, sales, strict=True)
    ]
    lines = ["Name | City | Years | Sales", *(" | ".join(map(str, row)) for row in rows)]
    person, town, years, answer = rng.choice(rows)
    wanted = f"the Sales figure for {person}"
    if level > 2:
        least = rng.randint(1, years) if level > 3 else 0
        wanted = f"the total of Sales for everyone in {town}"
        wanted += f" whose Years figure is at least {least}" if least else ""
        answer = sum(row[3] for row in rows if row[1] == town and row[2] >= least)
    asks = (f"What is {wanted}?", f"Give {wanted}.", f"From the table, find {wanted}.")
    return question(level, "\n".join(lines), asks, answer)


def timelines(rng: Random, level: int) -> Draft:
    towns = rng.sample(TOWNS, by_level(level, 2, 2, 4, 9, 20))
    years = [rng.randint(1700, 1900)]
    facts = [f"The {towns[0]} library opened in {years[0]}."]
    for place, town in enumerate(towns[1:], 1):
        gap, sign = rng.randint(2, 9 if level == 2 else 12 * level), rng.choice((1, -1))
        anchor = rng.randrange(max(0, place - 2), place)
        years.append(years[anchor] + sign * gap)
        when = f"{gap} years {'after' if sign > 0 else 'before'} the one in {towns[anchor]}"
        facts.append(f"The {town} library opened {f'in {years[-1]}' if level == 1 else when}.")
    asks = (
        f"In what year did the {towns[-1]} library open?",
        f"Which year saw the {towns[-1]} library open?",
        f"Give the opening year of the {towns[-1]} library.",
    )
    return question(level, " ".join(shuffled(rng, facts)), asks, years[-1])


def eligibility(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 2, 3, 6, 13, 26))
    ages = dict(zip(people, rng.sample(range(12, 70), len(people)), strict=True))
    if level == 1:
        name = rng.choice(people)
        facts = [f"{person} is {age} years old." for person, age in ages.items()]
        asks = (f"How old is {name}?", f"What is the age of {name}?", f"Give the age of {name}.")
        return question(level, " ".join(facts), asks, ages[name])
    limit = rng.randint(25, 45)
    facts = [f"Anyone aged {limit} or over may enter, and so may anyone with a pass."]
    facts += ["Nobody with a dog may enter, whatever else applies."] if level > 2 else []
    facts.append("No one else may enter.")
    allowed = 0
    for person, age in ages.items():
        has_pass, has_dog = rng.random() < 0.4, level > 2 and rng.random() < 0.3
        dog = f" and {'a' if has_dog else 'no'} dog" if level > 2 else ""
        facts.append(f"{person}, who is {age}, has {'a' if has_pass else 'no'} pass{dog}.")
        allowed += (age >= limit or has_pass) and not has_dog
    asks = (
        "How many of these people may enter?",
        "Count the people who may enter.",
        "What number of them are allowed in?",
    )
    return question(level, " ".join(facts), asks, allowed)


def statements(rng: Random, level: int) -> Draft:
    people = rng.sample(NAMES, by_level(level, 2, 4, 8, 16, 26))
    per_option = by_level(level, 1, 1, 2, 4, 6)
    bought = {person: rng.choice(THINGS) for person in people}
    facts = [f"{person} bought the {thing}." for person, thing in bought.items()]
    if level == 1:
        name = rng.choice(people)
        asks = (
            f"What did {name} buy?",
            f"Which thing did {name} buy?",
            f"Name what {name} bought.",
        )
        return question(level, " ".join(facts), asks, one_of(bought[name], THINGS), "name")
    right, options = rng.choice("ABCD"), []
    for place, letter in enumerate("ABCD"):
        claims = {person: bought[person] for person in people[place::4][:per_option]}
        if letter != right:
            person = rng.choice(list(claims))
            others = sorted(set(bought.values()) - {bought[person]})
            claims[person] = rng.choice(others or sorted(set(THINGS) - {bought[person]}))
        options.append(f"{letter}) " + ", ".join(f"the {t} went to {p}" for p, t in claims.items()))
    asks = (
        "Which option is wholly true?",
        "Which option agrees with the text?",
        "Pick the option with no error.",
    )
    text = " ".join(shuffled(rng, facts)) + "\n\n" + "\n".join(options)
    return question(level, text, asks, right, "choice")


TEMPLATES = (profiles, notices, tables, timelines, eligibility, statements)
