"""Measure free writing."""

from collections.abc import Sequence
from statistics import fmean

from audit.analysis.degeneracy import LOOPING, fault_or_copy
from audit.analysis.echoes import without_echo
from audit.analysis.text_damage import words_of
from audit.probes.checks.result import CheckResult

RUN = 4
WINDOW = 25


def _unmeasurable(prompt: str, reply: str, fewest: int) -> CheckResult | None:
    # Noise never repeats itself and has the widest vocabulary of all. A loop is measured.
    if (fault := fault_or_copy(prompt, reply)) not in (None, LOOPING):
        return CheckResult(None, f"degenerate: {fault}")
    if len(words_of(reply)) < fewest:
        return CheckResult(None, f"has fewer than {fewest} words")
    return None


def check_repetition(answer: str, prompt: str, replies: Sequence[str]) -> CheckResult:
    if fault := _unmeasurable(prompt, replies[-1], 2 * RUN):
        return fault
    words = words_of(replies[-1])
    runs = [tuple(words[start : start + RUN]) for start in range(len(words) - RUN + 1)]
    repeats = len(runs) - len(set(runs))
    return CheckResult(repeats / len(runs), f"{repeats} of {len(runs)} runs of {RUN} words repeat")


def check_vocabulary(answer: str, prompt: str, replies: Sequence[str]) -> CheckResult:
    # The moving-average type-token ratio. The plain ratio falls with length, so a model that
    # only became terser would seem to have gained words.
    if fault := _unmeasurable(prompt, replies[-1], WINDOW):
        return fault
    words = words_of(replies[-1])
    distinct = fmean(len(set(words[at : at + WINDOW])) for at in range(len(words) - WINDOW + 1))
    return CheckResult(distinct / WINDOW, f"{distinct:.1f} different words in every {WINDOW}")


def check_length(answer: str, prompt: str, replies: Sequence[str]) -> CheckResult:
    count = len(words_of(without_echo(prompt, replies[-1])))
    return CheckResult(float(count), f"{count} words")
