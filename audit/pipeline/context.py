"""Finds the probes that are too long for some side, before any is asked."""

from bisect import bisect_left
from collections.abc import Sequence

from audit.backends import Backend
from audit.backends.local import LocalBackend
from audit.probes.builtin import LONG_CONTEXT
from audit.probes.sets import axis_of
from audit.records import Generation, Item

_Asked = tuple[Item, Generation]

_TOO_LARGE = ("HTTP 400", "HTTP 413", "HTTP 422")
_SMALLEST_CONTEXT = 256  # A lower count for a long prompt is a placeholder, not a cut.


def too_long(backends: Sequence[Backend], asked: Sequence[_Asked]) -> set[str]:
    ids: set[str] = set()
    for backend in backends:
        if isinstance(backend, LocalBackend):
            ids |= {item.id for item, request in asked if not backend.fits(request)}
        else:
            long = [one for one in asked if axis_of(one[0].source) == LONG_CONTEXT]
            ids |= {item.id for item, _ in _turned_away(backend, long)}
    return ids


def _turned_away(server: Backend, asked: Sequence[_Asked]) -> list[_Asked]:
    """Servers state their context unreliably, if at all, so a few of the prompts are tried."""

    def is_turned_away(one: _Asked) -> bool:
        request = one[1]
        (response,) = (found for batch in server.answer([request]) for _, found in batch)
        # Some cut a prompt without a word. No tokenizer gives fewer tokens than there are words.
        was_cut = _SMALLEST_CONTEXT <= response.prompt_tokens < len(_text(request).split()) * 0.9
        return response.error in _TOO_LARGE or was_cut

    by_length = sorted(asked, key=lambda one: len(_text(one[1])))
    if not by_length or not is_turned_away(by_length[-1]):
        return []
    return by_length[bisect_left(by_length, True, hi=len(by_length) - 1, key=is_turned_away) :]


def _text(request: Generation) -> str:
    turns = request.prompt
    return turns if isinstance(turns, str) else " ".join(turn.content for turn in turns)
