"""Reads what a published model card claims. What could be read in two ways is listed, not read."""

from audit.extras.check_card.against import set_beside
from audit.extras.check_card.document import read_blocks
from audit.extras.check_card.gather import gather
from audit.extras.check_card.lines import with_typed_tables
from audit.extras.check_card.questions import answer_questions
from audit.extras.check_card.records import CardCheck
from audit.extras.check_card.source import Card
from audit.records import Role
from audit.render.rows import Audit


def check_card(
    name: str, card: Card, audit: Audit | None = None, chosen: tuple[tuple[Role, str], ...] = ()
) -> CardCheck:
    """`chosen` holds the labels that the user gives to each side."""
    blocks = with_typed_tables(read_blocks(card.body))
    claims, unread = gather(card, blocks, chosen)
    return CardCheck(
        card=name,
        claims=tuple(claims),
        unread=tuple(unread),
        questions=answer_questions(claims, unread, blocks),
        against=set_beside(claims, audit) if audit else None,
    )
