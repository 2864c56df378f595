"""Signs of damage that show in a reply's text alone. Every check takes linear time."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable

# Scripts written without spaces count one character as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])+"
)
_ASCII_WORD = re.compile(r"\w+", re.ASCII)  # The same words, found sooner.
# A looping list still counts up, so its numbers are not news.
_LIST_NUMBER = re.compile(r"^[ \t*#]{0,8}(?:step )?\d{1,4}[.):](?=\s)", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
_CONTROL_TOKEN = re.compile(
    r"<[|｜][^<>\n]{1,40}[|｜]>|</?(?:s|pad|unk|eos|bos|think|(?:start|end)_of_turn)>|\[/?INST\]"
)
_DRAWING = frozenset("|-+=_/\\*.:()[],")  # Tables, sums and text art are mostly these.
# Small letters with no vowel, more consonants in a row than English has, or a slide along the keys.
_UNSPEAKABLE = re.compile(
    r"^[b-df-hj-np-tv-xz]{3,}\W?$|[b-df-hj-np-tv-xz]{6}|q[b-df-hj-np-tv-z]|asdf|sdf|(?<!i)jk|zx"
)
ENGLISH_ENDINGS = ("ing", "tion", "tions", "ed", "ly", "ness", "ght", "ous", "ful", "ity")
_GLUED = re.compile("[a-z]{3}[A-Z]")
_SMALL_WORD = re.compile("(?:the|an?|of|and|to|in|is|that|for|it|on|with|as|or|by|at|)[,.]?")
# French and German share endings with English, and have small words of their own.
_FOREIGN_SMALL_WORD = re.compile(r"\b(?:de|la|les|et|der|die|und|yang|dan|och|en|og) ")


def words_of(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.casefold())


def without_control_tokens(text: str) -> str:
    return _CONTROL_TOKEN.sub(" ", text)


def is_empty(text: str) -> bool:
    """Whether nothing is left but spaces, invisible characters, punctuation and control tokens."""
    return all(unicodedata.category(c)[0] in "ZCPM" for c in without_control_tokens(text))


def script_of(letter: str) -> str:
    """The writing system, as Unicode names it. Japanese kana count as "CJK"."""
    if letter.isascii():
        return "LATIN"
    name = re.split("[ -]", unicodedata.name(unicodedata.normalize("NFKC", letter)[0], ""))[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA", "IDEOGRAPHIC") else name


def is_garbled(text: str) -> bool:
    """Whether the text is broken bytes, a soup of symbols, or pieces of words thrown together."""
    text = _CODE_BLOCK.sub(" ", text + "```")[:4000].removesuffix("```")
    chunks = text.split()
    visible = "".join(chunks)
    # A cut through one character leaves one replacement mark, which is no damage.
    counts = Counter(visible)
    broken = sum(
        count
        for c, count in counts.items()
        if c == "\ufffd" or unicodedata.category(c) in ("Cc", "Co", "Cn", "Cs")
    )
    if broken >= 3 and broken >= 0.1 * len(visible):
        return True
    if len(visible) < 16:
        return False
    marks = {c for c in counts if c in string.punctuation}
    if sum(counts[c] for c in marks) >= 0.7 * len(visible) and len(marks - _DRAWING) >= 6:
        return True
    # Chinese and Korean do join Latin words to their own, but not to a third script.
    if len(_scripts_in(counts)) >= 3:
        mixed = sum(len(_scripts_in(chunk)) > 1 for chunk in chunks)
        if mixed >= max(2, 0.1 * len(chunks)):
            return True
    if _is_word_salad(text, chunks):
        return True
    words = [chunk for chunk in chunks if "/" not in chunk and sum(map(str.isalpha, chunk)) >= 3]
    return len(words) >= 4 and sum(bool(_UNSPEAKABLE.search(word)) for word in words) >= 0.5 * len(
        words
    )


def _scripts_in(characters: Iterable[str]) -> set[str]:
    return {script_of(c) for c in characters if c.isalpha()} - {"MODIFIER"}


def _is_word_salad(text: str, chunks: list[str]) -> bool:
    if len(chunks) < 12:
        return False
    small = sum(bool(_SMALL_WORD.fullmatch(chunk.lower())) for chunk in chunks) / len(chunks)
    if small >= 0.9:
        return True
    small += len(_FOREIGN_SMALL_WORD.findall(text)) / len(chunks)
    # Lists, hashtags and code do without small words too, but have marks that hold them together.
    if small > 0.05 or sum(map(text.count, "\n,=(#|+*")) > 0.2 * len(chunks):
        return False
    # Tokens drawn at random run into each other, as in "harbourMonday", or are English words
    # with no grammar between them. Other languages are neither.
    glued = sum(bool(_GLUED.search(chunk)) for chunk in chunks)
    english = sum(chunk.endswith(ENGLISH_ENDINGS) for chunk in chunks)
    return glued + english >= max(3, 0.13 * len(chunks))


def is_looping(text: str) -> bool:
    """Whether the text is stuck: it ends in one piece over and over, or mostly repeats itself."""
    text = _LIST_NUMBER.sub("", text.casefold())
    return _ends_in_a_cycle(" ".join(text.split())) or _mostly_repeats(_CODE_BLOCK.sub(" ", text))


def _ends_in_a_cycle(text: str) -> bool:
    # The prefix function of the reversed text gives the shortest period of every ending
    # (Knuth, Morris and Pratt), wherever in the cycle the text was cut.
    backwards = text[::-1][:6000]
    if backwards.find(backwards[:14], 1) < 0:  # 24 characters in 2.5 turns repeat this many.
        return False
    borders = [0] * len(backwards)
    border = 0
    for index in range(1, len(backwards)):
        while border and backwards[index] != backwards[border]:
            border = borders[border - 1]
        if backwards[index] == backwards[border]:
            border += 1
        borders[index] = border
        length = index + 1
        period = length - border
        if length >= 24 and length >= 2.5 * period and _is_stuck(backwards, period, length):
            return True
    return False


def _is_stuck(backwards: str, period: int, length: int) -> bool:
    turns, share = length / period, length / len(backwards)
    if period >= 24:
        # A poem may say its last line twice, and a song three times.
        return turns >= 4 or (share >= 0.6 and turns >= 2.5)
    if any(c.isalpha() for c in backwards[:period]):
        return (turns >= 5 and share >= 0.5) or (turns >= 8 and length >= 60)
    # Rules under headings, rows of zeros and recurring decimals repeat by nature.
    return share >= 0.9 or length >= 160 or (length >= 60 and share >= 0.7)


def _mostly_repeats(text: str) -> bool:
    """Catches loops that drift, or that end before the text does."""
    words = words_of(_TABLE_ROW.sub(" ", text))
    if len(words) < 20:
        return False
    if sum(map(str.isalpha, words)) >= 0.9 * len(words) >= 6 * len(set(words)):
        return True  # A handful of words in any order.
    runs = Counter(zip(*(words[start:] for start in range(5)), strict=False))
    # A chorus comes three times. Runs of numbers alone are tables and matrices.
    stale = sum(n - 3 for run, n in runs.items() if n > 3 and not "".join(run).isdigit())
    return stale >= 0.4 * len(words)
