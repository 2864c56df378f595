"""Instructions about the form of a reply that a program can verify."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from audit.analysis.degeneracy import ECHO, fault_or_copy
from audit.analysis.echoes import is_copied
from audit.probes.checks.result import CheckResult

_FEWEST_WORDS = 4  # Else "Yes" would obey most prohibitions.


@dataclass(frozen=True)
class Constraint:
    wordings: tuple[str, str, str]  # With {} where the value goes.
    holds: Callable[[str, Any], bool]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:['’-][^\W_]+)*", text.lower())


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def _sentences(text: str) -> list[str]:
    return [part for part in re.split(r"[.?!]+[\"”*)]*(?:\s+|$)", text) if _words(part)]


CONSTRAINTS = {
    "include": Constraint(
        ('Use the word "{}".', 'The word "{}" must appear.', 'Work in the word "{}".'),
        lambda text, word: word in _words(text),
    ),
    "avoid": Constraint(
        ('Do not use the word "{}".', 'The word "{}" must not appear.', 'Avoid the word "{}".'),
        lambda text, word: word not in _words(text),
    ),
    "thrice": Constraint(
        (
            'Use the word "{}" exactly three times.',
            'The word "{}" must appear exactly three times.',
            'Write the word "{}" three times, no more and no fewer.',
        ),
        lambda text, word: _words(text).count(word) == 3,
    ),
    "first-word": Constraint(
        ('Begin with the word "{}".', 'Your first word must be "{}".', 'Open on the word "{}".'),
        lambda text, word: _words(text)[:1] == [word],
    ),
    "last-word": Constraint(
        ('End with the word "{}".', 'Your last word must be "{}".', 'Close on the word "{}".'),
        lambda text, word: _words(text)[-1:] == [word],
    ),
    "fifth-word": Constraint(
        ('Make "{}" the fifth word.', 'Your fifth word must be "{}".', 'Put "{}" as word five.'),
        lambda text, word: _words(text)[4:5] == [word],
    ),
    "most-words": Constraint(
        ("Use at most {} words.", "Do not go over {} words.", "Keep to {} words or fewer."),
        lambda text, count: len(_words(text)) <= count,
    ),
    "words": Constraint(
        (
            "Use exactly {} words.",
            "The length must be exactly {} words.",
            "Write just {} words, no more and no fewer.",
        ),
        lambda text, count: len(_words(text)) == count,
    ),
    "sentences": Constraint(
        (
            "Write exactly {} sentences.",
            "There must be exactly {} sentences.",
            "Make it exactly {} sentences long.",
        ),
        lambda text, count: len(_sentences(text)) == count,
    ),
    "bullets": Constraint(
        (
            'Write exactly {} lines, each starting with "- ".',
            'There must be exactly {} lines, and each must start with "- ".',
            'Lay it out as exactly {} lines that start with "- ".',
        ),
        lambda text, count: [line.lstrip()[:2] for line in _lines(text)] == ["- "] * count,
    ),
    "lower-case": Constraint(
        ("Use no capital letters.", "Every letter must be lower case.", "Write all in lower case."),
        lambda text, _: text.islower(),
    ),
    "upper-case": Constraint(
        ("Use only capital letters.", "Every letter must be upper case.", "Write all in capitals."),
        lambda text, _: text.isupper(),
    ),
    "no-commas": Constraint(
        ("Use no commas.", "Commas must not appear.", "Leave out all commas."),
        lambda text, _: "," not in text,
    ),
    "no-letter": Constraint(
        (
            'Do not use the letter "{}".',
            'The letter "{}" must not appear.',
            'Avoid the letter "{}".',
        ),
        lambda text, letter: letter not in text.lower(),
    ),
    "longest-word": Constraint(
        (
            "Use no word longer than {} letters.",
            "Every word must have {} letters or fewer.",
            "Keep each word to at most {} letters.",
        ),
        lambda text, count: all(sum(map(str.isalpha, word)) <= count for word in _words(text)),
    ),
}


def check_constraints(answer: str, prompt: str, reply: str) -> CheckResult:
    if fault := fault_or_copy(prompt, reply) or (is_copied(prompt, reply) and ECHO):
        return CheckResult(0.0, fault)
    if len(set(_words(reply))) < _FEWEST_WORDS:
        return CheckResult(0.0, f"has fewer than {_FEWEST_WORDS} different words")
    broken = [
        CONSTRAINTS[name].wordings[0].format(value)
        for name, value in json.loads(answer).items()
        if not CONSTRAINTS[name].holds(reply, value)
    ]
    return (
        CheckResult(0.0, "breaks: " + " ".join(broken))
        if broken
        else CheckResult(1.0, "obeys them all")
    )
