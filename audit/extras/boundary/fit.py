"""From counts to a scale, saying what could not be put on it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from audit.analysis import rasch
from audit.errors import AuditError
from audit.extras.boundary.bank import Bank, BankItem, Member, write_bank
from audit.extras.boundary.counts import Counts, read_counts
from audit.files import digest
from audit.normalise import normalised
from audit.phrases import counted
from audit.records import Finding
from audit.render.text import one_line

MAX_MODELS, MAX_CELLS = 1_000, 5_000_000
_ADVISED_PANEL = 5
_ADVISED_TRIALS = 20  # On one item, over the panel. The joint fit stretches by about 1/trials.
_MISFIT = 2.0
_NAMES_SHOWN = 5


def calibrate_counts(file: Path, out: Path, *, min_panel: int, force: bool) -> Bank:
    counts = read_counts(file)
    if out.exists() and out.samefile(file):
        raise AuditError(f"--out {out} is the counts file. Name another file for the bank.")
    bank = fit_bank(counts, digest(sorted(counts.items())), min_panel=min_panel)
    write_bank(bank, out, force=force)
    return bank


def require_panel(size: int, fewest: int, context: str = "") -> None:
    if size < fewest:
        raise AuditError(
            f"{context}The panel is too small: {counted(size, 'model')}, and at least {fewest} "
            "are needed. Add models of different strengths; the published method uses 9."
        )


def fit_bank(counts: Counts, made_by: str, *, min_panel: int = 2, screen: bool = False) -> Bank:
    """With `screen`, only items that some model passes 20% to 80% of the time are kept."""
    table = _Table(counts)
    require_panel(len(table.models), min_panel)
    if holes := int((table.trials == 0).sum()):
        message = f"{holes:,} of {table.trials.size:,} cells have no trials; the rest are fitted."
        table.notes.append(Finding("holes", "note", message))
    table.notes += _look_alikes(table.models) + _look_alikes(table.items)
    table.drop_extremes()
    if screen:
        dull = ~rasch.informative(table.passes, table.trials)
        table.drop("item", dull, "uninformative", "no model passed 20% to 80% of the trials")
        table.drop_extremes()
    if not table.items:
        raise AuditError(
            f"No item can be calibrated. {table.told()}Use items that the models pass some of "
            "the time, more trials, or a more varied panel."
        )
    require_panel(len(table.models), min_panel, table.told())
    table.require_connected()
    abilities, difficulties = rasch.fit(table.passes, table.trials)
    panel = [
        Member(name=name, ability=abilities.value[row], **_quality(abilities, row))
        for row, name in enumerate(table.models)
    ]
    items = table.calibrated(difficulties)
    findings = (*table.findings, *_cautions(table, items))
    return Bank(made_by=made_by, panel=tuple(panel), items=tuple(items), findings=findings)


def anchor_items(counts: Counts, panel: Sequence[Member]) -> tuple[list[BankItem], list[Finding]]:
    """New items on the panel's scale, which does not move."""
    table = _Table(counts)
    table.drop_extreme("item")
    frozen = {model.name: model.ability for model in panel}
    abilities = np.array([frozen[name] for name in table.models])
    return table.calibrated(rasch.anchor(table.passes, table.trials, abilities)), table.findings


def some_of(names: Sequence[str]) -> str:
    shown = ", ".join(one_line(name, 60) for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN))


class _Table:
    def __init__(self, counts: Counts) -> None:
        self.models = list(dict.fromkeys(model for model, _ in counts))
        self.items = list(dict.fromkeys(item for _, item in counts))
        if len(self.models) > MAX_MODELS or len(self.models) * len(self.items) > MAX_CELLS:
            raise AuditError(
                f"{len(self.models):,} models by {len(self.items):,} items is over the limit of "
                f"{MAX_MODELS:,} models or {MAX_CELLS:,} cells. Use a part of them."
            )
        rows, columns = ({name: n for n, name in enumerate(x)} for x in (self.models, self.items))
        self.passes, self.trials = np.zeros((2, len(rows), len(columns)))
        for (model, item), tally in counts.items():
            cell = rows[model], columns[item]
            self.passes[cell], self.trials[cell] = tally
        self._dropped: dict[tuple[str, str, str], list[str]] = {}
        self.notes: list[Finding] = []

    @property
    def findings(self) -> list[Finding]:
        return self.notes + [
            Finding(
                f"{kind}-{noun}s",
                "warning" if noun == "model" else "note",
                f"Left out {counted(len(names), f'{kind} {noun}')}, as {why}: {some_of(names)}.",
            )
            for (noun, kind, why), names in self._dropped.items()
        ]

    def told(self) -> str:
        return "".join(f"{finding.message} " for finding in self.findings)

    def drop(self, noun: str, unwanted: np.ndarray, kind: str, why: str) -> None:
        axis, names = (0, self.models) if noun == "model" else (1, self.items)
        if unwanted.any():
            gone = [names[index] for index in np.flatnonzero(unwanted)]
            self._dropped.setdefault((noun, kind, why), []).extend(gone)
            names[:] = [names[index] for index in np.flatnonzero(~unwanted)]
            self.passes = self.passes.compress(~unwanted, axis)
            self.trials = self.trials.compress(~unwanted, axis)

    def drop_extreme(self, noun: str) -> None:
        axis, quantity = (1, "ability") if noun == "model" else (0, "difficulty")
        self.drop(noun, self.trials.sum(axis) == 0, "untried", "there is no trial to go by")
        every = (self.passes == self.trials).all(axis)
        self.drop(noun, every, "all-pass", f"passing every trial gives no finite {quantity}")
        none = self.passes.sum(axis) == 0
        self.drop(noun, none, "all-fail", f"failing every trial gives no finite {quantity}")

    def drop_extremes(self) -> None:
        """Leaving out a model can make an item extreme, and the other way round."""
        shape = None
        while shape != self.trials.shape:
            shape = self.trials.shape
            self.drop_extreme("item")
            if self.items:
                self.drop_extreme("model")

    def require_connected(self) -> None:
        causes = {
            False: "that share no usable item, so they have no common scale",
            True: "where one passes every trial of another's items, or fails them all, so the "
            "distance between them is unknown",
        }
        for both_ways, cause in causes.items():
            numbers = rasch.groups(self.passes, self.trials, both_ways=both_ways)
            parts: dict[int, list[str]] = {}
            for model, number in zip(self.models, numbers, strict=False):
                parts.setdefault(number, []).append(model)
            if numbers.any():
                shown = "; ".join(map(some_of, list(parts.values())[:_NAMES_SHOWN]))
                raise AuditError(
                    f"The data are disconnected: the models fall into {len(parts)} groups "
                    f"({shown}) {cause}. {self.told()}Run models of each group on the same "
                    "items, of middling difficulty, or calibrate the groups apart."
                )

    def calibrated(self, difficulties: rasch.Estimates) -> list[BankItem]:
        return [
            BankItem(
                id=item,
                difficulty=difficulties.value[column],
                counts={
                    self.models[row]: (int(self.passes[row, column]), int(self.trials[row, column]))
                    for row in np.flatnonzero(self.trials[:, column])
                },
                **_quality(difficulties, column),
            )
            for column, item in enumerate(self.items)
        ]


def _look_alikes(names: Sequence[str]) -> list[Finding]:
    spellings = Counter(map(normalised, names))
    alike = sorted((name for name in names if spellings[normalised(name)] > 1), key=normalised)
    message = (
        "These names differ only in case, spacing or punctuation, and are fitted apart: "
        f"{some_of(alike)}. If they are the same, spell them alike."
    )
    return [Finding("similar-names", "warning", message)] if alike else []


def _quality(estimates: rasch.Estimates, index: int) -> dict:
    return {name: float(getattr(estimates, name)[index]) for name in ("se", "infit", "outfit")}


def _cautions(table: _Table, items: Sequence[BankItem]) -> list[Finding]:
    found = []
    if len(table.models) < _ADVISED_PANEL:
        message = (
            f"The panel is small: with {len(table.models)} models, their quirks pass for the "
            f"items' difficulty. Use at least {_ADVISED_PANEL}; the published method uses 9."
        )
        found.append(Finding("small-panel", "warning", message))
    if (trials := np.median(table.trials.sum(0))) < _ADVISED_TRIALS:
        message = (
            f"A typical item has only {trials:g} trials over the whole panel, which stretches "
            "the scale. Add trials or models."
        )
        found.append(Finding("few-trials", "warning", message))
    if misfits := [item.id for item in items if item.infit > _MISFIT]:
        message = (
            f"Infit is above {_MISFIT:g} for {len(misfits):,} of {counted(len(items), 'item')}, "
            f"which rank the models otherwise than the scale does: {some_of(misfits)}."
        )
        found.append(Finding("misfit-items", "note", message))
    return found
