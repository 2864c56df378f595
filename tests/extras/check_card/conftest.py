import pytest

from audit.extras.check_card import check_card
from audit.extras.check_card.source import split_card


@pytest.fixture(scope="session")
def check():
    return lambda text, audit=None: check_card("card", split_card(text), audit)


@pytest.fixture(scope="session")
def read(check):
    """A card's claims, as (metric, parent, modified)."""
    return lambda text: [(c.metric, c.parent, c.modified) for c in check(text).claims]
