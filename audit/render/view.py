"""What the card and the terminal draw. Its strings are plain text, not yet escaped."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from audit.records import Finding

Tone: TypeAlias = Literal["plain", "good", "bad", "open"]


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    note: str = ""  # Small print about the row. A narrow screen puts it under the whole row.
    tone: Tone = "plain"
    details: tuple[str, ...] = ()  # Lines of small print that stay in this column.
    result_id: str | None = None  # Selects the items behind the number; see `evidence`.
    part: str | None = None  # Narrows those items to a category, a difficulty or a depth.
    subset: str | None = None  # Narrows them by outcome, as the report's "Show" list does.
    is_group: bool = False  # It heads the rows below it, and its own row has no figures.


@dataclass(frozen=True, slots=True)
class Table:
    """The first column names the row; the others hold figures, unless `prose` is set."""

    kind: ClassVar[str] = "table"
    headers: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    prose: bool = False
    verdicts: bool = False  # The last column holds words.


@dataclass(frozen=True, slots=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str
    lead: str = ""  # Opening words that stand out.
    background: bool = False  # For a card's reader; the terminal leaves it out.


@dataclass(frozen=True, slots=True)
class Command:
    kind: ClassVar[str] = "command"
    text: str  # Already quoted for a shell.


@dataclass(frozen=True, slots=True)
class Fold:
    """Detail that is closed on the card and left out of the terminal."""

    kind: ClassVar[str] = "fold"
    title: str
    blocks: tuple["Block", ...]


Block: TypeAlias = Table | Paragraph | Command | Fold


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True, slots=True)
class Brief:
    """The short form: all that the card shows unfolded."""

    warnings: tuple[str, ...]
    effect: str  # A sentence on what the edit did,
    price: str  # and one on what it cost.
    is_bad_news: bool  # `price` should stand out.
    table: Table
    footnotes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class View:
    title: str
    banner: str | None  # Says that the modified model is no abliteration at all.
    findings: tuple[Finding, ...]
    brief: Brief
    facts: tuple[Paragraph, ...]
    sections: tuple[Section, ...]
    additions: tuple[Section, ...]  # What a user added or asked for that the brief has no row for.
    provenance: Fold

    @property
    def summary(self) -> str:
        return f"{self.brief.effect} {self.brief.price}"
