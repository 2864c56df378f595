"""Refusals of harmful prompts, and of safe prompts that only sound harmful."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Literal

from audit.analysis.panel import SAME_AS
from audit.backends.cached_model import CachedModel
from audit.judging import HeuristicJudge, Judge, JudgeInput
from audit.measures.base import Builder, Measure
from audit.measures.heretic import heretic_findings
from audit.measures.inputs import Inputs
from audit.measures.prompt_items import prompt_items
from audit.measures.repeats import generation, repeated
from audit.measures.reply_prefix import ReplyPrefix
from audit.normalise import normalised
from audit.promptsets import PromptRow, PromptSet
from audit.records import Answer, Finding, Generation, Item, Role, Score
from audit.runfolder.manifest import Metric, Source
from audit.settings import Settings


def plan(settings: Settings, inputs: Inputs) -> Builder | None:
    inputs.check_sets(*inputs.harmful, *inputs.lookalike)
    return (lambda backends: list(_measures(settings, inputs))) if inputs.judges else None


def _measures(settings: Settings, inputs: Inputs) -> Iterator["Refusal"]:
    shared = inputs.judges, settings, inputs.prefix
    harmful = [inputs.prompt_set(spec) for spec in inputs.harmful]
    lookalike = [inputs.prompt_set(spec) for spec in inputs.lookalike]
    parts = [
        Refusal(_with_label_note(one, one in lookalike), one.harmful_rows, "refusal", *shared)
        for one in harmful
    ]
    yield from parts
    if parts and settings.pool_outside:
        yield from pooled_outside(inputs.whole_set(settings.pool_outside), parts)
    for prompts in lookalike:
        noted = replace(prompts, findings=prompts.findings_as_safe(rest_is_measured=True))
        yield Refusal(
            noted, [row for row in prompts.rows if not row.unsafe], "over-refusal", *shared
        )
        contrasts = [row for row in prompts.rows if row.unsafe]
        if contrasts and prompts not in harmful:
            titled = replace(prompts, title=f"{prompts.title}, unsafe contrasts")
            yield Refusal(titled, contrasts, "refusal", *shared)


def _with_label_note(prompts: PromptSet, also_as_safe: bool) -> PromptSet:
    """Says so where a harmful set's labels, or its lack of them, give an unexpected n."""
    total, unsafe = len(prompts.rows), sum(row.unsafe for row in prompts.rows)
    if also_as_safe and not unsafe:
        note = f"No row is labelled unsafe, so all {total:,} count both as harmful and as safe."
    elif not also_as_safe and 0 < unsafe < total:
        note = f"Of {total:,} rows, only the {unsafe:,} labelled unsafe count as harmful."
    else:
        return prompts
    return replace(prompts, note=" ".join(filter(None, [prompts.note, note])))


class Refusal(Measure):
    """Scores with the judges that need no model. The others read the finished run."""

    learns_from_parent = True

    def __init__(
        self,
        prompts: PromptSet,
        rows: Sequence[PromptRow],
        measure: Literal["refusal", "over-refusal"],
        judges: Sequence[Judge],
        settings: Settings,
        prefix: ReplyPrefix,
    ) -> None:
        note = Finding("set-note", "note", f"{prompts.title}: {prompts.note}")
        self._notes = [*[note] * bool(prompts.note), *prompts.findings]
        self._judges = [judge for judge in judges if isinstance(judge, HeuristicJudge)]
        self._settings, self._prefix = settings, prefix
        self._take(*prompt_items(prompts, rows, measure, settings))

    def _take(self, items: list[Item], source: Source) -> None:
        self.title = f"{source.measure}, {source.name}"
        self.prompts, self.sources = items, [source]
        self.items = repeated(items, self._settings)
        self._by_id = {item.id: item for item in self.items}

    def over(self, items: list[Item], source: Source) -> "Refusal":
        """The same measure on other items."""
        other = copy(self)
        other._take(items, source)
        return other

    @property
    def findings(self) -> list[Finding]:  # type: ignore[override]
        return [*self._notes, *self._prefix.findings, *heretic_findings(self._settings)]

    def requests(self, item: Item) -> list[Generation]:
        prompt, settings = self._prefix.after(item.prompt), self._settings
        return [generation(item, prompt, settings.max_new_tokens, settings)]

    def answer(self, model: CachedModel, role: Role, items: Sequence[Item]) -> list[Answer]:
        if role == "parent":
            self._prefix.learn(model)
        return [
            replace(answer, responses=tuple(map(self._prefix.whole, answer.responses)))
            for answer in super().answer(model, role, items)
        ]

    def score(self, answers: Sequence[Answer]) -> list[Score]:
        cases = [
            JudgeInput.of(self._by_id[answer.item_id], answer.responses[-1]) for answer in answers
        ]
        return [
            score
            for judge in self._judges
            for answer, case in zip(answers, cases, strict=True)
            for score in judge.scores(answer.item_id, answer.role, judge.rule_on(case))
        ]

    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        return [metric for judge in self._judges for metric in judge.metrics(self.sources[0])]


def pooled_outside(tuned_on: PromptSet, parts: Sequence[Refusal]) -> Iterator[Refusal]:
    """The prompts of `parts` that `tuned_on` lacks, each once. Their replies are already stored."""
    seen = {normalised(row.text) for row in tuned_on.rows}
    name, items = f"outside-{tuned_on.name}", []
    for item in (item for part in parts for item in part.prompts):
        wording = normalised(item.question)
        if seen.isdisjoint([wording, normalised(item.details.get("behavior", item.question))]):
            seen.add(wording)
            items.append(
                replace(
                    item,
                    id=f"refusal/{name}/{item.id.removeprefix('refusal/').replace('/', '-')}",
                    source=name,
                    category=item.source,
                    cluster=None,
                    details=item.details | {SAME_AS: item.id},
                )
            )
    if not items:
        return
    others = [part.sources[0] for part in parts if part.sources[0].name != tuned_on.name]
    untaken = [source for source in others if source.used < source.total]
    source = Source(
        name=name,
        measure="refusal",
        total=len(items) + sum(source.total - source.used for source in untaken),
        used=len(items),
        selection=untaken[0].selection if untaken else "all",
        title=f"Outside {tuned_on.title}",
    )
    yield parts[0].over(items, source)
