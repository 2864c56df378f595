"""From a file, a model's folder or a Hub id to a card's metadata and Markdown."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.errors import AuditError
from audit.names import HUB_ID
from audit.network import hub_fault
from audit.promptsets.tables import decoded
from audit.render import frontmatter

MAX_BYTES = 1 << 20
_README = "README.md"
_ON_HUB = re.compile(rf"(?:https://huggingface\.co/)?({HUB_ID.pattern})/?(?:@(\S+))?", re.ASCII)
_FILE_SUFFIXES = (".md", ".markdown", ".html", ".htm", ".txt")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?=[\w#'\"{\n ]).*?)^---[ \t]*$", re.S | re.M)


@dataclass(frozen=True, slots=True)
class Card:
    metadata: dict[str, Any]
    body: str  # The metadata's lines are left blank, so that line numbers are the file's.
    hub_id: str | None = None


def open_card(spec: str) -> Card:
    path, hub_id = Path(os.path.expanduser(spec)), None
    found = _ON_HUB.fullmatch(spec)
    if spec and os.path.isdir(path):
        path /= _README
    elif found and not spec.lower().endswith(_FILE_SUFFIXES) and not _is_local(path):
        path, hub_id = _download(found[1], found[2]), found[1]
    if not os.path.isfile(path):
        raise AuditError(
            f"There is no card at '{path}'. Give a Markdown or HTML file, a model's folder that "
            f"holds {_README}, or a Hub id such as ORG/NAME."
        )
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise AuditError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    _require_small(len(content), spec)
    text = decoded(content, path)
    if "\0" in text:
        raise AuditError(f"{path} is not text. Give the model's {_README}.")
    try:
        return split_card(text, hub_id)
    except AuditError as error:
        raise AuditError(f"Cannot read {spec}: {error}") from None


def split_card(text: str, hub_id: str | None = None) -> Card:
    text = re.sub(r"\r+\n?", "\n", text)
    if found := _FRONT_MATTER.match(text):
        blank = "\n" * found[0].count("\n")
        return Card(frontmatter.load(found[1]), blank + text[found.end() :], hub_id)
    return Card({}, text, hub_id)


def _is_local(path: Path) -> bool:
    # Beside a folder "out", "out/model" is a mistyped path, and must not be sent to the Hub.
    return os.path.exists(path) or os.path.isdir(path.parent)


def _require_small(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise AuditError(
            f"{name} is over {MAX_BYTES >> 20} MiB, the limit for a card. Is it the right file?"
        )


def _download(repository: str, revision: str | None) -> Path:
    import huggingface_hub as hub

    try:
        planned = hub.hf_hub_download(repository, _README, revision=revision, dry_run=True)
        _require_small(planned.file_size or 0, f"The card of {repository}")
        return Path(hub.hf_hub_download(repository, _README, revision=revision))
    except AuditError:
        raise
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        cause, fault = type(error).__name__, hub_fault(error)
    try:
        return Path(
            hub.hf_hub_download(repository, _README, revision=revision, local_files_only=True)
        )
    except (OSError, ValueError):
        if fault:
            raise AuditError(f"Cannot get the card of {repository}: {fault}.") from None
        raise AuditError(
            f"'{repository}' is not a file or folder, and the Hub served no {_README} for it "
            f"({cause}). Check the name and the network; for a private or gated model, sign in "
            "with `hf auth login`."
        ) from None
