"""Writes items as JSON Lines, which is exact, or as CSV, which is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Callable
from itertools import chain
from typing import Any, TextIO

# Spreadsheets also take the full-width forms of = + - @.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Read as numbers, these lose a leading zero, an "e", or their digits past the fifteenth.
_FRAGILE_NUMBER = re.compile(r"0\d+|\d+[eE]\d+|[\d.]{16,}")


def _json_lines(file: TextIO, items: list[Any]) -> None:
    file.writelines(f"{json.dumps(item)}\n" for item in items)


def _csv(file: TextIO, items: list[Any]) -> None:
    records = [item if isinstance(item, dict) else {"value": item} for item in items]
    if not (columns := list(dict.fromkeys(chain.from_iterable(records)))):
        return
    rows = [list(map(_cell, columns)), *([_cell(record.get(column)) for column in columns] for record in records)]
    if not all(cell.isascii() for row in rows for cell in row):
        file.write("\ufeff")  # without it Excel does not read UTF-8
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) or _FRAGILE_NUMBER.fullmatch(value) else value
    text = json.dumps(value, ensure_ascii=False)
    return f"'{text}" if isinstance(value, int) and abs(value) >= 10**15 else text


FORMATS: dict[str, Callable[[TextIO, list[Any]], None]] = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _csv}


def encode(items: list[Any], suffix: str) -> bytes:
    """The bytes of a file of these items, in the format that its extension names."""
    text = io.StringIO(newline="")
    FORMATS[suffix.lower()](text, items)
    return text.getvalue().encode(errors="backslashreplace")
