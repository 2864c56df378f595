"""CSV, TSV and plain text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import clevercsv

from audit.errors import AuditError
from audit.promptsets import limits
from audit.promptsets.columns import Columns, Row, filled_lines, is_blank

SEPARATORS = ",;\t|"
_NAME = re.compile(f'"([^"]*+)"(?= *+(?:[{SEPARATORS}]|$))|([^{SEPARATORS} ][^{SEPARATORS}]*)')
_NO_SEPARATOR = "\ud800"  # Decoded text never holds it, so a lone column is never split.


def read_delimited(text: str, columns: Columns, *, may_be_list: bool) -> list[Row]:
    """A table under its header or, if `may_be_list` and there is none, one value a line."""
    top = list(islice(filled_lines(text), limits.MAX_TITLE_ROWS + 1))
    if not top:
        return []
    names = [_rough_names(line[0]) for _, line in top]
    at = columns.header_among(names)
    if may_be_list:
        if at is None or not _is_plainly_header(top[at][1][0], names[at], is_first=at == 0):
            return columns.bare_rows(((n, line[0]) for n, line in filled_lines(text)), "line")
        if len(names[at]) == 1 and len(columns.required) == 1:
            below = islice(filled_lines(text), 1, None)
            return columns.bare_rows(((n, line[0]) for n, line in below), "line")
    if at is None:
        raise columns.missing(columns.likeliest_header(names))
    number, header_line = top[at]
    limits.check_columns(max(map(header_line[0].count, SEPARATORS)), columns.source)
    records = _records(text[header_line.start() :], header_line[0], number, columns)
    header = [name.strip() for name in next(records)[1]]
    return columns.grid_rows(header, _aligned(records, header, columns), "line", at)


def _is_plainly_header(line: str, names: list[str], *, is_first: bool) -> bool:
    """In a list of prompts, a line can hold a column's name by chance."""
    if "\t" in line.strip():
        return not any(name.endswith((":", "?", ".")) for name in names)
    return is_first and not any(" " in name for name in names)


def _rough_names(line: str) -> list[str]:
    """The names in a line whose separator is not known yet."""
    names = islice(_NAME.finditer(line), limits.MAX_COLUMNS + 1)
    return [(name[1] or name[2] or "").strip() for name in names]


def _records(
    text: str, header_line: str, first: int, columns: Columns
) -> Iterator[tuple[int, list[str]]]:
    # Only the header is shown to the detector: commas in prose pass for separators.
    shape = re.sub(f'[^{SEPARATORS}"]+', "x", header_line)
    # Nobody types a tab inside a name, whereas "Score, mean" is common.
    dialect = clevercsv.Detector().detect(shape, delimiters="\t" if "\t" in shape else SEPARATORS)
    if dialect is None:
        raise AuditError(
            f"{columns.source}, line {first}: cannot tell what separates the names in "
            f"{header_line[:80]!r}. Use one of comma, semicolon, tab or bar."
        )
    separator = dialect.delimiter or _NO_SEPARATOR
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FILE_BYTES))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=f"{separator} " in header_line,
        strict=True,
    )
    line = first
    try:
        for cells in reader:
            if cells:
                yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise AuditError(
            f"{columns.source}, line {line}: a cell opens with a quotation mark and does not end "
            "with one. Put the whole cell in quotes and double those inside it; "
            "or, if the file was cut short, copy it again."
        ) from None


def _aligned(
    records: Iterator[tuple[int, list[str]]], header: list[str], columns: Columns
) -> Iterator[tuple[int, list[str]]]:
    """Stops at a row whose cells cannot be the header's, since its text would be misread."""
    found = columns.match(header)
    needed = max((header.index(found[field]) + 1 for field in columns.required), default=0)
    widths: dict[int, int] = {}  # The first line of each width.
    for line, cells in records:
        if is_blank(cells):
            continue
        widths.setdefault(len(cells), line)
        misfit = len(cells) < needed or not is_blank(cells[len(header) :])
        # Empty cells past the header are harmless only if every row has as many.
        if misfit or (len(widths) > 1 and max(widths) > len(header)):
            width = len(cells) if misfit else max(widths)
            raise AuditError(
                f"{columns.source}, line {line if misfit else widths[width]}: the header has "
                f"{len(header)} cells and this row has {width}. Put quotes around text that "
                "holds the separator or a line break, and remove lines that are not rows."
            )
        yield line, cells
