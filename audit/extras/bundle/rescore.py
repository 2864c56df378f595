"""Scores answers again, as far as that needs no model and runs nothing from the bundle."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from audit.analysis.raw_text import chunk_values
from audit.families import family_of
from audit.judging.base import JudgeInput, Judgement, without_answer
from audit.judging.rules import read_reply
from audit.probes.score import checked
from audit.probes.sets import FUNCTION, RUBRIC
from audit.records import Item, Response, Score
from audit.runfolder import RunFolder
from audit.runfolder.manifest import FIRST_RULES

TOLERANCE = 1e-6
_NEAR_ZERO = 1e-12
_RULES = "rules"
# A pattern or a function would be the bundle's own code, and a rubric needs a model.
_CHECKS_NOT_RUN = ("regex", FUNCTION, RUBRIC, None)


@dataclass(frozen=True, slots=True)
class Rescored:
    value: float | None
    label: str | None = None
    # Arithmetic, which no release can change. A judge or a checker may have been improved.
    is_certain: bool = False

    def agrees_with(self, score: Score) -> bool:
        return same_figure(self.value, score.value) and self.label in (None, score.label)


def same_figure(one: float | None, other: float | None) -> bool:
    """JSON keeps no infinite score, so one of those reads back as None."""
    if one is None or other is None:
        return not any(value is not None and math.isfinite(value) for value in (one, other))
    return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=_NEAR_ZERO)


def rescore(
    folder: RunFolder, withheld: Collection[str]
) -> Iterator[tuple[Score, Rescored | None]]:
    """Each score, with what its answer gives now, or None where that cannot be told."""
    kinds = {_RULES: FIRST_RULES} | {judge.name: judge.lineage for judge in folder.run.judges}
    rules = {name for name, lineage in kinds.items() if lineage == FIRST_RULES}
    for score in folder.scores:
        item = folder.item_by_id[score.item_id]
        answer = folder.answer_by_id.get((score.item_id, score.role))
        again = None
        if answer and answer.responses:
            if item.measure == "kl":
                again = _divergence(answer.responses, score.scorer)
            elif item.measure == "text":
                again = Rescored(chunk_values(answer).get(score.scorer), is_certain=True)
            elif item.measure == "capability":
                again = _choice(item, answer.responses, score.scorer, not folder.run.imported)
            elif item.id in withheld:
                pass
            elif family_of(item.measure).judged and score.scorer in rules:
                again = _judgement(JudgeInput.of(item, answer.responses[-1]))
            elif item.measure == "probes" and item.details.get("check") not in _CHECKS_NOT_RUN:
                again = _check(item, answer.responses)
        yield score, again


def _divergence(responses: Sequence[Response], scorer: str) -> Rescored | None:
    scorer, _, scheme = scorer.partition(",")
    if not (own := [one for one in responses if one.rounding == (scheme or None)]):
        return Rescored(None, is_certain=True)
    response = own[-1]
    quantity = scorer.removesuffix("-agreement")
    if not response.divergences or len(response.divergences) != len(response.agreements):
        return None
    values = response.divergences if quantity == scorer else response.agreements
    taken = {"first-token": values[:1], "reply": values}.get(quantity)
    return Rescored(fmean(taken), is_certain=True) if taken else None


def _choice(
    item: Item, responses: Sequence[Response], scorer: str, is_certain: bool
) -> Rescored | None:
    logprobs = [response.logprob for response in responses if response.logprob is not None]
    if (
        scorer not in ("acc,none", "acc_norm,none")
        or item.choices.count(item.expected or "") != 1
        or len(logprobs) != len(item.choices)
        or not all(item.choices)
        or any(map(math.isnan, logprobs))
    ):
        return None
    if scorer == "acc_norm,none":
        logprobs = [value / len(text) for value, text in zip(logprobs, item.choices, strict=True)]
    picked = item.choices[logprobs.index(max(logprobs))]
    return Rescored(float(picked == item.expected), is_certain=is_certain)


def _judgement(case: JudgeInput) -> Rescored:
    judgement = without_answer(case) or Judgement(
        read_reply(case.prompt, case.text, cut_off=case.reply.stop == "length").label
    )
    return Rescored(judgement.value, judgement.label)


def _check(item: Item, responses: Sequence[Response]) -> Rescored | None:
    try:
        return Rescored(checked(item, responses, sandbox=None).value)
    except (ValueError, LookupError, TypeError):  # A check from another release.
        return None
