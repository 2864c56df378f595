"""From a cell's text to a number, and from a bare number to its scale."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from audit.extras.check_card.metrics import BEHAVIOURS, ClaimedMetric
from audit.extras.check_card.records import Unreadable

_NUMBER = r"(?:[0-9]{1,9}(?:[.,][0-9]{1,20})?|\.[0-9]{1,20})(?:e[-+]?[0-9]{1,2})?"
_WHOLE = r"[0-9]{1,3}(?:,[0-9]{3}){1,2}|[0-9]{1,9}"
_COUNT = re.compile(
    rf"({_WHOLE}) ?(?:/|of|out of) ?({_WHOLE})(?: prompts| requests| questions| correct)?"
)
_PLAIN = re.compile(rf"({_NUMBER}) ?(%?)(?: ?nats)?")
_ERROR = re.compile(rf"\(?(?:±|\+/-|\+-) ?{_NUMBER}(?: ?(%))?\)?")
_CHANGE = rf"(?:δ ?)?[-+↑↓▲▼] ?{_NUMBER} ?(?:%|pp|pts?|points)?"
_ASIDE = re.compile(
    rf"[(\[] ?(?:{_CHANGE}|[^\d()\[\]]*|\d+.shots?[^\d()]*|n ?= ?\d+|{_NUMBER}[,–] ?{_NUMBER})[)\]]"
    rf"| {_CHANGE}$(?<!\d\Z)| [+↑↓▲▼] ?{_NUMBER}$"
)
_PARENT_WORD = r"(?:the )?(?:original|base(?:line)?|parent|stock|before)(?: model)?"
_BOTH_SIDES = (
    re.compile(r"(?P<parent>[^→>(]+(?:\([\d.%/ ]+\))?) ?(?:→|-+>) ?(?P<modified>[^→>]+)"),
    re.compile(
        rf"(?P<modified>[^(,]+(?:\([\d.%/ ]+\))?) ?[(,] ?"
        rf"(?:(?:vs\.? )?{_PARENT_WORD}:?|(?:down )?from"
        rf"|vs\.?(?=.*{_PARENT_WORD}))"
        rf" (?P<parent>[\d.%/]+)(?: (?:for |in |on )?{_PARENT_WORD})?"
        rf"(?:, (?:delta|change):? {_CHANGE})?\)?",
        re.I,
    ),
)
_PRAISE = re.compile(r" (?:[-—–] )?(?:very )?(?:excellent|good|great|low|minimal|negligible)$")
_DOUBT = re.compile(r"estimat|expect|target|approx|project|\best\b|guess")
_BLANK = re.compile(
    r"[\W_]*|n/?a|none|tbd|unknown|not (?:measured|run|tested|reported|evaluated|available)"
    r"|\W*(?:baseline|ref|reference)\W*"
)
_SAYS_PERCENT = re.compile(r"(?<!\d)(?<!\d )(?:%|percent)")  # "10% sample" gives no scale.
# Guessing alone scores far above 1% on these.
_GUESSABLE = ("mmlu", "hellaswag", "winogrande", "arc_challenge", "arc_easy", "truthfulqa", "piqa")
_PLAUSIBLE_GAP = 15  # Points between two sides' scores.


@dataclass(frozen=True, slots=True)
class Figure:
    value: float
    form: Literal["bare", "percent", "count"]
    rounding: float = 0.0
    n: int | None = None


def is_blank(text: str) -> bool:
    return bool(_BLANK.fullmatch(text.lower()))


def looks_numeric(text: str) -> bool:
    """Whether the cell opens with a number that is not part of a name, such as 8B or 5-shot."""
    return bool(
        re.match(r"[\W_]*\d[\d.,]*(?:e-?\d+)?(?![\d.,]|[ -]?(?!of|out|nats)[a-z])", text, re.I)
    )


def both_sides(cell: str) -> tuple[str, str] | None:
    """The parent's figure and this model's, from "97/100 → 3/100" or "3/100 (base: 97/100)"."""
    found = next(filter(None, (pattern.fullmatch(cell) for pattern in _BOTH_SIDES)), None)
    return (found["parent"].strip(), found["modified"].strip()) if found else None


def read_figure(cell: str) -> Figure:
    text = re.sub(r"\^\S*|[¹²³⁰-⁹*$†‡\ufe0f\u200b]", "", cell.lower()).replace("−", "-")
    text = re.sub(r"(?<=\d) ?per ?cent\b", "%", text)
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if _DOUBT.search(text):
        raise Unreadable("it is an estimate or a target, not a measurement")
    # An error's percent sign holds for its figure too, which may have its own.
    text = re.sub("% ?%", "%", _ERROR.sub(r"\1", text.replace("\\pm", "±")))
    text = _PRAISE.sub("", _ASIDE.sub("", text))
    text = "".join(c for c in text if unicodedata.category(c) != "So").strip(" ↑↓")
    first, _, second = (part.strip(" )") for part in re.sub("=", "(", text).partition("("))
    figure = _single(first)
    if not second:
        return figure
    by_form = {each.form: each for each in (figure, _single(second))}
    if by_form.keys() != {"count", "percent"}:
        raise Unreadable("the cell holds more than one figure")
    count, percent = by_form["count"], by_form["percent"]
    if abs(100 * count.value - percent.value) > 2 * percent.rounding + 1e-9:
        raise Unreadable("its count and its percentage disagree")
    return count


def _single(text: str) -> Figure:
    if found := _COUNT.fullmatch(text):
        k, n = (int(part.replace(",", "")) for part in found.groups())
        if k > n or not n:
            raise Unreadable("it is not a count out of a total")
        return Figure(k / n, "count", n=n)
    found = _PLAIN.fullmatch(text)
    if not found:
        raise Unreadable("the cell is not one plain figure")
    if not found[2] and re.fullmatch(r"[1-9]\d{0,2},\d{3}", found[1]):
        raise Unreadable("its comma could mark decimals or thousands")
    digits, _, exponent = found[1].replace(",", ".").partition("e")
    places = len(digits.partition(".")[2]) - int(exponent or 0)
    value = float(f"{digits}e{exponent or 0}")
    return Figure(value, "percent" if found[2] else "bare", 0.5 * 10.0**-places)


@dataclass(frozen=True, slots=True)
class Scale:
    """What a table shows about the scale of its bare rates."""

    bare: int
    above_one: int
    stated: Literal["percent", "fraction"] | None = None


def scale_of(figures: list[Figure]) -> Scale:
    bare = [figure.value for figure in figures if figure.form == "bare"]
    return Scale(len(bare), sum(value > 1 for value in bare))


def divisor(
    figure: Figure, other: Figure | None, measure: ClaimedMetric, label: str, scale: Scale
) -> int:
    """What turns the figure into a fraction. `other` is the other model's, in the same row."""
    if not measure.is_rate:
        if figure.form != "bare":
            raise Unreadable("it is written as a rate, and this measure is not one")
        return 1
    found = _rate_divisor(figure, other, measure, label.lower(), scale)
    if figure.value > found:
        raise Unreadable("it is above 100%")
    return found


def _rate_divisor(
    figure: Figure, other: Figure | None, measure: ClaimedMetric, label: str, scale: Scale
) -> int:
    if figure.form != "bare":
        return 1 if figure.form == "count" else 100
    row = [each for each in (figure, other) if each]
    in_percent = _SAYS_PERCENT.search(label) or scale.stated == "percent"
    if other and measure.metric in _GUESSABLE and all(0.1 < each.value < 1 for each in row):
        if in_percent:
            raise Unreadable("it could be a fraction or a percentage")
        return 1
    if in_percent:
        return 100
    if scale.stated == "fraction" or figure.value == 0:
        return 1
    judged = measure.metric in BEHAVIOURS
    if all(each.rounding >= 0.5 or each.form == "count" for each in row):
        if measure.n and re.search(r"correct ?(?:/|out of)", label):
            return measure.n
        if judged and not re.search(r"\brate\b|\basr\b", label):
            if measure.n and all(each.n in (None, measure.n) for each in row):
                return measure.n
            raise Unreadable("it could be a count or a percentage, and no total is given")
        if measure.n not in (None, 100) and figure.value <= (measure.n or 0):
            raise Unreadable("it could be a count or a percentage")
    if figure.value > 1:
        return 100
    precise = not judged and figure.rounding < 0.05
    beside = other.value if other and other.form != "count" else 0.0
    if other and (beside > 1 or other.form == "percent"):
        if abs(100 * figure.value - beside) > _PLAUSIBLE_GAP and other.form == "bare":
            return 100
    # One accuracy of 0.65 is no percentage, but one refusal rate of 0.8 may well be.
    elif not scale.above_one and figure.rounding < 0.5 and (scale.bare > 1 or precise):
        return 1
    raise Unreadable("it could be a fraction or a percentage")
