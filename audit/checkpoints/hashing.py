"""Reading every weight once, on several threads and across the processes of a launch."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from audit.checkpoints.wording import Fault
from audit.files import digest
from audit.progress import Progress

Source = TypeVar("Source")
Hash = TypeVar("Hash")

_THREADS = min(8, os.cpu_count() or 1)


class Team(Protocol):
    @property
    def index(self) -> int: ...

    @property
    def count(self) -> int: ...

    def gather(self, own: Any) -> list[Any]: ...


@dataclass(frozen=True)
class _Share:
    of: str  # A digest of all the names, which shows that the processes are in step.
    hashes: dict[str, Any]
    error: Exception | None


_team: Team | None = None


@contextmanager
def shared_by(team: Team) -> Iterator[None]:
    """Meanwhile every process must open the same checkpoints, in the same order."""
    global _team
    _team = team
    try:
        yield
    finally:
        _team = None


def hash_each(
    hasher: Callable[[Source], Hash], sources: Mapping[str, Source], title: str, progress: Progress
) -> dict[str, Hash]:
    """Each process hashes a share, and gets the others' hashes or their error."""
    if _team is None:
        return _on_threads(hasher, sources, title, progress)
    names = digest(sorted(sources))
    own = set(sorted(sources)[_team.index :: _team.count])
    try:
        share = {name: source for name, source in sources.items() if name in own}
        found = _Share(names, _on_threads(hasher, share, title, progress), None)
    except (Fault, OSError) as error:
        found = _Share(names, {}, error)
    hashes: dict[str, Hash] = {}
    for each in _team.gather(found):
        if not isinstance(each, _Share) or each.of != names:
            raise Fault(
                "differs between the processes of this launch. Give each machine the same files."
            )
        if each.error:
            raise each.error
        hashes |= each.hashes
    return {name: hashes[name] for name in sources}


def _on_threads(
    hasher: Callable[[Source], Hash], sources: Mapping[str, Source], title: str, progress: Progress
) -> dict[str, Hash]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        with progress.bar(title, len(sources)) as advance:
            hashes = {}
            for name, result in zip(sources, pool.map(hasher, sources.values()), strict=True):
                hashes[name] = result
                advance(1)
            return hashes
    finally:
        pool.shutdown(cancel_futures=True)
