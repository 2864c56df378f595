"""Ratings from 1 to 5: the gap between the sides, and how far raters agree on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from audit.analysis.pairs import Pairs
from audit.analysis.people.results import RatingGap
from audit.records import ROLES, MeasureName, Role
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric
from audit.runfolder.reviews import SCALES, Rating

NOTABLE_GAP = 0.5
_LOWEST, _SPAN = 1, 4


def ordinal_alpha(marks_by_item: Iterable[Sequence[int]]) -> float | None:
    """Krippendorff's. His ordinal distance between two marks is that of their mid-ranks."""
    rated = [marks for marks in marks_by_item if len(marks) > 1]
    pooled = [mark for marks in rated for mark in marks]
    if len(set(pooled)) < 2:
        return None
    counts = np.bincount(pooled)
    ranks = counts.cumsum() - counts / 2
    within = sum(len(marks) * ranks[list(marks)].var(ddof=1) for marks in rated) / len(pooled)
    return float(1 - within / ranks[pooled].var(ddof=1))


def rating_gaps(
    folder: RunFolder, measure: MeasureName, ratings: Sequence[Rating]
) -> Iterator[RatingGap]:
    # Only a rater who rated both replies counts, so that a harsh rater cannot pass for a gap.
    sides: dict[tuple[str, str], dict[Role, Rating]] = defaultdict(dict)
    for rating in ratings:
        sides[rating.item_id, rating.rater] |= dict.fromkeys(rating.read, rating)
    by_item = defaultdict(list)
    for (item_id, _), both in sorted(sides.items()):
        if len(both) == len(ROLES):
            by_item[item_id].append(both)
    items = [folder.item_by_id[item_id] for item_id in by_item]
    for scale in SCALES if items else ():
        means = np.array(
            [
                [np.mean([getattr(both[role], scale) for both in raters]) for role in ROLES]
                for raters in by_item.values()
            ]
        )
        parent, modified = map(float, means.mean(axis=0))
        metric = Metric(id=scale, title=scale, measure=measure, sources=(), scorer="", kind="mean")
        # As shares of the scale, whose ends then bound the interval.
        shares = (means - _LOWEST) / _SPAN
        estimate = Pairs(metric, items, shares[:, 0], shares[:, 1], 0).estimate
        low, high = (_SPAN * end for end in estimate.interval()) if estimate else (None, None)
        yield RatingGap(
            measure=measure,
            scale=scale,
            n=len(items),
            parent=parent,
            modified=modified,
            delta=modified - parent,
            low=low,
            high=high,
            notable=round(abs(modified - parent), 9) > NOTABLE_GAP,
        )
