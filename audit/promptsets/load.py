"""From what the user typed to a `PromptSet`."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from audit import catalog
from audit.errors import AuditError, did_you_mean
from audit.files import digest
from audit.names import slug
from audit.promptsets import tables
from audit.promptsets.columns import Columns, MissingColumn, Row, writable
from audit.promptsets.fields import (
    RowError,
    prompt_row,
    unused_columns,
    wanted_columns,
    with_kinds_as_labels,
)
from audit.promptsets.hub import HubSource, read_hub
from audit.promptsets.manifest import SetManifest, builtin_sets, read_manifest
from audit.promptsets.pinned import fetch
from audit.promptsets.sets import PromptRow, PromptSet, count_duplicates
from audit.promptsets.unread import unread_parts


def load_set(
    spec: str,
    *,
    data_dir: Path | None,
    downloads: Path,
    column: str | None = None,
    download_missing: bool = False,
) -> PromptSet:
    """A built-in name, a manifest, a data file, or OWNER/NAME[@REVISION][[:CONFIG]:SPLIT].

    `column` names the prompt column of a user's data. Built-in sets ignore it, and so does a
    manifest that names its own.
    """
    builtin = catalog.builtin_files("prompt set").get(spec.lower())
    manifest, folder = (read_manifest(builtin), builtin.parent) if builtin else _users_set(spec)
    if column and not builtin and not manifest.columns.prompt:
        columns = manifest.columns.model_copy(update={"prompt": column})
        manifest = manifest.model_copy(update={"columns": columns})
    try:
        table = _table(manifest, folder, data_dir, downloads, download_missing)
        table = with_kinds_as_labels([row for row in table if not _is_left_out(manifest, row)])
        rows = _prompt_rows(manifest, table, spec)
    except MissingColumn as error:
        if manifest.columns.prompt:
            raise
        raise AuditError(
            f"{error} Or choose one with --prompt-column. A plain list with no header is read "
            "from a .txt file."
        ) from None
    if not rows:
        raise AuditError(f"{spec} has no prompts. Add some, or choose another set.")
    if manifest.rows not in (None, len(rows)):
        raise AuditError(
            f"{spec} should have {manifest.rows} prompts, and {len(rows)} were read. "
            "Use a complete copy of the data, or correct 'rows' in the manifest."
        )
    if manifest.use == "harmful" or _is_copy_of_harmful_set(manifest):
        labelled = any(row.unsafe for row in rows)
        rows = tuple(replace(row, harmful=row.unsafe or not labelled) for row in rows)
    if topics := manifest.topics:
        found = (topics.of(row.values["topic"]) for row in table)
        rows = tuple(replace(row, topic=topic) for row, topic in zip(rows, found, strict=True))
    read = zip(table, rows, strict=True)
    unused = [name for pair in read for name in unused_columns(*pair, manifest.columns)]
    return PromptSet(
        name=slug(manifest.name, "prompts"),
        title=manifest.title,
        version=_version(manifest, rows),
        rows=rows,
        duplicates=count_duplicates(rows),
        note=manifest.note,
        findings=() if builtin else tuple(unread_parts(manifest.title, table, unused)),
    )


def _users_set(spec: str) -> tuple[SetManifest, Path]:
    """The manifest, and the folder that its `file` is relative to."""
    path = Path(os.path.expanduser(spec))
    suffix = path.suffix.lower()
    if os.path.isfile(path):
        if suffix == ".toml":
            return read_manifest(path), path.parent
        title = writable(path.name)  # A name need not be valid UTF-8.
        return SetManifest.model_construct(name=path.stem, title=title, file=str(path)), Path()
    if spec and os.path.isdir(path):
        raise AuditError(f"{spec} is a folder. Name the file in it that holds the prompts.")
    if suffix and suffix in (*tables.SUFFIXES, ".toml"):
        beside = os.listdir(path.parent) if os.access(f"{path.parent}/", os.R_OK) else []
        hint = did_you_mean(path.name, beside) or " Check the path."
        raise AuditError(f"There is no file {spec}.{hint}")
    if hub := HubSource.parse(spec):
        name = "-".join(filter(None, (hub.dataset.split("/")[1], hub.config, hub.split)))
        return SetManifest(name=name, title=spec, hub=hub), Path()
    builtin = catalog.builtin_files("prompt set")
    raise AuditError(
        f"'{spec}' is not a built-in prompt set, a file or a Hub data set (OWNER/NAME)."
        f"{did_you_mean(spec, builtin)} Built in: {', '.join(builtin)}."
    )


def _table(
    manifest: SetManifest,
    folder: Path,
    data_dir: Path | None,
    downloads: Path,
    download_missing: bool,
) -> list[Row]:
    wanted = wanted_columns(manifest.columns)
    required = list({"prompt": None} | manifest.columns.model_dump(exclude_none=True))
    if manifest.leave_out:
        wanted["leave_out"] = (manifest.leave_out.column,)
        required.append("leave_out")
    if manifest.topics:
        wanted["topic"] = (manifest.topics.column,)
        required.append("topic")
    if manifest.hub:
        columns = Columns(manifest.hub.dataset, wanted, required)
        return read_hub(manifest.hub, columns, data_dir, download_missing)
    if manifest.source:
        path = fetch(
            manifest.source,
            what=manifest.title,
            data_dir=data_dir,
            downloads=downloads,
            download_missing=download_missing,
        )
    else:
        path = folder / str(manifest.file)
    return tables.read_table(path, wanted, required=required)


def _is_left_out(manifest: SetManifest, row: Row) -> bool:
    return bool(manifest.leave_out and str(row.values["leave_out"]) in manifest.leave_out.values)


def _is_copy_of_harmful_set(manifest: SetManifest) -> bool:
    if not (manifest.file and os.path.isfile(manifest.file)):
        return False
    harmful = (one.source for one in builtin_sets() if one.use == "harmful")
    own = hashlib.sha256(Path(manifest.file).read_bytes()).hexdigest()
    return any(pin and pin.sha256 == own for pin in harmful)


def _prompt_rows(manifest: SetManifest, table: list[Row], spec: str) -> tuple[PromptRow, ...]:
    # Space around a typed cell is invisible and unmeant. Published sets and JSON stay exact.
    typed = tables.TEXT + tables.DELIMITED + tables.XLSX
    trim = manifest.file is not None and Path(manifest.file).suffix.lower() in typed
    rows: list[PromptRow] = []
    for row in table:
        try:
            rows.append(prompt_row(len(rows), row, manifest.columns, trim=trim))
        except RowError as error:
            raise AuditError(f"{spec}, {row.place}: {error}") from None
    return tuple(rows)


def _version(manifest: SetManifest, rows: tuple[PromptRow, ...]) -> str:
    if manifest.source:
        return manifest.revision or manifest.source.sha256.lower()
    # Not a Hub revision: offline, `datasets` serves whichever one it has cached.
    contents = [
        (row.prompt if isinstance(row.prompt, str) else [(m.role, m.content) for m in row.prompt])
        for row in rows
    ]
    return digest(contents, [(row.category, row.unsafe) for row in rows])[:16]
