"""A server has no weights to fingerprint, so its responses stay out of the store."""

from collections.abc import Iterable
from pathlib import Path

from audit.backends.cached_model import CachedModel
from audit.backends.server.backend import ServerBackend
from audit.progress import Progress
from audit.store import Store
from audit.store.response_cache import ResponseCache


class _InMemory(ResponseCache):
    def __init__(self) -> None:
        self._held: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        return self._held.get(key)

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        self._held.update(entries)


class _InRunFolder(ResponseCache):
    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().put(entries)


class ServerRespondent(CachedModel):
    backend: ServerBackend
    splits = False  # More processes would only multiply `--concurrency`.

    def __init__(self, backend: ServerBackend, store: Store, progress: Progress) -> None:
        name, side = backend.subject.name, backend.side
        super().__init__(backend, store, name=name, side=side, progress=progress, cache=_InMemory())

    def keep_in(self, folder: Path) -> None:
        """From now on responses are written to `folder`, and those already there are reused."""
        self.cache = _InRunFolder(folder)
