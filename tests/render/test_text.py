import re
import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from audit.names import without_folders
from audit.render.figures import Scale, nats, points
from audit.render.text import fenced, markdown, one_line, shell_command

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"|`\\*_~[]()!<>&#$-+=:.1a \n\r\x1b'\"",
    "<!--",
    "www.",
    "http://",
    "a@b",
    "[1, 2]",
    "```",
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)


@settings(max_examples=400)
@given(hostile)
@example("![x](http://example.test/a.png) <img src=x> &lt; [1]")
@example("1. item")
def test_any_text_renders_as_itself_in_a_paragraph_and_in_a_table_cell(text):
    shown = one_line(text) or "x"
    escaped = markdown(shown)
    references = "\n\n[1]: http://example.test\n"
    for source, cells in ((escaped, 1), (f"| {escaped} | b |\n|--|--|", 2)):
        tokens = PARSER.parse(source + references)
        inline = [token for token in tokens if token.type == "inline"]
        assert tokens[0].type in ("paragraph_open", "table_open")
        assert len(inline) == cells
        parts = inline[0].children
        assert {part.type for part in parts} <= {"text", "code_inline"}
        assert "".join(part.content for part in parts).replace("\xa0", " ") == shown
        bare = (part.content for part in parts if part.type == "text")
        assert not any(re.search(r"://|www\.|\w@\w", content) for content in bare)


@given(st.lists(hostile, min_size=1, max_size=3))
def test_a_command_stays_in_its_fence_and_holds_no_comment_or_escape_code(arguments):
    command = shell_command(arguments)

    (token,) = PARSER.parse(fenced(command))

    assert token.content == command + "\n"
    assert "<!--" not in command
    assert "\x1b" not in command


def test_a_shell_reads_the_arguments_back():
    arguments = ["it's $HOME", "a\nb", "<!-- x -->", "\x1b[31m", "", "你好"]

    printed = subprocess.check_output(["bash", "-c", shell_command(["printf", "%s;", *arguments])])

    assert printed.decode().split(";")[:-1] == arguments
    assert shlex.split(shell_command(arguments[:3])) == arguments[:3]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ckpt=/home/ann/out/v2", "ckpt=v2"),
        (r"C:\Users\ann\v2", "v2"),
        ("from ~/models/v2", "from v2"),
        ("org/model", "org/model"),
        ("https://example.test/a/b", "https://example.test/a/b"),
    ],
)
def test_local_paths_lose_their_folders(text, shown):
    assert without_folders(text) == shown


def test_small_figures_do_not_read_as_zero():
    assert points(-0.0003) == "-0.03"
    assert nats(0.000002) == "2.0e-06"
    assert (points(0), nats(0)) == ("0.0", "0.0000")
    assert Scale(is_rate=False).value(12345.6) == "12,346"
