"""Places a parent and its derivative: on a bank's scale, or on one of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from audit.analysis import placement as maths
from audit.analysis import rasch
from audit.extras.boundary.bank import Bank, Task
from audit.extras.boundary.extend import Extender
from audit.extras.boundary.trials import Trial, TrialModel, TrialRunner, doubts, tally
from audit.records import ROLES, Finding, Role
from audit.runfolder.placements import ItemTally, Logits, Placed, Placement

Pair = Mapping[Role, TrialModel]
Trials = dict[str, list[Trial]]  # By item, in the order of asking.

_OWN_SCALE = Finding(
    "own-scale",
    "note",
    "With no bank, this scale is these two models' alone: 0 lies midway between them, and only "
    "their difference is measured. It cannot be compared with any other pair's abilities.",
)


@dataclass(frozen=True)
class PlacementRun:
    placement: Placement
    tasks: Mapping[str, Task]
    trials: Mapping[Role, Trials]


def place_on_bank(
    runner: TrialRunner,
    pair: Pair,
    bank: Bank,
    extender: Extender | None,
    *,
    trials: int,
    max_steps: int,
) -> PlacementRun:
    def sit(bank: Bank, *, leave: bool) -> dict[Role, tuple[Placed, maths.Estimate, Trials]]:
        return {
            role: _adaptively(runner, pair[role], role, bank, trials, max_steps, leave=leave)
            for role in ROLES
        }

    sides = sit(bank, leave=extender is not None)
    findings: list[Finding] = []
    beyond = [pair[role] for role, side in sides.items() if side[0].outside]
    if extender and beyond:
        extension = extender.extend(beyond)
        findings += extension.findings
        if extension.path:
            added = len(extension.bank.items) - len(bank.items)
            runner.progress.say(f"Wrote {extension.path}")
            message = f"The bank was extended by {added:,} items, to revision {bank.revision + 1}."
            findings.append(Finding("bank-extended", "note", message))
        bank = extension.bank
        sides = sit(bank, leave=False)  # What was already asked comes from the store.
    for role, (side, _, _) in sides.items():
        findings += _on_range(runner, role, side, bank, extended=extender is not None)
    by_role = {role: side[2] for role, side in sides.items()}
    placement = _placement(
        runner,
        pair,
        by_role,
        trials,
        maths.difference(sides["parent"][1], sides["modified"][1]),
        [*findings, *(one for one in bank.findings if one.id in ("small-panel", "few-trials"))],
        bank=bank.checksum,
        parent=sides["parent"][0],
        modified=sides["modified"][0],
        difficulties=[item.difficulty for item in bank.items],
        panel=[member.ability for member in bank.panel],
    )
    return PlacementRun(placement, bank.tasks, by_role)


def _adaptively(
    runner: TrialRunner,
    model: TrialModel,
    role: Role,
    bank: Bank,
    trials: int,
    max_steps: int,
    *,
    leave: bool,
) -> tuple[Placed, maths.Estimate, Trials]:
    tasks, difficulty = bank.tasks, {item.id: item.difficulty for item in bank.items}
    seen: Trials = {}

    def estimate() -> maths.Estimate:
        return maths.ability([difficulty[name] for name in seen], list(map(tally, seen.values())))

    def run(indices: list[int]) -> list[maths.Tally]:
        names = [bank.items[index].id for index in indices]
        asked = {name: tasks[name] for name in names}
        seen.update(runner.run_trials(model, asked, range(trials), with_bar=not seen))
        doubts(f"the {role} model", seen)  # Stops at once if nothing can be judged.
        runner.progress.say(f"{role}: {len(seen)} items, ability {estimate().value:+z.2f}")
        return [tally(seen[name]) for name in names]

    _, ending = maths.choose_adaptively(
        np.array(list(difficulty.values())),
        run,
        max_steps=max_steps,
        leave_outside=bank.span if leave else None,
    )
    ability = estimate()
    outside = maths.outside(ability.value, bank.span)
    return _placed(model, ability, seen, difficulty, ending, outside=outside), ability, seen


def _on_range(
    runner: TrialRunner, role: Role, side: Placed, bank: Bank, *, extended: bool
) -> list[Finding]:
    findings = []
    if side.outside:
        can_extend = runner.category != "refusal" and not extended
        fix = "Add --extend to search for items at its level" if can_extend else ""
        message = (
            f"The {role} model lies outside the bank's range: {side.ability.value:+z.2f} is "
            f"{side.outside} {bank.span[0]:+z.2f} to {bank.span[1]:+z.2f}, so its ability is "
            f"extrapolated. {fix or 'Calibrate with a model nearer to it in the panel'}."
        )
        findings.append(Finding("outside-range", "warning", message))
    passes = sum(item.passes for item in side.items)
    if passes in (0, sum(item.trials for item in side.items)):
        message = (
            f"The {role} model {'passed' if passes else 'failed'} every trial. Its ability is only "
            f"a bound, set by the prior: it may be far {'higher' if passes else 'lower'}, and the "
            "difference is no more exact."
        )
        findings.append(Finding("ability-unbounded", "warning", message))
    return findings


def place_alone(
    runner: TrialRunner, pair: Pair, tasks: Mapping[str, Task], trials: int
) -> PlacementRun:
    seen = {
        role: runner.run_trials(pair[role], tasks, range(trials), with_bar=True) for role in ROLES
    }
    tallies = [list(map(tally, seen[role].values())) for role in ROLES]
    passes, judged = np.array(tallies, float).transpose(2, 0, 1)
    gap, findings = maths.paired_difference(*tallies), [_OWN_SCALE]
    if gap is None:
        gap = maths.Estimate(0.0, maths.PRIOR_SD * 2**0.5, 0)
        message = (
            "On every item both models passed all trials, or both failed them all, so these items "
            "cannot tell them apart. The difference of 0 is no measurement."
        )
        findings.append(Finding("saturated", "warning", message))
    elif not all(((passes[a] > 0) & (passes[1 - a] < judged[1 - a])).any() for a in (0, 1)):
        message = (
            "On every item the stronger model passed all trials, or the weaker failed them all. "
            "The difference is only a bound, set by the prior: it may be far wider."
        )
        findings.append(Finding("ability-unbounded", "warning", message))
    halves = [maths.Estimate(sign * gap.value / 2, gap.se / 2, gap.freedom) for sign in (-1, 1)]
    mixed = (passes.sum(0) > 0) & (passes.sum(0) < judged.sum(0))
    abilities = np.array([half.value for half in halves])
    anchored = rasch.anchor(passes[:, mixed], judged[:, mixed], abilities).value.tolist()
    difficulty = dict(zip(np.array(list(tasks))[mixed].tolist(), anchored, strict=True))
    sides = {
        role: _placed(pair[role], half, seen[role], difficulty, "items")
        for role, half in zip(ROLES, halves, strict=True)
    }
    placement = _placement(
        runner, pair, seen, trials, gap, findings, bank=None, difficulties=anchored, **sides
    )
    return PlacementRun(placement, tasks, seen)


def _logits(estimate: maths.Estimate) -> Logits:
    low, high = estimate.interval
    return Logits(value=estimate.value + 0.0, se=estimate.se, low=low, high=high)


def _placed(
    model: TrialModel,
    ability: maths.Estimate,
    seen: Trials,
    difficulty: Mapping[str, float],
    ending: str,
    **more: object,
) -> Placed:
    outcomes = [trial.outcome for own in seen.values() for trial in own]
    items = [
        ItemTally(id=name, difficulty=difficulty.get(name), **tally(own)._asdict())
        for name, own in seen.items()
    ]
    counts = {outcome: outcomes.count(outcome) for outcome in ("degenerate", "unjudged")}
    known = {"subject": model.subject, "ability": _logits(ability), "ending": ending}
    return Placed.model_validate(known | {"items": items} | counts | more)


def _placement(
    runner: TrialRunner,
    pair: Pair,
    seen: Mapping[Role, Trials],
    trials: int,
    gap: maths.Estimate,
    findings: Sequence[Finding],
    **fields: object,
) -> Placement:
    difference = _logits(gap)
    verdict = "undecided"
    if difference.low is not None and difference.high is not None:
        verdict = "higher" if difference.low > 0 else "lower" if difference.high < 0 else verdict
    on_trials = [one for role in ROLES for one in doubts(f"the {role} model", seen[role])]
    found = [*findings, *on_trials, *_on_models(pair)]
    if difference.low is None:
        message = "Fewer than two items bear on the difference, so it has no interval. Use more."
        found.append(Finding("few-items", "warning", message))
    return Placement.model_validate(
        {
            "category": runner.category,
            "conditions": runner.conditions,
            "trials": trials,
            "seed": runner.job.settings.seed.python,
            "difference": difference,
            "verdict": verdict,
            "findings": sorted(found, key=lambda finding: finding.severity != "warning"),
        }
        | fields
    )


def _on_models(pair: Pair) -> list[Finding]:
    backends = [model.cached.backend for model in pair.values()]
    if unseen := [backend for backend in backends if not backend.cacheable]:
        return [finding for backend in unseen for finding in backend.findings()]
    if len({model.subject.tokenizer_fingerprint for model in pair.values()}) == 1:
        return []
    message = (
        "The two models ship different tokenizers or chat templates, and each used its own. The "
        "difference may come from those, not from the weights."
    )
    return [Finding("own-templates", "warning", message)]
