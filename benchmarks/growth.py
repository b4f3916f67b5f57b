"""`python -m benchmarks.growth`: what a long bulk call and a long thread cost, beside short ones.

It runs on SQLite, and on PostgreSQL too if `COMPOSIO_SKILLS_POSTGRES` is the URL of a throwaway database. CPU time is
this process's, so it takes in the fake apps and leaves out the PostgreSQL server.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch
from uuid import uuid4

import click
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

from benchmarks.page import machine, page_option, publish, table, verdict
from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

SEND, FETCH = "GMAIL_SEND_EMAIL", "GMAIL_FETCH_EMAILS"
SECONDS_A_WRITE = 0.4
_CONFIG: Any = {"configurable": {"thread_id": "growth"}}
_TURNS_COMPARED = 8


class Database(NamedTuple):
    options: dict[str, Any]
    """The agent's `checkpointer` and `store`."""
    size: Callable[[], int]
    """The bytes of all that the checkpointer has saved, before any compression."""


class Cost(NamedTuple):
    bytes: float
    seconds: float


Opener = Callable[[], AbstractContextManager[Database]]


@contextmanager
def sqlite() -> Iterator[Database]:
    def size() -> int:
        with closing(sqlite3.connect(path)) as db:
            return _total(db, checkpoints="length(checkpoint) + length(metadata)", writes="length(value)")

    with TemporaryDirectory() as folder:
        path = f"{folder}/growth.sqlite"
        with SqliteSaver.from_conn_string(path) as saver, SqliteStore.from_conn_string(path) as store:
            saver.setup()
            store.setup()
            yield Database({"checkpointer": saver, "store": store}, size)


@contextmanager
def postgres() -> Iterator[Database]:
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.store.postgres import PostgresStore
    from psycopg import connect
    from psycopg.conninfo import make_conninfo

    def size() -> int:
        checkpoints = "octet_length(checkpoint::text) + octet_length(metadata::text)"
        return _total(db, checkpoints=checkpoints, checkpoint_blobs="length(blob)", checkpoint_writes="length(blob)")

    schema = f"growth_{uuid4().hex}"
    url = make_conninfo(os.environ["COMPOSIO_SKILLS_POSTGRES"], options=f"-csearch_path={schema}")
    with connect(url, autocommit=True) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        try:
            with PostgresSaver.from_conn_string(url) as saver, PostgresStore.from_conn_string(url) as store:
                saver.setup()
                store.setup()
                yield Database({"checkpointer": saver, "store": store}, size)
        finally:
            db.execute(f"DROP SCHEMA {schema} CASCADE")


def _total(db: Any, **sizes: str) -> int:
    return sum(db.execute(f"SELECT sum({size}) FROM {name}").fetchone()[0] or 0 for name, size in sizes.items())


def _cost(agent: Any, database: Database, **given: Any) -> Cost:
    size, started = database.size(), time.process_time()
    output = agent.invoke({"messages": [("user", "Thank the senders")], **given}, _CONFIG)
    seconds = time.process_time() - started
    if output["skill_status"] != "completed":
        raise click.ClickException(f"A task ended as {output['skill_status']}: {output['skill_reason']}")
    return Cost(database.size() - size, seconds)


def _agent(fake: FakeComposio, turns: list[Any], database: Database) -> Any:
    options = {"composio": fake.client(), "user_id": "u1", "writes": "allow", "tools": [FETCH, SEND]}
    return create_skill_agent(ScriptedModel(turns), **options, **database.options)


def bulk_call(opener: Opener, rows: int) -> Cost:
    """One email for each row. The engine's clock is put forward at each, so it saves as often as with a slow app."""
    fake = FakeComposio(emails=rows)
    sent = fake.apps("u1").gmail.sent
    sql = "SELECT sender AS recipient_email, 'Thanks for ' || messageId AS body FROM r1"
    turns = [call(FETCH, fetch="all"), call("for_each", sql=sql, tool=SEND, arguments={"subject": "Thanks"}), "Sent."]
    clock = SimpleNamespace(monotonic=lambda: len(sent) * SECONDS_A_WRITE)
    with opener() as database, patch("langchain_composio_skills.engine.services.time", clock):
        cost = _cost(_agent(fake, turns, database), database)
    if len(sent) != rows:
        raise click.ClickException(f"{len(sent)} emails were sent for {rows} rows.")
    return cost


def thread(opener: Opener, length: int) -> list[Cost]:
    """The cost of each turn of a thread, where a turn reads five emails and sends one."""
    turn = [call(FETCH, fetch=5), call(SEND, recipient_email="billing@example.com", body="Thanks"), "Sent."]
    with opener() as database:
        agent = _agent(FakeComposio(), turn * length, database)
        return [_cost(agent, database) for _ in range(length)]


def around(turns: list[Cost], number: int) -> Cost:
    """The median of the few turns that end with this one, since one turn's time is mostly noise."""
    return Cost(*map(median, zip(*turns[max(0, number - _TURNS_COMPARED) : number], strict=True)))


def _compared(database: str, what: str, small: Cost, large: Cost, target: int) -> Iterator[list[str]]:
    for name, show, few, many in (
        ("Checkpoint bytes", "{:,.0f}", small.bytes, large.bytes),
        ("CPU seconds", "{:.3f}", small.seconds, large.seconds),
    ):
        judged = f"{target}x: {verdict(many <= few * target)}"
        yield [database, what, name, show.format(few), show.format(many), f"{many / few:.1f}x", judged]


@click.command()
@click.option("--rows", type=click.IntRange(10, 2_000), default=2_000, show_default=True, help="Of the long bulk call.")
@click.option("--turns", type=click.IntRange(min=10), default=200, show_default=True, help="Of the thread.")
@page_option
def main(rows: int, turns: int, page: Path) -> None:
    """Compare a bulk call with one a tenth as long, and a thread's last turn with the one a tenth of the way in."""
    openers: dict[str, Opener] = {"SQLite": sqlite}
    if os.environ.get("COMPOSIO_SKILLS_POSTGRES"):
        openers["PostgreSQL"] = postgres
    lines: list[list[str]] = []
    for name, opener in openers.items():
        bulk_call(opener, 2)  # pays for the imports
        calls = bulk_call(opener, rows // 10), bulk_call(opener, rows)
        lines += _compared(name, f"{rows // 10:,} and {rows:,} slow writes", *calls, target=12)
        costs = thread(opener, turns)
        lines += _compared(
            name, f"Turns {turns // 10} and {turns}", around(costs, turns // 10), around(costs, turns), 3
        )
    heading = ["Database", "Compared", "Measure", "Small", "Large", "Ratio", "Target"]
    publish(page, {"growth": f"{table(heading, lines)}\n\n{machine()}"})


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
