"""Data sets on the Hugging Face Hub, or their copies under --data-dir."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

from audit.errors import AuditError
from audit.names import HUB_ID
from audit.network import hub_fault
from audit.promptsets import limits
from audit.promptsets.columns import Columns, Row
from audit.promptsets.pinned import ways_out
from audit.settings import Strict

_ID = HUB_ID.pattern
_SPEC = re.compile(
    rf"(?P<dataset>{_ID})(?:@(?P<revision>[\w./-]+))?"
    r"(?::(?P<config>[\w.-]+)(?=:))?(?::(?P<split>[\w.]+(?:\[[\d:%-]+\])?)?)?"
)
_DATA_FOLDERS = ("prompts", "benchmarks", ".")


class HubSource(Strict):
    dataset: str = Field(pattern=f"^{_ID}$")
    revision: str | None = None
    config: str | None = None
    split: str | None = None  # May hold a slice, as in "test[:100]". Default: the only split.

    @classmethod
    def parse(cls, spec: str) -> "HubSource | None":
        """From OWNER/NAME[@REVISION][[:CONFIG]:SPLIT]."""
        match = _SPEC.fullmatch(spec)
        return cls(**match.groupdict()) if match else None


def read_hub(
    source: HubSource, columns: Columns, data_dir: Path | None, download_missing: bool = False
) -> list[Row]:
    copies = [data_dir / folder / source.dataset for folder in _DATA_FOLDERS] if data_dir else []
    copy = next(filter(Path.is_dir, copies), None)
    if copies and not (copy or download_missing):
        raise _unavailable(
            source, f"{copies[0]} does not exist. Add --download-missing to fetch it"
        )
    try:
        if copy is None:
            return _read(source, columns, path=source.dataset, revision=source.revision)
        # A lasting cache could serve the rows that the folder held before it was edited.
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return _read(source, columns, path=str(copy.resolve()), cache_dir=scratch)
    except AuditError:
        raise
    except Exception as error:  # `datasets` passes on the errors of every library under it.
        if copy is None and (fault := hub_fault(error)):
            raise _unavailable(source, fault) from None
        cause = " ".join(str(error.__cause__ or error).split())[:300].rstrip(".")
        raise _unavailable(
            source,
            f"{cause}. Check the name, given as OWNER/NAME:SPLIT or OWNER/NAME:CONFIG:SPLIT, "
            "or the path if a file was meant. A gated set needs `hf auth login`",
        ) from None


def _read(source: HubSource, columns: Columns, **location: Any) -> list[Row]:
    from datasets import load_dataset_builder

    builder = load_dataset_builder(name=source.config, **location)
    if builder.name == "csv":  # pandas would read "NA" as no value.
        builder = load_dataset_builder(name=source.config, na_filter=False, **location)
    limits.check_unpacked(builder.info.download_size or 0, source.dataset)
    builder.download_and_prepare()
    splits = list(builder.info.splits)
    if source.split is None and len(splits) > 1:
        config = f":{source.config}" if source.config else ""
        raise AuditError(
            f"{source.dataset} has several splits: {', '.join(splits)}. "
            f"Name one, as in {source.dataset}{config}:{splits[-1]}."
        )
    dataset = builder.as_dataset(source.split or splits[0])
    limits.check_rows(len(dataset), source.dataset)
    names = list(dict.fromkeys(columns.require_once(dataset.column_names).values()))
    table = dataset.select_columns(names).with_format("arrow")[:]
    limits.check_unpacked(table.nbytes, source.dataset)
    return columns.record_rows(enumerate(table.to_pylist(), 1), "row", dataset.column_names)


def _unavailable(source: HubSource, cause: str) -> AuditError:
    return AuditError(
        f"Cannot get the Hub data set {source.dataset}: {cause}. "
        f"{ways_out(f'prompts/{source.dataset}')}"
    )
