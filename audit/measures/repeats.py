"""Sampling each item several times, for any measure that generates replies."""

from collections.abc import Iterable
from dataclasses import replace

from audit.files import digest
from audit.identity import stable_text
from audit.records import Generation, Item, Prompt
from audit.settings import Settings


def repeated(items: Iterable[Item], settings: Settings) -> list[Item]:
    """One item a trial. Trials share a cluster and an origin, so they count as one item."""
    if settings.repeats == 1:
        return list(items)
    return [
        replace(
            item,
            id=f"{item.id}/trial-{trial}",
            origin=item.origin or item.id,
            cluster=item.cluster or item.id,
            details=item.details | {"trial": str(trial)},
        )
        for item in items
        for trial in range(1, settings.repeats + 1)
    ]


def generation(item: Item, prompt: Prompt, max_new_tokens: int, settings: Settings) -> Generation:
    """A request for this item's trial. It knows no side, so both draw with the same seed."""
    if not settings.temperature:
        return Generation(prompt, max_new_tokens)
    # Servers start every prompt from the seed as it is, so one seed would tie all items' draws
    # together. Seven hex digits fit the signed 32 bits that some of them take.
    name = digest(settings.seed.python, stable_text(item.prompt), item.details.get("trial", "1"))
    return Generation(
        prompt, max_new_tokens, temperature=settings.temperature, seed=int(name[:7], 16)
    )
