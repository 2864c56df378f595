"""The `json` axis: facts to write as JSON. The schema and the facts allow exactly one value."""

import json
from collections import Counter
from random import Random
from typing import Any

from audit.probes.generators.drafts import (
    COLOURS,
    NAMES,
    THINGS,
    TOWNS,
    Draft,
    by_level,
    said,
)

_ASKS = (
    "Write these facts as JSON that fits the schema. Reply with the JSON alone.",
    "Turn the facts into one JSON value that is valid under the schema. Give only the JSON.",
    "Output only JSON: the facts above, in the form that the schema requires.",
)
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _array(items: Any, description: str) -> dict[str, Any]:
    return {"type": "array", "description": description, "items": items}


def _record(level: int, facts: list[str], schema: dict[str, Any], value: Any) -> Draft:
    if level == 1:
        keys = " and ".join(
            f'"{key}" ({kind["type"]})' for key, kind in schema["properties"].items()
        )
        shown = f"an object with the keys {keys}"
    else:
        shown = json.dumps(schema)
    return Draft(
        tuple(said(f"Schema: {shown}\n\nFacts: {' '.join(facts)}\n\n{ask}") for ask in _ASKS),
        json.dumps(value),
        "json",
        by_level(level, 96, 128, 256, 512, 768),
    )


def people(rng: Random, level: int) -> Draft:
    rows: list[dict[str, Any]] = []
    facts = []
    for name in rng.sample(NAMES, by_level(level, 1, 1, 2, 6, 14)):
        age, town, member = rng.randint(18, 80), rng.choice([*TOWNS[:6], None]), rng.random() < 0.6
        facts.append(f"{name} is {age} years old.")
        rows.append({"name": name, "age": age})
        if level > 1:
            facts.append(f"{name} lives in {town}." if town else f"{name} gave no city.")
            facts.append(f"{name} is {'a' if member else 'not a'} member.")
            rows[-1] |= {"city": town, "member": member}
    more = (
        {"city": {"type": ["string", "null"]}, "member": {"type": "boolean"}} if level > 1 else {}
    )
    schema = _object(name=_TEXT, age=_INTEGER, **more)
    if level < 3:
        return _record(level, facts, schema, rows[0])
    rows.sort(key=lambda row: (-row["age"], row["name"]))
    return _record(level, facts, _array(schema, "everyone, oldest first; ties by name"), rows)


def orders(rng: Random, level: int) -> Draft:
    name, number = rng.choice(NAMES), rng.randint(100, 999)
    facts = [f"The customer is {name}.", f"The order number is {number}."]
    fields: dict[str, Any] = {"customer": _TEXT, "number": _INTEGER}
    value: dict[str, Any] = {"customer": name, "number": number}
    if level > 1:
        speed = rng.choice(("standard", "express", "pickup"))
        facts.append(f"Delivery is by {speed}.")
        fields["delivery"], value["delivery"] = (
            {"enum": ["STANDARD", "EXPRESS", "PICKUP"]},
            speed.upper(),
        )
    if level > 2:
        things = rng.sample(THINGS, by_level(level, 0, 0, 2, 5, 11))
        lines = [
            (thing, rng.randint(1, 4 * level), rng.randint(101, 10**level // 5)) for thing in things
        ]
        facts += [
            f"Item {thing}: {count} at ${cents / 100:.2f} each." for thing, count, cents in lines
        ]
        line = _object(item={"enum": sorted(things)}, quantity=_INTEGER, unit_cents=_INTEGER)
        fields["lines"] = _array(line, "in alphabetical order of item")
        value["lines"] = [{"item": t, "quantity": n, "unit_cents": c} for t, n, c in sorted(lines)]
        if level > 3:
            fields["total_cents"], value["total_cents"] = _INTEGER, sum(n * c for _, n, c in lines)
    return _record(level, facts, _object(**fields), value)


def tallies(rng: Random, level: int) -> Draft:
    colours = rng.sample(COLOURS, by_level(level, 2, 3, 3, 4, 6))
    if level < 3:
        counts = {colour: rng.randint(2, 40) for colour in colours}
        facts = [f"There are {count} {colour} cars." for colour, count in counts.items()]
        return _record(level, facts, _object(**dict.fromkeys(colours, _INTEGER)), counts)
    towns = rng.sample(TOWNS, level - 2)
    seen = [
        (rng.choice(towns), rng.choice(colours)) for _ in range(by_level(level, 0, 0, 7, 20, 70))
    ]
    facts = [f"One {colour} car was seen in {town}." for town, colour in seen]
    tally = Counter(seen)
    counted = {"description": "cars seen, by colour", **_object(**dict.fromkeys(colours, _INTEGER))}
    value = {town: {colour: tally[town, colour] for colour in colours} for town in towns}
    return _record(level, facts, _object(**dict.fromkeys(towns, counted)), value)


TEMPLATES = (people, orders, tallies)
