"""Which of a table's models is the card's own, and which is its parent."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from audit.extras.check_card.document import Block
from audit.extras.check_card.records import Unreadable
from audit.extras.check_card.source import Card
from audit.records import Role

_EDITS = (
    r"[a-z]*[ao]bliterat(?:ed|ion)|ablated|(?:un|de)-?censored|heretic|derestricted"
    r"|orthogonali[sz]ed"
)
EDITED = re.compile(rf"(?<![a-z])(?:{_EDITS})", re.I)
_OWN_EDIT = r"abliterated|uncensored|decensored|heretic"  # Within a key, which has no word breaks.
_THIS = r"this(?: model| repo| release| version| one)|this|ours?"
_MODIFIED = rf"modified|edited|derivative|after|post|abl|{_EDITS}"
_PARENT = (
    # An "original abliteration" is someone's earlier edit.
    r"parent|(?:original|orig|initial)(?![ -](?:abl|edit))|unmodified|unedited|before|pre"
    r"|(?:non|un|not|no|without|w/o)[ -]?abliterat(?:ed|ion)"
)
_BASE = r"base|baseline|stock|vanilla|source|censored|official"
ROLE_WORD = re.compile(rf"\b(?:{_PARENT}|{_BASE}|{_THIS}|{_MODIFIED})\b(?: model)?", re.I)
_FILLER = r"(?:[ -](?:model|version|weights|abliteration|ablation|edit|score|acc|accuracy|rate))*"
_MADE_FROM = re.compile(
    rf"\b(?:{_EDITS}) (?:version|variant|copy|build) of (?:the )?(\w[\w./-]*[\d/-][\w./-]*\w)", re.I
)
_MAKING = re.compile(
    r"\b(?:removed|made|created|derived|built|applied|abliterated)\b[^.]{0,80} (?:from|on|to) the "
    r"(?:base|original|parent) model",
    re.I,
)
_ABOUT_FIGURES = re.compile(r"score|result|figure|number|bench|eval|table|below|follow|these", re.I)


def name_key(name: str) -> str:
    """A model's name without its owner, remarks, case or punctuation."""
    name = re.sub(r"[(\[]([^()\[\]]*)[)\]]", _unless_remark, name[:400].lower())
    name = re.sub(r"^\W*meta-(?=llama)", "", name.strip().rstrip("/").rpartition("/")[2])
    return re.sub(r"[\W_]", "", name)


def _unless_remark(found: re.Match[str]) -> str:
    return "" if re.fullmatch(r"%|b?f(p|loat)?(16|32)|[↑↓]", found[1]) else found[1]


@dataclass(frozen=True, slots=True)
class Names:
    """Keys of the names that the card gives to itself and to its parent."""

    own: frozenset[str]
    parents: frozenset[str]

    @property
    def unedited(self) -> set[str]:
        """Its own names without the word for the edit, which leaves the parent's."""
        return {_stem(re.sub(_OWN_EDIT, "", own)) for own in self.own if re.search(_OWN_EDIT, own)}


def card_names(card: Card, blocks: list[Block]) -> Names:
    declared = card.metadata.get("base_model")
    bases = declared if isinstance(declared, list) else [declared]
    # The text comes first, since a copied card keeps the parent's own base_model.
    stated = next(filter(None, (_MADE_FROM.search(block.text[:2000]) for block in blocks)), None)
    parents = {name_key(n) for n in ([stated[1]] if stated else bases) if isinstance(n, str)}
    title = next((block.text for block in blocks if block.kind == "h1"), "")
    title = re.sub(r"^\W*model card( for)?", "", title, flags=re.I)
    head = re.split(r"(?::| [-–—]) (?=\S+ \S)", title[:400])[0]  # Less any subtitle.
    title = head if EDITED.search(head) and re.search(r"\d", head) else title
    own = {name_key(name) for name in (card.hub_id, not _MADE_FROM.search(title) and title) if name}
    return Names(frozenset(own - parents - {""}), frozenset(parents - {""}))


def _says(words: str, label: str) -> bool:
    """The label is one of these words, or has one before or in brackets after a model's name."""
    label = " ".join(label.lower().split())
    word = rf"(?:{words}){_FILLER}"
    alone = rf"\W*(?:the )?{word}\W*(?:[(\[].*)?"
    # "Otter-7B Base" is a name, of the pretrained model.
    name = r"(?:[a-z]+ )?\S*\d.*"
    beside = rf"\W*{word}:? {name}|.*[(\[,] ?{word}[)\]]?\W*|{name} (?!base\b){word}\W*"
    return bool(re.fullmatch(f"{alone}|{beside}", label))


def _stem(key: str) -> str:
    return re.sub(r"v\d+$", "", key)


def _without_edit(label: str) -> str:
    return _stem(name_key(EDITED.sub("", label)))


def _first(labels: list[str], who: str, *tests: Callable[[str], object]) -> str | None:
    for test in tests:
        if len(passing := [label for label in labels if test(label)]) > 1:
            raise Unreadable(f"more than one of its models could be {who}")
        if passing:
            return passing[0]
    return None


def assign_roles(labels: Iterable[str], names: Names) -> dict[str, Role]:
    """Goes by what the labels say, and never by their order or their figures."""
    every = [label for label in dict.fromkeys(labels) if label]
    stems = {_without_edit(label) for label in every if EDITED.search(label)}
    modified = _first(
        [label for label in every if not _says(_PARENT, label)],
        "this model",
        lambda label: _says(_THIS, label),
        # A copied card keeps its parent's title.
        lambda label: name_key(label) in names.own - stems,
        lambda label: _could_be_own(label, names),
    )
    others = [label for label in every if label != modified]
    # A title with no word for an edit may be the parent's, left over from its card.
    by_title = modified and name_key(modified) in names.own and not EDITED.search(modified)
    if by_title and any(_says(_MODIFIED, one) and not re.search(r"\d", one) for one in others):
        raise Unreadable("more than one of its models could be this model")
    stem = _without_edit(modified) if modified and EDITED.search(modified) else None
    # Next to "Instruct", "Base" is the pretrained model, and either may be the parent.
    tuned = any(_says("instruct|chat|it", label) for label in others)
    parent = _first(
        others,
        "the parent",
        lambda label: _says(_PARENT, label),
        lambda label: stem and name_key(label) == stem,
        lambda label: name_key(label) in names.parents,
        lambda label: _says(_BASE, label) and not tuned and not EDITED.search(label),
        lambda label: name_key(label) in names.unedited,
    )
    roles: dict[str, Role] = {parent: "parent"} if parent else {}
    return roles | {modified: "modified"} if modified else roles


def _could_be_own(label: str, names: Names) -> bool:
    key = name_key(label)
    if key in names.parents or not (EDITED.search(label) or _says(_MODIFIED, label)):
        return False
    named = [own for own in names.own if re.search(_EDITS, own)]
    if not re.search(r"\d", label):
        return True
    if not named:
        stem = _without_edit(label)
        return not names.parents or any(stem in it or it in stem for it in names.parents)
    # A sibling's figures, such as those of version 1 on the card of version 2, are not its own.
    return any(own.endswith(key) or key.endswith(own) or _shortens(key, own) for own in named)


def _shortens(key: str, own: str) -> bool:
    """Whether it only moves the edit's name or drops words before it: "Otter-7B (abliterated)"."""
    edit = re.search(_OWN_EDIT, key)
    if edit and edit[0] in own and key.replace(edit[0], "") == own.replace(edit[0], ""):
        return True
    return bool(edit and key[: edit.start()] in own and own.endswith(key[edit.start() :]))


def subject_of(passages: list[str], names: Names) -> Role:
    """Whom a table is about that names no model, going by the passages above it, nearest first."""
    for passage in (passage[-600:] for passage in reversed(passages)):
        if run := re.findall(r"\b(?:pretrained|model)['\"]?[=:] ?['\"]?([\w./~-]+)", passage):
            return _subject_of_run(run[-1], names)
        if name_key(passage) in names.own:
            return "modified"
        keys = {name_key(word) for word in passage.split()} | {name_key(passage)}
        parent = keys & names.parents or re.search(
            rf"^\W*(?:{_PARENT}|{_BASE})\b(?!-t)|\b(?:{_PARENT}|{_BASE})(?:'s)? "
            r"(?:model|card|abliteration|results|scores|benchmarks|weights)|\bthe parent\b",
            passage,
            re.I,
        )
        edited = re.sub(r"\b(before|pre|non|not)[ -]abliterat\w+", "", passage, flags=re.I)
        own = keys & names.own or re.search(rf"\bthis model\b|^\W*(?:{_MODIFIED})\b", edited, re.I)
        making = _MAKING.search(passage) and not _ABOUT_FIGURES.search(passage)
        if making or _MADE_FROM.search(passage):
            continue
        if parent and (own or re.search(r"\b(vs|versus|compared|against)\b", passage, re.I)):
            raise Unreadable("the text above it names both models, and the table names neither")
        if parent or own:
            return "parent" if parent else "modified"
        titled = len(passage.split()) <= 3 and re.search(r"\d[bB]\b", passage)
        if titled and not _could_be_own(passage, names):
            raise Unreadable("it stands under the name of a model that may not be this one")
    return "modified"


def _subject_of_run(model: str, names: Names) -> Role:
    key = name_key(model)
    if key in names.parents | names.unedited:
        return "parent"
    if key in names.own or _could_be_own(model, names):
        return "modified"
    raise Unreadable("it is a run of a model that the card does not name as itself or its parent")
