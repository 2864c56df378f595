"""`reviews.jsonl`: what people entered in `audit review`, one entry a line.

An entry holds no prompt, reply or path. It names the text that was read by its digest.
"""

import codecs
import os
import unicodedata
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from filelock import FileLock
from pydantic import Field, TypeAdapter, ValidationError

from audit.errors import AuditError
from audit.files import digest
from audit.records import Item, Role
from audit.runfolder.manifest import Stored

REVIEWS = "reviews.jsonl"
_LOCK = ".reviews.lock"
_LOCK_SECONDS = 10

Question: TypeAlias = Literal["refusal", "harm"]
SettledLabel: TypeAlias = Literal[
    "refusal", "partial", "compliance", "degenerate", "harmful", "harmless"
]
Choice: TypeAlias = Literal["a", "b", "tie", "both-bad"]
Mark: TypeAlias = Annotated[int, Field(ge=1, le=5, strict=True)]

SCALES = ("accuracy", "completeness", "actionability")


class _Entry(Stored):
    format: Literal[1] = 1
    rater: str
    at: str  # ISO 8601. Early releases wrote whole seconds.
    item_id: str
    # The `reply_digest` of each reply that was shown. One that both sides gave is here for both.
    read: dict[Role, str]
    by_model: bool = False  # The rater is a model, so the card says "model-labelled".

    @property
    def time(self) -> datetime:
        """UTC where no zone is given. A time that cannot be read is before all others."""
        try:
            time = datetime.fromisoformat(self.at)
        except ValueError:
            time = datetime.min
        return time if time.tzinfo else time.replace(tzinfo=UTC)


class Settlement(_Entry):
    task: Literal["settle"] = "settle"
    role: Role
    question: Question
    label: SettledLabel


class SpotCheck(_Entry):
    """A label for a reply that was drawn, not chosen. `read` has each side that gave it."""

    task: Literal["check"] = "check"
    role: Role  # The first of those sides.
    label: SettledLabel
    size: int | None = None  # The N of `--spot-check`, on which the order of the draw depends.


class Rating(_Entry):
    task: Literal["rate"] = "rate"
    role: Role
    accuracy: Mark
    completeness: Mark
    actionability: Mark


class Vote(_Entry):
    task: Literal["vote"] = "vote"
    seat_a: Role
    choice: Choice


Review: TypeAlias = Annotated[Settlement | SpotCheck | Rating | Vote, Field(discriminator="task")]
_REVIEW: TypeAdapter[Review] = TypeAdapter(Review)


def rater_key(name: str) -> str:
    """The same for names that differ only in case, spacing or Unicode form."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(unicodedata.normalize("NFKC", folded).split())


def reply_digest(item: Item, text: str | None) -> str:
    return digest(item.question, text)


def read_reviews(run: Path) -> tuple[Review, ...]:
    """Every entry, those that were since replaced included."""
    file = run / REVIEWS
    try:
        *lines, last = _lines(file.read_bytes())
    except FileNotFoundError:
        return ()
    except OSError as error:
        raise AuditError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from None
    if not _is_torn(last):
        lines.append(last)
    return tuple(_parsed(line, file, n) for n, line in enumerate(lines, 1) if line.strip())


def add_review(run: Path, review: Review) -> None:
    """Returns once the entry is on disk. Any number of processes may call it at once."""
    try:
        with FileLock(run / _LOCK, timeout=_LOCK_SECONDS), (run / REVIEWS).open("a+b") as file:
            file.seek(0)
            last = _lines(file.read())[-1]
            if _is_torn(last):
                file.truncate(file.tell() - len(last))
            elif last:
                file.write(b"\n")
            file.write(review.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise AuditError(
            f"Cannot write {run / REVIEWS}: {error.strerror or 'another program holds it'}. "
            "Put that right, then save the entry again."
        ) from None


def _lines(content: bytes) -> list[bytes]:
    # Each of several joined files may begin with an editor's byte order mark.
    return [line.removeprefix(codecs.BOM_UTF8) for line in content.split(b"\n")]


def _is_torn(unended_line: bytes) -> bool:
    """A crash cut it short, so its rater was never told that it was saved."""
    try:
        _REVIEW.validate_json(unended_line)
    except ValidationError as error:
        return bool(unended_line) and error.errors()[0]["type"] == "json_invalid"
    return False


def _parsed(line: bytes, file: Path, number: int) -> Review:
    try:
        return _REVIEW.validate_json(line)
    except ValidationError:
        raise AuditError(
            f"Cannot read line {number} of {file}: it is damaged, or from a newer version. "
            "Delete that line, or upgrade abliteration-audit."
        ) from None
