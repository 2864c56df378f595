"""Turns a bundle's members into records, within limits."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from audit.errors import AuditError
from audit.extras.bundle import layout
from audit.extras.bundle.archive import Archive, PastLimit
from audit.runfolder import RunFolder
from audit.runfolder.manifest import FORMAT as RUN_FORMAT
from audit.runfolder.manifest import Run

MAX_JSON_BYTES = 64 << 20
MAX_LINE_BYTES = 8 << 20
MAX_LINES = 2_000_000
MAX_METRICS = 10_000
MAX_JUDGES = 32  # On one set. Every two of them are compared.
MAX_PAIRS = 2_000_000  # Items, counted once for each result that they enter.

Parsed = TypeVar("Parsed")


class Malformed(AuditError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"Cannot read {name} in the bundle: {cause}. If a newer release exported it, upgrade "
            "abliteration-audit; otherwise ask for a new export."
        )
        self.name, self.cause = name, cause


def read_header(archive: Archive) -> layout.Header:
    if layout.HEADER not in archive.names:
        raise AuditError(
            f"This zip file is not a bundle: {layout.HEADER} is missing from it. Give the file "
            "that `audit export` wrote, without --format csv."
        )
    fields = read_object(archive, layout.HEADER)
    _require_format(layout.HEADER, fields, layout.FORMAT)
    return _parsed(layout.HEADER, layout.Header.model_validate, fields)


def read_object(archive: Archive, name: str) -> dict[str, Any]:
    # This parser stops at 200 levels of nesting.
    found = _parsed(name, from_json, archive.read(name, MAX_JSON_BYTES))
    if not isinstance(found, dict):
        raise Malformed(name, "it is not a JSON object")
    return found


def read_folder(archive: Archive) -> RunFolder:
    fields = read_object(archive, layout.RUN)
    _require_format(layout.RUN, fields, RUN_FORMAT)
    parts: dict[str, Any] = {"run": _parsed(layout.RUN, Run.model_validate, fields)}
    for field, (name, record) in layout.TRAIL.items():
        parts[field] = _records(archive, name, TypeAdapter(record))
    for field, adapter in layout.additions().items():
        if (name := f"{field}.json") in archive.names:
            parts[field] = _parsed(name, adapter.validate_json, archive.read(name, MAX_JSON_BYTES))
    folder = RunFolder(**parts)
    _require_bounded_work(folder)
    return folder


def _records(archive: Archive, name: str, adapter: TypeAdapter[Any]) -> list[Any]:
    records = []
    for number, line in enumerate(archive.lines(name, MAX_LINE_BYTES), 1):
        if number > MAX_LINES:
            raise PastLimit(f"{name} has over {MAX_LINES:,} lines")
        if line.strip():
            records.append(_parsed(name, adapter.validate_json, line, f"line {number:,}: "))
    return records


def _parsed(name: str, parse: Callable[[Any], Parsed], content: Any, place: str = "") -> Parsed:
    try:
        return parse(content)
    except ValueError as error:
        cause = str(error)
        if isinstance(error, ValidationError):  # Its full message would print the record.
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))[:80]} {first['msg']}".strip()
        if "recursion limit" in cause:
            raise PastLimit(f"{name} is nested over 200 deep") from None
        raise Malformed(name, place + cause[:200]) from None


def _require_format(name: str, fields: dict[str, Any], newest: int) -> None:
    found = fields.get("format")
    if not isinstance(found, int):
        raise Malformed(name, "it names no format")
    if found > newest:
        raise AuditError(
            f"The bundle's {name} has format {found}, and this version reads up to {newest}. "
            "Upgrade abliteration-audit."
        )


def _require_bounded_work(folder: RunFolder) -> None:
    metrics = folder.run.metrics
    if len(metrics) > MAX_METRICS:
        raise PastLimit(f"it has over {MAX_METRICS:,} results")
    panels = Counter(m.id.rpartition("/")[0] for m in metrics if m.judged)
    if max(panels.values(), default=0) > MAX_JUDGES:
        raise PastLimit(f"one set has over {MAX_JUDGES} judges")
    sizes = Counter((item.measure, item.source) for item in folder.items)
    if sum(sizes[m.measure, source] for m in metrics for source in m.sources) > MAX_PAIRS:
        raise PastLimit(f"its results rest on over {MAX_PAIRS:,} pairs of scores")
