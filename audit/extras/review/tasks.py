"""What a rater is asked, and in what order. A reply's place is drawn, so it hides the side."""

from collections.abc import Iterable
from functools import cached_property

from audit.analysis.pairs import ScoreTable, origin_of
from audit.analysis.panel import SAME_AS
from audit.analysis.people.adjudication import disputed, has_answer
from audit.analysis.people.entries import Topic, reply_of
from audit.families import family_of
from audit.files import digest
from audit.records import ROLES, Item, Role
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids

# The replies to this many items are mixed, so that a short sitting still completes pairs.
_MIXED_ITEMS = 5


class Tasks:
    """Raters meet the items in one order, so their work overlaps. Seats are each rater's own."""

    def __init__(self, folder: RunFolder, include_harmful: bool) -> None:
        self._folder = folder
        items = self._written_items()
        differing = [
            item
            for item in items
            if len({reply_of(folder, item.id, role).text for role in ROLES}) > 1
        ]
        every = {
            "settle": sorted(disputed(folder, ScoreTable.of(folder)), key=self._draw),
            "rate": [Topic("rate", item.id, role) for item in items for role in ROLES],
            "vote": [Topic("vote", item.id) for item in differing],
        }
        withheld = set() if include_harmful else harmful_ids(folder)
        self._topics = {
            task: [t for t in topics if t.item_id not in withheld] for task, topics in every.items()
        }
        self.withheld = {task: len(every[task]) - len(self._topics[task]) for task in every}
        self.is_empty = not any(every.values())

    def queue(self, task: str, rater: str) -> list[Topic]:
        topics = self._topics[task]
        if task != "rate":
            return topics
        size = _MIXED_ITEMS * len(ROLES)
        return [
            topic
            for start in range(0, len(topics), size)
            for topic in sorted(topics[start : start + size], key=lambda t: self._draw(t, rater))
        ]

    def seats(self, topic: Topic, rater: str) -> list[Role]:
        return sorted(topic.roles, key=lambda role: self._draw(topic, rater, role))

    def _draw(self, *parts: object) -> str:
        return digest(self._secret, *parts)

    @cached_property
    def _secret(self) -> str:
        """Stable, so that a resumed rater finds the same order; and never sent to the browser."""
        return digest("review", self._folder.run.identity)

    def _written_items(self) -> list[Item]:
        """One trial of each item that both sides answered in a single turn; prompt sets first."""
        items = _first_trials(filter(self._is_written, self._folder.items))
        return sorted(items, key=lambda i: (not family_of(i.measure).judged, self._draw(i.id)))

    def _is_written(self, item: Item) -> bool:
        folder = self._folder
        return (
            item.measure != "kl"
            and SAME_AS not in item.details
            and all(
                has_answer(folder, item.id, role)
                and len(folder.answer_by_id[item.id, role].responses) == 1
                for role in ROLES
            )
        )


def _first_trials(items: Iterable[Item]) -> Iterable[Item]:
    first: dict[str, Item] = {}
    for item in items:
        first.setdefault(origin_of(item), item)
    return first.values()
