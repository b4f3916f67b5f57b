"""Answer a model's SQL over results, so that counting, filtering and joining cost no tokens per item."""

import marshal
import os
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from importlib.resources import files
from typing import Any, NamedTuple

from langchain_composio_skills.results import engine
from langchain_composio_skills.results.columns import Names, column_names, quote, records, shape
from langchain_composio_skills.results.result import Result, ResultError
from langchain_composio_skills.results.sheets import Sheet, find_sheet
from langchain_composio_skills.results.statement import Statement, parse
from langchain_composio_skills.results.tables import bound, table
from langchain_composio_skills.results.text import fence, shorten

HINT_BYTES = 1500
HINT_TABLES = 3
HINT_IDS = 30
QUOTES_HINT = " Strings take 'single quotes'; nested fields are read as column->>'$.a.b'."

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
    statement = parse(sql)
    named = {id: result for id, result in results.items() if id.lower() in statement.names}
    sheets = {id: sheet for id, result in named.items() if (sheet := find_sheet(result))}
    values = bound({name: value for name, value in (parameters or {}).items() if name in statement.parameters})
    clock = clock and (clock[0], str(files("tzdata") / "zoneinfo" / clock[1]))
    for as_sheets in _readings(statement, named, sheets):
        tables = {id: table(result, statement) for id, result in named.items() if id not in as_sheets}
        tables |= {id: table(sheet.table, statement, sheet.numeric) for id, sheet in as_sheets.items()}
        asked = (statement.sql, statement.unbound, statement.names, tables, values, clock)
        request = marshal.dumps((seconds, *asked, max_rows, max_bytes))
        reply = _ask_engine(request, seconds)
        if not (isinstance(reply, str) and reply.startswith("no such column")):
            break
    if isinstance(reply, str):
        described = {**results, **{id: sheet.table for id, sheet in sheets.items()}}
        raise ResultError(_explain(reply, list(named), described))
    labels, columns, sources = reply
    names = list(map(Names().claim, labels))
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return Rows(rows, [id for id in named if id in sources])


def tables_read(sql: str, tables: Collection[str]) -> list[str]:
    """Compile a statement without running it, and give the tables that it reads. Raises `ResultError`.

    The tables' columns are not known yet, so each is given every name in the statement.
    """
    statement, read = parse(sql), []
    waiting = {name.lower(): name for name in tables}
    with closing(sqlite3.connect(":memory:", cached_statements=0)) as db:
        db.execute("SELECT 1 FROM json_each('0'), json_tree('0')")  # as in the engine
        while True:
            db.set_authorizer(engine.authorize)
            try:
                db.execute(f"EXPLAIN {statement.sql}", dict.fromkeys(statement.parameters))
            except (sqlite3.Error, ValueError) as error:
                if name := waiting.pop(str(error).lower().removeprefix("no such table: "), None):
                    db.set_authorizer(None)
                    db.execute(f"CREATE TABLE {quote(name)} ({','.join(map(quote, statement.names))})")
                    read.append(name)
                    continue
                if not (read and _NEEDS_REAL_COLUMNS.search(str(error))):
                    raise ResultError(engine.READ_ONLY if "authoriz" in str(error) else str(error)) from None
            return read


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
            ready.append(_start_engine())


def _start_engine() -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-I", "-S", engine.__file__], stdin=pipe, stdout=pipe, stderr=pipe)


def _take_engine() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        if (child := _ready[os.getpid()].pop(0)).poll() is None:
            return child
    return _start_engine()


def _ask_engine(request: bytes, seconds: float) -> Any:
    """The engine's answer, or as a string why there is none."""
    try:
        child = _take_engine()
    except OSError as error:
        return f"no Python process could be started for SQLite: {error}"
    with child:
        try:
            reply, errors = child.communicate(request, timeout=seconds)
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
