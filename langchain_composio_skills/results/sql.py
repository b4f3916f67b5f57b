"""Answer a model's SQL over results, so that counting, filtering and joining cost no tokens per item."""

import marshal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_composio_skills.results import engine
from langchain_composio_skills.results.columns import Names, shape
from langchain_composio_skills.results.result import Result, ResultError
from langchain_composio_skills.results.statement import parse
from langchain_composio_skills.results.tables import table
from langchain_composio_skills.results.text import fence, shorten

HINT_BYTES = 1500
HINT_TABLES = 3
HINT_IDS = 30
QUOTES_HINT = " Strings take 'single quotes'; nested fields are read as column->>'$.a.b'."


class Rows(NamedTuple):
    rows: list[dict[str, Any]]
    sources: list[str]
    """The ids of the results that were read."""


def query(
    sql: str,
    results: Mapping[str, Result],
    *,
    seconds: float = 10.0,
    max_rows: int = 250_000,
    max_bytes: int = 200_000_000,
) -> Rows:
    """Run one read-only SQLite statement, with a table per result id and a column per field.

    Blocks until it ends. `max_bytes` bounds the output and, beyond what the tables take, SQLite's working memory.
    Passing a limit raises `ResultError`, as any fault in the statement does.
    """
    statement = parse(sql)
    tables = {id: table(results[id], statement) for id in results if id.lower() in statement.names}
    request = marshal.dumps((seconds, statement.sql, statement.names, tables, max_rows, max_bytes))
    reply = _ask_engine(request, seconds)
    if isinstance(reply, str):
        raise ResultError(_explain(reply, list(tables), results))
    labels, columns, sources = reply
    names = list(map(Names().claim, labels))
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return Rows(rows, [id for id in tables if id in sources])


def _ask_engine(request: bytes, seconds: float) -> Any:
    """The engine's answer, or as a string why there is none."""
    command = [sys.executable, "-I", "-S", engine.__file__]
    try:
        done = subprocess.run(command, input=request, capture_output=True, timeout=seconds, check=True)
    except subprocess.TimeoutExpired:
        return f"it ran for more than {seconds:g} seconds; check joins and recursion"
    except subprocess.CalledProcessError as error:
        return f"SQLite's process ended with status {error.returncode}: {error.stderr[-200:].decode(errors='replace')}"
    except OSError as error:
        return f"no Python process could be started for SQLite: {error}"
    return marshal.loads(done.stdout)


def _explain(message: str, named: list[str], results: Mapping[str, Result]) -> str:
    """SQLite's message can quote the data, so it goes inside the fence with the column names."""
    ids = list(results)
    described = (named or ids)[-HINT_TABLES:]
    lines = [shorten(message, 300)]
    lines += [f"{id}({shape(results[id], HINT_BYTES // len(described)) or 'empty'})" for id in described]
    listed = ", ".join(["…"] * (len(ids) > HINT_IDS) + ids[-HINT_IDS:]) or "none yet"
    hint = QUOTES_HINT if message.startswith("no such column") else ""
    return "The query failed: " + fence("\n".join(lines)) + f"\nTables: {listed}.{hint}"
