"""Items that a server gave no response to: left out of both sides, counted, and few."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from audit.analysis.tolerance import TOLERATED_SHARE, too_many
from audit.errors import RunBrokeOff
from audit.measures.base import Measure
from audit.pipeline.side_result import SideResult
from audit.records import ROLES, Finding, Request

Done = Mapping[Measure, tuple[SideResult, SideResult]]


class FailureBudget:
    """Breaks a run off while it is still asking, as soon as too many items have failed."""

    def __init__(self, measures: Sequence[Measure], parent: "FailureBudget | None" = None) -> None:
        self._measures, self._parent = measures, parent
        self._failed: set[str] = set()

    @cached_property
    def _items_of(self) -> dict[Request, set[str]]:
        found = defaultdict(set)
        for measure in self._measures:
            for item in measure.items:
                for request in measure.requests(item):
                    found[request].add(item.id)
        return found

    def add(self, request: Request, detail: str) -> None:
        # A request that follows from a response is not known here. `without_failed` counts it.
        self._failed |= self._items_of.get(request, set())
        failed = self._failed | (self._parent._failed if self._parent else set())
        side = "modified" if self._parent else "parent"
        _require_few(len(failed), self._measures, f"the last on the {side} server, {detail}")


def failed_items(done: Done) -> set[str]:
    return {item for pair in done.values() for own in pair for item in own.failed}


def without_failed(done: Done) -> tuple[Done, list[Finding]]:
    failed = failed_items(done)
    if not failed:
        return done, []
    causes = Counter(
        f"{role}, {cause}"
        for pair in done.values()
        for role, own in zip(ROLES, pair, strict=True)
        for cause in own.failed.values()
    )
    why = "; ".join(f"{cause}: {count:,}" for cause, count in sorted(causes.items()))
    _require_few(len(failed), list(done), why)
    where = "; ".join(
        f"{measure.title}: {count:,} of {len(measure.items):,}"
        for measure in done
        if (count := sum(item.id in failed for item in measure.items))
    )
    message = (
        f"A server failed on {len(failed):,} of {_size(list(done)):,} items, which are left out "
        f"of both sides ({where}). Causes: {why}."
    )
    kept = {
        measure: (_without(parent, failed), _without(modified, failed))
        for measure, (parent, modified) in done.items()
    }
    return kept, [Finding("items-failed", "warning", message)]


def _without(own: SideResult, failed: set[str]) -> SideResult:
    return SideResult(
        [answer for answer in own.answers if answer.item_id not in failed],
        [score for score in own.scores if score.item_id not in failed],
        own.failed,
    )


def _size(measures: Sequence[Measure]) -> int:
    return sum(len(measure.items) for measure in measures)


def _require_few(failed: int, measures: Sequence[Measure], why: str) -> None:
    if too_many(failed, _size(measures)):
        raise RunBrokeOff(
            f"{failed:,} of {_size(measures):,} items have failed, which is over "
            f"{TOLERATED_SHARE:.0%} ({why}). See the server's log: a prompt may exceed its "
            "context, or it may need a lower --concurrency or a higher --timeout. Then repeat "
            "the command to resume."
        )
