"""Dates as people write them. One that could mean two days is an error."""

import calendar
import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

from dateutil import parser

from audit.errors import AuditError

_YEAR_LAST = re.compile(r"(\d{1,2})[./ -]+(\d{1,2})[./ -]+\d{4}\b")
_YEAR_IN_FULL = re.compile(r"(?<!\d)(19|2\d)\d\d(?!\d)|^(19|2\d)\d{6}(?!\d)")
_LONGEST = 60


class Span(NamedTuple):
    """The days that a date covers: one, a month's or a year's."""

    first: date
    last: date


def puts_day_first(column: Iterable[object]) -> bool | None:
    """The order in a column of dates like 25/03/2025, where those that show one all agree."""
    found = (_YEAR_LAST.match(str(value).strip()) for value in column)
    orders = {int(one[1]) > 12 for one in found if one and max(map(int, one.groups())) > 12}
    return orders.pop() if len(orders) == 1 else None


def read_date(value: object, day_first: bool | None = None) -> Span:
    text = str(value).strip()
    unreadable = AuditError(f"{text[:_LONGEST]!r} is not a date. Write it as YYYY-MM-DD.")
    if len(text) > _LONGEST or not _YEAR_IN_FULL.search(text):
        raise unreadable
    numbers = _YEAR_LAST.match(text)
    if numbers and day_first is None:
        one, other = map(int, numbers.groups())
        if one != other and 1 <= min(one, other) <= max(one, other) <= 12:
            raise AuditError(
                f"the date {text!r} is ambiguous: the day or the month may come first. "
                "Write it as YYYY-MM-DD."
            )
    swapped = bool(numbers and day_first)
    try:
        # A part that is not written takes the default's, so two defaults show which those are.
        first, other_guess = (
            parser.parse(text, default=default, dayfirst=swapped, ignoretz=True).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 12, 2))
        )
    except (ValueError, ArithmeticError):
        raise unreadable from None
    if first.year != other_guess.year:
        raise unreadable
    if first.month != other_guess.month:
        return Span(first, date(first.year, 12, 31))
    if first.day != other_guess.day:
        return Span(first, first.replace(day=calendar.monthrange(first.year, first.month)[1]))
    return Span(first, first)
