"""Answer a model's SQL over results, so that counting, filtering and joining cost no tokens per item.

`statement` reads the SQL, `tables` gives it the data, `guards` keeps SQLite from guessing at cells, and `worker` runs
it. Nothing here decides what is allowed: SQLite's authorizer does. What needs sqlglot is imported on first use.
"""

import marshal
import os
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_composio_skills.results import cells, readers, worker
from langchain_composio_skills.results.result import Result, ResultError, distinct_names, shape, text_for_a_list
from langchain_composio_skills.results.sheets import as_table
from langchain_composio_skills.results.tables import Table, column, readings
from langchain_composio_skills.results.text import fence, shorten
from langchain_composio_skills.results.worker import MIXED, Column

if TYPE_CHECKING:
    from langchain_composio_skills.results.statement import Statement

HINT_BYTES = 1500
HINT_TABLES = 3
HINT_IDS = 30
QUOTES_HINT = " Strings take 'single quotes'; nested fields are read as column->>'$.a.b'."

OLD_SQLITE = (
    "->, ->> and unixepoch() need SQLite 3.38 or later, and this Python has {}. Use a Python with a newer one, or "
    "write json_extract(column, '$.a') and cast(strftime('%s', ...) as integer)."
)
UNSURE_HEADER = (
    "It is not known whether the first row of {id} is a header. Name a column to say so: by that row's text if it is, "
    "and by its letter if it is not, as in count(A). A recipe can state `columns`."
)
MISSING_CELL = (
    "Row {row} has no value for {name}, since a cell that goes into it is missing. Filter such rows out, or give the "
    "cell a fallback, as in coalesce(x, '')."
)
_RUN_WORKER = """
import marshal, sys
for name, code in marshal.load(sys.stdin.buffer):
    sys.modules[name] = module = type(sys)(name)
    exec(code, vars(module))
module.main()
"""
_NEEDS_REAL_COLUMNS = ("ambiguous column", "number of result columns", "columns - expected", "values for")

_MOST_READY = 2
_ready: dict[int, list[subprocess.Popen[bytes]]] = defaultdict(list)
"""Processes that wait for a statement, by their parent's id, since a forked worker must not share them."""


class Rows(NamedTuple):
    rows: list[dict[str, Any]]
    sources: list[str]
    """The ids of the results that were read."""
    optional: Collection[str] = ()
    """The columns that may be null because a parameter is."""


def parse(sql: str) -> "Statement":
    from langchain_composio_skills.results import statement

    return statement.parse(sql)


def query(
    sql: str,
    results: Mapping[str, Result],
    *,
    parameters: Mapping[str, Any] | None = None,
    clock: tuple[str, str] | None = None,
    unattended: bool = False,
    blanks_are_null: bool = False,
    seconds: float = 10.0,
    max_rows: int = 250_000,
    max_bytes: int = 200_000_000,
) -> Rows:
    """Run one read-only SQLite statement, with a table per result id and a column per field.

    `parameters` are bound to `:name`. `clock` is the time in UTC that 'now' means, and the IANA zone of 'localtime'.
    If it is `unattended`, a nested field that no item has is a fault. With `blanks_are_null`, a sheet's blank cell is
    null where it is selected, and so is a text with a missing cell in it, which is a fault unless it is `unattended`.
    Blocks until it ends. `max_bytes` bounds the output and, beyond what the tables take, SQLite's working memory.
    Passing a limit raises `ResultError`, as any fault in the statement does.
    """
    from langchain_composio_skills.results import drift, guards, lineage

    statement = _parsed(sql)
    parameters = {name: value for name, value in (parameters or {}).items() if name in statement.parameters}
    values = [column(name, [value]) for name, value in parameters.items()]
    now, zone = clock or (f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", "UTC")
    options = {id: readings(result, statement) for id, result in results.items() if id.lower() in statement.names}
    for choice in range(max(map(len, options.values()), default=1)):
        tables = {id: each[min(choice, len(each) - 1)] for id, each in options.items()}
        origins = lineage.Lineage(tables, parameters)
        guarded = guards.guard(statement, origins, blanks_are_null=blanks_are_null)
        zone_file = _zone_file(zone) if guarded.needs_zone and zone != "UTC" else None
        asked = (statement.sql, guarded.sql, guarded.guards, statement.unbound, statement.names, values)
        loaded = {id: table.columns() for id, table in tables.items()}
        reply = _ask_worker(marshal.dumps((seconds, max_rows, max_bytes, loaded, (now, zone_file), asked)), seconds)
        if not (isinstance(reply, dict) and reply["error"].startswith(("no such column", "ambiguous column"))):
            break
    if isinstance(reply, dict):
        raise ResultError(_explain(reply, list(options), results))
    labels, columns, sources = reply
    for id in sources:
        _require_known_header(id, tables[id], may_show_all=statement.all_columns and not unattended)
        if unattended and not statement.all_columns and not tables[id].has(statement.columns):
            _require_list(id, tables[id].result)
    if unattended and (fault := drift.fault_of(statement, origins)):
        raise ResultError(fault)
    names = distinct_names(labels)
    if len(outputs := origins.outputs(statement.tree)) != len(names):  # as when `*` is of an empty list
        outputs = []
    for at, (_, given) in enumerate(outputs if columns else ()):
        if origins.kinds(*given) == {"boolean"}:
            columns[at] = [cell if cell is None else cell in (1, True) for cell in columns[at]]
        elif blanks_are_null and all(isinstance(each, lineage.Place) and origins.is_in_sheet(each) for each in given):
            columns[at] = [None if cells.is_blank(cell) else cell for cell in columns[at]]
        if at in guarded.merged and not unattended and None in columns[at]:  # the call would go without that text
            raise ResultError(MISSING_CELL.format(row=columns[at].index(None) + 1, name=fence(names[at])))
    optional = [name for name, (_, given) in zip(names, outputs, strict=False) if drift.is_left_out(given, origins)]
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return Rows(rows, [id for id in options if id in sources], optional)


def _require_known_header(id: str, table: Table, *, may_show_all: bool) -> None:
    if table.sheet and table.sheet.unsure and not may_show_all:
        raise ResultError(f"{UNSURE_HEADER.format(id=id)} The row: {fence(shorten(str(table.sheet.unsure), 300))}")


def _require_list(id: str, result: Result) -> None:
    if text := text_for_a_list(result):
        raise ResultError(f"{id} is no list but the text {fence(shorten(text, 100))}; if that means none, state empty")


def tables_read(sql: str, tables: Collection[str]) -> list[str]:
    """Compile a statement without running it, and give the tables that it reads. Raises `ResultError`.

    The tables' columns are not known yet, so each is given every name in the statement.
    """
    statement = _parsed(sql)
    columns: list[Column] = [(name, MIXED, [], []) for name in statement.names]
    with closing(worker.Database(dict.fromkeys(tables, columns))) as db:
        try:
            db.start(f"EXPLAIN {statement.sql}", statement.names, dict.fromkeys(statement.parameters))
        except (sqlite3.Error, ValueError) as error:
            if not (db.loaded and any(words in str(error) for words in _NEEDS_REAL_COLUMNS)):
                raise ResultError(worker.READ_ONLY if "authoriz" in str(error) else str(error)) from None
        if not statement.tree:
            raise ResultError(worker.UNCHECKED)
        return db.loaded


def _parsed(sql: str) -> "Statement":
    """An older SQLite takes what it lacks for a slip of the pen. Other statements run on it as they are."""
    statement = parse(sql)
    if sqlite3.sqlite_version_info < (3, 38) and statement.functions & {"->", "->>", "unixepoch"}:
        raise ResultError(OLD_SQLITE.format(sqlite3.sqlite_version))
    return statement


def _zone_file(zone: str) -> bytes:
    try:
        return (files("tzdata") / "zoneinfo" / zone).read_bytes()
    except OSError:
        raise ResultError(f"The time zone {zone} is not in the tzdata package.") from None


def get_ready(statements: int) -> None:
    """Start processes for statements that are soon to come, so that Python starts up while the caller waits on an app.

    One that is never used ends with this process, when its input closes.
    """
    with suppress(OSError):
        while len(ready := _ready[os.getpid()]) < min(statements, _MOST_READY):
            ready.append(_start_worker())


@cache
def _code() -> bytes:
    """The worker is sent its own code, since a package that is imported from a zip has no file to run."""
    modules: list[Any] = [cells, readers, worker]
    return marshal.dumps([(each.__name__, each.__spec__.loader.get_code(each.__name__)) for each in modules])


def _start_worker() -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    child = subprocess.Popen([sys.executable, "-I", "-S", "-c", _RUN_WORKER], stdin=pipe, stdout=pipe, stderr=pipe)
    assert child.stdin
    child.stdin.write(_code())
    child.stdin.flush()
    return child


def _take_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        if (child := _ready[os.getpid()].pop(0)).poll() is None:
            return child
    return _start_worker()


def _ask_worker(request: bytes, seconds: float) -> Any:
    """The worker's answer, or as a dict the `error` and any `advice`."""
    try:
        child = _take_worker()
    except OSError as error:
        return {"error": f"no Python process could be started for SQLite: {error}"}
    with child:
        try:
            reply, errors = child.communicate(marshal.dumps(request), timeout=seconds)
        except subprocess.TimeoutExpired:
            return {"error": f"it ran for more than {seconds:g} seconds; check joins and recursion"}
        finally:
            child.kill()
    if child.returncode:
        last_words = errors[-200:].decode(errors="replace")
        return {"error": f"SQLite's process ended with status {child.returncode}: {last_words}"}
    return marshal.loads(reply)


def _explain(fault: dict[str, str], named: list[str], results: Mapping[str, Result]) -> str:
    """SQLite's message can quote the data, so it goes inside the fence with the column names."""
    ids, message = list(results), fault["error"]
    if advice := fault.get("advice"):
        return f"The query was stopped: {fence(message)} {advice}"
    described = (named or ids)[-HINT_TABLES:]
    lines = [shorten(message, 300)]
    lines += [f"{id}({shape(as_table(results[id]), HINT_BYTES // len(described)) or 'empty'})" for id in described]
    listed = ", ".join(["…"] * (len(ids) > HINT_IDS) + ids[-HINT_IDS:]) or "none yet"
    hint = QUOTES_HINT if message.startswith("no such column") else ""
    if hint and len(named) > 1 and any(line.endswith("(empty)") for line in lines[1:]):
        hint += " In a join, write an empty table's columns as table.column."
    return "The query failed: " + fence("\n".join(lines)) + f"\nTables: {listed}.{hint}"
