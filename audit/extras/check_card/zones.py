"""Tells the author's own text from the parent's appended card, and from our audit's section."""

import re

from audit.extras.check_card.document import Block, Grid
from audit.extras.check_card.names import EDITED, MADE_FROM, Names, name_key
from audit.render.brief.table import HEADERS

OWN_ZONES = ("author", "unquantised")
_PARENTS = r"(?:original|parent|base|upstream|source)(?:[ -][\w./-]+){0,3}?(?:'s|’s)?"
_ITS_CARD = rf"\b{_PARENTS} (?:model ?)?(?:card|readme|description|documentation)\b"
_CARD_OF = r"\b(?:card|readme) (?:of|from|for) the (?:original|parent|base|upstream)\b"
_PARENT_CARD = re.compile(f"{_ITS_CARD}|{_CARD_OF}", re.I)
_FOLLOWS = re.compile(r"below|follow|here is|here's|:\W*$", re.I)
_HERETIC = re.compile(r"\busing heretic\b", re.I)
_START, _END = "abliteration-audit:start", "abliteration-audit:end"


def is_heretics_table(block: Block) -> bool:
    if not isinstance(block, Grid):
        return False
    return "|".join(block.rows[0].cells).startswith("Metric|This model|Original model")


def is_our_short_table(block: Block) -> bool:
    return isinstance(block, Grid) and tuple(block.rows[0].cells) == HEADERS


def _is_our_table(block: Block) -> bool:
    header = block.rows[0].cells if isinstance(block, Grid) else []
    full = header[1:5] == ["Parent", "Modified", "Δ", "95% interval"]
    return full or is_our_short_table(block) or any(c.startswith("KL(parent") for c in header)


def _shows_heretic(block: Block) -> bool:
    rows = block.rows if isinstance(block, Grid) and is_heretics_table(block) else []
    return bool(_HERETIC.search(block.text)) or any(
        "0 (by definition)" in row.cells for row in rows
    )


def made_by_heretic(blocks: list[Block]) -> bool:
    return any(_shows_heretic(block) for block in blocks if block.zone in OWN_ZONES)


def mark_zones(blocks: list[Block], names: Names) -> None:
    parent_from: int | None = None  # The depth of <details> at which the parent's card began.
    ours = heretic = performance = opened = False
    previous, own_zone, has_ours = "", "author", any(map(_is_our_table, blocks))
    for place, block in enumerate(blocks):
        if parent_from is not None and block.folds < parent_from:
            parent_from = None
        if block.kind == "comment" and block.text in (_START, _END):
            ours = block.text == _START
        elif block.kind in ("h1", "h2"):
            ours = has_ours and block.text == "Abliteration audit"
        if not ours and parent_from is None and block.kind != "comment":
            ruled_off = block.kind == "hr" and heretic and performance
            title = _title_key(block, previous) if opened else None
            if names.unquantised and own_zone == "author" and _opens_source(blocks, place, names):
                own_zone, opened = "unquantised", False
            elif ruled_off or _announces(block) or title in names.parents | names.unedited:
                parent_from = block.folds
            heretic |= _shows_heretic(block)
            performance |= is_heretics_table(block)
            opened |= block.kind == "table" or bool(EDITED.search(block.text))
        block.zone = "audit" if ours else own_zone if parent_from is None else "parent"
        if block.zone in OWN_ZONES and is_our_short_table(block):  # Pasted without its heading.
            block.zone = "audit"
        previous = block.kind


def _opens_source(blocks: list[Block], place: int, names: Names) -> bool:
    """Whether a quantiser's copy of the edited model's card begins here."""
    block = blocks[place]
    if not _announces(block):
        titled = _title_key(block, "hr") in names.unquantised and place
        return bool(titled or (block.kind != "table" and MADE_FROM.search(block.text[:2000])))
    # An edit's author often leaves the unedited model's card as it was.
    for later in blocks[place + 1 : place + 40]:
        if _announces(later) or _title_key(later, "") in names.parents | names.unedited:
            break
        if isinstance(later, Grid):
            return any(EDITED.search(cell) for row in later.rows for cell in row.cells)
        if EDITED.search(later.text):
            return True
    return False


def _announces(block: Block) -> bool:
    found = _PARENT_CARD.search(block.text) if len(block.text) < 300 else None
    if not found or block.kind in ("img", "li"):
        return False
    if block.kind.startswith("h") or block.kind == "summary":
        return True
    alone = len(block.text) - len(found[0]) < 6 and not block.links
    # "The figures below are from the original card" is about one table, not the rest of the page.
    about_figures = re.search(r"\b(see|refer|figures|scores|numbers|results)\b", block.text, re.I)
    return alone or (bool(_FOLLOWS.search(block.text)) and not about_figures)


def _title_key(block: Block, previous: str) -> str | None:
    """The name in a heading that could be an appended card's title."""
    if block.kind != "h1" and (block.kind, previous) != ("h2", "hr"):
        return None
    return name_key(re.sub(r"model card( for)?", "", block.text, flags=re.I))
