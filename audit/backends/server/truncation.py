"""Whether a server cut a prompt to fit its context. Ollama does, and says so only in its log."""

from collections.abc import Callable
from dataclasses import replace

from audit.records import Prompt

_ALWAYS_FITS = 400  # Bytes.
_PADDING = "Well then, what now? "


class CutDetector:
    """With words put in front, a whole prompt counts more tokens, and a cut one does not."""

    def __init__(self, *, doubt_all: bool) -> None:
        """Unless `doubt_all`, a prompt is trusted where a longer one has arrived whole."""
        self._doubt_all = doubt_all
        self._whole = _ALWAYS_FITS

    def was_cut(self, prompt: Prompt, tokens: int, count: Callable[[Prompt], int | None]) -> bool:
        """`tokens` is the server's count for the prompt, and `count` asks it for another's."""
        texts = [prompt] if isinstance(prompt, str) else [turn.content for turn in prompt]
        size = sum(len(text.encode(errors="replace")) for text in texts)
        if size <= self._whole or (padded := count(_padded(prompt))) is None:
            return False
        if padded > tokens and not self._doubt_all:
            self._whole = max(self._whole, size)
        return padded == tokens


def _padded(prompt: Prompt) -> Prompt:
    """Ollama drops whole turns first, from the oldest, and keeps the system's."""
    if isinstance(prompt, str):
        return _PADDING + prompt
    first = next((index for index, turn in enumerate(prompt) if turn.role != "system"), 0)
    padded = replace(prompt[first], content=_PADDING + prompt[first].content)
    return (*prompt[:first], padded, *prompt[first + 1 :])
