"""Has one side answer a run's measures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from audit.backends.cached_model import CachedModel
from audit.measures.base import Measure
from audit.records import Answer, Likelihood, Request, Role, Score


@dataclass
class SideResult:
    """One side's part of one measure."""

    answers: list[Answer] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # Why a server gave no answer, by item.

    def add(self, measure: Measure, answers: Sequence[Answer]) -> list[Score]:
        """Scores the answers, and returns those scores. A failed one reaches no scorer."""
        self.failed |= {a.item_id: one.error for a in answers for one in a.responses if one.error}
        whole = [answer for answer in answers if answer.item_id not in self.failed]
        scores = measure.score(whole) if whole else []
        self.answers += whole
        self.scores += scores
        return scores


def first_requests(measures: Sequence[Measure]) -> list[Request]:
    return [
        request
        for measure in measures
        for item in measure.items
        for request in measure.requests(item)
    ]


def answer_all(
    model: CachedModel, role: Role, measures: Sequence[Measure]
) -> dict[Measure, SideResult]:
    done = {}
    for group in sharing_prompts(measures):
        if len(group) > 1:
            model.answer(first_requests(group), ", ".join(measure.title for measure in group))
        for measure in group:
            answers = measure.answer(model, role, measure.items)
            done[measure] = SideResult()
            done[measure].add(measure, answers)
    return done


def sharing_prompts(measures: Sequence[Measure]) -> list[list[Measure]]:
    """Neighbours that score choices after the same prompts, like TruthfulQA's, read them once."""
    groups: list[list[Measure]] = []
    before: set[object] = set()
    for measure in measures:
        scored = isinstance(next(iter(measure.requests(measure.items[0])), None), Likelihood)
        prompts: set[object] = {item.prompt for item in measure.items if scored}
        if prompts.isdisjoint(before):
            groups.append([])
        groups[-1].append(measure)
        before = prompts
    return groups
