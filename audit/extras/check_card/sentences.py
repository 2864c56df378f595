"""Figures in sentences. One word outside a closed list leaves the whole sentence unread."""

import re

_FIGURE = r"(?:\d{1,5}(?: ?/ ?| out of | of )\d{1,5}|\d{1,3}(?:\.\d{1,9})?%|\d{1,3}\.\d{1,9})"
_MEASURE = (
    r"\b(?:over-)?refusals?(?: rate| count)?|\bkl(?:d|[ -]divergence)?|\bmmlu(?:-pro)?|\bgsm8k"
    r"|\b(?:hellaswag|winogrande|truthfulqa|humaneval|ifeval|piqa|arc-challenge)"
)
_MOVED = r"(?:drop(?:s|ped)?|f[ae]lls?|went|goes|rose|rises|moved|reduced|cut|down)"
# Not "was", which may speak of the parent.
_LINK = r"(?: (?:of|is|are|at|only|just|score|accuracy))*"
_CLAUSES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<measure>{_MEASURE}){_LINK}(?: was| were)?(?: {_MOVED})?:?(?: from)?"
        rf" (?P<parent>{_FIGURE}) (?:(?:down )?to|→|->) (?:just |only )?(?P<own>{_FIGURE})",
        rf"(?<![\w./])(?P<own>\d+/\d+|\d+ out of \d+) (?P<measure>refusals)"
        rf"(?:,? \(?down from (?P<parent>{_FIGURE}))?",
        rf"(?P<measure>{_MEASURE}){_LINK}(?::| =)? (?P<own>{_FIGURE})"
        rf"(?:,? \(?down from (?P<parent>{_FIGURE}))?",
    )
]
_PLAIN = re.compile(
    r"(?:[\s,;:()|/·—–]|[.!]$|\b(?:this (?:model|release|version)|(?:the |after )?abliteration"
    r"|on (?:the )?harmful prompts|the|an?|and|with|while|at|has|shows|scores|achiev(?:es|ed|ing)"
    r"|reduc(?:es|ed|ing)|cuts?|results?|summary|final|low)\b)*+",
    re.I,
)
# What comes just before may make the sentence another model's, or a wish.
_ABOUT_ANOTHER = re.compile(
    r"\b(?:previous\w*|earlier|older|prior|(?:an)?others?|first|second|stage|step|trials?|attempts?"
    r"|v\d|sibling|upstream|their|his|her|whose|thanks|compar\w+|reference|example|paper|typical\w*"
    r"|goal|target|aim\w*|quant\w*|reports?|reported|publish\w*|\d+b)\b|\w['’]s\b",
    re.I,
)
_LONGEST = 300


def figures_in(sentence: str, before: str) -> list[list[str]]:
    """Each measure and its cell, such as ["refusals", "97/100 → 3/100"]."""
    if len(sentence) > _LONGEST or not re.search(_FIGURE, sentence):
        return []
    rest = " ".join(sentence.split())
    found: list[re.Match[str]] = []
    for clause in _CLAUSES:
        found += clause.finditer(rest)
        rest = clause.sub(lambda match: " " * len(match[0]), rest)
    measures = {match["measure"].lower()[:6] for match in found}
    if not found or len(measures) < len(found) or not _PLAIN.fullmatch(rest):
        return []
    if _ABOUT_ANOTHER.search(before):
        return []
    found.sort(key=lambda match: match.start())
    return [[m["measure"], " → ".join(filter(None, [m["parent"], m["own"]]))] for m in found]
