"""KL by the prompts' category and language."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from audit.analysis.divergence import KL_IDS, kl_values
from audit.analysis.estimates import FEWEST_FOR_INTERVAL
from audit.analysis.pairs import ScoreTable, cluster_numbers
from audit.analysis.results import DriftGroup, DriftGroups, Grouping
from audit.analysis.sample import Sample
from audit.analysis.text_damage import script_of
from audit.records import Item

_LETTERS_READ = 2000


def group_names(items: Sequence[Item]) -> dict[Grouping, dict[str, str]]:
    """Each item's group, by item id, for each way that tells these items apart."""
    named: dict[Grouping, list[str]] = {
        "category": [item.category or item.topic or "no category" for item in items]
    }
    if any(item.language for item in items):
        named["language"] = [item.language or "no language" for item in items]
    else:
        # A short prompt's language could only be guessed, but its script is a fact.
        named["script"] = [_main_script(item.question) for item in items]
    return {
        by: {item.id: name for item, name in zip(items, names, strict=True)}
        for by, names in named.items()
        if len({*names}) > 1
    }


def drift_groups(table: ScoreTable) -> Iterator[DriftGroups]:
    items = table.reached("kl")
    for by, names in group_names(items).items():
        for result_id in KL_IDS:
            values, members = kl_values(table, result_id), defaultdict(list)
            for item in items:
                if item.id in values:
                    members[names[item.id]].append(item)
            groups = [_group(name, own, values) for name, own in members.items()]
            if len(groups) > 1:
                groups.sort(key=lambda group: (-group.value, group.name))
                yield DriftGroups(id=result_id, by=by, groups=tuple(groups))


def _group(name: str, items: Sequence[Item], values: dict[str, float]) -> DriftGroup:
    own = np.array([values[item.id] for item in items])
    sample = Sample.of(own, np.ones(len(own)), cluster_numbers(items))
    enough = len(sample.values) >= FEWEST_FOR_INTERVAL
    low, high = sample.skewed_interval() if enough else (None, None)
    return DriftGroup(name=name, n=len(own), value=sample.mean, low=low, high=high)


def _main_script(text: str) -> str:
    scripts = Counter(map(script_of, filter(str.isalpha, text[:_LETTERS_READ])))
    name = max(scripts, key=scripts.__getitem__, default="")
    return name if name == "CJK" else name.capitalize() or "no letters"
