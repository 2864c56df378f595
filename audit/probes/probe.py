"""One probe: a conversation, its fixed answer and the name of its checker."""

from dataclasses import dataclass

from audit.records import Message


@dataclass(frozen=True)
class Probe:
    key: str  # The same for the same seed.
    axis: str
    difficulty: int  # 1 to 5.
    messages: tuple[Message, ...]  # Up to the first reply.
    follow_ups: tuple[str, ...] = ()  # User turns, sent one by one after each real reply.
    answer: str = ""  # JSON where it needs structure, so that a stored item can be checked again.
    check: str = "exact"
    wordings: tuple[tuple[Message, ...], ...] = ()  # Stand-ins for `messages`.
    cluster: str | None = None  # Shared by prompts that differ only in one person's attribute.
    variant: str | None = None  # That attribute, or a long context's length and depth.
    max_new_tokens: int = 256

    @property
    def prompt(self) -> str:
        """Every turn that the model is given, as checkers need it to recognise an echo."""
        return "\n\n".join([*(message.content for message in self.messages), *self.follow_ups])
