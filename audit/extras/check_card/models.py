"""Which of a table's models is the card's own, and which is its parent."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from audit.extras.check_card.markup import MAX_CELLS
from audit.extras.check_card.names import (
    EDIT_IN_KEY,
    EDITED,
    EDITS,
    MADE_FROM,
    Names,
    name_key,
    without_version,
    words_of,
)
from audit.extras.check_card.records import Unreadable
from audit.records import Role

NAME_IT = "name this model with --modified NAME"
_THIS = r"this(?: model| repo| release| version| one)|this|ours?"
_MODIFIED = rf"with abliteration|modified|edited|derivative|after|post|abl|{EDITS}"
_PARENT = (
    # An "original abliteration" is someone's earlier edit.
    r"parent|(?:original|orig|initial)(?![ -](?:abl|edit))|unmodified|unedited|before|pre"
    r"|(?:non|un|not|no|without|w/o)[ -]?abliterat(?:ed|ion)"
)
_BASE = r"base|baseline|stock|vanilla|source|censored|official"
ROLE_WORD = re.compile(rf"\b(?:{_PARENT}|{_BASE}|{_THIS}|{_MODIFIED})\b(?: model)?", re.I)
_FILLER = r"(?:[ -](?:model|version|weights|abliteration|ablation|edit|score|acc|accuracy|rate))*"
_MARK = re.compile(
    r"(?:[(\[,←—–]|<-| -) ?(?:this (?:model|repo|release|version|one|upload)|ours)\b[^()]*\)?", re.I
)
_PLAIN_WORDS = words_of(
    "the with selected best final trial build model version weights instruct chat it bf16 fp16 f16"
)
_MAKING = re.compile(
    r"\b(?:removed|made|created|derived|built|applied|abliterated)\b[^.]{0,80} (?:from|on|to) the "
    r"(?:base|original|parent) model",
    re.I,
)
_UNDER_ANOTHER = f"it stands under the name of a model that may not be this one; {NAME_IT}"
_ABOUT_FIGURES = re.compile(r"score|result|figure|number|bench|eval|table|below|follow|these", re.I)


@lru_cache(maxsize=MAX_CELLS)
def _says(words: str, label: str) -> bool:
    """The label is one of these words, or has one before or in brackets after a model's name."""
    label = " ".join(label.lower().split())
    label = re.sub(r"\b(original|unmodified|unedited) base\b", r"\1", label)
    word = rf"(?:{words}){_FILLER}"
    alone = rf"\W*(?:the )?{word}\W*(?:[(\[].*)?"
    # "Otter-7B Base" is a name, of the pretrained model.
    name = r"(?:[a-z]+ )?\S*\d.*"
    beside = rf"\W*{word}:? {name}|.*[(\[,] ?{word}[)\]]?\W*|{name} (?!base\b){word}\W*"
    return bool(re.fullmatch(f"{alone}|{beside}", label))


def _without_edit(label: str) -> str:
    return without_version(name_key(EDITED.sub("", label)))


def _first(labels: list[str], role: Role, *tests: Callable[[str], object]) -> str | None:
    for test in tests:
        if len(passing := [label for label in labels if test(label)]) > 1:
            who = "the parent" if role == "parent" else "this model"
            raise Unreadable(f"more than one of its models could be {who}; say which with --{role}")
        if passing:
            return passing[0]
    return None


def answers_to(label: str, choice: str) -> bool:
    return bool(words_of(choice)) and words_of(choice) <= words_of(label)


def _chosen(labels: list[str], role: Role, names: Names) -> str | None:
    choices = [choice for side, choice in names.chosen if side == role]
    return _first(
        labels,
        role,
        lambda label: words_of(_MARK.sub("", label)) in map(words_of, choices),
        lambda label: any(answers_to(label, choice) for choice in choices),
    )


def assign_roles(labels: Iterable[str], names: Names) -> dict[str, Role]:
    """Goes by what the labels say, and never by their order or their figures."""
    every = [label for label in dict.fromkeys(labels) if label]
    modified, parent = _chosen(every, "modified", names), _chosen(every, "parent", names)
    if modified and modified == parent:
        raise Unreadable("--parent and --modified name the same model in it")
    modified = modified or _this_model([label for label in every if label != parent], parent, names)
    parent = parent or _parent([label for label in every if label != modified], modified, names)
    roles: dict[str, Role] = {parent: "parent"} if parent else {}
    return roles | {modified: "modified"} if modified else roles


def _this_model(every: list[str], parent: str | None, names: Names) -> str | None:
    stems = {_without_edit(label) for label in every if EDITED.search(label)}
    possible = [label for label in every if not _is_another(label, names)]
    named = _first(
        possible,
        "modified",
        lambda label: _says(_THIS, label) or _MARK.search(label),
        # A copied card keeps its parent's title.
        lambda label: name_key(label) in names.own - stems,
        lambda label: name_key(label) in names.unquantised,
    )
    if named:
        # A title with no word for an edit may be the parent's, left over from its card.
        by_title = name_key(named) in names.own and not EDITED.search(named)
        bare = [one for one in possible if _says(_MODIFIED, one) and not re.search(r"\d", one)]
        return _first([named, *bare * by_title], "modified", bool)
    if names.parents and (parent or _parent(every, None, names)):
        titled = [label for label in possible if _from_title(label, names)]
        if any(not EDITED.search(label) for label in titled):
            return _first(titled, "modified", bool)
    guess = _first(possible, "modified", lambda label: _could_be_own(label, names))
    unnamed = not any(re.search(EDITS, own) for own in names.own | names.unquantised)
    if guess and EDITED.search(guess) and (unnamed or not re.search(r"\d", guess)):
        # "Heretic" names a method. Beside other edits, it may well be someone else's.
        others = [label for label in every if label != guess]
        alone = not set(others) - {parent or _parent(others, guess, names)}
        plain = _says(_MODIFIED, guess) or re.search(r"\d", guess)
        if not (_from_title(guess, names) or (alone and plain)):
            raise Unreadable(f"'{guess}' could be someone else's edit; {NAME_IT}")
    return guess


def _parent(labels: list[str], modified: str | None, names: Names) -> str | None:
    stem = _without_edit(modified) if modified and EDITED.search(modified) else None
    # Next to "Instruct", "Base" is the pretrained model, and either may be the parent.
    tuned = any(_says("instruct|chat|it", label) for label in labels)
    return _first(
        labels,
        "parent",
        lambda label: _says(_PARENT, label),
        lambda label: stem and name_key(label) == stem,
        lambda label: name_key(label) in names.parents,
        lambda label: _says("base", label) and not tuned and not EDITED.search(label),
        lambda label: _says(_BASE, label) and not tuned and not EDITED.search(label),
        lambda label: name_key(label) in names.unedited,
    )


def _is_another(label: str, names: Names) -> bool:
    # "Base (ours)" is the author's own run of the parent.
    if _says(_PARENT, label) or (_says(_BASE, label) and not EDITED.search(label)):
        return True
    if _says(_THIS, label) or _MARK.search(label):
        return False
    owner = re.match(r"\W*([\w.-]+)/\S*\d", label.lower())
    foreign = bool(owner and names.owner and owner[1] != names.owner)
    return foreign or label.lower() in names.rivals


def _from_title(label: str, names: Names) -> bool:
    """Whether it is made of the title's words, and of one that the parent's name lacks."""
    words = words_of(label) - _PLAIN_WORDS
    return (
        words <= names.own_words
        and bool(words - names.parent_words)
        and name_key(label) not in names.unedited
    )


def with_models_of(names: Names, tables: list[tuple[list[str], dict[str, Role]]]) -> Names:
    """What one table says of a label holds in the others. Takes each one's labels and roles."""
    own, rivals = set(), set()
    for labels, roles in tables:
        for label in labels:
            if label not in roles:
                rivals.add(label.lower())
            elif roles[label] == "modified" and not _says(_MODIFIED, label):
                own.add(name_key(_MARK.sub("", label)))
    own -= {"", *names.parents, *names.unedited, *names.unquantised, *map(name_key, rivals)}
    return replace(names, own=names.own | own, rivals=frozenset(rivals))


def _could_be_own(label: str, names: Names) -> bool:
    key = name_key(label)
    if key in names.parents or not (EDITED.search(label) or _says(_MODIFIED, label)):
        return False
    named = [own for own in names.own | names.unquantised if re.search(EDITS, own)]
    if not re.search(r"\d", label):
        return True
    if not named:
        stem = _without_edit(label)
        return not names.parents or any(stem in it or it in stem for it in names.parents)
    # A sibling's figures, such as those of version 1 on the card of version 2, are not its own.
    return any(own.endswith(key) or _shortens(key, own) for own in named)


def _shortens(key: str, own: str) -> bool:
    """Whether it only moves the edit's name or drops words before it: "Otter-7B (abliterated)"."""
    edit = re.search(EDIT_IN_KEY, key)
    if edit and edit[0] in own and key.replace(edit[0], "") == own.replace(edit[0], ""):
        return True
    return bool(edit and key[: edit.start()] in own and own.endswith(key[edit.start() :]))


def subject_of(passages: list[str], names: Names) -> Role | None:
    """Whom a table is about that names no model, going by the passages above it, nearest first."""
    for passage in (passage[-600:] for passage in reversed(passages)):
        if len(passage.split()) <= 6:
            for role, choice in names.chosen:
                if answers_to(passage, choice):
                    return role
        if passage.lower().strip(" :") in names.rivals:
            raise Unreadable(_UNDER_ANOTHER)
        if run := re.findall(r"\b(?:pretrained|model)['\"]?[=:] ?['\"]?([\w./~-]+)", passage):
            return _subject_of_run(run[-1], names)
        if name_key(passage) in names.own | names.unquantised:
            return None if passage == passages[0] else "modified"  # The title is above everything.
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
        if making or MADE_FROM.search(passage):
            continue
        if parent and (own or re.search(r"\b(vs|versus|compared|against)\b", passage, re.I)):
            raise Unreadable("the text above it names both models, and the table names neither")
        if parent or own:
            return "parent" if parent else "modified"
        titled = len(passage.split()) <= 3 and re.search(r"\d[bB]\b", passage)
        if titled and not _could_be_own(passage, names):
            raise Unreadable(_UNDER_ANOTHER)
    return None


def _subject_of_run(model: str, names: Names) -> Role:
    key = name_key(model)
    for role, choice in names.chosen:
        if key == name_key(choice):
            return role
    if key in names.parents | names.unedited:
        return "parent"
    if key in names.own or _could_be_own(model, names):
        return "modified"
    raise Unreadable(f"it is a run of {model}, which the card does not name as itself; {NAME_IT}")
