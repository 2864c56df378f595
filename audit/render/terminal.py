"""Draws the view in a terminal. Cells wrap between words, so no number is ever cut."""

import re
import sys
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from audit.analysis.results import Results
from audit.records import Finding
from audit.render.rows import Audit
from audit.render.sections import build_view
from audit.render.text import one_line, printable
from audit.render.view import Cell, Paragraph, Section, Table
from audit.runfolder import RunFolder

_STYLES = {"plain": "", "good": "green", "bad": "bold red", "open": "yellow"}
_ASCII = str.maketrans(
    {"Δ": "Delta", "‖": "||", "…": "...", "−": "-", "→": "->", "≈": "~", "×": "x"}
)
# An interval or a pair of counts is one word.
_WORD = re.compile(r"\[\S+, \S+\]|\(\S+ to \S+\)|\d+ / \d+|\S+")
_GAP = 2
_MAX_WIDTH = 120
_LABEL_ROOM = 18
_VERDICT_ROOM = 15


class Screen:
    """The current standard output, with no markup and only characters that it can encode."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False)
        self._width = min(self._console.width, _MAX_WIDTH)

    def say(self, text: str = "", style: str = "", indent: int = 0) -> None:
        for line in self._encodable(printable(text)).expandtabs(4).split("\n"):
            pieces = textwrap.wrap(line, max(self._width - indent, 20), break_on_hyphens=False)
            for piece in pieces or [""]:
                self._print(Text(" " * indent + piece, style))

    def paragraph(self, paragraph: Paragraph) -> None:
        self.say(one_line(": ".join(filter(None, [paragraph.lead, paragraph.text]))))

    def findings(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            line = f"{finding.severity.capitalize()} ({finding.id}): {finding.message}"
            self.say(one_line(line), "yellow" if finding.severity == "warning" else "")

    def section(self, section: Section) -> None:
        self.say()
        self.say(one_line(section.title), "bold underline")
        for block in section.blocks:
            if isinstance(block, Table):
                self.say()
                self._table(block)
            elif isinstance(block, Paragraph) and not block.background:
                self.say()
                self.paragraph(block)

    def _table(self, table: Table) -> None:
        header = tuple(map(Cell, table.headers))
        columns = [
            [self._encodable("\n".join(map(one_line, (c.text, *c.details)))) for c in column]
            for column in zip(header, *table.rows, strict=True)
        ]
        widths = _widths(columns, self._width, table.verdicts)
        left = [not at or table.prose for at in range(len(columns))]
        left[-1] |= table.verdicts
        for index, cells in enumerate([header, *table.rows]):
            if cells[0].is_group:
                self.say(columns[0][index], "bold")
                continue
            styles = [_STYLES[cell.tone] if index else "bold" for cell in cells]
            self._row([column[index] for column in columns], styles, widths, left)
            if not index:
                self._print(Text("-" * (sum(widths) + _GAP * (len(widths) - 1)), "dim"))
            if notes := "; ".join(cell.note for cell in cells if cell.note):
                self.say(one_line(notes), "dim", indent=2)

    def _row(
        self, texts: list[str], styles: list[str], widths: list[int], left: list[bool]
    ) -> None:
        if _longest_word(texts[0]) > widths[0]:
            self.say(texts[0], styles[0])
            texts = ["", *texts[1:]]
        for parts in zip_longest(*map(_wrap, texts, widths), fillvalue=""):
            line = Text()
            for index, (part, style, width) in enumerate(zip(parts, styles, widths, strict=True)):
                padding = " " * (width - cell_len(part))
                aligned = part + padding if left[index] else padding + part
                line.append(" " * _GAP * bool(index) + aligned, style)
            self._print(line)

    def _print(self, line: Text) -> None:
        line.rstrip()
        self._console.print(line, soft_wrap=True)

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        if not encoding.startswith("utf"):
            text = text.translate(_ASCII)
        return text.encode(encoding, "replace").decode(encoding)


def _longest_word(text: str) -> int:
    return max(map(cell_len, _WORD.findall(text)), default=0)


def _wrap(text: str, width: int) -> list[str]:
    lines: list[str] = []
    for line in text.split("\n"):
        for index, word in enumerate(_WORD.findall(line)):
            if index and cell_len(f"{lines[-1]} {word}") <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
    return lines


def _longest_line(text: str) -> int:
    return max(map(cell_len, text.split("\n")))


def _widths(columns: Sequence[Sequence[str]], available: int, verdicts: bool) -> list[int]:
    """Narrows the table until it fits: headings wrap first, then row names, then figures."""
    widths = [max(map(_longest_line, column)) for column in columns]
    words = [max(map(_longest_word, column)) for column in columns]
    bodies = [max([w, *map(_longest_line, c[1:])]) for w, c in zip(words, columns, strict=True)]
    if verdicts:
        bodies[-1] = max(words[-1], min(bodies[-1], _VERDICT_ROOM))
    for floors in (bodies, [_LABEL_ROOM, *bodies[1:]], [_LABEL_ROOM, *words[1:]], [4, *words[1:]]):
        while sum(widths) + _GAP * (len(widths) - 1) > available:
            slack, index = max((widths[i] - floor, i) for i, floor in enumerate(floors))
            if slack <= 0:
                break
            widths[index] -= 1
    return widths


def print_results(folder: RunFolder, results: Results) -> None:
    view, screen = build_view(Audit(folder, results)), Screen()
    screen.say()
    screen.say(one_line(view.title), "bold")
    if view.banner:
        screen.say(one_line(f"NOT A REAL ABLITERATION. {view.banner}"), "bold yellow")
    screen.findings(view.findings)
    screen.say()
    for fact in view.facts:
        if not any(fact.text in footnote for footnote in view.brief.footnotes):
            screen.paragraph(fact)
    screen.section(Section("Results", (view.brief.table,) * bool(view.brief.table.rows)))
    for footnote in view.brief.footnotes:
        screen.say()
        screen.say(one_line(footnote), "dim")
    for section in view.additions:
        screen.section(section)
    screen.say()
    screen.say(one_line(view.summary), "bold")
