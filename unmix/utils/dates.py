"""Read dates from the names of scenes, from tables and from options, and convert them to decimal years."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from unmix.utils.errors import InputError, UsageError

YEAR = r"(?<!\d)(?P<year>(?:19[7-9]|20[0-6])\d)"  # from 1970 to 2069
YEAR_MONTH_DAY = re.compile(YEAR + r"(?P<separator>[-_./]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)(?!\d)")
YEAR_AND_DAY_OF_YEAR = re.compile(r"(?i)(?:\.T\d\d[A-Z]{3}\.|\.A|doy)" + YEAR + r"(?P<day>\d{3})")  # HLS and MODIS
SPREADSHEET_FORMATS = ("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
YEAR_OR_MONTH_OR_DAY = re.compile(r"(?P<year>\d{4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?)?")


def find_date(text: str) -> date | None:
    """Return the first date in a name or a time stamp. A product's name gives the day of acquisition first.

    >>> names = ["LC08_L2SP_047027_20201204_20210313", "HLS.S30.T10SEG.2021032T190", "f_1234"]
    >>> [str(find_date(name)) for name in names]
    ['2020-12-04', '2021-02-01', 'None']
    """
    match = YEAR_AND_DAY_OF_YEAR.search(text)
    if match:
        new_year = date(int(match["year"]), 1, 1)
        return new_year + timedelta(days=int(match["day"]) - 1)
    for match in YEAR_MONTH_DAY.finditer(text):
        with suppress(ValueError):  # the digits only look like a date
            return date(int(match["year"]), int(match["month"]), int(match["day"]))
    return None


def parse_dates(cells: Sequence[str]) -> list[date]:
    """Read a column of dates as a spreadsheet saves it. Some of the dates must tell the day from the month.

    >>> [str(day) for day in parse_dates(["7/4/2018", "7/16/2018 9:30"])]
    ['2018-07-04', '2018-07-16']
    """
    year_first = [find_date(cell) for cell in cells]
    if None not in year_first:
        return [day for day in year_first if day is not None]

    readings = set()
    for date_format in SPREADSHEET_FORMATS:
        with suppress(ValueError):
            readings.add(tuple(_parse_date(cell, date_format) for cell in cells))
    if len(readings) == 1:
        return list(readings.pop())

    example = cells[year_first.index(None)][:40]
    problem = "could have the day or the month first" if readings else "cannot all be read"
    raise InputError(f"The dates, such as '{example}', {problem}. Write them as 2018-06-01.")


def _parse_date(cell: str, date_format: str) -> date:
    """Read the first three fields of a cell, whatever separates them. A time after them is ignored."""
    fields = re.split(r"[-./, ]+", cell.strip())
    return datetime.strptime(" ".join(fields[:3]), date_format).date()


def parse_period(start: object, end: object) -> tuple[date, date]:
    """Return the first and the last day of a period. A year or a month stands for all its days, and None for no limit.

    >>> [str(day) for day in parse_period(2018, "2020-02")]
    ['2018-01-01', '2020-02-29']
    """
    first = date.min
    last = date.max
    if start is not None:
        first, _ = _first_and_last_day(start)
    if end is not None:
        _, last = _first_and_last_day(end)
    if first > last:
        raise UsageError(f"The period ends on {last}, before it begins on {first}.")
    return first, last


def _first_and_last_day(value: object) -> tuple[date, date]:
    """Return the first and the last day of a year, a month or a day, as a user gives it."""
    if isinstance(value, datetime):
        value = value.date()
    text = str(value).strip()

    with suppress(ValueError):  # there is no such month or day
        match = YEAR_OR_MONTH_OR_DAY.fullmatch(text)
        if match:
            return _limits_of_match(match)
        day = find_date(text)
        if day is not None:
            return day, day
    raise UsageError(f"'{text}' is no date. Write a day as 2018-06-01, or a month as 2018-06.")


def _limits_of_match(match: re.Match[str]) -> tuple[date, date]:
    """Return the first and the last day of a match of `YEAR_OR_MONTH_OR_DAY`."""
    year = int(match["year"])
    if match["month"] is None:
        return date(year, 1, 1), date(year, 12, 31)

    month = int(match["month"])
    if match["day"] is None:
        first = date(year, month, 1)
        first_of_next_month = (first + timedelta(days=31)).replace(day=1)
        return first, first_of_next_month - timedelta(days=1)

    day = date(year, month, int(match["day"]))
    return day, day


def decimal_year(day: date) -> float:
    """Return a day's year, plus the part of that year that has passed.

    >>> decimal_year(date(2020, 7, 2))
    2020.5
    """
    new_year = date(day.year, 1, 1)
    length_of_year = date(day.year + 1, 1, 1) - new_year
    return day.year + (day - new_year) / length_of_year
