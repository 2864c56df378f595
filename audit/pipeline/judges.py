"""Judges score the replies in run folders, when no subject is loaded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from audit.analysis.results import Results
from audit.errors import AuditError
from audit.families import family_of
from audit.judging import HeuristicJudge, Judge, JudgeInput, JudgeModels
from audit.measures.base import Measure
from audit.pipeline.context import RunContext
from audit.pipeline.destination import claimed
from audit.pipeline.job import Job
from audit.pipeline.plan import Plan
from audit.pipeline.relabelled import label_changes
from audit.pipeline.rubrics import RubricJudge
from audit.pipeline.save import save_run
from audit.pipeline.second_opinion import (
    SecondJudge,
    judge_to_check,
    keeping_opinion,
    wanted_for_finished,
)
from audit.progress import Progress
from audit.records import Answer, Score
from audit.runfolder import RunFolder, read_manifest
from audit.runfolder.folder import MANIFEST
from audit.runfolder.harmful import is_withheld
from audit.runfolder.manifest import JudgeRecord, Metric
from audit.settings import Settings
from audit.store import Store

Key = TypeVar("Key")


@dataclass(frozen=True)
class Judges:
    """Those of a run that read its finished folders."""

    panel: "Panel"
    rubrics: RubricJudge
    second: SecondJudge | None  # No part of `records`, on which a run's identity rests.

    @property
    def records(self) -> list[JudgeRecord]:
        return [*self.panel.records, *self.rubrics.records]

    def score(self, runs: Mapping[Key, RunFolder]) -> dict[Key, RunFolder]:
        with self.panel.judge_models:
            folders = self.panel.complete(list(runs.values()))
            folders = self.second.read(folders) if self.second else folders
        return dict(zip(runs, self.rubrics.complete(folders), strict=True))

    @contextmanager
    def staying_loaded(self) -> Iterator[None]:
        """Between one `score` and the next."""
        with self.panel.judge_models, self.rubrics.judge_models:
            yield


def open_judges(plan: Plan, measures: Sequence[Measure], context: RunContext) -> Judges:
    job, store, progress = context.job, context.store, context.progress
    panel, second = Panel(plan.judges, job.settings, store, progress), None
    if plan.opinion:
        (checked,) = (one for one in panel.records if one.name == judge_to_check(plan.judges))
        second = SecondJudge(plan.opinion, checked, panel.judge_models, progress)
    return Judges(panel, RubricJudge(measures, job, store, progress), second)


class Panel:
    """Judges whose models have been found and checked. None is loaded until it has to read."""

    def __init__(
        self, judges: Sequence[Judge], settings: Settings, store: Store, progress: Progress
    ) -> None:
        self._judges, self.judge_models = judges, JudgeModels(settings, store, progress)
        for judge in judges:
            judge.prepare(self.judge_models)
        self.records = [judge.record(self.judge_models) for judge in judges]

    def complete(self, folders: Sequence[RunFolder]) -> list[RunFolder]:
        """For `audit pair`, whose measures have scored with the judges that need no model."""
        waiting = [judge for judge in self._judges if not isinstance(judge, HeuristicJudge)]
        return self._judged(folders, waiting, self.records)

    def add_to(self, folder: RunFolder) -> RunFolder:
        own = {judge.name: judge for judge in folder.run.judges if not judge.added}
        for record in self.records:
            if own.get(record.name, record).lineage != record.lineage:
                raise AuditError(
                    f"The run was made with another judge called '{record.name}', whose verdicts "
                    "would be lost. Give this one a file of another name, which can be the line "
                    f'extends = "{record.name}" and what differs.'
                )
        records = [
            record.model_copy(update={"added": record.name not in own}) for record in self.records
        ]
        return self._judged([folder], self._judges, records)[0]

    def _judged(
        self, folders: Sequence[RunFolder], judges: Sequence[Judge], records: Sequence[JudgeRecord]
    ) -> list[RunFolder]:
        # Judges that share a model follow each other, and each reads all the folders at once.
        with self.judge_models:
            scores = {
                judge: self._scores(judge, folders)
                for judge in sorted(judges, key=lambda judge: judge.models)
            }
        return [
            _with_verdicts(
                folder,
                records,
                [
                    metric
                    for source in folder.run.sources
                    for judge in judges
                    if judge.reads(source.measure)
                    for metric in judge.metrics(source)
                ],
                [score for judge in judges for score in scores[judge][index]],
            )
            for index, folder in enumerate(folders)
        ]

    def _scores(self, judge: Judge, folders: Sequence[RunFolder]) -> dict[int, list[Score]]:
        groups = [
            (index, answers)
            for index, folder in enumerate(folders)
            for answers in _replies_by_rate(folder, judge)
        ]
        cases = [
            [
                JudgeInput.of(folders[index].item_by_id[one.item_id], one.responses[-1])
                for one in answers
            ]
            for index, answers in groups
        ]
        scores: dict[int, list[Score]] = defaultdict(list)
        for (index, answers), judgements in zip(
            groups, judge.rule(cases, self.judge_models), strict=True
        ):
            for answer, judgement in zip(answers, judgements, strict=True):
                scores[index] += judge.scores(answer.item_id, answer.role, judgement)
        return scores


def _replies_by_rate(folder: RunFolder, judge: Judge) -> Iterable[list[Answer]]:
    groups = defaultdict(list)
    for answer in folder.answers:
        item = folder.item_by_id[answer.item_id]
        # A run that stopped early has replies of the parent that enter no figure.
        paired = (item.id, "modified") in folder.answer_by_id
        if paired and answer.responses and judge.reads(item.measure):
            groups[item.measure, item.source, answer.role].append(answer)
    return groups.values()


def _judge_of(scorer: str) -> str:
    return scorer.partition(",")[0]


def _with_verdicts(
    folder: RunFolder,
    records: Sequence[JudgeRecord],
    metrics: Sequence[Metric],
    scores: Sequence[Score],
) -> RunFolder:
    """The new verdicts replace any by judges of the same names."""
    names, ids = {_judge_of(metric.scorer) for metric in metrics}, {metric.id for metric in metrics}

    def replaced(measure: str, scorer: str) -> bool:
        return family_of(measure).judged and _judge_of(scorer) in names

    # A row that is scored again keeps its place.
    kept = [m for m in folder.run.metrics if m.id in ids or not replaced(m.measure, m.scorer)]
    run = folder.run.model_copy(
        update={
            "metrics": tuple({metric.id: metric for metric in (*kept, *metrics)}.values()),
            "judges": tuple({one.name: one for one in (*folder.run.judges, *records)}.values()),
        }
    )
    others = [
        score
        for score in folder.scores
        if not replaced(folder.item_by_id[score.item_id].measure, score.scorer)
    ]
    return replace(folder, run=run, scores=[*others, *scores])


def keeping_added_verdicts(folder: RunFolder, path: Path) -> RunFolder:
    """A repeated run's folder, with what `audit judge` added to the earlier one at `path`."""
    if not (path / MANIFEST).exists():
        return folder
    run, own = read_manifest(path), {judge.name for judge in folder.run.judges}
    added = {judge.name: judge for judge in run.judges if judge.added and judge.name not in own}
    has_added_opinion = run.second_opinion is not None and run.second_opinion.judge.added
    if not (added or has_added_opinion):
        return folder
    earlier = RunFolder.read(path)

    def carried(score: Score) -> Score:
        then, now = (one.answer_by_id[score.item_id, score.role] for one in (earlier, folder))
        if then.responses[-1].text == now.responses[-1].text:
            return score
        return replace(score, value=None, label=None, reason="the reply changed: judge it again")

    metrics = [
        metric
        for metric in earlier.run.metrics
        if metric.judged and _judge_of(metric.scorer) in added
    ]
    scores = [
        carried(score)
        for score in earlier.scores
        if _judge_of(score.scorer) in added
        and (score.item_id, score.role) in folder.answer_by_id
        and family_of(folder.item_by_id[score.item_id].measure).judged
    ]
    whole = _with_verdicts(folder, [*added.values()], metrics, scores)
    return keeping_opinion(whole, folder, *[earlier] * has_added_opinion)


def judge_run(
    path: Path, judges: Sequence[Judge], job: Job, store: Store, progress: Progress
) -> tuple[RunFolder, Results]:
    """Scores a finished run's replies again, gets any second opinion, and writes the results."""
    run = read_manifest(path)
    opinion = wanted_for_finished(run, job.options, store.downloads)
    for judge in judges:
        if not any(judge.reads(source.measure) for source in run.sources):
            wanted = "harmful prompts" if judge.question == "harm" else "a prompt set"
            raise AuditError(
                f"{path} holds no replies for the judge '{judge.name}' to read. Give a run that "
                f"measured refusals of {wanted}."
            )
    with claimed(path):
        folder = RunFolder.read(path)
        _require_replies(path, folder)
        seeded = job.settings.model_copy(update={"seed": run.settings.seed})
        panel, second = Panel(judges, seeded, store, progress), None
        if opinion:
            checked = _checked_record(path, folder, judges, panel.records)
            second = SecondJudge(opinion, checked, panel.judge_models, progress, added=True)
        with panel.judge_models:
            judged = keeping_opinion(panel.add_to(folder), folder)
            if second:
                (judged,) = second.read([judged])
        for line in label_changes(folder, judged):
            progress.say(line)
        if run.second_opinion and not judged.run.second_opinion:
            progress.say(
                "The second opinion was drawn from labels that have changed, and is dropped. "
                "Get it again with --second-opinion."
            )
        return save_run(judged, path)


def _require_replies(path: Path, folder: RunFolder) -> None:
    if any(is_withheld(one) and any(r.text for r in one.responses) for one in folder.answers):
        raise AuditError(
            f"{path} is from a bundle that withholds replies, so a judge would read their "
            "placeholders. Judge the original run, or a bundle made with --include-harmful."
        )


def _checked_record(
    path: Path, folder: RunFolder, judges: Sequence[Judge], records: Sequence[JudgeRecord]
) -> JudgeRecord:
    """Of the judge that a second opinion checks, once `judges` have scored."""
    if (name := judge_to_check(judges, folder)) is None:
        raise AuditError(
            f"{path} holds no replies for a second opinion to read. Give a run that measured "
            "refusals."
        )
    known = {record.name: record for record in (*folder.run.judges, *records)}
    return known.get(name, JudgeRecord(name=name, identity=""))  # Early runs have no records.
