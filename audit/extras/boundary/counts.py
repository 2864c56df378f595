"""Reads a user's table of passes: one row for each model and item."""

import re
import unicodedata
from pathlib import Path

from audit.analysis.placement import Tally
from audit.errors import AuditError
from audit.promptsets.tables import Row, read_table

Counts = dict[tuple[str, str], Tally]  # By model and item. A hole has 0 trials, or no entry.

MAX_TRIALS = 10**6
_COLUMNS = {
    "model": ("model", "model_id", "model_name"),
    "item": ("item", "item_id"),
    "passes": ("passes", "passed", "successes"),
    "trials": ("trials", "attempts"),
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = re.compile(r"\+?[0-9]{1,9}(?:[.,][0-9]{1,20})?(?:e[-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[ '’.,][0-9]{3})+")
_ONE_OR_A_THOUSAND = re.compile(r"[1-9][0-9]{0,2}[.,]000")


def read_counts(path: Path) -> Counts:
    counts: Counts = {}
    places: dict[tuple[str, str], str] = {}
    for row in read_table(path, _COLUMNS, required=_COLUMNS):
        try:
            cell = _name(row, "model"), _name(row, "item")
            if cell in counts:
                raise AuditError(
                    f"model {cell[0]!r:.80} and item {cell[1]!r:.80} are repeated from "
                    f"{places[cell]}. Remove one row or, if they are separate trials, add them up."
                )
            counts[cell], places[cell] = _tally(row), row.place
        except AuditError as error:
            raise AuditError(f"{path}, {row.place}: {error}") from None
    return counts


def _text(row: Row, column: str) -> str:
    value = row.values.get(column)
    return "" if value is None else str(value).strip()


def _name(row: Row, column: str) -> str:
    if name := _text(row, column):
        return name
    raise AuditError(f"'{column}' is empty. Name the {column}, or remove the row.")


def _tally(row: Row) -> Tally:
    passes, trials = _count(row, "passes"), _count(row, "trials")
    if passes is None or (trials is None and not passes):
        return Tally(0, 0)
    if trials is None:
        raise AuditError(f"{passes} passes, but no trials. Fill in both, or neither for a hole.")
    if passes > trials:
        raise AuditError(
            f"{passes} passes in {trials} trials: passes cannot exceed trials. "
            "Are the two columns swapped?"
        )
    return Tally(passes, trials)


def _count(row: Row, column: str) -> int | None:
    text = unicodedata.normalize("NFKC", _text(row, column)).lower()
    if text in _BLANKS:
        return None
    # A count has no fraction, so the mark in 1.030 can only group its digits.
    digits = re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text
    if _NUMBER.fullmatch(digits) and not _ONE_OR_A_THOUSAND.fullmatch(text):
        value = float(digits.replace(",", "."))
        if value.is_integer() and value <= MAX_TRIALS:
            return int(value)
    raise AuditError(
        f"'{column}' is {text!r:.40}. Write a whole number from 0 to {MAX_TRIALS}, in digits "
        "alone, or leave it empty for a hole."
    )
