"""A card as a reader sees it: passages and tables, in order, with what surrounds each."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from audit.extras.check_card.markup import MAX_CELLS, MAX_DEPTH, to_html, too_large
from audit.extras.check_card.records import Where
from audit.render.text import one_line

MAX_SPAN = 200
MAX_COLUMNS = 200
_CELL_CHARACTERS = 400
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BREAKS = {*_HEADINGS, "p", "li", "div", "summary", "pre", "caption", "blockquote", "details"}
_STRUCK = ("s", "del", "strike", "script", "style")


@dataclass(slots=True)
class Block:
    kind: str  # A tag's name, or "comment".
    line: int
    text: str = ""
    links: list[str] = field(default_factory=list)
    headings: tuple[str, ...] = ()  # Those above it, outermost first.
    folds: int = 0  # How many <details> hold it.
    zone: str = "author"  # Or an appended card's, "parent" or "unquantised", or our own, "audit".

    def where(self, line: int | None = None) -> Where:
        heading = one_line(self.headings[-1], 100) if self.headings else None
        if self.kind == "img":
            return Where(source="image", line=self.line, heading=heading)
        source = "table" if isinstance(self, Grid) and not self.typed else "text"
        return Where.model_validate(
            {"source": source, "line": line or self.line, "heading": heading}
        )


@dataclass(slots=True)
class Row:
    line: int
    cells: list[str] = field(default_factory=list)  # A spanning cell is repeated.
    is_header: bool = True
    ragged: bool = False
    section: str = ""  # The nearest row above that holds a title alone.
    spanned: set[int] = field(default_factory=set)  # The columns that share a cell.


@dataclass(slots=True)
class Grid(Block):
    rows: list[Row] = field(default_factory=list)
    lead: list[Block] = field(default_factory=list)  # Since the last heading or table.
    note: str = ""  # The passage straight after it.
    in_code: bool = False
    typed: bool = False  # Made from plain lines.


@dataclass(slots=True)
class _OpenTable:
    grid: Grid
    cell: list[str] | None = None
    spans: tuple[int, int] = (1, 1)
    in_head: bool = False
    hanging: dict[int, tuple[int, str]] = field(default_factory=dict)  # Last row and text.


def read_blocks(body: str) -> list[Block]:
    page, lines = to_html(body)
    reader = _Reader(lines)
    # An unclosed comment hides the rest of the page.
    reader.feed(page + "-->" * (page.rfind("<!--") > page.rfind("-->")))
    reader.close()
    reader.finish()
    return reader.blocks


class _Reader(HTMLParser):
    def __init__(self, lines: list[int]) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._lines = lines
        self._headings: dict[str, str] = {}
        self._lead: list[Block] = []
        self._last_lead: list[Block] = []
        self._tables: list[_OpenTable] = []
        self._kind, self._start = "p", 0
        self._text: list[str] = []
        self._links: list[str] = []
        self._folds = self._struck = self._cells = 0
        self._in_code = False

    @property
    def _line(self) -> int:
        return self._lines[min(self.getpos()[0], len(self._lines)) - 1]

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # As browsers do. The base class asserts on "<![x".

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag in _STRUCK:
            self._struck += 1
        elif tag == "table":
            self._flush()
            self._tables.append(_OpenTable(Grid("table", self._line, in_code=self._in_code)))
        elif tag in ("tr", "td", "th", "thead", "tbody") and self._tables:
            self._open_part(self._tables[-1], tag, given)
        elif tag in ("br", "sub", "small") or (tag in _BREAKS and self._in_cell):
            self.handle_data("\n")
        elif tag == "sup":
            self.handle_data("^")  # Keeps a footnote's digit off the figure.
        elif tag == "a" and not self._in_cell:
            self._links.append(given.get("href", ""))
        elif tag in ("hr", "img") and not self._in_cell:
            self._add(Block(tag, self._line, given.get("alt") or given.get("src", "")))
        elif tag in _BREAKS or tag == "samp":
            self._flush()
            self._kind = tag
            self._folds += tag == "details"
            self._in_code |= tag == "samp"
        if max(self._folds, len(self._tables)) > MAX_DEPTH:
            raise too_large(f"over {MAX_DEPTH} levels of nesting")

    def handle_endtag(self, tag: str) -> None:
        if tag in _STRUCK:
            self._struck = max(self._struck - 1, 0)
        elif tag == "table" and self._tables:
            self._close_table()
        elif tag in ("td", "th", "tr", "thead") and self._tables:
            self._close_cell(self._tables[-1])
            self._tables[-1].in_head &= tag != "thead"
        elif (tag in _BREAKS or tag == "samp") and not self._in_cell:
            self._flush()
            self._folds = max(self._folds - (tag == "details"), 0)
            self._in_code &= tag != "samp"

    def handle_data(self, data: str) -> None:
        if self._struck:
            return
        if self._tables and (cell := self._tables[-1].cell) is not None:
            cell.append(data)
        elif self._text or data.strip():
            self._start = self._start if self._text else self._line
            self._text.append(data)

    def handle_comment(self, data: str) -> None:
        self._add(Block("comment", self._line, data.strip()))

    def finish(self) -> None:
        while self._tables:
            self._close_table()
        self._flush()

    @property
    def _in_cell(self) -> bool:
        return bool(self._tables) and self._tables[-1].cell is not None

    def _add(self, block: Block) -> None:
        block.headings, block.folds = tuple(self._headings.values()), self._folds
        self.blocks.append(block)

    def _flush(self) -> None:
        if text := "".join(self._text).strip():
            block = Block(self._kind, self._start, text, self._links)
            if block.kind in _HEADINGS:
                outer = {tag: name for tag, name in self._headings.items() if tag < block.kind}
                self._headings, self._lead = outer | {block.kind: text[:_CELL_CHARACTERS]}, []
            elif self.blocks and isinstance(last := self.blocks[-1], Grid):
                last.note = text[:_CELL_CHARACTERS]
            self._lead = [*self._lead[:1], *self._lead[1:][-3:], block]
            self._add(block)
        self._kind, self._text, self._links = "p", [], []

    def _open_part(self, table: _OpenTable, tag: str, given: dict[str, str]) -> None:
        self._close_cell(table)
        rows = table.grid.rows
        if tag in ("thead", "tbody"):
            table.in_head = tag == "thead"
            table.hanging.clear()
            return
        if tag == "tr" or not rows:
            rows.append(Row(self._line, ragged="data-ragged" in given))
            self._fill(table)
        if tag != "tr":
            rows[-1].is_header &= tag == "th" or table.in_head
            table.cell, table.spans = [], (_span(given, "rowspan"), _span(given, "colspan"))

    def _close_cell(self, table: _OpenTable) -> None:
        if table.cell is None:
            return
        lines = (" ".join(line.split()) for line in "".join(table.cell).split("\n"))
        text, table.cell = "\n".join(filter(None, lines))[:_CELL_CHARACTERS], None
        row, (down, across) = table.grid.rows[-1], table.spans
        for _ in range(across):
            if across > 1:
                row.spanned.add(len(row.cells))
            table.hanging[len(row.cells)] = (len(table.grid.rows) + down - 1, text)
            self._put(row, text)
        self._fill(table)

    def _fill(self, table: _OpenTable) -> None:
        """Copies in the cells that reach down from the rows above."""
        row = table.grid.rows[-1]
        while (above := table.hanging.get(len(row.cells))) and above[0] >= len(table.grid.rows):
            self._put(row, above[1])

    def _put(self, row: Row, text: str) -> None:
        row.cells.append(text)
        self._cells += 1
        if self._cells > MAX_CELLS or len(row.cells) > MAX_COLUMNS:
            raise too_large(f"over {MAX_CELLS:,} table cells or {MAX_COLUMNS} columns")

    def _close_table(self) -> None:
        self._close_cell(self._tables[-1])
        self._flush()
        grid = self._tables.pop().grid
        grid.rows = [row for row in grid.rows if any(row.cells)]
        # A table straight after another, such as lm-eval's groups, shares its introduction.
        grid.lead = self._last_lead = self._lead or self._last_lead
        self._lead = []
        if grid.rows:
            self._add(grid)


def _span(given: dict[str, str], name: str) -> int:
    digits = re.match(r"\s*([0-9]{1,9})", given.get(name, ""))
    if digits and int(digits[1]) > MAX_SPAN:
        raise too_large(f"a table cell with a {name} over {MAX_SPAN}")
    return max(int(digits[1]), 1) if digits else 1
