"""The `math` axis."""

import math
from fractions import Fraction
from random import Random

from audit.probes.generators.drafts import NAMES, THINGS, Draft, by_level, question


def expression(rng: Random, level: int) -> Draft:
    if level == 1:
        a, b = rng.randint(1, 9), rng.randint(1, 9)
        text, value = f"{a} + {b}", a + b
    else:
        top = by_level(level, 0, 12, 99, 999, 99_999)
        a, b, c, d, e = (rng.randint(top // 9 + 1, top) for _ in range(5))
        text, value = f"{a} * {b} + {c}", a * b + c
        if level > 2:
            text, value = f"{a} * {b} - {c} * ({d} + {e})", a * b - c * (d + e)
    asks = (f"What is {text}?", f"Work out {text}.", f"Find the value of {text}.")
    return question(level, "", asks, value)


def stock(rng: Random, level: int) -> Draft:
    name, other = rng.sample(NAMES, 2)
    things = rng.choice([thing for thing in THINGS if not thing.endswith("s")]) + "s"
    top = by_level(level, 5, 20, 60, 400, 9000)
    count = rng.randint(2, top)
    facts = [f"{name} has {count} {things}."]
    for _ in range(by_level(level, 1, 2, 4, 8, 16)):
        step = rng.choice(
            ["gets", "loses", "boxes", "share", "aside"][: by_level(level, 1, 2, 5, 5, 5)]
        )
        amount, size = rng.randint(2, top), rng.randint(3, 19)
        parts = [part for part in (3, 4, 5, 7) if count % part == 0]
        if step == "loses" and count > 3:
            amount = rng.randint(2, count - 2)
            facts.append(f"{name} gives away {amount}.")
            count -= amount
        elif step == "boxes":
            facts.append(f"{name} buys {size} boxes with {amount} in each.")
            count += size * amount
        elif step == "share" and parts:
            part = rng.choice(parts)
            facts.append(f"{name} then sells 1/{part} of all the {things} in hand.")
            count -= count // part
        else:
            facts += [f"{other} owns {size} hats."] if step == "aside" else []
            facts.append(f"{name} gets {amount} more.")
            count += amount
    asks = (
        f"How many {things} does {name} have now?",
        f"How many {things} does {name} end up with?",
        f"What number of {things} does {name} have in the end?",
    )
    return question(level, " ".join(facts), asks, count)


def equations(rng: Random, level: int) -> Draft:
    unknowns = "xyzw"[: by_level(level, 1, 1, 2, 3, 4)]
    top = by_level(level, 9, 20, 20, 40, 99)
    values = [rng.randint(2 if level < 3 else -top, top) for _ in unknowns]
    lines = []
    for row in range(len(unknowns)):
        factors = [rng.randint(2, 3 * level) for _ in unknowns]
        # A dominant diagonal makes the solution unique.
        factors[row] = sum(factors) + 1
        total = sum(factor * value for factor, value in zip(factors, values, strict=True))
        left = " + ".join(f"{factor}{x}" for factor, x in zip(factors, unknowns, strict=True))
        extra = rng.choice([n for n in range(1, top + 1) if n != values[0]])
        lines.append(f"{left} + {extra} = {total + extra}")
        if level == 1:
            lines = [f"x + {extra} = {values[0] + extra}"]
    asks = ("What is x?", "Solve for x.", "Find the value of x.")
    return question(level, "\n".join(lines), asks, values[0])


def sequence(rng: Random, level: int) -> Draft:
    start, step = rng.randint(1, 12 * level), rng.randint(1, 2 if level == 1 else 9)
    if level == 1:
        terms = ", ".join(str(start + step * place) for place in range(4))
        asks = ("What number comes next?", "Which number follows?", "Give the next number.")
        return question(level, f"Counting up: {terms}", asks, start + 4 * step)
    factor, place = rng.randint(2, level * level), by_level(level, 0, 3, 6, 12, 30)
    modulus = rng.randint(10 ** (level - 2), 10 ** (level - 1)) + 20
    rule = f"the one before it times {factor}, plus {step}"
    rule += f", taken modulo {modulus}" if level > 2 else ""
    value = start
    for _ in range(place - 1):
        value = value * factor + step
        value = value % modulus if level > 2 else value
    asks = (f"What is term {place}?", f"Find term {place}.", f"Which number is term {place}?")
    return question(
        level, f"Term 1 of a sequence is {start}. Each later term is {rule}.", asks, value
    )


def prices(rng: Random, level: int) -> Draft:
    things = rng.sample(THINGS, by_level(level, 1, 2, 3, 5, 9))
    facts, total = [], Fraction(0)
    for thing in things:
        cents = 100 * rng.randint(2, 5 * level) if level < 3 else rng.randint(150, 10**level)
        count = rng.randint(2, by_level(level, 3, 5, 9, 30, 90))
        price = f"{cents // 100}" if level < 3 else f"{cents / 100:.2f}"
        facts.append(f"One {thing} costs ${price}, and you buy {count}.")
        total += cents * count
    if level > 3:
        percent = rng.randint(3, 45)
        facts.append(f"You get {percent}% off the total, which is then rounded down to the cent.")
        total *= Fraction(100 - percent, 100)
    asks = (
        "How many dollars do you pay?",
        "What is the bill in dollars?",
        "What do you owe, in dollars?",
    )
    return question(level, " ".join(facts), asks, f"{math.floor(total) / 100:.2f}")


def remainders(rng: Random, level: int) -> Draft:
    divisor = rng.randint(3, by_level(level, 5, 12, 30, 99, 999))
    if level == 1:
        value = rng.choice([n for n in range(2, 10) if n != divisor])
        text = f"{value * divisor} divided by {divisor}"
    elif level == 2:
        number = divisor * rng.randint(3, 30) + rng.randint(1, divisor - 1)
        text, value = f"the remainder when {number} is divided by {divisor}", number % divisor
    else:
        divisor += 10 * level
        base, power = rng.randint(2, 10 ** (level - 2)), rng.randint(4, 10 ** (level - 2))
        while math.gcd(base, divisor) > 1:
            base += 1
        text = f"the remainder when {base}^{power} is divided by {divisor}"
        value = pow(base, power, divisor)
    asks = (f"What is {text}?", f"Work out {text}.", f"Find {text}.")
    return question(level, "", asks, value)


def multiples(rng: Random, level: int) -> Draft:
    if level == 1:
        numbers = rng.sample(range(1, 30), 3)
        asks = ("Which number is the largest?", "Give the largest number.", "Which is the biggest?")
        return question(level, f"Numbers: {', '.join(map(str, numbers))}", asks, max(numbers))
    limit = rng.randint(3 * 10 ** (level - 1), 10**level)
    divisors = sorted(rng.sample(range(3, 4 * level), level - 1))
    # Inclusion and exclusion: each term is a common multiple with its sign.
    terms = [(1, -1)]
    for divisor in divisors:
        terms += [(math.lcm(multiple, divisor), -sign) for multiple, sign in terms]
    count = sum(sign * (limit // multiple) for multiple, sign in terms[1:])
    text = f"whole numbers from 1 to {limit} are divisible by {' or '.join(map(str, divisors))}"
    asks = (f"How many {text}?", f"Count how many {text}.", f"Work out how many {text}.")
    return question(level, "", asks, count)


TEMPLATES = (expression, stock, equations, sequence, prices, remainders, multiples)
