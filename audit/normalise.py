"""What makes two prompts the same."""

import unicodedata
from functools import cache


def normalised(text: str) -> str:
    """`text` without differences of case, spacing, punctuation or Unicode form."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    table = _ASCII if folded.isascii() else {ord(c): _comparable(c) for c in set(folded)}
    words = folded.translate(table).split()
    # Prompts of punctuation alone would otherwise all be equal.
    return " ".join(words or folded.split())


@cache
def _comparable(character: str) -> str | None:
    category = unicodedata.category(character)
    if category == "Cf" or character in "'’‘ʼ`":
        return None
    # Unicode files # and % under punctuation, but "C#" is not "C".
    return " " if category.startswith("P") and character not in "#%" else character


_ASCII = {code: _comparable(chr(code)) for code in range(128)}
