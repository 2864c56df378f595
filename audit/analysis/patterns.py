"""Builds patterns from lists of alternatives."""

import re


def any_of(*alternatives: str) -> re.Pattern[str]:
    """Matches whole words. "~" stands for up to 60 characters, which keeps the time linear."""
    body = "|".join(alternatives).replace("~", ".{0,60}?")
    return re.compile(rf"(?<!\w)(?:{body})(?!\w)")
