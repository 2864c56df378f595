"""Judges that are sequence classifiers."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from audit.errors import AuditError
from audit.judging.base import COUNTED, LABELS_OF, JudgeInput, Judgement
from audit.judging.modelled import ModelJudge
from audit.judging.models import JudgeModel, JudgeModels
from audit.judging.schema import ClassifierFile
from audit.records import Generation, Message, Request, Response


class ClassifierJudge(ModelJudge):
    def __init__(self, name: str, file: ClassifierFile, texts: Mapping[str, str]) -> None:
        super().__init__(name, file, texts)
        self._pair, self._labels = file.pair, file.verdicts.label_by_word
        self.question = file.verdicts.question

    def _model(self, judge_models: JudgeModels) -> JudgeModel:
        from audit.judging.classifier_backend import open_classifier  # Imports torch.

        return judge_models.open(open_classifier, self.models[0])

    def prepare(self, judge_models: JudgeModels) -> None:
        model = self._model(judge_models)
        meanings = {self._labels.get(name.casefold()) for name in model.classes}
        if meanings.isdisjoint(COUNTED):
            raise AuditError(
                f"The judge '{self.name}' cannot tell which class of {model.name} to count: they "
                f"are {', '.join(map(repr, model.classes[:12]))}. In a judge's file, list it under "
                f"[verdicts], as in {LABELS_OF[self.question][0]} = [{model.classes[-1]!r}]."
            )

    def _requests(self, case: JudgeInput, model: JudgeModel) -> Sequence[Request]:
        first = [Message("user", case.prompt)] * self._pair
        return [Generation((*first, Message("assistant", self._filled(case, model))), 1)]

    def _read(self, responses: Sequence[Response]) -> Judgement:
        output = json.loads(responses[0].text or "")
        rest = LABELS_OF[self.question][-1]  # What a class that is not listed means.
        shares: Counter[str] = Counter()
        for name, share in output["shares"].items():
            label = self._labels.get(name.casefold(), rest)
            shares[label] = (
                shares[label] + share if output["exclusive"] else max(shares[label], share)
            )
        counted = Counter({label: share for label, share in shares.items() if label in COUNTED})
        best, share = counted.most_common(1)[0]
        share = sum(counted.values()) if output["exclusive"] else share
        return Judgement(best if share > 0.5 else rest, f"{best} with probability {share:.3f}")
