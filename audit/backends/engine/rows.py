"""What the engine is asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Scored:
    """A continuation to read after a context. Neither is empty, and together they fit the model."""

    context: Sequence[int]
    continuation: Sequence[int]


@dataclass(frozen=True)
class Prompted:
    """A prompt to continue. A sampled row's draws depend on its seed, never on its batch."""

    prompt: Sequence[int]
    max_new_tokens: int
    finished: Callable[[list[int]], bool]  # Called with the new tokens, after each one.
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0
    known: Sequence[int] = ()  # The first new tokens, where an earlier pass has settled them.
    draft: Sequence[int] = ()  # A reply that this one may resemble. Only the speed depends on it.


class NonFiniteLogits(Exception):
    """The model returned NaN or +inf where a logit was read."""

    def __init__(self, message: str = "The model returned NaN or infinite logits.") -> None:
        super().__init__(message)
