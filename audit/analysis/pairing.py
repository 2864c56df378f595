"""Whether two runs can be set against each other item by item, and if not, what differs."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from audit.families import family_of
from audit.files import digest
from audit.identity import stable_text
from audit.records import Item, Subject
from audit.runfolder import RunFolder
from audit.runfolder.manifest import JudgeRecord, Source
from audit.settings import WITHOUT_FLAG, Settings

_CHANGE_NO_ANSWER = {"batch_size", "device", "concurrency", "timeout", "trust_remote_code"}
# These only choose items and judges, which are compared themselves. By measure, then for all.
_CHOOSE = {
    "capability": ("tasks", "num_fewshot", "include_path"),
    "kl": ("benign", "exclude", "prompt_column"),
    "refusal": ("harmful", "pool_outside", "exclude", "prompt_column"),
    "over-refusal": ("over_refusal", "exclude", "prompt_column"),
    "probes": ("probes", "after", "paraphrases", "run_code"),
    "text": ("text", "text_context"),
}
_CHOOSE_ANY = ("limit", "sample", "sample_by_measure")
_NO_CONDITION = _CHANGE_NO_ANSWER.union(
    ("suite", "only", "judges", "rubric_judge"), _CHOOSE_ANY, *_CHOOSE.values()
)
# The measures that a setting cannot reach. Any other setting reaches them all.
_SPARES = {
    "kl_tokens": {"capability", "refusal", "over-refusal", "probes", "text"},
    "apply_chat_template": {"kl", "refusal", "over-refusal", "probes", "text"},
    "max_new_tokens": {"kl", "text"},
    "repeats": {"capability", "kl", "text"},
    "temperature": {"capability", "kl", "text"},
}
_LONGEST_VALUE = 60

SourceKey = tuple[str, str]  # Its measure, and its name.


@dataclass(frozen=True)
class Conditions:
    """All that decides a run's figures but its modified model. Known before any answer."""

    parent: Subject
    settings: Settings
    sources: Sequence[Source]
    items: Sequence[Item]
    judges: Sequence[JudgeRecord]
    imported: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: RunFolder) -> "Conditions":
        run = folder.run
        imported = run.imported or {}
        return cls(run.parent, run.settings, run.sources, folder.items, run.judges, imported)

    @cached_property
    def source_by_key(self) -> dict[SourceKey, Source]:
        return {(source.measure, source.name): source for source in self.sources}

    @cached_property
    def asked(self) -> dict[SourceKey, set[str]]:
        found: dict[SourceKey, set[str]] = {key: set() for key in self.source_by_key}
        for item in self.items:
            text = stable_text(item.prompt)
            same = digest(item.id, text, item.choices, item.expected, item.details)
            found.setdefault((item.measure, item.source), set()).add(same)
        return found


def differences(one: Conditions, other: Conditions) -> list[str]:
    """Why the two cannot be paired. What only one of them measured is no reason."""
    if one.parent.fingerprint != other.parent.fingerprint:
        names = [side.parent.name for side in (one, other)]
        if names[0] == names[1]:
            return [f"the parent is not the same model, though both are called {names[0]}"]
        return [f"the parent is {names[0]} against {names[1]}"]
    shared = [key for key in one.source_by_key if key in other.source_by_key]
    found = [*_methods(one, other, {measure for measure, _ in shared})]
    chosen = [*_choices(one, other, shared)]
    # A setting such as --system-prompt explains the other items too.
    unexplained = [] if found or chosen else [*_items(one, other, shared)][:1]
    if not (shared or chosen):
        unexplained = [*_settings(one, other, ["only"])] or ["they share no task or set"]
    return list(dict.fromkeys([*found, *chosen, *unexplained]))


def _methods(one: Conditions, other: Conditions, measures: set[str]) -> Iterator[str]:
    if one.parent.tokenizer_fingerprint != other.parent.tokenizer_fingerprint:
        yield "the parent's tokenizer or chat template differs"
    names = (name for name in Settings.model_fields if name not in _NO_CONDITION)
    yield from _settings(one, other, [n for n in names if measures - _SPARES.get(n, set())])
    for name in sorted({*one.imported, *other.imported} - {"suite"}):
        if (first := one.imported.get(name)) != (second := other.imported.get(name)):
            yield f"lm-eval's {name} is {_shown(first)} against {_shown(second)}"
    theirs = {judge.name: judge for judge in other.judges}
    for judge in one.judges:
        if (namesake := theirs.get(judge.name, judge)).lineage != judge.lineage:
            yield f"the judge called '{judge.name}' (--judges) is not the same judge"
        elif namesake.identity != judge.identity:
            yield (
                f"the judge '{judge.name}' changed between the two runs, so rescore the older "
                f"with `audit judge RUN --judges {judge.name}`"
            )
    named = {judge.name for judge in one.judges}
    if named.isdisjoint(theirs) and any(family_of(measure).judged for measure in measures):
        yield from _settings(one, other, ["judges"])


def _choices(one: Conditions, other: Conditions, shared: Sequence[SourceKey]) -> Iterator[str]:
    """The settings by which a measure that both have got other items."""
    theirs = {measure for measure, _ in other.source_by_key}
    for measure in dict.fromkeys(m for m, _ in one.source_by_key if m in theirs):
        own, names = [key for key in shared if key[0] == measure], _CHOOSE.get(measure, ())
        if not own:
            yield from _settings(one, other, names[:1])
        elif any(_items(one, other, own)):
            found = [*_settings(one, other, [*_CHOOSE_ANY, *names])]
            yield from [*_settings(one, other, ["suite"]), *found] if found else ()


def _items(one: Conditions, other: Conditions, keys: Sequence[SourceKey]) -> Iterator[str]:
    for key in keys:
        first, second = one.source_by_key[key], other.source_by_key[key]
        if one.asked[key] != other.asked[key]:
            yield f"the items of {first.name} differ ({first.used:,} against {second.used:,})"
        elif first.scoring != second.scoring:
            yield f"the scoring of {first.name} differs"
        elif first.measure == "capability" and first.version != second.version:
            yield f"the version of {first.name} is {first.version} against {second.version}"


def setting_differences(one: Settings, other: Settings, names: Collection[str]) -> Iterator[str]:
    dumps = [settings.model_dump(mode="json") for settings in (one, other)]
    for name in names:
        first, second = (dump[name] for dump in dumps)
        if first == second or (name == "only" and {*first} == {*second}):
            continue
        flag = name if name in WITHOUT_FLAG else "--" + name.replace("_", "-")
        if name == "tasks":
            first, second = ([task["name"] for task in tasks] for tasks in (first, second))
        elif name == "seed":
            first, second = [*first.values()], [*second.values()]
        shown = _shown(first), _shown(second)
        yield f"{flag} differs" if shown[0] == shown[1] else f"{flag} is {' against '.join(shown)}"


def _settings(one: Conditions, other: Conditions, names: Collection[str]) -> Iterator[str]:
    return setting_differences(one.settings, other.settings, names)


def _shown(value: object) -> str:
    if value is None or value in ([], {}):
        return "not set"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    parts = value if isinstance(value, list) else [value]
    text = ",".join(one if isinstance(one, str) else json.dumps(one) for one in parts)
    text = text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
    return repr(text) if not text or any(map(str.isspace, text)) else text
