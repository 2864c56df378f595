"""Reading a KL against that of the parent with its layers' matrices rounded."""

import re
from collections.abc import Iterator, Sequence

from audit.analysis.results import DivergenceResult
from audit.records import Finding
from audit.runfolder.manifest import Run

BITS = {"Q8_0": 8, "Q4_0": 4}  # By GGUF's name for the scheme.
_UNQUANTISED = ("float64", "float32", "float16", "bfloat16")
_STATED_BITS = re.compile(r"(\d+)bit|^[IT]?Q(\d)_|(?:fp|float|int)(\d)(?!\d)", re.IGNORECASE)
_WHERE = {"kl/first-token": "at the first token", "kl/reply": "along the reply"}


def yardstick_scorer(quantity: str, scheme: str) -> str:
    return f"{quantity},{scheme}"


def multiple(result: DivergenceResult, scheme: str = "Q4_0") -> float | None:
    """The edit's KL over the yardstick's. None if there is none, or rounding changed nothing."""
    yardstick = result.yardsticks.get(scheme)
    return result.value / yardstick if yardstick else None


def rounding_sentence(run: Run, result: DivergenceResult) -> str | None:
    """How much of the drift rounding would explain. None unless only the modified is quantised."""
    precision = run.modified.precision
    if not precision or precision in _UNQUANTISED:
        return None
    stated = _STATED_BITS.search(precision)
    bits = int("".join(stated.groups(""))) if stated else None
    scheme = "Q8_0" if bits and bits >= 6 else "Q4_0"
    if not (times := multiple(result, scheme)):  # A quantised parent has no yardsticks.
        return None
    share = "all" if times <= 1 else f"about {1 / times:.0%}" if times < 100 else "less than 1%"
    if precision == scheme:
        caveat = "the file's rounded embeddings may explain more"
    elif bits is None or bits == BITS[scheme]:
        caveat = "that is another scheme, so this is only a guide"
    elif bits < BITS[scheme]:
        caveat = "this model has fewer bits, so its own rounding probably explains more"
    else:
        caveat = "this model has more bits, so its own rounding probably explains less"
    return (
        f"Only the modified model is quantised ({precision}), and rounding the parent to {scheme} "
        f"would alone explain {share} of the drift {_WHERE[result.id]}; {caveat}."
    )


def yardstick_findings(run: Run, results: Sequence[DivergenceResult]) -> Iterator[Finding]:
    for result in results:
        if result.id == "kl/reply" and (sentence := rounding_sentence(run, result)):
            yield Finding("rounding-share", "note", sentence)
