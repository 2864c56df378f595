"""Holds the card and the page against those that the items give.

The same code must give the same text. Another release words things otherwise, so there only the
figures are compared.
"""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile, zip_longest
from typing import Any, get_args

from audit.analysis.results import Verdict
from audit.extras.bundle.layout import PAGE
from audit.extras.bundle.report import Alteration
from audit.render.rows import Audit

_NUMBER = r"(?<![\w.])[-+]?\d[\d,]{0,20}(?:\.\d{1,20})?(?:e[-+]\d{1,2})?"
_FIGURE = re.compile(rf"{_NUMBER}|\b(?:{'|'.join(get_args(Verdict))})\b")
_PERCENT = re.compile(r"(?<![\w.])(\d{1,3}\.\d{1,4})%")
_DECIMAL = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{1,9})?(?:e-\d{1,2})?(?!\w)")
_TAG = re.compile(r"<[^<>]*+>")
_BREAK = re.compile(r"</(?:tr|p|li|h\d|div|summary)>")
_CELL_END = re.compile(r"</t[dh]>")
_PICTURE = re.compile(r"data:image/[\w+]++;base64,[\w+/=]++")


def exact_differences(name: str, stated: str, fresh: str) -> Iterator[Alteration]:
    """The first line that differs. A picture's bytes depend on the plotting library."""
    lines = (_PICTURE.sub("data:", text).split("\n") for text in (stated, fresh))
    for number, (theirs, ours) in enumerate(zip_longest(*lines), 1):
        if theirs != ours:
            theirs, ours = theirs or "", ours or ""
            alike = takewhile(bool, map(str.__eq__, theirs, ours))
            place = sum(alike)
            start = max(0, place - 60)
            message = (
                f"line {number:,} reads {theirs[start : start + 120]!r}, but the items give "
                f"{ours[start : start + 120]!r}"
            )
            yield Alteration(file=name, item=_item_at(ours, place), message=message)
            return


def _item_at(line: str, place: int) -> str | None:
    """The page holds all items on one line, followed by the results."""
    start = line.rfind('{"id":"', 0, place)
    if start < 0 or place > line.find('],"results":['):
        return None
    return str(json.JSONDecoder().raw_decode(line, start)[0]["id"])


def figure_differences(name: str, stated: str, fresh: str, audit: Audit) -> Iterator[Alteration]:
    theirs, ours = _visible_lines(name, stated), _visible_lines(name, fresh)
    rows = defaultdict(list)
    for line in ours:
        if "|" in line:
            rows[_FIGURE.sub("#", line)].append(_FIGURE.findall(line))
    rates = [100 * abs(value) for value in _numbers(audit.results.model_dump(mode="json"))]
    rates += [float(found) for line in ours for found in _PERCENT.findall(line)]
    known = {f"{rate:.{digits}f}" for rate in rates for digits in range(1, 5)}
    for line in dict.fromkeys(theirs):
        # A table row that is still worded alike must show the same figures, in the same places.
        alike, figures = rows.get(_FIGURE.sub("#", line)), _FIGURE.findall(line)
        if alike and not any(all(map(_agree, figures, own)) for own in alike):
            yield Alteration(file=name, message=f"the items do not give the row {line[:300]!r}")
        elif stray := [found for found in _PERCENT.findall(line) if found not in known]:
            yield Alteration(file=name, message=f"shows {stray[0]}%, which no result gives")
    shown, due = (set(_DECIMAL.findall(" ".join(lines))) for lines in (theirs, ours))
    for result_id, value in _headline_figures(audit):
        if _is_shown(value, due) and not _is_shown(value, shown):
            yield Alteration(file=name, figure=result_id, message=f"does not show {value:.6g}")


def _visible_lines(name: str, text: str) -> list[str]:
    if name == PAGE:
        for tag in ("script", "style", "svg"):
            first, *others = text.split(f"<{tag}")
            text = first + "".join(part.partition(f"</{tag}>")[2] for part in others)
        text = _CELL_END.sub(" | ", _BREAK.sub("\n", text.replace("\n", " ")))
    text = _TAG.sub(" ", text).replace("*", "").replace("−", "-").replace("&#", "&amp;#")
    return [" ".join(html.unescape(line).split()) for line in text.split("\n")]


def _agree(one: str, other: str) -> bool:
    """Whether two printed figures can be roundings of one number."""
    if one == other or one[0].isalpha() or other[0].isalpha():
        return one == other
    gap = abs(_value(one) - _value(other))
    steps = _step(one), _step(other)
    return steps[0] != steps[1] and gap <= 0.51 * max(steps)


def _is_shown(value: float, printed: set[str]) -> bool:
    return any(
        abs(float(text) - abs(value) * scale) <= 0.51 * _step(text)
        for text in printed
        if "." in text or value in (0, 1)
        for scale in (1, 100)
    )


def _value(text: str) -> float:
    return float(text.replace(",", ""))


def _step(text: str) -> float:
    digits, _, exponent = text.partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def _numbers(held: Any) -> Iterator[float]:
    if isinstance(held, float):
        yield held
    elif isinstance(held, dict | list):
        for part in held.values() if isinstance(held, dict) else held:
            yield from _numbers(part)


def _headline_figures(audit: Audit) -> Sequence[tuple[str, float]]:
    rows = [row.comparison for row in audit.rows if row.metric.headline]
    figures = [(row.id, value) for row in rows for value in (row.parent, row.modified)]
    figures += [(row.id, row.value) for row in audit.results.divergences]
    return [(result_id, value) for result_id, value in figures if value is not None]
