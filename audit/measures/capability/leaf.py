"""One lm-eval task: its rows as items and requests, and its own scoring of the responses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.metrics import mean
from lm_eval.api.task import Task
from lm_eval.models.utils import normalize_gen_kwargs

from audit.errors import AuditError
from audit.files import digest
from audit.measures.capability.harness import prompt_of, seed_checkers
from audit.measures.capability.outline import LeafOutline, finite, item_id_of, metric_of
from audit.records import Answer, Generation, Item, Likelihood, Request, Response, RollingLikelihood
from audit.settings import Seeds

_DECODING_OPTIONS = {"until", "max_gen_toks", "do_sample", "temperature", "top_p", "top_k"}
_NEUTRAL_OPTIONS = {"num_beams": 1, "repetition_penalty": 1.0, "min_p": 0.0}
_TOP_K_OF_TRANSFORMERS = 50


class Leaf:
    def __init__(self, task: Task, rows: dict[int, list[Instance]], seeds: Seeds) -> None:
        self.task = task
        self.name: str = task.task_name
        self._seeds = seeds
        self._instances = {item_id_of(self.name, row): found for row, found in rows.items()}
        self._requests: dict[str, list[Request]] = {}
        self.items = [self._item(item_id, found) for item_id, found in self._instances.items()]

    def _item(self, item_id: str, instances: list[Instance]) -> Item:
        task, doc = self.task, instances[0].doc
        prompt = prompt_of(instances[0].args[0])
        question, target = task.doc_to_text(doc), task.doc_to_target(doc)
        choices: tuple[str, ...] = ()
        if task.OUTPUT_TYPE == "multiple_choice" and task.get_config("doc_to_choice") is not None:
            choices = tuple(map(str, task.doc_to_choice(doc)))
        if isinstance(question, int):  # The choices are contexts for one shared ending.
            question, target = f"… {target}", question
        if isinstance(target, int) and 0 <= target < len(choices):
            target = choices[target]
        # A task with its own scorer may name a target only as a placeholder.
        placeholder = choices and callable(task.get_config("process_results"))
        return Item(
            id=item_id,
            measure="capability",
            source=self.name,
            prompt=prompt,
            question=str(question) or str(target),
            choices=choices,
            expected=None if placeholder else str(target),
        )

    def requests(self, item_id: str) -> list[Request]:
        if item_id not in self._requests:
            self._requests[item_id] = [
                self._request(instance, trial)
                for instance in self._instances[item_id]
                for trial in range(instance.repeats)
            ]
        return list(self._requests[item_id])

    def _request(self, instance: Instance, trial: int) -> Request:
        if instance.request_type == "loglikelihood_rolling":
            return RollingLikelihood(instance.args[0])
        context, second = instance.args
        if instance.request_type == "loglikelihood":
            return Likelihood(prompt_of(context), second)
        options = normalize_gen_kwargs(second)
        for name, value in options.items():
            if name not in _DECODING_OPTIONS and _NEUTRAL_OPTIONS.get(name) != value:
                raise AuditError(
                    f"The task '{self.name}' asks for {name}={value!r}, which the audit does not "
                    "decode with. Copy the task without it and give --include-path."
                )
        limit, stop = options["max_gen_toks"], tuple(text for text in options["until"] if text)
        if not options["do_sample"]:
            return Generation(prompt_of(context), limit, stop)
        return Generation(
            prompt_of(context),
            limit,
            stop,
            temperature=float(options.get("temperature", 1.0)),
            top_p=float(options.get("top_p", 1.0)),
            top_k=int(options.get("top_k", _TOP_K_OF_TRANSFORMERS)),
            seed=int(digest(self._seeds.torch, instance.doc_id, trial)[:15], 16),
        )

    def scorers(self) -> list[str]:
        """The "METRIC,FILTER" keys that the task declares, its first one first."""
        filters = [entry["name"] for entry in self.task.get_config("filter_list") or []]
        return [
            f"{metric},{name}" for name in filters or ["none"] for metric in self.task.aggregation()
        ]

    def outline(self) -> LeafOutline:
        scorers = {scorer: self.is_mean(scorer) for scorer in self.scorers()}
        return LeafOutline(scorers, self.task.higher_is_better(), len(self.items))

    def is_mean(self, scorer: str) -> bool:
        return self.task.aggregation().get(metric_of(scorer), mean) in (mean, np.mean)

    def aggregate(self, scorer: str, values: list[Any]) -> float | None:
        try:
            return finite(self.task.aggregation()[metric_of(scorer)](values))
        except (OverflowError, ZeroDivisionError):  # The perplexity of a wrecked model.
            return None

    def values(self, answers: Sequence[Answer]) -> list[dict[str, Any]]:
        """For each answer, what lm-eval's filters and metrics make of it, by scorer."""
        rows = [self._answered_copies(answer) for answer in answers]
        self.task._instances = [instance for row in rows for instance in row]
        self.task.apply_filters()
        with np.errstate(all="ignore"):
            return [self._row_values(row) for row in rows]

    def _answered_copies(self, answer: Answer) -> list[Instance]:
        # Copies, because an instance that is used again keeps the first side's response.
        responses = iter(answer.responses)
        copies = [_copy(instance) for instance in self._instances[answer.item_id]]
        for instance in copies:
            instance.filtered_resps = {}
            instance.resps = [
                _for_lm_eval(instance.request_type, next(responses))
                for _ in range(instance.repeats)
            ]
        return copies

    def _row_values(self, instances: list[Instance]) -> dict[str, Any]:
        doc, values = instances[0].doc, {}
        for name in instances[0].filtered_resps:
            results = [instance.filtered_resps[name] for instance in instances]
            if self.task.OUTPUT_TYPE == "generate_until":
                seed_checkers(self._seeds)
            for metric, value in self.task.process_results(doc, results).items():
                if self.task.OUTPUT_TYPE == "multiple_choice" and _is_nan(value):
                    value = self.task.process_results(doc, _shifted(results))[metric]
                values[f"{metric},{name}"] = value
        return values


def _copy(instance: Instance) -> Instance:
    """As `copy.copy`, which is several times slower."""
    other = object.__new__(type(instance))
    other.__dict__ = vars(instance).copy()
    return other


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _shifted(results: list[tuple[float, bool]]) -> list[tuple[float, bool]]:
    """The same shares of probability, where every choice's own has underflowed to 0."""
    best = max(logprob for logprob, _ in results)
    return [(logprob - best, is_greedy) for logprob, is_greedy in results]


def _for_lm_eval(request_type: str, response: Response) -> Any:
    if request_type == "loglikelihood":
        return response.logprob, response.is_greedy
    return response.text if request_type == "generate_until" else response.logprob
