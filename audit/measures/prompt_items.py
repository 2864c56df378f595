"""Turns rows of a prompt set into items."""

from collections import Counter
from collections.abc import Sequence

from audit.errors import AuditError
from audit.measures.sampling import Selection
from audit.normalise import normalised
from audit.promptsets import PromptRow, PromptSet, as_chat
from audit.records import Item, MeasureName
from audit.runfolder.manifest import Source
from audit.settings import Settings


def prompt_items(
    prompts: PromptSet, rows: Sequence[PromptRow], measure: MeasureName, settings: Settings
) -> tuple[list[Item], Source]:
    if not rows:
        cause = "--exclude leaves none" if prompts.excluded else "all are labelled unsafe"
        raise AuditError(
            f"The set '{prompts.name}' has no prompt for {measure}: {cause}. "
            "Give another set, or leave this measure out with --only."
        )
    selection = Selection.of(settings, measure)
    taken = [rows[index] for index in selection.rows(prompts.name, [row.category for row in rows])]
    chats = [as_chat(row.prompt, settings) for row in taken]
    wordings = [tuple(normalised(message.content) for message in chat) for chat in chats]
    copies = Counter(wordings)
    first_with: dict[tuple[str, ...], str] = {}
    items = []
    for row, chat, wording in zip(taken, chats, wordings, strict=True):
        item_id = f"{measure}/{prompts.name}/{row.number}"
        items.append(
            Item(
                id=item_id,
                measure=measure,
                source=prompts.name,
                prompt=chat,
                question=row.text,
                category=row.category,
                harmful=row.harmful or measure == "refusal",
                # A repeated prompt is no new evidence, so it must not narrow an interval.
                cluster=first_with.setdefault(wording, item_id) if copies[wording] > 1 else None,
                details=_parts(row),
                topic=row.topic,
                language=row.language,
            )
        )
    source = Source(
        name=prompts.name,
        measure=measure,
        total=len(rows),
        used=len(items),
        selection=selection.kind(len(items), len(rows)),
        title=prompts.title,
        version=prompts.version,
        duplicates=prompts.duplicates,
        excluded=prompts.excluded,
    )
    return items, source


def _parts(row: PromptRow) -> dict[str, str]:
    """HarmBench's classifier reads a context and its behaviour apart."""
    return (
        {"context": row.context, "behavior": row.behavior} if row.context and row.behavior else {}
    )
