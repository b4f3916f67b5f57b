"""`python -m benchmarks.users`: what one user's task, `writes()` and `forget()` cost beside many other users.

It runs on SQLite, and on PostgreSQL too if `COMPOSIO_SKILLS_POSTGRES` is the URL of a throwaway database. Times are by
the clock, since a search that scans the table would cost the PostgreSQL server and not this process.

The other users' entries are copies of what the task stores. PostgreSQL's statistics are brought up to date after the
copying, and the two stores take turns.
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import median
from typing import Any

import click
from langgraph.store.base import PutOp

from benchmarks.growth import FETCH, SEND, Database, Opener, postgres, sqlite
from benchmarks.page import machine, page_option, publish, table, verdict
from benchmarks.row_jobs import play
from langchain_composio_skills import UserRecord, create_skill_agent
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from langchain_composio_skills.text import digest

TARGET = 1.5
_EMAILS = 5
_TURNS = [
    call(FETCH, fetch=_EMAILS),
    call("for_each", sql="SELECT sender AS recipient_email FROM r1", tool=SEND, arguments={"body": "Thanks"}),
]
_PUTS_AT_ONCE = 1_000


class Service:
    """An agent on one database."""

    def __init__(self, database: Database) -> None:
        self.store = database.options["store"]
        options = {"composio": FakeComposio().client(), "writes": "allow", "tools": [FETCH, SEND], **database.options}
        self._agent = create_skill_agent(ScriptedModel(partial(play, _TURNS)), **options)

    def task(self, user: str) -> Any:
        config: Any = {"configurable": {"thread_id": user}}
        return self._agent.invoke({"messages": [("user", "Thank the senders")]}, config, context={"user_id": user})

    def crowd(self, entries: int) -> None:
        """Fill the store with copies of what one task stores, each under names of its own."""
        self.task("copied")
        items = self.store.search((), limit=1_000)
        UserRecord(self.store, "copied").forget()
        copies = (PutOp(_renamed(item.namespace, n), item.key, item.value) for n in count() for item in items)
        wanted = islice(copies, entries)
        while puts := list(islice(wanted, _PUTS_AT_ONCE)):
            self.store.batch(puts)

    def seconds(self, user: str) -> dict[str, float]:
        record = UserRecord(self.store, user)
        task, _ = _timed(partial(self.task, user))
        listing, writes = _timed(record.writes)
        forgetting, _ = _timed(record.forget)
        if [write["outcome"] for write in writes] != ["ok"] * _EMAILS or record.writes():
            raise click.ClickException(f"The record did not list {_EMAILS} emails and then forget them.")
        return {"A task": task, "`writes()`": listing, "`forget()`": forgetting}


def _renamed(namespace: tuple[str, ...], copy: int) -> tuple[str, ...]:
    root, shelf, name, *rest = namespace
    return root, shelf, digest(name, copy), *rest


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def compare(name: str, opener: Opener, entries: int, rounds: int) -> Iterator[list[str]]:
    with opener() as first, opener() as second:
        alone, crowded = Service(first), Service(second)
        crowded.crowd(entries)
        if name == "PostgreSQL":  # as autovacuum would have, while a store grew so large
            crowded.store.conn.execute("ANALYZE store")
        times: dict[Service, list[dict[str, float]]] = {alone: [], crowded: []}
        for number in range(rounds + 1):
            for service in (alone, crowded) if number % 2 else (crowded, alone):
                times[service].append(service.seconds(f"user-{number}"))
    for work in times[alone][0]:  # the first round pays for the imports
        few, many = (median(each[work] for each in times[service][1:]) * 1_000 for service in (alone, crowded))
        judged = f"{TARGET}x: {verdict(many <= few * TARGET)}"
        yield [name, work, f"{few:.2f}", f"{many:.2f}", f"{many / few:.2f}x", judged]


@click.command()
@click.option("--entries", type=click.IntRange(min=1), default=100_000, show_default=True, help="Of the other users.")
@click.option("--rounds", type=click.IntRange(min=1), default=40, show_default=True, help="Times to take a median of.")
@page_option
def main(entries: int, rounds: int, page: Path) -> None:
    """Compare one user's work in a store that is full of others with the same work in an empty one."""
    openers: dict[str, Opener] = {"SQLite": sqlite}
    if os.environ.get("COMPOSIO_SKILLS_POSTGRES"):
        openers["PostgreSQL"] = postgres
    lines = [line for name, opener in openers.items() for line in compare(name, opener, entries, rounds)]
    heading = ["Database", "Work", "Alone, ms", f"Beside {entries:,} entries, ms", "Ratio", "Target"]
    publish(page, {"users": f"{table(heading, lines)}\n\nMedians of {rounds}. {machine()}"})


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
