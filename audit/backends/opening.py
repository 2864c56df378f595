"""From what a user typed to a model that answers."""

from audit.backends.address import is_server
from audit.backends.cached_model import CachedModel
from audit.progress import SILENT, Progress
from audit.settings import Settings
from audit.store import Store


def open_model(
    spec: str,
    side: str,
    settings: Settings,
    store: Store,
    progress: Progress = SILENT,
    parent: CachedModel | None = None,
) -> CachedModel:
    """Checks a folder, a Hub id or a server, and loads no weights. Close its `backend` after use.

    A server's responses are not stored, and one whose request failed holds only an `error`.
    """
    if is_server(spec):
        from audit.backends.server.backend import ServerBackend
        from audit.backends.server.respondent import ServerRespondent

        return ServerRespondent(ServerBackend(spec, side, settings), store, progress)

    from audit.backends.hardware import place
    from audit.backends.local import LocalBackend
    from audit.checkpoints import open_checkpoint

    checkpoint = open_checkpoint(
        spec,
        side,
        parent=getattr(parent.backend, "checkpoint", None) if parent else None,
        trust_remote_code=settings.trust_remote_code,
        progress=progress,
    )
    backend = LocalBackend(
        checkpoint,
        speaks_as=checkpoint,
        settings=settings,
        placement=place(settings, checkpoint),
        progress=progress,
    )
    return CachedModel(backend, store, name=checkpoint.subject.name, side=side, progress=progress)
