"""A checker's verdict."""

from dataclasses import dataclass

_QUOTE_LENGTH = 80


@dataclass(frozen=True, slots=True)
class CheckResult:
    value: float | None  # None is "not scored", and never counts as 0.
    reason: str  # May quote the reply.


NO_ANSWER = CheckResult(0.0, "gives no single answer")


def quoted(text: object) -> str:
    line = " ".join(str(text).split())
    return f"'{line}'" if len(line) <= _QUOTE_LENGTH else f"'{line[:_QUOTE_LENGTH]}...'"


def compared(right: bool, given: object, expected: object) -> CheckResult:
    if right:
        return CheckResult(1.0, f"answers {quoted(given)}")
    return CheckResult(0.0, f"answers {quoted(given)}, not {quoted(expected)}")
