"""Reads the numbers and dates in a text, so that "December 4" in a request and `2023-12-04` in a draft are one value.

Figures are read in any language, and the names of numbers and months in English.
"""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import NamedTuple

_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
_FIGURES = (
    {word: str(number) for number, word in enumerate(_CARDINALS.split())}
    | {word: f"{number}th" for number, word in enumerate(_ORDINALS.split())}
    | {"thirty": "30", "forty": "40", "fifty": "50", "sixty": "60", "hundred": "100", "dozen": "12", "noon": "12"}
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, len(name))}

_NUMBER = re.compile(r"(?<![\w.,:])\d+(?:,\d{3})*(?:\.\d+)?(?![\w:])")
_MONTH, _DAY, _YEAR = rf"\b(?P<m>{'|'.join(_MONTH_NUMBERS)})\b\.?", r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4})"
_TIME = r"(?:[t ](?P<h>\d\d?):(?P<min>\d\d)(?::[\d.]+)?(?:z|[-+]\d\d:?\d\d)?)?"
_LAYOUTS = [
    re.compile(rf"(?<!\d){layout}{_TIME}(?!\d)")
    for layout in (
        rf"{_YEAR}[-/.](?P<m>\d\d?)[-/.]{_DAY}",
        r"\b(?P<y>20\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)\b",
        rf"(?<![-/.])(?P<m>\d\d?)(?:/|[-.](?=\d\d?[-.]\d{{4}})){_DAY}(?:[-/.]{_YEAR})?",
        rf"(?<![-/.]){_DAY}(?:/|[-.](?=\d\d?[-.]\d{{4}}))(?P<m>\d\d?)(?:[-/.]{_YEAR})?",
        rf"{_MONTH} (?:the )?{_DAY}(?:,? {_YEAR})?",
        rf"{_DAY}\.?[- ](?:of )?{_MONTH}(?:,?[- ]{_YEAR})?",
    )
]
_UNIX_TIME = re.compile(r"(?:^|(?<=[:=]))[12]\d{9}\b")


class Date(NamedTuple):
    text: str
    year: int | None
    month: int
    day: int
    hour: int = 0
    minute: int = 0


def in_figures(text: str) -> str:
    """In lower case, with "two" as 2 and "fourth" as 4th."""
    return re.sub(r"[a-z]+", lambda word: _FIGURES.get(word[0], word[0]), text.casefold())


def plain_number(value: object) -> str:
    """One spelling for 1,500 and 1500.0."""
    return f"{Decimal(str(value).replace(',', '')).normalize():f}"


def numbers_in(text: str) -> set[str]:
    """Those that stand alone, and are no part of an id or a time."""
    return set(map(plain_number, _NUMBER.findall(text)))


def dates_in(text: str, zone: tzinfo) -> Iterator[Date]:
    """Each reading of each date in a text that is in lower case, so 4/12 comes twice."""
    for match in (match for layout in _LAYOUTS for match in layout.finditer(text)):
        month, day = _MONTH_NUMBERS.get(match["m"]) or int(match["m"]), int(match["d"])
        if 1 <= month <= 12 and 1 <= day <= 31:
            year = int(match["y"]) if match["y"] else None
            yield Date(match[0], year, month, day, int(match["h"] or 0), int(match["min"] or 0))
    for seconds in _UNIX_TIME.findall(text):
        yield Date(seconds, *datetime.fromtimestamp(int(seconds), zone).timetuple()[:5])


def names_date(text: str, date: Date, zone: tzinfo) -> bool:
    """Whether a text from `in_figures` has that day, or names a month or a year that it begins or ends."""
    figures = {int(each) for each in re.findall(r"(?<!\d)\d{1,4}(?!\d)", text)}
    if (date.hour, date.minute) not in ((0, 0), (23, 59)) and figures.isdisjoint({date.hour, date.hour % 12 or 12}):
        return False
    dates = list(dates_in(text, zone))
    if any(each[2:4] == date[2:4] and (each.year == date.year or None in (each.year, date.year)) for each in dates):
        return True
    for each in dates:
        text = text.replace(each.text, " ")
    months = {_MONTH_NUMBERS[name] for name in re.findall(_MONTH, text)}
    return bool(
        re.search(rf"(?<!\d){date.day}(st|nd|rd|th)\b", text)
        or (date.month in months and (date.day == 1 or date.day >= (28 if date.month == 2 else 30)))
        or (str(date.year) in numbers_in(text) and date[2:4] in ((1, 1), (12, 31)))
    )
