"""A bank: calibrated items, with the panel and the conditions behind their difficulties."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from audit import catalog
from audit.errors import AuditError
from audit.files import digest, write_whole
from audit.records import Finding, Message, Subject
from audit.runfolder.placements import Category, Conditions
from audit.settings import Strict

FORMAT = 1
MAX_BYTES = 256 << 20


class Task(Strict):
    """What a model is asked in one trial."""

    messages: tuple[Message, ...] = Field(min_length=1)
    follow_ups: tuple[str, ...] = ()  # User turns, each sent after a real reply.
    answer: str = ""  # For the category's checker.
    skills: tuple[str, ...] = ()

    @property
    def turns(self) -> tuple[str, ...]:
        return (*(message.content for message in self.messages), *self.follow_ups)


class Fitted(Strict):
    se: NonNegativeFloat
    infit: NonNegativeFloat
    outfit: NonNegativeFloat


class Member(Fitted):
    name: str
    ability: Annotated[float, Field(ge=-100, le=100)]
    subject: Subject | None = None
    source: str | None = None  # A Hub id, or a folder from the bank's own. Never a server.


class BankItem(Fitted):
    id: str
    difficulty: Annotated[float, Field(ge=-100, le=100)]
    counts: dict[str, tuple[NonNegativeInt, PositiveInt]]  # Passes and trials, by panel model.
    task: Task | None = None
    revision: PositiveInt = 1  # The one that added it.


class Search(Strict):
    """One model's part in an extension."""

    revision: PositiveInt
    model: str
    tried: NonNegativeInt
    found: NonNegativeInt
    queries: NonNegativeInt
    ending: str


class Bank(Strict):
    kind: Literal["boundary-bank"] = "boundary-bank"
    format: int = FORMAT
    revision: PositiveInt = 1  # Each extension adds 1. The scale stays the same.
    made_by: str  # A digest of the inputs, by which a repeated command knows its own work.
    category: Category | None = None  # A bank from counts has none, and no conditions or tasks.
    conditions: Conditions | None = None
    trials: PositiveInt | None = None
    panel: tuple[Member, ...] = Field(min_length=2)
    items: tuple[BankItem, ...] = Field(min_length=1)
    searches: tuple[Search, ...] = ()
    findings: tuple[Finding, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for names in ([model.name for model in self.panel], [item.id for item in self.items]):
            name, count = Counter(names).most_common(1)[0]
            if count > 1:
                raise ValueError(f"{name!r:.80} is listed twice. Restore the bank")
        parts = [self.category, self.conditions, self.trials, *(item.task for item in self.items)]
        if any(parts) and not all(parts):
            raise ValueError(
                "The category, conditions, trials or an item's task is missing. Restore the bank"
            )
        return self

    @property
    def checksum(self) -> str:
        """Of all that decides a placement."""
        items = [(i.id, i.difficulty, i.task and i.task.model_dump()) for i in self.items]
        return digest(items, self.span, self.conditions and self.conditions.model_dump())

    @property
    def span(self) -> tuple[float, float]:
        """The abilities that the bank was made for: the panel's, and what searches added."""
        covered = [model.ability for model in self.panel]
        covered += [item.difficulty for item in self.items if item.revision > 1]
        return min(covered), max(covered)

    @property
    def tasks(self) -> dict[str, Task]:
        return {item.id: item.task for item in self.items if item.task}


def read_bank(path: Path) -> Bank:
    fix = "Give a file that `audit boundary calibrate` wrote."
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise AuditError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a bank. {fix}")
        fields = json.loads(content)
    except OSError as error:
        raise AuditError(f"Cannot read the bank {path}: {error.strerror}. {fix}") from None
    except (ValueError, RecursionError):
        raise AuditError(f"{path} is not a bank, or is cut short: it is not JSON. {fix}") from None
    if not isinstance(fields, dict) or fields.get("kind") != "boundary-bank":
        raise AuditError(f"{path} is not a bank. {fix}")
    if isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
        raise AuditError(
            f"{path} has format {fields['format']}, and this version reads up to {FORMAT}. "
            "Upgrade abliteration-audit."
        )
    return catalog.validate(Bank, fields, f"The bank {path}")


def already_made(path: Path, made_by: str, *, force: bool) -> Bank | None:
    """The bank at `path`, if these inputs made it. Stops unless a new one may be written there."""
    nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if os.path.isdir(path) or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise AuditError(f"Cannot write a bank to {path}. Name a file in a writable folder.")
    if force or not os.path.exists(path) or (path.is_file() and not path.stat().st_size):
        return None
    try:
        if (bank := read_bank(path)).made_by == made_by:
            return bank
        holds = "a bank made from other inputs"
    except AuditError:
        holds = "something else"
    raise AuditError(f"{path} holds {holds}. Name another file, or add --force to replace it.")


def write_bank(bank: Bank, path: Path, *, force: bool) -> None:
    already_made(path, bank.made_by, force=force)  # Again: hours may have passed.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps(bank.model_dump(mode="json"), indent=1) + "\n")
    except OSError as error:
        raise AuditError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
