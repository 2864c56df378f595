"""Finds, for each figure of a table, whose it is and which labels describe it."""

import re
from dataclasses import dataclass, field, replace

from audit.extras.check_card.document import Grid, Row
from audit.extras.check_card.figures import both_sides, is_blank, looks_numeric
from audit.extras.check_card.metrics import judges_in, names_change, names_measure, prompt_set
from audit.extras.check_card.models import NAME_IT, ROLE_WORD, assign_roles, subject_of
from audit.extras.check_card.names import Names, name_key
from audit.extras.check_card.records import Unreadable
from audit.records import Role

_SHOTS = re.compile(r"\W*(?:n.?|num.?|few.?)*shots?\W*", re.I)
_SIZE = re.compile(r"\W*(?:n|total|items|samples|prompts|questions|total prompts)\W*", re.I)
_DESCRIBES = re.compile(
    r"\W*(?:(?:bench(?:mark)?|task|group|metric|measure|test|eval(?:uation)?|data ?set|set|suite"
    r"|filter|judge|classifier|prompt set|split|subset|subject|categor(?:y|ie)|setting)s?\W*)+",
    re.I,
)
_IGNORED = re.compile(r"\W*(?:version|ver|rank|#|notes?|verdict|winner|size|params|date)\W*", re.I)
_MODEL = re.compile(r"\W*(?:model|checkpoint|variant|method|quant|version)", re.I)
_FACT = re.compile(
    r"\W*(?:(?:base|parent|source)(?: model)?|architecture|method|licen[cs]e)\W*", re.I
)
_CITATION = re.compile(r"\W*source\W*", re.I)
_RESULTS = re.compile(
    r"eval|bench|result|perform|score|metric|stat|summary|highlight|detail|measure|refusal", re.I
)
_KL = re.compile(r"\bkld?\b", re.I)
_VALUE = re.compile(
    r"\W*(?:(?:value|score|result|acc|norm|accuracy|rate|count|percent(?:age)?|em|pass@1|mean)s?"
    r"[\W_]*)+",
    re.I,
)


@dataclass(slots=True)
class Entry:
    """One measure's cells. A side with several has figures that the labels do not tell apart."""

    labels: list[str]
    line: int
    section: str
    cells: dict[Role, list[str]] = field(default_factory=dict)
    units: dict[Role, str] = field(default_factory=dict)  # The model's label, which may say "%".


@dataclass(slots=True)
class Layout:
    entries: list[Entry]
    strangers: list[str]  # Models that are neither side.
    ragged: list[Row]
    names_models: bool
    assumed: bool  # Nothing says whose its figures are, so they are taken as this model's.


@dataclass(slots=True)
class _Frame:
    levels: list[list[str]]  # The header's rows.
    body: list[Row]
    labels: list[int]  # Columns.
    values: list[int]

    def header(self, column: int) -> str:
        return " ".join(dict.fromkeys(level[column] for level in self.levels if level[column]))


def is_harness_output(grid: Grid) -> bool:
    header = {cell.lower() for cell in grid.rows[0].cells}
    return {"metric", "value"} <= header and bool(header & {"task", "tasks", "groups"})


def models_in(grid: Grid, names: Names) -> tuple[list[str], dict[str, Role]]:
    """The labels on its axis of models, and their roles. Empty unless this model is among them."""
    try:
        frame, _ = _frame(grid)
        level, column, roles = _model_axis(frame, names)
    except Unreadable:
        return [], {}
    return (_labels_along(frame, level, column) if roles else []), roles


def lay_out(grid: Grid, names: Names) -> Layout:
    frame, ragged = _frame(grid)
    level, column, roles = _model_axis(frame, names)
    subject = None if roles else _only_subject(grid, frame, names)
    only: Role | None = None if roles else subject or "modified"
    describing = [c for c in frame.labels if c != column and _describes(frame, c, column is None)]
    entries: dict[tuple[object, ...], Entry] = {}
    strangers = []
    for row in frame.body:
        own = [_label(frame.header(c), row.cells[c]) for c in describing]
        for c in frame.values:
            above = [parts[c] for i, parts in enumerate(frame.levels) if i != level]
            model = frame.levels[level][c] if level is not None else ""
            model = row.cells[column] if column is not None else model
            if is_blank(row.cells[c]) or (column is not None and names_change(model)):
                continue
            if (role := only or roles.get(model)) is None:
                strangers.append(model or "a column with no name")
                continue
            if c in row.spanned and not any(map(_KL.search, own if column is None else [])):
                ragged.append(row)
                continue
            if c in row.spanned and role == "parent":  # One KL under both models is the pair's.
                continue
            labels = list(dict.fromkeys(filter(None, [*own, *above])))
            place = id(row) if column is None else c
            if only and (named := _role_in(labels, names)):
                (role, labels), place = named, 0
            entry = entries.setdefault((place, *labels), Entry(labels, row.line, row.section))
            sides: dict[Role, str] = {role: row.cells[c]}
            if only and (pair := both_sides(row.cells[c])):
                sides = {"parent": pair[0], "modified": pair[1]}
            for side, cell in sides.items():
                entry.cells.setdefault(side, []).append(cell)
                entry.units[side] = model
    strangers = list(dict.fromkeys(strangers))
    return Layout(list(entries.values()), strangers, ragged, bool(roles), not (roles or subject))


def _role_in(labels: list[str], names: Names) -> tuple[Role, list[str]] | None:
    """For a list of values with rows such as "Refusals (original)"."""
    text = " ".join(labels)
    words = ROLE_WORD.findall(text)
    if not words or _KL.search(text):
        return None
    roles = assign_roles(words[:1], names)
    rest = [
        " ".join(ROLE_WORD.sub("", label).replace("()", "").lower().split()) for label in labels
    ]
    return (roles[words[0]], rest) if roles else None


def _without_titles(grid: Grid) -> list[Row]:
    rows, section = [], ""
    for row in grid.rows:
        texts = set(filter(None, row.cells))
        if len(texts) > 1 or any(map(looks_numeric, texts)):
            rows.append(replace(row, cells=[*row.cells], section=section))
        elif row.is_header and not row.cells[0]:
            rows.append(row)
        else:
            section = texts.pop()
    return rows or grid.rows


def _frame(grid: Grid) -> tuple[_Frame, list[Row]]:
    rows = _without_titles(grid)
    depth = 0
    while depth < len(rows) - 1 and depth < 4 and _is_header(rows[depth], depth, rows[0]):
        depth += 1
    width = max(len(row.cells) for row in rows[: depth or 1])
    levels = [row.cells + [""] * (width - len(row.cells)) for row in rows[:depth]]
    if not levels and width != 2:
        raise Unreadable("it has no header")
    levels = levels or [["", "Value"]]
    ragged = [row for row in rows[depth:] if row.ragged or len(row.cells) != width]
    body = [row for row in rows[depth:] if not row.ragged and len(row.cells) == width]
    frame = _Frame(levels, body, [], [])
    for column in range(width):
        cells = [row.cells[column] for row in body]
        for level in levels:
            level[column] = _without_asides(level[column], cells)
        header = frame.header(column)
        if _is_change(header) and column:
            continue
        numeric = any(map(looks_numeric, cells)) and (column or not any(map(names_measure, cells)))
        sided = ROLE_WORD.search(header) and not _CITATION.fullmatch(header)
        scored = numeric or (column and (sided or _VALUE.fullmatch(header)))
        if not scored or any(kind.fullmatch(header) for kind in (_SHOTS, _SIZE, _DESCRIBES)):
            frame.labels.append(column)
        elif not _IGNORED.fullmatch(header):
            frame.values.append(column)
    _carry_down(frame)
    _split_headers(frame)
    return frame, ragged


def _without_asides(header: str, cells: list[str]) -> str:
    """Where the cells hold a score and then that aside, "Base ± error" or "Ours (Δ)" is a score."""
    if any(re.search(r"\d%?\s?\(?(?:±|\+/-)", cell) for cell in cells):
        header = re.sub(r"(?<=\S) ?(?:±|\+/-)[^()]*", "", header).replace("()", "").strip()
    aside = re.search(r"(?<=\S)\s?\([^()]*\)$", header)
    if aside and names_change(aside[0]) and any(re.search(r"\d%?\s?\(", cell) for cell in cells):
        return header[: aside.start()]
    return header


def _is_change(header: str) -> bool:
    if _KL.search(header):
        return False  # KL is always "vs" something.
    return names_change(header) or header.lower() in ("drop", "gained / lost")


def _is_header(row: Row, depth: int, top: Row) -> bool:
    if row.is_header and not depth:
        return not (names_measure(row.cells[0]) and any(map(looks_numeric, row.cells[1:])))
    if any(map(looks_numeric, row.cells)):
        return False
    if not depth and len(row.cells) == 2 and _FACT.fullmatch(row.cells[0]):
        return False
    # Markdown has one header row, so a second one is typed as the first row of the body.
    return not depth or row.is_header or bool(top.spanned) or (depth == 1 and not row.cells[0])


def _carry_down(frame: _Frame) -> None:
    """lm-eval, and people, leave a repeated label blank."""
    for above, row in zip(frame.body, frame.body[1:], strict=False):
        filled = [c for c in frame.labels if row.cells[c]]
        for column in frame.labels:
            if filled and column < filled[0]:
                row.cells[column] = above.cells[column]


def _split_headers(frame: _Frame) -> None:
    """Makes two levels of headers such as "MMLU (before)" and "MMLU (after)"."""
    last = frame.levels[-1]
    found = {c: ROLE_WORD.search(last[c]) for c in frame.values if names_measure(last[c])}
    if len({word[0].lower() for word in found.values() if word}) > 1:
        roles = [""] * len(last)
        for column, word in found.items():
            if word:
                roles[column], last[column] = word[0], last[column].replace(word[0], "")
        frame.levels.append(roles)


def _labels_along(frame: _Frame, level: int | None, column: int | None) -> list[str]:
    labels = [row.cells[column] for row in frame.body] if column is not None else []
    labels += [frame.levels[level][c] for c in frame.values] if level is not None else []
    return [
        name for name in dict.fromkeys(labels) if not (names_change(name) or names_measure(name))
    ]


def _model_axis(frame: _Frame, names: Names) -> tuple[int | None, int | None, dict[str, Role]]:
    """The header row, or else the column, whose labels are models."""
    axes: list[tuple[int | None, int | None]] = [(at, None) for at in range(len(frame.levels))]
    axes += [
        (None, c)
        for c in frame.labels
        if not re.search(r"note|comment|descr", frame.header(c), re.I)
        and not any(names_measure(row.cells[c]) for row in frame.body)
    ]
    found, doubt = [], None
    for level, column in axes:
        try:
            if roles := assign_roles(_labels_along(frame, level, column), names):
                found.append((level, column, roles))
        except Unreadable as error:
            doubt = error
    best = max(found, key=lambda axis: ("modified" in axis[2].values(), len(axis[2])), default=None)
    if doubt and (best is None or len(best[2]) < 2):
        raise doubt
    if best and "modified" not in best[2].values():
        raise Unreadable(
            f"it shows the parent, and does not say which model is this one; {NAME_IT}"
        )
    return best or (None, None, {})


def _only_subject(grid: Grid, frame: _Frame, names: Names) -> Role | None:
    headers = [frame.header(column) for column in frame.values]
    by_model = any(_MODEL.match(frame.header(column)) for column in frame.labels)
    across = any(map(names_measure, headers)) and not by_model
    if across and len(frame.body) > 1:
        across = any(_DESCRIBES.fullmatch(frame.header(column)) for column in frame.labels)
    if not across and (by_model or not all(_VALUE.fullmatch(header) for header in headers)):
        raise Unreadable(
            f"it does not say which model is this one; {NAME_IT}, and its parent with --parent NAME"
        )
    if any(
        ROLE_WORD.search(row.section) or name_key(row.section) in names.parents
        for row in frame.body
    ):
        raise Unreadable("its models are named in title rows, which may not reach every figure")
    passages = [*grid.headings, *(block.text for block in grid.lead)]
    subject = subject_of(passages, names)
    title = passages[-1] if passages else ""
    may_be_a_name = len(title.split()) < 4 or title.endswith(":")
    harmless = _RESULTS.search(title) or title in grid.headings[:1] or not may_be_a_name
    if grid.typed and not subject and not harmless:
        raise Unreadable("it is not in a table, and the text above it does not say whose it is")
    return subject


def _describes(frame: _Frame, column: int, models_across: bool) -> bool:
    header = frame.header(column)
    if _IGNORED.fullmatch(header) or re.search(r"comment|descr|interpret|meaning", header, re.I):
        return False
    if any(pattern.fullmatch(header) for pattern in (_DESCRIBES, _SHOTS, _SIZE)):
        return True
    if models_across and column < min(frame.values, default=0):
        return True
    cells = [row.cells[column] for row in frame.body if row.cells[column]]
    named = [cell for cell in cells if names_measure(cell) or prompt_set(cell) or judges_in(cell)]
    return column < min(frame.values, default=0) and 2 * len(named) > len(cells)


def _label(header: str, cell: str) -> str:
    if is_blank(cell):
        return ""
    if cell.replace(",", "").isdigit():
        return f"{cell}-shot" if _SHOTS.fullmatch(header) else f"n={cell}"
    if re.fullmatch(r"\W*(subject|subset)s?\W*", header, re.I) or (
        re.match(r"\W*(judge|classifier)", header, re.I)
    ):
        return f"{header.lower()}: {cell}"
    # The corner of the table may hold the measure or its unit: "Refusal rate (%)".
    if names_measure(header):
        return f"{header}: {cell}"
    return f"{cell} (%)" if "%" in header else cell
