"""Holds the bundle's `results.json` against the results that its items give."""

import json
from collections.abc import Iterator
from typing import Any

from audit.analysis.results import Results
from audit.extras.bundle.layout import RESULTS
from audit.extras.bundle.report import Alteration
from audit.extras.bundle.rescore import same_figure
from audit.runfolder.manifest import Run

# Every release writes these, so leaving one out is no sign of age.
_ALWAYS_WRITTEN = {
    *("comparisons", "divergences", "findings", "label_counts", "labels"),
    *("id", "n", "parent", "modified", "delta", "low", "high", "gained", "lost"),
    *("p", "p_adjusted", "verdict", "value", "noise_floor"),
}
_ABSENT = object()


class ResultsCheck:
    """Another release may have more or fewer fields, and other findings in other words."""

    def __init__(self, same_code: bool) -> None:
        self._same_code = same_code
        self.unknown_fields: set[str] = set()
        self.new_warnings: list[str] = []

    def differences(self, stated: dict[str, Any], fresh: Results, run: Run) -> Iterator[Alteration]:
        expected = fresh.model_dump(mode="json")
        if not self._same_code and isinstance(listed := stated.get("findings"), list):
            ids = [finding.get("id") for finding in listed if isinstance(finding, dict)]
            for finding in run.findings:
                if finding.id not in ids:
                    yield Alteration(file=RESULTS, message=f"lacks the finding {finding.id}")
            warnings = (finding.id for finding in fresh.findings if finding.severity == "warning")
            self.new_warnings = [name for name in dict.fromkeys(warnings) if name not in ids]
            expected["findings"] = stated["findings"] = []
        yield from self._walk(stated, expected, (), None)

    def _walk(
        self, stated: Any, fresh: Any, path: tuple[str, ...], figure: str | None
    ) -> Iterator[Alteration]:
        if isinstance(stated, dict) and isinstance(fresh, dict):
            for key in {**fresh, **stated}:
                if self._same_code or key in _ALWAYS_WRITTEN or (key in stated and key in fresh):
                    pair = stated.get(key, _ABSENT), fresh.get(key, _ABSENT)
                    yield from self._walk(*pair, (*path, key), figure)
                elif key in stated:
                    self.unknown_fields.add(key)
        elif isinstance(stated, list) and isinstance(fresh, list):
            theirs, ours = _keyed(stated), _keyed(fresh)
            for name, turn in {**ours, **theirs}:
                pair = theirs.get((name, turn), _ABSENT), ours.get((name, turn), _ABSENT)
                yield from self._walk(*pair, path if name else (*path, str(turn)), figure or name)
        elif not _same(stated, fresh):
            message = f"{'.'.join(path)} is {_shown(stated)}, but the items give {_shown(fresh)}"
            yield Alteration(file=RESULTS, figure=figure, message=message)


def _keyed(rows: list[Any]) -> dict[tuple[str | None, int], Any]:
    """By id, so that one row left out does not shift the blame to all that follow."""
    turns: dict[str | None, int] = {}
    keyed = {}
    for row in rows:
        name = str(row["id"]) if isinstance(row, dict) and "id" in row else None
        turns[name] = turns.get(name, -1) + 1
        keyed[name, turns[name]] = row
    return keyed


def _same(stated: Any, fresh: Any) -> bool:
    if type(stated) in (int, float) and isinstance(fresh, float):
        return abs(stated) < 1e308 and same_figure(stated, fresh)
    return bool(stated == fresh)


def _shown(value: Any) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value)[:120]
