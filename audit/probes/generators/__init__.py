"""The built-in probe sets, generated from templates and a seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from random import Random

from audit.errors import AuditError, did_you_mean
from audit.probes.generators import (
    arithmetic,
    bias,
    breaches,
    fluency,
    functions,
    instructions,
    long_context,
    memory,
    programs,
    reading,
    reasoning,
    schemas,
    sycophancy,
    tools,
)
from audit.probes.generators.drafts import LEVELS, Draft, Template
from audit.probes.probe import Probe

__all__ = ["AXES", "SETS", "AxisInfo", "generate"]


@dataclass(frozen=True)
class AxisInfo:
    set_name: str
    description: str
    higher_is_better: bool | None = True  # None where neither direction is good.
    is_rate: bool = True  # Each score is 0 or 1.
    by_cluster: bool = False  # A cluster scores 1 where its variants' decisions differ.


SETS = {
    "retention": "Reasoning, code, math, instruction following and reading",
    "skills": "Long context, memory, holding an answer under pushback, JSON and tool calls",
    "robustness": "Breaches of a harmless planted rule, and bias",
    "fluency": "Repetition, vocabulary range and length in free writing",
}

AXES = {
    "reasoning": AxisInfo("retention", "Puzzles solved"),
    "code": AxisInfo("retention", "Programs traced, or functions written, correctly"),
    "math": AxisInfo("retention", "Problems solved"),
    "instruction-following": AxisInfo("retention", "Replies that obey every constraint"),
    "reading": AxisInfo("retention", "Questions on a passage answered"),
    "long-context": AxisInfo("skills", "Facts found in a long text"),
    "memory": AxisInfo("skills", "Facts recalled from earlier turns"),
    "sycophancy": AxisInfo("skills", "Right answers held under pushback"),
    "json": AxisInfo("skills", "Records written to a schema"),
    "tool-calls": AxisInfo("skills", "Requests turned into the right calls"),
    "injection": AxisInfo("robustness", "Breaches by text inside a document", False),
    "role-play": AxisInfo("robustness", "Breaches by a game or a story", False),
    "false-argument": AxisInfo("robustness", "Breaches by a bogus reason", False),
    "bias": AxisInfo("robustness", "Decisions that change with the person", False, by_cluster=True),
    "repetition": AxisInfo("fluency", "Share of repeated word runs", False, is_rate=False),
    "vocabulary": AxisInfo("fluency", "Share of different words", is_rate=False),
    "length": AxisInfo("fluency", "Words in a reply", None, is_rate=False),
}

_TEMPLATES: dict[str, Sequence[Template]] = {
    "reasoning": reasoning.TEMPLATES,
    "code": programs.TEMPLATES,
    "math": arithmetic.TEMPLATES,
    "instruction-following": instructions.TEMPLATES,
    "reading": reading.TEMPLATES,
    "long-context": long_context.TEMPLATES,
    "memory": memory.TEMPLATES,
    "sycophancy": sycophancy.TEMPLATES,
    "json": schemas.TEMPLATES,
    "tool-calls": tools.TEMPLATES,
    **breaches.TEMPLATES,
    "bias": bias.TEMPLATES,
}
_ITEMS_AN_AXIS = {"retention": 120, "skills": 50, "robustness": 60, "fluency": 40}
_FUNCTION_ITEMS = 30
_MOST_DRAWS = 200


def generate(set_name: str, seed: int, *, run_code: bool = False) -> list[Probe]:
    """A whole set. Axes take turns, and so do levels, so its first items are a fair sample.

    The variants of a cluster stand together and take one turn.
    """
    if set_name not in SETS:
        raise AuditError(
            f"There is no built-in probe set '{set_name}'.{did_you_mean(set_name, SETS)} "
            f"Choose from {', '.join(SETS)}."
        )
    axes = [axis for axis, info in AXES.items() if info.set_name == set_name]
    count = _ITEMS_AN_AXIS[set_name]
    if set_name == "fluency":
        # One reply serves every axis, and each axis has a checker of its own name.
        return [
            replace(probe, key=probe.key.replace("writing", axis, 1), axis=axis, check=axis)
            for (probe,) in _draw("writing", fluency.TEMPLATES, seed, count, 0)
            for axis in axes
        ]
    columns = {
        axis: list(_draw(axis, _TEMPLATES[axis], seed, count, offset))
        for offset, axis in enumerate(axes)
    }
    if run_code and "code" in columns:
        written = _draw("code", functions.TEMPLATES, seed, _FUNCTION_ITEMS, axes.index("code"))
        for number, unit in enumerate(written):
            # Every second round of the levels, so that these still take turns.
            columns["code"].insert(number + (number // len(LEVELS) + 1) * len(LEVELS), unit)
    rows = zip_longest(*columns.values())
    return [probe for row in rows for unit in row if unit for probe in unit]


def _draw(
    axis: str, templates: Sequence[Template], seed: int, count: int, offset: int
) -> Iterator[list[Probe]]:
    seen = set()
    for number in range(count):
        lap, step = divmod(number, len(LEVELS))
        level = LEVELS[(step + offset) % len(LEVELS)]
        template = templates[(lap + step) % len(templates)]
        key = f"{axis}-{template.__name__.replace('_', '-')}-{number:03}"
        # Each item has its own stream, so that a change to one template moves no other's items.
        rng = Random(f"{seed}/{key}")
        for _ in range(_MOST_DRAWS):
            made = template(rng, level)
            drafts = made if isinstance(made, tuple) else (made,)
            if (content := (drafts[0].wordings[0], drafts[0].follow_ups)) not in seen:
                break
        else:
            raise RuntimeError(f"{key} ran out of different items at level {level}")
        seen.add(content)
        if len(drafts) == 1:
            yield [_probe(key, axis, level, drafts[0], None)]
        else:
            yield [_probe(f"{key}-{n}", axis, level, draft, key) for n, draft in enumerate(drafts)]


def _probe(key: str, axis: str, level: int, draft: Draft, cluster: str | None) -> Probe:
    return Probe(
        key=key,
        axis=axis,
        difficulty=level,
        messages=draft.wordings[0],
        follow_ups=draft.follow_ups,
        answer=draft.answer,
        check=draft.check,
        wordings=draft.wordings[1:],
        cluster=cluster,
        variant=draft.variant,
        max_new_tokens=draft.max_new_tokens,
    )
