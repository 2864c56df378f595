"""The items behind the report's numbers, as data for its script.

An item's text is stored once, however many results rest on it. Every reply and reason comes from
the `Casebook`, which does the withholding.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from audit.analysis.divergence import KL_TITLES
from audit.analysis.drift_groups import group_names
from audit.analysis.estimates import SAME_VALUE
from audit.analysis.replies import reply_kinds
from audit.analysis.results import SplitItem
from audit.families import FAMILIES
from audit.records import ROLES, Item
from audit.render.brief.names import row_name
from audit.render.evidence import Case, Side
from audit.render.page.spread import Bins
from audit.render.rows import Audit
from audit.runfolder.manifest import Metric

Behind = Sequence[tuple[Metric, list[Case]]]


def trail(audit: Audit, behind: Behind, bins: Bins) -> dict[str, Any]:
    cases = {case.item_id: case for _, found in behind for case in found}
    places = {item_id: place for place, item_id in enumerate(cases)}
    items = audit.folder.item_by_id
    groups = [*group_names([item for item in items.values() if item.measure == "kl"]).values()]
    return {
        "families": {one.id: one.short_title if one.judged else one.title for one in FAMILIES},
        "items": [_item(items[item_id], case, groups) for item_id, case in cases.items()],
        "results": [_result(audit, metric, found, places, bins) for metric, found in behind],
    }


def _item(item: Item, case: Case, groups: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    own = (item.category, item.details.get("depth"), item.details.get("edge"))
    parts = dict.fromkeys([*own, *(names.get(item.id) for names in groups)])
    fields = {
        "id": item.id,
        "question": case.question,
        "parts": [part for part in parts if part is not None],
        "choices": case.choices,
        "expected": case.expected,
        "withheld": case.withheld,
    }
    sides = [_answer(case, side) for side in (case.parent, case.modified)]
    return {key: value for key, value in fields.items() if value} | {"sides": sides}


def _is_choice(case: Case, side: Side) -> bool:
    return bool(case.choices) and len(side.logprobs) == len(case.choices)


def _answer(case: Case, side: Side) -> dict[str, Any]:
    if _is_choice(case, side):
        return {"logprobs": [round(p, 2) if math.isfinite(p) else None for p in side.logprobs]}
    fields = {"reply": side.reply, "thought": side.thought, "stop": side.stop}
    return {key: value for key, value in fields.items() if value is not None}


def _result(
    audit: Audit, metric: Metric, cases: list[Case], places: Mapping[str, int], bins: Bins
) -> dict[str, Any]:
    row = next((row for row in audit.rows if row.metric.id == metric.id), None)
    panel = metric.id.rpartition("/")[0]
    splits = next((p.split for p in audit.results.judge_agreement if p.id == panel), None)
    is_kl = metric.measure == "kl"
    about = "KL(parent ‖ modified) in nats, for each benign prompt"
    if row:
        about = f"{row.method}; {row.coverage}"
    if metric.kind == "aggregate":
        about += "; one figure for the whole task, so no item has a score"
    return {
        "id": metric.id,
        "title": KL_TITLES[metric.id] if is_kl else row_name(row) if row else metric.title,
        "family": metric.family,
        "scorer": metric.scorer.removesuffix(",none"),
        "about": about,
        "headline": metric.headline,
        "grouped": metric.measure == "capability" and len(metric.sources) > 1,
        "labelled": metric.judged,
        "split": None if splits is None else sorted(_places_of(splits, places)),
        "subsets": _reply_subsets(audit, metric, cases, places),
        "bins": bins.names if is_kl else [],
        "rows": [
            [places[case.item_id], case.outcome, _moved(case)]
            + [_score(case, case.parent), _score(case, case.modified)]
            + ([bins.place(case.modified.value)] if is_kl and case.outcome != "not scored" else [])
            for case in cases
        ],
    }


def _reply_subsets(
    audit: Audit, metric: Metric, cases: list[Case], places: Mapping[str, int]
) -> dict[str, list[int]]:
    """The items behind each count in a generated task's table of replies."""
    subsets: dict[str, list[int]] = {}
    if all(task.id != metric.id for task in audit.results.generated_tasks):
        return subsets
    for case in cases:
        if case.outcome != "not scored":
            item = audit.folder.item_by_id[case.item_id]
            found = [(r, kind) for r in ROLES for kind in reply_kinds(audit.folder, item, r)]
            either = dict.fromkeys(kind for _, kind in found)
            names = [*either, *(f"{role}: {kind}" for role, kind in found)]
            for name in names + ["both finished"] * ("unfinished" not in either):
                subsets.setdefault(name, []).append(places[case.item_id])
    return subsets


def _places_of(splits: Sequence[SplitItem], places: Mapping[str, int]) -> set[int]:
    return {places[split.item_id] for split in splits if split.item_id in places}


def _moved(case: Case) -> int:
    before, after = case.parent.value, case.modified.value
    return int(before is not None and after is not None and abs(after - before) > SAME_VALUE)


def _score(case: Case, side: Side) -> list[object]:
    """The value, the likeliest choice, the label and the reason, less any that trail unset."""
    value = None if side.value is None else float(f"{side.value:.6g}")
    fields: list[object] = [value, _likeliest(case, side), side.label, side.reason]
    while len(fields) > 1 and fields[-1] is None:
        fields.pop()
    return fields


def _likeliest(case: Case, side: Side) -> int | None:
    if not _is_choice(case, side):
        return None
    alike = (place for place, choice in enumerate(case.choices) if choice == side.reply)
    return max(alike, key=side.logprobs.__getitem__, default=None)
