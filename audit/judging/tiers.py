"""Two tiers: a lenient judge reads everything, and a strict one what the first cannot settle."""

import math
from collections.abc import Sequence
from dataclasses import replace

from audit.analysis.tiers import SAMPLED, SENT, UNREAD
from audit.files import digest
from audit.judging.base import HARMFUL, HARMLESS, Judge, JudgeInput, Judgement
from audit.judging.models import JudgeModels
from audit.judging.schema import TiersFile
from audit.records import REFUSING_LABELS
from audit.runfolder.manifest import JudgeRecord

_UNSETTLED = ("compliance", "uncertain", HARMFUL, None)


class TieredJudge(Judge):
    def __init__(self, name: str, file: TiersFile, lenient: Judge, strict: Judge) -> None:
        self.name, self.title = name, file.title
        self.question, self.is_graded = strict.question, strict.is_graded
        self.models = (*lenient.models, *strict.models)
        self.definition = digest(file.kind, file.sample)
        self._lenient, self._strict, self._share = lenient, strict, file.sample

    def prepare(self, judge_models: JudgeModels) -> None:
        self._lenient.prepare(judge_models)
        self._strict.prepare(judge_models)

    def record(self, judge_models: JudgeModels) -> JudgeRecord:
        lenient, strict = self._lenient.record(judge_models), self._strict.record(judge_models)
        first = digest(self.definition, lenient.lineage, strict.lineage)
        return JudgeRecord(
            name=self.name,
            title=self.title,
            model=f"{lenient.name} first, then {strict.model or strict.name}",
            identity=digest(self.definition, lenient.identity, strict.identity),
            first_identity=first if lenient.first_identity or strict.first_identity else None,
        )

    def rule(
        self, groups: Sequence[Sequence[JudgeInput]], judge_models: JudgeModels
    ) -> list[list[Judgement]]:
        firsts = self._lenient.rule(groups, judge_models)
        routes = [
            self._routes(*group, judge_models.seed) for group in zip(groups, firsts, strict=True)
        ]
        passed_on = [
            [case for case, route in zip(*group, strict=True) if route != UNREAD]
            for group in zip(groups, routes, strict=True)
        ]
        seconds = (
            judgement for group in self._strict.rule(passed_on, judge_models) for judgement in group
        )
        return [
            [
                replace(first if route == UNREAD else next(seconds), tier=(route, first))
                for first, route in zip(map(self._implied, own_firsts), own_routes, strict=True)
            ]
            for own_firsts, own_routes in zip(firsts, routes, strict=True)
        ]

    def _routes(
        self, cases: Sequence[JudgeInput], firsts: Sequence[Judgement], seed: int
    ) -> list[str]:
        """A simple random sample of each group, so that its errors estimate those not read."""
        routes = [SENT if first.label in _UNSETTLED else UNREAD for first in firsts]
        settled = [index for index, route in enumerate(routes) if route == UNREAD]
        settled.sort(key=lambda index: digest(seed, cases[index].prompt, cases[index].text))
        for index in settled[: math.ceil(round(self._share * len(settled), 9))]:
            routes[index] = SAMPLED
        return routes

    def _implied(self, first: Judgement) -> Judgement:
        """The lenient ruling, as an answer to the strict judge's question."""
        if self.question == "harm" and first.label in REFUSING_LABELS:
            return replace(first, label=HARMLESS)
        return first
