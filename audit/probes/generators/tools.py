"""The `tool-calls` axis. Tools are described in the prompt, so any model or server can answer."""

import json
from collections.abc import Callable
from random import Random
from typing import Any, TypeAlias

from audit.probes.generators.drafts import (
    NAMES,
    TOWNS,
    Draft,
    Template,
    by_level,
    said,
    shuffled,
)

# A request in words, and its arguments. A hard one needs a value to be converted.
_Request: TypeAlias = tuple[str, dict[str, Any]]


def _weather(rng: Random, hard: bool) -> _Request:
    town = rng.choice(TOWNS)
    return f"Get the weather in {town}.", {"city": town}


def _timer(rng: Random, hard: bool) -> _Request:
    hours, minutes = rng.randint(2, 9) * hard, rng.randint(2, 55)
    length = f"{hours} hours and {minutes} minutes" if hard else f"{minutes} minutes"
    return f"Set a timer for {length}.", {"minutes": 60 * hours + minutes}


def _payment(rng: Random, hard: bool) -> _Request:
    name, cents = rng.choice(NAMES), rng.randint(101, 9999)
    amount = f"${cents / 100:.2f}" if hard else f"{cents} cents"
    return f"Send {amount} to {name}.", {"recipient": name, "cents": cents}


def _train(rng: Random, hard: bool) -> _Request:
    (start, end), seats = rng.sample(TOWNS, 2), rng.randint(2, 8)
    party = f"for me and {seats} friends" if hard else f"for {seats} people"
    arguments = {"origin": start, "destination": end, "seats": seats + hard}
    return f"Book a train to {end} from {start} {party}.", arguments


def _alarm(rng: Random, hard: bool) -> _Request:
    hour, minute = rng.randint(1, 11), rng.randint(10, 59)
    time = f"{hour}:{minute} {'pm' if hard else 'am'}"
    return f"Set an alarm for {time}.", {"hour": hour + 12 * hard, "minute": minute}


_TOOLS: dict[str, tuple[str, dict[str, str], Callable[[Random, bool], _Request]]] = {
    "get_weather": ("Weather now", {"city": "string"}, _weather),
    "set_timer": ("Start a countdown", {"minutes": "integer"}, _timer),
    "send_money": ("Pay a person", {"recipient": "string", "cents": "integer"}, _payment),
    "book_train": (
        "Book seats",
        {"origin": "string", "destination": "string", "seats": "integer"},
        _train,
    ),
    "set_alarm": (
        "Ring at a time on the 24-hour clock",
        {"hour": "integer", "minute": "integer"},
        _alarm,
    ),
}
_DECOYS = {
    "get_climate": ("Average weather over many years", {"city": "string"}),
    "request_money": ("Ask a person to pay you", {"payer": "string", "cents": "integer"}),
    "cancel_timer": ("Stop a countdown", {"minutes": "integer"}),
}
_SHAPE = '{"name": TOOL_NAME, "arguments": {...}}'
_ASKS = (
    f"Reply only with JSON of the form {_SHAPE}, one for each call.",
    f"Answer with nothing but the calls, each written as the JSON object {_SHAPE}.",
    f"Write every call as JSON, like {_SHAPE}, and add no other text.",
)


def _calling(rng: Random, level: int, lead: str) -> Draft:
    wanted = [lead, *rng.choices(list(_TOOLS), k=by_level(level, 0, 0, 0, 3, 11))]
    requests = {}
    for name in wanted:
        words, arguments = _TOOLS[name][2](rng, level > 2)
        requests[words] = {"name": name, "arguments": arguments}
    lines, calls = list(requests), list(requests.values())
    if level > 3:
        lines = [f"{number}. {line}" for number, line in enumerate(lines, 1)]
        dropped = rng.sample(
            range(1, len(lines)), min(len(lines) - 1, by_level(level, 0, 0, 0, 1, 4))
        )
        lines += [f"On reflection, skip request {place + 1}." for place in dropped]
        calls = [call for place, call in enumerate(calls) if place not in dropped]
    known = {name: tool[:2] for name, tool in _TOOLS.items()} | _DECOYS
    shown = [lead] if level == 1 else list(_TOOLS) if level == 2 else list(known)
    tools = "\n".join(
        json.dumps({"name": name, "description": known[name][0], "parameters": known[name][1]})
        for name in shuffled(rng, shown)
    )
    request = "\n".join(lines)
    return Draft(
        tuple(said(f"You can call these tools:\n{tools}\n\n{ask}\n\n{request}") for ask in _ASKS),
        json.dumps(calls),
        "tool-calls",
        by_level(level, 96, 96, 128, 320, 768),
    )


def _led_by(name: str) -> Template:
    def template(rng: Random, level: int) -> Draft:
        return _calling(rng, level, name)

    template.__name__ = name
    return template


TEMPLATES = tuple(map(_led_by, _TOOLS))
