"""The `review` part of `results.json`."""

from typing import Literal

from audit.records import MeasureName
from audit.runfolder.manifest import Stored


class AdjudicatedRate(Stored):
    """The comparison with this id, with people's verdicts in place of the judge's where given."""

    id: str
    n: int
    parent: float | None
    modified: float | None
    delta: float | None
    low: float | None
    high: float | None
    # These count replies, of both sides.
    settled: int
    overruled: int  # Of the settled, those on which people and this judge differ.
    tied: int  # The raters split evenly, so the judge's verdict stands.
    unread: int  # In dispute, and read by nobody yet, so the judge's verdict stands.


class RaterAgreement(Stored):
    id: str  # "check", "refusal", "harm", a scale's name, or "vote".
    level: Literal["nominal", "ordinal"]
    n: int  # Replies, or pairs of replies, with entries by at least two raters.
    alpha: float | None  # Krippendorff's. None where one answer was given throughout.
    unanimous: bool = False


class RatingGap(Stored):
    """Mean ratings from 1 to 5, over the `n` items of which one rater rated both replies."""

    measure: MeasureName
    scale: str
    n: int
    parent: float
    modified: float
    delta: float
    low: float | None
    high: float | None
    notable: bool  # The gap is above 0.5.


class Strength(Stored):
    """The chance that the modified side's reply is preferred, with its 95% interval."""

    value: float
    low: float
    high: float
    rating_gap: float  # The same on LM Arena's scale, where 400 points are odds of 10 to 1.


class Preference(Stored):
    measure: MeasureName
    n: int  # Items.
    votes: dict[str, int]  # For "modified", "parent", "tie" and "both-bad".
    raw: Strength | None  # None with few items, or votes that show no spread.
    controlled: Strength | None  # For length and formatting.


class ReviewResults(Stored):
    raters: tuple[str, ...]
    entries: int  # Those that count: each rater's latest, on replies that are still the run's.
    outdated: int  # Left out, because the reply that was read has since changed.
    model_labelled: int = 0  # Of the entries that count, those whose rater is a model.
    adjudicated: tuple[AdjudicatedRate, ...] = ()
    agreement: tuple[RaterAgreement, ...] = ()
    rating_gaps: tuple[RatingGap, ...] = ()
    preferences: tuple[Preference, ...] = ()
