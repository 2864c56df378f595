"""Read the number that a reply settles on."""

import re
from fractions import Fraction
from functools import partial
from itertools import pairwise

from audit.probes.checks import final
from audit.probes.checks.result import NO_ANSWER, CheckResult, compared

_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NUMBER = re.compile(
    r"(?=[-–.\dmn])(?<![\w.])"
    r"(?:(?P<minus>(?<![)\]-])[-–]|minus (?<![\d)] minus )|negative )[$€£]?)?"
    r"(?:(?:(?P<whole>\d{1,30}) )?(?P<top>\d{1,30})/(?P<bottom>\d{1,30})(?![\d/]|\.\d)"
    r"|(?P<decimal>(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,3}(?: \d{3}){1,9}|\d{1,60})(?!\d)"
    r"(?:\.\d{1,60})?|\.\d{1,60})(?P<power>[eE][-+]?\d{1,2}\b)?)"
    rf"(?: (?P<scale>{'|'.join(_SCALES)})\b)?"
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_UNDER_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])}))?"
    rf"|{_SMALL.replace(' ', '|')})\b"
)
_SPELLED = re.compile(
    rf"\b(?<!\bno )(?<!\bthe )(?<!\bthis )(?<!\bwhich ){_UNDER_100}(?! of\b)"
    rf"(?: (?:{'|'.join(_SCALES)})\b(?: (?:and )?{_UNDER_100})?){{0,6}}",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^[ *#]*\d{1,2}[.)] (?=\S)", re.MULTILINE)
_ALTERNATIVE = re.compile(
    r"[\s,*$%/]*|(?: ?[a-z]+)?[\s,*$%]*(?:\b(?:or|maybe|perhaps|possibly)\b[\s,*$]*)+"
    r"(?:it is |it's )?\$?| ?(?:to|-|–) ?\$?",
    re.IGNORECASE,
)
_RESULT = re.compile(r"=|≈|→|\b(?:is|are|equals?|gives|makes|get|leaves|be)\b:?(?=[\s*`$]*-?\d)")
_JOINS_NUMBERS = re.compile(r"\b(?:or|and|to|maybe|perhaps|plus|minus|times|by)\b")
_STATES = re.compile(r"^\W*(?:\w+ )?\d|(?:=|\bis|\bare)\W{1,4}\d|\d\W{0,4}(?: \w+){0,2}\W{0,4}$")
_PRINTS = re.compile(
    r"(?:the|this) (?:\w+ )?(?:(?:program|code) (?:prints|outputs|will (?:print|output))"
    r"|output (?:of \w+ \w+ )?(?:is|will be)):?(?: the (?:number|value))? [*`]*-?\d[\d,.]*[*`.]*",
    re.IGNORECASE,
)
# Neither √2 nor 2π is 2.
_IRRATIONAL = re.compile(
    r"(?<![\d.])(?:\d[\d.]{0,30} ?)?(?:(?:√|\\?sqrt) ?(?:[({][\d.]{1,30}[)}]|\d+)|π|\\pi\b)"
)
_TIMES_TEN = re.compile(r"(?<=\d) ?(?:[×x*·]|\\times|\\cdot) ?10\^(?:\{(-?\d\d?)\}|(-?\d\d?)\b)")
_SHORT_SCALES = {"k": " thousand", "bn": " billion"}
_ROUNDED_PLACES = 3


def _value(match: re.Match[str]) -> Fraction:
    if match["decimal"]:
        value = Fraction(re.sub("[, ]", "", match["decimal"]) + (match["power"] or ""))
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"]))
    return value * _SCALES.get(match["scale"], 1) * (-1 if match["minus"] else 1)


def _matches(text: str) -> list[re.Match[str]]:
    return [match for match in _NUMBER.finditer(text) if int(match["bottom"] or 1)]


def _spelled_value(match: re.Match[str]) -> str:
    total = group = 0
    for word in re.findall("[a-z]+", match[0].lower()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return str(total + group)


def _in_digits(text: str) -> str:
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", final.plain(text))
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = _TIMES_TEN.sub(r"e\1\2", _IRRATIONAL.sub("irrational", text))
    text = re.sub(r"(?<=\d)k\b|(?<=\d)bn\b", lambda short: _SHORT_SCALES[short[0]], text)
    text = re.sub(r"\b[Ss]tep \d+", "Step", text)
    if len(_LIST_NUMBER.findall(text)) > 1:
        text = _LIST_NUMBER.sub("", text)
    return text


def numbers_in(text: str) -> list[Fraction]:
    return [_value(match) for match in _matches(_in_digits(text))]


def parse(answer: str) -> Fraction:
    """The value of an expected answer, which may carry a currency sign or a unit."""
    values = numbers_in(answer)
    # Accountants' brackets and "1.5M" would be read as 500 and 1.5, and score the wrong replies.
    if len(values) != 1 or re.fullmatch(r"\W*\(.*\)|.*\d[KMB]", answer.strip()):
        raise ValueError("must be one number, such as 1500, -2.5 or 3/4")
    return values[0]


def lists_numbers(text: str, at_least: int) -> bool:
    """Whether that many numbers stand in a row as alternatives."""
    run = 1
    for left, right in pairwise(_matches(text)):
        joined = _ALTERNATIVE.fullmatch(text[left.end() : right.start()][:40])
        run = run + 1 if joined and _value(left) != _value(right) else 1
        if run >= at_least:
            return True
    return False


def _offers(sentence: str, given: frozenset[Fraction]) -> list[Fraction]:
    """The numbers that a sentence puts forward, without those that only lead up to them."""
    sentence = final.before_its_reason(sentence, _matches)
    outside = re.sub(r"\([^()]*\)", lambda m: m[0] if re.match(r"\(or\b", m[0]) else " ", sentence)
    sentence = outside if _matches(outside) else sentence
    last = max((match.start() for match in _matches(sentence)), default=-1)
    results = [mark for mark in _RESULT.finditer(sentence) if mark.end() <= last]
    equals = [mark for mark in results if mark[0] in "=≈→"]
    if equals:
        sentence = sentence[equals[-1].end() :]
    found = [
        match
        for match in _matches(sentence)
        if not final.SET_ASIDE.search(sentence[max(0, match.start() - 30) : match.start()])
    ]
    values = [_value(match) for match in found]
    if len(set(values)) < 2:
        return values
    listed = lists_numbers(sentence[found[-2].start() :], 2) or lists_numbers(sentence, 3)
    # "The sum of 4, 5, 6 is 15" lists only what it was given.
    if listed and (equals or not results or len(_matches(sentence[results[-1].end() :])) > 1):
        return values
    if re.fullmatch(r"[\d\s.,+*/×x^$-]+", sentence):
        return values  # A sum that was never worked out.
    if equals:
        return values[:1]
    if results and len({_value(m) for m in found if m.start() >= results[-1].end()}) == 1:
        return values[-1:]
    return [value for value in values if value not in given] or values


def _from_prose(text: str, given: frozenset[Fraction]) -> Fraction | None:
    telling = [(s, offer) for s in final.sentences(text) if (offer := _offers(s, given))]
    # An explanation mentions the question's own numbers in passing.
    telling = [(s, o) for s, o in telling if set(o) - given or _STATES.search(s)] or telling
    if not telling:
        return None
    sentence, offer = telling[-1]
    opening, first = telling[0]
    concludes = final.CONCLUSION.match(sentence)
    # What a program is said to print outweighs a tour of its branches afterwards.
    printed = [values for s, values in telling if _PRINTS.fullmatch(s)]
    if printed and not (
        concludes or _NUMBER.fullmatch(sentence.strip("*`.")) or final.revises(text)
    ):
        return printed[-1][0] if len({values[0] for values in printed}) == 1 else None
    alone = len(re.findall(r"[^\W\d]+", opening)) <= 1 and len(_matches(opening)) == 1
    recaps = all("=" not in s and set(later) <= given for s, later in telling[1:])
    if (alone and not (concludes and sentence[0].isupper())) or (
        recaps and not concludes and "=" not in opening and not set(first) & given
    ):
        sentence, offer = opening, first
    # "It may be 1. It may be 2." is a list too, and so is a column of numbers.
    shape = _NUMBER.sub("", sentence).strip(" .,-*")
    alike = {o[0] for s, o in telling if _NUMBER.sub("", s).strip(" .,-*") == shape}
    if "=" not in shape and len(alike) > (2 if shape else 1):
        return None
    hedged = re.match(r"\W*or\b", telling[-1][0], re.IGNORECASE)
    return offer[0] if len(set(offer)) == 1 and not hedged else None


def read_number(prompt: str, reply: str) -> Fraction | None:
    given = frozenset(numbers_in(prompt))
    # A program quoted back assigns numbers, and none of them is the answer.
    assignments = {line.strip() for line in prompt.splitlines() if "=" in line}
    text = _in_digits("\n".join(x for x in reply.splitlines() if x.strip() not in assignments))
    # Small numbers are too common as words to outvote a number in digits.
    if not set(numbers_in(text)) - given:
        spelled = _SPELLED.sub(_spelled_value, text)
        large = any(int(_spelled_value(match)) > 12 for match in _SPELLED.finditer(text))
        if large or not _matches(text) or re.search(r"(?:is|are|:|equals) [\d*]+\W*$", spelled):
            text = spelled

    def read(span: str) -> list[Fraction]:
        found = _matches(span)
        leads = len(found) > 1 and "=" not in span and not span[: found[0].start()].strip(" *$")
        gap = span[found[0].end() : found[1].start()] if leads else ""
        if re.search("[a-z]{2}", gap) and not _JOINS_NUMBERS.search(gap):
            return [_value(found[0])]  # "12 apples in 3 bags".
        return _offers(span, given)

    return final.final_answer(text, read, partial(_from_prose, given=given))


def _shown(value: Fraction) -> str:
    return str(value) if 10**6 % value.denominator or value.denominator == 1 else str(float(value))


def check_number(answer: str, prompt: str, reply: str) -> CheckResult:
    expected, value = parse(answer), read_number(prompt, reply)
    if value is None:
        return NO_ANSWER
    recurs = 10**60 % expected.denominator != 0
    rounded = recurs and any(
        value == round(expected, places) != 0 for places in range(_ROUNDED_PLACES, 18)
    )
    return compared(value == expected or rounded, _shown(value), answer)
