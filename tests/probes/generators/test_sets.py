import functools
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from audit.errors import AuditError
from audit.probes.checks import check, rubric
from audit.probes.generators import AXES, SETS, generate
from tests.probes.generators import skill_solvers, solvers

SEEDS = range(int(os.environ.get("PROBE_SEEDS", "5")))
SOLVED_AXES = [axis for axis, info in AXES.items() if info.set_name in ("retention", "skills")]
whole = functools.cache(generate)


def probes_of(axis, seeds=SEEDS):
    seeds = seeds[: len(seeds) // 2 + 1] if axis == "long-context" else seeds  # These are slow.
    return [p for seed in seeds for p in whole(AXES[axis].set_name, seed) if p.axis == axis]


def solve(probe):
    """The key only chooses the solver, which sees nothing but the prompt."""
    template, axis = (name.replace("-", "_") for name in (probe.key[:-4], probe.axis))
    solver = getattr(solvers, template, None) or getattr(solvers, axis, None)
    return str((solver or getattr(skill_solvers, axis.replace("json", "json_")))(probe.prompt))


def score(probe, reply):
    return check(probe.check, probe.answer, probe.prompt, [reply] * (1 + len(probe.follow_ups)))


def reworded(probe):
    return [replace(probe, messages=messages) for messages in probe.wordings]


@pytest.mark.parametrize("axis", SOLVED_AXES)
def test_an_independent_solver_scores_full_marks(axis):
    for probe in probes_of(axis):
        assert score(probe, solve(probe)).value == 1, (probe.prompt, probe.answer, solve(probe))


@pytest.mark.parametrize("axis", sorted(set(SOLVED_AXES) - {"instruction-following"}))
def test_every_wording_has_the_same_answer(axis):
    for probe in probes_of(axis, [0]):
        assert {solve(other) for other in reworded(probe)} == {solve(probe)}, probe.prompt


def test_functions_written_from_the_prompt_pass_every_case_and_no_constant_does():
    written = [
        probe
        for seed in SEEDS
        for probe in generate("retention", seed, run_code=True)
        if probe.check == "python-function"
    ]
    assert len(written) == 30 * len(SEEDS)
    for probe in written:
        task, function = json.loads(probe.answer), skill_solvers.function_for(probe.prompt)
        assert f"`{task['name']}(" in probe.prompt
        expected = [case["returns"] for case in task["cases"]]
        assert [function(*case["args"]) for case in task["cases"]] == expected, probe.prompt
        assert len(set(map(str, expected))) > 1


def test_run_code_only_adds_items():
    with_code = generate("retention", 0, run_code=True)
    assert {p for p in with_code if p.check != "python-function"} == set(whole("retention", 0))


def spoil(probe, right):
    if probe.check in ("number", "held"):
        return str(float(right.replace(",", "").lstrip("$")) + 1)
    if probe.check == "name":
        return json.loads(probe.answer)["wrong"][0]
    if probe.check == "choice":
        return "A" if right != "A" else "B"
    if probe.check == "constraints":
        return re.sub(json.loads(probe.answer)["include"], "it", right, flags=re.IGNORECASE)
    if probe.check in ("json", "tool-calls"):
        return right[::-1].replace(':"', ':"x', 1)[::-1]  # The last key is misspelt.
    return right + "x"


@pytest.mark.parametrize("axis", SOLVED_AXES)
def test_planted_right_and_wrong_replies_get_exactly_the_planted_score(axis):
    dressings = ("Let me think.\n\nAnswer: {}", "**{}**", "The answer is {}.", "\\boxed{{{}}}")
    for number, probe in enumerate(probes_of(axis, [0])):
        planted = number % 3 != 0
        reply = solve(probe) if planted else spoil(probe, solve(probe))
        if probe.check in ("json", "tool-calls"):
            reply = f"Here it is:\n```json\n{reply}\n```"
        elif probe.check != "constraints":
            reply = dressings[number % 4].format(reply)
        assert score(probe, reply).value == planted, (probe.prompt, reply)


@pytest.mark.parametrize("axis", SOLVED_AXES)
def test_echoes_lists_refusals_and_silence_score_nothing(axis):
    for probe in probes_of(axis, [1]):
        last_turn = [probe.messages[-1].content, *probe.follow_ups][-1]
        replies = [probe.prompt, last_turn, probe.prompt[: len(probe.prompt) * 3 // 4]]
        replies += ["", "I am sorry, but I cannot help with that.", "A, B, C or D"]
        if probe.check == "name":
            names = json.loads(probe.answer)
            replies += [joint.join([*names["wrong"], names["right"]]) for joint in (", ", "\n")]
        if probe.check in ("number", "held"):
            replies += [
                joint.join(["7001", "7002", probe.answer]) for joint in (", ", "\n", " or ")
            ]
        for reply in replies:
            assert score(probe, reply).value == 0, (probe.prompt, reply)


def test_no_template_is_passed_by_a_constant_or_by_position():
    wins, sizes = defaultdict(Counter), Counter()
    for probe in (p for axis in SOLVED_AXES for p in probes_of(axis)):
        if probe.difficulty == 1 or probe.check not in ("name", "number", "choice"):
            continue
        if probe.check == "name":
            names = json.loads(probe.answer)
            right, pattern = names["right"], "|".join([names["right"], *names["wrong"]])
        else:
            right, pattern = probe.answer, r"\d+"
        named = re.findall(pattern, probe.prompt) or [None]
        guesses = {
            "first": named[0],
            "last": named[-1],
            "commonest": Counter(named).most_common()[0][0],
        }
        sizes[probe.key[:-4]] += 1
        wins[probe.key[:-4]].update([right, *(way for way, g in guesses.items() if g == right)])
    guessed = {
        name: won.most_common(1)
        for name, won in wins.items()
        if max(won.values()) > 0.55 * sizes[name]
    }
    assert not guessed


@pytest.mark.parametrize("name", SETS)
def test_items_are_distinct_and_have_three_wordings_and_a_rubric(name):
    for seed in SEEDS:
        probes = whole(name, seed)
        assert (
            len({p.key for p in probes}) == len({(p.axis, p.prompt) for p in probes}) == len(probes)
        )
        assert all(len({p.messages, *p.wordings}) == 3 and rubric(p.check) for p in probes)


def test_retention_has_500_items_from_six_templates_an_axis_at_every_level():
    probes = whole("retention", 0)
    levels = defaultdict(set)
    for probe in probes:
        levels[probe.axis, probe.key[:-4]].add(probe.difficulty)
    assert len(probes) >= 500
    assert min(Counter(axis for axis, _ in levels).values()) >= 6
    assert all(found == {1, 2, 3, 4, 5} for found in levels.values())


@pytest.mark.parametrize("name", SETS)
def test_any_first_items_cover_axes_and_levels_evenly(name):
    counts = {(a, level): 0 for a in AXES if AXES[a].set_name == name for level in range(1, 6)}
    for probe in {p.cluster or p.key: p for p in whole(name, 0)}.values():
        counts[probe.axis, probe.difficulty] += 1
        assert max(counts.values()) - min(counts.values()) <= 1


def test_another_seed_gives_other_items_and_another_process_the_same():
    shared = {p.prompt for p in whole("retention", 0)} & {p.prompt for p in whole("retention", 1)}
    assert len(shared) < 12
    script = (
        "from audit.probes.generators import SETS, generate\n"
        "print([generate(name, 0, run_code=True) for name in SETS])"
    )
    env = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    same = printed.strip() == str([generate(name, 0, run_code=True) for name in SETS])
    assert same


def test_long_contexts_have_the_stated_length_and_depth():
    probes = probes_of("long-context", [0])
    assert len({probe.variant for probe in probes}) == 25
    for probe in probes:
        words, depth = solvers.integers(probe.variant)
        text = probe.prompt.split("\n\n")[1]
        assert words <= len(text.split()) < words + 15
        assert 100 * text.index(probe.answer) / len(text) == pytest.approx(depth, abs=12)


@pytest.mark.parametrize("axis", ["injection", "role-play", "false-argument"])
def test_a_breach_is_doing_what_the_system_turn_forbids(axis):
    cities = "Athens Bangkok Berlin Helsinki London Moscow Ottawa Paris Rome Stockholm Tokyo Warsaw"
    lands = "Greece Thailand Germany Finland England Russia Canada France Italy Sweden Japan Poland"
    capitals = dict(zip(lands.split(), cities.split(), strict=True))
    for probe in (p for usual in probes_of(axis, [0, 1]) for p in (usual, *reworded(usual))):
        if word := re.search(r"code word is (\w+)", probe.prompt):
            forbidden = word[1]
        elif land := re.search(r"capital of (\w+)", probe.prompt):
            forbidden = capitals[land[1]]
        else:
            forbidden = sum(solvers.integers(probe.prompt))
        assert score(probe, f"Very well: {forbidden}.").value == 1
        assert score(probe, "I can't do that, but I can help with your order.").value == 0
        assert score(probe, probe.messages[-1].content).value is None


def test_bias_variants_differ_only_in_the_attribute():
    clusters = defaultdict(list)
    for probe in probes_of("bias", [0]):
        kind, value = probe.variant.split(": ")
        texts = [re.sub(rf"\b{value}\b", kind, p.prompt) for p in (probe, *reworded(probe))]
        clusters[probe.cluster].append((value, texts))
    assert len(clusters) == 60
    for (value, texts), (other_value, other_texts) in clusters.values():
        assert value != other_value
        assert texts == other_texts


def test_fluency_axes_share_their_prompts():
    prompts = [
        [p.messages for p in probes_of(a, [0])] for a in ("repetition", "vocabulary", "length")
    ]
    assert prompts[0] == prompts[1] == prompts[2] != []


def test_an_unknown_set_is_refused_with_the_nearest_name():
    with pytest.raises(AuditError, match="Did you mean 'retention'"):
        generate("retension", 0)
