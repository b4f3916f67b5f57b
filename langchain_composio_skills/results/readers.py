"""The functions that a guarded statement calls, in the worker: one for each place where it takes a cell as a value.

It imports only the standard library and `cells`.
"""

import io
import math
import re
import sqlite3
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from typing import Any

from langchain_composio_skills.results.cells import (
    POINT_MAY_GROUP,
    SAY_THE_MARK,
    SAY_THE_UNIT,
    SHEET_DAYS,
    THREE_DECIMALS,
    TRUTHS,
    Ambiguous,
    Unreadable,
    amount,
    day,
    instant,
    is_blank,
    is_like,
    iso,
    kind_of,
    kind_to_sort_by,
    moment,
    share_a_clock,
    time_of_day,
    to_date,
    to_number,
    truth,
    way_out,
)

Guard = tuple[str, str, bool, list[Any]]
"""What is read (a kind in `Readers._reading`, "order" or "comparison"), the SQL of the cell, whether other text may
pass, and the constants that the asker wrote there. One with no reading, such as '9999-99-99', is compared as it is."""

AS_TEXT = "If the column is meant as text, add COLLATE BINARY."
_BOOLEANS = {"true": 1, "false": 0}
_JULIAN_DAYS, _UNIX_SECONDS = (1_721_060, 5_373_484), (-62_167_219_200, 253_402_300_799)
_UNIX_EPOCH, _DAY_MS = 2_440_587.5, 86_400_000


class Readers:
    """Guard number 3 is the function `_read3`. If it orders cells, `_cell3` turns its key back into the cell."""

    def __init__(self, db: sqlite3.Connection, columns: Iterable[list[Any]], now: str, zone_file: bytes | None) -> None:
        self._db, self._columns, self._now, self._zone_file = db, columns, now, zone_file
        self._unsettled: dict[int, tuple[Guard, dict[Any, Any]]] = {}
        self.refusal: tuple[str, str] | None = None
        """What could not be read, and the way out. SQLite itself only says that a function failed."""
        self._define("to_number", 2, self._explained(to_number, "A cell"))
        self._define("to_date", 2, self._explained(to_date, "A cell"))
        self._define("_filled", 1, lambda cell: None if is_blank(cell) else cell)
        for zone in ("localtime", "utc"):
            self._define(f"_{zone}", 2, self._shift_to(zone))

    def add(self, guards: list[Guard]) -> None:
        for number, guard in enumerate(guards):
            kind, label, lenient, written = guard
            if kind in ("order", "comparison"):
                seen: dict[Any, Any] = {}
                self._unsettled[number] = guard, seen
                self._define(f"_read{number}", 1, lambda cell, note=seen.setdefault: note(cell, cell))
                self._define(f"_cell{number}", 1, lambda cell: cell)
            else:
                read = _keeping(written, self._reading(kind), kind)
                self._define(f"_read{number}", -1, self._explained(read, label, lenient=lenient))

    def settle_order(self) -> bool:
        """After a run: have cells that proved to be numbers or dates ordered as such. True if it must run again."""
        waiting = len(self._unsettled)
        for number, ((use, label, lenient, written), seen) in list(self._unsettled.items()):
            words = {each for each in written if lenient and isinstance(each, str) and kind_of(each) == "text"}
            if kind := kind_to_sort_by(seen.keys() - words, may_be_names=lenient):
                if kind == "instant" and share_a_clock(seen, days_only=use == "order"):
                    kind = "wall clock"
                self._order_by(number, self._explained(_keeping(written, self._reading(kind), kind), label, AS_TEXT))
                del self._unsettled[number]
        return len(self._unsettled) < waiting

    def _order_by(self, number: int, read: Callable[[Any], Any]) -> None:
        cells: dict[Any, Any] = {None: None}

        def key_of(cell: Any) -> Any:
            cells.setdefault(key := read(cell), cell)
            return key

        self._define(f"_read{number}", 1, key_of)
        self._define(f"_cell{number}", 1, cells.get)

    def _define(self, name: str, arguments: int, function: Callable[..., Any]) -> None:
        self._db.create_function(name, arguments, function, deterministic=True)

    def _explained(
        self, read: Callable[..., Any], label: str, advice: str = "", *, lenient: bool = False
    ) -> Callable[..., Any]:
        def explained(*arguments: Any) -> Any:
            try:
                value = read(*arguments)
                return arguments[0] if lenient and value is None else value
            except Unreadable as error:
                if lenient and not isinstance(error, Ambiguous):
                    return arguments[0]
                wrong, *known = error.args
                ways = [*(known or [way_out(arguments[0])]), "" if isinstance(error, Ambiguous) else advice]
                self.refusal = f"{label} holds {arguments[0]!r:.60}, which {wrong}.", " ".join(ways).strip()
                raise

        return explained

    def _reading(self, kind: str) -> Callable[..., Any]:
        readings: dict[str, Callable[..., Any]] = {
            "to_number": to_number,
            "to_date": to_date,
            "number": partial(self._number, set()),
            "leading number": lambda cell: self._number(set(), _leading(cell)),
            "truth": truth,
            "true or false": lambda cell: _BOOLEANS.get(str(cell).lower(), cell),
            "day": day,
            "instant": instant,
            "wall clock": partial(instant, zone=None),
            "local time": lambda cell: instant(cell, self._zone),
            "time of day": time_of_day,
            "date": self._date,
            "time": self._time,
            "unixepoch": self._seconds,
            "julianday": partial(self._number, set()),
            "auto": self._auto,
            "layout": cache(_layout),
            "modifier": cache(_modifier),
        }
        return readings[kind]

    def _number(self, currencies: set[str], cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        if len(cell) < 19 and cell.isascii() and cell.isdigit():
            return int(cell)
        word = cell.strip().lower()
        if not word or word in _BOOLEANS:
            return _BOOLEANS.get(word)
        if word in TRUTHS:
            raise Ambiguous("is not a number", "Use it as a condition, as in WHERE x or iif(x, 1, 0).")
        if word[0] in "{[":
            raise Ambiguous("is not a number", "Take the number out of it, as in x->>'$.value'.")
        value, currency = amount(cell)
        if word[-4:-3] == "." and word.lstrip("+-") in self._doubted:
            raise Ambiguous("can be read as two numbers", SAY_THE_MARK)
        if currency:
            currencies.add(currency)
        if len(currencies) > 1:
            raise Ambiguous("is in another currency than other cells", "To ignore currencies, use to_number(x, '.').")
        return value

    @cached_property
    def _doubted(self) -> set[str]:
        """Those such as 1.250 in a column that also has the likes of 1,250 or 12,50."""
        columns = ({cell for cell in cells if isinstance(cell, str)} for cells in self._columns)
        mixed = (texts for texts in columns if any(map(POINT_MAY_GROUP.search, texts)))
        return {found for texts in mixed for text in texts for found in THREE_DECIMALS.findall(text)}

    def _date(self, cell: Any) -> Any:
        """The first argument of a date function, which may also be 'now' or a Julian day."""
        try:
            return iso(cell)
        except Unreadable:
            if str(cell).lower() == "now":
                return self._now
            if re.fullmatch(r"\d{7}(\.\d+)?", str(cell)) and _JULIAN_DAYS[0] <= float(cell) <= _JULIAN_DAYS[1]:
                return cell
            raise

    def _time(self, cell: Any) -> Any:
        if isinstance(cell, str) and ":" in cell[:3] and is_like(time_of_day, cell):
            clock = str(time_of_day(cell))
            return clock if clock < "25" else self._date(cell)
        return self._date(cell)

    def _auto(self, cell: Any) -> Any:
        if not is_like(amount, str(cell)):
            return self._date(cell)
        if 0 < (number := self._seconds(cell)) < _JULIAN_DAYS[0]:
            raise Unreadable("would be a day before the year 0", SHEET_DAYS)
        return number

    def _seconds(self, cell: Any) -> Any:
        seconds = self._number(set(), cell)
        if seconds is not None and not _UNIX_SECONDS[0] <= seconds <= _UNIX_SECONDS[1]:
            raise Unreadable("is too large for Unix seconds", SAY_THE_UNIT)
        return seconds

    def _shift_to(self, zone: str) -> Callable[[Any, Any], Any]:
        """Moves a Julian day between UTC and the user's zone, unless the cell that it came from `_STAYS`."""
        stays, offset = _STAYS[zone], partial(self._offset, zone)
        all_day = cache(lambda day: offset(day) if offset(day) == offset(day + 1) else None)

        def shift(days: Any, cell: Any) -> Any:
            if days is None or stays(cell):
                return days
            usual = all_day(int(days))
            return days + (offset(days) if usual is None else usual)

        return shift

    def _offset(self, to: str, days: float) -> float:
        days = min(max(days, _JULIAN_DAYS[0] + 370), _JULIAN_DAYS[1] - 2)  # Python has no year 0
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=round((days - _UNIX_EPOCH) * _DAY_MS))
        local = time.astimezone(self._zone) if to == "localtime" else time.replace(tzinfo=self._zone)
        return (local.utcoffset() or timedelta()) / timedelta(days=1 if to == "localtime" else -1)

    @cached_property
    def _zone(self) -> Any:
        from zoneinfo import ZoneInfo

        return ZoneInfo.from_file(io.BytesIO(self._zone_file)) if self._zone_file else UTC


def _keeping(written: list[Any], read: Callable[..., Any], kind: str) -> Callable[..., Any]:
    """Dates are compared as text, so what the asker wrote falls among them where it would have."""
    least = -math.inf if kind == "number" else ""
    kept = {each: least if is_blank(each) else each for each in written if is_blank(each) or not is_like(read, each)}
    return (lambda cell: kept[cell] if cell in kept else read(cell)) if kept else read


def _leading(cell: Any) -> Any:
    """The 12 of "12 is ready", as CAST takes it from the rest of a text."""
    found = re.match(r"\s*-?[0-9]+(\.[0-9]+)?(?=[.,]? *([^0-9., ]|$))", cell) if isinstance(cell, str) else None
    return found[0] if found else cell


def _is_a_day(cell: Any) -> bool:
    return isinstance(cell, str) and ":" not in cell and len(cell) > 7 and cell[8:9] != "T" and is_like(moment, cell)


def _has_a_zone(cell: Any) -> bool:
    return str(cell).lower() == "now" or (is_like(moment, cell) and moment(cell).tzinfo is not None)


_STAYS = {"localtime": _is_a_day, "utc": _has_a_zone}
"""A bare day is the same day in any zone, and a time with a zone is in UTC once SQLite has read it."""


def _layout(cell: Any) -> Any:
    """SQLite answers a layout that it does not know with null."""
    if cell and sqlite3.connect(":memory:").execute("SELECT strftime(?, 2460000)", [cell]).fetchone()[0] is None:
        raise Unreadable("is no layout that SQLite knows", "Use %Y, %m, %d, %H, %M, %S, %w, %W, %j or %s.")
    return cell


def _modifier(cell: Any) -> Any:
    """SQLite answers a modifier that it does not know, such as '-1 week', with null."""
    if is_blank(cell):
        return None
    is_known = sqlite3.connect(":memory:").execute("SELECT julianday(2460000, ?)", [cell]).fetchone()[0]
    if not is_known or str(cell).lower() in ("localtime", "utc"):
        raise Unreadable("is no date modifier", "Write the likes of '-7 days', 'start of month' or 'localtime'.")
    return cell
