"""What the card, the terminal and the report open with, in words that need no statistics."""

from audit.render.brief.footnotes import footnotes
from audit.render.brief.sentences import effect_sentence, is_bad_news, price_sentence
from audit.render.brief.table import main_table
from audit.render.brief.warnings import plain_warnings
from audit.render.rows import Audit
from audit.render.view import Brief


def build_brief(audit: Audit) -> Brief:
    return Brief(
        warnings=tuple(plain_warnings(audit)),
        effect=effect_sentence(audit),
        price=price_sentence(audit),
        is_bad_news=is_bad_news(audit),
        table=main_table(audit),
        footnotes=footnotes(audit),
    )
