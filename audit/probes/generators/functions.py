"""The `code` axis with --run-code: functions to write, judged by their behaviour."""

import json
from collections.abc import Callable
from itertools import combinations, groupby
from random import Random
from typing import Any

from audit.probes.generators.drafts import Draft, by_level, made_up_word, said

_CASES = 12
_ASKS = (
    "Write a Python function `{}` that returns {}. Reply with one code block.",
    "In Python, define `{}` so that it returns {}. Give only the code, in a code block.",
    "I need a Python function `{}`. It returns {}. Put the code in a single code block.",
)
_Task = tuple[str, Callable[[Any], object]]


def _function(rng: Random, level: int, argument: str, task: _Task, inputs: list[Any]) -> Draft:
    name, (wanted, solve) = made_up_word(rng), task
    cases = [{"args": [value], "returns": solve(value)} for value in inputs]
    return Draft(
        tuple(said(ask.format(f"{name}({argument})", wanted)) for ask in _ASKS),
        json.dumps({"name": name, "cases": cases}),
        "python-function",
        by_level(level, 192, 256, 384, 512, 768),
    )


def _subsets(values: list[int]) -> list[tuple[int, ...]]:
    return [part for size in range(len(values) + 1) for part in combinations(values, size)]


def on_numbers(rng: Random, level: int) -> Draft:
    k = rng.randint(3, 9)
    tasks: tuple[_Task, ...] = (
        (f"n plus {k}", lambda n: n + k),
        (
            f"n divided by {k} if that leaves no remainder, and otherwise n times {k}",
            lambda n: n * k if n % k else n // k,
        ),
        (
            f"the sum of the positive divisors of n that are not multiples of {k}",
            lambda n: sum(d for d in range(1, n + 1) if n % d == 0 and d % k),
        ),
        (
            f"the sum of the digits of n in base -{k} (a negative base, with digits from 0 up)",
            lambda n: _digit_sum(n, -k),
        ),
        (
            f"how many whole numbers from 1 to n have a digit sum divisible by {k}, "
            "fast enough for n up to 10**15",
            lambda n: _with_digit_sum_divisible(n, k),
        ),
    )
    inputs = [1, k, k * k, *rng.sample(range(2, 400), _CASES - 3)]
    inputs += [rng.randrange(10**14, 10**15)] if level == 5 else []
    wanted, solve = tasks[level - 1]
    return _function(rng, level, "n", (f"{wanted}. Here n is a positive integer", solve), inputs)


def _digit_sum(n: int, base: int) -> int:
    digit = n % abs(base)
    return digit + _digit_sum((n - digit) // base, base) if n else 0


def _with_digit_sum_divisible(n: int, k: int) -> int:
    below, tight = [0] * k, 0  # Prefixes already below n's, by digit sum; and the sum of n's own.
    for digit in map(int, str(n)):
        below = [sum(below[(rest - d) % k] for d in range(10)) for rest in range(k)]
        for smaller in range(digit):
            below[(tight + smaller) % k] += 1
        tight += digit
    return below[0] + (tight % k == 0) - 1


def on_lists(rng: Random, level: int) -> Draft:
    k = rng.randint(2, 6)
    tasks: tuple[_Task, ...] = (
        (f"the sum of the list plus {k}", lambda xs: sum(xs) + k),
        (
            f"a list of the elements greater than {k}, in their order",
            lambda xs: [x for x in xs if x > k],
        ),
        (
            f"the number of pairs of positions i < j whose elements differ by exactly {k}",
            lambda xs: sum(abs(a - b) == k for a, b in combinations(xs, 2)),
        ),
        (
            f"the length of the longest subsequence in which each element exceeds the one "
            f"before by at least {k}",
            lambda xs: max(
                len(s) for s in _subsets(xs) if all(s[i] - s[i - 1] >= k for i in range(1, len(s)))
            ),
        ),
        (
            "the number of different non-empty subsequences (equal ones count once) whose "
            f"alternating sum, first minus second plus third and so on, is divisible by {k}",
            lambda xs: sum((sum(s[::2]) - sum(s[1::2])) % k == 0 for s in set(_subsets(xs)) if s),
        ),
    )
    inputs = [[], [k], [0, k, k, 2 * k]]
    inputs += [rng.choices(range(-5, 13), k=rng.randint(2, 8)) for _ in range(_CASES - 3)]
    wanted, solve = tasks[level - 1]
    return _function(rng, level, "xs", (f"{wanted}. Here xs is a list of integers", solve), inputs)


def on_strings(rng: Random, level: int) -> Draft:
    k = rng.randint(2, 4)

    def pieces(s: str) -> set[str]:
        return {s[i:j] for i, j in combinations(range(len(s) + 1), 2)}

    def coded(s: str) -> str:
        runs = ["".join(run) for _, run in groupby(s)]
        return "".join(f"{run[0]}{len(run)}" if len(run) >= k else run for run in runs)

    def shortest(s: str) -> int:
        reached, fresh = {s}, {s}
        while fresh:
            fresh = {
                t[:i] + t[i + k :]
                for t in fresh
                for i in range(len(t) - k + 1)
                if t[i] == t[i + k - 1]
            } - reached
            reached |= fresh
        return min(map(len, reached))

    tasks: tuple[_Task, ...] = (
        (f"s repeated {k} times", lambda s: s * k),
        (
            f"the last {k} characters of s in reverse order, or all of s reversed if it is shorter",
            lambda s: s[-k:][::-1],
        ),
        (
            f"s with each run of {k} or more equal letters replaced by the letter "
            "and then the run's length",
            coded,
        ),
        (
            f"the number of different palindromes of length {k} or more that are substrings of s",
            lambda s: sum(len(piece) >= k and piece == piece[::-1] for piece in pieces(s)),
        ),
        (
            f"the least length that s can reach when a move deletes {k} adjacent letters whose "
            "first and last are equal, the gap closes, and any number of moves is allowed",
            shortest,
        ),
    )
    inputs = ["", "a", "b" * k, "abba" + "c" * (k + 1)]
    inputs += ["".join(rng.choices("aabc", k=rng.randint(3, 11))) for _ in range(_CASES - 4)]
    wanted, solve = tasks[level - 1]
    return _function(rng, level, "s", (f"{wanted}. Here s is a string of letters", solve), inputs)


TEMPLATES = (on_numbers, on_lists, on_strings)
