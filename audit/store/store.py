"""The folder of response caches, one a model: who is using which, and keeping it under its size."""

import copy
import math
import os
import re
import shutil
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock, Timeout

from audit.errors import AuditError
from audit.files import write_whole
from audit.store.response_cache import MemoryCache, ResponseCache

GB = 10**9
DEFAULT_LIMIT_GB = 50
_LABEL = "label.txt"


@dataclass(frozen=True)
class CacheSummary:
    id: str
    label: str
    bytes: int
    last_used: datetime
    in_use: bool


class Store:
    """Use as a context manager: caches opened inside it are safe from pruning until it ends."""

    def __init__(self, root: Path | None = None, *, prunes: bool = True) -> None:
        """A dry run's store `prunes` nothing of its own accord."""
        self._prunes, self._writes = prunes, True
        default = os.environ.get("AUDIT_CACHE_DIR") or platformdirs.user_cache_dir(
            "abliteration-audit"
        )
        self.root = Path(root or default).expanduser().absolute()
        self.downloads = self.root / "downloads"
        self.limit = _size_limit()
        self._caches = self.root / "shelves"
        self._open: dict[str, ResponseCache] = {}
        self._leases = ExitStack()
        # Held while a lease is taken or a cache is removed, so that the two cannot cross.
        self._gate = FileLock(self.root / "store.lock")
        try:
            self._caches.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise AuditError(
                f"Cannot keep the store in {self.root}: {error.strerror}. "
                "Give a folder that you can write to with --cache-dir."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._leases:
            if self._open and self._prunes:
                self.prune(self.limit)

    def in_memory(self) -> Self:
        """One whose caches start empty and reach no disk."""
        other = copy.copy(self)
        other._writes, other._open = False, {}
        return other

    def cache(self, identity: str, label: str) -> ResponseCache:
        if not self._writes:
            return self._open.setdefault(identity, MemoryCache())
        if identity not in self._open:
            folder = self._caches / identity
            lease = folder / f"{uuid.uuid4().hex}.lease"
            with self._gate:
                folder.mkdir(mode=0o700, exist_ok=True)
                self._leases.callback(lease.unlink, missing_ok=True)
                self._leases.enter_context(FileLock(lease))
            write_whole(folder / _LABEL, label, private=True)  # Its time is the last use.
            self._open[identity] = ResponseCache(folder)
        return self._open[identity]

    def summaries(self) -> list[CacheSummary]:
        """Most recently used first."""
        with self._gate:
            found = [_summarise(folder) for folder in filter(_is_cache, self._caches.iterdir())]
        return sorted(found, key=lambda cache: cache.last_used, reverse=True)

    def surplus(self, limit: int) -> list[CacheSummary]:
        """The idle caches, least recently used first, without which `limit` bytes remain."""
        caches, surplus = self.summaries(), []
        size = sum(cache.bytes for cache in caches)
        for cache in reversed(caches):
            if size > limit and not cache.in_use:
                size -= cache.bytes
                surplus.append(cache)
        return surplus

    def prune(self, limit: int) -> list[CacheSummary]:
        with self._gate:
            removed = self.surplus(limit)
            for cache in removed:
                shutil.rmtree(self._caches / cache.id)
        return removed

    def free_for(self, needed: int) -> int:
        """The bytes free on the store's disk, once it is pruned to take `needed` more."""
        limit = max(self.limit - needed, 0)
        if not self._prunes:
            return shutil.disk_usage(self.root).free + sum(s.bytes for s in self.surplus(limit))
        self.prune(limit)
        return shutil.disk_usage(self.root).free


def _size_limit() -> int:
    given = os.environ.get("AUDIT_CACHE_MAX_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return int(float(given) * GB)
    raise AuditError(f"AUDIT_CACHE_MAX_GB is '{given}'. Set it to a number of gigabytes, like 50.")


def _is_cache(folder: Path) -> bool:
    """Pruning removes caches, and --cache-dir may name a folder that holds other things."""
    ours = re.fullmatch("[0-9a-f]{32}", folder.name) or (folder / _LABEL).is_file()
    return bool(ours) and folder.is_dir() and not folder.is_symlink()


def _summarise(folder: Path) -> CacheSummary:
    files = [file for file in folder.iterdir() if file.is_file()]
    in_use = any(_is_held(file) for file in files if file.suffix == ".lease")
    size = 0
    for file in files:
        if not in_use and file.suffix in (".lease", ".scratch", ".part"):
            file.unlink(missing_ok=True)  # Left by a run that was killed.
        with suppress(FileNotFoundError):  # A live run renames its files.
            size += file.stat().st_size
    label = folder / _LABEL
    named = label.is_file()
    return CacheSummary(
        id=folder.name,
        label=label.read_text(encoding="utf-8", errors="replace") if named else "",
        bytes=size,
        last_used=datetime.fromtimestamp((label if named else folder).stat().st_mtime, UTC),
        in_use=in_use,
    )


def _is_held(lease: Path) -> bool:
    try:
        with FileLock(lease, blocking=False):
            return False
    except Timeout:
        return True
