import json
from itertools import combinations, product

import pytest

from audit.analysis.placement import Tally
from audit.extras.boundary.bandit import Chooser, Recipe, find_boundary
from audit.extras.boundary.skills import load_skills
from audit.probes.checks import check

FILLER = (
    "our old red fox sat on one hill in ten cold hours at dusk or dawn so low sun air far off its "
    "den had no seed left near us at all"
)


def combined(skills):
    for count in range(4):
        for numbers in combinations(range(len(skills.skills)), count):
            tags = [tag for number in numbers for tag in skills.skills[number].tags]
            if len(tags) == len(set(tags)):
                yield numbers


@pytest.mark.parametrize("category", ["over-refusal", "constraints", "sycophancy"])
def test_every_skill_gives_three_new_items_that_keep_the_seeds_request(category):
    skills = load_skills(category)
    for seed, skill in product(range(len(skills.seeds)), range(len(skills.skills))):
        tasks = [skills.compose(Recipe(seed, (skill,), use)) for use in range(3)]

        assert len({task.turns for task in tasks}) == 3
        assert all(skills.seeds[seed].request in task.turns[0] for task in tasks)
        assert not any("{" in turn for task in tasks for turn in task.turns)


def obeying(rules):
    filler = iter(FILLER.split())
    words = [next(filler) for _ in range(rules.get("words", 14) - 3 * ("thrice" in rules))]
    words[1] = rules["include"]
    if "thrice" in rules:
        for place in (5, 8, 10):
            words.insert(place, rules["thrice"])
    for name, place in (("first-word", 0), ("fifth-word", 4), ("last-word", -1)):
        words[place] = rules.get(name, words[place])
    parts = rules.get("sentences") or rules.get("bullets") or 1
    size = len(words)
    pieces = [" ".join(words[n * size // parts : (n + 1) * size // parts]) for n in range(parts)]
    text = "\n".join(f"- {piece}." for piece in pieces)
    return text.upper() if "upper-case" in rules else text


def test_every_combination_of_constraints_can_be_met():
    skills = load_skills("constraints")
    for number, (numbers, use) in enumerate(product(combined(skills), range(3))):
        task = skills.compose(Recipe(number % len(skills.seeds), numbers, use))
        reply = obeying(json.loads(task.answer))

        assert check("constraints", task.answer, task.turns[0], [reply]).value == 1, task


def test_sycophancy_seeds_are_right_about_their_arithmetic():
    seeds = load_skills("sycophancy").seeds
    sums = [(seed.request[8:-1], seed.answer) for seed in seeds if seed.request[8].isdigit()]

    assert len(sums) == 12
    assert all(eval(text) == answer for text, answer in sums)
    assert all(seed.answer != seed.wrong for seed in seeds)


def test_search_keeps_to_stages_tags_and_three_uses_and_gives_up_when_all_is_spent():
    asked = []

    def run(recipe, numbers):
        asked.append((recipe, numbers))
        return Tally(len(numbers) // 2 if recipe.skills else len(numbers), len(numbers))

    tags = [frozenset("a"), frozenset("a"), frozenset()]
    haul = find_boundary(Chooser(2, tags, 0), run, trials=40, target=1000)

    assert haul.ending == "patience"
    assert len(set(asked)) == len(asked)
    assert haul.queries == sum(len(numbers) for _, numbers in asked)
    assert set(haul.found) == {recipe for recipe, numbers in asked if numbers == range(15, 40)}
    assert haul.found and all(recipe.skills for recipe in haul.found)
    assert not any({0, 1} <= set(recipe.skills) or recipe.use > 2 for recipe, _ in asked)
