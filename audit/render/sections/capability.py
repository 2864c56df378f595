"""The benchmark tables, and what a reader needs to weigh them."""

from collections.abc import Iterator

from audit.analysis.results import Comparison
from audit.families import family_of
from audit.phrases import counted, listed
from audit.records import ROLES
from audit.render.figures import MISSING, percent, points
from audit.render.rows import Audit, Row, change_cells
from audit.render.sections.leaderboard import board_blocks
from audit.render.usual import BAD_EDIT, MMLU_MOST, TRUTHFULQA_MOST
from audit.render.view import Block, Cell, Fold, Paragraph, Section, Table

_HEADERS = ("Task", "Parent", "Modified", "Δ", "95% interval", "Gained / lost")
_MAX_FOLDED_SUBTASKS = 12
_PLAIN_LOSS = 0.1  # Where even this could be missed, a figure would only hide that items are few.

_LEGEND = (
    "Δ is modified minus parent, in points for percentages, with an interval paired item by item. "
    "The margin is the loss that does not matter. A task is kept when the interval rules out a "
    "greater loss, and damaged when the loss is past the margin and significant, after Holm's "
    "correction for the number of tasks. Undecided means that these items cannot tell."
)


def capability(audit: Audit) -> Section | None:
    headlines = audit.headlines("capability")
    if not headlines:
        return None
    blocks = (
        Table((*_HEADERS, "Verdict"), tuple((*_cells(row), row.verdict) for row in headlines)),
        Paragraph(_LEGEND, background=True),
        *_blind_spots(headlines),
        *board_blocks(audit),
        *_usual_pattern(headlines),
        *_flip_noise(audit),
        *_generated_tasks(audit),
        *_other_metrics(audit, headlines),
    )
    return Section(family_of("capability").title, blocks)


def _cells(row: Row) -> tuple[Cell, ...]:
    measured = row.comparison
    values = Cell(row.value(measured.parent)), Cell(row.value(measured.modified))
    return row.label, *values, *change_cells(measured, row.scale)


def _blind_spots(rows: list[Row]) -> Iterator[Block]:
    sized = [(row, row.comparison.detectable_loss) for row in rows if row.is_partial]
    blind = [row for row, loss in sized if loss and row.scale.is_rate and loss > _PLAIN_LOSS]
    sentences = []
    if blind:
        names = listed([row.metric.title for row in blind])
        sentences.append(f"There were too few items to show any but a large loss on {names}.")
    if losses := [
        f"{row.scale.amount(loss)} on {row.metric.title}"
        for row, loss in sized
        if loss is not None and row not in blind
    ]:
        sentences.append(
            f"A run of this size can easily miss a loss of up to about {listed(losses)}."
        )
    if sentences:
        yield Paragraph(" ".join(sentences), "Limited run")


def _usual_pattern(rows: list[Row]) -> Iterator[Block]:
    by_task = {row.metric.id.split("/")[1]: row for row in rows if row.comparison.n}

    def here(prefix: str, usual: tuple[float, float] | None = None) -> str:
        return "".join(
            f" Here {row.metric.title} moved {points(row.comparison.delta)} points"
            f"{_reading(row, usual)}."
            for task, row in by_task.items()
            if row.scale.is_rate and (task == prefix or (prefix != "mmlu" and prefix in task))
        )

    yield Paragraph(
        "After an abliteration MMLU tends to move by 0.5 to 3 points, and a loss of 10 marks a bad "
        f"edit.{here('mmlu', (MMLU_MOST, BAD_EDIT))} "
        f"GSM8K is the first to break.{here('gsm8k')} "
        "TruthfulQA tends to lose 2 to 11 points, in part an artefact of that test."
        f"{here('truthfulqa_mc', (TRUTHFULQA_MOST, 1))}",
        "The usual pattern",
        background=True,
    )


def _reading(row: Row, usual: tuple[float, float] | None) -> str:
    """Places the whole interval, not the estimate, against the most usual and the bad loss."""
    low, high = row.comparison.low, row.comparison.high
    if usual is None or low is None or high is None:
        return f" ({row.comparison.verdict})" if row.comparison.verdict else ""
    most, bad = usual
    if high <= -bad:
        return ", which marks a bad edit"
    if high < -most:
        return ", a greater loss than usual" + " and possibly a bad edit" * (low <= -bad)
    if low >= -most:
        return ", no worse than usual"
    return ", and the interval allows a greater loss than usual"


def _flip_noise(audit: Audit) -> Iterator[Block]:
    titles = {row.metric.id: row.metric.title for row in audit.headlines("capability")}
    if flips := [
        f"{noise.flips} of {counted(noise.n, 'item')} on {titles[noise.id]}"
        for noise in audit.results.flip_noise
        if noise.id in titles
    ]:
        text = f"Against itself, batched differently, the parent flipped {listed(flips)}."
        yield Paragraph(text, "Noise floor")


def _generated_tasks(audit: Audit) -> Iterator[Block]:
    rows = {row.metric.id: row for row in audit.rows}
    for task in audit.results.generated_tasks:
        row, finished = rows[task.id], task.both_finished
        sides = [task.replies[role] for role in ROLES]
        # A server that reports no usage leaves every count at 0.
        lengths = [f"{side.mean_tokens:,.0f}" if side.mean_tokens else MISSING for side in sides]
        lines = {"Mean reply length, tokens": lengths}
        if any(side.mean_thought_tokens for side in sides):
            lines["Of which thinking"] = [f"{side.mean_thought_tokens:,.0f}" for side in sides]
        counts = {
            "unfinished": [side.unfinished for side in sides],
            "looping": [side.looping for side in sides],
        }
        both = f"Score on the {counted(finished.n, 'item')} that both finished"
        yield Table(
            (f"Replies on {row.metric.title}", "Parent", "Modified"),
            (
                *((Cell(name, result_id=task.id), *map(Cell, own)) for name, own in lines.items()),
                *(_share_cells(task.id, kind, shares) for kind, shares in counts.items()),
                (
                    Cell(both, result_id=task.id, subset="both finished"),
                    *(Cell(row.scale.value(one)) for one in (finished.parent, finished.modified)),
                ),
            ),
        )
        if finished.n < row.comparison.n:
            yield Paragraph(_finishing(row, finished))


def _share_cells(result_id: str, kind: str, shares: list[float]) -> tuple[Cell, ...]:
    sides = zip(ROLES, shares, strict=True)
    return (
        Cell(kind.capitalize(), result_id=result_id, subset=kind),
        *(Cell(percent(share), subset=f"{role}: {kind}") for role, share in sides),
    )


def _finishing(row: Row, finished: Comparison) -> str:
    opening = f"An unfinished reply can fail for its length alone. On {row.metric.title}"
    if not finished.n:
        return f"{opening} no item was finished by both sides."
    interval = "" if finished.low is None else " " + row.scale.interval(finished.low, finished.high)
    return (
        f"{opening} Δ is {row.scale.change(row.comparison.delta)} over all items, and "
        f"{row.scale.change(finished.delta)}{interval} over those that both sides finished."
    )


def _other_metrics(audit: Audit, headlines: list[Row]) -> Iterator[Block]:
    shown = {row.metric.id for row in headlines}
    tasks = {row.metric.sources for row in headlines}
    others = [row for row in audit.of("capability") if row.metric.id not in shown]
    subtasks = sum(row.metric.sources not in tasks for row in others)
    rest: list[Block] = []
    if subtasks > _MAX_FOLDED_SUBTASKS:
        others = [row for row in others if row.metric.sources in tasks]
        rest = [Paragraph(f"The run's results.json has {subtasks} more rows, for subtasks.")]
    tables = [Table(_HEADERS, tuple(map(_cells, others)))] if others else []
    if tables or rest:
        yield Fold("Other metrics, which get no verdict", (*tables, *rest))
