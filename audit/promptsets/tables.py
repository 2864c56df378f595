"""The one reader of users' tables: text, CSV, TSV, JSON, JSON Lines, Parquet and xlsx."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from audit.errors import AuditError
from audit.promptsets import limits
from audit.promptsets.columns import Columns, MissingColumn, Row
from audit.promptsets.delimited import read_delimited
from audit.promptsets.jsonfiles import read_json
from audit.promptsets.packed import read_parquet, read_xlsx

__all__ = ["MissingColumn", "Row", "read_table"]

TEXT = (".txt", ".text", "")
DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
XLSX = (".xlsx", ".xlsm")
SUFFIXES = TEXT + DELIMITED + JSON + PARQUET + XLSX

_OPENS_AS_JSON = re.compile(r'\s*+\[?\s*+\{\s*+"')
_FENCED = re.compile(r"(?s)```\w*+(\n.*\n)```")  # Pasted from a chat or a README.
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_SAMPLE = re.compile(rb"(?s).{0,4096}[\x80-\xbf]*")  # Ends between two UTF-8 characters.


def read_table(
    path: Path, wanted: Mapping[str, Sequence[str]], *, required: Collection[str]
) -> list[Row]:
    """The rows of a file that are not wholly empty. There is at least one.

    `wanted` maps each field to its usual column names, best first; case, spaces, hyphens and
    underscores in a name do not matter. Cells of text, CSV and xlsx files are always `str`, as
    written but for line breaks, which become "\\n". JSON and Parquet values keep their types,
    and are None where a row has none.
    """
    content, suffix = file_content(path, limits.MAX_FILE_BYTES), path.suffix.lower()
    columns = Columns(path, wanted, required)
    if suffix in PARQUET or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        rows = read_parquet(content, columns)
    elif suffix in XLSX or content.startswith(b"PK\x03\x04"):
        rows = read_xlsx(content, columns)
    elif suffix not in SUFFIXES:
        raise AuditError(
            f"Cannot read {path}: '{suffix}' is not a known format. "
            "Save it as .txt, .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )
    else:
        text = decoded(content, path).replace("\r\n", "\n").replace("\r", "\n")
        if fenced := _FENCED.fullmatch(text.rstrip()):
            text = fenced[1]
        if suffix in JSON or _OPENS_AS_JSON.match(text):
            rows = read_json(text, columns)
        else:
            rows = read_delimited(text, columns, may_be_list=suffix in TEXT)
    if not rows:
        raise AuditError(f"{path} has no rows. Add some, or check that it is the right file.")
    return rows


def file_content(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise AuditError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > most:
        raise AuditError(f"{path} is over {most >> 20} MiB, the limit. Use a part of it.")
    if content.startswith(b"version https://git-lfs"):
        raise AuditError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return content


def decoded(content: bytes, path: Path) -> str:
    # chardet takes some plain ASCII for other encodings. Many NULs mean UTF-16, or no text.
    if content.count(0) <= max(1, len(content) // 100):
        with suppress(UnicodeDecodeError):
            return content.decode().lstrip("\ufeff")
    import chardet

    # chardet is slow, so it gets the part around the first byte that is not ASCII. It gets that
    # six times, as it takes UTF-8 with fewer than six such characters for Windows-1252.
    # A stray NUL is not repeated, or it would pass for UTF-16.
    first = _NOT_ASCII.search(content)
    start = max(0, first.start() - 256) // 4 * 4 if first else 0
    sample = _SAMPLE.findall(content, start, start + 8192)[0]
    encoding = chardet.detect(sample + sample.replace(b"\0", b"") * 5)["encoding"]
    try:
        return content.decode(encoding or "utf-8").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise AuditError(
            f"{path}, line {line}: this is not text, or its encoding is mixed. Save it as UTF-8."
        ) from None
