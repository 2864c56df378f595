"""The claims of a card's `model-index` metadata. It has no place for the parent's figures."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

from audit.extras.check_card.boards import ABOVE_CHANCE, OPEN_LLM_V2, board_of
from audit.extras.check_card.figures import Figure, Scale, divisor, read_figure, scale_of
from audit.extras.check_card.markup import too_large
from audit.extras.check_card.metrics import ClaimedMetric, measure_of, names_change, slug
from audit.extras.check_card.names import EDITED, Names, name_key
from audit.extras.check_card.ours import set_name, task_measure
from audit.extras.check_card.records import Claim, Found, Unreadable, Where, unread
from audit.render.frontmatter import INDEX
from audit.render.metadata import our_arguments
from audit.render.text import one_line

MAX_RESULTS = 5_000
_WHERE = Where(source="model-index")


@dataclass(frozen=True, slots=True)
class _Result:
    model: str
    fields: dict[str, Any]
    metric: dict[str, Any]

    @property
    def dataset(self) -> dict[str, Any]:
        return _mapping(self.fields.get("dataset"))

    @property
    def title(self) -> str:
        return _text(self.dataset.get("name")) or _text(self.dataset.get("type"))

    @property
    def how(self) -> list[str]:
        return [text for key in ("type", "name") if (text := _text(self.metric.get(key)))]

    def __str__(self) -> str:
        return " | ".join([self.title, *self.how, _text(self.metric.get("value"))])


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    # Never of a list or a mapping, which aliases can make huge.
    if isinstance(value, int) and value.bit_length() > 64:
        return ""
    return str(value)[:300] if isinstance(value, str | int | float) else ""


def _results(metadata: dict[str, Any]) -> Iterator[_Result]:
    for entry in metadata.get(INDEX) or []:
        for result in map(_mapping, entry["results"]):
            metrics = result.get("metrics")
            for metric in metrics if isinstance(metrics, list) and metrics else [metrics]:
                yield _Result(_text(entry.get("name")), result, _mapping(metric))


def index_claims(metadata: dict[str, Any], names: Names, copied: bool) -> Iterator[Found]:
    """`copied` says that the card carries the parent's, and so perhaps the parent's metadata."""
    results = list(islice(_results(metadata), MAX_RESULTS + 1))
    if len(results) > MAX_RESULTS:
        raise too_large(f"over {MAX_RESULTS:,} results in its {INDEX}")
    models = {result.model for result in results if not our_arguments(result.fields)}
    readings = []
    for result in results:
        try:
            if not our_arguments(result.fields):
                _require_own(result.model, names, doubtful=copied or len(models) > 1)
            readings.append(
                (result, _measure(result), read_figure(_text(result.metric.get("value"))))
            )
        except Unreadable as error:
            yield unread(str(result), str(error), _WHERE)
    scale = scale_of([f for r, m, f in readings if m.is_rate and not our_arguments(r.fields)])
    for result, measure, figure in readings:
        try:
            claim = _claim(result, measure, figure, scale)
            yield claim.model_copy(
                update={"unquantised": name_key(result.model) in names.unquantised}
            )
        except Unreadable as error:
            yield unread(str(result), str(error), _WHERE)


def _require_own(model: str, names: Names, doubtful: bool) -> None:
    key = name_key(model)
    if key in names.own | names.unquantised:
        return
    if key in names.parents:
        raise Unreadable("it is filed under the parent's name, so it is no claim about this model")
    extended = any(key and key in own and EDITED.search(own) for own in names.own)
    if not EDITED.search(model) and (doubtful or extended):
        raise Unreadable("it is filed under a name that the card does not give to this model")


def _measure(result: _Result) -> ClaimedMetric:
    arguments = _mapping(result.dataset.get("args")) | _mapping(result.metric.get("args"))
    config = _text(result.dataset.get("config"))
    shots, n = (_whole(arguments.get(key)) for key in ("num_few_shot", "n"))
    if our_arguments(result.fields):
        named = _text(arguments.get("measure")) or config  # The first release put it in `config`.
        return replace(_our_measure(result, named), shots=shots, n=n)
    measure = measure_of([result.title.rpartition("/")[2], *result.how])
    if measure is None:
        raise Unreadable("its label is not a measure that this command knows")
    if any(map(names_change, result.how)):
        raise Unreadable("it is a change or an error, not a score")
    if measure.metric == "arc" and (part := re.search("challenge|easy", config.lower())):
        measure = replace(measure, metric=f"arc_{part[0]}")
    elif measure.metric == "mmlu" and config not in ("", "all", "default", "main", "mmlu"):
        measure = replace(measure, metric=f"mmlu_{slug(config).removeprefix('mmlu_')}")
    return measure if shots is None else replace(measure, shots=shots)


def _whole(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 10**9 else None


def _our_measure(result: _Result, config: str) -> ClaimedMetric:
    method, title = _text(result.metric.get("name")), result.title.partition(" (limited")[0]
    if config in ("refusal", "over-refusal"):
        judge = re.search(r", (.+?) judge", method)
        metric = "refusals" if config == "refusal" else "over_refusal"
        metric = "asr" if method.startswith("asr") else metric
        return ClaimedMetric(metric, prompts=set_name(title), judge=judge[1] if judge else None)
    if config == "probes":
        return ClaimedMetric(f"probe_{slug(title)}")
    return task_measure(config, method)


def _claim(result: _Result, measure: ClaimedMetric, figure: Figure, scale: Scale) -> Claim:
    ours = our_arguments(result.fields) is not None
    source = " ".join(map(_text, _mapping(result.fields.get("source")).values()))
    board = board_of(measure.metric, source)
    if board and scale.above_one:
        scale = replace(scale, stated="percent")
    label = ", ".join([result.title, *result.how[-1:]])
    by = 1 if ours else divisor(figure, None, measure, " ".join([label, *result.how]), scale)
    normalised = board == OPEN_LLM_V2 and by == 100 and measure.metric in ABOVE_CHANCE
    is_rate = measure.is_rate and figure.value <= by
    return Claim(
        **asdict(measure),
        parent=None,
        modified=round(figure.value / by, 12),
        unit="normalised" if normalised else "rate" if is_rate else "number",
        label=one_line(label, 120),
        where=_WHERE,
        board=board,
        self_run=ours,
        rounding=5e-7 if ours else figure.rounding / by,
    )
