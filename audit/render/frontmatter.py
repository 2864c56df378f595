"""Edits a card's YAML by splicing lines, since writing it anew would lose comments and layout.

Each splice is read back and compared with what it was meant to give.
"""

import sys
from contextlib import suppress
from typing import Any

import yaml

from audit.errors import AuditError
from audit.render.metadata import is_our_entry, others_part

MAX_CHARACTERS = 1 << 18
MAX_DEPTH = 30
MAX_ALIASES = 30  # Each can double the size of what is read.
INDEX = "model-index"


def load(text: str) -> dict[str, Any]:
    if len(text) > MAX_CHARACTERS:
        raise AuditError(f"its metadata is over {MAX_CHARACTERS:,} characters. Shorten it.")
    try:
        _require_small(text)
        fields = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        cause = getattr(error, "problem", error)
        raise AuditError(f"its metadata is not valid YAML{where}: {cause}. Correct it.") from None
    if not isinstance(fields, dict | None):
        raise AuditError("the block between its first two '---' lines has no keys. Correct it.")
    index = (fields or {}).get(INDEX) or []
    if not isinstance(index, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("results"), list) for entry in index
    ):
        raise AuditError(f"its {INDEX} is not a list of names with results. Correct or remove it.")
    return fields or {}


def _require_small(text: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise AuditError(
                f"its metadata has over {MAX_DEPTH} levels or {MAX_ALIASES} aliases. Flatten it."
            )


def with_key(text: str, key: str, value: Any, newline: str) -> str:
    """Replaces one top-level key, or adds it at the end. None removes it."""
    expected = {k: v for k, v in (load(text) | {key: value}).items() if k != key or v is not None}
    if expected == load(text):
        return text
    root = yaml.compose(text)
    lines = "" if value is None else _dumped({key: value}, root.start_mark.column if root else 0)
    start = end = len(text)
    for name, node in root.value if root else ():
        if name.value == key:
            start, end = _line_start(text, name), _line_end(text, node)
    edited = text[:start] + lines.replace("\n", newline) + text[end:]
    if not _reads_as(edited, expected):
        raise AuditError(
            f"'{key}' cannot be set without rewriting the rest of its metadata. "
            "Give each top-level key its own line, with no alias into this one."
        )
    return edited


def with_results(text: str, ours: dict[str, Any] | None, parents: set[str], newline: str) -> str:
    """Swaps our earlier `model-index` results for those of `ours`, and keeps everyone else's."""
    fields = load(text)
    index = [
        entry | {"results": _others(entry["results"])}
        for entry in fields.get(INDEX) or []
        if not is_our_entry(entry)
    ]
    # Under the parent's name, this model's scores would read as the parent's.
    home = next((i for i, e in enumerate(index) if str(e.get("name")).lower() not in parents), None)
    if ours and home is None:
        index.append(ours)
    elif ours and home is not None:
        index[home] = index[home] | {"results": index[home]["results"] + ours["results"]}
    if index == (fields.get(INDEX) or []):
        return text
    # Flow style and aliases defeat a splice. Then this one key is written anew.
    with suppress(LookupError, TypeError, yaml.YAMLError):
        edited = _without_ours(text, fields.get(INDEX) or [])
        if ours:
            edited = _appended(edited, ours, home, newline)
        if _reads_as(edited, fields | {INDEX: index}):
            return edited
    return with_key(text, INDEX, index or None, newline)


def _others(results: list[Any]) -> list[Any]:
    return [part for one in results if (part := others_part(one)) is not None or one is None]


def _without_ours(text: str, index: list[dict[str, Any]]) -> str:
    doomed = []
    for entry, node in zip(index, _child(yaml.compose(text), INDEX).value, strict=False):
        results = zip(entry["results"], _child(node, "results").value, strict=True)
        ours = [found for result, found in results if not _others([result])]
        doomed += [node] if is_our_entry(entry) else ours
    for node in reversed(doomed):
        text = text[: _line_start(text, node)] + text[_line_end(text, node) :]
    return text


def _appended(text: str, ours: dict[str, Any], home: int | None, newline: str) -> str:
    sequence, items = _child(yaml.compose(text), INDEX), [ours]
    if home is not None:
        sequence, items = _child(sequence.value[home], "results"), ours["results"]
    last = sequence.value[-1]
    dash = text.find("-", _line_start(text, last)) - _line_start(text, last)
    end = _line_end(text, last)
    return text[:end] + _dumped(items, dash).replace("\n", newline) + text[end:]


def _child(mapping: yaml.Node | None, key: str) -> yaml.Node:
    return {name.value: node for name, node in (mapping.value if mapping else ())}[key]


def _line_start(text: str, node: yaml.Node) -> int:
    return text.rfind("\n", 0, node.start_mark.index) + 1


def _line_end(text: str, node: yaml.Node) -> int:
    # A block's own end mark lies past the comments that follow it, so go by its last value.
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return text.find("\n", node.end_mark.index - 1) + 1


def _dumped(value: Any, indent: int) -> str:
    lines = yaml.safe_dump(value, sort_keys=False, width=sys.maxsize).splitlines()
    return "".join(" " * indent + line + "\n" for line in lines)


def _reads_as(text: str, expected: dict[str, Any]) -> bool:
    try:
        return load(text) == expected
    except AuditError:
        return False
