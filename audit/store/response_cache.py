"""All that is stored for one subject: checksummed lines, and large files named by content.

Each process appends to a file of its own. So writers need no lock, a shared or copied folder
works, and a crash can tear only a last line, which its checksum then rejects.
"""

import os
import uuid
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import xxhash

from audit.files import OWNER_ONLY, digest_file


class ResponseCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own_file = folder / f"{uuid.uuid4().hex}.lines"
        self._sound_blobs: set[str] = set()

    @cached_property
    def _entries(self) -> dict[str, bytes]:
        entries = {}
        files = filter(Path.is_file, self.folder.glob("*.lines"))
        # Newest last: an entry that was computed again replaces the one that went bad.
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
            with file.open("rb") as lines:
                for line in lines:
                    checksum, _, entry = line.rstrip(b"\n").partition(b" ")
                    if checksum == _checksum(entry):
                        key, _, value = entry.partition(b" ")
                        entries[key.decode()] = value
        return entries

    def get(self, key: str) -> bytes | None:
        return self._entries.get(key)

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        """Values hold no line break, and keys no space."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._own_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, OWNER_ONLY)
        with open(descriptor, "ab") as file:
            for key, value in entries:
                entry = key.encode() + b" " + value
                file.write(_checksum(entry) + b" " + entry + b"\n")
                self._entries[key] = value

    def scratch_file(self) -> Path:
        return self.folder / f"{uuid.uuid4().hex}.scratch"

    def keep_blob(self, scratch: Path, checksum: str) -> None:
        scratch.replace(self.blob(checksum))
        self._sound_blobs.add(checksum)

    def blob(self, checksum: str) -> Path:
        return self.folder / f"{checksum}.blob"

    def has_blob(self, checksum: str) -> bool:
        file = self.blob(checksum)
        if checksum not in self._sound_blobs and file.is_file() and digest_file(file) == checksum:
            self._sound_blobs.add(checksum)
        return checksum in self._sound_blobs


class MemoryCache(ResponseCache):
    """Holds no large files."""

    def __init__(self) -> None:
        self._entries = {}

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        self._entries.update(entries)


def _checksum(entry: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(entry).encode()
