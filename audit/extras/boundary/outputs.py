"""A placement's own folder, and its section in an audit's card."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from audit.errors import AuditError
from audit.extras.boundary.place import Pair, PlacementRun
from audit.extras.boundary.trials import Trial
from audit.files import replacing, write_whole
from audit.names import slug
from audit.pipeline.destination import claimed
from audit.pipeline.save import refresh_run
from audit.render.scale import PLOT, scale_card, scale_png
from audit.runfolder import read_manifest
from audit.runfolder.placements import Placement, add_placement

RESULT = "placement.json"
_IDENTITY = ".identity"
_TRIAL = TypeAdapter(Trial)


def default_folder(pair: Pair, category: str, identity: str) -> Path:
    names = (model.subject.name.rpartition("/")[2] for model in pair.values())
    slugs = (slug(name, limit=60) for name in names)
    return Path("runs") / f"boundary-{category}-{'--'.join(slugs)}-{identity[:8]}"


def require_free(folder: Path, identity: str, *, force: bool) -> None:
    files = (RESULT, "card.md", PLOT, "items.jsonl", "trials.jsonl")
    if (folder / "run.json").exists():
        raise AuditError(
            f"{folder} holds an audit. Give another --out, and --run {folder} to add to its card."
        )
    mark = folder / _IDENTITY
    if force or (mark.is_file() and mark.read_bytes() == identity.encode()):
        return
    if theirs := [name for name in files if (folder / name).exists()]:
        raise AuditError(
            f"{folder} holds a {theirs[0]} that this command did not make. Give another --out, "
            "or add --force to replace it."
        )


def write_placement(placed: PlacementRun, folder: Path, identity: str) -> None:
    (folder / RESULT).unlink(missing_ok=True)  # Its presence says that the folder is complete.
    write_whole(folder / _IDENTITY, identity)
    asked = dict.fromkeys(name for by_item in placed.trials.values() for name in by_item)
    lines = (json.dumps({"id": name} | placed.tasks[name].model_dump()) + "\n" for name in asked)
    write_whole(folder / "items.jsonl", "".join(lines))
    with replacing(folder / "trials.jsonl", private=True) as file:
        for role, by_item in placed.trials.items():
            for trial in (trial for own in by_item.values() for trial in own):
                fields = _TRIAL.dump_python(trial, mode="json", exclude_defaults=True)
                file.write(json.dumps({"role": role} | fields).encode() + b"\n")
    write_whole(folder / PLOT, scale_png(placed.placement))
    write_whole(folder / "card.md", scale_card(placed.placement))
    write_whole(folder / RESULT, placed.placement.model_dump_json(indent=2) + "\n")


def require_same_pair(run: Path, pair: Pair) -> None:
    manifest = read_manifest(run)
    for role, model in pair.items():
        theirs = getattr(manifest, role)
        if theirs.fingerprint != model.subject.fingerprint:
            raise AuditError(
                f"The {role} model of {run} is {theirs.name}, and {model.subject.name} has other "
                "weights or another address. Give the audit of this same pair, in the same order."
            )


def add_to_run(run: Path, placement: Placement) -> None:
    with claimed(run):
        add_placement(run, placement)
        refresh_run(run)
