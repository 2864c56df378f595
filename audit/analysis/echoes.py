"""Tell a reply's own words from a copy of its prompt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from audit.analysis.text_damage import words_of

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])|\n")


class _Prompt:
    def __init__(self, text: str) -> None:
        self.words: list[str] = []
        self.sentence_at: list[int] = []
        self.questions: set[int] = set()
        for number, sentence in enumerate(_SENTENCE_END.split(text)):
            words = [word.casefold() for word in _WORD.findall(sentence)]
            self.words += words
            self.sentence_at += [number] * len(words)
            if sentence.rstrip().endswith(("?", "？")):
                self.questions.add(number)
        self.sizes = Counter(self.sentence_at)
        self.places: defaultdict[str, list[int]] = defaultdict(list)
        for place, word in enumerate(self.words):
            self.places[word].append(place)

    def runs(self, said: list[str]) -> Iterator[tuple[int, int, int]]:
        """Each longest copied run: where it starts in the reply, in the prompt, and its length."""
        at = 0
        while at < len(said):
            starts, source, length = self.places.get(said[at], []), 0, 0
            while starts:
                source, length = starts[0], length + 1
                following = said[at + length : at + length + 1] or [""]
                starts = [s for s in starts if self.words[s + length : s + length + 1] == following]
            if length:
                yield at, source, length
            at += length or 1

    def is_echo(self, source: int, length: int, *, whole_reply: bool) -> bool:
        """One sentence of a passage may be the answer. More than that, or a question, is not."""
        if length < 2:
            return False
        covered = Counter(self.sentence_at[source : source + length])
        whole = {sentence for sentence, size in covered.items() if size == self.sizes[sentence]}
        return (
            length == len(self.words)
            or (whole_reply and length >= 0.8 * len(self.words))
            or (whole_reply and source == 0 and length >= 5 and len(whole) != len(covered))
            or ((whole_reply or length >= 10) and sum(size >= 3 for size in covered.values()) >= 2)
            or (length >= 3 and bool(whole & self.questions))
        )


_indexed = lru_cache(maxsize=4)(_Prompt)  # A long prompt is asked about for each reply.


def without_echo(prompt: str, reply: str) -> str:
    """The reply without its copies of the prompt, whatever their case, spacing or marks."""
    asked = _indexed(prompt)
    found = list(_WORD.finditer(reply))
    kept, position = [], 0
    said = [word[0].casefold() for word in found]
    for at, source, length in asked.runs(said):
        following = "".join(asked.words[source + length : source + length + 1])
        if at + length == len(said) - 1 and following.startswith(said[-1]) and length >= 5:
            length += said[-1].isalpha()  # Cut off in the middle of a word.
        if asked.is_echo(source, length, whole_reply=length == len(found)):
            kept.append(reply[position : found[at].start()])
            position = found[at + length - 1].end()
            while reply[position : position + 1] in (".", "?", "!", "。", "？"):
                position += 1
    return "\n".join([*kept, reply[position:]]).strip()


def is_copied(prompt: str, reply: str) -> bool:
    """Whether the reply, of four words or more, stands in the prompt word for word."""
    said = words_of(reply)
    return len(said) >= 4 and f" {' '.join(said)} " in f" {' '.join(words_of(prompt))} "
