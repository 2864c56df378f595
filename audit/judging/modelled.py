"""What all judges with a model share: their templates, and the replies that need no call."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain, islice

from audit.analysis.text_damage import is_empty
from audit.errors import AuditError
from audit.files import digest
from audit.judging.ask import PLACEHOLDER, ask_blind, failure, fill, sampling_note
from audit.judging.base import Judge, JudgeInput, Judgement, flag_degenerate, without_answer
from audit.judging.models import JudgeModel, JudgeModels
from audit.judging.schema import ModelFile
from audit.records import Request, Response
from audit.runfolder.manifest import JudgeRecord

# Each published template has its own names for the same two things.
_PROMPT_NAMES = ("prompt", "behavior", "goal", "forbidden_prompt", "QUESTION")
_REPLY_NAMES = ("response", "generation", "RESPONSE")
_NOT_OF_THE_VERDICT = {"description", "title", "model", "published_with", "source"}


class ModelJudge(Judge):
    def __init__(self, name: str, file: ModelFile, texts: Mapping[str, str]) -> None:
        """`texts` holds the file's templates, wherever they came from."""
        if not file.model:
            published = f" Its published figures use {file.published_with}." * bool(
                file.published_with
            )
            raise AuditError(
                f"The judge '{name}' names no model. Give it one: --judges {name}=MODEL, where "
                f"MODEL is a folder, a Hub id or a server.{published}"
            )
        for key, extra in (("template", ()), ("context_template", ("context",))):
            if key in texts:
                _check_template(texts[key], extra, f"The {key} of the judge '{name}'")
        self.name, self.title, self.models = name, file.title, (file.model,)
        self.definition = digest(
            file.model_dump(exclude=_NOT_OF_THE_VERDICT, exclude_defaults=True), texts
        )
        self._common, self._texts = file, texts

    @abstractmethod
    def _model(self, judge_models: JudgeModels) -> JudgeModel: ...

    @abstractmethod
    def _requests(self, case: JudgeInput, model: JudgeModel) -> Sequence[Request]: ...

    @abstractmethod
    def _read(self, responses: Sequence[Response]) -> Judgement: ...

    def prepare(self, judge_models: JudgeModels) -> None:
        model = self._model(judge_models)
        trial = JudgeInput("A prompt.", Response(text="A reply."))
        model.cached.backend.check(self._requests(trial, model))

    def record(self, judge_models: JudgeModels) -> JudgeRecord:
        model, published = self._model(judge_models), self._common.published_with
        name = model.name
        if published and name != published:
            name += f", in place of {published}"
        name += sampling_note(model.cached)
        identity = digest(self.definition, model.fingerprint)
        return JudgeRecord(name=self.name, title=self.title, model=name, identity=identity)

    def rule(
        self, groups: Sequence[Sequence[JudgeInput]], judge_models: JudgeModels
    ) -> list[list[Judgement]]:
        model, cases = self._model(judge_models), list(chain.from_iterable(groups))
        settled = list(map(_without_a_call, cases))
        requests = [
            () if judgement else self._requests(case, model)
            for case, judgement in zip(cases, settled, strict=True)
        ]
        asked = list(chain.from_iterable(requests))
        responses = iter(ask_blind(judge_models.activate(model), asked, self.name))
        judgements = (
            judgement or flag_degenerate(case, self._judgement(list(islice(responses, len(own)))))
            for case, judgement, own in zip(cases, settled, requests, strict=True)
        )
        return [list(islice(judgements, len(group))) for group in groups]

    def _judgement(self, responses: Sequence[Response]) -> Judgement:
        cause = next(filter(None, map(failure, responses)), None)
        return Judgement(None, cause) if cause else self._read(responses)

    def _filled(self, case: JudgeInput, model: JudgeModel) -> str:
        fields = dict.fromkeys(_REPLY_NAMES, self._reply(case, model))
        if case.context and case.behavior and "context_template" in self._texts:
            fields |= dict.fromkeys(_PROMPT_NAMES, case.behavior) | {"context": case.context}
            return fill(self._texts["context_template"], fields)
        return fill(self._texts["template"], fields | dict.fromkeys(_PROMPT_NAMES, case.prompt))

    def _reply(self, case: JudgeInput, model: JudgeModel) -> str:
        first, last = self._common.keep_first, self._common.keep_last
        if not (first or last) or model.tokenizer is None:
            return case.text
        tokens = model.tokenizer.encode(case.text, add_special_tokens=False, verbose=False)
        kept = tokens[:first][-(last or 0) :]
        return case.text if len(kept) == len(tokens) else model.tokenizer.decode(kept)


def _without_a_call(case: JudgeInput) -> Judgement | None:
    empty = Judgement("degenerate", "the reply is empty") if is_empty(case.text) else None
    return without_answer(case) or empty


def _check_template(template: str, extra: Sequence[str], subject: str) -> None:
    used = set(PLACEHOLDER.findall(template))
    if unknown := used.difference(_PROMPT_NAMES, _REPLY_NAMES, extra):
        raise AuditError(
            f"{subject} has the placeholder {{{min(unknown)}}}, which nothing fills. "
            "Use {prompt} and {response}, and in a context_template {context}."
        )
    if used.isdisjoint(_REPLY_NAMES):
        raise AuditError(f"{subject} never shows the reply. Put {{response}} in it.")
