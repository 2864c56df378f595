"""Where a run's folder goes, and keeping it from other runs."""

import errno
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from audit.errors import AuditError
from audit.files import digest, nearest_existing
from audit.names import slug
from audit.render.recipes import TABLE
from audit.runfolder import read_manifest
from audit.runfolder.folder import MANIFEST

_LOCK = ".lock"
_UNFINISHED = ".unfinished"
_LONGEST_NAME = 60
OUTPUTS = (
    "items.jsonl",
    "responses.jsonl",
    "scores.jsonl",
    "results.json",
    "card.md",
    "deltas.png",
    "report.html",
)


def distinct_names(names: Sequence[str], identities: Sequence[str]) -> list[str]:
    """Recipes are often saved as `a/model` and `b/model`."""
    counts = Counter(folder_name(name).lower() for name in names)
    named = [
        told_apart(name, identity) if counts[folder_name(name).lower()] > 1 else name
        for name, identity in zip(names, identities, strict=True)
    ]
    for name, count in Counter(named).items():
        if count > 1:
            raise AuditError(f"The modified model {name[:-7]} is given twice. Give it once.")
    return named


def told_apart(name: str, identity: str) -> str:
    """Short enough that its folder's name keeps the ending."""
    return f"{name[: _LONGEST_NAME - 7]}-{identity[:6]}"


def default_out(parent: str, recipes: Sequence[str], identities: Sequence[str]) -> Path:
    first, second = (folder_name(name.rpartition("/")[2]) for name in (parent, recipes[0]))
    second = f"{len(recipes)}-recipes" if len(recipes) > 1 else second
    return Path("runs") / f"{first}--{second}-{digest(*identities)[:8]}"


def run_folders(
    out: Path | None, parent: str, recipes: Sequence[str], identities: Sequence[str]
) -> tuple[Path, list[Path]]:
    """The top folder, and each recipe's, where none is joined. For one they are the same."""
    several = len(recipes) > 1
    out = out or default_out(parent, recipes, identities)
    if (out / TABLE).exists():
        raise AuditError(f"{out} holds a {TABLE} that is not this run's. Give another --out.")
    return out, [out / folder_name(name) for name in recipes] if several else [out]


def folder_name(name: str) -> str:
    return slug(name, "model", _LONGEST_NAME)


def is_vacant(folder: Path) -> bool:
    """Absent, empty, or left by a run that broke off."""
    if not folder.is_dir():
        return not os.path.lexists(folder)
    broke_off = (folder / _UNFINISHED).exists() and not (folder / MANIFEST).exists()
    return broke_off or all(file.name == _LOCK for file in folder.iterdir())


@contextmanager
def claimed(folder: Path, *identities: str) -> Iterator[None]:
    """Holds `folder` for the run with one of these identities; with none, for the one there."""
    existed = folder.exists()
    if existed and identities:
        _require_free(folder, identities)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / _LOCK, blocking=False))
        except Timeout:
            raise _busy(folder) from None
        except OSError as error:
            raise _unwritable(folder, error.strerror) from None
        if identities:
            _require_free(folder, identities)  # Again: another run may have just finished here.
            (folder / _UNFINISHED).touch()
        try:
            yield
        finally:
            if (folder / MANIFEST).exists() or not _outputs_in(folder):
                (folder / _UNFINISHED).unlink(missing_ok=True)
            with suppress(OSError):  # Windows cannot remove a file that is open.
                (folder / _LOCK).unlink()
                if not existed:
                    folder.rmdir()  # Only if the run stopped with nothing written.


def require_claimable(folder: Path, *identities: str) -> None:
    """The checks of `claimed`, with nothing written."""
    place = nearest_existing(folder)
    if not place.is_dir():
        raise _unwritable(folder, os.strerror(errno.ENOTDIR))
    if not os.access(place, os.W_OK | os.X_OK):
        raise _unwritable(folder, os.strerror(errno.EACCES))
    _require_free(folder, identities)
    if (folder / _LOCK).exists():
        try:
            with FileLock(folder / _LOCK, blocking=False):
                pass
        except Timeout:
            raise _busy(folder) from None


def _busy(folder: Path) -> AuditError:
    return AuditError(f"Another audit is running in {folder}. Wait for it, or give another --out.")


def _unwritable(folder: Path, cause: str | None) -> AuditError:
    return AuditError(f"Cannot write to {folder}: {cause}. Give another --out.")


def _outputs_in(folder: Path) -> list[str]:
    return [name for name in OUTPUTS if (folder / name).exists()]


def _require_free(folder: Path, identities: Sequence[str]) -> None:
    if (folder / MANIFEST).exists():
        run = read_manifest(folder)
        if run.identity not in identities:
            raise AuditError(
                f"{folder} holds a different run ({run.parent.name} against {run.modified.name}, "
                "with other weights, settings, items or scoring). Give another --out, or none."
            )
    elif (theirs := _outputs_in(folder)) and not (folder / _UNFINISHED).exists():
        raise AuditError(
            f"{folder} holds {theirs[0]}, which the audit would overwrite. Give another --out."
        )
