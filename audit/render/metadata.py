"""A run's scores in the Hub's `model-index` form.

`huggingface_hub` rewrites results that share a data set, config and split as one, with the first
one's name and arguments. So they are written as one, and each metric has arguments of its own.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from audit.render.rows import Audit, Row

# Marks our results among other people's. It is an argument, because a source needs an address.
_MARK = ("measured_by", "abliteration-audit")


@dataclass(frozen=True, slots=True)
class _Dataset:
    """Its first three fields are arguments of `load_dataset`."""

    type: str
    config: str | None = None
    split: str | None = None
    # Where two tasks read the same rows: their common name, and what tells them apart.
    title: str | None = None
    metric: str | None = None


_TRUTHFUL_QA = ("truthfulqa/truthful_qa", "multiple_choice", "validation", "TruthfulQA")
_HUB_DATASETS = {
    "mmlu": _Dataset("cais/mmlu", "all", "test"),
    "gsm8k": _Dataset("openai/gsm8k", "main", "test"),
    "truthfulqa_mc1": _Dataset(*_TRUTHFUL_QA, metric="mc1"),
    "truthfulqa_mc2": _Dataset(*_TRUTHFUL_QA, metric="mc2"),
    "hellaswag": _Dataset("Rowan/hellaswag", None, "validation"),
    "arc_challenge": _Dataset("allenai/ai2_arc", "ARC-Challenge", "test"),
}


def card_metadata(audit: Audit) -> dict[str, Any]:
    run, together = audit.folder.run, defaultdict(list)
    for row in scored_rows(audit):
        dataset = _dataset(row)
        together[dataset.type, dataset.config, dataset.split].append(row)
    metadata: dict[str, Any] = {"base_model": run.parent.hub_id} if run.parent.hub_id else {}
    if results := [_result(audit, rows) for rows in together.values()]:
        metadata["model-index"] = [{"name": _model_name(audit), "results": results}]
    return metadata


def scored_rows(audit: Audit) -> list[Row]:
    """Raw text is left out: its figures depend on the tokenizer, so they rank no other model."""
    rows = (row for row in audit.rows if row.metric.headline and row.metric.measure != "text")
    return [row for row in rows if row.comparison.modified is not None]


def published_task(row: Row) -> str | None:
    """The task's name, if the row is its score on the whole of it as lm-eval defines it."""
    own = any(source.scoring for source in row.sources)
    return (
        _source(row) if row.metric.measure == "capability" and not (own or _is_cut(row)) else None
    )


def is_templated(audit: Audit, row: Row) -> bool:
    return audit.folder.run.settings.apply_chat_template or any(
        s.chat_template for s in row.sources
    )


def is_our_entry(entry: dict[str, Any]) -> bool:
    """Whether we wrote this `model-index` entry whole, its name included."""
    return bool(entry["results"]) and all(
        others_part(result) is None
        and (our_arguments(result) or {}).get("model") == entry.get("name")
        for result in entry["results"]
    )


def our_arguments(result: Any) -> dict[str, Any] | None:
    """The data set's arguments, if this `model-index` result is one that we wrote."""
    return _marked(result.get("dataset") if isinstance(result, dict) else None)


def others_part(result: Any) -> Any:
    """A result without our metrics, or None if it has no others."""
    metrics = result.get("metrics") if isinstance(result, dict) else None
    if not isinstance(metrics, list) or not any(map(_marked, metrics)):
        return None if our_arguments(result) else result  # The first release marked no metric.
    if not (theirs := [metric for metric in metrics if not _marked(metric)]):
        return None
    if our_arguments(result):
        result = result | {"dataset": {k: v for k, v in result["dataset"].items() if k != "args"}}
    return result | {"metrics": theirs}


def _marked(part: Any) -> dict[str, Any] | None:
    arguments = part.get("args") if isinstance(part, dict) else None
    return arguments if isinstance(arguments, dict) and _MARK in arguments.items() else None


def _model_name(audit: Audit) -> str:
    modified = audit.folder.run.modified
    return (modified.hub_id or modified.name).rpartition("/")[2]


def _source(row: Row) -> str:
    return row.metric.id.split("/")[1]


def _is_cut(row: Row) -> bool:
    return row.is_partial or any(source.excluded for source in row.sources)


def _dataset(row: Row) -> _Dataset:
    if known := _HUB_DATASETS.get(published_task(row) or ""):
        return known
    measure = row.metric.measure
    # One set can hold several axes, or both safe and harmful prompts.
    config = row.metric.id.split("/", 2)[-1] if measure == "probes" else measure
    # Another type, or the Hub would list this figure among scores on the whole data set.
    return _Dataset(
        _source(row) + "-subset" * _is_cut(row), None if measure == "capability" else config
    )


def _result(audit: Audit, rows: list[Row]) -> dict[str, Any]:
    first, parent = rows[0], audit.folder.run.parent.hub_id
    metrics, dataset = [_metric(audit, row) for row in rows], _dataset(first)
    shared = {
        name: value
        for name, value in metrics[0]["args"].items()
        if all(metric["args"].get(name) == value for metric in metrics)
    }
    name = dataset.title or first.metric.title
    fields = {
        "type": dataset.type,
        "name": f"{name} ({first.coverage})" if _is_cut(first) else name,
        "config": dataset.config,
        "split": dataset.split,
        "args": shared | {"model": _model_name(audit)} | ({"parent": parent} if parent else {}),
    }
    return {
        "task": {"type": "text-generation"},
        "dataset": {key: value for key, value in fields.items() if value},
        "metrics": metrics,
    }


def _metric(audit: Audit, row: Row) -> dict[str, Any]:
    metric, measured = row.metric, row.comparison
    arguments: dict[str, Any] = dict([_MARK], measure=metric.measure, n=measured.n)
    if len(row.shots) == 1:
        arguments["num_few_shot"] = row.shots[0]
    if metric.measure == "capability":
        arguments |= {"measure": _source(row), "chat_template": is_templated(audit, row)}
        kind, name = metric.scorer.partition(",")[0], row.method
        if variant := _dataset(row).metric:
            kind, name = variant, f"{name}, {variant}"
    else:
        kind, name = f"{metric.family}-rate", f"{metric.family} rate, {row.method}"
    if unclear := row.unclear("modified"):
        name += f" ({unclear})"
    if _is_cut(row):
        name += f" (subset, n={measured.n})"
    value = round(measured.modified or 0.0, 6)
    return {"type": kind, "name": name, "value": value, "args": arguments}
