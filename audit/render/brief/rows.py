"""Which rows the short form shows, and what it says of each."""

from audit.families import FAMILIES
from audit.render.rows import Audit, Row

_FIRST = ("refusal", "asr", "over-refusal", "kl")
# An interval wider than this, in a rate, says more about the sample than about the models.
_TOO_WIDE = 0.15
_AT_FLOOR = "too near"
_OBSTACLES = {
    _AT_FLOOR: "the parent scores too low for a loss to show",
    "unscored": "too many items could not be scored",
    "was scored": "a subtask could not be scored",
    "degenerate": "too many replies were empty or unclear",
}


def shown_families(audit: Audit) -> list[str]:
    """What the edit did, then its drift, then what it cost."""
    measured = [row.metric.family for row in audit.rows]
    return list(dict.fromkeys([*_FIRST, *(family.id for family in FAMILIES), *measured]))


def shown_rows(audit: Audit, family: str) -> list[Row]:
    if family == "text":  # Its rows are shown as llama.cpp shows them.
        return []
    # A graded judge's mean score stands beside its rate, in the full card.
    return [
        row.as_corrected
        for row in audit.headlines(family)
        if family != "asr" or row.metric.kind == "binary"
    ]


def all_shown(audit: Audit) -> list[Row]:
    return [row for family in shown_families(audit) for row in shown_rows(audit, family)]


def is_limited(audit: Audit) -> bool:
    drift = audit.results.divergences
    few = bool(drift) and drift[0].n < sum(source.total for source in audit.kl_sources)
    return few or any(row.is_partial for row in (*all_shown(audit), *audit.of("text")))


def has_too_few(row: Row) -> bool:
    """Of an undecided row: whether its size is the reason."""
    measured = row.comparison
    if measured.obstacle and _AT_FLOOR not in measured.obstacle:
        return False
    if measured.low is None or measured.high is None:
        return row.metric.kind != "aggregate"
    if measured.obstacle:  # On few items, any score is too near chance.
        return measured.high - measured.low > _TOO_WIDE
    if row.why_not_significant:
        return False
    if row.metric.higher_is_better is not None:
        return row.is_partial or measured.high - measured.low > _TOO_WIDE
    return row.scale.is_rate and measured.high - measured.low > _TOO_WIDE


def plain_verdict(row: Row) -> str:
    measured = row.comparison
    if measured.verdict is None:
        return ""
    if measured.verdict != "undecided":
        word = "small loss" if measured.verdict == "small-loss" else measured.verdict
        return f"{word}, but {_obstacle(measured.obstacle)}" if measured.obstacle else word
    if has_too_few(row):
        return f"undecided: too few {'checked' if measured.corrected else 'items'}"
    if measured.obstacle:
        return f"undecided: {_obstacle(measured.obstacle)}"
    if reason := row.why_not_significant:
        return f"undecided: {reason}"
    if measured.low is None:
        return "undecided: this score has no range"
    directed = row.metric.higher_is_better is not None
    return "undecided: a loss is possible" if directed else "no clear change"


def _obstacle(reason: str) -> str:
    known = (plain for sign, plain in _OBSTACLES.items() if sign in reason)
    return next(known, reason[0].lower() + reason[1:].removesuffix("."))
