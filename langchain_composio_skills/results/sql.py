"""Answer a model's SQL over results, so that counting, filtering and joining cost no tokens per item.

A statement's tokens tell which columns to load, and `worker` runs it. Nothing here decides what is allowed: SQLite's
authorizer does.
"""

import json
import marshal
import math
import os
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from contextlib import closing, suppress
from importlib.resources import files
from typing import Any, NamedTuple

from langchain_composio_skills.results import worker
from langchain_composio_skills.results.result import Result, ResultError, column_names, distinct_names, records, shape
from langchain_composio_skills.results.sheets import Sheet, find_sheet
from langchain_composio_skills.results.text import compact, digits, fence, shorten
from langchain_composio_skills.results.worker import BOOLEAN, INTEGER, JSON, MIXED, NUMERALS, TEXT, WIDE, Column

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'(?P<text>(?:[^']|'')*+)'
    |:(?P<parameter>\w+)
    |"(?P<double>(?:[^"]|"")*+)"|`(?P<tick>(?:[^`]|``)*+)`|\[(?P<square>[^\]\[]*+)\]
    |(?P<word>[\w$\x80-\U0010ffff]+)|\(\s*\*\s*\)|(?P<star>\*)|(?P<arrow>->)""",
    re.VERBOSE | re.DOTALL,
)


class Statement(NamedTuple):
    sql: str
    """With "name" respelt `name`, which SQLite never takes for a string when there is no such column."""
    names: set[str]
    """Keywords and identifiers, in lower case."""
    all_columns: bool
    """Whether it may use columns that it does not name."""
    parameters: set[str]
    """The names that it takes as `:name`."""
    unbound: str
    """With NULL for each parameter, for where SQLite allows none."""


def parse(sql: str) -> Statement:
    names: set[str] = set()
    parameters: set[str] = set()

    def visit(token: re.Match[str]) -> str:
        if token["parameter"]:
            parameters.add(token["parameter"])
        if token["double"] is not None:
            name = token["double"].replace('""', '"')
            names.add(name.lower())
            return "`" + name.replace("`", "``") + "`"
        if found := (token["tick"] or "").replace("``", "`") or token["square"] or token["word"] or token["star"]:
            names.add(found.lower())
        return token[0]

    strict = _TOKEN.sub(visit, sql)
    unbound = _TOKEN.sub(lambda token: " NULL " if token["parameter"] else token[0], strict)
    return Statement(strict, names, not names.isdisjoint({"*", "natural"}), parameters, unbound)


def split_texts(sql: str) -> tuple[list[str], str]:
    """A statement's string literals, and the rest of it without them and its comments."""
    texts = [token["text"].replace("''", "'") for token in _TOKEN.finditer(sql) if token["text"]]
    return texts, _TOKEN.sub(lambda token: "''" if token["text"] else " " if token["comment"] else token[0], sql)


HINT_BYTES = 1500
HINT_TABLES = 3
HINT_IDS = 30
QUOTES_HINT = " Strings take 'single quotes'; nested fields are read as column->>'$.a.b'."

OLD_SQLITE = (
    "->, ->> and unixepoch() need SQLite 3.38 or later, and this Python has {}. Use a Python with a newer one, or "
    "write json_extract(column, '$.a') and cast(strftime('%s', ...) as integer)."
)
_RUN_WORKER = "import marshal, sys; exec(marshal.load(sys.stdin.buffer))"
_READS_JSON = re.compile(r"->|\bjson_(each|tree|extract|array_length)", re.IGNORECASE)
_NEEDS_REAL_COLUMNS = re.compile("ambiguous column|number of result columns|columns - expected|values for")

_MOST_READY = 2
_ready: dict[int, list[subprocess.Popen[bytes]]] = defaultdict(list)
"""Processes that wait for a statement, by their parent's id, since a forked worker must not share them."""


class Rows(NamedTuple):
    rows: list[dict[str, Any]]
    sources: list[str]
    """The ids of the results that were read."""


def query(
    sql: str,
    results: Mapping[str, Result],
    *,
    parameters: Mapping[str, Any] | None = None,
    clock: tuple[str, str] | None = None,
    seconds: float = 10.0,
    max_rows: int = 250_000,
    max_bytes: int = 200_000_000,
) -> Rows:
    """Run one read-only SQLite statement, with a table per result id and a column per field.

    A sheet has a row per row and a column per column; a statement that names the fields of its reply gets those.
    `parameters` are bound to `:name`. `clock` is the time in UTC that 'now' means, and the IANA zone of 'localtime'.
    Blocks until it ends. `max_bytes` bounds the output and, beyond what the tables take, SQLite's working memory.
    Passing a limit raises `ResultError`, as any fault in the statement does.
    """
    _require_recent_sqlite(sql)
    statement = parse(sql)
    named = {id: result for id, result in results.items() if id.lower() in statement.names}
    sheets = {id: sheet for id, result in named.items() if (sheet := find_sheet(result))}
    values = [_column(name, [value]) for name, value in (parameters or {}).items() if name in statement.parameters]
    tells_time = not statement.names.isdisjoint(worker.TIME_FUNCTIONS)
    moment = (clock[0], _zone_file(clock[1])) if clock and tells_time else None
    for as_sheets in _readings(statement, named, sheets):
        tables = {id: table(result, statement) for id, result in named.items() if id not in as_sheets}
        tables |= {id: table(sheet.table, statement, sheet.numeric) for id, sheet in as_sheets.items()}
        asked = (statement.sql, statement.unbound, statement.names, tables, values, moment)
        request = marshal.dumps((seconds, max_rows, max_bytes, asked))
        reply = _ask_worker(request, seconds)
        if not (isinstance(reply, str) and reply.startswith("no such column")):
            break
    if isinstance(reply, str):
        described = {**results, **{id: sheet.table for id, sheet in sheets.items()}}
        raise ResultError(_explain(reply, list(named), described))
    labels, columns, sources = reply
    names = distinct_names(labels)
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return Rows(rows, [id for id in named if id in sources])


def tables_read(sql: str, tables: Collection[str]) -> list[str]:
    """Compile a statement without running it, and give the tables that it reads. Raises `ResultError`.

    The tables' columns are not known yet, so each is given every name in the statement.
    """
    _require_recent_sqlite(sql)
    statement = parse(sql)
    columns: list[Column] = [(name, MIXED, [], []) for name in statement.names]
    with closing(worker.Database(dict.fromkeys(tables, columns))) as db:
        try:
            db.start(f"EXPLAIN {statement.sql}", statement.names, dict.fromkeys(statement.parameters))
        except (sqlite3.Error, ValueError) as error:
            if not (db.loaded and _NEEDS_REAL_COLUMNS.search(str(error))):
                raise ResultError(worker.READ_ONLY if "authoriz" in str(error) else str(error)) from None
        return db.loaded


def _require_recent_sqlite(sql: str) -> None:
    """An older SQLite takes what it lacks for a slip of the pen. Other statements run on it as they are."""
    if sqlite3.sqlite_version_info >= (3, 38):
        return
    for token in _TOKEN.finditer(sql):
        if token["arrow"] or (token[0].lower() == "unixepoch" and sql[token.end() :].lstrip().startswith("(")):
            raise ResultError(OLD_SQLITE.format(sqlite3.sqlite_version))


def _zone_file(zone: str) -> bytes:
    try:
        return (files("tzdata") / "zoneinfo" / zone).read_bytes()
    except OSError:
        raise ResultError(f"The time zone {zone} is not in the tzdata package.") from None


def _readings(statement: Statement, results: Mapping[str, Result], sheets: dict[str, Sheet]) -> list[dict[str, Sheet]]:
    """Which results to load as sheets, the likelier reading first.

    A name such as `value` can be a field of the reply, a header or an alias. With JSON functions, it is a field.
    """
    fields = {id: {name.lower() for name in column_names(records(results[id], 1)).values()} for id in sheets}
    certain = {id: sheet for id, sheet in sheets.items() if fields[id].isdisjoint(statement.names)}
    if len(certain) == len(sheets):
        return [sheets]
    return [certain, sheets] if _READS_JSON.search(statement.sql) else [sheets, certain]


def get_ready(statements: int) -> None:
    """Start processes for statements that are soon to come, so that Python starts up while the caller waits on an app.

    One that is never used ends with this process, when its input closes.
    """
    with suppress(OSError):
        while len(ready := _ready[os.getpid()]) < min(statements, _MOST_READY):
            ready.append(_start_worker())


def _start_worker() -> subprocess.Popen[bytes]:
    """The worker is sent its own code, since a package that is imported from a zip has no file to run."""
    code, pipe = worker.__spec__.loader.get_code(worker.__name__), subprocess.PIPE  # type: ignore[union-attr]
    child = subprocess.Popen([sys.executable, "-I", "-S", "-c", _RUN_WORKER], stdin=pipe, stdout=pipe, stderr=pipe)
    assert child.stdin
    child.stdin.write(marshal.dumps(code))
    child.stdin.flush()
    return child


def _take_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        if (child := _ready[os.getpid()].pop(0)).poll() is None:
            return child
    return _start_worker()


def _ask_worker(request: bytes, seconds: float) -> Any:
    """The worker's answer, or as a string why there is none."""
    try:
        child = _take_worker()
    except OSError as error:
        return f"no Python process could be started for SQLite: {error}"
    with child:
        try:
            reply, errors = child.communicate(marshal.dumps(request), timeout=seconds)
        except subprocess.TimeoutExpired:
            return f"it ran for more than {seconds:g} seconds; check joins and recursion"
        finally:
            child.kill()
    if child.returncode:
        return f"SQLite's process ended with status {child.returncode}: {errors[-200:].decode(errors='replace')}"
    return marshal.loads(reply)


def _explain(message: str, named: list[str], results: Mapping[str, Result]) -> str:
    """SQLite's message can quote the data, so it goes inside the fence with the column names."""
    ids = list(results)
    described = (named or ids)[-HINT_TABLES:]
    lines = [shorten(message, 300)]
    lines += [f"{id}({shape(results[id], HINT_BYTES // len(described)) or 'empty'})" for id in described]
    listed = ", ".join(["…"] * (len(ids) > HINT_IDS) + ids[-HINT_IDS:]) or "none yet"
    hint = QUOTES_HINT if message.startswith("no such column") else ""
    return "The query failed: " + fence("\n".join(lines)) + f"\nTables: {listed}.{hint}"


OVERFLOW = "_more"
"""Under `*`, the column that holds as one object the fields of a table too wide to have a column for each."""
MAX_COLUMNS = 900
MIN_COLUMNS = 50
MAX_CELLS = 10_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def table(result: Result, statement: Statement, numeric: Container[str] = ()) -> list[Column]:
    """The columns to load. An empty list has none. The `numeric` fields hold numbers as text."""
    rows = records(result)
    if not rows:
        return []
    names = column_names(rows) or {"value": "value"}
    width = max(MIN_COLUMNS, min(MAX_COLUMNS, MAX_CELLS // len(rows))) if statement.all_columns else 0
    kept = {
        field: name
        for index, (field, name) in enumerate(names.items())
        if index < width or name.lower() in statement.names
    }
    columns = [_column(name, [row.get(field) for row in rows], field in numeric) for field, name in kept.items()]
    columns += _nested_columns(rows, statement.names - {name.lower() for name in names.values()})
    if statement.all_columns and len(kept) < len(names):
        *_, overflow = distinct_names([*kept.values(), OVERFLOW])
        columns.append(_column(overflow, [{key: row[key] for key in row if key not in kept} for row in rows]))
    return columns or [(next(iter(names.values())), MIXED, [None] * len(rows), [])]


def _nested_columns(rows: list[dict[str, Any]], wanted: set[str]) -> list[Column]:
    """A view heads a nested field `from.name`, so SQL can quote it by that name."""
    found = {name: [_follow(row, name) for row in rows] for name in sorted(wanted) if "." in name}
    return [_column(name, cells) for name, cells in found.items() if any(cell is not None for cell in cells)]


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        members = value.items() if isinstance(value, dict) else ()
        value = next((child for key, child in members if str(key).lower() == step), None)
    return value


def _column(name: str, values: list[Any], numeric: bool = False) -> Column:
    kinds = set(map(type, values)) - {type(None)}
    cells = [_cell(value) for value in values]
    declared = MIXED
    if kinds == {str}:
        declared = NUMERALS if numeric else TEXT
    elif kinds == {bool}:
        declared = BOOLEAN
    elif kinds == {int}:
        declared = WIDE if any(isinstance(cell, str) for cell in cells) else INTEGER
    elif kinds and kinds <= {dict, list}:
        declared = JSON
    nested = [index for index, value in enumerate(values) if isinstance(value, dict | list)]
    return name, declared, cells, nested


def _cell(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else digits(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    text = _json(value) if isinstance(value, dict | list) else str(value)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _json(value: Any) -> str:
    try:
        return _dumps(value)
    except (ValueError, TypeError, RecursionError):
        return compact(value)
