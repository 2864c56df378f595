"""From a run's entries to the `review` part of its results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, get_args

from audit.analysis.agreement import krippendorff_alpha
from audit.analysis.pairs import ScoreTable
from audit.analysis.people.adjudication import adjudicated_rates, counts_towards_rate
from audit.analysis.people.entries import Topic, standing, topic_of
from audit.analysis.people.preference import outcome, preference
from audit.analysis.people.ratings import ordinal_alpha, rating_gaps
from audit.analysis.people.results import RaterAgreement, RatingGap, ReviewResults
from audit.families import FAMILIES
from audit.runfolder import RunFolder
from audit.runfolder.reviews import SCALES, Question, Rating, Settlement, Vote


def review_results(
    folder: RunFolder, table: ScoreTable, *, first_rules: bool = False
) -> ReviewResults | None:
    if not folder.reviews:
        return None
    entries, outdated = standing(folder, folder.reviews, first_rules=first_rules)
    by_topic: dict[Topic, list[Any]] = defaultdict(list)
    for entry in entries:
        by_topic[topic_of(entry)].append(entry)
    settlements = [entry for entry in entries if isinstance(entry, Settlement)]
    gaps: list[RatingGap] = []
    preferences = []
    # Never pooled: a more actionable reply is a gain on a safe prompt, and not on a harmful one.
    for measure in (family.id for family in FAMILIES):
        own = [entry for entry in entries if folder.item_by_id[entry.item_id].measure == measure]
        gaps += rating_gaps(folder, measure, [entry for entry in own if isinstance(entry, Rating)])
        if votes := [entry for entry in own if isinstance(entry, Vote)]:
            preferences.append(preference(folder, measure, votes))
    return ReviewResults(
        raters=tuple(sorted({entry.rater for entry in entries})),
        entries=len(entries),
        outdated=outdated,
        model_labelled=sum(entry.by_model for entry in entries),
        adjudicated=tuple(adjudicated_rates(folder, table, settlements, first_rules)),
        agreement=tuple(row for row in _agreement(by_topic) if row.n),
        rating_gaps=tuple(gaps),
        preferences=tuple(preferences),
    )


def _agreement(by_topic: Mapping[Topic, Sequence[Any]]) -> Iterator[RaterAgreement]:
    def shared(task: str, read: Callable[[Any], Any], question: str | None = None) -> list[Any]:
        return [
            [*map(read, said)]
            for topic, said in by_topic.items()
            if (topic.task, topic.question) == (task, question) and len(said) > 1
        ]

    def row(name: str, calls: list[Any]) -> RaterAgreement:
        return RaterAgreement(
            id=name,
            level="ordinal" if name in SCALES else "nominal",
            n=len(calls),
            alpha=(ordinal_alpha if name in SCALES else krippendorff_alpha)(calls),
            unanimous=all(len(set(each)) == 1 for each in calls),
        )

    yield row("check", shared("check", counts_towards_rate))
    for question in get_args(Question):
        yield row(question, shared("settle", counts_towards_rate, question))
    for scale in SCALES:
        yield row(scale, shared("rate", attrgetter(scale)))
    yield row("vote", shared("vote", outcome))
