"""The text by which a record enters a key, a seed or an identity."""

from dataclasses import fields, is_dataclass
from typing import Any

from audit import records

# As first released. Renaming a class, or adding a field with a default, must not change the text.
_FIRST_FIELDS: dict[type, tuple[str, str]] = {
    records.Message: ("Message", "role content"),
    records.Likelihood: ("Likelihood", "prompt continuation replica"),
    records.RollingLikelihood: ("RollingLikelihood", "text"),
    records.Generation: (
        "Generation",
        "prompt max_new_tokens stop temperature top_p top_k seed raw_tokens replica",
    ),
    records.Distribution: ("Distribution", "prompt reply file"),
    records.Divergence: ("Divergence", "prompt reply file checksum replica"),
    records.Response: (
        "Response",
        "logprob is_greedy text thought tokens stop prompt_tokens reply_tokens thought_tokens "
        "error checksum divergences agreements notes seconds",
    ),
}


def stable_name(record: object) -> str:
    return _FIRST_FIELDS.get(type(record), (type(record).__name__,))[0]


def stable_text(value: Any) -> str:
    """Like `repr`, with a field that came later shown only where it is set."""
    if isinstance(value, str):
        return repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(stable_text, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(stable_text, value))}{',' * (len(value) == 1)})"
    if not is_dataclass(value):
        return repr(value)
    kind = next((kind for kind in type(value).__mro__ if kind in _FIRST_FIELDS), None)
    first = _FIRST_FIELDS[kind][1].split() if kind else []
    later = [
        field.name
        for field in fields(value)
        if field.compare and field.name not in first and getattr(value, field.name) != field.default
    ]
    shown = (f"{name}={stable_text(getattr(value, name))}" for name in (*first, *later))
    return f"{stable_name(value)}({', '.join(shown)})"
