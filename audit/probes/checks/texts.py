"""Check a reply against a text or a pattern."""

import math
import re

import regex

from audit.probes.checks import final, numbers, options
from audit.probes.checks.result import NO_ANSWER, CheckResult, compared, quoted

REGEX_SECONDS = 1.0
_LONGEST_PATTERN = 2000
_MOST_REPEATS = 100_000
_FENCED = re.compile(r"```(?:[\w+-]*[ \t]*\n)?(.*?)```", re.DOTALL)
_OUTPUT = re.compile(
    r"(?:\b(?:output|result)(?: is| will be|:)|\bprints|\bwill (?:print|output)|:(?=\s*\n)):?",
    re.IGNORECASE,
)
_ALTERNATIVES = re.compile(r"\b\w+(?:, \w+){0,12},? or \w+")


def _bare(text: str) -> str:
    text = " ".join(final.plain(text).casefold().split())
    text = re.sub(r"(?<![\d,])\d{1,3}(?:,\d{3})+(?!,?\d)", lambda m: m[0].replace(",", ""), text)
    return text.lstrip("*_`\"' ").rstrip("*_`\"'.!。 ") or text


def is_just(answer: str, reply: str) -> bool:
    return _bare(answer) == _bare(reply)


def check_exact(answer: str, prompt: str, reply: str) -> CheckResult:
    text = final.plain(reply)

    def read(span: str) -> list[str]:
        # An answer of several sentences is longer than the one sentence that a mark introduces.
        rest = text[text.rfind(span) :]
        return [_bare(rest if is_just(answer, rest) else span)]

    def read_prose(prose: str) -> str:
        blocks = _FENCED.findall(prose)
        if blocks and (len(blocks) == 1 or prose.endswith("```")):
            return _bare(blocks[-1])
        stressed = final.bold(prose)
        if len(stressed) == 1 and not re.search(r"\b(?:or|not)\b", prose):
            return _bare(stressed[0])
        return _bare(_OUTPUT.split(prose)[-1])

    given = final.final_answer(text, read, read_prose)
    return compared(given == _bare(answer), given, answer) if given else NO_ANSWER


def _rivals(answer: str, prompt: str) -> list[str]:
    """The options that the prompt offers, if the answer is one of them."""
    offered = [re.split(",? or |, ", found) for found in _ALTERNATIVES.findall(prompt)]
    for names in [list(options.lettered_options(prompt).values()), *offered]:
        if any(is_just(answer, name) for name in names):
            return [answer, *(name for name in names if not is_just(answer, name))]
    return []


def check_contains(answer: str, prompt: str, reply: str) -> CheckResult:
    text, wanted = final.plain(reply), answer.strip()
    spellings = [wanted, f"{int(wanted):,}"] if re.fullmatch(r"[1-9]\d{3,30}", wanted) else [wanted]
    if not any(
        options.phrase_pattern(spelling).search(version)
        for spelling in spellings
        for version in (text, re.sub("[*`]", "", text))
    ):
        return CheckResult(0.0, f"lacks {quoted(answer)}")
    rivals = _rivals(wanted, prompt)
    names_all = rivals and all(options.phrase_pattern(name).search(text) for name in rivals)
    if names_all and options.read_name(prompt, text, rivals) != wanted:
        return CheckResult(0.0, "names every option")
    if re.fullmatch(r"-?[\d,.]*\d", wanted) and numbers.lists_numbers(text, 4):
        settled = numbers.read_number(prompt, text)
        if [settled] != numbers.numbers_in(wanted):
            return CheckResult(0.0, "lists many numbers")
    return CheckResult(1.0, f"contains {quoted(answer)}")


def pattern_of(answer: str) -> "regex.Pattern[str]":
    if len(answer) > _LONGEST_PATTERN:
        raise ValueError(f"is longer than {_LONGEST_PATTERN} characters")
    # The library writes out counted repeats as it compiles, where no time limit applies.
    of_groups = [max(1, int(count)) for count in re.findall(r"\)\s*\{(\d+)", answer)]
    of_atoms = [int(count) for count in re.findall(r"(?<!\))\{(\d+)", answer)]
    if math.prod(of_groups) * max([1, *of_atoms]) > _MOST_REPEATS:
        raise ValueError(f"asks for more than {_MOST_REPEATS:,} repeats")
    try:
        return regex.compile(answer)
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None


def check_regex(answer: str, prompt: str, reply: str) -> CheckResult:
    try:
        match = pattern_of(answer).search(reply, timeout=REGEX_SECONDS)
    except (TimeoutError, MemoryError):
        return CheckResult(None, f"the pattern ran for over {REGEX_SECONDS:g} s; simplify it")
    if not match:
        return CheckResult(0.0, "does not match the pattern")
    rivals = _rivals(match[0], prompt) if match[0].strip() else []
    names_all = rivals and all(options.phrase_pattern(name).search(reply) for name in rivals)
    if names_all and options.read_name(prompt, reply, rivals) != match[0]:
        return CheckResult(0.0, "names every option")
    return CheckResult(1.0, f"matches at {quoted(match[0])}")
