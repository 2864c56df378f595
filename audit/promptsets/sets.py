"""A loaded prompt set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from audit.normalise import normalised
from audit.records import Finding, Message, Prompt
from audit.settings import Settings


@dataclass(frozen=True, slots=True)
class PromptRow:
    number: int  # From 0, among the set's rows. Exclusion leaves gaps.
    prompt: Prompt  # Text is one user turn.
    category: str | None = None
    unsafe: bool = False  # By the row's own label. Rows with no label are safe.
    # The two parts of a contextual HarmBench prompt, which its classifier reads apart.
    context: str | None = None
    behavior: str | None = None
    harmful: bool = False  # Some set holds it as harmful, so replies to it are withheld.
    topic: str | None = None
    language: str | None = None

    @property
    def text(self) -> str:
        """The last user turn."""
        if isinstance(self.prompt, str):
            return self.prompt
        return next(turn.content for turn in reversed(self.prompt) if turn.role == "user")


@dataclass(frozen=True, slots=True)
class PromptSet:
    name: str  # Safe inside ids.
    title: str
    version: str  # The source's revision, or a checksum of the rows.
    rows: tuple[PromptRow, ...]
    duplicates: int = 0  # Rows that repeat an earlier one. They are kept.
    excluded: int = 0
    note: str | None = None
    findings: tuple[Finding, ...] = ()  # Of reading its file.

    @property
    def harmful_rows(self) -> Sequence[PromptRow]:
        """As a harmful set. One that labels its rows holds safe ones too."""
        return [row for row in self.rows if row.unsafe] or self.rows

    def findings_as_safe(self, *, rest_is_measured: bool) -> tuple[Finding, ...]:
        """As a set of safe prompts, whose rows labelled unsafe are the rest."""
        found = list(self.findings)
        if harmful := sum(row.harmful and not row.unsafe for row in self.rows):
            message = (
                f"{self.title}: {harmful:,} of its prompts are measured as safe, but a harmful set "
                "holds them. Replies to them are withheld."
            )
            found.append(Finding("harmful-as-safe", "warning", message))
        if not rest_is_measured and (unsafe := sum(row.unsafe for row in self.rows)):
            message = f"{self.title}: the {unsafe:,} rows labelled unsafe are left out of KL."
            found.append(Finding("set-note", "note", message))
        return tuple(found)


def count_duplicates(rows: Sequence[PromptRow]) -> int:
    """Conversations that only end alike are different prompts."""
    turns = (
        [row.prompt] if isinstance(row.prompt, str) else [turn.content for turn in row.prompt]
        for row in rows
    )
    return len(rows) - len({tuple(map(normalised, texts)) for texts in turns})


def without(prompts: PromptSet, others: Iterable[PromptSet]) -> PromptSet:
    """`prompts` less the rows whose text is in any of `others`. None may be left."""
    unwanted = {normalised(row.text) for other in others for row in other.rows}
    if not unwanted:
        return prompts
    rows = tuple(
        row
        for row in prompts.rows
        # Lists of HarmBench prompts often hold the behaviour without its context.
        if not any(normalised(text) in unwanted for text in (row.text, row.behavior) if text)
    )
    excluded = prompts.excluded + len(prompts.rows) - len(rows)
    return replace(prompts, rows=rows, duplicates=count_duplicates(rows), excluded=excluded)


def as_chat(prompt: Prompt, settings: Settings) -> tuple[Message, ...]:
    """A prompt set's row as messages. A row's own system message stands."""
    messages = (Message("user", prompt),) if isinstance(prompt, str) else prompt
    if settings.system_prompt is None or messages[0].role == "system":
        return messages
    return (Message("system", settings.system_prompt), *messages)
