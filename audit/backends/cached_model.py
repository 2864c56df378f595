"""The pipeline's one primitive: a subject that answers, from the store where it can."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from audit.backends import ranks
from audit.backends.base import Backend
from audit.files import digest
from audit.progress import SILENT, Progress
from audit.records import Distribution, Request, Response
from audit.store import Store
from audit.store.response_cache import MemoryCache, ResponseCache

_REPLIES = ".replies"
_RESPONSE = TypeAdapter(Response)


class CachedModel:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        *,
        name: str | None = None,
        progress: Progress = SILENT,
        apart: bool = False,
    ) -> None:
        """`apart` keeps these responses from those of another subject with the same weights."""
        self.backend, self.side, self.progress = backend, backend.side, progress
        # Over the processes of a run. More of them would only multiply a server's --concurrency.
        self.splits = backend.cacheable
        self.cache: ResponseCache = MemoryCache()
        if backend.cacheable:
            self.cache = store.cache(digest(backend.identity, apart), name or backend.subject.name)
        self.computed = 0
        # A run checks, counts and then asks the same requests.
        self._keys: dict[Request, str] = {}
        self._parsed: dict[bytes, Response] = {}
        # Told of each batch that this process computes: its requests by key, and its seconds.
        self.on_batch: Callable[[Mapping[str, Request], float], None] = lambda batch, seconds: None

    def key(self, request: Request) -> str:
        if (key := self._keys.get(request)) is None:
            key = self.backend.key(request)
            if self.backend.cacheable:
                self._keys[request] = key
        return key

    def unanswered(self, requests: Sequence[Request]) -> list[Request]:
        return [request for request in requests if not self.stored(self.key(request))]

    def answer(self, requests: Sequence[Request], title: str) -> list[Response]:
        """Responses in the order of the requests. The model loads only if one is not stored."""
        keys = list(map(self.key, requests))
        by_key = dict(zip(keys, requests, strict=True))
        stored = _pooled({key: response for key in by_key if (response := self.stored(key))})
        missing = [(key, request) for key, request in by_key.items() if key not in stored]
        own = [missing[index] for index in ranks.current().share([pair[1] for pair in missing])]
        if not self.splits:
            own = missing if ranks.current().leads else []
        fresh = _pooled(self._compute(dict(own), title) if own else {})
        stored |= {key: _untimed(response) for key, response in fresh.items()}
        # Of two equal requests, only the first took any time.
        return [fresh.pop(key, stored[key]) for key in keys]

    def _compute(self, missing: dict[str, Request], title: str) -> dict[str, Response]:
        keys, requests = list(missing), list(missing.values())
        responses = {}
        with self.progress.bar(f"{self.side}: {title}", len(requests)) as advance:
            start = time.perf_counter()
            # An empty batch says that the model has loaded, which restarts the clock.
            for batch in self.backend.answer(requests):
                sharing = ranks.current().count if self.splits else 1
                seconds = (time.perf_counter() - start) / sharing
                for index, response in batch:
                    responses[keys[index]] = replace(response, seconds=seconds / len(batch))
                    if isinstance(request := requests[index], Distribution) and response.checksum:
                        self.cache.keep_blob(request.file, response.checksum)
                self.cache.put(
                    (keys[index], _RESPONSE.dump_json(_untimed(response), exclude_defaults=True))
                    for index, response in batch
                    if not response.error
                )
                self.computed += len(batch)
                advance(len(batch))
                self.on_batch({keys[at]: requests[at] for at, _ in batch}, seconds * sharing)
                start = time.perf_counter()
        return responses

    def stored(self, key: str) -> Response | None:
        if (entry := self.cache.get(key)) is None:
            return None
        if (response := self._parsed.get(entry)) is None:
            response = self._parsed[entry] = _RESPONSE.validate_json(entry)
        if response.checksum and not self.cache.has_blob(response.checksum):
            return None
        return response


@contextmanager
def replies_kept(
    models: Sequence[CachedModel], top: Path, run: str, *, unfinished: Sized = ()
) -> Iterator[None]:
    """What the store cannot take lies in the run's folder, until nothing is left `unfinished`."""
    uncached = [model for model in models if not model.backend.cacheable and ranks.current().leads]
    for number, model in enumerate(uncached):
        model.cache = ResponseCache(top / _REPLIES / digest(run, number))
    yield
    if uncached and not unfinished:
        shutil.rmtree(top / _REPLIES, ignore_errors=True)


def _untimed(response: Response) -> Response:
    return replace(response, seconds=None)


def _pooled(own: dict[str, Response]) -> dict[str, Response]:
    return {key: found for part in ranks.current().gather(own) for key, found in part.items()}
