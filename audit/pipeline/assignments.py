"""Reading KEY=VALUE, for --chat-template-args and --set."""

import json
import re
from typing import Any

from audit.errors import AuditError

_PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}
_MOST_BRACKETS = 200  # pydantic follows no deeper nesting.


def with_template_args(values: dict[str, Any]) -> dict[str, Any]:
    """`values` with typed-in arguments as a table, and the thinking switch moved to its setting."""
    given = assignments("--chat-template-args", values.get("chat_template_args"))
    if not isinstance(given, dict):
        return values
    values = values | {"chat_template_args": dict(given)}
    # The card says whether thinking was on, so that must have one source.
    for name in ("enable_thinking", "thinking"):
        if name in given and given[name] in (True, False):
            mode = "on" if values["chat_template_args"].pop(name) else "off"
            if values.setdefault("thinking", mode) != mode:
                raise AuditError(
                    f"--chat-template-args {name}={json.dumps(given[name])} contradicts "
                    f"--thinking {values['thinking']}. Give only --thinking."
                )
    return values


def assignments(flag: str, given: Any) -> Any:
    """A table for what was typed. Anything else is left for validation."""
    if not isinstance(given, str | list | tuple):
        return given
    texts = [given] if isinstance(given, str) else given
    return {key: value for text in texts for key, value in _pairs(flag, str(text)).items()}


def _pairs(flag: str, text: str) -> dict[str, Any]:
    """From KEY=VALUE, several of those with commas between, or a JSON object."""
    if isinstance(whole := _value(text), dict):
        return whole
    first = text.partition("=")[2]
    parts = [text] if _value(first) != first else re.split(r",\s*(?=\w+=)", text)
    pairs = [part.partition("=") for part in parts]
    if not all(key.strip() and separator for key, separator, _ in pairs):
        raise AuditError(f"{flag} {text[:80]} has no key. Write it as KEY=VALUE.")
    return {key.strip(): _value(value) for key, _, value in pairs}


def _value(text: str) -> Any:
    """JSON where it is that, so that 0 and false are no words; otherwise the text."""
    if re.match(rf"[\s\[{{]{{{_MOST_BRACKETS}}}", text):
        raise AuditError(
            "A value of --chat-template-args or --set is nested too deeply. Flatten it."
        )
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return _PYTHON_CONSTANTS.get(text, text)
