"""Names of models and files: safe in an id, known on the Hub, or fit to publish."""

import os
import re
from pathlib import Path

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)

_IN_HUB_CACHE = re.compile(r"models--([^/\\]+)[/\\]snapshots[/\\]([^/\\]+)")
_FOLDERS = re.compile(r"(?<![^\s='\"(,])(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[^\s/\\]+[/\\])+")


def slug(text: str, fallback: str = "", limit: int | None = None) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:limit] or fallback


def from_hub_cache(path: str) -> tuple[str, str] | None:
    """The Hub id and the commit of a path that lies in the Hub's cache."""
    found = _IN_HUB_CACHE.search(path)
    return (found[1].replace("--", "/"), found[2]) if found else None


def file_by_name(spec: str) -> str:
    """A file or folder of this machine without its path. Any other text stays as it is."""
    path = Path(os.path.expanduser(spec))
    return path.resolve().name if os.path.exists(path) and spec != path.name else spec


def last_part(path: str) -> str:
    """Of a path that may come from any other machine."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def without_folders(text: str) -> str:
    """Prose, with each path in it cut down to its last part."""
    return _FOLDERS.sub("", text)
