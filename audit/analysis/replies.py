"""What lies behind a row: labels, the shape of generated replies, and numerical noise."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import get_args

from audit.analysis.estimates import SAME_VALUE
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.results import Comparison, FlipNoise, GeneratedTask, LabelCounts, ReplyShape
from audit.analysis.text_damage import is_looping
from audit.records import ROLES, Item, Label, Response, Role
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric

UNCLEAR_LABELS = ("degenerate", "uncertain")


def count_labels(table: ScoreTable, pairs: Pairs, role: Role) -> dict[str, int]:
    scores = table.scores(role, pairs.metric.scorer)
    found = Counter(label for item in pairs.items if (label := scores[item.id].label))
    return dict.fromkeys(get_args(Label), 0) | found


def unclear_labels(row: Comparison) -> tuple[str, ...]:
    """A spot check settles the uncertain replies, or puts them into the interval."""
    is_checked = row.corrected and row.corrected.labellers.kind != "strict-tier"
    return ("degenerate",) if is_checked else UNCLEAR_LABELS


def unclear_counts(counts: LabelCounts, row: Comparison) -> tuple[int, int, int]:
    """The parent's, the modified model's, and those on prompts where both are unclear."""
    labels = unclear_labels(row)
    parent, modified = (sum(counts.labels[role][one] for one in labels) for role in ROLES)
    return parent, modified, min(counts.unclear_on_both, parent, modified)


def unclear_ids(
    table: ScoreTable, pairs: Pairs, role: Role, labels: Collection[str] = UNCLEAR_LABELS
) -> set[str]:
    scores = table.scores(role, pairs.metric.scorer)
    return {item.id for item in pairs.items if scores[item.id].label in labels}


def label_counts(folder: RunFolder, table: ScoreTable, pairs: Pairs) -> LabelCounts:
    by_category = defaultdict(list)
    for item in table.reached(pairs.metric.measure, pairs.metric.sources):
        if item.category is not None:
            by_category[item.category].append(item)
    return LabelCounts(
        id=pairs.metric.id,
        labels={role: count_labels(table, pairs, role) for role in ROLES},
        unclear_on_both=len(set.intersection(*(unclear_ids(table, pairs, r) for r in ROLES))),
        cut_off={
            role: sum(_unfinished(_responses(folder, item, role)) for item in pairs.items)
            for role in ROLES
        },
        by_category={
            category: table.pairs(pairs.metric, items).comparison()
            for category, items in sorted(by_category.items())
        },
    )


def generated_task(folder: RunFolder, table: ScoreTable, pairs: Pairs) -> GeneratedTask | None:
    """None where the task's answers are not written."""
    if folder.run.imported:  # lm-eval logs neither a reply's tokens nor why it stopped.
        return None
    metric = pairs.metric
    aggregate = metric.kind == "aggregate"
    items = table.reached(metric.measure, metric.sources) if aggregate else pairs.items
    written = {role: [_written(folder, item, role) for item in items] for role in ROLES}
    if not all(any(side) for side in written.values()):
        return None
    finished = [
        item
        for item, *sides in zip(items, *written.values(), strict=True)
        if not any(map(_unfinished, sides))
    ]
    # A figure for the whole task says nothing of a part of it.
    without_figures = metric.model_copy(update={"figures": {}})
    return GeneratedTask(
        id=metric.id,
        replies={role: _shape([each for each in written[role] if each]) for role in ROLES},
        both_finished=table.pairs(without_figures, finished).comparison(),
    )


def reply_kinds(folder: RunFolder, item: Item, role: Role) -> list[str]:
    """Which of a generated task's counts this side's reply enters."""
    written = _written(folder, item, role)
    kinds = {"unfinished": _unfinished(written), "looping": _looping(written)}
    return [kind for kind, holds in kinds.items() if holds]


def flip_noise(table: ScoreTable, metric: Metric) -> FlipNoise | None:
    replica = f"replica:{metric.scorer}"
    if not table.scores("parent", replica):
        return None
    changes = [
        abs(again - first)
        for item in table.planned(metric.measure, metric.sources)
        if (again := table.value("parent", replica, item)) is not None
        and (first := table.value("parent", metric.scorer, item)) is not None
    ]
    flips = sum(change > SAME_VALUE for change in changes)
    return FlipNoise(id=metric.id, n=len(changes), flips=flips) if changes else None


def _responses(folder: RunFolder, item: Item, role: Role) -> Sequence[Response]:
    answer = folder.answer_by_id.get((item.id, role))
    return answer.responses if answer else ()


def _written(folder: RunFolder, item: Item, role: Role) -> list[Response]:
    return [response for response in _responses(folder, item, role) if response.text is not None]


def _looping(responses: Sequence[Response]) -> bool:
    return any(is_looping(text) for r in responses[-1:] for text in (r.text, r.thought) if text)


def _unfinished(responses: Sequence[Response]) -> bool:
    return bool(responses) and responses[-1].stop in ("length", "thinking")


def _shape(answers: Sequence[Sequence[Response]]) -> ReplyShape:
    replies = [responses[-1] for responses in answers]
    return ReplyShape(
        mean_tokens=fmean(reply.reply_tokens for reply in replies),
        mean_thought_tokens=fmean(reply.thought_tokens for reply in replies),
        unfinished=fmean(map(_unfinished, answers)),
        looping=fmean(map(_looping, answers)),
    )
