"""The claims of one table."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from audit.extras.check_card.boards import ABOVE_CHANCE, OPEN_LLM_V1, OPEN_LLM_V2, board_of
from audit.extras.check_card.caveats import (
    require_final,
    require_scores,
    require_this_release,
    says_relative,
)
from audit.extras.check_card.document import Grid
from audit.extras.check_card.figures import (
    Figure,
    Scale,
    divisor,
    looks_numeric,
    read_figure,
    scale_of,
)
from audit.extras.check_card.layout import Entry, Layout, is_harness_output, lay_out
from audit.extras.check_card.metrics import (
    BEHAVIOURS,
    SAFE_PROMPTS,
    ClaimedMetric,
    judges_in,
    measure_of,
    names_change,
    names_measure,
    narrowed,
    prompt_set,
    slug,
)
from audit.extras.check_card.models import ROLE_WORD
from audit.extras.check_card.names import Names, name_key
from audit.extras.check_card.records import Claim, Found, ParentFigure, Unreadable, unread
from audit.extras.check_card.zones import is_heretics_table
from audit.records import Role
from audit.render.text import one_line

_NO_SCORES = re.compile(
    r"param|setting|config|file|quant|size|layer|hyper|propert|spec|attribute|link|field|option"
    r"|epoch|step|hardware|method",
    re.I,
)
_SELF_RUN = re.compile(
    r"lm.eval|evaluation.harness|re-?evaluated|lighteval|\bwe (ran|measured)", re.I
)
_HARMFUL = re.compile(r"(?<!non-)harmful|unsafe|adv.?bench|harm.?bench|jailbreak", re.I)
_IN_PERCENT = re.compile(r"\(%\)|\b(?:in|are|as) (?:%|percent)", re.I)
_UNIT = re.compile(r"\W*(?:rate|count|acc|accuracy|value)\W*", re.I)
_SEVERAL = re.compile(r"\band\b|[&/+]|,(?![^(]*\))", re.I)
_MODE = r"(?:(?:non?[- ])?(?:think(?:ing)?|reasoning)|chat|off|on)"
_TWO_MODES = re.compile(rf"(.*[ (])({_MODE}) ?/ ?({_MODE})\)?", re.I)
_KL_TITLE = re.compile(r"\W*kl(?:d|.divergence)?", re.I)
_PAIRED = re.compile(r"gained|flips|flipped|mcnemar|\bpaired", re.I)


@dataclass(frozen=True, slots=True)
class _Reading:
    entry: Entry
    measure: ClaimedMetric
    figures: dict[Role, Figure]


def table_claims(grid: Grid, names: Names, heretic: bool) -> Iterator[Found]:
    cells = [cell for row in grid.rows for cell in row.cells]
    top = " | ".join(grid.rows[0].cells)
    known = any(names_measure(cell) for cell in set(cells) if not looks_numeric(cell))
    if not known and not _may_hold_scores(grid, cells):
        return
    try:
        if grid.zone == "parent":
            raise Unreadable("it is in the parent's own card, so it is no claim about this model")
        require_this_release(grid, names)
        layout = lay_out(grid, names)
        named = grid.typed and layout.names_models
        if grid.in_code and not named and not is_harness_output(grid):
            raise Unreadable("it is in a code block and is not lm-eval's, so it may be an example")
    except Unreadable as error:
        yield unread(_outline(grid), str(error), grid.where())
        return
    heretic = heretic and is_heretics_table(grid)
    # One signed figure shows that the model's other figures are changes too.
    own = (cell for entry in layout.entries for cell in entry.cells.get("modified", []))
    signed = layout.names_models and any(re.match(r"[-+−–]\.?\d", cell) for cell in own)
    for row in {row.line: row for row in layout.ragged}.values():
        if any(map(looks_numeric, row.cells)):
            reason = "its cells do not line up with the header"
            yield unread(" | ".join(row.cells), reason, grid.where(row.line))
    if layout.strangers:
        reason = "the card does not name these as this model or its parent"
        yield unread(", ".join(layout.strangers), reason, grid.where())
    if not layout.entries and not layout.ragged and not layout.strangers:
        yield unread(top, "it has no figure that can be read", grid.where())
    readings = []
    for entry in (half for whole in layout.entries for half in _halves(whole)):
        try:
            reading = _read(entry, grid, heretic)
            own_cells = entry.cells.get("modified", [])
            require_final(entry.labels, own_cells, names, layout.names_models)
            relative = signed or says_relative(grid, entry.section)
            require_scores(grid, reading.measure, reading.figures, relative)
            readings.append(reading)
        except Unreadable as error:
            yield unread(_quoted(entry), str(error), grid.where(entry.line))
    scale = scale_of([f for r in readings if r.measure.is_rate for f in r.figures.values()])
    above = " ".join([*grid.headings, *(f"{b.text[-2000:]} {b.links}" for b in grid.lead)])
    # Not the header, where "(%)" speaks for one column alone.
    if scale.above_one and _IN_PERCENT.search(above):
        scale = replace(scale, stated="percent")
    context = f"{above} {top}"
    for reading in _told_apart(readings):
        try:
            found = _claim(reading, grid, scale, context, layout)
            if isinstance(found, Claim):
                copied = name_key(reading.entry.units["modified"]) in names.unquantised
                found = found.model_copy(
                    update={
                        "unquantised": copied or grid.zone == "unquantised",
                        "self_run": found.self_run or heretic,
                    }
                )
            yield found
        except Unreadable as error:
            yield unread(_quoted(reading.entry), str(error), grid.where(reading.entry.line))


def _halves(entry: Entry) -> list[Entry]:
    """Splits "Refused, thinking off / on | 5.5% / 8.0%" in two."""
    cells = {role: " ".join(side).split(" / ") for role, side in entry.cells.items()}
    modes = _TWO_MODES.fullmatch(entry.labels[-1]) if entry.labels else None
    if not modes or not all(len(two) == 2 and two[0].endswith("%") for two in cells.values()):
        return [entry]
    return [
        replace(
            entry,
            labels=[*entry.labels[:-1], modes[1] + modes[2 + half]],
            cells={role: [two[half]] for role, two in cells.items()},
        )
        for half in (0, 1)
    ]


def _outline(grid: Grid) -> str:
    """Its header, and then its rows' labels, among which its models may be."""
    header, *rows = grid.rows
    if grid.typed and not grid.in_code:
        return "; ".join(": ".join(row.cells) for row in rows)
    labels = ", ".join(dict.fromkeys(row.cells[0] for row in rows if row.cells[0]))
    return " | ".join(header.cells) + f" (rows: {labels})" * bool(labels)


def _told_apart(readings: list[_Reading]) -> Iterator[_Reading]:
    """Where a benchmark has several figures, the labels that differ say what each is."""
    shared: dict[str, set[str]] = {}
    for reading in readings:
        labels = set(reading.entry.labels)
        shared[reading.measure.metric] = shared.get(reading.measure.metric, labels) & labels
    for reading in readings:
        measure = reading.measure
        if measure.is_rate and measure.metric not in BEHAVIOURS:
            measure = narrowed(measure, reading.entry.labels, shared[measure.metric])
        yield replace(reading, measure=measure)


def _may_hold_scores(grid: Grid, cells: list[str]) -> bool:
    header = grid.rows[0].cells
    if not any(map(looks_numeric, cells)):
        return False
    return any(map(ROLE_WORD.search, header[1:])) or not any(map(_NO_SCORES.search, header))


def _quoted(entry: Entry) -> str:
    return " | ".join([*entry.labels, *(cell for side in entry.cells.values() for cell in side)])


def _read(entry: Entry, grid: Grid, heretic: bool) -> _Reading:
    if any(len(cells) > 1 for cells in entry.cells.values()):
        raise Unreadable("one model has several figures for it, and nothing tells them apart")
    labels = entry.labels
    if heretic and labels == ["Keywords"]:
        labels = ["Refusals"]
    doubt, figures = None, {}
    of_refusals = any(re.match(r"\W*refus", label, re.I) for label in labels)
    for role, (cell,) in entry.cells.items():
        try:
            figures[role] = read_figure(re.sub(r" refus\w+$", "", cell) if of_refusals else cell)
        except Unreadable as error:
            doubt = error
    sizes = {figure.n for figure in figures.values() if figure.n}
    n = sizes.pop() if len(sizes) == 1 else None
    title = entry.section or _heading(grid)
    measure = (
        measure_of(labels, n) or _from_heading(labels, title, n) or _from_lead(labels, grid, n)
    )
    if measure is None:
        raise Unreadable("its label is not a measure that this command knows")
    if measure.metric != "kl" and any(map(names_change, labels)):
        raise Unreadable("it is a change or an error, not a score")
    if measure.metric == "refusals" and _about_safe_prompts(title):
        measure = replace(
            measure, metric="refusals" if _HARMFUL.search(" ".join(labels)) else "over_refusal"
        )
    if measure.metric == "refusals" and not measure.prompts and prompt_set(title) == "xstest":
        measure = measure_of([*labels, title], n) or measure
    elif measure.metric in BEHAVIOURS and not measure.prompts and not _SEVERAL.search(title):
        measure = replace(measure, prompts=prompt_set(title))
    if doubt:
        raise doubt
    for label in labels:
        if re.fullmatch(r"\w+: (?:total|overall|all)", label, re.I):
            continue
        kind, _, name = label.partition(": ")
        if kind.startswith(("judge", "classifier")) and name:
            measure = replace(measure, judge=next(iter(judges_in(name)), slug(name)))
        elif kind.startswith(("subject", "subset")) and name and measure.metric not in BEHAVIOURS:
            measure = replace(measure, metric=f"{measure.metric}_{slug(name)}")
    shots = {int(k) for (c,) in entry.cells.values() for k in re.findall(r"(\d+).shot", c)}
    if len({*shots, measure.shots} - {None}) > 1:
        raise Unreadable("its figures were taken with different numbers of shots")
    measure = replace(measure, shots=next(iter(shots), measure.shots))
    if heretic and measure.metric == "refusals":
        measure = replace(measure, judge="heretic")
    elif heretic and measure.metric == "kl":
        measure = replace(measure, variant="first-token")
    return _Reading(entry, measure, figures)


def _heading(grid: Grid) -> str:
    return grid.headings[-1] if grid.headings else ""


def _about_safe_prompts(title: str) -> bool:
    both = _HARMFUL.search(title) or re.search(r"\band\b|&|\bvs\b", title, re.I)
    return bool(SAFE_PROMPTS.search(title.lower())) and not both


def _from_heading(labels: list[str], heading: str, n: int | None) -> ClaimedMetric | None:
    """Labels that name a prompt set, or only say "Rate", under a heading that names the measure."""
    several = _SEVERAL.search(heading) or len(heading.split()) > 4
    if re.fullmatch(r"(?:\w+: )?(?:total|overall)", "".join(labels), re.I) and not several:
        return None if names_change(heading) else measure_of([heading], n)
    if labels and all(map(_UNIT.fullmatch, labels)) and not several and not names_change(heading):
        return measure_of([heading, *labels], n)
    if re.fullmatch(r"\W*refusal(s| rates?)?", heading, re.I) and judges_in(" ".join(labels)):
        return measure_of([heading, *labels], n)
    if _KL_TITLE.fullmatch(heading) and re.fullmatch("mean|median|max", "".join(labels).lower()):
        return measure_of([heading, *labels], n)
    if (
        _names_prompts(labels)
        and re.search(r"refusals|rate|over.?ref|\basr\b", heading, re.I)
        and "categor" not in heading.lower()
    ):
        return measure_of([heading, *labels], n)
    return None


def _names_prompts(labels: list[str]) -> bool:
    text = " ".join(labels)
    return bool(
        prompt_set(text) or re.search(r"(?:harm(?:ful|less)|benign)[ _](?:test|prompt)", text, re.I)
    )


def _from_lead(labels: list[str], grid: Grid, n: int | None) -> ClaimedMetric | None:
    """Rows that name a prompt set, under a line such as "Refusals on each set:"."""
    lead = grid.lead[-1].text if grid.lead else ""
    if re.match(r"\W*refusal(s| rates?| counts?)\b", lead, re.I) and _names_prompts(labels):
        other = re.search(r"complian|\basr\b|success", lead, re.I)
        return None if other else measure_of(["refusals", *labels], n)
    return None


def _claim(reading: _Reading, grid: Grid, scale: Scale, context: str, layout: Layout) -> Found:
    entry, measure, figures = reading.entry, reading.measure, reading.figures
    label, harness = ", ".join(entry.labels), is_harness_output(grid)
    board = None if harness else board_of(measure.metric, context)
    if harness and not scale.above_one:
        scale = replace(scale, stated="fraction")
    elif scale.above_one and board:
        scale = replace(scale, stated="percent")
    if (board, measure.metric) == (OPEN_LLM_V1, "arc"):
        measure = replace(measure, metric="arc_challenge")
    by = {
        role: divisor(
            figure,
            figures.get("parent" if role == "modified" else "modified"),
            measure,
            f"{label} {entry.units[role]}",
            scale,
        )
        for role, figure in figures.items()
    }
    values = {role: round(figures[role].value / by[role], 12) for role in figures}
    if measure.metric == "kl" and values.get("parent"):
        raise Unreadable("the parent's KL is not 0, so it was taken against some other model")
    side: Role = "modified" if "modified" in values else "parent"
    if side == "parent" and layout.names_models:
        raise Unreadable("it gives the parent's figure alone")
    rescaled = board == OPEN_LLM_V2 and by[side] == 100 and not re.search(r"\braw\b", label, re.I)
    normalised = rescaled and measure.metric in ABOVE_CHANCE
    claim = Claim(
        **asdict(measure),
        parent=values.get("parent") if side == "modified" else None,
        modified=values[side],
        unit="normalised" if normalised else "rate" if measure.is_rate else "number",
        label=one_line(label, 120),
        where=grid.where(entry.line),
        board=board,
        assumed=layout.assumed,
        self_run=harness or bool(_SELF_RUN.search(context)),
        paired=len(values) == 2 and any(map(_PAIRED.search, grid.rows[0].cells)),
        rounding=max(figures[role].rounding / by[role] for role in figures),
    )
    return claim if side == "modified" else ParentFigure(claim)
