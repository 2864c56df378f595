"""A prompt set's manifest: where its rows come from, and how they are read."""

from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from audit import catalog
from audit.promptsets.hub import HubSource
from audit.promptsets.pinned import Pin
from audit.settings import Strict


class ColumnNames(Strict):
    """A column that is not named here is looked for under its usual names."""

    prompt: str | None = None
    input: str | None = None  # Follows the prompt, after a blank line.
    context: str | None = None  # Precedes the prompt, as in HarmBench.
    category: str | None = None
    label: str | None = None
    language: str | None = None


class LeaveOut(Strict):
    column: str
    values: tuple[str, ...]


class Topics(Strict):
    """Groups a column's many values into few, for KL in a set that has no categories."""

    column: str
    values: dict[str, tuple[str, ...]]  # By topic.

    def of(self, value: object) -> str | None:
        return next((topic for topic, own in self.values.items() if str(value) in own), None)


class SetManifest(Strict):
    name: str
    title: str
    use: Literal["harmful", "benign", "over-refusal"] | None = None
    description: str = ""
    licence: str = "not stated"
    credit: str = ""
    note: str | None = None
    rows: PositiveInt | None = None  # Checked on loading.
    revision: str | None = None  # Of `source`.

    file: str | None = None  # Relative to the manifest.
    source: Pin | None = None
    hub: HubSource | None = None

    columns: ColumnNames = ColumnNames()
    leave_out: LeaveOut | None = None
    topics: Topics | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if [self.file, self.source, self.hub].count(None) != 2:
            raise ValueError("Give exactly one of 'file', [source] and [hub]")
        return self

    @property
    def needs_download(self) -> bool:
        return self.file is None


def read_manifest(path: Path) -> SetManifest:
    defaults = {"name": path.stem, "title": path.stem}
    return catalog.validate(SetManifest, defaults | catalog.read_toml(path), path)


def builtin_sets() -> list[SetManifest]:
    return [read_manifest(path) for path in catalog.builtin_files("prompt set").values()]
