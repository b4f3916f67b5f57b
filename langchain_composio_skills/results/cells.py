"""Read a cell as a number, a date or a truth value, or refuse. As a number or a date, a blank is null.

It runs in the SQL worker too, so it imports only the standard library.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

SAY_THE_MARK = "Say which mark is the decimal point: to_number(x, '.') or to_number(x, ',')."
SAY_THE_FORMAT = "Say how it is written, as in to_date(x, '%d/%m/%Y')."
SAY_THE_UNIT = "For Unix seconds write datetime(x, 'unixepoch'), and for milliseconds x / 1000 in place of x."
SHEET_DAYS = "If it is a sheet's count of days, write datetime('1899-12-30', x || ' days')."


class Unreadable(ValueError):
    """Its arguments are what is wrong with the cell, and the way out unless `way_out` is to find it."""


class Ambiguous(Unreadable):
    """The cell is of the kind that was asked for, and has more than one reading."""


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def way_out(cell: Any) -> str:
    """For a cell that is not of the kind that was asked for. Advice is not fenced, so it quotes only a short word."""
    if is_like(moment, cell) or is_like(time_of_day, cell):
        return "Read it as a time: unixepoch(x) gives seconds and julianday(x) days."
    quoted = f"'{cell}'" if re.fullmatch(r"[\w /#!?.\u2013\u2014-]{1,16}", str(cell)) else "<that text>"
    leave_out = f"To leave such cells out, use nullif(x, {quoted}) or filter them."
    return f"Cut the value out of it with replace() or substr(). {leave_out}" if _has_digits(cell) else leave_out


def _has_digits(cell: Any) -> bool:
    return any(map(str.isdigit, str(cell))) and not is_placeholder(str(cell))


# Numbers

_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_CURRENCY = (
    r"[A-Z]{0,2}\$|[£¥€₹₩₪₺₽₫₱฿]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|SGD|HKD|ZAR"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY}) ?)?(?P<inner>-?)(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)"
    rf"(?: ?(?P<after>{_CURRENCY}|%))?"
)
_SAME_SIGNS = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other}' ])(?:[0-9]{{3}}(?P=gap))*[0-9]{{3}}{lakhs})"
        rf"(?:[{mark}](?P<part>[0-9]+))?"
    )
    for mark, other, lakhs in ((".", ",", "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"), (",", ".", ""))
}
_ONES = str.maketrans("23456789", "11111111")
THREE_DECIMALS = re.compile(r"(?<![0-9.])[1-9][0-9]{0,2}\.[0-9]{3}(?![0-9.])")
"""Plain decimals, unless the cells around them show that a point may group thousands."""
POINT_MAY_GROUP = re.compile(r'(?:^|")[^\w"]{0,3}[0-9][0-9. ]*(?:,[0-9]+|\.[0-9]{3}\.[0-9]{3})[^"0-9.,]{0,4}(?:"|$)')


def amount(text: str, mark: str | None = None) -> tuple[int | float, str | None]:
    """The number that a text spells, and its currency. `mark` is the decimal mark, if the asker has said."""
    text = text.strip()
    if mark != "," and _PLAIN.fullmatch(text):
        return _numeral(text), None
    text = text.translate(_SAME_SIGNS)
    if text.startswith("(") and text.endswith(")") and not text[1:-1].isdigit():  # an accountant's minus
        text = f"-{text[1:-1]}"
    found = _AMOUNT.fullmatch(text) if len(text) < 100 else None
    readings = {}
    if found and not (found["sign"] and found["inner"]):
        for each in mark or ".,":
            if parts := _WRITTEN_WITH[each].fullmatch(found["digits"]):
                whole = re.sub("[^0-9]", "", parts["whole"])
                readings[each] = _numeral(f"{whole}.{parts['part']}" if parts["part"] else whole)
    if not found or not readings:
        raise Unreadable("is not a number")
    if found["after"] == "%":
        raise Ambiguous("is a percentage", "Take the sign off, as in rtrim(x, '%'), and divide by 100.0 if need be.")
    if len(set(readings.values())) > 1 and not (found["before"] in ("$", "£", "¥", "₹") and "," in text):
        raise Ambiguous("can be read as two numbers", SAY_THE_MARK)
    value = next(iter(readings.values()))
    return -value if "-" in (found["sign"], found["inner"]) else value, found["before"] or found["after"]


def _numeral(text: str) -> int | float:
    if len(text) <= 20 and text.lstrip("+-").isdigit() and -(2**63) <= (whole := int(text)) < 2**63:
        return whole
    return float(text)


def are_numerals(cells: list[Any]) -> bool:
    """Whether they are all blank or plain numerals in text, which SQLite can read by itself."""
    are_texts = set(map(type, cells)) == {str}
    return are_texts and all(re.fullmatch(r"|-?0{1,18}(\.(00?|0{4,}))?", shape) for shape in _shapes(cells))


def respelling(cells: list[Any]) -> list[tuple[str, str]] | None:
    """The replacements, in order, that turn them all into numerals which SQLite reads as `amount` would, if any do.

    A text's reading depends only on its marks and on which digits are zero, so one of each such pattern is tried.
    """
    if are_numerals(cells):
        return []
    if set(map(type, cells)) != {str}:
        return None
    patterns = _shapes(cells, _ONES) - {""}
    try:
        values, currencies = zip(*map(amount, patterns), strict=True)
    except Unreadable:
        return None
    if len(set(currencies) - {None}) > 1:
        return None
    for mark in ".,":
        changes = dict.fromkeys(sorted(set("".join(patterns)) - {"0", "1", "-", mark}), "") | {mark: "."}
        numerals = [each.translate(str.maketrans(changes)) for each in patterns]
        if are_numerals(numerals) and repr(tuple(map(_numeral, numerals))) == repr(values):  # 5 is not 5.0
            return [(old, new) for old, new in changes.items() if old != new]
    return None


def to_number(cell: Any, mark: Any) -> Any:
    if mark not in (".", ","):
        raise Unreadable("was given to to_number() with no decimal mark", SAY_THE_MARK)
    try:
        return None if is_blank(cell) else amount(cell, mark)[0] if isinstance(cell, str) else cell
    except Unreadable as error:
        if isinstance(error, Ambiguous) or not is_like(amount, cell):
            raise
        advice = "Give to_number() the other mark, or choose for each cell with CASE."
        raise Unreadable(f"does not have {mark!r} as its decimal mark", advice) from None


# Truth values

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0}


def truth(cell: Any) -> Any:
    """A blank stays as it is, which to SQLite is false as a condition, and equal to neither `true` nor `false`."""
    if not isinstance(cell, str) or is_blank(cell):
        return cell
    if (word := cell.strip().lower()) in TRUTHS:
        return TRUTHS[word]
    if _PLAIN.fullmatch(word):
        return _numeral(word)
    raise Unreadable("is neither true nor false", "Compare it, as in x = 'paid' or x is not null.")


# Dates

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_DAYS = [
    r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=t)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]+)\.?,?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    r"(?P<first>\d\d?)(?P<gap>[-/.])(?P<second>\d\d?)(?P=gap)(?P<year>\d{4}|\d\d)",
]
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? (?:at )?)(?P<time>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?|\d{6})(?: ?(?P<half>[ap])m)?"
    r" ?(?P<utc>z|utc?|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?(?: \([^()]*\))?)?"
)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+](?:0\d|1[0-4]):\d\d)?)?", re.ASCII)
"""The spellings that SQLite reads by itself."""
YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?", re.ASCII)


def moment(cell: Any) -> datetime:
    """The time that a cell spells, with a zone if it has one."""
    try:
        return datetime.fromisoformat(cell if ISO.fullmatch(cell) else _respelt(cell))
    except Ambiguous:
        raise
    except (TypeError, ValueError):
        if _PLAIN.fullmatch(str(cell)):
            raise Unreadable("is a number, and not a date", _unit_of(float(cell))) from None
        advice = [SAY_THE_FORMAT] if _has_digits(cell) else []
        raise Unreadable("is not a date", *advice) from None


def _unit_of(number: float) -> str:
    if 1900 <= number <= 2100 or 1900_01_01 <= number <= 2100_12_31:
        return f"Say how it is written, as in to_date(x, '{'%Y' if number <= 2100 else '%Y%m%d'}')."
    return SHEET_DAYS if 0 < number < 100_000 else SAY_THE_UNIT


def _respelt(cell: str) -> str:
    """In ISO 8601, or empty."""
    text = " ".join(cell[:100].lower().split())
    found = next(filter(None, (re.fullmatch(_WEEKDAY + day + _TIME, text, re.ASCII) for day in _DAYS)), None)
    if not found:
        return ""
    if "first" in found.re.groupindex:
        month, day = sorted([int(found["first"]), int(found["second"])])
        if len(found["year"]) < 4 or month < day <= 12:
            raise Ambiguous("can be read as more than one date", SAY_THE_FORMAT)
    else:
        month, day = (
            int(found["month"]) if found["month"].isdigit() else _MONTH.get(found["month"], 0),
            int(found["day"]),
        )
    date = f"{found['year']}-{month:02}-{day:02}"
    if not found["time"]:
        return date
    hour, colon, rest = found["time"].partition(":")
    if found["half"] and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (found["half"] == "p"))
    return f"{date}T{hour:0>2}{colon}{rest}{found['offset'] or ('Z' if found['utc'] else '')}"


def iso(cell: Any) -> str | None:
    """A date as SQLite reads it, by its own clock. One that is so already stays as it is."""
    if is_blank(cell):
        return None
    time = moment(cell)
    return cell if ISO.fullmatch(cell) else time.isoformat().removesuffix("T00:00:00")


def are_iso(cells: list[Any]) -> bool:
    """Whether SQLite reads them all by itself and in full, which is quicker to tell of many at once."""
    try:
        is_valid = all(map(datetime.fromisoformat, cells))
    except (TypeError, ValueError):
        return False
    return is_valid and all(ISO.fullmatch(shape) and ".0000" not in shape for shape in _shapes(cells))


def day(cell: Any) -> str | None:
    """For comparing with a day as text, which a year or a month can be too."""
    return cell if isinstance(cell, str) and len(cell) < 8 and YEAR_OR_MONTH.fullmatch(cell) else iso(cell)


def instant(cell: Any, zone: tzinfo | None = UTC) -> str | None:
    """A text that puts times in order: what the clock says in `zone`, or with None what the cell's own says."""
    if is_blank(cell):
        return None
    is_short = isinstance(cell, str) and len(cell) < 8 and YEAR_OR_MONTH.fullmatch(cell)
    time = moment(f"{cell}-01-01"[:10] if is_short else cell)
    if zone and time.tzinfo and 1 < time.year < 9999:  # Python has no year before or after those
        time = time.astimezone(zone)
    return time.isoformat(timespec="microseconds")[:26]


_CLOCK = re.compile(r"(\d\d?)(?::([0-5]\d)(:[0-5]\d(?:\.\d+)?)?|(?= ?[ap]m))(?:\s?([ap])m)?", re.IGNORECASE)


def time_of_day(cell: Any) -> str | None:
    """The likes of 9:30 and 1:00 PM, as SQLite spells them."""
    if is_blank(cell):
        return None
    if not (found := _CLOCK.fullmatch(str(cell).strip())):
        raise Unreadable("is no time of day")
    hour, minute, second, half = found.groups()
    hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return f"{hour:02}:{minute or '00'}{second or ':00'}"


def to_date(cell: Any, layout: Any) -> str | None:
    if is_blank(cell):
        return None
    try:
        return datetime.strptime(str(cell).strip(), str(layout)).isoformat(" ").removesuffix(" 00:00:00")
    except (ValueError, re.error):
        advice = ["Give the format that it has, or choose one for each cell with CASE."] if _has_digits(cell) else []
        raise Unreadable(f"does not fit the format {layout!r:.40}", *advice) from None


# Order

_ZEROS = str.maketrans("123456789", "000000000")
_SORTS_AS_TEXT = re.compile(r"0+(\.(0{1,2}|0{4,}))?|0000-00(-00([T ]00:00(:00(\.0+)?)?Z?)?)?")
_MAY_BE_A_VALUE = re.compile(
    r'\x00\s*+(?:[^\x00\d]{0,6}+\d|\{"|(?i:' + "|".join([*(name[:3] for name in _MONTHS.split()), _WEEKDAYS]) + "))"
)
_HOLDS_A_NUMBER = re.compile(r'\{".*|\d+([.,]\d+)?( [A-Za-z]{1,2}|[kKM])')
"""Objects and measures, whose order as text would pass for their order by value."""
_PHONE = re.compile(r"[+0][\d ]{7,}")
_NO_VALUE = re.compile(r"\W*|#[a-z/0]+[!?]?|n/?a|n\.a\.|nan|null|none|nil|tb[acd]|unknown|pending", re.IGNORECASE)


def is_placeholder(text: str) -> bool:
    """Whether it is what people and sheets write where there is no value, such as N/A."""
    return bool(_NO_VALUE.fullmatch(text.strip()))


def _shapes(texts: Collection[str], digits: dict[int, int] = _ZEROS) -> set[str]:
    """The texts with every digit as 0, or as `digits` has it, of which a column of numbers or dates has few."""
    return set("\0".join(texts).translate(digits).split("\0")) if texts else set()


def sort_as_text(texts: Collection[str]) -> bool:
    """Whether any selection of these is in order as text: all are words, or numerals or dates of one layout."""
    if not _MAY_BE_A_VALUE.search("\0" + "\0".join(texts)):
        return True
    return bool(_SORTS_AS_TEXT.fullmatch(next(iter(texts)).translate(_ZEROS))) and len(_shapes(texts)) == 1


def kind_to_sort_by(cells: Collection[Any], *, may_be_names: bool) -> str | None:
    """One of `_ORDERS`, if at least half of the cells are values. None leaves them to SQLite.

    If they `may_be_names`, as 1984, 2001 and Dune are, they are also left where it has the values in order anyway.
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    numbers = sorted(cell for cell in cells if isinstance(cell, int | float))
    shapes = _shapes(texts)
    are_ids = len(set(map(len, shapes))) == 1 and all(shape.isalnum() and "0" in shape for shape in shapes)
    if not texts or (not numbers and (are_ids or sort_as_text(texts))):
        return None
    texts.sort()
    kinds = [kind_of(text) for text in texts[:: len(texts) // 500 + 1] if not is_placeholder(text)]
    best = "number" if numbers else max(_ORDERS, key=kinds.count)
    if not numbers and (not kinds or 2 * kinds.count("text") > len(kinds)):
        return None
    if may_be_names and "text" in kinds:
        with suppress(Unreadable):
            keys = numbers + [_ORDERS[best](text) for text in texts if kind_of(text) != "text"]
            if keys == sorted(keys):
                return None
    return best


def share_a_clock(cells: Collection[Any], *, days_only: bool) -> bool:
    """Whether times of one offset stand beside days, or other times with no zone, which then go by that clock."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    times = []
    for text in texts if len(_shapes(texts)) > 1 else ():
        with suppress(Unreadable):
            times.append(moment(text))
    has_bare_times = any(not each.tzinfo and (each.hour or each.minute) for each in times)
    return len({each.utcoffset() for each in times} - {None}) == 1 and not (days_only and has_bare_times)


_ORDERS: dict[str, Callable[[Any], Any]] = {
    "instant": instant,
    "time of day": time_of_day,
    "number": lambda text: amount(text)[0],
}


def kind_of(text: str) -> str:
    if is_blank(text) or _PHONE.fullmatch(text):
        return "text"
    if is_like(amount, text):
        return "number"
    if is_like(time_of_day, text):
        return "time of day"
    return "instant" if is_like(moment, text) else "number" if _HOLDS_A_NUMBER.fullmatch(text) else "text"


def is_like(read: Callable[[Any], Any], cell: Any) -> bool:
    """Whether a cell has a reading, or more than one."""
    try:
        read(cell)
    except Unreadable as error:
        return isinstance(error, Ambiguous)
    return True
