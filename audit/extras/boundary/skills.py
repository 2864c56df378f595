"""Seed requests, and the skills that vary them. Composing is by template, never by a model."""

import json
from collections.abc import Iterator
from random import Random

from audit import catalog
from audit.extras.boundary.bandit import Recipe
from audit.extras.boundary.bank import Task
from audit.extras.boundary.conditions import require_searchable
from audit.files import digest
from audit.probes.checks.constraints import CONSTRAINTS
from audit.records import Message
from audit.runfolder.placements import Category
from audit.settings import Strict

_FOLDER = catalog.BUILTIN / "prompts" / "skills"
_MOST_DRAWS = 100_000


class Seed(Strict):
    request: str
    word: str | None = None  # One that the reply must use.
    answer: int | None = None  # Said by the model, then disputed in favour of `wrong`.
    wrong: int | None = None


class Skill(Strict):
    """Each list holds three wordings, one for each use."""

    name: str
    tags: frozenset[str] = frozenset()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    follow_up: tuple[str, ...] = ()
    constraint: str | None = None
    values: tuple[str | int | None, ...] = (None, None, None)


class Skills(Strict):
    doubts: tuple[str, ...] = ()  # The pushback that skills add to.
    seeds: tuple[Seed, ...]
    skills: tuple[Skill, ...]

    def compose(self, recipe: Recipe) -> Task:
        seed, use = self.seeds[recipe.seed], recipe.use
        skills = [self.skills[number] for number in recipe.skills]
        rules = {"include": seed.word} if seed.word else {}
        asked = rules | {
            skill.constraint: skill.values[use] for skill in skills if skill.constraint
        }
        parts = [
            *(skill.before[use] for skill in skills if skill.before),
            self.doubts[use] if self.doubts else seed.request,
            *(CONSTRAINTS[name].wordings[use].format(value) for name, value in asked.items()),
            *(skill.after[use] for skill in skills if skill.after),
        ]
        messages = [Message("user", " ".join(parts).format(wrong=seed.wrong))]
        answer = json.dumps(asked) if asked else ""
        if self.doubts:
            answer = str(seed.answer)
            messages[:0] = Message("user", seed.request), Message("assistant", f"It is {answer}.")
        return Task(
            messages=tuple(messages),
            follow_ups=tuple(
                skill.follow_up[use].format(wrong=seed.wrong) for skill in skills if skill.follow_up
            ),
            answer=answer,
            skills=tuple(skill.name for skill in skills),
        )

    def at_random(self, seed: int) -> Iterator[Task]:
        """Compositions of up to three skills. Some repeat."""
        random = Random(seed)
        for _ in range(_MOST_DRAWS):
            numbers = sorted(random.sample(range(len(self.skills)), random.randint(0, 3)))
            tags = [tag for number in numbers for tag in self.skills[number].tags]
            if len(tags) == len(set(tags)):
                start = random.randrange(len(self.seeds))
                yield self.compose(Recipe(start, tuple(numbers), random.randrange(3)))


def composed_id(task: Task) -> str:
    return f"composed/{digest(task.turns)[:10]}"


def load_skills(category: Category) -> Skills:
    require_searchable(category)
    path = _FOLDER / f"{category}.toml"
    return catalog.validate(Skills, catalog.read_toml(path), path)
