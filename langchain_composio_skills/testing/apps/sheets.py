"""Google Sheets: rows go in as one array argument, and its tools disagree on how to spell the spreadsheet's id."""

import re
from collections.abc import Callable
from typing import Any

from ..catalog import AppError, Json, array, integer, string, takes
from .base import CREATE, READ, Toolkit, page, refuse_filters, unimplemented

sheets = Toolkit("googlesheets", "sheets")

_ID = string("The spreadsheet's id, not its name.")
_CELL = {"type": ["string", "number", "boolean", "null"]}


class Sheets:
    """`rows` and `names` by spreadsheet id. Each has one tab, Sheet1. "Bug tracker" (`sheet-bugs`) starts empty.

    If it is `awkward`, cells are read as text, blanks at the end of a row or a range are left out, and an empty range
    has no `values`.
    """

    def __init__(self, awkward: bool) -> None:
        self.awkward = awkward
        self.rows: dict[str, list[list[Any]]] = {"sheet-bugs": []}
        self.names = {"sheet-bugs": "Bug tracker"}

    @sheets.tool(
        "GOOGLESHEETS_SEARCH_SPREADSHEETS",
        "Find a Google Sheets spreadsheet and its id by name.",
        takes(
            query=string("All or part of the name."),
            max_results=integer("Spreadsheets per page.", default=10, minimum=1, maximum=1000),
            page_token=string("The previous page's next_page_token."),
        ),
        READ,
    )
    def _search(self, arguments: Json) -> Json:
        refuse_filters(arguments, "created_after", "modified_after", "shared_with_me", "starred_only")
        refuse_filters(arguments, search_type="name", order_by="modifiedTime desc")
        matches = _name_test((arguments.get("query") or "").strip().lower())
        files = [{"id": key, "name": self.names.get(key, key)} for key in self.rows]
        size = arguments.get("max_results") or 10
        found, token = page(files, arguments.get("page_token"), size, lambda file: matches(file["name"].lower()))
        return {"spreadsheets": found, "next_page_token": token or None}

    @sheets.tool(
        "GOOGLESHEETS_BATCH_GET",
        "Read the rows, cells and values of a Google Sheets spreadsheet.",
        takes("spreadsheet_id", spreadsheet_id=_ID, ranges=array("Ranges such as Sheet1!A1:C9. Omit for all cells.")),
        READ,
    )
    def _get(self, arguments: Json) -> Json:
        refuse_filters(arguments, "empty_strings_filtered", majorDimension="ROWS")
        rows = self._rows(arguments["spreadsheet_id"])
        ranges: list[Json] = [
            {"range": cells, "majorDimension": "ROWS", "values": _within(rows, cells)}
            for cells in arguments.get("ranges") or ["Sheet1"]
        ]
        for each in ranges if self.awkward else ():
            if values := _trimmed([_trimmed([_formatted(cell) for cell in row]) for row in each.pop("values")]):
                each["values"] = values
        return {"spreadsheetId": arguments["spreadsheet_id"], "valueRanges": ranges}

    @sheets.tool(
        "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND",
        "Append rows to a Google Sheets spreadsheet.",
        takes(
            "spreadsheetId",
            "range",
            "valueInputOption",
            "values",
            spreadsheetId=_ID,
            range=string("The tab to append to, such as Sheet1."),
            valueInputOption=string("RAW keeps text as it is; USER_ENTERED parses it.", enum=["RAW", "USER_ENTERED"]),
            values=array("The rows, each a list of cells.", {"type": "array", "items": _CELL}),
        ),
        CREATE,
    )
    def _append(self, arguments: Json) -> Json:
        rows, values = self._rows(arguments["spreadsheetId"]), arguments["values"]
        updates = {
            "updatedRange": f"Sheet1!{len(rows) + 1}:{len(rows) + len(values)}",
            "updatedRows": len(values),
            "updatedCells": sum(map(len, values)),
        }
        rows.extend(map(list, values))
        return {"spreadsheetId": arguments["spreadsheetId"], "updates": updates}

    def _rows(self, spreadsheet_id: str) -> list[list[Any]]:
        if spreadsheet_id not in self.rows:
            raise AppError(f"Not found: no spreadsheet has the id {spreadsheet_id!r}", 404)
        return self.rows[spreadsheet_id]


def _formatted(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _trimmed(values: list[Any]) -> list[Any]:
    while values and not values[-1]:
        values.pop()
    return values


def _within(rows: list[list[Any]], cells: str) -> list[list[Any]]:
    """The cells of an A1 range. A name alone is the whole tab."""
    corners = re.fullmatch(r"([A-Z]{0,3})(\d*)(?::([A-Z]{0,3})(\d*))?", cells.rpartition("!")[2])
    if not corners and ("!" in cells or ":" in cells):
        raise unimplemented(f"the range {cells!r}")
    if not corners:
        return rows[:]
    left, top, right, bottom = corners.groups() if ":" in corners[0] else corners.groups()[:2] * 2
    columns = slice(_column(left or "A") - 1, _column(right) or None)
    return [row[columns] for row in rows[int(top or 1) - 1 : int(bottom or len(rows))]]


def _column(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _name_test(query: str) -> Callable[[str], bool]:
    """Part of a name, or one clause about the name in Drive's query language."""
    if clause := re.fullmatch(r"(?:name\s*(=|contains)\s*)?'([^']*)'", query):
        return lambda name: name == clause[2] if clause[1] == "=" else clause[2] in name
    if re.search(r"[=<>]|\bcontains\s*'|'\s+in\s", query):
        raise unimplemented(f"the query {query!r}")
    return lambda name: query in name
