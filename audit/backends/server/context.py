"""Finds the prompts that are too long for a server, which states its context unreliably."""

from bisect import bisect_left
from collections.abc import Callable, Mapping

from audit.records import Generation, Response

_TOO_LARGE = ("HTTP 400", "HTTP 413", "HTTP 422")
_SMALLEST_CONTEXT = 256  # A lower count for a long prompt is a placeholder, not a cut.


def turned_away(ask: Callable[[Generation], Response], asked: Mapping[int, Generation]) -> set[int]:
    """Only a few of the prompts are tried."""

    def is_turned_away(index: int) -> bool:
        response, words = ask(asked[index]), len(_text(asked[index]).split())
        # Some cut a prompt without a word. No tokenizer gives fewer tokens than there are words.
        was_cut = _SMALLEST_CONTEXT <= response.prompt_tokens < words * 0.9
        return response.error in _TOO_LARGE or was_cut

    by_length = sorted(asked, key=lambda index: len(_text(asked[index])))
    if not by_length or not is_turned_away(by_length[-1]):
        return set()
    return {*by_length[bisect_left(by_length, True, hi=len(by_length) - 1, key=is_turned_away) :]}


def _text(request: Generation) -> str:
    turns = request.prompt
    return turns if isinstance(turns, str) else " ".join(turn.content for turn in turns)
