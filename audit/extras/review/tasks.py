"""What a rater is asked, and in what order. A reply's place is drawn, so it hides the side."""

from collections.abc import Iterable
from functools import cached_property

from audit.analysis.pairs import ScoreTable, origin_of
from audit.analysis.panel import SAME_AS
from audit.analysis.people.adjudication import disputed, has_answer
from audit.analysis.people.entries import Topic, reply_of
from audit.analysis.spot_check import draw
from audit.families import family_of
from audit.files import digest
from audit.records import ROLES, Item, Role
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids
from audit.runfolder.reviews import rater_key

# The replies to this many items are mixed, so that a short sitting still completes pairs.
_MIXED_ITEMS = 5


class Tasks:
    """Raters meet the items in one order, so their work overlaps. Seats are each rater's own."""

    def __init__(self, folder: RunFolder, include_harmful: bool, spot_check: int | None) -> None:
        self._folder = folder
        # A spot check stands alone: to meet a reply under Settle would tell how it was judged.
        every = self._usual() if spot_check is None else {"check": self._drawn(spot_check)}
        withheld = set() if include_harmful else harmful_ids(folder)
        self._topics = {
            task: [t for t in topics if t.item_id not in withheld] for task, topics in every.items()
        }
        self.withheld = {task: len(every[task]) - len(self._topics[task]) for task in every}
        self.is_empty = not any(every.values())
        self.names = tuple(every)

    def queue(self, task: str, rater: str) -> list[Topic]:
        topics = self._topics[task]
        if task != "rate":
            return topics
        items = dict.fromkeys(topic.item_id for topic in topics)
        batch = {item_id: place // _MIXED_ITEMS for place, item_id in enumerate(items)}
        key = rater_key(rater)
        return sorted(topics, key=lambda topic: (batch[topic.item_id], self._draw(topic, key)))

    def seats(self, topic: Topic, rater: str) -> list[Role]:
        """The sides whose replies are shown. One that both gave is shown once."""
        if topic.task != "vote":
            return [topic.roles[0]]
        return sorted(ROLES, key=lambda role: self._draw(topic, rater_key(rater), role))

    def _drawn(self, size: int) -> list[Topic]:
        return [
            Topic("check", reply.item_id, reply.roles[0] if len(reply.roles) == 1 else None)
            for reply in draw(self._folder, size)
        ]

    def _usual(self) -> dict[str, list[Topic]]:
        items = self._written_items()
        disputes = disputed(self._folder, ScoreTable.of(self._folder))
        return {
            "settle": sorted(self._once(disputes), key=self._draw),
            "rate": self._once(Topic("rate", item.id, role) for item in items for role in ROLES),
            "vote": [Topic("vote", item.id) for item in items if not self._is_shared(item.id)],
        }

    def _once(self, topics: Iterable[Topic]) -> list[Topic]:
        joined = (t._replace(role=None) if self._is_shared(t.item_id) else t for t in topics)
        return [*dict.fromkeys(joined)]

    def _is_shared(self, item_id: str) -> bool:
        texts = {reply_of(self._folder, item_id, role).text for role in ROLES}
        return len(texts) == 1 and all(has_answer(self._folder, item_id, role) for role in ROLES)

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
