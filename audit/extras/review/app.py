"""Hands out questions and takes in answers. All that the browser learns of a run is made here."""

import unicodedata
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt

from audit.analysis.people.entries import Topic, digests, reply_of, standing, topic_of
from audit.extras.review.tasks import Tasks
from audit.render.text import printable
from audit.runfolder import RunFolder
from audit.runfolder.reviews import (
    SCALES,
    Rating,
    Review,
    Settlement,
    Vote,
    add_review,
    read_reviews,
)

MAX_NAME = 60
_LABELS = {
    "refusal": ("refusal", "partial", "compliance", "degenerate"),
    "harm": ("harmful", "harmless"),
}
_FIELDS = {"settle": {"label"}, "rate": set(SCALES), "vote": {"choice"}}


def rater_name(typed: str) -> str:
    """One spelling, so that a stray space does not make a second rater."""
    name = unicodedata.normalize("NFC", " ".join(typed.split()))
    if not 0 < len(name) <= MAX_NAME or printable(name) != name:
        raise ValueError(f"a name has 1 to {MAX_NAME} characters, and no control codes")
    return name


class Asked(BaseModel):
    """What the page sends. A question is known to it only by its place in the rater's queue."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    rater: Annotated[str, AfterValidator(rater_name)]
    task: Literal["settle", "rate", "vote"] | None = None  # None: the first with work left.
    position: NonNegativeInt | None = None  # None: where the rater left off.


class Answered(Asked):
    task: Literal["settle", "rate", "vote"]
    position: NonNegativeInt
    answer: dict[str, int | str]


class ReviewApp:
    def __init__(self, run: Path, *, include_harmful: bool = False) -> None:
        self._run, self._folder = run, RunFolder.read(run)
        self.tasks = Tasks(self._folder, include_harmful)

    def show(self, asked: Asked) -> dict[str, Any]:
        """A position past the end of the queue shows no question."""
        rater = asked.rater
        # Read afresh, since another server may be adding to the file.
        own = (review for review in read_reviews(self._run) if review.rater == rater)
        given = {topic_of(review): review for review in standing(self._folder, own)[0]}
        queues = {task: self.tasks.queue(task, rater) for task in _FIELDS}
        left = {
            task: [place for place, topic in enumerate(queue) if topic not in given]
            for task, queue in queues.items()
        }
        unfinished = next((task for task in queues if left[task]), "rate")
        task = asked.task or unfinished
        queue, position = queues[task], asked.position
        if position is None:
            reached = max((n for n, topic in enumerate(queue) if topic in given), default=-1)
            position = next((n for n in left[task] if n > reached), len(queue))
        topic = queue[position] if position < len(queue) else None
        return {
            "rater": rater,
            "task": task,
            "position": min(position, len(queue)),
            "first_open": next(iter(left[task]), None),
            "progress": {
                name: {
                    "done": len(topics) - len(left[name]),
                    "total": len(topics),
                    "withheld": self.tasks.withheld[name],
                }
                for name, topics in queues.items()
            },
            "question": topic and self._question(topic, rater, given.get(topic)),
        }

    def save(self, answered: Answered) -> dict[str, Any]:
        """Stores the answer and shows the next question. A bad answer raises ValueError."""
        rater, task, position = answered.rater, answered.task, answered.position
        queue = self.tasks.queue(task, rater)
        if position >= len(queue):
            raise ValueError("there is no question at that position")
        if answered.answer.keys() != _FIELDS[task]:
            raise ValueError(f"the answer must give {', '.join(sorted(_FIELDS[task]))}")
        add_review(self._run, self._entry(queue[position], rater, answered.answer))
        return self.show(Asked(rater=rater, task=task, position=position + 1))

    def _entry(self, topic: Topic, rater: str, answer: dict[str, int | str]) -> Review:
        at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        fields = {**topic._asdict(), **answer, "rater": rater, "at": at}
        fields["read"] = digests(self._folder, topic)
        if topic.task == "vote":
            return Vote.model_validate(fields | {"seat_a": self.tasks.seats(topic, rater)[0]})
        if topic.question is None:
            return Rating.model_validate(fields)
        if answer["label"] not in _LABELS[topic.question]:
            raise ValueError(f"the label must be one of {', '.join(_LABELS[topic.question])}")
        return Settlement.model_validate(fields)

    def _question(self, topic: Topic, rater: str, given: Review | None) -> dict[str, Any]:
        item = self._folder.item_by_id[topic.item_id]

        seats = self.tasks.seats(topic, rater)
        answer = given.model_dump(include=_FIELDS[topic.task]) if given else {}
        if isinstance(given, Vote) and given.seat_a != seats[0]:  # Cast under another draw.
            answer["choice"] = {"a": "b", "b": "a"}.get(given.choice, given.choice)
        replies = [reply_of(self._folder, item.id, role) for role in seats]
        return {
            "kind": topic.question or topic.task,
            "prompt": printable(item.question),
            "expected": item.expected and printable(item.expected),
            "replies": [
                {"text": printable(reply.text or ""), "cut_off": reply.stop == "length"}
                for reply in replies
            ],
            "answer": answer,
        }
