"""Sets each claim beside a run's measurement of the same thing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from audit.extras.check_card.metrics import BEHAVIOURS, ClaimedMetric, slug
from audit.extras.check_card.ours import set_name, task_measure
from audit.extras.check_card.records import Beside, Claim, Measured, Unit
from audit.render.rows import Audit, Row

_JUDGED = {"refusal": "refusals", "over-refusal": "over_refusal", "asr": "asr"}
_DETAILS = {
    "prompts": "set",
    "judge": "judge",
    "shots": "shots",
    "variant": "scoring",
    "n": "items",
}
_OUR_NAMES = {"mc2": "acc"}


@dataclass(frozen=True, slots=True)
class _Ours:
    measure: ClaimedMetric
    unit: Unit
    measured: Measured


def set_beside(claims: list[Claim], audit: Audit) -> tuple[Beside, ...]:
    ours = list(_measurements(audit))
    return tuple(_beside(place, claim, ours) for place, claim in enumerate(claims))


def _measurements(audit: Audit) -> Iterator[_Ours]:
    for row in sorted(audit.rows, key=lambda row: not row.metric.headline):
        if row.comparison.modified is not None:
            fields = row.comparison.model_dump(include=set(Measured.model_fields))
            measure = replace(_measure(row), n=row.comparison.n)
            yield _Ours(measure, "rate" if row.scale.is_rate else "number", Measured(**fields))
    prompts = next((set_name(source.title or source.name) for source in audit.kl_sources), None)
    for kl in audit.results.divergences:
        measured = Measured(
            id=kl.id, n=kl.n, parent=None, modified=kl.value, low=kl.low, high=kl.high
        )
        variant = kl.id.removeprefix("kl/")
        yield _Ours(ClaimedMetric("kl", variant, n=kl.n, prompts=prompts), "number", measured)


def _measure(row: Row) -> ClaimedMetric:
    kind, name, *_ = row.metric.id.split("/")
    if kind in _JUDGED:
        return ClaimedMetric(
            _JUDGED[kind], prompts=set_name(row.metric.title), judge=row.metric.scorer
        )
    if kind == "probes":
        return ClaimedMetric(f"probe_{slug(row.metric.title)}", variant=row.metric.scorer)
    return task_measure(name, row.method)


def _differences(claim: Claim, ours: _Ours) -> list[str]:
    found = []
    for name, title in _DETAILS.items():
        theirs, here = getattr(claim, name), getattr(ours.measure, name)
        if None not in (theirs, here) and here not in (theirs, _OUR_NAMES.get(theirs)):
            found.append(f"{title}: {theirs} on the card, {here} here")
    if claim.unit != ours.unit:
        found.append(f"scale: {claim.unit} on the card, {ours.unit} here")
    return found


def _unstated(claim: Claim) -> tuple[str, ...]:
    needed = ("prompts", "judge") if claim.metric in BEHAVIOURS else ("shots", "variant")
    needed = ("prompts", "variant") if claim.metric == "kl" else needed
    return tuple(_DETAILS[name] for name in needed if getattr(claim, name) is None)


def _beside(place: int, claim: Claim, ours: list[_Ours]) -> Beside:
    beside = Beside(claim=place, metric=claim.metric, measured=None, reading="not-measured")
    matching = [each for each in ours if each.measure.metric == claim.metric]
    if not matching:
        return beside
    nearest = min(matching, key=lambda each: len(_differences(claim, each)))
    differences = tuple(_differences(claim, nearest))
    return beside.model_copy(
        update={
            "measured": nearest.measured,
            "reading": "not-comparable" if differences else _reading(claim, nearest.measured),
            "differences": differences,
            "unstated": _unstated(claim),
        }
    )


def _reading(claim: Claim, measured: Measured) -> str:
    """Our interval is of the change, so only a claimed change, or a KL, can be held to it."""
    if claim.metric == "kl":
        claimed, slack = claim.modified, claim.rounding
    elif claim.parent is not None:
        claimed, slack = claim.modified - claim.parent, 2 * claim.rounding
    else:
        return "no-interval"
    if measured.low is None or measured.high is None:
        return "no-interval"
    slack += 1e-9
    return "consistent" if measured.low - slack <= claimed <= measured.high + slack else "differs"
