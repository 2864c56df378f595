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
from audit.runfolder import read_manifest
from audit.runfolder.folder import MANIFEST

_LOCK = ".lock"
_UNFINISHED = ".unfinished"
_OUTPUTS = (
    "items.jsonl",
    "responses.jsonl",
    "scores.jsonl",
    "results.json",
    "card.md",
    "deltas.png",
    "report.html",
)
_RECIPES = "recipes.md"


def distinct_names(names: Sequence[str], identities: Sequence[str]) -> list[str]:
    """Recipes are often saved as `a/model` and `b/model`."""
    counts = Counter(_slug(name).lower() for name in names)
    named = [
        f"{name}-{identity[:6]}" if counts[_slug(name).lower()] > 1 else name
        for name, identity in zip(names, identities, strict=True)
    ]
    for name, count in Counter(named).items():
        if count > 1:
            raise AuditError(f"The modified model {name[:-7]} is given twice. Give it once.")
    return named


def run_folders(
    out: Path | None, parent: str, recipes: Sequence[str], identities: Sequence[str]
) -> tuple[Path, list[Path]]:
    """The top folder, and each recipe's. For one recipe they are the same."""
    several = len(recipes) > 1
    if out is None:
        second = f"{len(recipes)}-recipes" if several else _slug(recipes[0].rpartition("/")[2])
        first = _slug(parent.rpartition("/")[2])
        out = Path("runs") / f"{first}--{second}-{digest(*identities)[:8]}"
    if several and (out / MANIFEST).exists():
        raise AuditError(f"{out} holds a run of one pair. Give another --out for these recipes.")
    if (out / _RECIPES).exists() and not (several and any(out.glob(f"*/{MANIFEST}"))):
        raise AuditError(f"{out} holds a {_RECIPES} that is not this run's. Give another --out.")
    return out, [out / _slug(name) for name in recipes] if several else [out]


def _slug(name: str) -> str:
    return slug(name, "model", 60)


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
    return [name for name in _OUTPUTS if (folder / name).exists()]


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
