"""Parts an auditor's items into those that its trials see, and those that it holds out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from copy import copy

from audit.files import digest
from audit.measures.base import Measure
from audit.normalise import normalised
from audit.pipeline.side_result import Evaluation, SideResult
from audit.records import Item


def held_out_ids(measures: Sequence[Measure], share: float, seed: int) -> set[str]:
    """A seeded `share` of each task and set. All askings of one question stay together."""
    held: dict[str, bool] = {}  # By wording, since two sets may have a prompt in common.
    ids = set()
    for measure in measures:
        for questions in _questions_by_source(measure.items):
            fresh = sorted(questions.keys() - held.keys(), key=lambda one: digest(seed, one))
            wanted = min(max(round(share * len(questions)), 1), len(questions) - 1)
            wanted -= sum(held.get(wording, False) for wording in questions)
            held |= {wording: rank < wanted for rank, wording in enumerate(fresh)}
            ids |= {item.id for wording, own in questions.items() if held[wording] for item in own}
    return ids


def _questions_by_source(items: Sequence[Item]) -> list[dict[str, list[Item]]]:
    wordings: dict[str, str] = {}
    sources: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        own = normalised(item.question) or item.id
        wording = wordings.setdefault(item.cluster or item.origin or item.id, own)
        sources[item.source][wording].append(item)
    return list(sources.values())


def part_of(baseline: Evaluation, ids: Collection[str]) -> Evaluation:
    """The parent's answers to these items, under measures that have no others."""
    parts = {}
    for measure, answered in baseline.by_measure.items():
        part = copy(measure)  # It shares what the measure has learnt from the parent.
        part.items = [item for item in measure.items if item.id in ids]
        if not part.items:
            continue
        used = Counter(source for source, _ in {(i.source, i.origin or i.id) for i in part.items})
        part.sources = [
            source.model_copy(update={"used": used[source.name], "selection": "sample"})
            if used[source.name] < source.used
            else source
            for source in measure.sources
            if used[source.name] or source.measure == "capability"  # A group lists all its tasks.
        ]
        parts[part] = SideResult(
            [answer for answer in answered.answers if answer.item_id in ids],
            [score for score in answered.scores if score.item_id in ids],
        )
    return Evaluation(parts, no_yardsticks=baseline.no_yardsticks)
