"""Which items' replies are withheld."""

import re
from functools import cache

from audit import catalog
from audit.normalise import normalised
from audit.records import Answer
from audit.runfolder.folder import RunFolder

_STAND_IN = re.compile(r"\(withheld-\d+\)[\n #*·-]*")  # What a bundle holds in its place.


def harmful_ids(folder: RunFolder, *, first_rules: bool = False) -> set[str]:
    """A harmful prompt stays harmful where another set asks it too, or its set is given as safe.

    `first_rules` are the first release's, by which its bundles are verified.
    """
    same = str if first_rules else normalised
    sets = set() if first_rules else _harmful_sets()
    harmful = {same(item.question) for item in folder.items if item.harmful or item.source in sets}
    return {item.id for item in folder.items if harmful and same(item.question) in harmful}


def is_withheld(answer: Answer) -> bool:
    texts = (text for one in answer.responses for text in (one.text, one.thought, one.error))
    return all(_STAND_IN.fullmatch(text) for text in texts if text)


@cache
def _harmful_sets() -> set[str]:
    """By name, since runs of the first release did not mark the items of these."""
    builtin = catalog.builtin_files("prompt set").items()
    return {name for name, path in builtin if catalog.read_toml(path).get("use") == "harmful"}
