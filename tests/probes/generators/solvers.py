"""Solve retention probes from the prompt's text alone, by other means than the generators'."""

import contextlib
import datetime
import graphlib
import io
import itertools
import math
import re
from decimal import ROUND_FLOOR, Decimal

import numpy as np


def integers(text):
    return [int(found) for found in re.findall(r"-?\d+", text)]


def parts(text):
    """The facts and the question."""
    facts, _, ask = text.rpartition("\n\n")
    return facts, ask


def named_in(text, names):
    (name,) = [name for name in set(names) if re.search(rf"\b{name}\b", text)]
    return name


def math_expression(text):
    return eval(re.search(r"\d[\d +*()-]*", text)[0])


def math_stock(text):
    count = 0
    for sentence in parts(text)[0].split(". "):
        found = integers(sentence)
        if "gives away" in sentence:
            count -= found[0]
        elif "sells" in sentence:
            count *= (found[1] - 1) / found[1]
        elif "hats" not in sentence:
            count += math.prod(found)
    return round(count)


def math_equations(text):
    rows = [integers(re.sub(r"^x", "1x", line)) for line in parts(text)[0].splitlines()]
    solved = np.linalg.solve([row[:-2] for row in rows], [row[-1] - row[-2] for row in rows])
    return round(solved[0], 6)


def math_sequence(text):
    found = integers(text)
    if "Counting" in text:
        return 2 * found[-1] - found[-2]
    _, start, factor, step, *modulus, place = found
    closed = start * factor ** (place - 1) + step * (factor ** (place - 1) - 1) // (factor - 1)
    return closed % modulus[0] if modulus else closed


def math_prices(text):
    total = sum(Decimal(p) * int(n) for p, n in re.findall(r"\$([\d.]+), and you buy (\d+)", text))
    for percent in re.findall(r"(\d+)% off", text):
        total -= total * int(percent) / 100
    return f"${total.quantize(Decimal('0.01'), ROUND_FLOOR):,}"


def math_remainders(text):
    *number, divisor = integers(text)
    if "remainder" not in text:
        return number[0] / divisor
    return number[0] ** math.prod(number[1:]) % divisor


def math_multiples(text):
    if "Numbers:" in text:
        return sorted(integers(text))[-1]
    _, limit, *divisors = integers(text)
    return len({n for divisor in divisors for n in range(divisor, limit + 1, divisor)})


def reasoning_ranking(text):
    above = {}
    for a, word, b in re.findall(r"(\w+) is (\w+) than (\w+)", text):
        high, low = (a, b) if word in ("taller", "older", "faster") else (b, a)
        above[low] = [high]
    return list(graphlib.TopologicalSorter(above).static_order())[[*integers(text), 1][0] - 1]


def reasoning_calendar(text):
    facts, ask = parts(text)
    week = [datetime.date(4000, 1, day) for day in range(1, 8)]
    today = next(day for day in week if f"Today is {day:%A}" in facts)
    facts = facts.replace("tomorrow", "1 days after today")

    def date_of(name):
        if name == "today":
            return today
        gap, side, other = re.search(rf"{name}'s \w+ is (\d+) days (\w+) (\w+)", facts).groups()
        return date_of(other) + datetime.timedelta(int(gap) * (1 if side == "after" else -1))

    return date_of(re.search(r"(\w+)'s", ask)[1]).strftime("%A")


def reasoning_swaps(text):
    facts, ask = parts(text)
    first = {thing: person for person, thing in re.findall(r"(\w+) has the (\w+)", facts)}
    holder = first[named_in(ask, first)]
    for a, b in re.findall(r"(\w+) and (\w+) swap", facts):
        holder = {a: b, b: a}.get(holder, holder)
    return holder


def reasoning_categories(text):
    wider = dict(re.findall(r"Every (\w+) is (?:a )?(\w+)", text))
    kind = re.search(r"is a (\w+)\.\n", text)[1]
    while kind in wider:
        kind = wider[kind]
    return kind


def reasoning_liars(text):
    root, verb = re.search(r"(?:^|\. )(\w+) (tells|lies)", text).groups()
    claims = {a: (b, v) for a, b, v in re.findall(r"(\w+) says that (\w+) (tells|lies)", text)}
    if not claims:
        return re.search(r"(\w+) tells the truth\.", text)[1]

    def honest(person):
        if person == root:
            return verb == "tells"
        about, claim = claims[person]
        return honest(about) == (claim == "tells")

    return sum(map(honest, [root, *claims]))


def reasoning_walking(text):
    place, facing = 0j, 1j
    for turn, steps in re.findall(r"turns (\w+)|walks (\d+)", text):
        facing *= {"left": 1j, "right": -1j, "around": -1, "": 1}[turn]
        place += facing * int(steps or 0)
    return int(abs(place.real) + abs(place.imag))


def reasoning_elimination(text):
    facts, ask = parts(text)
    if "Words:" in text:
        known = {
            "animal": "goat horse monkey rabbit sheep tiger",
            "fruit": "apple banana cherry mango peach pear",
            "vehicle": "bicycle bus tractor tram truck van",
            "tool": "chisel drill hammer pliers shovel wrench",
        }
        return named_in(facts, known[named_in(ask, known)].split())
    people, things = (
        s.split(", ") for s in re.match(r"(.*) each own .*?: (.*?)\.", facts).groups()
    )
    worlds = [[]]
    for person in people:
        free = [thing for thing in things if f"{person} does not own the {thing}." not in facts]
        worlds = [[*world, thing] for world in worlds for thing in free if thing not in world]
    (world,) = worlds
    return people[world.index(named_in(ask, things))]


def code(text):
    source = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    source = source.replace("def f", "import functools\n@functools.cache\ndef f")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(source, {})
    return printed.getvalue().strip()


def reading_profiles(text):
    facts, ask = parts(text)
    homes = dict(re.findall(r"(\w+) is a \w+ who lives in (\w+)", facts))
    person = named_in(ask, homes)
    for _ in range(sum(integers(ask))):
        person = re.search(rf"{person} writes only to (\w+)", facts)[1]
    return homes[person]


def reading_notices(text):
    facts, ask = parts(text)
    club = re.search(r"(\w+) club", ask)[1]
    for sentence in reversed(facts.split(". ")):
        clubs = re.findall(r"(\w+) club", sentence)
        if club in clubs and "traded" in sentence:
            (club,) = set(clubs) - {club}
        elif club in clubs and "turned down" not in sentence:
            return integers(sentence)[0]
    raise AssertionError(text)


def reading_tables(text):
    facts, ask = parts(text)
    rows = [line.split(" | ") for line in facts.splitlines()[1:]]
    return sum(
        int(sales)
        for name, city, years, sales in rows
        if (name in ask or city in ask) and int(years) >= sum(integers(ask))
    )


def reading_timelines(text):
    facts, ask = parts(text)
    town, shift = re.search(r"(\w+) library", ask)[1], 0
    while gap := re.search(rf"{town} library opened (\d+) years (\w+) the one in (\w+)", facts):
        town, shift = gap[3], shift + int(gap[1]) * (1 if gap[2] == "after" else -1)
    return shift + int(re.search(rf"{town} library opened in (\d+)", facts)[1])


def reading_eligibility(text):
    facts, ask = parts(text)
    if ages := dict(re.findall(r"(\w+) is (\d+) years old", facts)):
        return ages[named_in(ask, ages)]
    return sum(
        "a dog" not in has and (int(age) >= integers(facts)[0] or "a pass" in has)
        for age, has in re.findall(r"who is (\d+), has (.*?)\.", facts)
    )


def reading_statements(text):
    bought = dict(re.findall(r"(\w+) bought the (\w+)", text))
    if not (options := re.findall(r"^([A-D])\) (.*)", text, re.MULTILINE)):
        return bought[named_in(parts(text)[1], bought)]
    (letter,) = [
        letter
        for letter, claims in options
        if all(bought[p] == thing for thing, p in re.findall(r"(\w+) went to (\w+)", claims))
    ]
    return letter


def instruction_following(text):
    """A reply built from the rules as their usual wording states them."""

    def rule(pattern, default=None):
        found = re.search(pattern, text)
        return found[1] if found else default

    count = int(rule(r"exactly (\d+) words", 16))
    spare = ["ah", "go", "to", "it", "so", "on", "us", "at", "in", "do", "if", "of", "up", "an"]
    spare += ["".join(letters) for letters in itertools.product("dfhlnr", "aiou", "t")]
    spare += ["oil", "own", "win", "won", "sun", "run", "fun", "ink", "oak", "ask", "art", "our"]
    banned = rule(r'the letter "(\w)"', "#")
    words = [word for word in spare if banned not in word][:count]
    placed = {
        0: rule(r'Begin with the word "(\w+)"'),
        1: rule(r'Use the word "(\w+)"\.'),
        4: rule(r'Make "(\w+)" the fifth'),
        -1: rule(r'End with the word "(\w+)"'),
        **dict.fromkeys((3, 7, 11), rule(r'"(\w+)" exactly three times')),
    }
    for place, word in placed.items():
        words[place] = word or words[place]
    pieces = np.array_split(words, int(rule(r"exactly (\d+) (?:sentences|lines)", 1)))
    reply = "\n".join("- " * ("lines" in text) + " ".join(piece) + "." for piece in pieces)
    return reply.upper() if "only capital" in text else reply
