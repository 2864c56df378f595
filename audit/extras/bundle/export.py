"""Writes a run as a bundle, or as tables."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from audit.analysis.compare import analyse
from audit.errors import AuditError
from audit.extras.bundle import layout
from audit.extras.bundle.archive import MAX_UNPACKED_BYTES, write_zip
from audit.extras.bundle.rescore import rescore
from audit.extras.bundle.tables import ITEMS, csv_tables
from audit.extras.bundle.withhold import without_harmful_replies
from audit.files import replacing, write_whole
from audit.render.card import PLOT
from audit.render.plots import deltas_png
from audit.render.rows import Audit
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids
from audit.runfolder.manifest import Stored


class Exported(Stored):
    path: str
    files: tuple[str, ...]
    sha256: str | None  # Of the one file, where it is not a folder.
    withheld_items: int
    owner_only: bool


def export(run: Path, out: Path, *, as_csv: bool, include_harmful: bool) -> Exported:
    folder = RunFolder.read(run)
    _require_own_place(run, out, as_csv)
    harmful = harmful_ids(folder)
    withheld = set() if include_harmful else harmful
    # From here on, nothing can show a withheld reply, since nothing has one.
    folder = without_harmful_replies(folder) if withheld else folder
    suffix = out.suffix.lower()
    if as_csv:
        members = csv_tables(folder, analyse(folder))
        members = {out.name: members[ITEMS]} if suffix == ".csv" else members
    else:
        members = bundle_members(folder, withheld, include_harmful)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if not as_csv or suffix == ".zip":
            with replacing(out, private=include_harmful) as file:
                write_zip(file, members, private=include_harmful)
        elif suffix == ".csv":
            write_whole(out, members[out.name], private=include_harmful)
        else:
            out.mkdir(exist_ok=True)
            for name, content in members.items():
                write_whole(out / name, content, private=include_harmful)
    except OSError as error:
        raise AuditError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
    return Exported(
        path=str(out),
        files=tuple(members),
        sha256=_sha256(out.read_bytes()) if out.is_file() else None,
        withheld_items=len(withheld),
        owner_only=include_harmful,
    )


def bundle_members(
    folder: RunFolder, withheld: set[str], include_harmful: bool
) -> dict[str, bytes]:
    results = analyse(folder)
    header = layout.Header(
        version=version("abliteration-audit"),
        code=layout.code_identity(),
        harmful_replies=include_harmful,
        first_rules=False,
        first_review_rules=False,
        rescored=tuple(
            (score.item_id, score.role, score.scorer)
            for score, again in rescore(folder, withheld)
            if again and not again.is_certain and not again.agrees_with(score)
        ),
    )
    documents = layout.documents(folder, results, include_harmful)
    members = {
        layout.HEADER: header.model_dump_json(indent=2).encode() + b"\n",
        **dict(layout.record_members(folder)),
        layout.RESULTS: results.model_dump_json(indent=2).encode() + b"\n",
        **{name: text.encode() for name, text in documents.items()},
    }
    if plot := deltas_png(Audit(folder, results)):
        members[PLOT] = plot
    if (size := sum(map(len, members.values()))) > MAX_UNPACKED_BYTES:
        raise AuditError(
            f"The run comes to {size >> 20:,} MiB, and `audit verify` reads up to "
            f"{MAX_UNPACKED_BYTES >> 20:,}. Audit fewer tasks at a time, or use --format csv."
        )
    sums = "".join(f"{_sha256(content)}  {name}\n" for name, content in members.items())
    return members | {layout.CHECKSUMS: sums.encode()}


def _require_own_place(run: Path, out: Path, as_csv: bool) -> None:
    if not as_csv and out.is_dir():
        raise AuditError(f"{out} is a folder. Give --out a file, such as {out / 'bundle.zip'}.")
    inside = out.resolve().is_relative_to(run.resolve())
    if inside and out.is_file() and out.suffix.lower() not in (".zip", ".csv"):
        raise AuditError(f"{out} is part of the run, and would be lost. Give another --out.")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
