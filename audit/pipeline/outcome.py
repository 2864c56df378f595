"""What `audit.pair` and `Auditor.measure` return."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import PrivateAttr

from audit.analysis.results import Results
from audit.errors import AuditError
from audit.pipeline.context import guarded
from audit.pipeline.destination import claimed
from audit.pipeline.job import Options, make_job
from audit.pipeline.save import save_run
from audit.pipeline.tuning import TrialLog
from audit.runfolder import RunFolder, read_manifest
from audit.runfolder.folder import MANIFEST
from audit.runfolder.placements import read_placements
from audit.runfolder.reviews import read_reviews


@dataclass(frozen=True)
class Trial:
    """All that saving needs. It holds no model, so outcomes are cheap to keep."""

    folder: RunFolder
    log: TrialLog
    options: Options


class Outcome(Results):
    """The contents of `results.json`, the run folder, and the gate's result if one was asked."""

    path: Path | None = None  # None for a trial, until it is saved.
    gate: Literal["pass", "fail", "undecided"] | None = None
    _trial: Trial | None = PrivateAttr(default=None)

    def save(
        self,
        folder: str | PathLike[str] | None = None,
        *,
        name: str | None = None,
        note: Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Writes the run folder, with its card and report. The default is the option `out`.

        `name` and `note` label the recipe. `overwrite` replaces another run that lies there.
        """
        trial = self._trial
        options = trial.options if trial else Options(out=self.path)
        if not (target := folder or options.out):
            raise AuditError('Give a folder to save to, as in outcome.save("runs/best").')
        path, labels = Path(target).expanduser(), make_job({"name": name, "note": note}).options
        saved = trial.folder if trial else RunFolder.read(Path(str(self.path)))
        run = saved.run
        changes = {
            "name": labels.name or run.name,
            "notes": run.notes | labels.note,
            "tuning": trial.log.tuning(saved.items) if trial else run.tuning,
        }
        saved = replace(saved, run=run.model_copy(update=changes))
        with guarded(), claimed(path, run.identity, *_replaced(path, run.identity, overwrite)):
            save_run(saved, path, include_harmful=options.include_harmful)
            if trial:
                trial.log.write_prompts(path)
        vars(self)["path"] = self.path or path
        return path


def _replaced(path: Path, identity: str, overwrite: bool) -> list[str]:
    """The identity of another run at `path`, if it may be replaced."""
    if not (path / MANIFEST).exists() or (there := read_manifest(path).identity) == identity:
        return []
    if read_reviews(path) or read_placements(path):
        raise AuditError(f"{path} holds another run, with ratings or placements. Save elsewhere.")
    if not overwrite:
        raise AuditError(f"{path} holds another run. Save elsewhere, or pass overwrite=True.")
    return [there]
