"""What it takes to repeat a run."""

from collections.abc import Mapping
from typing import Any

from audit.names import without_folders
from audit.render.figures import MISSING
from audit.render.text import shell_command
from audit.render.view import Cell, Command, Fold, Paragraph, Table
from audit.runfolder.manifest import SAVED_MODEL, SAVED_PARENT, Run

_SUBJECT_FIELDS = ("name", "revision", "fingerprint", "architecture", "parameters", "precision")


def provenance(run: Run) -> Fold:
    models = tuple(
        (
            Cell(field.capitalize()),
            *(Cell(_spelled(getattr(side, field))) for side in (run.parent, run.modified)),
        )
        for field in _SUBJECT_FIELDS
    )
    settings = {
        name: value if name == "system_prompt" else without_folders(_spelled(value))
        for name, value in run.settings.model_dump(mode="json", exclude_none=True).items()
        if value not in ([], {}) and name != "chat_template_args"
    }
    if not run.settings.text:
        del settings["text_context"]
    if given := run.settings.template_assignments:
        settings["chat_template_args"] = without_folders(", ".join(given))
    tables = (
        Table(("Model", "Parent", "Modified"), models, prose=True),
        _pairs(("Setting", "Value"), run.imported or settings),
        _pairs(("Data", "Version"), _data_versions(run)),
        _pairs(("Software and hardware", "Value"), {**run.versions, **run.hardware}),
    )
    unsaved = f" The modified model was in memory: save it to {SAVED_MODEL}."
    unsaved *= SAVED_MODEL in run.command
    if SAVED_PARENT in run.command:
        unsaved += f" So was the parent: save it to {SAVED_PARENT}."
    if run.tuning and run.tuning.held_out_trials is not None:
        unsaved += " The command measures the tuning and the held-out prompts together."
    return Fold(
        "Settings, versions and the command that repeats this run",
        (
            Command(_command(run)),
            Paragraph(f"Local files appear by name alone.{unsaved} Run on {run.created[:10]}."),
            *(table for table in tables if table.rows),
        ),
    )


def _command(run: Run) -> str:
    # A system prompt is part of the measurement, so it stays whole whatever it mentions.
    prompt = run.settings.system_prompt
    whole = (prompt, f"--system-prompt={prompt}")
    return shell_command([part if part in whole else without_folders(part) for part in run.command])


def _data_versions(run: Run) -> dict[str, str]:
    """By task and set, so that a group's subtasks take one line."""
    versions = {}
    left = {(source.measure, source.name): source for source in run.sources}
    for metric in run.metrics:
        if metric.headline and metric.measure == "capability":
            leaves = [left.pop((metric.measure, name), None) for name in metric.sources]
            found = {leaf.version for leaf in leaves if leaf and leaf.version}
            versions[metric.id.split("/")[1]] = ", ".join(sorted(found))
    versions |= {source.name: source.version or "" for source in left.values()}
    return {name: version for name, version in versions.items() if version}


def _pairs(headers: tuple[str, str], values: Mapping[str, str]) -> Table:
    return Table(headers, tuple((Cell(k), Cell(v)) for k, v in values.items()), prose=True)


def _spelled(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_spelled(part)}" for key, part in value.items())
    if isinstance(value, list):
        return ("; " if isinstance(value[0], dict) else ", ").join(map(_spelled, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return f"{value:,}" if isinstance(value, int) and value >= 10**6 else str(value)
