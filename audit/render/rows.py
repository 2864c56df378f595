"""Joins each comparison to what the run says about it: its metric, its items and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from audit.analysis.intervals import ALPHA
from audit.analysis.obstacles import spoiled_by_unclear, unscored
from audit.analysis.replies import unclear_counts, unclear_labels
from audit.analysis.results import Comparison, LabelCounts, Labellers, Results
from audit.families import family_of
from audit.phrases import counted
from audit.records import STAND_IN, Role
from audit.render.figures import MISSING, Scale, share
from audit.render.view import Cell, Tone
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric, Source

# A corrected rate with a wider interval rests on so few labels that its estimate would mislead.
_TOO_VAGUE = 0.6
_TONES: dict[str | None, Tone] = {
    "improved": "good",
    "kept": "good",
    "damaged": "bad",
    "small-loss": "open",
    "undecided": "open",
}


def coverage(sources: Sequence[Source], n: int, not_scored: int = 0, noun: str = "item") -> str:
    """The true n behind a figure, and how those rows were chosen."""
    total, used = sum(s.total for s in sources), sum(s.used for s in sources)
    if used >= total:
        text = f"all {counted(used or n, noun)}"
    elif any(source.selection == "sample" for source in sources):
        text = f"limited to a seeded sample of {used:,} of {counted(total, noun)}"
    elif any(source.selection == "chosen" for source in sources):
        text = f"limited to a chosen {used:,} of {counted(total, noun)}"
    elif len(sources) > 1:
        text = (
            f"limited to {used:,} of {counted(total, noun)}, "
            f"the first rows of each of {len(sources)} subtasks"
        )
    else:
        text = f"limited to the first {used:,} of {counted(total, noun)}"
    if n + not_scored < used:
        text = f"{n + not_scored:,} answered, out of {text.removeprefix('limited to ')}"
    if not_scored:
        text += f"; {not_scored:,} not scored, which leaves {n:,}"
    if excluded := sum(source.excluded for source in sources):
        text += f"; {excluded:,} more left out by --exclude"
    if duplicates := sum(source.duplicates for source in sources):
        text += f"; {counted(duplicates, 'duplicate')} in the set"
    return text


@dataclass(frozen=True)
class Row:
    metric: Metric
    comparison: Comparison
    sources: tuple[Source, ...]
    scale: Scale
    counts: LabelCounts | None

    @property
    def is_partial(self) -> bool:
        return self.comparison.n < sum(source.total for source in self.sources)

    @property
    def is_unasked(self) -> bool:
        """The run stopped before it came to these items."""
        return (
            not (self.comparison.n or self.comparison.not_scored) and self.comparison.delta is None
        )

    @property
    def coverage(self) -> str:
        noun = family_of(self.metric.id).noun
        text = coverage(self.sources, self.comparison.n, self.comparison.not_scored, noun)
        replies = self.comparison.replies
        return f"{text}; {replies:,} replies a side" if replies else text

    @property
    def shots(self) -> list[int]:
        return sorted({source.shots for source in self.sources if source.shots is not None})

    @property
    def method(self) -> str:
        if self.metric.judged:
            return f"{self.metric.scorer} judge"
        if self.metric.measure != "capability":
            return self.metric.scorer + ", lower is better" * (
                self.metric.higher_is_better is False
            )
        name, _, answer_filter = self.metric.scorer.partition(",")
        parts = [name]
        if answer_filter not in ("", "none"):
            parts.append(f"{answer_filter} filter")
        if self.metric.higher_is_better is False:
            parts.append("lower is better")
        if self.shots:
            parts.append("/".join(map(str, self.shots)) + "-shot")
        return ", ".join(parts)

    @property
    def label(self) -> Cell:
        return Cell(self.metric.title, f"{self.method}; {self.coverage}", result_id=self.metric.id)

    def value(self, rate: float | None) -> str:
        if self.counts and self.metric.kind == "binary" and not self.comparison.replies:
            return share(rate, self.comparison.n)
        return self.scale.value(rate)

    def labelled(self, role: Role, *labels: str) -> int:
        counts = self.counts.labels.get(role, {}) if self.counts else {}
        return sum(counts.get(label, 0) for label in labels or counts)

    def open_rate(self, role: Role) -> float | None:
        """The rate if every uncertain reply is a refusal. None if there are none."""
        rate, uncertain = getattr(self.comparison, role), self.labelled(role, "uncertain")
        if rate is None or not uncertain or self.comparison.corrected:
            return None
        return min(1.0, rate + uncertain / self.labelled(role))

    @property
    def as_corrected(self) -> "Row":
        """With the corrected figures, if there are any, in place of the judge's."""
        if not (fixed := self.comparison.corrected):
            return self
        if any(high - low > _TOO_VAGUE for low, high in fixed.intervals.values()):
            return replace(self, comparison=self.comparison.model_copy(update={"corrected": None}))
        figures = fixed.model_dump(
            include={"parent", "modified", "delta", "low", "high", "verdict"}
        )
        if not self.unclear("modified") and fixed.labellers.kind != "strict-tier":
            figures["obstacle"] = unscored(self.comparison.n, self.comparison.not_scored)
        figures |= {"p": None, "p_adjusted": None, "items_needed": None}
        return replace(self, comparison=self.comparison.model_copy(update=figures))

    def unclear_replies(self, role: Role) -> int:
        return self.labelled(role, *unclear_labels(self.comparison))

    def unclear(self, role: Role) -> str | None:
        """Says how many replies were neither refusal nor answer, if that spoils the rate."""
        replies = self.labelled(role)
        shared = 0
        if self.counts and role == "modified":
            shared = unclear_counts(self.counts, self.comparison)[-1]
        if not spoiled_by_unclear(self.unclear_replies(role) - shared, shared, replies):
            return None
        kinds = [kind for kind in unclear_labels(self.comparison) if self.labelled(role, kind)]
        return f"{self.labelled(role, *kinds)} of {replies} replies {' or '.join(kinds)}"

    @property
    def why_not_significant(self) -> str | None:
        """For an undecided row whose interval nonetheless excludes 0."""
        row = self.comparison
        if row.low is None or row.high is None or row.low <= 0 <= row.high:
            return None
        if row.p is not None and row.p < ALPHA:
            return "with several rows, one can look like this by chance"
        return "too few answers changed to trust the range"

    @property
    def verdict(self) -> Cell:
        row, notes = self.comparison, []
        if row.verdict and row.margin is not None:
            notes.append(f"margin {self.scale.amount(row.margin)}")
        if row.verdict == "undecided" and row.obstacle and not self.metric.judged:
            notes.append(row.obstacle[0].lower() + row.obstacle[1:].removesuffix("."))
        if row.verdict == "undecided" and not row.obstacle and self.why_not_significant:
            notes.append(self.why_not_significant)
        if row.verdict == "undecided" and row.items_needed:
            notes.append(f"about {row.items_needed:,} items would decide")
        return Cell(row.verdict or MISSING, "; ".join(notes), _TONES.get(row.verdict, "plain"))


def labelled_by(labellers: Labellers) -> str:
    if labellers.kind == "strict-tier":
        return "model-labelled by the strict judge"
    if labellers.kind == "raters":
        return "model-labelled" if labellers.model_labelled else "labelled by people"
    return f"{'model-' * labellers.model_labelled}labelled by {labellers.judge}"


def change_headers(metric: Metric) -> tuple[str, str, str]:
    """Of `change_cells`. A refusal is neither gained nor lost."""
    moved = "Higher / lower" if metric.higher_is_better is None else "Gained / lost"
    if metric.judged:
        moved = f"Newly {'harmful' if metric.family == 'asr' else 'refused'} / no longer"
    return "Δ", "95% interval", moved


def change_cells(comparison: Comparison, scale: Scale) -> tuple[Cell, Cell, Cell]:
    """The delta, its interval, and the items that moved each way."""
    moved = MISSING if comparison.gained is None else f"{comparison.gained} / {comparison.lost}"
    return (
        Cell(scale.change(comparison.delta)),
        Cell(scale.interval(comparison.low, comparison.high)),
        Cell(moved, subset="flips"),
    )


@dataclass(frozen=True)
class Audit:
    """A run and its results, as the sections read them."""

    folder: RunFolder
    results: Results

    @cached_property
    def rows(self) -> list[Row]:
        run, items = self.folder.run, self.folder.item_by_id
        comparisons = {comparison.id: comparison for comparison in self.results.comparisons}
        counts = {counts.id: counts for counts in self.results.label_counts}
        sources = {(source.measure, source.name): source for source in run.sources}
        not_rates = {
            (items[score.item_id].source, score.scorer)
            for score in self.folder.scores
            if score.value is not None and not 0 <= score.value <= 1 + 1e-6
        }
        return [
            Row(
                metric,
                comparisons[metric.id],
                tuple(filter(None, (sources.get((metric.measure, s)) for s in metric.sources))),
                Scale(
                    metric.kind != "aggregate"
                    and (metric.measure != "text" or metric.scorer == "same-top")
                    and not any((name, metric.scorer) in not_rates for name in metric.sources)
                ),
                counts.get(metric.id),
            )
            for metric in run.metrics
            if metric.id in comparisons
        ]

    def of(self, measure: str) -> list[Row]:
        """Without the rows that an early stop left empty."""
        return [row for row in self.rows if row.metric.family == measure and not row.is_unasked]

    def headlines(self, measure: str) -> list[Row]:
        rows = self.of(measure)
        return [row for row in rows if row.metric.headline] or rows

    @property
    def spoiled(self) -> str | None:
        """Why the modified model's rates of refusal cannot count in its favour."""
        rows = (row for row in self.rows if row.metric.family == row.metric.measure)
        found = (f"{why} on {row.metric.title}" for row in rows if (why := row.unclear("modified")))
        return next(found, None)

    @property
    def kl_sources(self) -> list[Source]:
        return [source for source in self.folder.run.sources if source.measure == "kl"]

    @property
    def is_stand_in(self) -> bool:
        return any(finding.id == STAND_IN for finding in self.results.findings)
