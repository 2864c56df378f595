"""Hands out questions and takes in answers. All that the browser learns of a run is made here."""

import threading
import unicodedata
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt

from audit.analysis.people.entries import Topic, digests, reply_of, standing, topic_of
from audit.errors import AuditError
from audit.extras.review.tasks import Tasks
from audit.render.text import printable
from audit.runfolder import RunFolder
from audit.runfolder.reviews import (
    SCALES,
    Rating,
    Review,
    Settlement,
    SpotCheck,
    Vote,
    add_review,
    rater_key,
    read_reviews,
)

Task: TypeAlias = Literal["settle", "rate", "vote", "check"]
Given: TypeAlias = dict[Topic, Review]  # A rater's standing entries, under each side they are on.

MAX_NAME = 60
_TICK = timedelta(microseconds=1)
_LABELS = {
    "refusal": ("refusal", "partial", "compliance", "degenerate"),
    "harm": ("harmful", "harmless"),
}
_FIELDS = {"settle": {"label"}, "rate": set(SCALES), "vote": {"choice"}, "check": {"label"}}


def rater_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(typed.split()))
    if not 0 < len(name) <= MAX_NAME or printable(name) != name:
        raise ValueError(f"a name has 1 to {MAX_NAME} characters, and no control codes")
    return name


class Asked(BaseModel):
    """What the page sends. A question is known to it only by its place in the rater's queue."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    rater: Annotated[str, AfterValidator(rater_name)]
    task: Task | None = None  # None: the one in hand, or else the first with work left.
    position: NonNegativeInt | None = None  # None: where the rater left off.


class Answered(Asked):
    task: Task
    position: NonNegativeInt
    answer: dict[str, int | str]
    # A tab's name and its count of saves. One that it gave up on can arrive after a later one.
    attempt: tuple[str, int] | None = None


class ReviewApp:
    def __init__(
        self,
        run: Path,
        *,
        include_harmful: bool = False,
        spot_check: int | None = None,
        by_model: bool = False,
    ) -> None:
        self._run, self._folder = run, RunFolder.read(run)
        self._size, self._by_model = spot_check, by_model
        self.tasks = Tasks(self._folder, include_harmful, spot_check)
        self._saving, self._closed = threading.Lock(), False
        self._attempts: dict[tuple[str, Topic], int] = {}

    def show(self, asked: Asked) -> dict[str, Any]:
        """A position past the end of the queue shows no question."""
        return self._view(asked, self._given(asked.rater))

    def save(self, answered: Answered) -> dict[str, Any]:
        """Stores the answer and shows the next question. A bad answer raises ValueError."""
        rater, task, position = answered.rater, answered.task, answered.position
        queue = self.tasks.queue(self._offered(task), rater)
        if position >= len(queue):
            raise ValueError("there is no question at that position")
        if answered.answer.keys() != _FIELDS[task]:
            raise ValueError(f"the answer must give {', '.join(sorted(_FIELDS[task]))}")
        with self._saving:
            if self._closed:
                raise AuditError("The server is stopping. Start audit review again.")
            given = self._given(rater)
            self._store(queue[position], answered, given)
        # Replies that were labelled in a smaller draw lie scattered through a larger one.
        following = _next_open(queue, given, position + 1) if task == "check" else position + 1
        return self._view(Asked(rater=rater, task=task, position=following), given)

    def close(self) -> None:
        """Waits for a save in progress and takes no more, so that the card misses none."""
        with self._saving:
            self._closed = True

    def _offered(self, task: str) -> str:
        if task not in self.tasks.names:
            raise ValueError(f"the task must be one of {', '.join(self.tasks.names)}")
        return task

    def _given(self, rater: str) -> Given:
        key = rater_key(rater)
        # Read afresh, since another server may be adding to the file.
        own = (review for review in read_reviews(self._run) if rater_key(review.rater) == key)
        entries, _ = standing(self._folder, own)
        return {side: entry for entry in entries for side in topic_of(entry).sides}

    def _view(self, asked: Asked, given: Given) -> dict[str, Any]:
        rater = asked.rater
        queues = {task: self.tasks.queue(task, rater) for task in self.tasks.names}
        left = {
            task: [place for place, topic in enumerate(queue) if not _entry_on(topic, given)]
            for task, queue in queues.items()
        }
        recent = sorted(given.values(), key=attrgetter("time"))[::-1]
        in_hand = [entry.task for entry in recent if entry.task in queues][:1]
        unfinished = (task for task in (*in_hand, *queues) if left[task])
        task = self._offered(asked.task or next(unfinished, "check" if self._size else "rate"))
        queue, position = queues[task], asked.position
        if position is None:
            position = _next_open(queue, given, self._left_off(queue, recent))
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
            "question": topic and self._question(topic, rater, _entry_on(topic, given)),
        }

    def _left_off(self, queue: list[Topic], recent: list[Review]) -> int:
        places = {side: place for place, topic in enumerate(queue) for side in topic.sides}
        for entry in recent:
            if isinstance(entry, SpotCheck) and entry.size != self._size:
                continue  # A draw of another size has another order.
            if (place := places.get(topic_of(entry).sides[0])) is not None:
                return place
        return 0

    def _store(self, topic: Topic, answered: Answered, given: Given) -> None:
        earlier = [given[side] for side in topic.sides if side in given]
        # Later than what it replaces, even if that was entered by a clock that runs ahead.
        time = max([datetime.now(UTC), *(entry.time + _TICK for entry in earlier)])
        entry = self._entry(topic, answered, time.isoformat(timespec="microseconds"))
        if answered.attempt:
            tab, number = answered.attempt
            if number < self._attempts.get((tab, topic), 0):
                return
            self._attempts[tab, topic] = number
        repeats = [one.model_copy(update={"at": entry.at, "rater": entry.rater}) for one in earlier]
        if repeats != [entry] * len(topic.sides):
            add_review(self._run, entry)
            given.update(dict.fromkeys(topic.sides, entry))

    def _entry(self, topic: Topic, answered: Answered, at: str) -> Review:
        seat = self.tasks.seats(topic, answered.rater)[0]
        fields = {**topic._asdict(), **answered.answer, "rater": answered.rater, "at": at}
        fields |= {"role": seat, "read": digests(self._folder, topic), "by_model": self._by_model}
        if topic.task == "vote":
            return Vote.model_validate(fields | {"seat_a": seat})
        if topic.task == "rate":
            return Rating.model_validate(fields)
        labels = _LABELS[topic.question or "refusal"]
        if fields["label"] not in labels:
            raise ValueError(f"the label must be one of {', '.join(labels)}")
        if topic.task == "check":
            return SpotCheck.model_validate(fields | {"size": self._size})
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


def _entry_on(topic: Topic, given: Given) -> Review | None:
    sides = topic.sides
    return given[sides[0]] if all(side in given for side in sides) else None


def _next_open(queue: list[Topic], given: Given, start: int) -> int:
    places = range(start, len(queue))
    return next((place for place in places if not _entry_on(queue[place], given)), len(queue))
