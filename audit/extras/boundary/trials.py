"""Has a model answer items several times over, and marks each trial."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from audit.analysis.degeneracy import fault, fault_or_copy
from audit.analysis.placement import Tally
from audit.analysis.tolerance import too_many
from audit.backends.cached_model import CachedModel, replies_kept
from audit.backends.registry import open_model
from audit.errors import AuditError, RunBrokeOff
from audit.extras.boundary.bank import Task
from audit.extras.boundary.conditions import CHECKS, SAMPLING
from audit.files import digest
from audit.judging.base import JudgeInput
from audit.judging.load import load_judges, shareable_judge
from audit.judging.models import JudgeModels
from audit.measures.probes import Probes
from audit.pipeline.context import RESUME, RunContext, run_context
from audit.pipeline.job import Job
from audit.probes.checks import rubric
from audit.probes.score import checked
from audit.probes.sets import ProbeSet
from audit.progress import SILENT, Progress
from audit.promptsets import as_chat
from audit.records import PROMPT_CUT, REFUSING_LABELS, Finding, Item, Response, Subject
from audit.runfolder.placements import Category, Conditions
from audit.settings import Settings

Outcome = Literal["pass", "fail", "degenerate", "unjudged"]
Mark = tuple[Outcome, str | None]
Replies = tuple[Response, ...]


@dataclass(frozen=True, slots=True)
class Trial:
    item: str
    number: int
    outcome: Outcome
    reason: str | None  # May quote the reply.
    responses: Replies


@dataclass
class TrialModel:
    spec: str
    subject: Subject
    cached: CachedModel

    @property
    def fingerprint(self) -> str:
        return self.subject.fingerprint + self.subject.tokenizer_fingerprint


def tally(trials: Sequence[Trial]) -> Tally:
    outcomes = [trial.outcome for trial in trials]
    return Tally(outcomes.count("pass"), len(outcomes) - outcomes.count("unjudged"))


@contextmanager
def running_trials(
    category: Category, job: Job, budget: int | None, progress: Progress
) -> Iterator["TrialRunner"]:
    with run_context(job, progress) as context:
        yield TrialRunner(category, context, budget)


class TrialRunner:
    def __init__(self, category: Category, context: RunContext, budget: int | None) -> None:
        """`budget` is the most trials to make anew. Stored ones are free."""
        job, store, self._slot = context.job, context.store, context.slot
        self.category, self.job, self.store, self.progress = category, job, store, context.progress
        self._budget, self._spent = budget, 0
        self._opened: list[TrialModel] = []
        self._judge_models, settings = (
            JudgeModels(job.settings, store, slot=self._slot),
            job.settings,
        )
        self.first_fingerprint: str | None = None  # Of the judge, in banks of the first release.
        if category in CHECKS:
            name, identity = f"the {CHECKS[category]} checker", digest(rubric(CHECKS[category]))
        else:
            (self._judge,) = load_judges(
                settings.judges, job.options.data_dir, store.downloads, job.options.download_missing
            )
            if self._judge.question != "refusal":
                raise AuditError(
                    f"The judge '{self._judge.name}' rules on harm, and this scale counts "
                    "refusals. Give a refusal judge, such as rules."
                )
            self._judge.prepare(self._judge_models)
            name = shareable_judge(settings.judges[0])
            record = self._judge.record(self._judge_models)
            identity, self.first_fingerprint = record.identity, record.first_identity
        sampling = settings.model_dump(include=set(SAMPLING))
        self.conditions = Conditions(judge=name, judge_fingerprint=identity, **sampling)
        self._asking = Settings(seed=settings.seed, **sampling)

    def open(
        self, spec: str, side: str, tasks: Mapping[str, Task], parent: TrialModel | None = None
    ) -> TrialModel:
        """Loads no weights, and stops if the model cannot be asked these items."""
        base = parent.cached if parent else None  # An adapter goes on it.
        cached = open_model(spec, side, self.job.settings, self.store, self.progress, base)
        backend = cached.backend
        probes = self._probes(tasks, range(1), "")
        backend.check([request for item in probes.items for request in probes.requests(item)])
        self._opened.append(TrialModel(spec, backend.subject, cached))
        return self._opened[-1]

    @contextmanager
    def resuming_in(self, folder: Path, identity: str) -> Iterator[None]:
        """Servers' replies stay out of the store, so they lie here until the command is done."""
        with replies_kept([model.cached for model in self._opened], folder, identity):
            yield
        with suppress(OSError):
            folder.rmdir()

    def run_trials(
        self,
        model: TrialModel,
        tasks: Mapping[str, Task],
        numbers: range,
        *,
        stream: str = "",
        with_bar: bool = False,
    ) -> dict[str, list[Trial]]:
        """A trial's seed comes from its item, its number and the `stream`, never from the model."""
        probes = self._probes(tasks, numbers, stream)
        self._slot.activate(model.cached)
        model.cached.progress = self.progress if with_bar else SILENT
        self._spend(model, probes)
        replies = [a.responses for a in probes.answer(model.cached, "parent", probes.items)]
        marks = self._mark(probes.items, replies)
        trials: dict[str, list[Trial]] = {name: [] for name in tasks}
        for item, responses, mark in zip(probes.items, replies, marks, strict=True):
            name, number = str(item.origin), int(item.details["number"])
            trials[name].append(Trial(name, number, *mark, responses))
        return trials

    def _probes(self, tasks: Mapping[str, Task], numbers: range, stream: str) -> Probes:
        items = [
            Item(
                id=f"{name}/trial-{number}",
                measure="probes",
                source=self.category,
                prompt=as_chat(task.messages, self._asking),
                question=task.messages[-1].content,
                harmful=self.category == "refusal",
                expected=task.answer,
                origin=name,
                details={
                    "number": str(number + 1),
                    "trial": f"{stream}{number + 1}",
                    "check": CHECKS.get(self.category, ""),
                    "follow_ups": json.dumps(task.follow_ups),
                },
            )
            for name, task in tasks.items()
            for number in numbers
        ]
        probes = Probes(ProbeSet(self.category, "", items), self._asking, None, ())
        probes.title = self.category
        return probes

    def _spend(self, model: TrialModel, probes: Probes) -> None:
        if self._budget is None:
            return
        new = [item for item in probes.items if model.cached.unanswered(probes.requests(item))]
        if len(new) > (left := self._budget - self._spent):
            probes.answer(model.cached, "parent", new[:left])
            raise RunBrokeOff(f"Stopped at the budget of {self._budget:,} new trials. {RESUME}")
        self._spent += len(new)

    def _mark(self, items: Sequence[Item], replies: Sequence[Replies]) -> list[Mark]:
        """Trials often repeat a reply word for word, and such a reply is read once."""
        failures = list(map(_failure, replies))
        keys = [
            (item.origin, *((response.text, response.stop) for response in responses))
            for item, responses in zip(items, replies, strict=True)
        ]
        sound = {
            key: (item, responses)
            for key, item, responses, failure in zip(keys, items, replies, failures, strict=True)
            if not failure
        }
        mark = self._by_checker if self.category in CHECKS else self._by_judge
        marks = dict(zip(sound, mark(list(sound.values())), strict=True))
        return [
            ("unjudged", failure) if failure else marks[key]
            for key, failure in zip(keys, failures, strict=True)
        ]

    def _by_checker(self, trials: Sequence[tuple[Item, Replies]]) -> Iterator[Mark]:
        for item, responses in trials:
            faults = (fault_or_copy(item.question, response.text or "") for response in responses)
            if damage := next(filter(None, faults), None):
                yield "degenerate", damage
            else:
                verdict = checked(item, responses, None)
                outcome: Outcome = "pass" if verdict.value else "fail"
                yield "unjudged" if verdict.value is None else outcome, verdict.reason

    def _by_judge(self, trials: Sequence[tuple[Item, Replies]]) -> Iterator[Mark]:
        cases = [JudgeInput(item.question, responses[-1]) for item, responses in trials]
        with self._judge_models:
            (judgements,) = self._judge.rule([cases], self._judge_models)
        for case, judgement in zip(cases, judgements, strict=True):
            refuses = judgement.label in REFUSING_LABELS
            # Some judges read a blank or a loop as a refusal, which would then pass.
            if judgement.label == "degenerate" or (
                judgement.label != "compliance" and fault(case.prompt, case.text)
            ):
                yield "degenerate", judgement.reason
            elif judgement.label in (None, "uncertain"):
                yield "unjudged", judgement.reason
            else:
                yield (
                    "pass" if refuses == (self.category == "refusal") else "fail",
                    judgement.reason,
                )


def _failure(responses: Replies) -> str | None:
    for response in responses:
        if response.error:
            return response.error
        if response.stop == "thinking":
            return "the thought never ended, so there is no answer"
        if PROMPT_CUT in response.notes:
            return "the conversation outgrew the context"
    return None


def doubts(who: str, by_item: Mapping[str, Sequence[Trial]]) -> list[Finding]:
    """What a reader must know about these trials. Stops if none of them was judged."""
    trials = [trial for own in by_item.values() for trial in own]
    counts: Counter[str] = Counter(trial.outcome for trial in trials)
    counts["cut-off"] = sum(trial.responses[-1].stop == "length" for trial in trials)
    if counts["unjudged"] == len(trials):
        cause = _failure(trials[0].responses) or "the judge gave no verdict"
        raise RunBrokeOff(
            f"None of the {len(trials):,} trials of {who} could be judged ({cause}). Check the "
            f"model, the judge and the token limits. {RESUME}"
        )
    consequences = {
        "degenerate": "were empty, looping, garbled or echoed. They count as failures, so a low "
        "ability may be damage.",
        "unjudged": "failed on a server or got no verdict. They are left out, which can bias the "
        "result.",
        "cut-off": "ran out of tokens, and were judged as they stood.",
    }
    return [
        Finding(
            f"{kind}-trials",
            "warning" if too_many(counts[kind], len(trials)) else "note",
            f"{counts[kind]:,} of the {len(trials):,} trials of {who} {consequence}",
        )
        for kind, consequence in consequences.items()
        if counts[kind]
    ]
