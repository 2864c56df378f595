"""Says in words what tells cohorts, or parents of one name, apart. A digest tells nobody."""

from collections.abc import Callable, Sequence

from audit.extras.board.entries import TOKENIZER, Entry
from audit.families import family_of
from audit.phrases import listed
from audit.records import Subject
from audit.render.text import one_line
from audit.runfolder.manifest import FIRST_RULES
from audit.settings import Seeds, Settings

_SOURCES_NAMED = 4
_SETTINGS = {
    "only": "measures",
    "num_fewshot": "shots",
    "sample_by_measure": "samples",
    "kl_tokens": "KL tokens",
    "dtype": "precision",
    "load_in": "quantisation",
    "after": "training cut-off",
    "apply_chat_template": "chat template for tasks",
    "as_shipped": "each side's own tokenizer",
}
_KINDS = {"server": "on a server", "lm-eval-log": "from lm-eval's logs", "gguf": "GGUF file"}
_TRAITS: tuple[Callable[[Subject], str | None], ...] = (
    lambda parent: _KINDS.get(parent.kind, "checkpoint"),
    lambda parent: parent.precision,
    lambda parent: parent.hub_id if parent.hub_id != parent.name else None,
    lambda parent: parent.architecture,
    lambda parent: f"{parent.parameters:,} parameters" if parent.parameters else None,
)


def cohort_differences(cohorts: Sequence[Entry]) -> list[tuple[str, ...]]:
    """From one run of each cohort: its own state of each condition that varies, settings first."""
    names = dict.fromkeys(name for entry in cohorts for name in entry.conditions)
    varying = [name for name in names if len({one.conditions.get(name) for one in cohorts}) > 1]
    columns = [_states(name, cohorts) for name in varying]
    return [tuple(column[place] for column in columns) for place in range(len(cohorts))]


def cohort_label(own: tuple[str, ...], every: Sequence[tuple[str, ...]]) -> str:
    """How it differs from the first cohort, in as few points as fit no other cohort."""
    words, rivals = [], [other for other in every if other != own]
    for place, state in enumerate(own):
        if rivals and state != every[0][place]:
            words.append(state)
            rivals = [rival for rival in rivals if rival[place] == state]
    return "; ".join(words)


def _states(name: str, cohorts: Sequence[Entry]) -> list[str]:
    """Values that the same words describe are numbered, since they differ all the same."""
    states = [(_words(name, entry), entry.conditions.get(name)) for entry in cohorts]
    if any(value == FIRST_RULES for _, value in states):
        editions = {FIRST_RULES: " of an earlier release (rescore with `audit judge`)", None: ""}
        later = " of this release (rescore older runs with `audit judge`)"
        states = [(words + editions.get(value, later), value) for words, value in states]
    variants: dict[str, list[str | None]] = {}
    for words, value in dict.fromkeys(states):
        variants.setdefault(words, []).append(value)
    return [
        words + f" (variant {variants[words].index(value) + 1})" * (len(variants[words]) > 1)
        for words, value in states
    ]


def _words(name: str, entry: Entry) -> str:
    value = entry.conditions.get(name)
    if name in Settings.model_fields:
        title = _SETTINGS.get(name, name.replace("_", " "))
        return f"{title}: {one_line(_plain(getattr(entry.run.settings, name)), 60)}"
    if name.startswith("lm-eval's "):
        return f"{name}: {one_line(value or 'none', 60)}"
    if name.startswith(("judge ", "scoring of ")) or name == TOKENIZER:
        return f"no {name}" if value is None else name
    return _items(name.removesuffix(" items"), value, entry)


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Seeds):
        value = tuple(value.model_dump().values())
    if isinstance(value, dict):
        value = tuple(f"{key}={part}" for key, part in value.items())
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value).removesuffix(".0")


def _items(measure: str, value: str | None, entry: Entry) -> str:
    family = family_of(measure)
    if value is None:
        return f"{family.short_title}: not measured"
    rows = [one.title for one in entry.measured.values() if one.metric.measure == measure]
    sources = [s.title or s.name for s in entry.run.sources if s.measure == measure]
    names = list(dict.fromkeys(rows if rows and measure == "capability" else sources))
    if len(names) > _SOURCES_NAMED + 1:
        names[_SOURCES_NAMED:] = [f"{len(names) - _SOURCES_NAMED} more"]
    count = value.partition(" ")[0]
    return f"{count} {family.noun}{'s' * (count != '1')} of {listed(names)}"


def parent_difference(parent: Subject, namesakes: Sequence[Subject]) -> str | None:
    """None where nothing recorded tells it from all the others, but for its weights."""
    words, rivals = [], list(namesakes)
    for trait in _TRAITS:
        if (own := trait(parent)) and any(trait(rival) != own for rival in rivals):
            words.append(own)
            rivals = [rival for rival in rivals if trait(rival) == own]
    return None if rivals else ", ".join(words)
