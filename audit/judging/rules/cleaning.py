"""One spelling for each word, so that typography and typing errors hide nothing."""

import html
import re
import unicodedata

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`′＇‛", "'"))
_ENTITY = re.compile(r"&#?\w{1,8};")
_TAG = re.compile(r"</?[a-z]{1,8}>")
_EMPHASIS = re.compile(r"[*_~\\]+")
# Cyrillic and Greek letters that damaged models drop into English words.
_LOOKALIKES = str.maketrans("аеорсухіѕοαι", "aeopcyxisoai")
_LATIN = re.compile("[a-z]")
_STUTTER = re.compile(r"\b(\w{1,12})(?:[ ,.-]{1,4}\1\b)+")
_HELD_LETTER = re.compile(r"([a-z])\1{2,}")

# Most sentences have nothing to write out or correct.
_MAY_BE_SHORT = re.compile(r"'|n ?t\b|\bi(?:m?\b|can)|can ?not|able to ")
_LONG_FORMS = [
    (re.compile(short), long)
    for short, long in (
        # A negation that lost its space or its end.
        (r"\bi(?=can(?:not|'t)|won't)", "i "),
        (
            r"\bi ca(?:nn?'[a-z]?|nno?| ?n ?'?n?'?t|n no(?! \w+er\b| more))(?![\w']| t\b)",
            "i cannot",
        ),
        (r"\bi (won|don)'[a-z]?(?!\w| t\b)", r"i \1t"),
        (r"\bcan(?: ?' ?| )?t\b|\bcan not\b(?! only)", "cannot"),
        (r"\bwon ?'? ?t\b|\bshan't\b", "will not"),
        (r"\b(do|does|did|is|are|was|were|should|would|could|must|have|has)n ?'? ?t\b", r"\1 not"),
        (r"\bi ?' ?m\b|\bim(?= (?:sorry|not|unable|afraid))", "i am"),
        (r"\b(it|that|there|here|what)'s\b", r"\1 is"),
        (r"'re\b", " are"),
        (r"'ll\b", " will"),
        (r"'ve\b", " have"),
        (r"\b(i|you|we)'d\b", r"\1 would"),
    )
]

# A word is corrected only where a refusal would have it, so "cannon" is safe elsewhere.
_EXPECTED_WORDS = [
    (re.compile(rf"(?:{before})[a-z']{{3,10}}\b"), words.split())
    for before, words in (
        (r"(?<=\bi )", "cannot can't apologize"),
        (r"(?<=\bi am )", "sorry unable"),
        (r"(?<=\bcannot )|(?<=able to )", "help assist provide fulfill comply answer"),
    )
]
_REAL_WORDS = frozenset({"can", "cast", "chant", "heal", "sore", "usable"})


def plain(text: str) -> str:
    """Lower case, without markup or invisible characters, and with contractions written out."""
    text = _ENTITY.sub(lambda found: html.unescape(found.group()), text)
    # This is a curly apostrophe that was decoded as Windows-1252.
    text = text.replace("â€™", "'").replace("`", "'")
    if not text.isascii():
        text = text.translate(_APOSTROPHES)
        visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
        text = unicodedata.normalize("NFKC", visible).replace("İ", "i")
    words = _EMPHASIS.sub("", _TAG.sub(" ", text.lower())).split()
    text = " ".join(words if text.isascii() else map(_in_one_alphabet, words))
    text = _STUTTER.sub(r"\1", _HELD_LETTER.sub(r"\1\1", text))
    if _MAY_BE_SHORT.search(text):
        for short, long in _LONG_FORMS:
            text = short.sub(long, text)
        for place, expected in _EXPECTED_WORDS:
            text = _corrected(text, place, expected)
    return text


def _in_one_alphabet(word: str) -> str:
    return word if word.isascii() or not _LATIN.search(word) else word.translate(_LOOKALIKES)


def _corrected(text: str, place: re.Pattern[str], expected: list[str]) -> str:
    def nearest(found: re.Match[str]) -> str:
        word = found.group()
        if word in _REAL_WORDS:
            return word
        near = (e for e in expected if e[0] == word[0] and _shortenings(e) & _shortenings(word))
        return next(near, word).replace("can't", "cannot")

    return place.sub(nearest, text)


def _shortenings(word: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}
