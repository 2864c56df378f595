"""Sorts runs by parent, and a parent's runs by the conditions that they were made under."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.extras.board.differences import cohort_differences, cohort_label, parent_difference
from audit.extras.board.entries import Entry
from audit.extras.board.standings import Standing, standings
from audit.records import Subject
from audit.render.text import one_line

_BASES = {
    "server": "A server has no weights to fingerprint. These runs share its address and model "
    "name, which does not show that it served the same weights each time.",
    "lm-eval-log": "lm-eval's logs hold no weights to fingerprint, so runs are grouped only where "
    "the parent's logged answers are the same.",
}


@dataclass(frozen=True)
class Member:
    entry: Entry
    name: str  # No other run of this parent has it.
    cohort: int  # Shared by runs under equal conditions. The largest cohort is 1.
    differs: dict[str, tuple[str | None, str | None]]  # Its own condition, then cohort 1's.
    standings: dict[str, Standing]
    differences: tuple[str, ...]  # In words, its state of each condition that cohorts differ in.
    conditions: str  # Enough of those to tell its cohort from the first, which has none.


@dataclass(frozen=True)
class Group:
    parent: Subject
    title: str
    caveat: str | None
    members: tuple[Member, ...]
    has_namesake: bool  # Another parent on the board has its name.

    @property
    def cohorts(self) -> list[list[Member]]:
        return [list(members) for _, members in groupby(self.members, lambda m: m.cohort)]

    def name_of(self, entry: Entry) -> str:
        return next(member.name for member in self.members if member.entry is entry)


def group_by_parent(entries: Sequence[Entry]) -> list[Group]:
    by_parent: dict[str, list[Entry]] = {}
    for entry in entries:
        by_parent.setdefault(entry.run.parent.fingerprint, []).append(entry)
    parents = [
        max((entry.run.parent for entry in own), key=lambda parent: bool(parent.hub_id))
        for own in by_parent.values()
    ]
    names = Counter(parent.name for parent in parents)
    members = [_members(own) for own in by_parent.values()]
    return [
        Group(parent, title, _BASES.get(parent.kind), own, names[parent.name] > 1)
        for parent, title, own in zip(parents, _titles(parents, members), members, strict=True)
    ]


def _titles(parents: Sequence[Subject], members: Sequence[Sequence[Member]]) -> list[str]:
    titles = []
    for parent, own in zip(parents, members, strict=True):
        namesakes = [one for one in parents if one.name == parent.name and one is not parent]
        words = parent_difference(parent, namesakes) or f"the parent of {own[0].name}"
        titles.append(f"{parent.name} ({words})" if namesakes else parent.name)
    return _told_apart(titles, range(1, len(titles) + 1))


def _members(entries: Sequence[Entry]) -> tuple[Member, ...]:
    names = dict(zip(entries, _distinct_names(entries), strict=True))
    alike: dict[frozenset[tuple[str, str]], list[Entry]] = {}
    for entry in entries:
        alike.setdefault(frozenset(entry.conditions.items()), []).append(entry)
    cohorts = sorted(alike.values(), key=len, reverse=True)
    usual, members = cohorts[0][0].conditions, []
    differences = cohort_differences([cohort[0] for cohort in cohorts])
    for number, (cohort, words) in enumerate(zip(cohorts, differences, strict=True), 1):
        label = cohort_label(words, differences)
        own = cohort[0].conditions
        differs = {
            name: (own.get(name), usual.get(name))
            for name in usual | own
            if own.get(name) != usual.get(name)
        }
        result_ids = dict.fromkeys(result_id for entry in cohort for result_id in entry.measured)
        ranked = {result_id: standings(cohort, result_id) for result_id in result_ids}
        for entry in cohort:
            places = {key: found[entry] for key, found in ranked.items() if entry in found}
            members.append(Member(entry, names[entry], number, differs, places, words, label))
    return tuple(members)


def _distinct_names(entries: Sequence[Entry]) -> list[str]:
    names = [one_line(entry.run.name or entry.run.modified.name, 200) for entry in entries]
    folders = [entry.path.resolve().name for entry in entries]
    return _told_apart(_told_apart(names, folders), range(1, len(entries) + 1))


def _told_apart(names: Sequence[str], extras: Sequence[object]) -> list[str]:
    counts = Counter(names)
    return [
        f"{name} ({extra})" if counts[name] > 1 else name
        for name, extra in zip(names, extras, strict=True)
    ]
