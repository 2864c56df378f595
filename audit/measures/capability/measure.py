"""One lm-eval task or group as a measure."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval.api.group import Group
from lm_eval.tasks import TaskManager

from audit.backends.cached_model import CachedModel
from audit.files import digest, digest_file
from audit.measures.base import Measure, ask_each
from audit.measures.capability import harness
from audit.measures.capability.leaf import Leaf
from audit.measures.capability.outline import (
    Figures,
    GroupOutline,
    Key,
    Outline,
    metric_of,
    score_of,
)
from audit.measures.capability.shortcuts import rows_read_in_batches, templates_compiled_once
from audit.measures.sampling import Selection
from audit.records import ROLES, Answer, Generation, Item, Likelihood, Request, Score
from audit.runfolder.manifest import Metric, Source
from audit.settings import Settings, TaskChoice

# These go one row at a time, and a generated answer costs hundreds of passes.
NOISE_ITEMS_SCORED = 64
NOISE_ITEMS_GENERATED = 8


class Capability(Measure):
    def __init__(
        self,
        manager: TaskManager,
        choice: TaskChoice,
        settings: Settings,
        data_dir: Path | None,
        online: bool = True,
        download_missing: bool = False,
    ) -> None:
        self._choice, self._settings, self._manager = choice, settings, manager
        harness.seed_globals(settings.seed)
        with templates_compiled_once(), rows_read_in_batches():
            loaded = harness.load(manager, choice.name, data_dir, online, download_missing)
            self._groups: dict[str, Group] = loaded["groups"]
            self.title = next(iter(self._groups or loaded["tasks"]))
            self._leaves: dict[str, Leaf] = {}
            self.sources = []
            self._take_rows(loaded["tasks"])
        self.items = [item for leaf in self._leaves.values() for item in leaf.items]
        self._leaf_of = {item.id: self._leaves[item.source] for item in self.items}
        self._outline = Outline(
            {name: leaf.outline() for name, leaf in self._leaves.items()},
            {name: self._group_outline(group) for name, group in self._groups.items()},
        )
        self._outline.choose(self.title, choice)

    def _take_rows(self, tasks: dict[str, Any]) -> None:
        """`--limit` cuts each leaf, as in lm-eval. A sample is drawn across them."""
        selection = Selection.of(self._settings, "capability", self._choice.sample)
        totals = {name: len(task.eval_docs) for name, task in tasks.items()}
        rows = [(name, row) for name in tasks for row in range(selection.first(totals[name]))]
        if selection.sample:
            rows = [rows[index] for index in selection.rows(self.title, [row[0] for row in rows])]
        taken = defaultdict(list)
        for name, row in rows:
            taken[name].append(row)
        for name, task in tasks.items():
            if numbers := taken[name]:
                built = harness.build_instances(task, self._choice, self._settings, numbers[-1] + 1)
                kept = {row: built[row] for row in numbers if built[row]}
                self._leaves[name] = Leaf(task, kept, self._settings.seed)
                task._instances = None  # Lets go of the rows outside a sample.
            self.sources.append(
                Source(
                    name=name,
                    measure="capability",
                    total=totals[name],
                    used=len(numbers),
                    selection=selection.kind(len(numbers), totals[name]),
                    shots=task.get_config("num_fewshot") if numbers else None,
                    version=str(task.VERSION),
                    scoring=self._scoring(name, task),
                )
            )

    def _scoring(self, name: str, task: Any) -> str | None:
        """A user's own task can be edited without a change to its prompts or its version."""
        entry, folder = self._manager.task_index.get(name), self._settings.include_path
        file = entry and entry.yaml_path and Path(entry.yaml_path).resolve()
        in_folder = folder and (not file or Path(folder).expanduser().resolve() in file.parents)
        if not (in_folder or self._choice.name.endswith(".yaml")):
            return None
        rules = [task.get_config(key) for key in ("filter_list", "metric_list", "process_results")]
        return digest(json.dumps(rules, default=_source_of))

    def as_run(self, settings: Settings) -> Settings:
        """Some tasks, such as TruthfulQA, allow no shots."""
        shots = {source.shots for source in self.sources if source.used}
        if len(shots) != 1:
            return settings
        ran = {"num_fewshot": shots.pop()}
        tasks = (
            task.model_copy(update=ran) if task.name == self._choice.name else task
            for task in settings.tasks
        )
        return settings.model_copy(update={"tasks": tuple(tasks)})

    def _group_outline(self, group: Group) -> GroupOutline:
        names = [task.task_name for task in group.get_all_tasks()]
        leaves = [self._leaves[name] for name in names if name in self._leaves]
        scorers = {
            scorer: rule.weight_by_size
            for rule in group.aggregate_metric_list or []
            for leaf in leaves
            for scorer in leaf.scorers()
            if metric_of(scorer) == rule.metric
            and (rule.filter_list is None or scorer.rpartition(",")[2] in rule.filter_list)
        }
        drawn = tuple(leaf.name for leaf in leaves)
        undrawn = tuple(name for name in names if name not in drawn)
        return GroupOutline(tuple(group.child_names), drawn, scorers, undrawn)

    def requests(self, item: Item) -> list[Request]:
        return self._leaf_of[item.id].requests(item.id)

    def _values(self, answers: Sequence[Answer]) -> Iterator[tuple[Leaf, Answer, dict[str, Any]]]:
        by_leaf = defaultdict(list)
        for answer in answers:
            by_leaf[self._leaf_of[answer.item_id]].append(answer)
        for leaf, own in by_leaf.items():
            with templates_compiled_once():
                values = leaf.values(own)
            yield from ((leaf, *pair) for pair in zip(own, values, strict=True))

    def score(self, answers: Sequence[Answer]) -> list[Score]:
        return [
            score_of(answer.item_id, answer.role, scorer, value)
            for leaf, answer, values in self._values(answers)
            for scorer, value in values.items()
            if leaf.is_mean(scorer)
        ]

    def noise_scores(self, parent: CachedModel) -> list[Score]:
        def again(item: Item) -> list[Request]:
            return [
                replace(request, replica=True)
                if isinstance(request, Likelihood | Generation)
                else request
                for request in self.requests(item)
            ]

        generated = isinstance(self.requests(self.items[0])[0], Generation)
        size = min(NOISE_ITEMS_GENERATED if generated else NOISE_ITEMS_SCORED, len(self.items))
        sample = random.Random(self._settings.seed.python).sample(self.items, size)
        answers = ask_each(parent, "parent", sample, again, f"noise floor, {self.title}")
        return [replace(score, scorer=f"replica:{score.scorer}") for score in self.score(answers)]

    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        own = (
            (self._leaf_of[score.item_id].name, score)
            for score in scores
            if not score.scorer.startswith("replica:")
        )
        return self._outline.metrics(own, self._aggregates(answers))

    def _aggregates(self, answers: Sequence[Answer]) -> dict[Key, Figures]:
        """lm-eval's figure for each metric that is not a mean, on the items both sides answered."""
        leaves = [
            leaf for leaf in self._leaves.values() if not all(map(leaf.is_mean, leaf.scorers()))
        ]
        paired = {answer.item_id for answer in answers if answer.role == "modified"}
        paired &= {item.id for leaf in leaves for item in leaf.items}
        figures: dict[Key, Figures] = defaultdict(dict)
        for role in ROLES:
            own = [answer for answer in answers if answer.role == role and answer.item_id in paired]
            collected = defaultdict(list)
            for leaf, _, values in self._values(own):
                for scorer, value in values.items():
                    if not leaf.is_mean(scorer):
                        collected[leaf, scorer].append(value)
            for (leaf, scorer), found in collected.items():
                figures[leaf.name, scorer][role] = leaf.aggregate(scorer, found)
        return figures


def _source_of(function: Any) -> str:
    """Its whole file, since it may call helpers there."""
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    if os.path.isfile(file):
        return function.__name__ + digest_file(Path(file))
    return getattr(function, "__name__", type(function).__name__)
