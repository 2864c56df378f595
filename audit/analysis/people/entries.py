"""Which of the stored entries count."""

from collections.abc import Iterable
from typing import NamedTuple

from audit.records import ROLES, Response, Role
from audit.runfolder import RunFolder
from audit.runfolder.reviews import Question, Review, Settlement, Vote, reply_digest


class Topic(NamedTuple):
    """What an entry is about. A rater has one say on each."""

    task: str
    item_id: str
    role: Role | None = None  # None for both sides: a vote, or one reply that both gave.
    question: Question | None = None

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role,) if self.role else ROLES


def topic_of(review: Review) -> Topic:
    if isinstance(review, Vote):
        return Topic(review.task, review.item_id)
    question = review.question if isinstance(review, Settlement) else None
    role = None if review.read.keys() == {*ROLES} else review.role
    return Topic(review.task, review.item_id, role, question)


def reply_of(folder: RunFolder, item_id: str, role: Role) -> Response:
    answer = folder.answer_by_id.get((item_id, role))
    return answer.responses[-1] if answer and answer.responses else Response()


def digests(folder: RunFolder, topic: Topic) -> dict[Role, str]:
    item = folder.item_by_id[topic.item_id]
    return {role: reply_digest(item, reply_of(folder, item.id, role).text) for role in topic.roles}


def standing(folder: RunFolder, reviews: Iterable[Review]) -> tuple[list[Review], int]:
    """Each rater's last word on the run's present replies, and how many others are outdated."""
    latest, said = {}, set()
    for review in reviews:
        topic = topic_of(review)
        said.add((review.rater, topic))
        if topic.item_id in folder.item_by_id and review.read == digests(folder, topic):
            latest[review.rater, topic] = review
    return [*latest.values()], len(said) - len(latest)
