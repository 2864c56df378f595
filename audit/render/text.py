"""Keeps untrusted text as text: in a terminal, in Markdown and in a shell command."""

import html
import re
import shlex
from collections.abc import Sequence

# Escape codes, the controls that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ADDRESS = re.compile(r"([\w.:/@%+=?#~-]+)")
_LINKABLE = re.compile(r"://|\w@\w|www\.|\w\.[a-z]{2}", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*~{}]|(?<![^\W_])_|_(?![^\W_])")
_BRACKETS = re.compile(r"(\[[-+\d.e]+,) ([-+\d.e]+\])(?![(\[:])|[\[\]]")
_BLOCK_OPENER = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=#|[-+=](?!\d)))")
# Entities, because renderers disagree on what a backslash does to these.
_ENTITIES = str.maketrans({"|": "&#124;", "`": "&#96;", "$": "&#36;"})


def printable(text: str) -> str:
    """The text with its lines, and any control character spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…"


def markdown(text: str) -> str:
    """One line of Markdown that shows `text` and nothing else, in a table or out of one."""
    # Renderers turn bare addresses into links even when escaped, but never inside code.
    pieces, prose = [], ""
    for part in _ADDRESS.split(one_line(text)):
        if _LINKABLE.search(part):
            address = part.rstrip(".:?")
            pieces += [_escape(prose), f"`{address}`"]
            prose = part[len(address) :]
        else:
            prose += part
    return _BLOCK_OPENER.sub(r"\g<0>\\", "".join(pieces) + _escape(prose))


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", html.escape(text, quote=False))
    return _BRACKETS.sub(_bracket, text).translate(_ENTITIES)


def _bracket(found: re.Match[str]) -> str:
    # An interval keeps its brackets bare, so that the source stays readable, and stays on one line.
    return f"{found[1]}\N{NO-BREAK SPACE}{found[2]}" if found[1] else "\\" + found[0]


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}sh\n{text}\n{fence}"


def shell_command(arguments: Sequence[str]) -> str:
    """A command that gives a shell these arguments, and holds no escape code or HTML comment."""
    # Both replacements fall inside single quotes, which they close and open again.
    quoted = shlex.join(arguments).replace("<!--", "<!''--")
    return _UNSAFE.sub(lambda found: f"'${found[0]!a}'", quoted)
