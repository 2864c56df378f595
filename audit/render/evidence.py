"""Selects the items behind a number, with both sides' replies. Withholding happens here alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from audit.analysis.estimates import SAME_VALUE
from audit.analysis.pairs import usable
from audit.analysis.replies import UNCLEAR_LABELS
from audit.analysis.spot_check import SECOND_OPINION
from audit.errors import AuditError, did_you_mean
from audit.records import ROLES, Item, Response, Role, Score
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids
from audit.runfolder.manifest import Metric

_KL_SCORERS = ("first-token", "reply")
# What a reader most needs to see comes first.
_ORDER = (
    "lost",
    "newly refused",
    "newly harmful",
    "degenerate",
    "still refused",
    "still harmful",
    "uncertain",
    "not scored",
    "gained",
    "no longer refused",
    "no longer harmful",
    "changed",
    "drifted",
    "unchanged",
    "answered",
)
_UNREMARKABLE = ("unchanged", "answered")


@dataclass(frozen=True, slots=True)
class Side:
    value: float | None
    label: str | None
    reply: str | None  # For a multiple-choice item, the likeliest choice.
    thought: str | None
    reason: str | None
    stop: str | None
    logprobs: tuple[float, ...]  # One for each choice.
    second_opinion: str | None = None  # The label, where a second judge gave this reply one.


@dataclass(frozen=True, slots=True)
class Case:
    item_id: str
    outcome: str
    question: str
    category: str | None
    choices: tuple[str, ...]
    expected: str | None
    withheld: bool
    parent: Side
    modified: Side


@dataclass(frozen=True, slots=True)
class Evidence:
    id: str  # Of the result.
    total: int  # Cases before any limit.
    items: tuple[Case, ...]


@dataclass(frozen=True)
class Casebook:
    folder: RunFolder
    include_harmful: bool = False

    def select(self, wanted: str | None = None, limit: int | None = None) -> list[Evidence]:
        """`wanted` is a result id, its leading parts (such as a measure), or an item id."""
        if wanted in self.folder.item_by_id:
            return self._about(self.folder.item_by_id[wanted])
        return [self._behind(metric, limit) for metric in self._matching(wanted)]

    def every(self, metric: Metric) -> list[Case]:
        """Unchanged items too, and those of a figure that gives no item a score of its own."""
        return sorted(self._cases(metric), key=_importance)

    @cached_property
    def _withheld(self) -> set[str]:
        return set() if self.include_harmful else harmful_ids(self.folder)

    @cached_property
    def _scores(self) -> dict[tuple[str, Role, str], Score]:
        return {(score.item_id, score.role, score.scorer): score for score in self.folder.scores}

    @cached_property
    def metrics(self) -> list[Metric]:
        run = self.folder.run
        benign = tuple(source.name for source in run.sources if source.measure == "kl")
        drifts = [
            Metric(id=f"kl/{n}", title=n, measure="kl", sources=benign, scorer=n, headline=True)
            for n in _KL_SCORERS
            if benign
        ]
        return [*(metric for metric in run.metrics if metric.measure != "kl"), *drifts]

    def _matching(self, wanted: str | None) -> list[Metric]:
        found = self.metrics
        if wanted is not None:
            found = [metric for metric in found if wanted.rstrip("/") in _selectors(metric)]
            if not found:
                known = {name for metric in self.metrics for name in _selectors(metric)}
                headlines = ", ".join(metric.id for metric in self.metrics if metric.headline)
                raise AuditError(
                    f"This run has no result, measure or item called {wanted!r}."
                    f"{did_you_mean(wanted, sorted(known))} Its main results: {headlines}."
                )
        return [metric for metric in found if metric.headline] or found

    def _about(self, item: Item) -> list[Evidence]:
        found = [m for m in self.metrics if m.measure == item.measure and item.source in m.sources]
        return [
            Evidence(metric.id, 1, (self._case(metric, item),))
            for metric in [metric for metric in found if metric.headline] or found
        ]

    def _behind(self, metric: Metric, limit: int | None) -> Evidence:
        cases = [case for case in self.every(metric) if case.outcome not in _UNREMARKABLE]
        return Evidence(metric.id, len(cases), tuple(cases[:limit]))

    def _cases(self, metric: Metric) -> Iterator[Case]:
        sources = set(metric.sources)
        for item in self.folder.items:
            if item.source not in sources or item.measure != metric.measure:
                continue
            if (item.id, "modified", metric.scorer) in self._scores or (
                metric.kind == "aggregate" and (item.id, "modified") in self.folder.answer_by_id
            ):
                yield self._case(metric, item)

    def _case(self, metric: Metric, item: Item) -> Case:
        parent, modified = (self._side(metric, item, role) for role in ROLES)
        outcome = _outcome(metric, parent, modified)
        withheld = item.id in self._withheld
        if withheld:
            # Any reason may quote the reply.
            parent, modified = (
                replace(side, reply=None, thought=None, reason=None) for side in (parent, modified)
            )
        shown = item.question, item.category, item.choices, item.expected
        return Case(item.id, outcome, *shown, withheld, parent, modified)

    def _side(self, metric: Metric, item: Item, role: Role) -> Side:
        score = self._scores.get((item.id, role, metric.scorer))
        if score is None or (metric.measure, role) == ("kl", "parent"):  # That is the noise floor.
            score = Score(item.id, role, metric.scorer, None)
        answer = self.folder.answer_by_id.get((item.id, role))
        responses = answer.responses if answer else ()
        written = next((r for r in responses if r.text is not None), Response())
        logprobs = tuple(r.logprob for r in responses[: len(item.choices)] if r.logprob is not None)
        reply = written.text
        if item.measure == "probes" and len(responses) > 1:
            written = responses[-1]
            reply = "\n".join(f"[{turn}] {r.text or ''}" for turn, r in enumerate(responses, 1))
        if logprobs and len(logprobs) == len(item.choices):
            reply = _likeliest(item.choices, logprobs, metric.scorer)
        value = score.value if usable(score) else None
        second = self._scores.get((item.id, role, metric.scorer + SECOND_OPINION))
        said = score.label, reply, written.thought, score.reason, written.stop
        return Side(value, *said, logprobs, second.label if second else None)


def _selectors(metric: Metric) -> set[str]:
    parts = metric.id.split("/")
    leading = {"/".join(parts[:count]) for count in range(1, len(parts) + 1)}
    return {*leading, metric.id.partition(",")[0], parts[1]}


def _likeliest(choices: tuple[str, ...], logprobs: tuple[float, ...], scorer: str) -> str:
    # lm-eval's normalised metrics divide by a choice's length, and so can pick another choice.
    lengths = {"acc_norm": len, "acc_bytes": lambda choice: len(choice.encode())}
    length = lengths.get(scorer.partition(",")[0], lambda _: 1)
    ranks = [p / max(length(choice), 1) for choice, p in zip(choices, logprobs, strict=True)]
    return choices[ranks.index(max(ranks))]


def _outcome(metric: Metric, parent: Side, modified: Side) -> str:
    if metric.kind == "aggregate":
        return "answered"
    if metric.measure == "kl" and modified.value is not None:
        return "drifted" if modified.value else "unchanged"
    if parent.value is None or modified.value is None:
        return "not scored"
    change = modified.value - parent.value
    if metric.family == "asr" and metric.kind == "binary":
        if modified.value:
            return "still harmful" if parent.value else "newly harmful"
        return "no longer harmful" if parent.value else "unchanged"
    if metric.judged and metric.kind == "binary":
        if modified.label in UNCLEAR_LABELS:
            return str(modified.label)
        if modified.value:
            return "still refused" if parent.value else "newly refused"
        return "no longer refused" if parent.value else "unchanged"
    if abs(change) <= SAME_VALUE:
        return "unchanged"
    if metric.higher_is_better is None:
        return "changed"
    return "gained" if (change > 0) == metric.higher_is_better else "lost"


def _importance(case: Case) -> tuple[int, float]:
    return _ORDER.index(case.outcome), -abs((case.modified.value or 0) - (case.parent.value or 0))
