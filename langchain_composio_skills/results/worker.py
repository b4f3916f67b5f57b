"""Run one statement, in a process of its own.

SQLite cannot be bounded within the host's process: its heap limit is shared by every connection, and its progress
handler does not run during one long function call. A child can be limited and killed. This file imports only the
standard library and `readers`, so that it starts in milliseconds.
"""

import faulthandler
import json
import marshal
import math
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from langchain_composio_skills.results.readers import Readers

Column = tuple[str, str, list[Any], list[int]]
"""Name, declared type, cells, and the indexes of the cells that are JSON for a nested value."""

# Declared types give the affinity (WIDE and MIXED have none) and tell what a selected column's cells stood for.
TEXT, JSON, BOOLEAN, INTEGER, WIDE, MIXED = "TEXT", "JSON_TEXT", "BOOLEAN", "INTEGER", "WIDE_BLOB", "BLOB"
NUMERALS = "TEXT COLLATE numerals"
"""Numbers that came as text. They stay as they were written, and compare by value."""
ROWID = "_rowid_"
"""Cells under this name, with no declared type, are the rows' numbers and not a column."""
BASE_MEMORY = 64_000_000
CELL_BYTES = 16
READ_ONLY = "only one read-only SELECT is allowed"
UNCHECKED = f"{READ_ONLY}, and this could not be read as one; write it more plainly, with names in double quotes"

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_BARRED_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_COMPOUNDS = {"union", "intersect", "except", "values"}
_BUILDERS = {"json", "json_array", "json_object", "json_group_array", "json_group_object"} | {
    f"json_{edit}" for edit in ("set", "insert", "replace", "remove", "patch")
}
_NO_COLUMN = re.compile(r"no such column: (?:([^.]+)\.)?(.+)|cannot join using column (.+) - .*")


class Database(sqlite3.Connection):
    """It loads each table when SQLite asks for it, which also tells exactly which ones are read."""

    def __init__(self, tables: dict[str, list[Column]], now: str = "", zone_file: bytes | None = None) -> None:
        super().__init__(":memory:", isolation_level=None, cached_statements=0)
        self.tables = tables
        self.loaded: list[str] = []
        self.text_factory = lambda raw: raw.decode(errors="replace")
        self.readers = Readers(self, [column[2] for table in tables.values() for column in table], now, zone_file)
        self.create_collation("numerals", _compare_numerals)
        self.execute("PRAGMA temp_store=MEMORY")
        # The first use of these updates the schema, which the authorizer would refuse.
        self.execute("SELECT 1 FROM json_each('0'), json_tree('0')").fetchall()

    def start(self, sql: str, names: set[str], values: dict[str, Any]) -> sqlite3.Cursor:
        waiting = {id.lower(): id for id in self.tables}
        guessed: set[str] = set()
        while True:
            self.set_authorizer(_authorize)
            try:
                return self.execute(sql, values)
            except sqlite3.OperationalError as error:
                self.set_authorizer(None)
                if id := waiting.pop(re.sub(r"^no such table: (main\.)?", "", str(error).lower()), None):
                    self._load(id, self.tables[id])
                    continue
                # An empty list has whatever columns are asked of it, unless they could be a joined table's, misspelt.
                missing = _NO_COLUMN.fullmatch(str(error))
                empty = [id for id in self.loaded if not any(column[2] for column in self.tables[id])]
                if not missing or not empty or (name := missing[2] or missing[3]).lower() in guessed:
                    raise
                if "join" in names and not (missing[1] or missing[3]) and len(empty) < len(self.loaded):
                    raise
                guessed.add(name.lower())
                for id in empty:
                    with suppress(sqlite3.OperationalError):
                        self.execute(f"ALTER TABLE {quote(id)} ADD {quote(name)}")

    def _load(self, id: str, columns: list[Column]) -> None:
        definitions = ",".join(f"{quote(name)} {declared}" for name, declared, *_ in columns if declared)
        self.execute(f"CREATE TABLE {quote(id)} ({definitions or '_'})")
        self.loaded.append(id)
        if columns:
            self.execute("BEGIN")
            rows = zip(*(column[2] for column in columns), strict=True)
            names = ",".join(quote(column[0]) for column in columns)
            self.executemany(f"INSERT INTO {quote(id)} ({names}) VALUES ({','.join('?' * len(columns))})", rows)
            self.execute("COMMIT")


def run(db: Database, asked: Any, max_rows: int, max_bytes: int) -> tuple[list[str], list[list[Any]], list[str]]:
    """The output's column names, its values column by column, and the tables that were read."""
    sql, guarded, guards, unbound, names, parameters = asked
    tables, values = db.tables, {name: cells[0] for name, _, cells, _ in parameters}
    if guarded is None:  # SQLite has the better words for what is wrong with it
        db.start(f"EXPLAIN {sql}" if names else "SELECT 1", names, values)
        raise ValueError(UNCHECKED)
    db.readers.add(guards)
    while True:
        cursor = db.start(guarded, names, values)
        try:
            rows = _fetch(cursor, max_rows, max_bytes)
        except ValueError:  # too many rows, which may have come of comparing numbers as text
            cursor.close()
            if db.readers.settle_order():
                continue
            raise
        if not db.readers.settle_order():
            break
    labels = [column[0] for column in cursor.description]
    # A compound's column has the declared type of just one of its arms.
    declared = _declared_types(db, unbound) if names.isdisjoint(_COMPOUNDS) else [MIXED] * len(labels)
    origins = cache(lambda: _origins([*parameters, *(column for id in db.loaded for column in tables[id])]))
    builds = not names.isdisjoint(_BUILDERS)
    columns = zip(declared, zip(*rows, strict=True), strict=False)
    return labels, [_restore(cells, kind, builds, origins) for kind, cells in columns], db.loaded


def _compare_numerals(left: str, right: str) -> int:
    first, second = _numeral(left), _numeral(right)
    return (first > second) - (first < second)


@cache
def _numeral(text: str) -> tuple[int, Decimal | str]:
    """Sorts numbers by value, and other texts after them."""
    return (0, Decimal(text)) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else (1, text)


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    barred = action == sqlite3.SQLITE_FUNCTION and second in _BARRED_FUNCTIONS
    return sqlite3.SQLITE_OK if action in _READS and not barred else sqlite3.SQLITE_DENY


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _fetch(cursor: sqlite3.Cursor, max_rows: int, max_bytes: int) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    size = 0
    for row in cursor:
        rows.append(row)
        size += CELL_BYTES * len(row)
        for cell in row:
            if type(cell) is str:
                size += len(cell) if cell.isascii() else len(cell.encode())
            elif type(cell) is bytes:
                size += 2 * len(cell)
        if len(rows) > max_rows:
            raise ValueError(f"it gives more than {max_rows} rows; filter, group or use LIMIT")
        if size > max_bytes:
            raise ValueError(f"it gives more than {max_bytes} bytes; select fewer rows or columns")
    return rows


def _declared_types(db: sqlite3.Connection, sql: str) -> list[str]:
    """Python's cursor does not give declared types; a view of the statement does."""
    db.set_authorizer(None)
    db.execute(f'CREATE TEMP VIEW " output" AS {sql}')
    return [column[2] for column in db.execute('PRAGMA temp.table_info(" output")')]


def _restore(
    cells: tuple[Any, ...], declared: str, builds: bool, origins: Callable[[], tuple[set[str], set[str]]]
) -> list[Any]:
    """Give an output column's cells back their JSON types."""
    if declared == BOOLEAN:
        return [cell if cell is None else bool(cell) for cell in cells]
    if declared == WIDE:
        return [int(cell) if isinstance(cell, str) else cell for cell in cells]
    if declared == JSON:
        return [_container(cell) for cell in cells]
    plain = [_plain(cell) for cell in cells]
    if declared == TEXT:
        return plain
    # A computed text is JSON if it was nested in the data or may have been built, and no app sent it as mere text.
    parsed = [_container(cell) for cell in plain]
    if all(value is cell for value, cell in zip(parsed, plain, strict=True)):
        return plain
    built = builds and not any(isinstance(value, str) for value in parsed)
    texts, nested = origins()
    return [
        value if cell not in texts and (built or cell in nested) else cell
        for value, cell in zip(parsed, plain, strict=True)
    ]


def _plain(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.hex()
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


_decode = json.JSONDecoder(parse_float=lambda text: _plain(float(text)), parse_constant=lambda _: None).decode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _container(cell: Any) -> Any:
    """The list or object that a cell spells, or else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = _decode(cell)
            marshal.dumps([[[value]]])  # as in the reply: a newer Python parses deeper JSON than it can send back
            return value
    return cell


def _origins(columns: Iterable[Column]) -> tuple[set[str], set[str]]:
    """What in the data looks like JSON, at any depth: the mere texts, and the values that really were nested."""
    texts: set[str] = set()
    nested: set[str] = set()
    for _, _, cells, indexes in columns:
        skip = set(indexes)
        pending = [cell for index, cell in enumerate(cells) if index not in skip]
        pending += [value for cell in {cells[index] for index in indexes} if (value := _container(cell)) is not cell]
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                nested.add(_encode(value))
                pending += [*value, *value.values()] if isinstance(value, dict) else value
            elif isinstance(value, str) and value.startswith(("[", "{")):
                texts.add(value)
    return texts, nested


def _limit_address_space(size: int) -> None:
    """Bound Python's side too, and SQLite builds that keep no count of their heap."""
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (size, size))


def main() -> None:
    # Not read to the end of the input, which a process forked from the parent may hold open.
    request = marshal.load(sys.stdin.buffer)
    seconds, max_rows, max_bytes, tables, clock, asked = marshal.loads(request)
    # The parent kills this process on time; this is for when the parent has died.
    faulthandler.dump_traceback_later(seconds + 1, exit=True)
    sys.set_int_max_str_digits(0)
    memory = BASE_MEMORY + max_bytes + 4 * len(request)
    _limit_address_space(4 * BASE_MEMORY + 4 * memory + 20 * len(request))
    db = Database(tables, *clock)
    db.execute(f"PRAGMA hard_heap_limit={memory}")
    try:
        reply = marshal.dumps(run(db, asked, max_rows, max_bytes))
    except MemoryError:
        reply = marshal.dumps({"error": "it needs too much memory; work on fewer rows or columns"})
    except (sqlite3.Error, ValueError, RecursionError) as error:
        denied = re.match("not authorized|authorization denied", str(error))
        message, advice = db.readers.refusal or (f"{error}: {READ_ONLY}" if denied else str(error), "")
        reply = marshal.dumps({"error": message, "advice": advice})
    sys.stdout.buffer.write(reply)
    sys.stdout.buffer.flush()
    os._exit(0)  # the parent is waiting, and there is nothing to tidy
