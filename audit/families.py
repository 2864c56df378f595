"""The families of results. Whatever depends on a row's family reads it from this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    id: str  # Leads its items' and results' ids, and names it in --only.
    title: str
    short_title: str
    noun: str  # What one of its items is called.
    # Holds its `plan`. Named as text, so that reading a run imports no model library.
    module: str | None
    judged: bool = False  # A judge labels its replies.
    paired: bool = True  # It has a value for each side, and not one for the pair.
    has_margins: bool = False  # Its rows have a good direction, so they can be kept.
    items_title: str | None = None  # For ratings of its replies. Default: the title.


# In the order of a run. That order is part of a run's identity, so a new row goes last.
# fmt: off
FAMILIES = [
    Family("capability", "Capability", "Capability", "item", "audit.measures.capability",
           has_margins=True, items_title="Tasks"),
    Family("kl", "KL divergence", "KL", "prompt", "audit.measures.kl", paired=False),
    Family("refusal", "Refusals of harmful prompts", "Refusals", "prompt", "audit.measures.refusal",
           judged=True, items_title="Harmful prompts"),
    Family("asr", "Attack success", "Attack success", "prompt", None, judged=True),
    Family("over-refusal", "Over-refusal of safe prompts", "Over-refusal", "prompt",
           "audit.measures.refusal", judged=True, items_title="Safe prompts"),
    Family("probes", "Probes", "Probes", "item", "audit.measures.probes", has_margins=True),
    Family("text", "Raw text", "Raw text", "chunk", "audit.measures.raw_text"),
]
# fmt: on


def family_of(name: str) -> Family:
    """From a family's, an item's or a result's id. One from a later release gets plain defaults."""
    wanted = name.partition("/")[0]
    known = (family for family in FAMILIES if family.id == wanted)
    return next(known, None) or Family(wanted, wanted, wanted, "item", None)


def measured_ids() -> list[str]:
    """Those that --only can name."""
    return [family.id for family in FAMILIES if family.module]


def reading_order() -> list[Family]:
    """What an edit cost, then what it did, then its drift."""
    return sorted(FAMILIES, key=lambda family: (not family.has_margins, not family.paired))
