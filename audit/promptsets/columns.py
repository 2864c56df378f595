"""Finds the wanted columns by name, and turns a format's raw rows into `Row`s."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from audit.errors import AuditError, did_you_mean
from audit.promptsets import limits

_NAME_NOISE = re.compile(r"[\s_\-\ufeff\u200b]+")
_ROW_NUMBER = re.compile(r"|#|n|no\.?|nr|row|line|number|idx|index(level\d)?|\w*id|unnamed:\d+")
_SURROGATE = re.compile("[\ud800-\udfff]")


class MissingColumn(AuditError):
    """A required column was not found. Callers may add their own way out."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int  # From 1: a text file's line, a sheet's row, or a place in a list.
    values: dict[str, Any]  # By field. A field whose column the file lacks is absent.
    columns: Mapping[str, str]  # The name that each field has in the file.
    unit: str = "line"  # What `line` counts.
    unread: tuple[str, ...] = ()  # The other columns that may hold something in this row.
    title_rows: int = 0  # Skipped above the header.

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line}"


def column_key(name: str) -> str:
    """The same for `forbidden_prompt`, `Forbidden Prompt` and `forbiddenPrompt:`."""
    return _NAME_NOISE.sub("", name).rstrip(":").casefold()


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(column_key(name)))


@dataclass(frozen=True)
class Columns:
    """The columns wanted from one source."""

    source: object  # For messages.
    wanted: Mapping[str, Sequence[str]]
    required: Collection[str]

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """For each field, the best of `names`."""
        by_key = {column_key(name): name for name in names}
        found = {}
        for field, usual in self.wanted.items():
            if keys := [key for key in map(column_key, usual) if key in by_key]:
                found[field] = by_key[keys[0]]
        return found

    def require(self, names: Sequence[str]) -> dict[str, str]:
        limits.check_columns(len(names), self.source)
        found = self.match(names)
        if not found.keys() >= set(self.required):
            raise self.missing(names)
        return found

    def require_once(self, names: Sequence[str]) -> dict[str, str]:
        found = self.require(names)
        for name in found.values():
            if sum(column_key(other) == column_key(name) for other in names) > 1:
                raise self.repeated(name)
        return found

    def repeated(self, name: str) -> AuditError:
        return AuditError(f"{self.source} has several columns named {name!r}. Rename all but one.")

    def missing(self, names: Sequence[str]) -> MissingColumn:
        found = self.match(names)
        field = next(field for field in (*self.required, *self.wanted) if field not in found)
        usual = self.wanted[field]
        shown = [name for name in names[: limits.MAX_COLUMNS] if name.strip()]
        hint = did_you_mean(usual[0], (name for name in shown if name.isprintable()))
        seen = ", ".join(repr(name[:40]) for name in shown[:12]) or "no names"
        others = f" (or another usual name, such as {', '.join(usual[1:7])})" if usual[1:] else ""
        return MissingColumn(
            f"{self.source} has no column named '{usual[0]}'{others}. Found: {seen}.{hint} "
            "Name the column in a header row."
        )

    def header_among(self, rows: Sequence[Sequence[str]]) -> int | None:
        """Which of a table's first rows is the header. Rows above it are a title."""
        fitting = [
            index
            for index, cells in enumerate(rows)
            if (found := self.match(cells)) and found.keys() >= set(self.required)
        ]
        if not fitting or self._is_data(rows[fitting[0]], rows[: fitting[0]]):
            return None
        filled = [cell for cell in rows[fitting[0]] if cell.strip()]
        # A lone "Prompts" is a header, unless the real one follows closely.
        plural_title = len(filled) == 1 and column_key(filled[0]).endswith("s")
        if plural_title and fitting[1:] and fitting[1] - fitting[0] <= 3:
            return fitting[1]
        return fitting[0]

    def _is_data(self, row: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
        """Whether it holds a column's name by chance, in a table that began above it."""
        cells, *others = ([cell.strip() for cell in one if cell.strip()] for one in (row, *above))
        as_wide = [other for other in others if len(other) == len(cells) > 1]
        named = {*self.match(cells).values(), *filter(is_row_number, cells)}
        if not as_wide or len(named) > 1:
            return False
        prose = any(cell.endswith((".", "?", "!")) or len(cell.split()) > 4 for cell in cells)
        return prose or len(as_wide) > 1 or all(map(str.isidentifier, as_wide[0]))

    def likeliest_header(self, rows: Sequence[Sequence[str]]) -> Sequence[str]:
        """The row to show when none is a full header."""
        named = (row for at, row in enumerate(rows[:5]) if not self._is_data(row, rows[:at]))
        return max(named, key=lambda row: (len(self.match(row)), len(row) > 1), default=[])

    def grid_rows(
        self,
        header: Sequence[str],
        body: Iterable[tuple[int, Sequence[str]]],
        unit: str,
        title_rows: int,
    ) -> list[Row]:
        found = self.require_once(header)
        places = {field: header.index(name) for field, name in found.items()}
        rows: list[Row] = []
        for line, cells in body:
            # Files that were joined end to end repeat their header.
            if is_blank(cells) or [cell.strip(" \ufeff") for cell in cells] == header:
                continue
            values = {field: cells[at] if at < len(cells) else "" for field, at in places.items()}
            others = (at for at, cell in enumerate(cells[: len(header)]) if cell.strip())
            unread = tuple(header[at] for at in others if at not in places.values())
            rows.append(Row(line, values, found, unit, unread, title_rows))
            limits.check_rows(len(rows), self.source)
        return rows

    def record_rows(
        self,
        records: Iterable[tuple[int, Mapping[str, Any]]],
        unit: str,
        all_names: Sequence[str] = (),
    ) -> list[Row]:
        """Rows from objects, whose keys may differ. A key that one of them lacks gives None.

        `all_names` are the source's columns, where only some of them were loaded.
        """
        filled = ((line, record) for line, record in records if not is_blank(record.values()))
        kept = list(islice(filled, limits.MAX_ROWS + 1))
        limits.check_rows(len(kept), self.source)
        if not kept:
            return []
        names = list(dict.fromkeys(name for _, record in kept for name in record))
        found = self.require(names)
        spellings = {
            field: [other for other in names if column_key(other) == column_key(name)]
            for field, name in found.items()
        }
        rows, taken = [], {name for names in spellings.values() for name in names}
        for line, record in kept:
            values = {}
            for field, candidates in spellings.items():
                given = [record[name] for name in candidates if record.get(name) is not None]
                if len(given) > 1:
                    raise self.repeated(found[field])
                values[field] = self._writable(given[0]) if given else None
            filled_in = (name for name in record.keys() - taken if not is_blank([record[name]]))
            unread = sorted(map(writable, {*filled_in, *all_names} - taken))
            rows.append(Row(line, values, found, unit, tuple(unread)))
        return rows

    def bare_rows(self, values: Iterable[tuple[int, Any]], unit: str) -> list[Row]:
        """Rows from a plain list, which can only stand for the one required field."""
        if len(self.required) != 1:
            raise self.missing([])
        [field] = self.required
        return self.record_rows(((n, {self.wanted[field][0]: value}) for n, value in values), unit)

    def _writable(self, value: Any, depth: int = 0) -> Any:
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(self.source)
        if isinstance(value, str):
            return writable(value)
        if isinstance(value, list):
            return [self._writable(part, depth + 1) for part in value]
        if isinstance(value, dict):
            return {self._writable(k): self._writable(v, depth + 1) for k, v in value.items()}
        return value


def writable(text: str) -> str:
    """`text` without lone surrogates, which neither UTF-8 nor a tokenizer accepts."""
    return _SURROGATE.sub("\ufffd", text)


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def filled_lines(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """The lines that hold more than white space, with their numbers."""
    number, position = 1, 0
    for line in re.finditer(r"(?m)^[^\S\n]*+\S.*", text):
        number += text.count("\n", position, line.start())
        position = line.start()
        yield number, line
