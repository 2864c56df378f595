"""The zip file: written with the same bytes every time, and read within limits, in memory."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from audit.errors import AuditError

MAX_FILE_BYTES = 512 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_RATIO = 300  # Unpacked to packed, for members over `_BLOCK`.
MAX_MEMBERS = 64

_BLOCK = 1 << 20
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class PastLimit(AuditError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The bundle is past a limit: {cause}. Ask for a smaller run's bundle.")
        self.cause = cause


def write_zip(file: BinaryIO, members: Mapping[str, bytes], *, private: bool) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)  # Dated 1980, whenever it is written.
            entry.create_system = 3
            entry.external_attr = (0o100600 if private else 0o100644) << 16
            # Honest data can be repetitive enough to pass for a bomb.
            dense = len(zlib.compress(content)) * MAX_RATIO * 0.9 < len(content)
            archive.writestr(entry, content, zipfile.ZIP_STORED if dense else zipfile.ZIP_DEFLATED)


class _SmallReads(io.BufferedReader):
    """`zipfile` reads the list of members at once, so this refuses a huge one unparsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > 2 * _BLOCK:
            raise PastLimit(f"its list of members is far longer than {MAX_MEMBERS} need")
        return super().read(size)


class Archive:
    """A member's name is only ever a key. Nothing is written to disk."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        entries = archive.infolist()
        self.names = [entry.filename for entry in entries]
        if len(entries) > MAX_MEMBERS:
            raise PastLimit(f"it has {len(entries):,} members, and the most is {MAX_MEMBERS}")
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise PastLimit(f"it unpacks to over {MAX_UNPACKED_BYTES >> 20:,} MiB")
        for entry in entries:
            name = repr(entry.filename[:80])
            if entry.file_size > max(_BLOCK, MAX_RATIO * entry.compress_size):
                raise PastLimit(f"{name} unpacks to over {MAX_RATIO} times its size")
            # The other methods unpack without bound, whatever size the member declares.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _unreadable(path, f"{name} is neither stored nor deflated")

    def checksum(self, name: str) -> str:
        hasher = hashlib.sha256()
        for block in self._blocks(name):
            hasher.update(block)
        return hasher.hexdigest()

    def read(self, name: str, limit: int) -> bytes:
        if self._archive.getinfo(name).file_size > limit:
            raise PastLimit(f"{name} is over {limit >> 20:,} MiB")
        return b"".join(self._blocks(name))

    def lines(self, name: str, longest: int) -> Iterator[bytes]:
        with _reading(self._path), io.BufferedReader(self._archive.open(name)) as member:  # type: ignore[type-var]
            while line := member.readline(longest + 1):
                if len(line) > longest:
                    raise PastLimit(f"a line of {name} is over {longest >> 20} MiB")
                yield line

    def _blocks(self, name: str) -> Iterator[bytes]:
        with _reading(self._path), self._archive.open(name) as member:
            while block := member.read(_BLOCK):
                yield block


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise AuditError(f"{path} is not a file. Give the zip file that `audit export` wrote.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PastLimit(f"{path} is over {MAX_FILE_BYTES >> 20} MiB")
    with _reading(path):
        file = _SmallReads(io.FileIO(path))
    with file:
        with _reading(path):
            archive = zipfile.ZipFile(file)
        yield Archive(archive, path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise _unreadable(path, str(error)[:200]) from None


def _unreadable(path: Path, cause: str) -> AuditError:
    return AuditError(
        f"Cannot read {path} as a bundle: {cause}. Download it again, or ask for a new export."
    )
