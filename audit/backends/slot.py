"""One model is in memory at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.backends.cached_model import CachedModel


class ModelSlot:
    def __init__(self) -> None:
        self._active: list[CachedModel] = []

    def activate(self, model: CachedModel) -> CachedModel:
        """Makes room for `model`. One on a server needs none, and takes none."""
        if model not in self._active:
            if model.backend.cacheable:
                self.release(*(other for other in self._active if other.backend.cacheable))
            self._active.append(model)
        return model

    @contextmanager
    def holding(self, model: CachedModel) -> Iterator[None]:
        self.activate(model)
        try:
            yield
        finally:
            self.release(model)

    def release(self, *models: CachedModel) -> None:
        for model in models:
            if model in self._active:
                self._active.remove(model)
                model.backend.close()

    def close(self) -> None:
        self.release(*self._active)
