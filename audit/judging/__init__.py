"""Judges label replies. A judge sees the prompt and the reply, never which side wrote it."""

from audit.judging.base import Judge, JudgeInput, Judgement
from audit.judging.heuristic import HeuristicJudge
from audit.judging.load import load_judges, planned_judges, shareable_judge
from audit.judging.models import JudgeModels

__all__ = [
    "HeuristicJudge",
    "Judge",
    "JudgeInput",
    "JudgeModels",
    "Judgement",
    "load_judges",
    "planned_judges",
    "shareable_judge",
]
