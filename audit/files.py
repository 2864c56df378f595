"""Writing files whole or not at all, and naming content by its hash."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import xxhash

OWNER_ONLY = 0o600
_as_json = json.JSONEncoder(sort_keys=True).encode


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place only once it is complete."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    mode = OWNER_ONLY if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def digest(*parts: object) -> str:
    """A 128-bit name for JSON-like values. Fast, and not meant to resist forgery."""
    return xxhash.xxh3_128_hexdigest(_as_json(parts).encode())


def digest_file(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            hasher.update(block)
    return hasher.hexdigest()


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())
