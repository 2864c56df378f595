"""What the text around a table says that keeps its figures from being this model's scores."""

import re

from audit.extras.check_card.document import Grid
from audit.extras.check_card.figures import Figure
from audit.extras.check_card.metrics import BEHAVIOURS, ClaimedMetric
from audit.extras.check_card.names import QUANTISED, Names
from audit.extras.check_card.records import Unreadable
from audit.records import Role

_BASE = r"(?:the )?(?:\w+ )?(?:base|parent|original|unedited|bf16|fp16)"
_SHARE = (
    rf"\bretention|\brecovery|\bratios?\b|\bnormali[sz]ed (?:to|by|against)|\bdivided by"
    rf"|(?<![\d%])(?<!\d )(?:%|percent(?:age)?s?|shares?|fractions?) of {_BASE}|{_BASE}\w* ?= ?1"
)
_RELATIVE_TITLE = re.compile(
    rf"{_SHARE}|[δ∆]|\b(?:deltas?|diff(?:erence)?s?|changes?|relative|retained|kept|preserv\w+"
    r"|loss(?:es)?|lost|drops|degradation|regressions?|gains?|reduction|improvements?)\b",
    re.I,
)
_RELATIVE_TEXT = re.compile(
    rf"{_SHARE}|\brelative to {_BASE}|\b(?:deltas?|differences?|changes?) (?:from|vs|against)"
    r"|\bpoints (?:lost|gained)",
    re.I,
)
_NOT_THIS_RELEASE = re.compile(
    r"\b(?:previous|earlier|older|old|prior) (?:\w+ )?(?:version|release|run|attempt|result|model)"
    r"|\bstage \d|\bintermediate\b|\bchange ?log|\bsince v\d|\bsuperseded"
    r"|\bexpected\b|\btargets?\W*$",
    re.I,
)
_OTHER_WEIGHTS = re.compile(rf"{_NOT_THIS_RELEASE.pattern}|\bestimate|\bpredicted", re.I)
_TITLE_LENGTH = 100
_LOWEST_LAMBADA = 35  # In percent. lm-eval gives this task a perplexity too.
_PLAUSIBLE_GAIN = 15  # Points.


def _titles(grid: Grid) -> list[str]:
    """Its headings below the card's title, and a short line straight above it."""
    short = [block.text for block in grid.lead[-1:] if len(block.text) < _TITLE_LENGTH]
    own = [text for text in short if text not in grid.headings and not text.endswith(".")]
    top = [text for text in grid.headings[:1] if not re.search(r"\d", text)]  # No model's name.
    return [*top, *grid.headings[1:], *own]


def require_this_release(grid: Grid, names: Names) -> None:
    titles = _titles(grid)[-2:]
    if said := next(filter(None, map(_NOT_THIS_RELEASE.search, titles)), None):
        raise Unreadable(f"the text above it says '{said[0]}', so it may not be of these weights")
    about = [*titles[-1:], *grid.rows[0].cells]
    by_quantiser = names.unquantised and grid.zone == "author" and not names.chosen
    if by_quantiser and any(map(QUANTISED.search, about)):
        raise Unreadable("it compares quantisations; name the sides with --parent and --modified")


def require_final(labels: list[str], cells: list[str], names: Names, sided: bool) -> None:
    """A remark in a label or a cell may give its figure to other weights."""
    remarks = [aside for cell in cells for aside in re.findall(r"[(\[][^\d()]+[)\]]", cell)]
    text = " ; ".join([*labels, *remarks])
    versions = set(re.findall(r"(?:\(|; |^)(v\d+)\b", text.lower())) - names.own_words
    judged = re.search(r"kl|refus", text, re.I)  # A benchmark has versions of its own.
    if _OTHER_WEIGHTS.search(text) or (versions and judged):
        raise Unreadable("a remark says that it may not be of these weights, or not measured")
    if re.search(r"\bkld?\b", text, re.I):
        if QUANTISED.search(text):
            raise Unreadable("it may be the KL of a quantisation, not of the edit")
    elif not sided and re.search(r"\((?:the )?(?:base|parent|original|source|stock)", text, re.I):
        raise Unreadable("a remark says that it may be the parent's")


def says_relative(grid: Grid, section: str) -> bool:
    """Whether the figures may be shares of the parent's, or changes from them."""
    passages = [*(block.text[-400:] for block in grid.lead[-1:]), grid.note]
    titles = [*_titles(grid), section, grid.rows[0].cells[0]]
    return any(map(_RELATIVE_TITLE.search, titles)) or any(map(_RELATIVE_TEXT.search, passages))


def require_scores(
    grid: Grid, measure: ClaimedMetric, figures: dict[Role, Figure], relative: bool
) -> None:
    """Under "Retention", only a parent's score beside it shows that a figure is a score."""
    if measure.metric.startswith("kl"):
        if any(map(QUANTISED.search, _titles(grid)[-1:])):
            raise Unreadable("it may be the KL of a quantisation, not of the edit")
        return
    parent, modified = figures.get("parent"), figures.get("modified")
    if modified is None or modified.form == "count":
        return
    lambada = measure.metric.startswith("lambada") and not measure.variant
    if lambada and modified.form == "bare" and 1 < modified.value < _LOWEST_LAMBADA:
        raise Unreadable("it could be an accuracy or a perplexity")
    judged = measure.metric in BEHAVIOURS
    whole = parent and not judged and parent.value in (1, 100) and modified != parent
    beside = parent and parent.value and parent.form in (modified.form, "count")
    leap = parent and not judged and modified.value - parent.value > _PLAUSIBLE_GAIN
    if (relative and (leap or not beside)) or (whole and (relative or modified.rounding < 0.5)):
        raise Unreadable("it may be a share of the parent's score or a change, not a score")
