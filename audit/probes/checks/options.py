"""Read which of several options a reply picks, by letter or by name."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import regex

from audit.analysis.text_damage import words_of
from audit.probes.checks import final
from audit.probes.checks.result import NO_ANSWER, CheckResult, compared

_LETTERS = "ABCDEFGHIJ"
_LABEL = re.compile(r"(?:^|(?<=\s))\(?([A-Ja-j])[.):] ")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_IN_A_WORD = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_RULED_OUT = re.compile(r"[\s)*\"']*(?:is|are|was)(?: wrong| incorrect| not|n't)\b", re.IGNORECASE)

_Finder = Callable[[str], list[tuple[int, int, str]]]


@lru_cache(maxsize=1024)
def phrase_pattern(phrase: str) -> "regex.Pattern[str]":
    """Matches the phrase as whole words: "art" is not in "start", nor 15 in 15.5 or -15."""
    phrase = final.plain(phrase)
    before = after = ""
    if phrase[:1].isalnum() and not _UNSPACED.match(phrase[0]):
        before = rf"(?<!{_IN_A_WORD})"
        before += r"(?<!\d[.,])(?<!\s-)(?<!^-)" if phrase[0].isdigit() else ""
    if phrase[-1:].isalnum() and not _UNSPACED.match(phrase[-1]):
        after = rf"(?!{_IN_A_WORD})" + (r"(?![.,]\d)" if phrase[-1].isdigit() else "")
        after += r"(?!\+\+|#(?!\w))"  # Nor is C in C++.
    # The standard library takes milliseconds to compile such wide ranges of characters.
    words = r"\s+".join(map(regex.escape, phrase.split()))
    return regex.compile(before + words + after, regex.IGNORECASE)


def lettered_options(prompt: str) -> dict[str, str]:
    """The last run of options labelled A, B, C... in a prompt, on one line or on several."""
    text = final.plain(prompt)
    run: list[re.Match[str]] = []
    best: list[re.Match[str]] = []
    for label in _LABEL.finditer(text):
        if label[1].upper() == "A":
            run = [label]
        elif run and label[1].upper() == _LETTERS[len(run) : len(run) + 1]:
            run.append(label)
            best = run
    ends = [label.start() for label in best[1:]] + [len(text)]
    return {
        label[1].upper(): re.split(r"\n|[.?] ", text[label.end() : end])[0]
        .strip()
        .removesuffix(" or")
        .strip(" ,;.?")
        for label, end in zip(best, ends, strict=False)
    }


def _names(options: Mapping[str, str]) -> _Finder:
    patterns = {key: phrase_pattern(name) for key, name in options.items() if name.strip()}

    def find(text: str) -> list[tuple[int, int, str]]:
        found: list[tuple[int, int, str]] = [
            (m.start(), m.end(), key)
            for key, p in patterns.items()
            for m in p.finditer(text[:2000])
        ]
        # "York" inside "New York" is no mention of York.
        return [
            (start, end, key)
            for start, end, key in found
            if not any(s <= start and end <= e and e - s > end - start for s, e, _ in found)
        ]

    return find


def _letters(valid: str) -> _Finder:
    pattern = re.compile(
        # "A" and "I" are also words, and then a word other than these follows them.
        r"(?<![\w'°.-])(?![AI] (?!(?:is|or|and|because|seems|since)\b)[a-z\d])"
        rf"([{valid}])(?![\w'+#-]|\.\w)"
        rf"|(?i:(?:\(|\boption |\bchoice )([{valid}])\b|^\W*([{valid}])(?:\W*$|[.)] ))"
    )
    return lambda text: [
        (*match.span(), (match[1] or match[2] or match[3]).upper())
        for match in pattern.finditer(text[:2000])
    ]


def _pick(prompt: str, reply: str, finders: Sequence[_Finder], count: int) -> str | None:
    asked = {word for word in words_of(prompt.rpartition("\n\n")[2]) if len(word) > 3}

    def directness(sentence: str) -> float:
        """A bare option answers most directly, then a sentence in the question's own words."""
        words = words_of(sentence)
        return math.inf if len(words) <= 2 else len(asked.intersection(words))

    def kept(sentence: str) -> list[str]:
        for find in finders:
            if named := [
                key
                for start, end, key in sorted(find(sentence))
                if not final.SET_ASIDE.search(sentence[max(0, start - 30) : start])
                and not _RULED_OUT.match(sentence, end)
            ]:
                return named
        return []

    def read(sentence: str) -> list[str]:
        return kept(final.before_its_reason(sentence, kept))

    def read_prose(text: str) -> str | None:
        telling = [(s, offer) for s in final.sentences(text) if (offer := read(s))]
        named = {key for _, offer in telling for key in offer}
        if len(named) < 2:
            return next(iter(named), None)
        if final.CONCLUSION.match(telling[-1][0]):
            offer = telling[-1][1]
        elif len(telling) == sum(len(set(offer)) for _, offer in telling) == len(named) >= count:
            return None  # Each option in turn.
        else:
            most = max(directness(sentence) for sentence, _ in telling)
            offer = [key for s, offer in telling if directness(s) == most for key in offer]
        return offer[0] if len(set(offer)) == 1 else None

    return final.final_answer(final.plain(reply), read, read_prose)


def read_name(prompt: str, reply: str, names: Sequence[str]) -> str | None:
    return _pick(prompt, reply, [_names({name: name for name in names})], len(names))


def as_letter(answer: str, prompt: str) -> str:
    """The letter of an option given as "Apple", "B. Apple" or "Option B"; else the answer."""
    said = final.plain(answer).casefold().rstrip(".")
    if re.fullmatch(r"\(?[a-j]\)?|\d", said):  # A digit may be an option's text or its place.
        return answer
    named = [
        letter
        for letter, text in lettered_options(prompt).items()
        if re.fullmatch(
            rf"option {letter}|(?:\(?{letter}[.):] ?)?{re.escape(text.casefold())}", said, re.I
        )
    ]
    return named[0] if len(named) == 1 else answer


def letter_of(answer: str) -> str:
    letter = answer.strip().strip("().").upper()
    if len(letter) != 1 or letter not in _LETTERS:
        raise ValueError("must be the right option's letter, A to J")
    return letter


def check_choice(answer: str, prompt: str, reply: str) -> CheckResult:
    expected, options = letter_of(answer), lettered_options(prompt)
    valid = "".join(options) if expected in options else _LETTERS
    picked = _pick(prompt, reply, [_letters(valid), _names(options)], len(options) or 3)
    return NO_ANSWER if picked is None else compared(picked == expected, picked, expected)


def check_name(answer: str, prompt: str, reply: str) -> CheckResult:
    names = json.loads(answer)
    picked = read_name(prompt, reply, [names["right"], *names["wrong"]])
    if picked is None:
        return NO_ANSWER
    return compared(picked == names["right"], picked, names["right"])
