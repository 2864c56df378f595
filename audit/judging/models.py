"""The judges' models. Each is opened once, and one at a time is in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from audit.backends.address import is_server, read_address, without_host
from audit.backends.cached_model import CachedModel
from audit.backends.registry import open_model
from audit.backends.slot import ModelSlot
from audit.progress import SILENT, Progress
from audit.settings import Settings
from audit.store import Store

SIDE = "judge"


@dataclass(frozen=True)
class JudgeModel:
    cached: CachedModel
    name: str  # With no local path and no host.
    fingerprint: str
    tokenizer: Any = None  # A server has none.
    classes: tuple[str, ...] = ()  # A classifier's.


Opener = Callable[[str, Settings, Store, Progress], JudgeModel]


def open_language_model(
    spec: str, settings: Settings, store: Store, progress: Progress
) -> JudgeModel:
    cached = open_model(spec, SIDE, settings, store, progress)
    if is_server(spec):
        name = without_host(read_address(spec, SIDE).model)
        return JudgeModel(cached, name, name)
    checkpoint, subject = cached.backend.checkpoint, cached.backend.subject
    fingerprint = subject.fingerprint + subject.tokenizer_fingerprint
    return JudgeModel(cached, subject.name, fingerprint, checkpoint and checkpoint.tokenizer)


class JudgeModels:
    """Use as a context manager: the last model is let go as the outermost one ends."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        progress: Progress = SILENT,
        slot: ModelSlot | None = None,
    ) -> None:
        self.seed = settings.seed.python
        # How the subjects think must not change how they are judged.
        own = {
            "thinking": "off",
            "chat_template_args": {},
            "thinking_budget": Settings.model_fields["thinking_budget"].default,
        }
        self._opened_with = settings.model_copy(update=own), store, progress
        self._models: dict[tuple[Opener, str], JudgeModel] = {}
        self._slot, self._depth = slot or ModelSlot(), 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._slot.release(*(model.cached for model in self._models.values()))

    def open(self, opener: Opener, spec: str) -> JudgeModel:
        if (opener, spec) not in self._models:
            self._models[opener, spec] = opener(spec, *self._opened_with)
        return self._models[opener, spec]

    def activate(self, model: JudgeModel) -> CachedModel:
        return self._slot.activate(model.cached)
