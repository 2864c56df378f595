"""What one side answered."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from audit.measures.base import Measure
from audit.records import Answer, Score
from audit.runfolder.manifest import EarlyStop


@dataclass
class SideResult:
    """One side's part of one measure."""

    answers: list[Answer] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # Why a server gave no answer, by item.

    def add(self, measure: Measure, answers: Sequence[Answer]) -> list[Score]:
        """Scores the answers, and returns those scores. A failed one reaches no scorer."""
        self.failed |= {a.item_id: one.error for a in answers for one in a.responses if one.error}
        whole = [answer for answer in answers if answer.item_id not in self.failed]
        scores = measure.score(whole) if whole else []
        self.answers += whole
        self.scores += scores
        return scores


@dataclass
class Evaluation:
    """One side's part of a run."""

    by_measure: dict[Measure, SideResult]
    early_stop: EarlyStop | None = None
    peak_memory: int | None = None  # Bytes, if this command loaded the model.
    first_token_seconds: float | None = None
    no_yardsticks: str | None = None  # Why the parent has none, if they were asked for.
