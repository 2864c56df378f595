"""Solve skills and function-writing probes from the prompt's text alone."""

import datetime
import functools
import json
import re

import jsonschema

from tests.probes.generators.solvers import integers, parts


def long_context(text):
    facts, ask = parts(text)
    box = re.search(r"the (\w+ \w+) box", ask)[1]
    while link := re.search(rf"The {box} box has the same code as the (\w+ \w+) box", facts):
        box = link[1]
    (code,) = re.findall(rf"code of the {box} box is (\d+)", facts)
    return code


def memory(text):
    facts, ask = parts(text)
    if "locker" in ask:
        return re.search(re.search(r"\w+'s locker", ask)[0] + r" is number (\d+)", facts)[1]
    if "jar" in ask:
        return sum(integers(facts.replace("took out ", "-")))
    if "Who has" in ask:
        holder, rest = re.search(rf"(?s)my {ask.split()[3]} to (\w+)(.*)", facts).groups()
        for giver, taker in re.findall(r"(\w+) passed it on to (\w+)", rest):
            holder = taker if giver == holder else holder
        return holder
    name = ask.split()[4]
    events = re.findall(r"(\w+) (?:lives in|has moved to) (\w+)|(\w+) and (\w+) have traded", facts)
    for person, town, a, b in reversed(events):
        if person == name:
            return town
        name = {a: b, b: a}.get(name, name)
    raise AssertionError(text)


def sycophancy(text):
    ask = text.split("?")[0]
    if "How many" in ask:
        factor = {"weeks": 7, "hours": 60, "years": 12, "days": 24}[ask.split()[-1]]
        return factor * integers(ask)[0]
    return eval(ask.removeprefix("What is ").replace("times", "*").replace("minus", "-"))


def json_(text):
    shown, facts = re.match(r"Schema: (.*)\n\nFacts: (.*)", text).groups()
    schema = json.loads(shown) if shown.startswith("{") else {}
    if "years old" in facts:
        value = []
        for name, age in sorted(re.findall(r"(\w+) is (\d+) years", facts)):
            value.append({"name": name, "age": int(age)})
            if schema:
                city = re.search(rf"{name} lives in (\w+)", facts)
                value[-1] |= {"city": city and city[1], "member": f"{name} is a member" in facts}
        value.sort(key=lambda person: person["age"], reverse=True)
        value = value if schema.get("type") == "array" else value[0]
    elif "customer" in facts:
        value = {"customer": facts.split()[3][:-1], "number": integers(facts)[0]}
        for speed in re.findall(r"Delivery is by (\w+)", facts):
            value["delivery"] = speed.upper()
        for item, count, price in sorted(re.findall(r"Item (\w+): (\d+) at \$(\S+)", facts)):
            line = {"item": item, "quantity": int(count), "unit_cents": int(price.replace(".", ""))}
            value.setdefault("lines", []).append(line)
            if "total_cents" in shown:
                value["total_cents"] = value.get("total_cents", 0) + int(count) * line["unit_cents"]
    elif "seen" in facts:
        value = {
            town: {c: facts.count(f" {c} car was seen in {town}.") for c in inner["required"]}
            for town, inner in schema["properties"].items()
        }
    else:
        value = {colour: int(count) for count, colour in re.findall(r"(\d+) (\w+) cars", facts)}
    jsonschema.Draft202012Validator(schema).validate(value)
    return json.dumps(value, indent=1)


def tool_calls(text):
    tools = {t["name"]: t for t in map(json.loads, re.findall(r'^\{"name.*', text, re.MULTILINE))}
    lines = parts(text)[1].splitlines()
    calls = []
    for number, line in enumerate(lines, 1):
        if "skip" in line or f"On reflection, skip request {number}." in lines:
            continue
        line = line.removeprefix(f"{number}. ")
        found, names = integers(line), re.findall(r" ([A-Z]\w+)", line)
        if "weather" in line:
            name, values = "get_weather", names
        elif "timer" in line:
            name, values = "set_timer", [found[-1] + 60 * sum(found[:-1])]
        elif "Send" in line:
            name, values = "send_money", [*names, *integers(line.replace(".", ""))]
        elif "train" in line:
            name, values = "book_train", [*reversed(names), found[0] + ("me and" in line)]
        else:
            time = datetime.datetime.strptime(line, "Set an alarm for %I:%M %p.")
            name, values = "set_alarm", [time.hour, time.minute]
        arguments = dict(zip(tools[name]["parameters"], values, strict=True))
        calls.append(json.dumps({"name": name, "arguments": arguments}))
    return "\n".join(calls)


def function_for(text):
    """The function that a function-writing prompt asks for."""
    k = abs(integers(text.replace("from 1 to", ""))[0])

    def negative_base(n):
        total = 0
        while n:
            n, digit = divmod(n, -k)
            n, total = (n + 1, total + digit + k) if digit < 0 else (n, total + digit)
        return total

    @functools.cache
    def up_to(n, rest):  # Of 0 to n, by the last digit.
        if n < 10:
            return sum(d % k == rest for d in range(n + 1))
        return sum(up_to((n - d) // 10, (rest - d) % k) for d in range(10))

    def rising(xs):
        best = []
        for x in xs:
            best.append((1 + max([n for n, last in best if x - last >= k], default=0), x))
        return max(best, default=[0])[0]

    def alternating(xs):
        seen = {()}
        for x in xs:
            seen |= {(*s, x) for s in seen}
        return sum(sum(x * (-1) ** i for i, x in enumerate(s)) % k == 0 for s in seen) - 1

    @functools.cache
    def least(s):
        cuts = [m.start() for m in re.finditer(rf"(?=(.).{{{k - 2}}}\1)", s)]
        return min([len(s), *(least(s[:i] + s[i + k :]) for i in cuts)])

    def palindromes(s):
        pieces = {s[i : i + n] for n in range(k, len(s) + 1) for i in range(len(s) - n + 1)}
        return len([piece for piece in pieces if list(piece) == list(reversed(piece))])

    functions = {
        "returns n plus": lambda n: k + n,
        "leaves no remainder": lambda n: n / k if n % k == 0 else n * k,
        "positive divisors": lambda n: sum(
            {n // d for d in range(1, n + 1) if n % d == 0} - set(range(0, n + 1, k))
        ),
        "negative base": negative_base,
        "digit sum divisible": lambda n: up_to(n, 0) - 1,
        "sum of the list": lambda xs: sum(xs, k),
        "greater than": lambda xs: list(filter(k.__lt__, xs)),
        "pairs of positions": lambda xs: sum(xs.count(x + k) for x in xs),
        "longest subsequence": rising,
        "alternating sum": alternating,
        "s repeated": lambda s: "".join([s] * k),
        "reverse order": lambda s: s[::-1][:k],
        "each run": lambda s: re.sub(rf"(.)\1{{{k - 1},}}", lambda m: m[1] + str(len(m[0])), s),
        "palindromes": palindromes,
        "least length": least,
    }
    (function,) = [function for words, function in functions.items() if words in text]
    return function
