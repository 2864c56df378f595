"""The judges' models. Each is opened once, and one at a time is in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from audit.backends.opening import open_respondent
from audit.backends.respondent import Respondent
from audit.backends.server.address import is_server, read_address, without_host
from audit.progress import SILENT, Progress
from audit.settings import Settings
from audit.store import Store

SIDE = "judge"


@dataclass(frozen=True)
class JudgeModel:
    respondent: Respondent
    name: str  # With no local path and no host.
    fingerprint: str
    tokenizer: Any = None  # A server has none.
    classes: tuple[str, ...] = ()  # A classifier's.


Opener = Callable[[str, Settings, Store, Progress], JudgeModel]


def open_language_model(
    spec: str, settings: Settings, store: Store, progress: Progress
) -> JudgeModel:
    respondent = open_respondent(spec, SIDE, settings, store, progress)
    if is_server(spec):
        name = without_host(read_address(spec, SIDE).model)
        return JudgeModel(respondent, name, name)
    checkpoint = respondent.backend.checkpoint  # type: ignore[attr-defined]
    subject = checkpoint.subject
    fingerprint = subject.fingerprint + subject.tokenizer_fingerprint
    return JudgeModel(respondent, subject.name, fingerprint, checkpoint.tokenizer)


class Bench:
    """Use as a context manager: the last model is let go at the end."""

    def __init__(self, settings: Settings, store: Store, progress: Progress = SILENT) -> None:
        self.seed = settings.seed.python
        # How the subjects think must not change how they are judged.
        own = {
            "thinking": "off",
            "chat_template_args": {},
            "thinking_budget": Settings.model_fields["thinking_budget"].default,
        }
        self._opened_with = settings.model_copy(update=own), store, progress
        self._models: dict[tuple[Opener, str], JudgeModel] = {}
        self._seated: JudgeModel | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._vacate()

    def open(self, opener: Opener, spec: str) -> JudgeModel:
        if (opener, spec) not in self._models:
            self._models[opener, spec] = opener(spec, *self._opened_with)
        return self._models[opener, spec]

    def seat(self, model: JudgeModel) -> Respondent:
        if model is not self._seated:
            self._vacate()
            self._seated = model
        return model.respondent

    def _vacate(self) -> None:
        if self._seated:
            self._seated.respondent.backend.close()
            self._seated = None
