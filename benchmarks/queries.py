"""`python -m benchmarks.queries FOLDER`: SQL over 100,000 rows, and the import, against the package that is in FOLDER.

Each version runs in its own process, by turns. The figure is CPU time, that of the SQL worker included.
"""

import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click

ROWS, ROUNDS = 100_000, 5
IMPORT = "Importing the agent"
QUERIES = {
    "A sum of numbers": "select sum(amount) from r1 where paid",
    "A group by a nested field": "select user->>'$.team', sum(user->>'$.age') from r1 group by 1",
    "A join": "select count(*) from r1 a join r1 b using (id) where b.amount > 1000",
    "Every row": "select * from r1",
    "An order by text": "select id from r1 order by title limit 10",
    "An order by date": "select id from r1 order by at desc limit 10",
    "A filter by day": "select count(*) from r1 where at >= '2026-03-01'",
    "A filter by time": "select count(*) from r1 where at > datetime('now', '-1 day')",
    "A group by day": "select date(at), count(*) from r1 group by 1",
    "A group by local day": "select date(at, 'localtime'), count(*) from r1 group by 1",
    "A sum of numbers as text": "select sum(price) from r1",
    "A sum of amounts such as $1,234.50": "select sum(cost) from r1",
    "An order by numbers as text": "select id from r1 order by price desc limit 10",
}


def _rows() -> list[dict[str, Any]]:
    chance, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
    return [
        {
            "id": f"m{number:x}",
            "title": f"Invoice {chance.randrange(10**6)} is ready",
            "amount": chance.randrange(5_000),
            "price": f"{chance.uniform(0, 5_000):.2f}",
            "cost": f"${chance.uniform(0, 5_000):,.2f}",
            "paid": chance.random() < 0.5,
            "at": f"{start + timedelta(seconds=chance.randrange(3 * 10**7)):%Y-%m-%dT%H:%M:%SZ}",
            "user": {"team": chance.choice("abcd"), "age": chance.randrange(70)},
        }
        for number in range(ROWS)
    ]


def _seconds(work: Callable[[], object]) -> float:
    import resource

    def so_far() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = so_far()
    work()
    return so_far() - before


def measure() -> None:
    seconds = {IMPORT: _seconds(partial(import_module, "langchain_composio_skills.graph"))}
    query = import_module("langchain_composio_skills.results").query
    results = {"r1": {"tool": "APP_LIST", "data": None, "items": _rows()}}
    seconds["A process's first statement"] = _seconds(partial(query, "select 1", {}))
    print(json.dumps(seconds | {name: _seconds(partial(query, sql, results)) for name, sql in QUERIES.items()}))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True))
def main(folder: str) -> None:
    """Compare with the version in FOLDER, which `git archive` can make."""
    from benchmarks.page import machine, table

    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    command = [sys.executable, "-P", "-c", f"import runpy; runpy.run_path({__file__!r})['measure']()"]
    for _ in range(ROUNDS):
        for side, path in enumerate([folder, str(Path(__file__).parents[1])]):
            printed = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path})
            for name, seconds in json.loads(printed).items():
                times[name][side].append(seconds)
    best = {name: (min(then), min(now)) for name, (then, now) in times.items()}
    rows = [(name, f"{then:.3f}", f"{now:.3f}", f"{now / then:.2f}x") for name, (then, now) in best.items()]
    click.echo(f"{table(('Work', 'Then s', 'Now s', 'Ratio'), rows)}\n\n{machine()}")


if __name__ == "__main__":
    main()
