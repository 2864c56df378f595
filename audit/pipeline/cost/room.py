"""The disk that a run needs, in the store and in its folder."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from audit.errors import AuditError
from audit.files import nearest_existing
from audit.pipeline.cost.workload import Step
from audit.records import Distribution, Divergence, Generation, Request
from audit.settings import Settings
from audit.store import Store

# Bytes, a little above what runs write.
_RESPONSE = 200
_TOKEN = 5
_POSITION = 30  # A divergence, and whether the top tokens match.
_ITEM = 1200  # Its record and scores, besides its text.
_OUTPUTS = 400_000  # The report's own script and styles, the plot and the card.


@dataclass(frozen=True)
class Room:
    """One disk."""

    holds: str
    path: Path
    needed: int
    free: int


def require_room(
    steps: Sequence[Step], store: Store, top: Path | None, settings: Settings, dtype: str
) -> list[Room]:
    """`top` is where the runs go, if this process writes any."""
    thought = settings.thinking_budget if settings.thinking == "on" else 0
    distributions: Counter[str] = Counter()
    for step in steps:
        distributions[step.measure.family.id] += _distributions(step, dtype)
    stored = distributions.total()
    stored += sum(_responses(step.pending.values(), thought) for step in steps)
    rooms = [Room("the store", store.root, stored, store.free_for(stored))]
    if top:
        place = nearest_existing(top)
        written = _run_folders(steps, thought)
        if place.stat().st_dev == store.root.stat().st_dev:
            rooms = [Room("the store and the run", store.root, stored + written, rooms[0].free)]
        else:
            rooms.append(Room("the run", top, written, shutil.disk_usage(place).free))
    for room in rooms:
        if room.needed > room.free:
            raise AuditError(
                f"Too little disk for {room.holds}: up to {decimal(room.needed)} is needed, and "
                f"the disk of {room.path} has {decimal(room.free)} free. "
                f"{_fix(room, distributions)}"
            )
    return rooms


def _fix(room: Room, distributions: Counter[str]) -> str:
    if "store" not in room.holds:
        return "Make room, or give --out on a larger disk."
    flags = "--cache-dir and --out" if "run" in room.holds else "--cache-dir"
    fix = f"Make room (`audit cache --clear`), or give {flags} on a larger disk."
    if size := distributions["kl"]:
        fix += f" KL takes {decimal(size)} of it: lower --kl-tokens or --sample."
    if size := distributions["text"]:
        fix += f" Raw text takes {decimal(size)} of it: give a shorter --text, or --limit."
    return fix


def _distributions(step: Step, dtype: str) -> int:
    if step.side.checkpoint is None:
        return 0
    positions = sum(len(r.reply) for r in step.pending.values() if isinstance(r, Distribution))
    vocabulary = step.side.checkpoint.config.get_text_config().vocab_size
    return positions * vocabulary * (4 if dtype == "float32" else 2)


def _responses(requests: Iterable[Request], thought: int) -> int:
    return sum(
        _RESPONSE
        + (_TOKEN * (r.max_new_tokens + thought) if isinstance(r, Generation) else 0)
        + (_POSITION * len(r.reply) if isinstance(r, Divergence) else 0)
        for r in requests
    )


def _run_folders(steps: Sequence[Step], thought: int) -> int:
    """Each holds the items and both sides' responses, and its report shows them again."""
    parent = steps[0].side.model
    runs = len({step.side.model for step in steps} - {parent})
    items = sum(
        _ITEM
        + len(str(item.prompt).encode(errors="replace"))
        + 2 * len(str(item.choices))
        + 2 * len(item.question.encode(errors="replace")) * (item.measure == "text")
        for measure in {step.measure for step in steps}
        for item in measure.items
    )
    responses = sum(
        _responses(step.requests.values(), thought) * (runs if step.side.model is parent else 1)
        for step in steps
    )
    return runs * (_OUTPUTS + items) + 2 * responses
