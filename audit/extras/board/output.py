"""Draws the board in a terminal, or as a page."""

from collections.abc import Sequence
from pathlib import Path

from audit.errors import AuditError
from audit.extras.board.groups import Group
from audit.extras.board.ugi import UgiBoard
from audit.extras.board.view import LEGEND, group_view
from audit.files import write_whole
from audit.phrases import counted
from audit.render.page import render_page
from audit.render.terminal import Screen
from audit.render.text import one_line

_MEASURES_PER_SCREEN, _MEASURES_PER_PAGE = 3, 5


def print_board(groups: Sequence[Group], ugi: UgiBoard | None) -> None:
    screen = Screen()
    for view in (group_view(group, ugi, _MEASURES_PER_SCREEN) for group in groups):
        screen.say(one_line(f"Parent: {view.title}"), "bold")
        for remark in view.remarks:
            screen.paragraph(remark)
        for section in view.sections:
            screen.section(section)
        screen.say()
    screen.say(LEGEND, "dim")


def write_board(groups: Sequence[Group], ugi: UgiBoard | None, out: Path) -> None:
    audits = sum(len(group.members) for group in groups)
    page = render_page(
        "board.html.j2",
        heading=f"{counted(audits, 'audit')} of {counted(len(groups), 'parent')}",
        legend=LEGEND,
        groups=[group_view(group, ugi, _MEASURES_PER_PAGE) for group in groups],
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, page)
    except OSError as error:
        raise AuditError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
