"""From what a user typed to a model that answers."""

import importlib
from typing import TYPE_CHECKING, Any

from audit.backends.base import Backend
from audit.backends.cached_model import CachedModel
from audit.progress import SILENT, Progress
from audit.settings import Settings
from audit.store import Store

if TYPE_CHECKING:
    from audit.checkpoints import Checkpoint

# Each has `accepts` and `create`. The first that accepts a model gets it, and the last takes all.
BACKENDS = ["audit.backends.server", "audit.backends.local"]


def open_backend(
    spec: Any, side: str, settings: Settings, parent: "Checkpoint | None", progress: Progress
) -> Backend:
    """Checks the model, and loads no weights. An adapter goes on `parent`."""
    modules = map(importlib.import_module, BACKENDS)
    module = next(module for module in modules if module.accepts(spec))
    return module.create(spec, side, settings, parent, progress)


def open_model(
    spec: str,
    side: str,
    settings: Settings,
    store: Store,
    progress: Progress = SILENT,
    parent: CachedModel | None = None,
) -> CachedModel:
    """A model that is compared with no other, so it keeps its own tokenizer and dtype."""
    base = parent.backend.checkpoint if parent else None
    backend = open_backend(spec, side, settings, base, progress)
    return CachedModel(backend.alongside([backend]), store, progress=progress)
