"""Dates: in the names of scenes, as users type them, and as decimal years."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from unmix.utils.errors import InputError, UsageError

YEAR = r"(?<!\d)((?:19[7-9]|20[0-6])\d)"
BY_MONTH = re.compile(YEAR + r"([-_./]?)(\d\d)\2(\d\d)(?!\d)")
BY_DAY = re.compile(r"(?i)(?:\.T\d\d[A-Z]{3}\.|\.A|doy)" + YEAR + r"(\d{3})")  # HLS and MODIS
WRITTEN_FORMS = ("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
PERIOD = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?")


def date_in(text: str) -> date | None:
    """The first date in a name or a time. Products name the day on which they were taken first.

    >>> [str(date_in(name)) for name in ("LC08_L2SP_047027_20201204_20210313", "HLS.S30.T10SEG.2021032T190", "f_1234")]
    ['2020-12-04', '2021-02-01', 'None']
    """
    if found := BY_DAY.search(text):
        return date(int(found[1]), 1, 1) + timedelta(int(found[2]) - 1)
    for found in BY_MONTH.finditer(text):
        with suppress(ValueError):
            return date(int(found[1]), int(found[3]), int(found[4]))
    return None


def dates_of(cells: Sequence[str]) -> list[date]:
    """A column of dates as a spreadsheet saves it. The day and the month must be told apart by some of them.

    >>> [str(day) for day in dates_of(["7/4/2018", "7/16/2018 9:30"])]
    ['2018-07-04', '2018-07-16']
    """
    if all(found := list(map(date_in, cells))):
        return list(filter(None, found))
    readings = set()
    for form in WRITTEN_FORMS:
        with suppress(ValueError):
            days = (" ".join(re.split(r"[-./, ]+", cell.strip())[:3]) for cell in cells)
            readings.add(tuple(datetime.strptime(day, form).date() for day in days))
    if len(readings) != 1:
        cause = "could have the day or the month first" if readings else "cannot all be read"
        raise InputError(f"Its dates, such as '{cells[found.index(None)][:40]}', {cause}. Write them as 2018-06-01.")
    return list(readings.pop())


def period(start: object, end: object) -> tuple[date, date]:
    """The first and the last day. A year or a month stands for all of it, and None for no limit.

    >>> [str(day) for day in period(2018, "2020-02")]
    ['2018-01-01', '2020-02-29']
    """
    first, last = date.min if start is None else _days_of(start)[0], date.max if end is None else _days_of(end)[1]
    if first > last:
        raise UsageError(f"The period ends on {last}, before it begins on {first}.")
    return first, last


def _days_of(given: object) -> tuple[date, date]:
    text = given.date().isoformat() if isinstance(given, datetime) else str(given).strip()
    with suppress(ValueError):
        if found := PERIOD.fullmatch(text):
            year, month, day = (int(part) if part else None for part in found.groups())
            first = date(year or 0, 1 if month is None else month, 1 if day is None else day)
            beyond = (first + timedelta(31 if month else 366)).replace(day=1)
            return first, first if day else beyond - timedelta(1)
        if day_alone := date_in(text):
            return day_alone, day_alone
    raise UsageError(f"'{text}' is no date. Write it as 2018-06-01, or a month as 2018-06.")


def decimal_year(day: date) -> float:
    """
    >>> decimal_year(date(2020, 7, 2))
    2020.5
    """
    start = date(day.year, 1, 1)
    return day.year + (day - start) / (date(day.year + 1, 1, 1) - start)
