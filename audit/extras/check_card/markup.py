"""Turns Markdown into HTML that remembers its source lines, and keeps pasted tables."""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from audit.errors import AuditError

MAX_DEPTH = 40
MAX_CELLS = 20_000
MAX_LINES = 20_000
MAX_BRACKETS = 5_000
MAX_MARKS = 50_000
RULER = re.compile(r"^[ \t]*+\|?[ \t]*+:?-++:?[ \t]*+\|[-|: \t]*+$", re.M)

_OPTIONS = {"maxNesting": MAX_DEPTH + 10}
_MARKDOWN = MarkdownIt("commonmark", _OPTIONS).enable(["table", "strikethrough"])
_PASTED = MarkdownIt("commonmark", _OPTIONS).enable("table").disable(["html_block", "code"])
_INERT = re.compile(r"[^\n\\`*_~\[\]!<&]+")


def _inert_text(state: StateInline, silent: bool) -> bool:
    """The library's own rule stops at every "-" or ":", and copies all the text so far at each."""
    found = _INERT.match(state.src, state.pos, state.posMax)
    if not silent and len(state.pending) > 1000:
        state.pushPending()
    if found:
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


for _parser in (_MARKDOWN, _PASTED):
    _parser.inline.ruler.at("text", _inert_text)


def too_large(what: str) -> AuditError:
    return AuditError(f"The card has {what}, which is the limit. Check a copy without that part.")


def to_html(body: str) -> tuple[str, list[int]]:
    """The HTML, and for each of its lines the card's line."""
    _require_small(body)
    pieces, lines = [], [1]
    for piece, line in _pieces(_MARKDOWN, body, 1):
        lines[-1] = line
        lines += range(line + 1, line + 1 + piece.count("\n"))
        pieces.append(piece)
    return "".join(pieces), lines


def _require_small(body: str) -> None:
    """Counts what makes parsing slow, before it starts."""
    if body.count("\n") > MAX_LINES:
        raise too_large(f"over {MAX_LINES:,} lines")
    if body.count("[") > MAX_BRACKETS or sum(map(body.count, "<*_`~&!]\\")) > MAX_MARKS:
        raise too_large(f"over {MAX_BRACKETS:,} square brackets or {MAX_MARKS:,} other marks")
    cells = width = 0
    for line in body.split("\n"):
        # Markdown pads each line under a ruler to the ruler's width.
        width = _width(line) if RULER.match(line.lstrip("> ")) else width * bool(line.strip())
        cells += max(width, line.count("|") - 1)
    if cells > MAX_CELLS:
        raise too_large(f"over {MAX_CELLS:,} table cells")


def _pieces(parser: MarkdownIt, text: str, first: int) -> Iterator[tuple[str, int]]:
    source, line, width = text.split("\n"), first, 0
    for token in parser.parse(text):
        if token.level > MAX_DEPTH:
            raise too_large(f"over {MAX_DEPTH} levels of nesting")
        line = first + token.map[0] if token.map else line
        if token.type == "table_open" and token.map:
            width = _width(source[token.map[0]])
        # Markdown pads or cuts such a row in silence, which can put a figure under another model.
        elif token.type == "tr_open" and token.map and _width(source[token.map[0]]) != width:
            token.attrSet("data-ragged", "yes")
        if parser is _MARKDOWN and _holds_table(token):
            yield from _pasted(token, line)
        elif token.type in ("fence", "code_block"):
            yield f"<pre>{html.escape(token.content)}</pre>\n", line + (token.type == "fence")
        else:
            yield parser.renderer.render([token], parser.options, {}), line


def _width(row: str) -> int:
    cells = escapedSplit(row.lstrip("> \t").rstrip())
    return len(cells) - (cells[0] == "") - (cells[-1] == "")


def _holds_table(token: Token) -> bool:
    if token.type == "code_block" and re.search(r"</?t[rdh]\b", token.content):
        return True  # The indented rows of an HTML table, after a blank line.
    if token.type not in ("fence", "code_block", "html_block") or not RULER.search(token.content):
        return False
    return token.type != "html_block" or "<!--" not in token.content


def _pasted(token: Token, line: int) -> Iterator[tuple[str, int]]:
    if not RULER.search(token.content):
        yield token.content, line
    elif token.type == "html_block":
        yield from _pieces(_PASTED, token.content, line)
    else:
        yield "<samp>\n", line
        # Code is shown as typed, so nothing in it may open a tag or a heading.
        inert = re.sub(r"^[ \t]*#", r"\\#", token.content.replace("<", "&lt;"), flags=re.M)
        yield from _pieces(_PASTED, inert, line + (token.type == "fence"))
        yield "</samp>\n", line
