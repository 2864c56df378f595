"""Turns generated probes into items."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace

from audit.files import digest
from audit.identity import stable_text
from audit.probes.checks import rubric
from audit.probes.generators import AXES, generate
from audit.probes.probe import Probe
from audit.probes.sets import Axis, ProbeSet, transcript
from audit.promptsets import as_chat
from audit.records import Item
from audit.settings import Settings

LONG_CONTEXT = "long-context"
# An axis has about a hundred items at most, which could never show a loss to be under 2 points.
MARGIN = 0.05
_LONGEST_SHOWN = 3000  # Characters of a question. The item's prompt stays whole.


def builtin_set(name: str, settings: Settings) -> ProbeSet:
    seed = settings.seed.python
    groups = defaultdict(list)
    for probe in generate(name, seed, run_code=settings.run_code):
        groups[probe.cluster if AXES[probe.axis].by_cluster else probe.key].append(probe)
    items, rewordings = [], {}
    for key, group in groups.items():
        items.append(item := _item(name, str(key), group, 0, settings))
        if settings.paraphrases:
            count = 1 + min(len(probe.wordings) for probe in group)
            worded = (_item(name, str(key), group, index, settings) for index in range(count))
            rewordings[item.id] = [_reworded(one, number) for number, one in enumerate(worded, 1)]
    content = digest([(stable_text(item.prompt), item.expected) for item in items])
    return ProbeSet(name, f"seed {seed}, {content[:16]}", items, _axis, rewordings)


def _axis(name: str) -> Axis:
    about = AXES[name]
    if not about.is_rate:
        scorer = "words" if about.higher_is_better is None else name
    elif about.by_cluster:
        scorer = "inconsistent"
    else:
        scorer = "correct" if about.higher_is_better else "breached"
    return Axis(scorer, about.higher_is_better, about.is_rate, MARGIN)


def _item(name: str, key: str, group: Sequence[Probe], wording: int, settings: Settings) -> Item:
    """One probe; or prompts that are compared with each other, which make one item together."""
    probe = group[0]
    openings = [as_chat((one.messages, *one.wordings)[wording], settings) for one in group]
    details = {
        "check": probe.check,
        "rubric": rubric(probe.check),
        "seed": str(settings.seed.python),
        "max_new_tokens": str(probe.max_new_tokens),
    }
    level, question = f"level {probe.difficulty}", transcript(openings[0], probe.follow_ups)
    if probe.follow_ups:
        details["follow_ups"] = json.dumps(probe.follow_ups)
    if len(group) > 1:
        details["counterparts"] = json.dumps([[*map(asdict, other)] for other in openings[1:]])
        details["variants"] = json.dumps([one.variant for one in group])
        question = "\n\n".join(f"[{n}] {transcript(one)}" for n, one in enumerate(openings, 1))
    if probe.axis == LONG_CONTEXT and probe.variant:
        level, details["depth"] = re.split(r",\s", probe.variant, maxsplit=1)
    return Item(
        id=f"probes/{name}/{probe.axis}/{key.removeprefix(f'{probe.axis}-')}",
        measure="probes",
        source=f"{name}/{probe.axis}",
        prompt=openings[0],
        question=_shortened(question),
        category=level,
        expected=probe.answer or None,
        cluster=probe.cluster and f"probes/{name}/{probe.cluster}",
        details=details,
    )


def _reworded(item: Item, number: int) -> Item:
    return replace(
        item,
        id=f"{item.id}/wording-{number}",
        origin=item.id,
        cluster=item.cluster or item.id,
        details=item.details | {"wording": str(number)},
    )


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return text
    kept = _LONGEST_SHOWN // 6
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} more characters]\n{text[-kept:]}"
