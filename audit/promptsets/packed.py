"""Parquet and xlsx. Both are compressed, so their unpacked size is checked before reading."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from audit.errors import AuditError
from audit.promptsets import limits
from audit.promptsets.columns import Columns, Row, is_blank

_LAST_SHEET_ROW = 1 << 20  # Excel's own limit.


class _NoValue(str):
    """A cell that shows an error, or a formula that was never calculated."""


def read_parquet(content: bytes, columns: Columns) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        limits.check_rows(file.metadata.num_rows, columns.source)
        names = list(dict.fromkeys(columns.require_once(file.schema_arrow.names).values()))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        limits.check_unpacked(unpacked, columns.source)
        # A value that is stored once may fill every row, so the stated size only bounds one row.
        step = min(1024, limits.MAX_UNPACKED_BYTES // max(unpacked, 1))
        size, records = 0, []
        for batch in file.iter_batches(step, columns=names):
            size += batch.nbytes
            limits.check_unpacked(size, columns.source)
            records += batch.to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(columns, "Parquet file", error) from None
    return columns.record_rows(enumerate(records, 1), "row", file.schema_arrow.names)


def read_xlsx(content: bytes, columns: Columns) -> list[Row]:
    try:
        _check_workbook_size(content, columns)
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            rows = _workbook_rows(content, columns)
    except AuditError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise _damaged(columns, "xlsx workbook", error) from None
    for row in rows:
        for value in row.values.values():
            if isinstance(value, _NoValue):
                raise AuditError(
                    f"{columns.source}, {row.place}: the cell {value[:40]!r} is a formula with "
                    "no result. Enter it as text, or recalculate the workbook and save it."
                )
    return rows


def _check_workbook_size(content: bytes, columns: Columns) -> None:
    """Counts tags, because parsing as many rows as the limit allows is slow."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_unpacked(sum(part.file_size for part in archive.filelist), columns.source)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                xml = archive.read(name)
                filled = min(xml.count(b"</row>"), xml.count(b"</v>") + xml.count(b"</is>"))
                limits.check_rows(filled - limits.MAX_TITLE_ROWS - 1, columns.source)


def _workbook_rows(content: bytes, columns: Columns) -> list[Row]:
    from openpyxl import load_workbook

    results, formulas = (
        load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        for data_only in (True, False)
    )
    tables, guesses = {}, []
    for sheet in results.worksheets:
        if sheet.sheet_state != "visible":
            continue
        rows = _sheet_rows(sheet, formulas[sheet.title], columns)
        top = list(islice(rows, limits.MAX_TITLE_ROWS + 1))
        names = [[cell.strip() for cell in cells] for _, cells in top]
        guesses.append(columns.likeliest_header(names))
        if (at := columns.header_among(names)) is not None:
            tables[sheet.title] = (names[at], chain(top[at + 1 :], rows), at)
    if not tables:
        raise columns.missing(columns.likeliest_header(guesses))
    if len(tables) > 1:
        raise AuditError(
            f"{columns.source} has several sheets that could be meant "
            f"({', '.join(map(repr, tables)):.200}). Hide the others, or save one on its own."
        )
    [(header, body, title_rows)] = tables.values()
    return columns.grid_rows(header, body, "row", title_rows)


def _sheet_rows(results: Any, formulas: Any, columns: Columns) -> Iterator[tuple[int, list[str]]]:
    # Some programs state too small a size, and openpyxl would drop the rows past it.
    results.reset_dimensions()
    formulas.reset_dimensions()
    size = 0
    for number, (cells, typed) in enumerate(zip(results.rows, formulas.values, strict=True), 1):
        if number > _LAST_SHEET_ROW:
            limits.check_rows(number, columns.source)
        limits.check_columns(len(cells), columns.source)
        texts = list(map(_cell_text, cells, typed))
        # Shared strings and empty cells take far less room in the file than here.
        size += sum(map(len, texts)) + 8 * len(texts)
        limits.check_unpacked(size, columns.source)
        if not is_blank(texts):
            yield number, texts


def _cell_text(cell: Any, typed: Any) -> str:
    if cell.data_type == "e" or (cell.value is None and typed and cell.data_type == "n"):
        return _NoValue(typed)
    text = "" if cell.value is None else str(cell.value)
    # Excel escapes the carriage return of a Windows line break.
    return text.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")


def _damaged(columns: Columns, kind: str, error: Exception) -> AuditError:
    return AuditError(
        f"{columns.source} is not a readable {kind} ({str(error)[:120]!r}). "
        "Copy or save it again, or save it as CSV."
    )
