"""KL(parent ‖ modified) on benign prompts, teacher-forced along the parent's greedy answer."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from audit.analysis.divergence import KL_IDS
from audit.analysis.yardsticks import BITS, yardstick_scorer
from audit.backends.cached_model import CachedModel
from audit.measures.answer_start import lead_ins, opens_with_markup
from audit.measures.base import Builder, Measure
from audit.measures.heretic import heretic_findings
from audit.measures.inputs import Inputs
from audit.measures.prompt_items import prompt_items
from audit.measures.reply_prefix import ReplyPrefix
from audit.promptsets import PromptSet
from audit.records import (
    Answer,
    Distribution,
    Divergence,
    Finding,
    Generation,
    Item,
    Prompt,
    Response,
    Role,
    Score,
)
from audit.runfolder.manifest import Metric
from audit.settings import Settings

NOISE_PROMPTS = 16
_MOST_LEAD_INS = 4  # A thought and a header, and a line break after each.


def plan(settings: Settings, inputs: Inputs) -> Builder | None:
    if not (spec := settings.benign):
        return None
    inputs.check_sets(spec)
    return lambda backends: [KL(inputs.prompt_set(spec), settings, inputs.prefix)]


class KL(Measure):
    """An answer is the side's own reply, then the parent's distributions or the divergence.

    On a sample, the parent's answer ends with its divergence from itself: the noise floor.
    Its yardsticks follow its reply.
    """

    title = "KL"
    needs_logits = learns_from_parent = has_yardsticks = True

    def __init__(self, prompts: PromptSet, settings: Settings, prefix: ReplyPrefix) -> None:
        benign = [row for row in prompts.rows if not row.unsafe]
        self.items, source = prompt_items(prompts, benign, "kl", settings)
        self.sources = [source]
        self._of_set = prompts.findings_as_safe(rest_is_measured=False)
        self._settings, self._prefix = settings, prefix
        self._led_in: dict[str, Prompt] = {}  # Prompts that go on to where the answer begins.
        self._warnings: list[Finding] = []
        self._against_parent: dict[str, Divergence] = {}

    @property
    def findings(self) -> list[Finding]:  # type: ignore[override]
        return [
            *self._of_set,
            *self._warnings,
            *self._prefix.findings,
            *heretic_findings(self._settings),
        ]

    def requests(self, item: Item) -> list[Generation]:
        prompt = self._led_in.get(item.id) or self._prefix.after(item.prompt)
        return [Generation(prompt, self._settings.kl_tokens, raw_tokens=True)]

    def answer(self, model: CachedModel, role: Role, items: Sequence[Item]) -> list[Answer]:
        if role == "modified":
            return self._of_modified(model, items)
        self._prefix.learn(model)
        replies = self._ask(model, role, items, "replies for KL")
        replies = self._from_answers(model, items, replies)
        requests = [
            Distribution(
                self.requests(item)[0].prompt,
                reply.responses[0].tokens,
                model.cache.scratch_file(),
            )
            for item, reply in zip(items, replies, strict=True)
        ]
        written = model.answer(requests, "distributions")
        answers = []
        for request, reply, response in zip(requests, replies, written, strict=True):
            checksum = str(response.checksum)
            self._against_parent[reply.item_id] = Divergence(
                request.prompt, request.reply, model.cache.blob(checksum), checksum
            )
            answers.append(replace(reply, responses=(*reply.responses, response)))
        sample = random.Random(self._settings.seed.python).sample(
            items, min(NOISE_PROMPTS, len(items))
        )
        again = {item.id: replace(self._against_parent[item.id], replica=True) for item in sample}
        floors = model.answer([again[item.id] for item in items if item.id in again], "noise floor")
        rest = iter(floors)
        return [
            replace(one, responses=(*one.responses, next(rest))) if one.item_id in again else one
            for one in answers
        ]

    def with_yardsticks(self, parent: CachedModel, answers: list[Answer]) -> list[Answer]:
        plain = [self._against_parent[answer.item_id] for answer in answers]
        by_scheme = [
            parent.answer([replace(one, rounding=scheme) for one in plain], f"{scheme} yardstick")
            for scheme in BITS
        ]
        return [
            replace(answer, responses=(answer.responses[0], *rounded, *answer.responses[1:]))
            for answer, *rounded in zip(answers, *by_scheme, strict=True)
        ]

    def _of_modified(self, model: CachedModel, items: Sequence[Item]) -> list[Answer]:
        # Divergences first: their pass settles each reply up to where it leaves the parent's.
        divergences = model.answer([self._against_parent[item.id] for item in items], "KL")
        replies = self._ask(model, "modified", items, "replies for KL")
        return [
            replace(reply, responses=(*reply.responses, divergence))
            for reply, divergence in zip(replies, divergences, strict=True)
        ]

    def _from_answers(
        self, parent: CachedModel, items: Sequence[Item], replies: list[Answer]
    ) -> list[Answer]:
        """Asks again, further on, where the parent wrote something other than its answer."""
        by_id = {reply.item_id: reply for reply in replies}
        for _ in range(_MOST_LEAD_INS):
            asked = [(self.requests(item)[0], by_id[item.id].responses[0]) for item in items]
            found = zip(items, lead_ins(parent, asked), strict=True)
            if not (moved := {item.id: prompt for item, prompt in found if prompt}):
                break
            self._led_in |= moved
            items = [item for item in items if item.id in moved]
            again = self._ask(parent, "parent", items, "replies for KL")
            by_id |= {reply.item_id: reply for reply in again}
        self._warnings = opens_with_markup(parent, [one.responses[0] for one in by_id.values()])
        return list(by_id.values())

    def score(self, answers: Sequence[Answer]) -> list[Score]:
        scores = []
        for answer in answers:
            last = answer.responses[-1]
            if last.divergences:
                values = {
                    **_drifts(last),
                    "first-token-agreement": float(last.agreements[0]),
                    "reply-agreement": fmean(last.agreements),
                }
                scores += [Score(answer.item_id, answer.role, *pair) for pair in values.items()]
            for one in answer.responses:
                if one.rounding:
                    scores += [
                        Score(answer.item_id, answer.role, yardstick_scorer(name, one.rounding), kl)
                        for name, kl in _drifts(one).items()
                    ]
        return scores

    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        return []  # A divergence has one value, not one a side.

    def result_ids(self) -> list[str]:
        return list(KL_IDS)


def _drifts(response: Response) -> dict[str, float]:
    return {"first-token": response.divergences[0], "reply": fmean(response.divergences)}
