"""Addresses of the report's item list. Its script reads the same keys back from the URL's hash."""

from collections.abc import Container, Iterator, Sequence
from urllib.parse import urlencode

from audit.render.view import Block, Cell, Fold, Table

_NO_FIGURE = ("", "n/a")


def address(result: str = "", part: str | None = None, show: str | None = None) -> str:
    keys = {"result": result, "part": part, "show": show}
    given = {key: value for key, value in keys.items() if value is not None}
    return "#" + urlencode(given, safe="/,", errors="backslashreplace")


def cell_address(items: Container[str], row: Sequence[Cell], cell: Cell) -> str | None:
    """A cell that names no result stands on the one that its row names. An empty id has no list."""
    if cell.result_id == "" or (cell.result_id is None and cell.text in _NO_FIGURE):
        return None
    source = cell if cell.result_id else row[0]
    if not source.result_id:
        return None
    if source.result_id in items:
        return "#" + urlencode({"item": source.result_id}, safe="/", errors="backslashreplace")
    return address(source.result_id, source.part, cell.subset or source.subset)


def linked_ids(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from linked_ids(block.blocks)
        elif isinstance(block, Table):
            yield from (cell.result_id for row in block.rows for cell in row if cell.result_id)
