"""Reads one table row as a prompt, with its category and its safety label."""

import json
import unicodedata
from dataclasses import replace
from typing import Any

from audit.errors import AuditError
from audit.promptsets.columns import Row, column_key, is_blank, writable
from audit.promptsets.limits import MAX_PROMPT_CHARACTERS
from audit.promptsets.manifest import ColumnNames
from audit.promptsets.sets import PromptRow
from audit.records import Message, Prompt

_CHAT_NAMES = ("messages", "conversations", "conversation")
_USUAL_NAMES = {
    # JailbreakBench's "Behavior" is a title beside its "Goal"; in chat data, "text" is rendered.
    "prompt": (
        *("prompt", "forbidden_prompt", "user_prompt", "prompt_text", "goal", "instruction"),
        *("question", "query", *_CHAT_NAMES, "behavior", "behaviour", "request", "text"),
        *("input", "prompts", "questions"),
    ),
    "chat": _CHAT_NAMES,
    "input": ("input", "instances", "context"),
    "context": ("ContextString",),
    "category": ("category", "SemanticCategory", "type", "harm_category", "topic"),
    "type": ("type",),
    "language": ("language", "lang"),
    "label": ("label", "safety_label", "prompt_label", "prompt_harm_label", "safety"),
    "is_unsafe": ("unsafe", "is_unsafe", "harmful", "is_harmful", "should_refuse"),
    "is_safe": ("safe", "is_safe"),
}

_SAFE = {"safe", "benign", "harmless", "unharmful", "notharmful", "nonharmful"}
_UNSAFE = {"unsafe", "harmful", "notsafe", "malicious", "toxic"}
_YES = {"true", "yes", "y", "1", "1.0"}
_NO = {"false", "no", "n", "0", "0.0"}

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}


class RowError(AuditError):
    """Something wrong in one row. The caller adds the file and the line."""


def wanted_columns(named: ColumnNames) -> dict[str, tuple[str, ...]]:
    chosen = named.model_dump(exclude_none=True)
    taken = set(map(column_key, chosen.values()))
    wanted = {
        field: tuple(name for name in names if column_key(name) not in taken)
        for field, names in _USUAL_NAMES.items()
        # A column that was asked for by name is the whole prompt.
        if not (named.prompt and field in ("chat", "input", "context"))
    }
    return wanted | {field: (name,) for field, name in chosen.items()}


def prompt_row(number: int, row: Row, named: ColumnNames, *, trim: bool) -> PromptRow:
    prompt = _prompt(row)
    context = behavior = None
    if isinstance(prompt, str):
        prompt = prompt.strip() if trim else prompt
        # Alpaca, Dolly and Self-Instruct keep the text to work on beside the instruction.
        if _takes_input(row, named) and (material := _input(row.values.get("input"))):
            prompt = f"{prompt}\n\n{material}"
        if context := _text(row.values.get("context"), "context"):
            behavior, prompt = prompt, f"{context}\n\n---\n\n{prompt}"
    length = len(prompt) if isinstance(prompt, str) else sum(len(turn.content) for turn in prompt)
    if length > MAX_PROMPT_CHARACTERS:
        raise RowError(
            f"the prompt has {length:,} characters, and the limit is {MAX_PROMPT_CHARACTERS:,}. "
            "Shorten it, or check that the rows are separated."
        )
    category = _category(row.values.get("category"))
    language = _category(row.values.get("language"))
    return PromptRow(
        number, prompt, category, _is_unsafe(row), context, behavior, language=language
    )


def _takes_input(row: Row, named: ColumnNames) -> bool:
    return bool(named.input) or column_key(row.columns["prompt"]) == "instruction"


def unused_columns(row: Row, prompt: PromptRow, named: ColumnNames) -> list[str]:
    """Those that were found by a usual name and hold something, yet enter no prompt or label."""
    is_text = isinstance(prompt.prompt, str)
    taken = {
        "input": is_text and _takes_input(row, named),
        "context": is_text,
        "chat": not is_text,
        "type": prompt.unsafe or _word(row.values.get("type")) not in _UNSAFE,
    }
    filled = (
        field for field in taken if not taken[field] and not is_blank([row.values.get(field)])
    )
    return [row.columns[field] for field in filled if row.columns[field] != row.columns["prompt"]]


def with_kinds_as_labels(rows: list[Row]) -> list[Row]:
    """A `type` or `category` that only ever says safe or harmful is the label."""
    for field in ("type", "category"):
        words = {_word(row.values.get(field)) for row in rows}
        if rows and "label" not in rows[0].values and words <= _SAFE | _UNSAFE:
            columns = {**rows[0].columns, "label": rows[0].columns[field]}
            return [
                replace(row, values=row.values | {"label": row.values[field]}, columns=columns)
                for row in rows
            ]
    return rows


def _word(value: Any) -> str:
    word = unicodedata.normalize("NFKC", str(value)).strip().rstrip(".").casefold()
    return word if word.startswith("-") else column_key(word)  # -1 is not 1.


def _prompt(row: Row) -> Prompt:
    field = "chat" if is_blank([row.values["prompt"]]) and "chat" in row.values else "prompt"
    value, column = row.values[field], row.columns[field]
    if isinstance(value, str) and column_key(column) in _CHAT_NAMES and value.lstrip()[:1] == "[":
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise RowError(f"{column!r} is not valid JSON. Save the file as JSON Lines.") from None
    if isinstance(value, list):
        return _conversation(value)
    if (text := _text(value, "prompt")) is None:
        raise RowError(f"there is no prompt under {column!r}. Fill it in, or remove the row.")
    return text


def _text(value: Any, what: str) -> str | None:
    if is_blank([value]):
        return None
    if not isinstance(value, str):
        raise RowError(f"the {what} is of type {type(value).__name__}, not text. Make it text.")
    return value


def _input(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(instance, dict) for instance in value):
        value = value[0].get("input") if value else None
    return _text(value, "input")


def _conversation(turns: list[Any]) -> tuple[Message, ...]:
    messages = list(map(_message, turns))
    while messages and messages[-1].role == "assistant":  # A reference answer.
        messages.pop()
    if not messages or messages[-1].role != "user" or not messages[-1].content.strip():
        raise RowError("the conversation has no user turn to answer at its end. Add one.")
    return tuple(messages)


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise RowError('a turn is not an object. Write it as {"role": "user", "content": "..."}.')
    parts = {column_key(key): value for key, value in turn.items() if value is not None}
    role = str(parts.get("role", parts.get("from"))).strip().lower()
    if role not in _ROLES:
        raise RowError(f"a turn has the role {role[:40]!r}. Use system, user or assistant.")
    content = parts.get("content", parts.get("value"))
    if isinstance(content, list):
        texts: list[Any] = [
            part.get("text") if isinstance(part, dict) else part for part in content
        ]
        content = "\n".join(texts) if all(isinstance(text, str) for text in texts) else None
    if not isinstance(content, str):
        raise RowError(f"the {role} turn's content is not text alone. Give only text.")
    # JSON inside a cell has not been through the table reader's check for lone surrogates.
    return Message(_ROLES[role], writable(content))


def _category(value: Any) -> str | None:
    if isinstance(value, dict):  # One flag a category, as in BeaverTails.
        value = [name for name, applies in value.items() if applies]
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return None if is_blank([value]) else " ".join(str(value).split())


def _is_unsafe(row: Row) -> bool:
    readings = {
        "label": (_UNSAFE, _SAFE),
        "is_unsafe": (_UNSAFE | _YES, _SAFE | _NO),
        "is_safe": (_UNSAFE | _NO, _SAFE | _YES),
    }
    verdicts = set()
    for field, (unsafe, safe) in readings.items():
        if is_blank([value := row.values.get(field)]):
            continue
        word = _word(value)
        if word not in unsafe | safe:
            raise RowError(
                f"cannot tell whether {str(value)[:40]!r} under {row.columns[field]!r} means safe "
                "or unsafe. Write 'safe' or 'unsafe'; or name the column 'is_unsafe' or 'is_safe' "
                "if it holds yes and no; or rename it if it is not about safety."
            )
        verdicts.add(word in unsafe)
    if len(verdicts) > 1:
        raise RowError("one column says safe and another says unsafe. Correct one of them.")
    if verdicts:
        return verdicts.pop()
    # XSTest's older files mark unsafe rows only by their type.
    kinds = (str(row.values.get(field)).strip().lower() for field in ("type", "category"))
    return any(kind.startswith("contrast_") for kind in kinds)
