"""Makes tables of figures that are typed as plain lines: lists, sentences, and columns in code."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice, pairwise

from audit.extras.check_card.document import MAX_COLUMNS, Block, Grid, Row
from audit.extras.check_card.figures import looks_numeric
from audit.extras.check_card.markup import too_large
from audit.extras.check_card.metrics import names_measure
from audit.extras.check_card.models import ROLE_WORD
from audit.extras.check_card.sentences import figures_in

_PAIR = re.compile(
    r"[\W_]*(?:(?P<label>[^\W\d_][^:]{1,70}?) ?(?::| =)|(?P<bare>kl(?: divergence)?|refusals)) +"
    r"(?P<cell>\S.{0,80}?)(?P<remark> (?:on|using|from(?= base| the))\b[^\d]{1,50}?)?[.;,]?",
    re.I,
)
_GAP = re.compile(r"\s*[│┃║]\s*|\s{2,}|\t")
_NUMBER = re.compile(r"\d*\.\d+%?")
_LONGEST_LINE = 400
_MOST_SENTENCES = 12  # Of one passage. Figures in the rest are listed as unread.
MAX_TABLES = 500
MAX_TABLE_TEXT = 200_000


def with_typed_tables(blocks: list[Block]) -> list[Block]:
    """A list's lines give way to its table. A code block stays, less the lines that were taken."""
    result: list[Block] = []
    for block in blocks:
        lines = list(enumerate(block.text.split("\n"), block.line))
        if block.kind == "pre":
            rows = _under_benchmarks(lines) or _aligned(lines)
            taken = {row.line for row in rows}
            if rows:
                result.append(_grid(block, rows, result))
                block.text = "\n".join("" if at in taken else text for at, text in lines)
            result.append(block)
        elif block.kind in ("p", "li"):
            for is_pair, run in groupby(lines, lambda line: bool(_pair(line))):
                _add_run(result, block, list(run), is_pair)
        else:
            result.append(block)
    grids = [block for block in result if isinstance(block, Grid)]
    size = sum(len(cell) for grid in grids for row in grid.rows for cell in row.cells)
    if len(grids) > MAX_TABLES or size > MAX_TABLE_TEXT:
        raise too_large(
            f"over {MAX_TABLES} tables or lists, or {MAX_TABLE_TEXT:,} characters in them"
        )
    return result


def _add_run(result: list[Block], block: Block, run: list[tuple[int, str]], is_pair: bool) -> None:
    if is_pair:
        _add_rows(result, block, list(filter(None, map(_pair, run))))
        return
    line, text = run[0][0], "\n".join(text for _, text in run)
    above = result[-1].text[-_LONGEST_LINE:] if result and result[-1].kind != "h1" else ""
    start = taken = 0
    gaps = islice(re.finditer(r"[.!?]\s+", text), _MOST_SENTENCES)
    for end in [*(gap.end() for gap in gaps), len(text)]:
        before = f"{above} {text[max(start - _LONGEST_LINE, 0) : start]}"
        if figures := figures_in(text[start:end], before):
            if prose := text[taken:start]:
                result.append(replace(block, line=line, text=prose))
            line += prose.count("\n")
            _add_rows(result, block, [Row(line, cells, False) for cells in figures])
            line, taken = line + text.count("\n", start, end), end
        start = end
    if text[taken:]:
        result.append(replace(block, line=line, text=text[taken:]))


def _add_rows(result: list[Block], block: Block, rows: list[Row]) -> None:
    if result and isinstance(last := result[-1], Grid) and last.typed and not last.in_code:
        last.rows += rows
    else:
        result.append(_grid(block, [Row(rows[0].line, ["Metric", "Value"]), *rows], result))


def _grid(block: Block, rows: list[Row], before: list[Block]) -> Grid:
    lead: list[Block] = []
    for earlier in reversed(before[-12:]):
        if isinstance(earlier, Grid):
            break
        # Other entries of a list, such as "Base model: NAME", do not say whose the figures are.
        if earlier.text.strip() and not re.match(r"[^:\n]{1,30}: \S", earlier.text):
            lead.insert(0, earlier)
        if earlier.kind.startswith("h") and earlier.kind != "hr":
            break
    return Grid(
        "table",
        rows[0].line,
        headings=block.headings,
        folds=block.folds,
        rows=rows,
        lead=lead,
        in_code=block.kind == "pre",
        typed=True,
    )


def _pair(line: tuple[int, str]) -> Row | None:
    """A line such as "Refusals: 3/100"."""
    found = len(line[1]) < _LONGEST_LINE and _PAIR.fullmatch(line[1].strip())
    if not found or not looks_numeric(found["cell"]):
        return None
    label = found["label"] or found["bare"]
    if figures_in(line[1], "")[1:]:
        return None
    # A word before the measure may name another model.
    opening = ROLE_WORD.sub("", label).split()
    named = any(names_measure(" ".join(opening[:k])) for k in (1, 2))
    plain = named and len(opening) <= 7 and not re.match(r"(?!first|mean)\S+ kl", label, re.I)
    return Row(line[0], [label + (found["remark"] or ""), found["cell"]], False) if plain else None


def _aligned(lines: list[tuple[int, str]]) -> list[Row]:
    """The first run of lines that wide gaps cut into equally many cells."""
    rows = [
        Row(at, _GAP.split(text.strip(" │┃║")), is_header=False)
        for at, text in lines
        if len(text) < _LONGEST_LINE and not re.fullmatch(r"[\W_]*[-=─━═][\W_]*", text)
    ]
    for above, row in pairwise(rows):
        cornerless = len(above.cells) == len(row.cells) - 1 > 1
        if cornerless and not any(map(looks_numeric, above.cells)):
            above.cells.insert(0, "")
    for width, run in groupby(rows, lambda row: len(row.cells)):
        header, *body = run
        if 2 < width <= MAX_COLUMNS and body and not any(map(looks_numeric, header.cells)):
            return [header, *body] if any(map(looks_numeric, body[0].cells)) else []
    return []


def _under_benchmarks(lines: list[tuple[int, str]]) -> list[Row]:
    """Benchmarks on one line; below it, each model's name and then its lines of figures."""
    for place, (at, text) in enumerate(lines):
        names = text[:_LONGEST_LINE].replace(",", " ").split()
        if len(names) > 2 and all(map(names_measure, names)):
            rows = list(_figure_rows(lines[place + 1 :], len(names)))
            return [Row(at, ["Model", "Setting", *names]), *rows] if rows else []
    return []


def _figure_rows(lines: list[tuple[int, str]], width: int) -> Iterator[Row]:
    title: list[str] = []
    used = False
    for at, text in lines:
        parts = text[:_LONGEST_LINE].replace(",", " ").split()
        figures = [part for part in parts if _NUMBER.fullmatch(part)]
        if len(parts) > 2 and all(map(names_measure, parts)):
            return
        if len(figures) < 2:
            title, used = ([*title, *parts] if parts and not used else parts), False
            continue
        opening, used = " ".join(parts[: -len(figures)]), True
        setting = title and len(opening) < 12 and not ROLE_WORD.search(opening)
        labels = [" ".join(title[:20]), opening] if setting else [opening, ""]
        ragged = len(figures) != width or parts[-width:] != figures
        yield Row(at, [*labels, *figures], is_header=False, ragged=ragged)
