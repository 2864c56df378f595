"""The groups of two sets of logs, and the tasks and groups that get a headline."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from statistics import fmean

from audit.extras.compare.logs import LoggedTask, ResultsFile
from audit.measures.capability.outline import GroupOutline, finite
from audit.settings import DEFAULT_MARGIN, TaskChoice


def shared_groups(
    runs: Sequence[ResultsFile], tasks: Collection[str]
) -> tuple[dict[str, GroupOutline], list[str]]:
    """The groups whose figures can be formed on both sides, and the names of the others."""
    names = [name for run in runs for name, children in run.group_subtasks.items() if children]
    groups, left_out = {}, []
    for name in dict.fromkeys(names):
        own = [run for run in runs if run.group_subtasks.get(name)]
        leaves = own[0].leaves(name)
        scorers = {scorer: _by_size(own, name, scorer) for scorer in own[0].figures(name)}
        if (
            all(set(run.leaves(name)) == set(leaves) for run in own)
            and all(leaf in tasks for leaf in leaves)
            and None not in scorers.values()
        ):
            weighting = {scorer: bool(by_size) for scorer, by_size in scorers.items()}
            groups[name] = GroupOutline(
                tuple(own[0].group_subtasks[name]), tuple(leaves), weighting
            )
        elif scorers and any(leaf in tasks for leaf in leaves):
            left_out.append(name)
    return groups, left_out


def _by_size(runs: Sequence[ResultsFile], group: str, scorer: str) -> bool | None:
    """The logs do not say how a group weights its tasks, but its figure shows it.

    Where both ways give that figure, as with equal sizes, lm-eval's default stands.
    """
    for by_size in (True, False):
        if all(_gives_figure(run, group, scorer, by_size) for run in runs):
            return by_size
    return None


def _gives_figure(run: ResultsFile, group: str, scorer: str, by_size: bool) -> bool:
    figure = finite(run.figures(group).get(scorer))
    parts = [
        (value, run.counts[leaf].effective if by_size else 1)
        for leaf in run.leaves(group)
        if leaf in run.counts and (value := finite(run.figures(leaf).get(scorer))) is not None
    ]
    if figure is None or not any(size for _, size in parts):
        return figure is None
    values, sizes = zip(*parts, strict=True)
    return math.isclose(fmean(values, sizes), figure, rel_tol=1e-9, abs_tol=1e-12)


def headline_choices(
    tasks: Mapping[str, LoggedTask],
    groups: Mapping[str, GroupOutline],
    suite: Sequence[TaskChoice],
) -> list[TaskChoice]:
    """What was asked of lm-eval, with the suite's metric and margin where the suite names it."""

    def named(name: str) -> TaskChoice | None:
        tags = tasks[name].config.get("tag") or [] if name in tasks else []
        tags = tags if isinstance(tags, list) else [tags]
        exact = [each for each in suite if each.name == name]
        loose = [each for each in suite if each.name in tags or fnmatchcase(name, each.name)]
        found = next(iter(exact + loose), None)
        return found and found.model_copy(update={"name": name})

    def choices(name: str) -> Iterator[TaskChoice]:
        children = groups[name].children if name in groups else ()
        if choice := named(name):
            yield choice
        elif any(map(named, children)):  # As for lm-eval's `leaderboard`, a group of benchmarks.
            for child in children:
                yield from choices(child)
        elif name in tasks or name in groups:
            yield TaskChoice(name=name, margin=DEFAULT_MARGIN)

    members = {child for group in groups.values() for child in group.children}
    members |= {leaf for group in groups.values() if group.scorers for leaf in group.leaves}
    roots = [name for name in (*groups, *tasks) if name not in members]
    found = {choice.name: choice for root in roots for choice in choices(root)}
    order = {choice.name: index for index, choice in enumerate(suite)}
    return sorted(found.values(), key=lambda choice: order.get(choice.name, len(order)))
