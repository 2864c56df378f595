"""Which of the stored entries count."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from audit.records import ROLES, Response, Role
from audit.runfolder import RunFolder
from audit.runfolder.reviews import Question, Review, Settlement, Vote, rater_key, reply_digest


class Topic(NamedTuple):
    """What an entry is about. A rater has one say on each."""

    task: str
    item_id: str
    role: Role | None = None  # None for both sides: a vote, or one reply that both gave.
    question: Question | None = None

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role,) if self.role else ROLES

    @property
    def sides(self) -> list["Topic"]:
        return [self._replace(role=role) for role in self.roles]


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


def standing(
    folder: RunFolder, reviews: Iterable[Review], *, first_rules: bool = False
) -> tuple[list[Review], int]:
    """Each rater's last word on the run's present replies, and how many others are outdated.

    They come oldest first, under the first spelling of the rater's name. By `first_rules`, which
    early bundles follow, the last line counts and each spelling is a rater.
    """
    if not first_rules:
        # Stable: of an early release's entries within one second, only the line says which is last.
        reviews = _spelt_alike(sorted(reviews, key=attrgetter("time")))
    latest: dict[tuple[str, Topic], Review] = {}
    outdated = set()
    for review in reviews:
        rater, topic = review.rater, topic_of(review)
        if topic.item_id not in folder.item_by_id or review.read != digests(folder, topic):
            outdated.add((rater, topic))
            continue
        for replaced in (topic, *topic.sides):
            latest.pop((rater, replaced), None)
        latest[rater, topic] = review
    covered = {(rater, side) for rater, topic in latest for side in topic.sides}
    lost = sum(any((rater, side) not in covered for side in t.sides) for rater, t in outdated)
    return [*latest.values()], lost


def _spelt_alike(reviews: Iterable[Review]) -> Iterator[Review]:
    names: dict[str, str] = {}
    for review in reviews:
        name = names.setdefault(rater_key(review.rater), review.rater)
        yield review if name == review.rater else review.model_copy(update={"rater": name})
