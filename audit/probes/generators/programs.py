"""The `code` axis: what a program prints. Answers are worked out here, and no code is run."""

from collections import Counter
from random import Random

from audit.probes.generators.drafts import THINGS, Draft, by_level, made_up_word, question

_ASKS = (
    "What does this Python program print?",
    "What is the output of the Python code above?",
    "Say what appears on the screen when this Python code runs.",
)


def _program(level: int, lines: list[str], output: int | str) -> Draft:
    check = "number" if isinstance(output, int) else "contains" if level == 1 else "exact"
    return question(level, "\n".join(["```python", *lines, "```"]), _ASKS, output, check)


def variables(rng: Random, level: int) -> Draft:
    names = "abcde"[: by_level(level, 2, 2, 3, 4, 5)]
    values = {name: rng.randint(1, 9 * level) for name in names}
    lines = [f"{name} = {value}" for name, value in values.items()]
    if level == 1:
        name = rng.choice(names)
        return _program(level, [*lines, f"print({name})"], values[name])
    modulus = 10 ** (level - 1) - 3
    for _ in range(by_level(level, 0, 2, 5, 12, 30)):
        a, b = rng.sample(names, 2)
        step = rng.choice(("add", "subtract", "swap", "multiply")[: 2 if level == 2 else 4])
        if step == "swap":
            lines.append(f"{a}, {b} = {b}, {a} + {b}")
            values[a], values[b] = values[b], values[a] + values[b]
        elif step == "multiply":
            lines.append(f"{a} = {a} * {b} % {modulus}")
            values[a] = values[a] * values[b] % modulus
        else:
            lines.append(f"{a} {'+' if step == 'add' else '-'}= {b}")
            values[a] += values[b] if step == "add" else -values[b]
    return _program(level, [*lines, f"print({' + '.join(names)})"], sum(values.values()))


def loops(rng: Random, level: int) -> Draft:
    start, step = rng.randint(0, 9), rng.randint(1, 9)
    stop = rng.randint(2, 3) + by_level(level, 0, 1, 6, 5, 22)
    lines = [f"total = {start}", f"for i in range({stop}):"]
    if level == 1:
        lines, total = [*lines, f"    total += {step}"], start + step * stop
    elif level == 2:
        lines, total = [*lines, f"    total += i * {step}"], start + step * stop * (stop - 1) // 2
    else:
        modulus = rng.randint(3, level + 2)
        pairs = [(i, j) for i in range(stop) for j in ([step] if level == 3 else range(i))]
        body = [
            f"if (i + j) % {modulus} == 0:",
            "    total += i * j",
            "else:",
            f"    total -= {step}",
        ]
        if level == 3:
            lines = [f"j = {step}", *lines, *("    " + line for line in body)]
        else:
            lines += ["    for j in range(i):", *("        " + line for line in body)]
        total = start + sum(-step if (i + j) % modulus else i * j for i, j in pairs)
    return _program(level, [*lines, "print(total)"], total)


def lists(rng: Random, level: int) -> Draft:
    values = rng.sample(range(10, 99), by_level(level, 3, 4, 5, 7, 10))
    lines = [f"items = {values}"]
    if level == 1:
        pick = rng.choice((max, min))
        return _program(level, [*lines, f"print({pick.__name__}(items))"], pick(values))
    for _ in range(by_level(level, 0, 1, 3, 9, 26)):
        place, new = rng.randrange(1, len(values)), rng.randint(10, 99)
        line, values = rng.choice(
            (
                ("items.reverse()", values[::-1]),
                (f"items.insert({place}, {new})", [*values[:place], new, *values[place:]]),
                (f"items = items[{place}:] + items[:{place}]", values[place:] + values[:place]),
                (
                    f"items.append(items.pop({place - 1}))",
                    [*values[: place - 1], *values[place:], values[place - 1]],
                ),
                (
                    f"items[{place}] += items[0]",
                    [*values[:place], values[place] + values[0], *values[place + 1 :]],
                ),
            )
        )
        lines.append(line)
    a, b = rng.sample(range(len(values)), 2)
    return _program(level, [*lines, f"print(items[{a}] + items[{b}])"], values[a] + values[b])


def strings(rng: Random, level: int) -> Draft:
    if level == 1:
        a, b = rng.sample(THINGS, 2)
        return _program(level, [f'a = "{a}"', f'b = "{b}"', "print(a + b)"], a + b)
    first = text = made_up_word(rng, level + 1)
    lines = [f's = "{text}"']
    for _ in range(by_level(level, 0, 1, 3, 7, 16)):
        cut, old, new = rng.randrange(1, len(text) - 1), rng.choice(text), rng.choice("chjswxy")
        line, text = rng.choice(
            (
                ("s[::-1]", "".join(reversed(text))),
                (f"s[{cut}:] + s[:{cut}]", (text + text)[cut : cut + len(text)]),
                (f's.replace("{old}", "{new}")', "".join(new if c == old else c for c in text)),
                ("s[1::2] + s[::2]", text[1::2] + text[::2]),
            )
        )
        lines.append(f"s = {line}")
    return strings(rng, level) if text == first else _program(level, [*lines, "print(s)"], text)


def calls(rng: Random, level: int) -> Draft:
    a, b = rng.randint(1, 9), rng.randint(2, 9)
    if level == 1:
        return _program(level, ["def f(n):", "    return n", "", f"print(f({a * b}))"], a * b)
    depth, modulus = (
        by_level(level, 0, 3, 5, 11, 32),
        rng.randint(10 ** (level - 2), 10 ** (level - 1)) + 10,
    )
    values = [a, a + 1]
    for n in range(2, depth + 1):
        values.append(values[-1] + b * n if level == 2 else (b * values[-1] + values[-2]) % modulus)
    step = f"f(n - 1) + {b} * n" if level == 2 else f"({b} * f(n - 1) + f(n - 2)) % {modulus}"
    lines = ["def f(n):", "    if n < 2:", f"        return n + {a}", f"    return {step}"]
    return _program(level, [*lines, "", f"print(f({depth}))"], values[depth])


def dictionaries(rng: Random, level: int) -> Draft:
    keys = rng.sample(THINGS, by_level(level, 3, 2, 3, 4, 6))
    if level == 1:
        stock, key = dict(zip(keys, rng.sample(range(10, 99), 3), strict=True)), rng.choice(keys)
        return _program(level, [f"stock = {stock}", f"print(stock[{key!r}])"], stock[key])
    words = rng.choices(keys, k=by_level(level, 0, 4, 8, 20, 70))
    start, key = rng.randint(1, 9), rng.choice(words)
    sums = Counter[str]()
    for place, word in enumerate(words, start):
        sums[word] += place
    lines = [f"words = {words}", "seen = {}", f"for i, word in enumerate(words, {start}):"]
    lines += ["    seen[word] = seen.get(word, 0) + i", f"print(seen[{key!r}])"]
    return _program(level, lines, sums[key])


def branches(rng: Random, level: int) -> Draft:
    n = rng.randint(3, by_level(level, 20, 20, 60, 200, 9000))
    if level == 1:
        limit, high, low = rng.randint(3, 20), *rng.sample(range(30, 99), 2)
        lines = [f"n = {n}", f"if n > {limit}:", f"    print({high})", "else:", f"    print({low})"]
        return _program(level, lines, high if n > limit else low)
    rounds, extra = by_level(level, 0, 2, 5, 14, 45), rng.randrange(1, 30, 2)
    lines = [f"n = {n}", f"for _ in range({rounds}):", "    if n % 2 == 0:", "        n //= 2"]
    lines += ["    else:", f"        n = 3 * n + {extra}", "print(n)"]
    for _ in range(rounds):
        n = 3 * n + extra if n % 2 else n // 2
    return _program(level, lines, n)


TEMPLATES = (variables, loops, lists, strings, calls, dictionaries, branches)
