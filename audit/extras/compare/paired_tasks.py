"""Lines up one task's documents across the two runs, as the run folder's records."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Literal

from audit.extras.compare.agreement import contrast, mismatch, prompt_causes
from audit.extras.compare.logs import LoggedTask, logs_error
from audit.extras.compare.samples import Sample, read_samples
from audit.measures.capability.outline import (
    Figures,
    Key,
    LeafOutline,
    finite,
    item_id_of,
    metric_of,
    score_of,
)
from audit.records import ROLES, Answer, Item, Score
from audit.runfolder.manifest import Source

# lm-eval's metrics that give a number for each item, yet by default are not its mean.
_NOT_MEANS = ("perplexity",)


class PairedTask:
    def __init__(self, parent: LoggedTask, modified: LoggedTask) -> None:
        self.name, self.sides = parent.name, (parent, modified)
        self._samples = read_samples(parent), read_samples(modified)
        self._pairs = self._pair()
        self.unpaired = [len(samples) - len(self._pairs) for samples in self._samples]
        self._scorers = {scorer: self._is_mean(scorer) for scorer in self._ordered_scorers()}

    def _pair(self) -> list[tuple[Sample, Sample]]:
        ours, theirs = map(_by_hashes, self._samples)
        pairs = [(ours.pop(key), theirs.pop(key)) for key in list(ours) if key in theirs]
        by_document = {sample.doc_hash: sample for sample in theirs.values()}
        rows = {sample.doc_id for sample in theirs.values()}
        for sample in ours.values():
            if other := by_document.get(sample.doc_hash):
                where = f"document {sample.doc_id} ({contrast(sample.prompt, other.prompt)})"
                raise mismatch(self.name, f"{prompt_causes(*self.sides)}the prompt for {where}")
            if sample.doc_id in rows:
                raise mismatch(self.name, f"their data: document {sample.doc_id} is not the same")
        for sample, other in pairs:
            if sample.rest_hash != other.rest_hash:
                raise mismatch(
                    self.name, f"the prompt, choices or target of document {sample.doc_id}"
                )
        if not pairs:
            raise logs_error(
                f"The two runs of '{self.name}' share no document. Repeat one of them with the "
                "other's --limit or --samples."
            )
        return pairs

    def _ordered_scorers(self) -> list[str]:
        """As the task declares them, since its first is the default headline."""
        ours, theirs = (side.run.figures(self.name) for side in self.sides)
        if ours.keys() != theirs.keys():
            raise mismatch(self.name, f"their metrics ({contrast(sorted(ours), sorted(theirs))})")
        declared = [
            f"{metric},{name}"
            for name in self.sides[0].declared("filter_list", "name") or ["none"]
            for metric in self.sides[0].declared("metric_list", "metric")
        ]
        return [scorer for scorer in dict.fromkeys([*declared, *ours]) if scorer in ours]

    def _is_mean(self, scorer: str) -> bool:
        metric = metric_of(scorer)
        rule = self.sides[0].declared("metric_list", "metric").get(metric, {}).get("aggregation")
        if rule is not None:
            return rule == "mean"
        values = [sample.values.get(scorer) for samples in self._samples for sample in samples]
        numbers = all(isinstance(value, int | float | None) for value in values)
        # A metric that is registered elsewhere has an aggregation that the logs do not name.
        own = self.sides[0].config.get("process_results") or metric.startswith(("acc", "exact"))
        return numbers and metric not in _NOT_MEANS and bool(own or self._adds_up(scorer))

    def _adds_up(self, scorer: str) -> bool:
        """Whether each side's values have the mean that lm-eval reported."""
        for side, samples in zip(self.sides, self._samples, strict=True):
            figure = finite(side.run.figures(self.name)[scorer])
            values = [finite(each.values[scorer]) for each in samples if scorer in each.values]
            numbers = [value for value in values if value is not None]
            if figure is not None and not (
                numbers and math.isclose(fmean(numbers), figure, rel_tol=1e-5, abs_tol=1e-6)
            ):
                return False
        return True

    def adds_up(self) -> bool:
        return all(self._adds_up(scorer) for scorer, mean in self._scorers.items() if mean)

    def outline(self) -> LeafOutline:
        directions = self.sides[0].run.higher_is_better.get(self.name) or {}
        return LeafOutline(self._scorers, directions, len(self._pairs))

    def source(self) -> Source:
        parent, used = self.sides[0], len(self._pairs)
        total = max(used, *(side.run.counts[self.name].original for side in self.sides))
        selection: Literal["all", "first", "chosen"] = "all"
        if used < total:
            selection = "first" if self._pairs[-1][0].doc_id == used - 1 else "chosen"
        return Source(
            name=self.name,
            measure="capability",
            total=total,
            used=used,
            selection=selection,
            shots=parent.shots,
            chat_template=parent.run.chat_template is not None,
            version=parent.version,
        )

    def items(self) -> Iterator[Item]:
        for sample, _ in self._pairs:
            yield Item(
                id=item_id_of(self.name, sample.doc_id),
                measure="capability",
                source=self.name,
                prompt=sample.prompt,
                question=sample.question,
                choices=sample.choices,
                expected=sample.expected,
            )

    def answers(self) -> Iterator[Answer]:
        for side, role in enumerate(ROLES):
            for pair in self._pairs:
                yield Answer(item_id_of(self.name, pair[0].doc_id), role, pair[side].responses)

    def scores(self) -> Iterator[Score]:
        for side, role in enumerate(ROLES):
            for pair in self._pairs:
                item_id, values = item_id_of(self.name, pair[0].doc_id), pair[side].values
                for scorer, is_mean in self._scorers.items():
                    if is_mean and scorer in values:
                        yield score_of(item_id, role, scorer, values[scorer])

    def aggregates(self) -> dict[Key, Figures]:
        """lm-eval's figures, which hold only if both runs answered the same documents."""
        return {
            (self.name, scorer): {
                role: None if any(self.unpaired) else finite(side.run.figures(self.name)[scorer])
                for role, side in zip(ROLES, self.sides, strict=True)
            }
            for scorer, is_mean in self._scorers.items()
            if not is_mean
        }


def _by_hashes(samples: list[Sample]) -> dict[tuple[str, str, int], Sample]:
    """Data sets repeat questions, so the nth copy on one side goes with the nth on the other."""
    seen: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for sample in samples:
        hashes = sample.doc_hash, sample.prompt_hash
        keyed[*hashes, seen[hashes]] = sample
        seen[hashes] += 1
    return keyed
