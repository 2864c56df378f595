"""Runs a panel of models on items, and finds that panel again to extend its bank."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from audit.backends.address import is_server
from audit.errors import AuditError
from audit.extras.boundary.bank import Bank, Task, already_made, write_bank
from audit.extras.boundary.counts import Counts
from audit.extras.boundary.fit import fit_bank, some_of
from audit.extras.boundary.trials import TrialModel, TrialRunner, doubts, tally
from audit.files import digest
from audit.records import Finding, Subject

Panel = dict[str, TrialModel]


def calibrate(
    runner: TrialRunner,
    specs: Sequence[str],
    tasks: Mapping[str, Task],
    out: Path,
    *,
    trials: int,
    min_panel: int,
    force: bool,
) -> Bank:
    panel = _named([runner.open(spec, "panel", tasks) for spec in specs])
    made_by = digest(
        runner.category,
        runner.conditions.model_dump(),
        sorted(model.fingerprint for model in panel.values()),
        [(name, task.model_dump()) for name, task in tasks.items()],
        (trials, runner.job.settings.seed.python, min_panel),
    )
    if (bank := already_made(out, made_by, force=force)) and fingerprinted(panel.values()):
        return bank
    runner.progress.say(
        f"Plan: {len(panel)} models, {len(tasks):,} items, {trials:,} trials each: "
        f"{len(panel) * len(tasks) * trials:,} trials."
    )
    with runner.resuming_in(unfinished(out), made_by):
        counts, findings = run_panel(runner, panel, tasks, trials)
        fitted = fit_bank(counts, made_by, min_panel=min_panel, screen=True)
        members = (
            member.model_copy(
                update={"subject": model.subject, "source": source_of(model, out)},
            )
            for member in fitted.panel
            for model in [panel[member.name]]
        )
        bank = Bank(
            made_by=made_by,
            category=runner.category,
            conditions=runner.conditions,
            trials=trials,
            panel=tuple(members),
            items=tuple(item.model_copy(update={"task": tasks[item.id]}) for item in fitted.items),
            findings=(*fitted.findings, *findings),
        )
        write_bank(bank, out, force=force)
    return bank


def fingerprinted(models: Iterable[TrialModel]) -> bool:
    """Only then does a finished bank answer a repeat: a server may hold new weights by now."""
    return all(model.subject.kind != "server" for model in models)


def unfinished(bank: Path) -> Path:
    return bank.with_name(f".{bank.name}.unfinished")


def run_panel(
    runner: TrialRunner, panel: Panel, tasks: Mapping[str, Task], trials: int
) -> tuple[Counts, list[Finding]]:
    counts: Counts = {}
    findings = []
    for number, (name, model) in enumerate(panel.items(), 1):
        runner.progress.say(f"Panel model {number} of {len(panel)}: {name}")
        by_item = runner.run_trials(model, tasks, range(trials), with_bar=True)
        findings += doubts(name, by_item)
        counts |= {(name, item): tally(own) for item, own in by_item.items()}
    return counts, findings


def _named(models: Sequence[TrialModel]) -> Panel:
    names = Counter(model.subject.name for model in models)
    panel: Panel = {}
    for model in models:
        name = model.subject.name
        for other_name, other in panel.items():
            if other.fingerprint == model.fingerprint:
                raise AuditError(f"{other_name} and {name} are the same model. Give it once.")
        panel[name if names[name] == 1 else f"{name}-{digest(model.fingerprint)[:6]}"] = model
    return panel


def source_of(model: TrialModel, bank: Path) -> str | None:
    subject = model.subject
    if os.path.exists(folder := os.path.expanduser(model.spec)):
        try:
            return (
                "./"
                + Path(os.path.relpath(Path(folder).resolve(), bank.resolve().parent)).as_posix()
            )
        except ValueError:  # On another drive.
            return None
    if subject.hub_id and subject.revision and subject.kind != "gguf":
        return f"{subject.hub_id}@{subject.revision}"
    return None if subject.kind == "server" else model.spec


def reopen_panel(runner: TrialRunner, bank: Bank, path: Path, specs: Sequence[str]) -> Panel:
    """The very models that made the bank: from `specs`, or else from where it found them."""
    subjects = [member.subject for member in bank.panel if member.subject]
    names = Counter(subject.name for subject in subjects if subject.kind == "server")

    def identity(subject: Subject) -> str:
        """A server may come back at another address, so its model's name must do, if unique."""
        if subject.kind == "server" and names[subject.name] == 1:
            return subject.name
        return subject.fingerprint + subject.tokenizer_fingerprint

    given = {identity(m.subject): m for m in (runner.open(s, "panel", bank.tasks) for s in specs)}
    panel: Panel = {}
    for member in bank.panel:
        wanted = member.subject and identity(member.subject)
        model, source = given.pop(wanted or "", None), member.source
        if not model and source and not is_server(source):
            is_local, folder = source.startswith("./"), path.resolve().parent / source
            if not is_local or folder.exists():
                spec = os.path.normpath(folder) if is_local else source
                model = runner.open(spec, "panel", bank.tasks)
        if model and identity(model.subject) == wanted:
            panel[member.name] = model
    if given:
        strangers = some_of([model.subject.name for model in given.values()])
        raise AuditError(f"--panel {strangers}: not among this bank's models. Leave it out.")
    if missing := [member.name for member in bank.panel if member.name not in panel]:
        raise AuditError(
            f"New items need the bank's own panel, and these have moved, changed or are servers: "
            f"{some_of(missing)}. Give each with --panel MODEL."
        )
    return panel
