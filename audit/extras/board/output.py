"""Draws the board in a terminal, or as a page."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from audit.errors import AuditError
from audit.extras.board.groups import Group
from audit.extras.board.ugi import UgiBoard
from audit.extras.board.view import LEGEND, LinkedCell, Reports, group_view
from audit.files import write_whole
from audit.phrases import counted
from audit.render.page import render_page
from audit.render.page.report import REPORT
from audit.render.terminal import Screen
from audit.render.text import one_line
from audit.render.view import Cell
from audit.runfolder.folder import MANIFEST

_MEASURES_PER_SCREEN, _MEASURES_PER_PAGE = 3, 5


def print_board(groups: Sequence[Group], ugi: UgiBoard | None) -> None:
    screen = Screen()
    for view in (group_view(group, ugi, _MEASURES_PER_SCREEN, {}) for group in groups):
        screen.say(one_line(f"Parent: {view.title}"), "bold")
        for remark in view.remarks:
            screen.paragraph(remark)
        for section in view.sections:
            screen.section(section)
        screen.say()
    screen.say(LEGEND, "dim")


def write_board(groups: Sequence[Group], ugi: UgiBoard | None, out: Path) -> None:
    if out.name == REPORT and out.with_name(MANIFEST).is_file():
        raise AuditError(f"{out} is a run's own report. Give another --out.")
    audits = sum(len(group.members) for group in groups)
    page = render_page(
        "board.html.j2",
        heading=f"{counted(audits, 'audit')} of {counted(len(groups), 'parent')}",
        legend=LEGEND,
        groups=[
            group_view(group, ugi, _MEASURES_PER_PAGE, _reports(group, out)) for group in groups
        ],
        link=_link,
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, page)
    except OSError as error:
        raise AuditError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None


def _reports(group: Group, page: Path) -> Reports:
    """Relative, so that the page names no folder above it and can move with its runs."""
    files = {member.name: member.entry.path / REPORT for member in group.members}
    return {
        name: quote(os.fsencode(os.path.relpath(file, page.parent))) if file.is_file() else None
        for name, file in files.items()
    }


def _link(_row: Sequence[Cell], cell: Cell) -> str | None:
    return cell.href if isinstance(cell, LinkedCell) else None
