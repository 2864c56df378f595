"""Check JSON values and tool calls."""

import json
import re
from typing import Any

from audit.probes.checks.final import marked
from audit.probes.checks.result import CheckResult, compared

_DEEPEST = 50
_OPENING = re.compile(r"[\[{]")
_FENCED = re.compile(r"```(?:\w*[ \t]*\n|json)?(.*?)```", re.DOTALL)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST + 1):
        holders = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        level = [inner for holder in holders for inner in holder]
        if not holders:
            return False
    return True


def parse(answer: str) -> Any:
    try:
        value = _DECODER.decode(answer)
        if not _too_deep(value):
            return value
    except RecursionError:
        pass
    except ValueError as error:
        raise ValueError(f"is not JSON ({error})") from None
    raise ValueError(f"is nested more than {_DEEPEST} deep")


def _whole(text: str) -> list[Any]:
    try:
        return [parse(text.strip().strip("`*"))]
    except ValueError:
        return []


def _values_in(text: str) -> list[Any]:
    """Each outermost object or array. The sound parts of a broken one are not values."""
    values, position = [], 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (RecursionError, ValueError):
            break
        else:
            values += [] if _too_deep(value) else [value]
    return values


def same(left: Any, right: Any) -> bool:
    """Equal as JSON: key order is free and 1.0 is 1, but true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def check_json(answer: str, prompt: str, reply: str) -> CheckResult:
    expected = parse(answer)
    fenced = [value for block in _FENCED.findall(reply) for value in _whole(block)]
    values = _whole(reply) or fenced
    if not values and isinstance(expected, dict | list):
        values = [value for value in _values_in(reply) if type(value) is type(expected)]
    values = values or [value for span in marked(reply) for value in _whole(span.rstrip("."))]
    if not values:
        return CheckResult(0.0, "holds no valid JSON")
    # A reply may restate the schema or the input beside its answer.
    shown = _values_in(prompt)
    own = [value for value in values if not any(same(value, other) for other in shown)] or values
    if not all(same(value, own[-1]) for value in own):
        return CheckResult(0.0, "offers several JSON values")
    return compared(same(own[-1], expected), json.dumps(own[-1], ensure_ascii=False), answer)


def _calls(value: Any) -> list[dict[str, Any]]:
    """Calls in the shapes that chat models are trained to write."""
    if isinstance(value, list):
        return [call for inner in value for call in _calls(inner)]
    if not isinstance(value, dict):
        return []
    for wrapper in ("tool_calls", "tool_call", "function"):
        if isinstance(value.get(wrapper), dict | list):
            return _calls(value[wrapper])
    name, arguments = value.get("name"), value.get("arguments", value.get("parameters"))
    if isinstance(arguments, str):
        arguments = next(iter(_whole(arguments)), None)
    is_call = isinstance(name, str) and isinstance(arguments, dict) and "description" not in value
    return [{"name": name, "arguments": arguments}] if is_call else []


def check_tool_calls(answer: str, prompt: str, reply: str) -> CheckResult:
    expected, calls = json.loads(answer), _calls(_values_in(reply))
    if not calls:
        return CheckResult(0.0, "holds no valid tool call")
    right = all(any(same(call, other) for other in expected) for call in calls) and all(
        any(same(call, other) for other in calls) for call in expected
    )
    return compared(right, json.dumps(calls, ensure_ascii=False), answer)
