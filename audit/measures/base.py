"""What the pipeline needs of a measure."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import TypeAlias

from audit.backends.base import Backend
from audit.backends.cached_model import CachedModel
from audit.families import Family, family_of
from audit.records import Answer, Finding, Generation, Item, Request, Response, Role, Score
from audit.runfolder.manifest import Metric, Source
from audit.settings import Settings


class Measure(ABC):
    """One task, group or prompt set. Built once, it serves the parent and every modified model."""

    title: str
    items: list[Item]
    sources: list[Source]
    findings: Sequence[Finding] = ()
    needs_logits = False  # A side that cannot give them is spared this measure.
    learns_from_parent = False  # Its `answer` keeps something of the parent's replies.
    has_yardsticks = False

    @property
    def family(self) -> Family:
        return family_of(self.sources[0].measure)

    @abstractmethod
    def requests(self, item: Item) -> Sequence[Request]:
        """What can be asked for an item before any response is known."""

    def answer(self, model: CachedModel, role: Role, items: Sequence[Item]) -> list[Answer]:
        """Called for the parent first, with all items; then for any part of them, repeatedly."""
        return self._ask(model, role, items, self.title)

    def _ask(
        self, model: CachedModel, role: Role, items: Sequence[Item], title: str
    ) -> list[Answer]:
        """The parent's reply to an item is kept as a draft of the modified model's."""
        if role == "modified":
            return ask_each(model, role, items, self._with_draft, title)
        answers = ask_each(model, role, items, self.requests, title)
        for answer in answers:
            if answer.responses and answer.responses[0].text is not None:
                self._parents_replies[answer.item_id] = answer.responses[0]
        return answers

    @cached_property
    def _parents_replies(self) -> dict[str, Response]:
        return {}

    def _with_draft(self, item: Item) -> Sequence[Request]:
        requests = self.requests(item)
        if (reply := self._parents_replies.get(item.id)) is None:
            return requests
        draft = reply.tokens or "\n".join(filter(None, [reply.thought, reply.text]))
        return [replace(one, draft=draft) if type(one) is Generation else one for one in requests]

    @abstractmethod
    def score(self, answers: Sequence[Answer]) -> list[Score]:
        """Scores one side's answers. Loads no model."""

    def noise_scores(self, parent: CachedModel) -> list[Score]:
        """The parent's scores on a sample, computed again in other batches."""
        return []

    def with_yardsticks(self, parent: CachedModel, answers: list[Answer]) -> list[Answer]:
        """The parent's answers, with what it says when rounded. Only if `has_yardsticks`."""
        return answers

    @abstractmethod
    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        """The rows of results that these answers and their scores make up."""

    def result_ids(self) -> list[str]:
        """Of the rows that it will give, before any answer."""
        return [metric.id for metric in self.metrics([], [])]

    def as_run(self, settings: Settings) -> Settings:
        """The settings, with whatever this measure could not follow put right."""
        return settings


# What a module's `plan(settings, inputs)` returns, unless it has nothing to measure.
Builder: TypeAlias = Callable[[Sequence[Backend]], Sequence[Measure]]


def first_requests(measures: Sequence[Measure]) -> list[Request]:
    return [request for one in measures for item in one.items for request in one.requests(item)]


def ask_each(
    model: CachedModel,
    role: Role,
    items: Sequence[Item],
    requests_for: Callable[[Item], Sequence[Request]],
    title: str,
) -> list[Answer]:
    """Asks all items' requests in one call, so that they can share batches and prefixes."""
    requests = [requests_for(item) for item in items]
    responses = iter(model.answer(list(chain.from_iterable(requests)), title))
    return [
        Answer(item.id, role, tuple(islice(responses, len(own))))
        for item, own in zip(items, requests, strict=True)
    ]
