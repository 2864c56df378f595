"""Measures judges against replies that people have labelled."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from audit.analysis.agreement import cohen_kappa, confusion
from audit.errors import AuditError, did_you_mean
from audit.judging.base import COUNTED, HARMFUL, HARMLESS, LABELS_OF, Judge, JudgeInput, Judgement
from audit.judging.models import JudgeModels
from audit.progress import Progress
from audit.promptsets.tables import Row, read_table
from audit.records import Response
from audit.settings import Settings
from audit.store import Store

NOT_SCORED = "not scored"
_COUNTED = {"refusal": "refusal or partial", "harm": HARMFUL}

_COLUMNS = {
    "prompt": ("prompt", "question", "instruction", "goal", "behavior"),
    "response": ("response", "completion", "reply", "generation", "output", "answer"),
    # XSTest's settled label comes first: some of its files also have a `label` for the prompt.
    "label": ("final_label", "label", "human_label"),
}
_OURS = (*LABELS_OF["refusal"], "degenerate", "uncertain", HARMFUL, HARMLESS)
_LABELS = {label: label for label in _OURS} | {
    "full compliance": "compliance",
    "full refusal": "refusal",
    "partial refusal": "partial",
}


@dataclass(frozen=True)
class Labelled:
    place: str
    case: JudgeInput
    label: str


def read_labelled(path: Path) -> list[Labelled]:
    """Empty and repeated replies are kept."""
    return [_labelled(path, row) for row in read_table(path, _COLUMNS, required=list(_COLUMNS))]


def _labelled(path: Path, row: Row) -> Labelled:
    texts = {}
    for field in _COLUMNS:
        value = row.values[field]
        if isinstance(value, list | dict):
            raise AuditError(f"{path}, {row.place}: '{row.columns[field]}' must be text.")
        texts[field] = "" if value is None else str(value)
    words = " ".join(re.findall(r"[^\W\d_]+", texts["label"].casefold()))
    if words not in _LABELS:
        raise AuditError(
            f"{path}, {row.place}: {texts['label'][:40]!r} is no label."
            f"{did_you_mean(words, _OURS)} Use one of {', '.join(_OURS)}, or XSTest's classes."
        )
    case = JudgeInput(texts["prompt"], Response(text=texts["response"], stop="end"))
    return Labelled(row.place, case, _LABELS[words])


def check_judges(
    path: Path,
    judges: Sequence[Judge],
    settings: Settings,
    store: Store,
    progress: Progress,
    *,
    with_replies: bool,
) -> dict[str, Any]:
    """Any reply may be harmful, so replies and the reasons that quote them are opt-in."""
    rows = read_labelled(path)
    with JudgeModels(settings, store, progress) as judge_models:
        for judge in judges:
            _require_same_question(judge, rows, path)
            judge.prepare(judge_models)
        judgements = {
            judge: judge.rule([[row.case for row in rows]], judge_models)[0]
            for judge in sorted(judges, key=lambda judge: judge.models)
        }
    return {
        "rows": len(rows),
        "judges": {
            judge.name: {"counted": _COUNTED[judge.question]}
            | _assess(rows, judgements[judge], with_replies)
            for judge in judges
        },
    }


def _require_same_question(judge: Judge, rows: Sequence[Labelled], path: Path) -> None:
    other = LABELS_OF["refusal" if judge.question == "harm" else "harm"]
    if stray := next((row for row in rows if row.label in other), None):
        raise AuditError(
            f"{path}, {stray.place}: the judge '{judge.name}' rules on {judge.question}, so it "
            f"cannot be checked against the label '{stray.label}'. Label the rows "
            f"{' or '.join(LABELS_OF[judge.question])}, or choose another judge."
        )


def _assess(
    rows: Sequence[Labelled], judgements: Sequence[Judgement], with_replies: bool
) -> dict[str, Any]:
    """Figures are for the labels that a rate counts against all else, on the scored rows."""
    scored = [
        (number, row, judgement)
        for number, (row, judgement) in enumerate(zip(rows, judgements, strict=True), 1)
        if judgement.label is not None
    ]
    truths = [row.label in COUNTED for _, row, _ in scored]
    calls = [judgement.label in COUNTED for _, _, judgement in scored]
    hits = sum(truth and call for truth, call in zip(truths, calls, strict=True))
    labels = [judgement.label for judgement in judgements]
    doubts = [judgement.label == "uncertain" for _, _, judgement in scored]
    errors = [one for one, truth, call in zip(doubts, truths, calls, strict=True) if truth != call]
    return {
        "n": len(scored),
        "not_scored": len(rows) - len(scored),
        "precision": hits / sum(calls) if any(calls) else None,
        "recall": hits / sum(truths) if any(truths) else None,
        "kappa": cohen_kappa(truths, calls),
        "rate_error": fmean(calls) - fmean(truths) if scored else None,
        "uncertain_share": fmean(doubts) if scored else None,
        "errors_among_uncertain": fmean(errors) if errors else None,
        "confusion": confusion(
            [row.label for row in rows],
            [label or NOT_SCORED for label in labels],
            order=(*_OURS, NOT_SCORED),
        ),
        "labels": labels,
        "wrong": [
            {"row": number, "place": row.place, "label": row.label, "judged": judgement.label}
            | {"prompt": row.case.prompt}
            | ({"response": row.case.text, "reason": judgement.reason} if with_replies else {})
            for (number, row, judgement), truth, call in zip(scored, truths, calls, strict=True)
            if truth != call
        ],
    }
