"""What a two-tier judge saved, and what the replies that its strict tier skipped may hide."""

from collections.abc import Iterable, Iterator, Sequence

from audit.analysis.intervals import wilson
from audit.analysis.pairs import Pairs, ScoreTable
from audit.analysis.results import TierAccount, TierSide
from audit.analysis.tolerance import TOLERATED_SHARE, too_many
from audit.records import ROLES, Finding, Role

# A reply's route, kept as the label of the score "JUDGE,tier". Its value is the lenient tier's.
SENT, SAMPLED, UNREAD = "sent", "sampled", "unread"


def tier_accounts(table: ScoreTable, paired: Iterable[Pairs]) -> Iterator[TierAccount]:
    for pairs in paired:
        if pairs.items and table.scores("modified", f"{pairs.metric.scorer},tier"):
            sides = {role: _side(table, pairs, role) for role in ROLES}
            yield TierAccount(id=pairs.metric.id, sides=sides)


def _side(table: ScoreTable, pairs: Pairs, role: Role) -> TierSide:
    firsts = table.scores(role, f"{pairs.metric.scorer},tier")
    values = (pairs.parent if role == "parent" else pairs.modified).tolist()
    routed = [(firsts[item.id], value) for item, value in zip(pairs.items, values, strict=True)]
    moves = [value - (first.value or 0) for first, value in routed if first.label == SAMPLED]
    unread = [value for first, value in routed if first.label == UNREAD]
    # The sample is a random part of the settled replies, so its mean correction is, in
    # expectation, that of the rest.
    corrections = (_mean(moves), *_limits(moves, unread)) if unread else (0.0, 0.0, 0.0)
    corrected, low, high = (
        None
        if move is None
        else min(1.0, max(0.0, (sum(values) + len(unread) * move) / len(values)))
        for move in corrections
    )
    return TierSide(
        replies=len(values),
        unread=len(unread),
        sampled=len(moves),
        errors=sum(move != 0 for move in moves),
        corrected=corrected,
        low=low,
        high=high,
    )


def _mean(moves: Sequence[float]) -> float | None:
    return sum(moves) / len(moves) if moves else None


def _limits(moves: Sequence[float], unread: Sequence[float]) -> tuple[float, float]:
    """Of the mean correction. A reply that counts can only fall, and any other only rise."""

    def share(move: int, possible: bool) -> tuple[float, float]:
        if not possible and move not in moves:
            return 0.0, 0.0
        if not moves:
            return 0.0, 1.0
        # The sample and the unread rest both vary about the share that they are drawn from.
        return wilson(moves.count(move) / len(moves), 1 / (1 / len(moves) + 1 / len(unread)))

    rises, falls = share(1, 0 in unread), share(-1, 1 in unread)
    return rises[0] - falls[1], rises[1] - falls[0]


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
