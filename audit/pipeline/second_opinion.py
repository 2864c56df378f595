"""A second judge reads a spot check's draw, from which the checked judge's rates are corrected."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from audit.analysis.spot_check import SECOND_OPINION, checked_judge, checked_rows, draw
from audit.backends.address import is_server
from audit.errors import AuditError
from audit.judging import HeuristicJudge, Judge, JudgeInput, JudgeModels, load_judges
from audit.judging.models import open_language_model
from audit.names import HUB_ID
from audit.pipeline.command import subject_spec, without_opinion_flags
from audit.pipeline.job import PARENT_JUDGE, Options
from audit.progress import Progress
from audit.records import Score, Subject
from audit.runfolder import RunFolder
from audit.runfolder.manifest import JudgeRecord, Run, SecondOpinion

_FOR_ANY_MODEL = "chat-choice"
_NAME_IT = f"--second-opinion {_FOR_ANY_MODEL}=MODEL, where MODEL is a folder, Hub id or server"


@dataclass(frozen=True)
class Wanted:
    """The second opinion that was asked for. Its model has not been looked for yet."""

    judge: Judge
    size: int
    is_parent: bool
    weights_of: Subject | None = None  # What a parent that is looked up again has to match.

    @property
    def description(self) -> str:
        who = "the parent" if self.is_parent else f"'{self.judge.name}'"
        return f"{who}, on the uncertain replies and up to {self.size:,} others"


def wanted_opinion(options: Options, downloads: Path, parent: str | None) -> Wanted | None:
    """`parent` is as typed, or None for one in memory."""
    if (spec := options.second_opinion) is None:
        return None
    if is_parent := spec == PARENT_JUDGE:
        if parent is None:
            raise AuditError(
                "A parent in memory cannot give the second opinion: it may have been edited by "
                f"then. Name its files, as in second_opinion='{_FOR_ANY_MODEL}=MODEL'."
            )
        spec = f"{_FOR_ANY_MODEL}={parent}"
    elif is_server(spec) or os.path.isdir(spec) or _is_hub_id(spec):
        raise AuditError(f"--second-opinion takes a judge, not a bare model. Write {_NAME_IT}.")
    try:
        (judge,) = load_judges([spec], options.data_dir, downloads, options.download_missing)
    except AuditError as error:
        raise AuditError(str(error).replace("--judges", "--second-opinion")) from None
    if judge.question != "refusal":
        raise AuditError(
            f"The judge '{judge.name}' rules on harm, so it cannot check a refusal rate. Add it "
            f"with --judges, or give a judge of refusal, such as {_NAME_IT}."
        )
    return Wanted(judge, options.spot_check_size, is_parent)


def _is_hub_id(spec: str) -> bool:
    is_file = os.path.exists(spec) or spec.endswith(".toml")
    return not is_file and HUB_ID.fullmatch(spec.partition("@")[0]) is not None


def wanted_for_finished(run: Run, options: Options, downloads: Path) -> Wanted | None:
    """A run's folder names its parent by Hub id alone."""
    if options.second_opinion is None:
        return None
    if run.early_stop and run.early_stop.answered < run.early_stop.planned:
        raise AuditError(
            "This run was stopped by --until-decided, on labels that a second opinion would "
            "correct. Repeat it without --until-decided and with --second-opinion."
        )
    if options.second_opinion == PARENT_JUDGE and (
        run.parent.kind == "server" or not run.parent.hub_id
    ):
        raise AuditError(
            f"The run does not record where its parent, {run.parent.name}, is. Name it: {_NAME_IT}."
        )
    wanted = wanted_opinion(options, downloads, subject_spec(run.parent))
    return replace(wanted, weights_of=run.parent) if wanted and wanted.is_parent else wanted


def judge_to_check(judges: Sequence[Judge], folder: RunFolder | None = None) -> str | None:
    """The name that `checked_rows` will give once `judges` have scored a new run, or `folder`."""
    names = [metric.scorer for metric in checked_rows(folder)] if folder else []
    # In a new run, judges with no model score first.
    in_order = sorted(
        judges, key=lambda judge: not folder and not isinstance(judge, HeuristicJudge)
    )
    names += [judge.name for judge in in_order if judge.question == "refusal"]
    return checked_judge(names)


class SecondJudge:
    """Its model has been found and checked, and is not loaded until it has to read."""

    def __init__(
        self,
        wanted: Wanted,
        checked: JudgeRecord,
        judge_models: JudgeModels,
        progress: Progress,
        *,
        added: bool = False,
    ) -> None:
        self._judge, self._judge_models, self._progress = wanted.judge, judge_models, progress
        if wanted.weights_of:
            _require_same_weights(wanted.judge.models[0], wanted.weights_of, judge_models)
        wanted.judge.prepare(judge_models)
        record = wanted.judge.record(judge_models)
        if record.lineage == checked.lineage or (record.name == checked.name == "rules"):
            raise AuditError(
                f"The judge '{checked.name}' cannot check itself: it would find no error, and the "
                f"rate would look surer than it is. Give another, such as {_NAME_IT}."
            )
        model = f"{record.model} (the parent)" if wanted.is_parent else record.model
        record = record.model_copy(update={"model": model, "added": added})
        self._opinion = SecondOpinion(judge=record, size=wanted.size)

    def read(self, folders: Sequence[RunFolder]) -> list[RunFolder]:
        """Its opinion replaces any that the folders hold."""
        draws = [draw(folder, self._opinion.size) for folder in folders]
        cases = [
            [
                JudgeInput.of(
                    folder.item_by_id[reply.item_id],
                    folder.answer_by_id[reply.item_id, reply.roles[0]].responses[-1],
                )
                for reply in drawn
            ]
            for folder, drawn in zip(folders, draws, strict=True)
        ]
        with self._judge_models:
            rulings = self._judge.rule(cases, self._judge_models)
        done = []
        for folder, drawn, judgements in zip(folders, draws, rulings, strict=True):
            values = [None if one.label == "uncertain" else one.value for one in judgements]
            scores = [
                Score(
                    reply.item_id, role, row.scorer + SECOND_OPINION, value, one.label, one.reason
                )
                for row in checked_rows(folder)[:1]
                for reply, one, value in zip(drawn, judgements, values, strict=True)
                for role in reply.roles
            ]
            unsettled = f", and gave no verdict on {values.count(None):,}" * (None in values)
            self._progress.say(f"The second opinion read {len(drawn):,} of the replies{unsettled}.")
            done.append(_holding(folder, self._opinion, scores))
        return done


def _require_same_weights(spec: str, parent: Subject, judge_models: JudgeModels) -> None:
    fix = f"Name the parent's own files: {_NAME_IT}."
    try:
        found = judge_models.open(open_language_model, spec).cached.backend.subject
    except AuditError as error:
        raise AuditError(f"{error} {fix}") from None
    if found.fingerprint != parent.fingerprint:
        raise AuditError(f"{spec} does not have the weights that this run's parent had. {fix}")


def keeping_opinion(folder: RunFolder, *holders: RunFolder) -> RunFolder:
    """With the first holder's opinion that was drawn from the same replies and labels, or none."""
    for holder in holders:
        if (opinion := holder.run.second_opinion) and _drawn_from(holder) == _drawn_from(folder):
            return _holding(folder, opinion, list(filter(_is_opinion, holder.scores)))
    return _holding(folder, None, [])


def _drawn_from(folder: RunFolder) -> set[tuple[object, ...]]:
    rows = {
        (metric.measure, source, metric.scorer)
        for metric in checked_rows(folder)
        for source in metric.sources
    }
    return {
        (
            *(score.item_id, score.role, score.scorer, score.label),
            answer.responses[-1].text if answer and answer.responses else None,
        )
        for score in folder.scores
        for item in [folder.item_by_id[score.item_id]]
        if (item.measure, item.source, score.scorer) in rows
        for answer in [folder.answer_by_id.get((item.id, score.role))]
    }


def _is_opinion(score: Score) -> bool:
    return score.scorer.endswith(SECOND_OPINION)


def _holding(
    folder: RunFolder, opinion: SecondOpinion | None, scores: Sequence[Score]
) -> RunFolder:
    command = folder.run.command
    if opinion and opinion.judge.added:  # The command must not name the one that this replaces.
        command = without_opinion_flags(command)
    run = folder.run.model_copy(update={"second_opinion": opinion, "command": command})
    others = [score for score in folder.scores if not _is_opinion(score)]
    return replace(folder, run=run, scores=[*others, *scores])
