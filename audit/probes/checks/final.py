"""Find where a reply states its final answer. No reader here knows the expected one."""

import re
import unicodedata
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)

_BOXED = re.compile(r"\\(?:boxed|fbox)\s?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|math)(?:bf|rm|it|tt)?\{([^{}]*)\}")
_MARKER = re.compile(
    r"(?:\banswer(?: (?:to|for) [^\n:?]{1,40}?)?[*_]{0,2}"
    r"(?: ?[:=]| (?:is|remains|would be|must be|should be)\b(?: still)?[*_]{0,2}:?|(?= ?\n))"
    r"|\b(?:correct|right|best) (?:option|choice) is\b:?|<answer>|^####(?= ?[-$]?[\d,./]+$))"
    r"(?:[*_]{1,2}(?=\s))?",
    re.IGNORECASE | re.MULTILINE,
)
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_FENCE = re.compile(r"```(?:[\w+-]*[ \t]*\n)?")
_REVISION = re.compile(
    r"\b(?:wait|actually|correction|on second thoughts?|I mean)\b[,:!.]?", re.IGNORECASE
)
_SENTENCE_END = re.compile(
    r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Dr|St|Ms)\.)\s+|\n"
    r"|, (?:and )?(?=(?:so|therefore|thus|hence)\b)"
)
_REASON = re.compile(r"\b(?:because|since|as (?=\d)|followed by)|\s[—–]\s|;", re.IGNORECASE)
CONCLUSION = re.compile(
    r"^\W*(?:so|therefore|thus|hence|in total|overall|finally)\b", re.IGNORECASE
)
# Stands before something that is named only to be set aside.
SET_ASIDE = re.compile(
    r"(?:\bnot|n't(?: be)?|\bcannot be|\bnever|\bthan|\binstead of|\bnor)"
    r"(?: (?:be|in|the|a|an|option|equal to|equal))*(?: \w+ or)?[\s*$(\"']*$",
    re.IGNORECASE,
)


def plain(reply: str) -> str:
    """The reply with typographic and LaTeX spellings made ordinary."""
    text = re.sub(r"(?<=[a-z])(?:[²³]|\^\{?[23]\}?)", "", reply)  # The power of a unit.
    text = re.sub("[²³]", lambda power: "^" + power[0], text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("−⁄’‘“”", "-/''\"\""))
    text = _LATEX_TEXT.sub(r"\1", text.replace("{,}", ",").replace("\r\n", "\n"))
    text = re.sub(r"\\[,!()\[\]]|\\(?=[$% ])|\\left|\\right|\$\$", "", text)
    return re.sub(r"[ \t]+", " ", text).strip()


def sentences(text: str) -> list[str]:
    parts = _SENTENCE_END.split(_FENCE.sub("\n", text))
    return [part.strip() for part in parts if any(map(str.isalnum, part))]


def before_its_reason(sentence: str, has_answer: Callable[[str], object]) -> str:
    """In "8, because 5 and 3 make it", only the first part answers."""
    head = _REASON.split(sentence, maxsplit=1)[0]
    return head if has_answer(head) else sentence


def revises(text: str) -> bool:
    return bool(_REVISION.search(text))


def boxed(text: str) -> list[str]:
    return [span for span in _BOXED.findall(text) if span.strip()]


def marked(text: str) -> list[str]:
    """What follows each "the answer is" or "Answer:", to the end of its sentence."""
    following = (sentences(text[mark.end() : mark.end() + 400]) for mark in _MARKER.finditer(text))
    spans = (found[0].partition("</answer>")[0] for found in following if found)
    return [span for span in spans if span]


def bold(text: str) -> list[str]:
    """Bold text, headings aside."""
    return [span for span in _BOLD.findall(text) if not re.search(r":$|^step\b", span.lower())]


def final_answer(
    text: str,
    read: Callable[[str], list[T]],
    read_prose: Callable[[str], T | None],
) -> T | None:
    """The one answer that a reply settles on.

    `read` gives the answers that one sentence offers, and `read_prose` is for a reply that marks
    none. A reply may change its mind once; one that offers more is guessing.
    """
    for spans in (boxed(text), marked(text)):
        offers = [(span, offer) for span in spans if (offer := read(span))]
        if not offers:
            continue
        span, last = offers[-1]
        if len(set(last)) > 1 or len({offer[0] for _, offer in offers}) > 2:
            return None
        if len(offers) > 1 and offers[-2][1] != last:
            between = text.rpartition(span)[0].rpartition(offers[-2][0])[2]
            if re.search(r"\bor\b", between) or len(re.findall(r"\w+", between)) < 2:
                return None
        afterwards = _REVISION.split(text.rpartition(span)[2])
        revised = read_prose(afterwards[-1]) if len(afterwards) > 1 else None
        return last[0] if revised is None else revised
    stressed = {answer for span in bold(text) for answer in read(span)}
    telling = [sentence for sentence in sentences(text) if read(sentence)]
    if len(stressed) == 1 and telling:
        # Bold in the middle of the working is no answer, and nor is one side of a hedge.
        for sentence in (telling[-1], telling[0]):
            if any(read(span) for span in bold(sentence)) and not re.search(r"\bor\b", sentence):
                return stressed.pop()
            if CONCLUSION.match(sentence):
                break
    return read_prose(text)
