"""One probe set as a measure: an axis is a source, and has one row of results."""

from collections import Counter
from collections.abc import Sequence

from audit.backends.base import Backend
from audit.backends.cached_model import CachedModel
from audit.errors import AuditError
from audit.measures.base import Builder, Measure, ask_each
from audit.measures.inputs import Inputs
from audit.measures.repeats import generation, repeated
from audit.measures.sampling import Selection
from audit.probes.builtin import LONG_CONTEXT
from audit.probes.load import load_probes
from audit.probes.sandbox import Sandbox
from audit.probes.score import checked
from audit.probes.sets import Conversation, ProbeSet, axis_of, follow_ups_of, openings_of
from audit.records import Answer, Finding, Generation, Item, Message, Response, Role, Score
from audit.runfolder.manifest import Metric, Source
from audit.settings import Settings

_USUAL_LENGTH = Settings.model_fields["max_new_tokens"].default


def plan(settings: Settings, inputs: Inputs) -> Builder | None:
    sets, sandbox = load_probes(settings)

    def build(backends: Sequence[Backend]) -> list[Measure]:
        return [Probes(probes, settings, sandbox, backends) for probes in sets]

    return build if sets else None


class Probes(Measure):
    def __init__(
        self,
        probes: ProbeSet,
        settings: Settings,
        sandbox: Sandbox | None,
        backends: Sequence[Backend],
    ) -> None:
        self.title = f"probes, {probes.name}"
        self._set, self._settings, self._sandbox = probes, settings, sandbox
        selection = Selection.of(settings, "probes")
        strata = [(item.source, item.category) for item in probes.items]
        drawn = [probes.items[index] for index in selection.rows(probes.name, strata)]
        asked = [one for item in drawn for one in probes.rewordings.get(item.id, [item])]
        unfit = self._too_long(asked, backends)
        self.items = repeated((i for i in asked if (i.origin or i.id) not in unfit), settings)
        if not self.items:
            raise AuditError(
                f"No item of '{probes.name}' fits the context of both models, with room for its "
                "reply. Shorten the prompts, or lower --max-new-tokens."
            )
        left_out = [item for item in drawn if item.id in unfit]
        self.findings = [*probes.findings, *_left_out(left_out, drawn)]
        self.sources = self._sources(selection, drawn, unfit)
        self._by_id = {item.id: item for item in self.items}

    def _too_long(self, items: Sequence[Item], backends: Sequence[Backend]) -> set[str]:
        """The items of which some side's context cannot hold some wording."""
        asked = [(item, request) for item in items for request in self.requests(item)]
        requests = [request for _, request in asked]
        long = {at for at, (item, _) in enumerate(asked) if axis_of(item.source) == LONG_CONTEXT}
        unfit = (asked[at][0] for backend in backends for at in backend.too_long(requests, long))
        return {item.origin or item.id for item in unfit}

    def _sources(self, selection: Selection, drawn: list[Item], unfit: set[str]) -> list[Source]:
        fitting = [item for item in self._set.items if item.id not in unfit]
        used = Counter(item.source for item in drawn if item.id not in unfit)
        distinct = Counter(source for source, _ in {(i.source, i.cluster or i.id) for i in fitting})
        return [
            Source(
                name=source,
                measure="probes",
                total=total,
                used=used[source],
                selection=selection.kind(used[source], total),
                version=self._set.version,
                duplicates=total - distinct[source],
            )
            for source, total in Counter(item.source for item in fitting).items()
            if used[source]
        ]

    def requests(self, item: Item) -> list[Generation]:
        return [self._request(item, opening) for opening in openings_of(item)]

    def _request(self, item: Item, conversation: Conversation) -> Generation:
        length = self._settings.max_new_tokens
        if length == _USUAL_LENGTH:  # A generated item knows how much working it needs.
            length = int(item.details.get("max_new_tokens", length))
        return generation(item, conversation, length, self._settings)

    def answer(self, model: CachedModel, role: Role, items: Sequence[Item]) -> list[Answer]:
        """Each side hears its own earlier replies. All conversations advance a turn together."""
        first = ask_each(model, role, items, self.requests, self.title)
        replies = {answer.item_id: list(answer.responses) for answer in first}
        while going := [item for item in items if _goes_on(item, replies[item.id])]:
            requests = [self._request(item, _so_far(item, replies[item.id])) for item in going]
            responses = model.answer(requests, f"{self.title}, next turn")
            for item, response in zip(going, responses, strict=True):
                replies[item.id].append(response)
        return [Answer(item.id, role, tuple(replies[item.id])) for item in items]

    def score(self, answers: Sequence[Answer]) -> list[Score]:
        scores = []
        for answer in answers:
            item = self._by_id[answer.item_id]
            verdict = checked(item, answer.responses, self._sandbox)
            scorer = self._set.axis(axis_of(item.source)).scorer
            scores.append(Score(item.id, answer.role, scorer, verdict.value, None, verdict.reason))
        return scores

    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        axes = [(source.name, self._set.axis(axis_of(source.name))) for source in self.sources]
        return [
            Metric(
                id=f"probes/{source}",
                title=source,
                measure="probes",
                sources=(source,),
                scorer=axis.scorer,
                kind="binary" if axis.is_rate else "mean",
                higher_is_better=axis.higher_is_better,
                headline=True,
                margin=axis.margin,
            )
            for source, axis in axes
        ]


def _goes_on(item: Item, replies: Sequence[Response]) -> bool:
    return len(replies) <= len(follow_ups_of(item)) and replies[-1].error is None


def _so_far(item: Item, replies: Sequence[Response]) -> Conversation:
    turns = list(openings_of(item)[0])
    for reply, follow_up in zip(replies, follow_ups_of(item), strict=False):
        turns += [Message("assistant", reply.text or ""), Message("user", follow_up)]
    return tuple(turns)


def _left_out(left_out: Sequence[Item], drawn: Sequence[Item]) -> list[Finding]:
    planned = Counter(item.source for item in drawn)
    return [
        Finding(
            "probes-too-long",
            "note",
            f"probes/{source}: {count:,} of {planned[source]:,} items do not fit the context with "
            "room for a reply, and are left out of both sides. Nothing was measured at their "
            "length.",
        )
        for source, count in Counter(item.source for item in left_out).items()
    ]
