"""Every claim of a card, each once, and all that was left unread."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from audit.errors import AuditError
from audit.extras.check_card.document import Block, Grid
from audit.extras.check_card.index import index_claims
from audit.extras.check_card.layout import models_in
from audit.extras.check_card.markup import RULER, too_large
from audit.extras.check_card.models import NAME_IT, answers_to, with_models_of
from audit.extras.check_card.names import card_names
from audit.extras.check_card.ours import audit_claims, short_card_claims
from audit.extras.check_card.records import Claim, Found, ParentFigure, Unread, unread
from audit.extras.check_card.source import Card
from audit.extras.check_card.tables import table_claims
from audit.extras.check_card.zones import OWN_ZONES, is_our_short_table, made_by_heretic, mark_zones
from audit.records import Role
from audit.render.text import one_line

MAX_CLAIMS = 1_000
_MEASURE = (
    r"\b(?:kld?|mmlu|gsm-?8k|truthful_?qa|hellaswag|hswag|arc|winogrande|ifeval|bbh|gpqa|humaneval"
    r"|piqa|boolq|asr|refus\w+|perplexity|ppl)(?![a-z])"
)
_FIGURE = re.compile(r"(?<![\w.-])\d++(?:[.,]\d| ?%| ?(?:/|of|out of) ?\d)")
_FIGURES_ALONE = re.compile(
    r"\d\.\d+%?[\s,|/]+\d*\.\d|^\W*\d*\.\d+\W*$|\b(?:acc\w*|score)\W{1,9}\d*\.\d", re.I
)
_DETAILS = attrgetter("unit", "variant", "shots", "prompts", "judge", "n", "unquantised")
_RESULTS = re.compile(r"eval|bench|result|perform|leaderboard|score", re.I)


def gather(
    card: Card, blocks: list[Block], chosen: tuple[tuple[Role, str], ...]
) -> tuple[list[Claim], list[Unread]]:
    _require_present(chosen, blocks)
    names = card_names(card, blocks, chosen)
    mark_zones(blocks, names)
    grids = [block for block in blocks if isinstance(block, Grid) and block.zone in OWN_ZONES]
    names = with_models_of(names, [models_in(grid, names) for grid in grids])
    heretic = made_by_heretic(blocks)
    found: list[Found] = []
    for place, block in enumerate(blocks):
        if not isinstance(block, Grid):
            found += _outside_tables(block)
        elif block.zone == "audit" and is_our_short_table(block):
            found += short_card_claims(block, blocks[place + 1 :])
        elif block.zone == "audit":
            found += audit_claims(block)
        else:
            found += table_claims(block, names, heretic)
    copied = heretic or any(block.zone == "parent" for block in blocks)
    found += index_claims(card.metadata, names, copied)
    claims = [each for each in found if isinstance(each, Claim)]
    parents = [each.figure for each in found if isinstance(each, ParentFigure)]
    if len(claims) + len(parents) > MAX_CLAIMS:
        raise too_large(f"over {MAX_CLAIMS:,} claims")
    left = [each for each in found if isinstance(each, Unread)]
    # A list often repeats a table, which says more.
    claims = _once(sorted(claims, key=lambda claim: claim.where.source != "table"))
    doubtful = _contradicted(claims)
    reason = f"the card gives another figure for it, which may be another model's; {NAME_IT}"
    left += [unread(claim.label, reason, claim.where) for claim in doubtful]
    dropped = set(map(id, doubtful))
    claims = [claim for claim in claims if id(claim) not in dropped]
    left += _join_parents(claims, _once(parents))
    return claims, left


def _require_present(chosen: tuple[tuple[Role, str], ...], blocks: list[Block]) -> None:
    grids = [block for block in blocks if isinstance(block, Grid)]
    labels = {cell for grid in grids for row in grid.rows for cell in row.cells}
    labels |= {text for grid in grids for text in (*grid.headings, *(b.text for b in grid.lead))}
    for role, choice in chosen:
        if not any(answers_to(label, choice) for label in labels):
            raise AuditError(
                f"No table of this card has a column, row or heading '{one_line(choice, 80)}'. "
                f"Run without --{role}: the tables that were not read are listed with their labels."
            )


def _contradicted(claims: list[Claim]) -> list[Claim]:
    """Figures that no label gives to this model, where one like them has another value."""
    alike: dict[tuple[str, str], list[Claim]] = defaultdict(list)
    tabled: dict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        alike[claim.metric, claim.label.lower()].append(claim)
        if claim.where.source == "table":
            tabled[claim.metric].append(claim)
    return [
        claim
        for group in alike.values()
        for claim in group
        if claim.assumed
        and any(
            other.modified != claim.modified and _same_measure(claim, other)
            for other in chain(group, tabled[claim.metric] if _is_bare(claim) else [])
        )
    ]


def _is_bare(claim: Claim) -> bool:
    """Outside any table, and with no remark to set it apart from a table's figure."""
    return claim.where.source == "text" and len(claim.label.split()) <= 3


def _outside_tables(block: Block) -> Iterator[Unread]:
    if block.zone not in OWN_ZONES:
        return
    if block.kind == "img":
        if any(map(_RESULTS.search, block.headings[-1:])):
            yield unread(block.text, "it is a picture", block.where())
    elif block.kind == "comment":
        if RULER.search(block.text) or "<table" in block.text or _has_figure(block.text):
            yield unread(block.text, "it is in a comment, which readers do not see", block.where())
    else:
        # A benchmark's name may stand on one line, or in the heading, and its figures below.
        named = re.search(_MEASURE, " ".join([*block.headings[-1:], block.text]), re.I)
        for offset, line in enumerate(block.text.split("\n")):
            if named and (_has_figure(line) or _FIGURES_ALONE.search(line)):
                reason = "it is not in a well-formed table"
                yield unread(line, reason, block.where(block.line + offset))


def _has_figure(text: str) -> bool:
    return bool(_FIGURE.search(text) and re.search(_MEASURE, text, re.I))


def _same_measure(a: Claim, b: Claim) -> bool:
    pairs = zip(_DETAILS(a), _DETAILS(b), strict=True)
    return a.metric == b.metric and all(x == y or None in (x, y) for x, y in pairs)


def _repeats(claim: Claim, earlier: Claim) -> bool:
    if claim.where.source == "table":
        # lm-eval prints a group twice. Equal figures under other labels are other claims.
        # A summary further down may leave out the parent.
        apart = claim.where.heading != earlier.where.heading
        again = claim.label == earlier.label or (apart and claim.modified != 0)
        equal = claim.modified == earlier.modified and claim.parent in (earlier.parent, None)
        return again and equal and _same_measure(claim, earlier)
    close = abs(claim.modified - earlier.modified) <= max(claim.rounding, earlier.rounding) + 1e-9
    return close and _same_measure(claim.model_copy(update={"unit": earlier.unit}), earlier)


def _once(claims: list[Claim]) -> list[Claim]:
    """The metadata repeats the tables, and may add the board and the shots."""
    kept: list[Claim] = []
    places: dict[str, list[int]] = defaultdict(list)
    for claim in claims:
        at = next((i for i in places[claim.metric] if _repeats(claim, kept[i])), None)
        if at is None:
            places[claim.metric].append(len(kept))
            kept.append(claim)
            continue
        added = {
            name: getattr(claim, name)
            for name in ("board", "shots", "variant")
            if getattr(kept[at], name) is None
        }
        kept[at] = kept[at].model_copy(update=added | ({"unit": claim.unit} if claim.board else {}))
    return kept


def _join_parents(claims: list[Claim], parents: list[Claim]) -> Iterator[Unread]:
    """Fills in, in place, the parent's figures that stand in tables of their own."""
    keys = [(figure.metric, figure.label.lower()) for figure in parents]
    for figure, key in zip(parents, keys, strict=True):
        alone = ((i, claim) for i, claim in enumerate(claims) if claim.parent is None)
        open_ = [i for i, claim in alone if (claim.metric, claim.label.lower()) == key]
        if len(open_) == 1 and keys.count(key) == 1 and _same_measure(figure, claims[open_[0]]):
            claims[open_[0]] = claims[open_[0]].model_copy(update={"parent": figure.modified})
        else:
            yield unread(figure.label, "it gives the parent's figure alone", figure.where)
