"""Further recipes join an `--out` that holds earlier ones, each in a subfolder by its name."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.pairing import Conditions, differences, setting_differences
from audit.errors import AuditError
from audit.names import without_folders
from audit.pipeline.destination import OUTPUTS, folder_name, is_vacant, told_apart
from audit.pipeline.tuning import TUNED_ON
from audit.records import Subject
from audit.render.recipes import TABLE, is_table
from audit.runfolder import RunFolder, placements, read_manifest
from audit.runfolder.folder import MANIFEST
from audit.runfolder.manifest import Run
from audit.runfolder.reviews import REVIEWS


@dataclass(frozen=True)
class Recipe:
    name: str
    model: Subject
    identities: tuple[str, ...]  # Its run's, then any that an earlier release gave that run.


@dataclass(frozen=True)
class Joined:
    places: list[tuple[str, Path]]  # Each new recipe's name and folder.
    first_moves_to: Path | None  # For a run that lies at the top, having been the only one.


def join(top: Path, recipes: Sequence[Recipe], conditions: Conditions) -> Joined | None:
    """None where there is nothing to join. Nothing is written."""
    first = read_manifest(top) if (top / MANIFEST).exists() else None
    if first and len(recipes) == 1 and _is_same_model(first, recipes[0]):
        return None  # The same pair again, which its folder takes or refuses.
    inner = dict(_runs_inside(top))
    tabled = (top / TABLE).exists()
    if not (first or (inner and tabled)) or (tabled and not is_table(top / TABLE)):
        return None
    held = {first.identity} if first else {run.identity for run in inner.values()}
    if held.isdisjoint(identity for recipe in recipes for identity in recipe.identities):
        _require_comparable(top, [top] if first else list(inner), conditions)
    holders = {path: _recipe_of(run) for path, run in inner.items()}
    moves_to = _place(top, _recipe_of(first), holders)[1] if first else None
    return Joined([_place(top, recipe, holders) for recipe in recipes], moves_to)


def _is_same_model(run: Run, recipe: Recipe) -> bool:
    model = run.modified
    same = (model.fingerprint, model.name) == (recipe.model.fingerprint, recipe.model.name)
    return same or run.identity in recipe.identities


def _recipe_of(run: Run) -> Recipe:
    return Recipe(without_folders(run.name or run.modified.name), run.modified, (run.identity,))


def _runs_inside(top: Path) -> Iterator[tuple[Path, Run]]:
    for file in sorted(top.glob(f"*/{MANIFEST}")):
        try:
            yield file.parent, read_manifest(file.parent)
        except AuditError:
            continue  # `earlier_recipes` says so.


def _unlike(folder: RunFolder, conditions: Conditions) -> list[str]:
    """One table needs more than a diff does: every recipe has the same measures."""
    only = setting_differences(folder.run.settings, conditions.settings, ["only"])
    return list(dict.fromkeys([*differences(Conditions.of(folder), conditions), *only]))


def _require_comparable(top: Path, paths: Sequence[Path], conditions: Conditions) -> None:
    reasons: list[str] = []
    for path in paths:
        try:
            found = _unlike(RunFolder.read(path), conditions)
        except AuditError as error:
            found = [str(error).removesuffix(".")]
        if not found:
            return
        reasons = reasons or found
    raise AuditError(
        f"{top} holds a different run, which this one cannot be compared with: "
        f"{'; '.join(reasons)}. Give that run's parent and settings, or another --out."
    )


def _place(top: Path, recipe: Recipe, holders: dict[Path, Recipe]) -> tuple[str, Path]:
    """The folder that already holds this run, or else a free one, which `holders` gains."""
    for path, holder in holders.items():
        if holder.identities[0] in recipe.identities and holder.model.name == recipe.model.name:
            return _name_in(path, recipe), path
    taken = {path.name.lower() for path in holders}
    for name in (recipe.name, told_apart(recipe.name, recipe.identities[0])):
        path = top / folder_name(name)
        if path.name.lower() not in taken and is_vacant(path):
            holders[path] = recipe
            return name, path
    raise AuditError(f"{path} is taken. Give this recipe another --name, or another --out.")


def _name_in(path: Path, recipe: Recipe) -> str:
    names = (recipe.name, told_apart(recipe.name, recipe.identities[0]))
    return next((name for name in names if folder_name(name) == path.name), path.name)


def move_first_run(top: Path, path: Path) -> None:
    """The run is whole in its new folder before it leaves the old. Other files stay."""
    own = [top / name for name in (*OUTPUTS, REVIEWS, TUNED_ON)]
    own += [*(top / placements.FOLDER).glob("*.json"), top / MANIFEST]
    files = [file for file in own if file.exists()]
    for file in files:
        target = path / file.relative_to(top)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        try:
            os.link(file, target)
        except OSError:
            shutil.copy2(file, target)
    for file in reversed(files):
        file.unlink()
    if (emptied := top / placements.FOLDER).is_dir() and not any(emptied.iterdir()):
        emptied.rmdir()


def earlier_recipes(
    top: Path, saved: Sequence[Path], like: RunFolder
) -> tuple[dict[str, RunFolder], dict[str, str]]:
    """By name: the other runs in `top`, oldest first, and why any of them is left out."""
    conditions, found, left_out = Conditions.of(like), [], {}
    for path in (file.parent for file in sorted(top.glob(f"*/{MANIFEST}"))):
        if any(path.samefile(other) for other in saved):
            continue
        try:
            folder = RunFolder.read(path)
        except AuditError:
            left_out[path.name] = "Its folder cannot be read, so it is left out."
            continue
        if reasons := _unlike(folder, conditions):
            left_out[path.name] = f"It cannot be compared, so it is left out: {'; '.join(reasons)}."
        else:
            found.append((_name_in(path, _recipe_of(folder.run)), folder))
    return dict(sorted(found, key=lambda named: named[1].run.created)), left_out
