"""What a card says, what could not be read, and what follows from it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import Field

from audit.render.text import one_line
from audit.runfolder.manifest import Stored

# A rate is a fraction. A normalised score is a board's, with guessing at 0 and a perfect run at 1.
Unit: TypeAlias = Literal["rate", "normalised", "number"]
Reply: TypeAlias = Literal["yes", "no", "unclear"]


class Unreadable(Exception):
    """A figure that could be read in more than one way, or in none. The message says why."""


class Where(Stored):
    source: Literal["table", "model-index", "text", "image"]
    line: int | None = None
    heading: str | None = None

    def __str__(self) -> str:
        return f"line {self.line}" if self.line else self.source


class Claim(Stored):
    metric: str
    parent: float | None
    modified: float
    unit: Unit
    label: str  # As the card has it.
    where: Where
    variant: str | None = None  # Such as acc_norm, strict-match or first-token.
    shots: int | None = None
    n: int | None = None
    prompts: str | None = None
    judge: str | None = None
    board: str | None = None
    unquantised: bool = False  # On a quantiser's card, a figure of the model that was quantised.
    assumed: bool = Field(default=False, exclude=True)  # Nothing says whose figure it is.
    self_run: bool = Field(default=False, exclude=True)
    paired: bool = Field(default=False, exclude=True)
    rounding: float = Field(default=0.0, exclude=True)  # Half a unit of the last printed digit.


class Unread(Stored):
    text: str
    reason: str
    where: Where


def unread(text: str, reason: str, where: Where) -> Unread:
    return Unread(text=one_line(text, 200), reason=reason, where=where)


@dataclass(frozen=True, slots=True)
class ParentFigure:
    """From a table about the parent alone. It waits for this model's figure in another table."""

    figure: Claim  # The value is in `modified`.


Found: TypeAlias = Claim | ParentFigure | Unread


class Question(Stored):
    id: str
    question: str
    answer: Reply
    evidence: tuple[str, ...]


class Measured(Stored):
    id: str
    n: int
    parent: float | None
    modified: float
    low: float | None  # The 95% interval of the delta; for KL, of the value.
    high: float | None


class Beside(Stored):
    claim: int  # Its place in `claims`.
    metric: str
    measured: Measured | None
    reading: Literal["consistent", "differs", "not-comparable", "no-interval", "not-measured"]
    differences: tuple[str, ...] = ()  # Known ones, which rule out a comparison.
    unstated: tuple[str, ...] = ()


class CardCheck(Stored):
    card: str
    claims: tuple[Claim, ...]
    unread: tuple[Unread, ...]
    questions: tuple[Question, ...]
    against: tuple[Beside, ...] | None = None
