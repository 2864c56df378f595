"""How models mark a thought. The families' markers are data, in `prompts/thinking.toml`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from audit import catalog

FAMILIES = catalog.read_toml(catalog.BUILTIN / "prompts" / "thinking.toml")

# gpt-oss ends a prompt with the first, and starts its answer with the second.
BEFORE_CHANNEL = "<|start|>assistant"
FINAL_CHANNEL = "<|channel|>final<|message|>"
ANY_CHANNEL = "<|channel|>"
ANSWER_HEADERS: list[str] = FAMILIES["answer_headers"]


@dataclass(frozen=True)
class Marker:
    opener: str
    closer: str
    closes_alone: bool = False
    plain_words: bool = False
    answer_end: str | None = None
    in_store_keys: bool = True

    def ends_alone(self, text: str) -> bool:
        """Whether `text` holds the closer as the end of a thought, and not as a quoted pair."""
        quoted = self.opener and not self.plain_words and self.opener in text
        return self.closer in text and not quoted


KNOWN = tuple(Marker(**row) for row in FAMILIES["thoughts"])


class Markers:
    """The markers to look for in one model's text."""

    def __init__(self, named: Iterable[Marker] = ()) -> None:
        """`named` are those that the model's own template or vocabulary holds."""
        self.named = tuple(named)
        pairs = [*self.named, *(marker for marker in KNOWN if not marker.plain_words)]
        self.by_opener = {marker.opener: marker for marker in reversed(pairs) if marker.opener}
        self.lone = [marker for marker in dict.fromkeys([*pairs, *KNOWN]) if marker.closes_alone]
        # A model that is told to write plain words may leave them out, and think all the same.
        self.unopened = next(
            (one for one in self.named if one.closes_alone and (one.plain_words or not one.opener)),
            None,
        )

    @property
    def in_store_keys(self) -> list[list[str]]:
        return [[one.opener, one.closer] for one in self.named if one.in_store_keys]

    def leading(self, text: str) -> Marker | None:
        """The marker whose opener starts `text`."""
        start = text.lstrip()
        return next((one for tag, one in self.by_opener.items() if start.startswith(tag)), None)

    def may_lead(self, text: str) -> bool:
        """Whether `text` could still grow into an opener."""
        start = text.lstrip().rstrip("\ufffd")
        return any(opener.startswith(start) for opener in self.by_opener)

    def trailing_opener(self, text: str) -> str | None:
        """The tag with which `text` has just opened a thought, if it has."""
        ending = text.rstrip()
        return next((opener for opener in self.by_opener if ending.endswith(opener)), None)

    def unclosed_opener(self, text: str) -> str | None:
        """The tag of a thought that starts `text` and does not end in it."""
        marker = self.leading(text)
        return marker.opener if marker and marker.closer not in text else None

    def close_thought(self, text: str) -> str:
        """Ends a thought that `text` has just opened, as templates write an empty one."""
        opener = self.trailing_opener(text)
        if opener is None:
            return text
        closer = self.by_opener[opener].closer
        return text + (f"\n{closer}\n\n" if text.endswith("\n") else closer)


# For a model whose template cannot be seen.
ANY_MODEL = Markers()
trailing_opener, close_thought = ANY_MODEL.trailing_opener, ANY_MODEL.close_thought


@dataclass(frozen=True)
class Channels:
    """The special tokens with which gpt-oss sets its analysis apart from its answer."""

    channel: int
    message: int
    end: int | None  # Ends one message, and not the turn.


def find_channels(tokenizer: Any) -> Channels | None:
    added = tokenizer.get_added_vocab()
    if ANY_CHANNEL in added and "<|message|>" in added:
        return Channels(added[ANY_CHANNEL], added["<|message|>"], added.get("<|end|>"))
    return None
