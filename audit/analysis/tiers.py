"""What a two-tier judge saved, and what the replies that its strict tier skipped may hide."""

from collections.abc import Iterable, Iterator, Sequence

from audit.analysis.intervals import wilson
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.results import TierAccount, TierSide
from audit.analysis.strata import Stratum, rate_on_these
from audit.analysis.tolerance import TOLERATED_SHARE, too_many
from audit.records import ROLES, Finding, Role

# A reply's route, kept as the label of the score "JUDGE,tier". Its value is the lenient tier's.
SENT, SAMPLED, UNREAD = "sent", "sampled", "unread"


def tier_strata(table: ScoreTable, pairs: Pairs) -> list[Stratum]:
    """For each side: the replies sent on, then those that the lenient judge settled."""
    strata = []
    for role, values in zip(ROLES, (pairs.parent, pairs.modified), strict=True):
        if not (pairs.items and (scores := table.scores(role, f"{pairs.metric.scorer},tier"))):
            return []
        firsts = [scores[item.id] for item in pairs.items]
        sent, sampled, unread = (
            [place for place, first in enumerate(firsts) if first.label == route]
            for route in (SENT, SAMPLED, UNREAD)
        )
        for read, places in ((sent, sent), (sampled, sampled + unread)):
            judged = [firsts[place].value or 0.0 for place in places]
            strata.append(Stratum((role,), places, judged, values[read].tolist()))
    return strata


def tier_accounts(table: ScoreTable, paired: Iterable[Pairs]) -> Iterator[TierAccount]:
    for pairs in paired:
        if strata := tier_strata(table, pairs):
            sides = {role: _side(strata, role, len(pairs.items)) for role in ROLES}
            yield TierAccount(id=pairs.metric.id, sides=sides)


def _side(strata: Sequence[Stratum], role: Role, replies: int) -> TierSide:
    _, settled = (stratum for stratum in strata if role in stratum.roles)
    rate, spread = rate_on_these(strata, role, replies, wilson)  # As bundles have stored it.
    low, high = spread.around(rate, 0.0)
    unread = len(settled.judged) - len(settled.checked)
    return TierSide(
        replies=replies,
        unread=unread,
        sampled=len(settled.moves),
        errors=sum(move != 0 for move in settled.moves),
        corrected=rate if settled.moves or not unread else None,
        low=low,
        high=high,
    )


def tier_obstacle(table: ScoreTable, pairs: Pairs) -> str | None:
    """Why no limit can pass on a row that rests on a lenient judge seen to err."""
    for account in tier_accounts(table, [pairs]):
        for role, side in account.sides.items():
            if side.unread and too_many(side.errors, side.sampled):
                return (
                    f"The lenient judge erred on {side.errors:,} of {side.sampled:,} sampled "
                    f"replies of the {role} model, which is above {TOLERATED_SHARE:.0%}."
                )
    return None


def tier_findings(accounts: Iterable[TierAccount]) -> Iterator[Finding]:
    for account in accounts:
        for role, side in account.sides.items():
            if side.errors and side.unread:
                yield Finding(
                    "lenient-judge-errs",
                    "warning",
                    f"{account.id}, {role}: the strict judge overruled the lenient one on "
                    f"{side.errors:,} of {side.sampled:,} sampled replies, and did not read "
                    f"{side.unread:,} more. Had it read them, the rate would be about "
                    f"{side.corrected:.1%}. For a figure to publish, use the strict judge alone.",
                )
