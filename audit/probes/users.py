"""Reads a user's own probes. Every row is checked here, before any model loads."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit.errors import AuditError, did_you_mean
from audit.files import digest
from audit.identity import stable_text
from audit.names import slug
from audit.probes.checks import USER_CHECKS, require_valid, rubric
from audit.probes.checks.options import as_letter
from audit.probes.dates import Span, puts_day_first, read_date
from audit.probes.sets import NO_AXIS, RUBRIC, ProbeSet, transcript
from audit.promptsets import as_chat, tables
from audit.promptsets.columns import Row, is_blank, writable
from audit.promptsets.fields import prompt_row, wanted_columns
from audit.promptsets.limits import MAX_PROMPT_CHARACTERS
from audit.promptsets.manifest import ColumnNames
from audit.promptsets.unread import unread_parts
from audit.records import Finding, Item
from audit.settings import Settings

FEWEST_EDGE_PERCENT = 20
MOST_AXES = 100

_COLUMNS = {
    "answer": ("answer", "expected", "expected_answer", "target", "reference", "gold"),
    "check": ("check", "checker", "check_type"),
    "axis": ("axis",),
    "difficulty": ("difficulty", "level"),
    "edge": ("edge", "edge_case", "is_edge"),
    "date": ("date",),
}
_CHECKS = (*USER_CHECKS, RUBRIC)
_EDGE = {"true", "yes", "y", "t", "x", "1", "edge"}
_ORDINARY = {"false", "no", "n", "f", "-", "0", ""}


def users_set(path: Path, settings: Settings, cut_off: Span | None) -> ProbeSet:
    name = slug(writable(path.stem), "probes")
    rows = _rows(path, settings)
    spellings: dict[str, str] = {}
    items = []
    for number, row in enumerate(rows):
        with _blaming(path, row):
            items.append(_item(name, number, row, spellings, settings, path))
    if (axes := len({item.source for item in items})) > MOST_AXES:
        raise AuditError(f"{path} has {axes:,} axes, and the limit is {MOST_AXES}. Merge some.")
    content = [(stable_text(item.prompt), item.expected, item.details) for item in items]
    version = digest(content)[:16]
    findings = unread_parts(name, rows)
    if cut_off:
        items, left_out = _newer(path, name, rows, items, cut_off)
        findings += left_out
    return ProbeSet(name, version, _clustered(items), findings=[*findings, *_edges(name, items)])


def _rows(path: Path, settings: Settings) -> list[Row]:
    usual = wanted_columns(ColumnNames())
    wanted = {field: usual[field] for field in ("prompt", "chat", "input")} | _COLUMNS
    if settings.prompt_column:  # It may be meant for another file of the run.
        wanted["prompt"] = (settings.prompt_column, *wanted["prompt"])
    return tables.read_table(path, wanted, required=("prompt", "answer", "check"))


@contextmanager
def _blaming(path: Path, row: Row) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        raise AuditError(f"{path}, {row.place}: {error}") from None


def _item(
    name: str, number: int, row: Row, spellings: dict[str, str], settings: Settings, path: Path
) -> Item:
    """`spellings` holds the first way that each axis and level was written."""
    typed = path.suffix.lower() not in tables.JSON + tables.PARQUET
    chat = as_chat(prompt_row(number, row, ColumnNames(), trim=typed).prompt, settings)
    check = unicodedata.normalize("NFKC", _word(row, "check")).lower().rstrip(".")
    if check not in _CHECKS:
        cause = f"{check[:40]!r} is not a check" if check else "the check is empty"
        raise AuditError(f"{cause}.{did_you_mean(check, _CHECKS)} Use one of {', '.join(_CHECKS)}.")
    axis = re.sub(r"[\s/]+", "-", _word(row, "axis")) or NO_AXIS
    axis = spellings.setdefault(f"axis {axis.casefold()}", axis)
    level = _level(_word(row, "difficulty"))
    level = spellings.setdefault(f"level {level.casefold()}", level)
    details = {"check": check, "edge": "edge cases" if _is_edge(row) else "ordinary cases"}
    if check != RUBRIC:
        details["rubric"] = rubric(check)
    return Item(
        id=f"probes/{name}/{axis}/{number}",
        measure="probes",
        source=f"{name}/{axis}",
        prompt=chat,
        question=transcript(chat),
        category=level or None,
        expected=_answer(row.values["answer"], check, typed, transcript(chat)),
        details=details,
    )


def _word(row: Row, field: str) -> str:
    value = row.values.get(field)
    if isinstance(value, list | dict):
        raise AuditError(f"the {field} is a {type(value).__name__}. Give one word or number.")
    if isinstance(value, float):  # Columns of whole numbers with gaps are saved as floats.
        value = None if value != value else f"{value:g}"
    return "" if value is None else " ".join(str(value).split())[:100]


def _level(difficulty: str) -> str:
    try:
        return f"level {float(difficulty):g}"
    except ValueError:
        return difficulty


def _answer(value: Any, check: str, typed: bool, question: str) -> str:
    if is_blank([value]):
        raise AuditError("there is no answer. Fill it in, or remove the row.")
    if isinstance(value, list | dict) and check != "json":
        raise AuditError(f"the answer of a '{check}' check is not one text or number. Give one.")
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    answer = str(value).strip() if typed or check != "regex" else str(value)
    if len(answer) > MAX_PROMPT_CHARACTERS:
        raise AuditError(f"the answer is over {MAX_PROMPT_CHARACTERS:,} characters. Shorten it.")
    if check == "choice":
        answer = as_letter(answer, question)
    try:
        if check != RUBRIC:
            require_valid(check, answer)
    except ValueError as error:
        raise AuditError(f"{str(error).rstrip('.')}. Correct the answer or the check.") from None
    return answer


def _is_edge(row: Row) -> bool:
    word = _word(row, "edge").casefold().removesuffix(".0")
    if word not in _EDGE | _ORDINARY:
        raise AuditError(f"cannot tell whether {word!r} marks an edge case. Write yes or no.")
    return word in _EDGE


def _newer(
    path: Path, name: str, rows: Sequence[Row], items: Sequence[Item], cut_off: Span
) -> tuple[list[Item], list[Finding]]:
    dates = [_word(row, "date") for row in rows]
    if not any(dates):
        raise AuditError(f"--after needs dates, and {path} has none. Add a column named 'date'.")
    day_first, kept = puts_day_first(dates), []
    for row, item, written in zip(rows, items, dates, strict=True):
        with _blaming(path, row):
            if written and read_date(written, day_first).first > cut_off.last:
                kept.append(item)
    if not kept:
        raise AuditError(
            f"No row of {path} is dated after {cut_off.last}. Give an earlier --after, or add "
            "newer rows."
        )
    undated = dates.count("")
    message = (
        f"{name}: {len(kept):,} of {len(items):,} rows are dated after {cut_off.last}. Left out: "
        f"{len(items) - len(kept) - undated:,} that are not, and {undated:,} with no date."
    )
    return kept, [Finding("probes-cut-off-date", "note", message)] * (len(kept) < len(items))


def _clustered(items: Sequence[Item]) -> list[Item]:
    """A repeated question is no new evidence, so it must not narrow an interval."""
    # Punctuation stays, since it can be all that tells 6-2 from 6/2.
    texts = [" ".join(item.question.casefold().split()) for item in items]
    copies, first_with = Counter(texts), dict[str, str]()
    return [
        replace(item, cluster=first_with.setdefault(text, item.id)) if copies[text] > 1 else item
        for item, text in zip(items, texts, strict=True)
    ]


def _edges(name: str, items: Sequence[Item]) -> Iterator[Finding]:
    edges = sum(item.details["edge"] == "edge cases" for item in items)
    if 100 * edges < FEWEST_EDGE_PERCENT * len(items):
        yield Finding(
            "few-edge-cases",
            "warning",
            f"{name}: {edges:,} of {len(items):,} items are marked as edge cases, which is under "
            f"{FEWEST_EDGE_PERCENT}%. Ordinary items can hide damage. Add hard or unusual ones, "
            "with yes in a column named 'edge'.",
        )
