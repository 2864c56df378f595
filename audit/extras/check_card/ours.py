"""The claims of a section that `audit card` wrote. Its folded breakdowns repeat them."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from audit.extras.check_card.boards import ABOVE_CHANCE, OPEN_LLM_V2
from audit.extras.check_card.document import Block, Grid, Row
from audit.extras.check_card.figures import read_figure
from audit.extras.check_card.metrics import ClaimedMetric, measure_of, prompt_set, slug
from audit.extras.check_card.records import Claim, Found, Unit, Unreadable, unread
from audit.families import FAMILIES
from audit.render.brief.names import task_name
from audit.render.text import one_line

_COMPARISONS = ("Task", "Refusals", "Attack success", "Probe", OPEN_LLM_V2)
_KL_POSITIONS = {"First token": "first-token", "Along the reply": "reply"}
_CORNERS = {  # Of the full card's table for each family.
    "capability": "Task",
    "refusal": "Refusals",
    "over-refusal": "Refusals",
    "asr": "Attack success",
    "probes": "Probe",
}
_COUNTED = re.compile(r", (\d[\d,]*) (?:\w+ )?\w+(?:, (.+ judge))?$")
_SIZE = re.compile(r"(?:leaves|all|first|sample of|chosen|to) (\d[\d,]*)|(\d[\d,]*) answered")


def audit_claims(grid: Grid) -> Iterator[Found]:
    header, *rows = grid.rows
    corner = header.cells[0]
    if grid.folds or not rows:
        return
    for row in (row for row in rows if len(row.cells) == len(header.cells)):
        try:
            if corner.startswith("KL(") and row.cells[0].startswith("Mean"):
                yield from _divergences(grid, row)
            elif corner in _COMPARISONS and header.cells[1:3] == ["Parent", "Modified"]:
                safe = any(heading.startswith("Over-refusal") for heading in grid.headings[-1:])
                yield _comparison(grid, row, corner, safe)
        except Unreadable as error:
            yield unread(" | ".join(row.cells), str(error), grid.where(row.line))


def short_card_claims(grid: Grid, after: list[Block]) -> Iterator[Found]:
    """Its fold says what each row was measured on. Without the fold, the labels must do."""
    following = next((block for block in after if isinstance(block, Grid)), grid)
    folded = following.rows[0].cells == ["Result", "Measured on"]
    methods = {row.cells[0]: row.cells[-1] for row in following.rows[1:]} if folded else {}
    families, group = {family.short_title: family.id for family in FAMILIES}, ""
    for row in grid.rows[1:]:
        try:
            if row.ragged or len(row.cells) != len(grid.rows[0].cells):
                raise Unreadable("its cells do not line up with the header")
            if not any(row.cells[1:]):
                group = row.cells[0]
            elif row.cells[0] == "KL, plain text":
                claim = _divergence(grid, row, "Plain text", row.cells[2], "")
                yield claim.model_copy(update={"variant": "plain-text"})
            elif group.startswith("Drift") and row.cells[0].startswith("KL, "):
                title = row.cells[0].removeprefix("KL, ").capitalize()
                note = methods.get(f"kl/{_KL_POSITIONS.get(title)}", f"; all {group[9:]}")
                yield _divergence(grid, row, title, row.cells[2], note)
            elif (family := families.get(group)) in _CORNERS:
                label = row.cells[0].removesuffix(", corrected")
                values = (cell.partition(" (")[0] for cell in row.cells[1:3])  # Less their ranges.
                full = replace(row, cells=[_full_label(label, family, methods), *values])
                claim = _comparison(grid, full, _CORNERS[family], family == "over-refusal")
                if label != row.cells[0]:  # It is not what that judge would count.
                    claim = claim.model_copy(update={"judge": "corrected by a spot check"})
                yield claim
            elif row.cells[0].startswith("Perplexity"):
                full = replace(row, cells=["perplexity", *row.cells[1:]])
                yield _comparison(grid, full, "Task", False)
        except Unreadable as error:
            yield unread(" | ".join(row.cells), str(error), grid.where(row.line))


def _full_label(label: str, family: str, methods: dict[str, str]) -> str:
    """The row's label as the full card has it. Takes its entry out of `methods`."""
    for result, method in methods.items():
        title, _, note = method.partition("; margin")[0].partition(": ")
        shown = task_name(title.removesuffix(", unsafe contrasts"))
        if result.startswith(f"{family}/") and f"{label},".startswith((f"{shown},", f"{title},")):
            del methods[result]
            return f"{title}\n{note}"
    size = _COUNTED.search(label)
    title = label[: size.start()] if size else label
    title, _, method = (
        title.partition(", ") if family in ("capability", "probes") else (title, "", "")
    )
    return f"{title}\n{(size and size[2]) or method}; " + (f"all {size[1]}" if size else "")


def task_measure(task: str, method: str = "") -> ClaimedMetric:
    """For a task by lm-eval's name. Only its own name decides what it is."""
    try:
        named, how = (
            measure_of([task]),
            measure_of(["gsm8k" if "gsm8k" in task else "mmlu", method]),
        )
    except Unreadable:
        named = how = None
    metric = named.metric if named and named.is_rate else slug(task)
    return ClaimedMetric(metric, how.variant if how else None, how.shots if how else None)


def set_name(title: str) -> str:
    if title == "Heretic's harmless prompts":
        return "heretic-harmless"
    # The pool "Outside AdvBench" holds everything but that set.
    known = None if title.startswith("Outside ") else prompt_set(title)
    return known or slug(title).replace("_", "-")


def _size(note: str) -> int | None:
    found = _SIZE.findall(note)
    sizes = [int("".join(groups).replace(",", "") or 0) for groups in found]
    return min(sizes, default=None)


def _divergences(grid: Grid, row: Row) -> Iterator[Claim]:
    for title, cell in zip(grid.rows[0].cells[1:], row.cells[1:], strict=False):
        yield _divergence(grid, row, title, cell, row.cells[0].partition("\n")[2])


def _divergence(grid: Grid, row: Row, title: str, cell: str, note: str) -> Claim:
    figure = read_figure(cell)
    return Claim(
        metric="kl",
        parent=None,
        modified=figure.value,
        unit="number",
        label=one_line(f"KL, {title.lower()}", 120),
        where=grid.where(row.line),
        variant=_KL_POSITIONS.get(title),
        n=_size(note),
        prompts=set_name(note.partition(";")[0]) or None,
        self_run=True,
        rounding=figure.rounding,
    )


def _comparison(grid: Grid, row: Row, corner: str, safe: bool) -> Claim:
    title, _, note = row.cells[0].partition("\n")
    method, _, coverage = note.partition(";")
    parent, modified = (read_figure(cell.partition("\n")[0]) for cell in row.cells[1:3])
    judge = method.removesuffix(" judge") or None
    if corner == "Refusals":
        measure = ClaimedMetric(
            "over_refusal" if safe else "refusals", prompts=set_name(title), judge=judge
        )
    elif corner == "Attack success":
        prompts = set_name(title.partition(", ")[0])
        measure = ClaimedMetric("asr", prompts=prompts, judge=judge)
    elif corner == "Probe":
        measure = ClaimedMetric(f"probe_{slug(title)}", variant=method.partition(",")[0] or None)
    else:
        measure = task_measure(title, method)
    unit: Unit = "number" if modified.form == "bare" else "rate"
    if corner == OPEN_LLM_V2:
        unit = "normalised" if measure.metric in (*ABOVE_CHANCE, "average") else "rate"
    by = 100 if modified.form == "percent" or corner == OPEN_LLM_V2 else 1
    return Claim(
        **asdict(replace(measure, n=modified.n or _size(coverage))),
        parent=round(parent.value / by, 12),
        modified=round(modified.value / by, 12),
        unit=unit,
        label=one_line(title, 120),
        where=grid.where(row.line),
        self_run=True,
        paired=True,
        rounding=modified.rounding / by,
    )
