"""Skill-Guided Boundary Search (arXiv 2605.06213): which seed and skills to try next.

It knows seeds and skills by number, and nothing of prompts or models.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from audit.analysis.placement import Tally

BOUNDARY_RATES = (0.4, 0.6)
PATIENCE = 200
_PROMISING_RATES = (0.3, 0.7)
_FIRST_STAGE = 15 / 40
_PRIOR = (0.3, 0.7)
_MAX_ROUNDS, _MAX_USES, _ATTEMPTS = 10_000, 3, 5
_TOP_K, _TOP_P = 3, 0.9


class Recipe(NamedTuple):
    seed: int
    skills: tuple[int, ...]
    use: int  # From 0. Each use of the same seed and skills is worded anew.


@dataclass
class Haul:
    found: dict[Recipe, Tally] = field(default_factory=dict)
    tried: int = 0
    queries: int = 0
    ending: Literal["target", "queries", "patience", "rounds"] = "rounds"


class Chooser:
    def __init__(self, seeds: int, tags: Sequence[frozenset[str]], seed: int) -> None:
        """Two skills that share a tag cannot go together."""
        self._tags = tags
        self._random = np.random.default_rng(seed)
        self._seed_arms = np.tile(_PRIOR, (seeds, 1))
        self._skill_arms = np.tile(_PRIOR, (len(tags), 1))
        self._logits = np.array([3.0, 0, 0, 0])
        self._uses: Counter[tuple[int, tuple[int, ...]]] = Counter()

    def choose(self, is_new: Callable[[Recipe], bool]) -> Recipe | None:
        seed = int(self._random.beta(*self._seed_arms.T).argmax())
        for _ in range(_ATTEMPTS):
            count = self._draw_count()
            skills = self._draw_skills(count)
            if len(skills) < count:
                self._logits[count] -= 1
                continue
            while (use := self._uses[seed, skills]) < _MAX_USES:
                self._uses[seed, skills] += 1
                if is_new(recipe := Recipe(seed, skills, use)):
                    return recipe
            self._skill_arms[list(skills), 1] += 0.1
            if not skills:
                # Not in the paper. With no skill to blame, spent seeds would be drawn for ever.
                self._logits[0] -= 1
        return None

    def _draw_count(self) -> int:
        best = np.argsort(-self._logits, kind="stable")[:_TOP_K]
        chances = softmax(self._logits[best])
        chances[chances.cumsum() - chances >= _TOP_P] = 0
        return int(self._random.choice(best, p=chances / chances.sum()))

    def _draw_skills(self, count: int) -> tuple[int, ...]:
        taken: list[int] = []
        for skill in np.argsort(-self._random.beta(*self._skill_arms.T)).tolist():
            if len(taken) == count:
                break
            if all(self._tags[skill].isdisjoint(self._tags[other]) for other in taken):
                taken.append(skill)
        return tuple(sorted(taken))

    def learn(self, recipe: Recipe, rate: float, *, promising: bool, found: bool) -> None:
        reward, count = 1 - 2 * abs(rate - 0.5), len(recipe.skills)
        self._seed_arms[recipe.seed] += (reward, 1 - reward)
        if count:
            self._skill_arms[list(recipe.skills)] += (reward / count, 1 - reward / count)
        self._logits[count] += 1 if found else 0.1 if promising else -0.05
        neighbour = count + 1 if rate > 0.5 else count - 1
        if not promising and 0 <= neighbour < len(self._logits):
            self._logits[neighbour] += 0.1


def find_boundary(
    chooser: Chooser,
    run: Callable[[Recipe, range], Tally],
    *,
    trials: int,
    target: int,
    max_queries: int | None = None,
    is_new: Callable[[Recipe], bool] = lambda recipe: True,
    report: Callable[[Haul, bool], None] = lambda haul, found: None,
) -> Haul:
    """`run` makes the trials with the given numbers. A query is one trial, judged or not."""
    # Fewer than two trials could never show a promising rate.
    first = min(trials, max(2, round(trials * _FIRST_STAGE)))
    haul, barren = Haul(), 0
    for _ in range(_MAX_ROUNDS):
        if max_queries is not None and haul.queries + trials > max_queries:
            haul.ending = "queries"
            break
        barren += 1
        if recipe := chooser.choose(is_new):
            tally = run(recipe, range(first))
            promising = _within(tally, _PROMISING_RATES)
            if promising and first < trials:
                rest = run(recipe, range(first, trials))
                tally = Tally(tally.passes + rest.passes, tally.trials + rest.trials)
            haul.tried += 1
            haul.queries += trials if promising else first
            # One pass in the two trials that happened to be judged shows no boundary.
            found = promising and _within(tally, BOUNDARY_RATES) and 2 * tally.trials > trials
            if tally.trials:
                rate = tally.passes / tally.trials
                chooser.learn(recipe, rate, promising=promising, found=found)
            if found:
                haul.found[recipe], barren = tally, 0
            report(haul, found)
        if len(haul.found) == target or barren == PATIENCE:
            haul.ending = "patience" if barren else "target"
            break
    return haul


def _within(tally: Tally, rates: tuple[float, float]) -> bool:
    return tally.trials > 0 and rates[0] <= tally.passes / tally.trials <= rates[1]
