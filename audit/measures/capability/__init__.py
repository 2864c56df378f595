"""lm-eval's tasks as measures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from audit.settings import Settings

if TYPE_CHECKING:
    from audit.backends.base import Backend
    from audit.measures.base import Builder, Measure
    from audit.measures.inputs import Inputs


def plan(settings: Settings, inputs: "Inputs") -> "Builder | None":
    if not settings.tasks:
        return None
    # Here, so that a run with no task is spared lm-eval's import.
    from audit.measures.capability.index import find_tasks
    from audit.measures.capability.measure import Capability
    from audit.measures.capability.needs import require_needs

    manager, choices = find_tasks(settings.tasks, settings.include_path)
    data_dir, download = inputs.data_dir, inputs.download_missing
    online = require_needs(manager, choices, data_dir, download)

    def build(backends: Sequence["Backend"]) -> list["Measure"]:
        measures: list[Measure] = []
        for choice in choices:
            with inputs.progress.bar(f"Building {choice.name}"):
                measures.append(Capability(manager, choice, settings, data_dir, online, download))
        return measures

    return build
