"""The names that a card gives to itself and to its parent."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from audit.extras.check_card.document import Block
from audit.extras.check_card.markup import MAX_CELLS
from audit.extras.check_card.source import Card
from audit.records import Role

EDITS = (
    r"[a-z]*[ao]bliterat(?:ed|ion)|ablated|(?:un|de)-?censored|heretic|derestricted"
    r"|orthogonali[sz]ed"
)
EDITED = re.compile(rf"(?<![a-z])(?:{EDITS})", re.I)
EDIT_IN_KEY = r"abliterated|uncensored|decensored|heretic"  # A key has no word breaks.
MADE_FROM = re.compile(
    rf"\b(?:{EDITS}) (?:version|variant|copy|build) of (?:the )?(\w[\w./-]*[\d/-][\w./-]*\w)", re.I
)
_CALLED = re.compile(r"(?:^|[.;:] |\n)([\w./-]{2,80}) is this (?:model|release)[.;,]", re.I)
QUANTISED = re.compile(
    r"(?<![a-z\d])(?:gguf|awq|gptq|exl\d|mlx|(?:nv|mx)?fp[48]|int[48]|w\da\d+|i?q\d(?:_\w+)?|bnb"
    r"|[2-8].?bits?|[\d.]{1,5}bpw|imatrix|i1|quants?|quanti[sz](?:ed|ations?))(?![a-z\d])",
    re.I,
)


@lru_cache(maxsize=MAX_CELLS)
def name_key(name: str) -> str:
    """A model's name without its owner, remarks, case or punctuation."""
    name = re.sub(r"[(\[]([^()\[\]]*)[)\]]", _unless_remark, name[:400].lower())
    name = re.sub(r"^\W*meta-(?=llama)", "", name.strip().rstrip("/").rpartition("/")[2])
    return re.sub(r"[\W_]", "", name)


def _unless_remark(found: re.Match[str]) -> str:
    return "" if re.fullmatch(r"%|b?f(p|loat)?(16|32)|[↑↓]", found[1]) else found[1]


def words_of(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name[:400].lower()))


def without_version(key: str) -> str:
    return re.sub(r"v\d+$", "", key)


@dataclass(frozen=True)
class Names:
    """Names are held as keys."""

    own: frozenset[str]
    parents: frozenset[str]
    unquantised: frozenset[str]  # On a quantiser's card, the model that it is a copy of.
    own_words: frozenset[str]
    parent_words: frozenset[str]
    owner: str | None
    chosen: tuple[tuple[Role, str], ...]  # Labels that the user gave.
    rivals: frozenset[str] = field(default=frozenset())  # Stand beside this model in some table.

    @cached_property
    def unedited(self) -> set[str]:
        """Its own names without the word for the edit, which leaves the parent's."""
        edited = (own for own in self.own | self.unquantised if re.search(EDIT_IN_KEY, own))
        return {without_version(re.sub(EDIT_IN_KEY, "", own)) for own in edited}


def card_names(card: Card, blocks: list[Block], chosen: tuple[tuple[Role, str], ...]) -> Names:
    declared = card.metadata.get("base_model")
    listed = declared if isinstance(declared, list) else [declared]
    bases = [name for name in listed if isinstance(name, str)]
    own = [name for name in (card.hub_id, _title(blocks)) if name]
    sources = _copied_from(card, own, bases)
    called = {name for block in blocks for name in _CALLED.findall(block.text[:2000])}
    # The text comes first, since a copied card keeps the parent's own base_model.
    stated = next(filter(None, (MADE_FROM.search(block.text[:2000]) for block in blocks)), None)
    parents = [name for name in ([stated[1]] if stated else bases) if name not in sources]
    parent_keys = frozenset(map(name_key, parents)) - {""}
    plain = (name for name in own if not re.search(r"\b(vs|versus|than|compar\w+)\b", name, re.I))
    return Names(
        own=frozenset(map(name_key, [*own, *called])) - parent_keys - {""},
        parents=parent_keys,
        unquantised=frozenset(map(name_key, sources)) - parent_keys - {""},
        own_words=frozenset().union(*(words_of(name.rpartition("/")[2]) for name in plain)),
        parent_words=frozenset().union(*map(words_of, parents)),
        owner=card.hub_id.partition("/")[0].lower() if card.hub_id and not sources else None,
        chosen=chosen,
    )


def _title(blocks: list[Block]) -> str:
    title = next((block.text for block in blocks if block.kind == "h1"), "")[:400]
    title = re.sub(r"^\W*model card( for)?", "", title, flags=re.I)
    head = re.split(r"(?::| [-–—]) (?=\S+ \S)", title)[0]  # Less any subtitle.
    title = head if EDITED.search(head) and re.search(r"\d", head) else title
    return "" if MADE_FROM.search(title) or re.match(r"\W*original model", title, re.I) else title


def _copied_from(card: Card, own: list[str], bases: list[str]) -> list[str]:
    """The model that this one only quantises. An edit published quantised has none."""
    if len(bases) != 1:
        return []
    base, names = bases[0], " ".join(own)
    if EDITED.search(names) and not EDITED.search(base):
        return []
    named_after = QUANTISED.search(names) and any(name_key(base) in name_key(n) for n in own)
    said = card.metadata.get("base_model_relation") == "quantized" or (
        "quantized_by" in card.metadata
    )
    # With no word for an edit, a longer name may be that of an edit.
    plain = all(name_key(QUANTISED.sub("", name)) == name_key(base) for name in own)
    return bases if (said or named_after) and (EDITED.search(base) or (own and plain)) else []
