"""`python -m benchmarks.polls`: what a poll that finds nothing new costs, after few and after many handled items.

It runs on SQLite, and on PostgreSQL too if `COMPOSIO_SKILLS_POSTGRES` is the URL of a throwaway database.
"""

import os
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.growth import Database, Opener, postgres, sqlite
from benchmarks.page import machine, page_option, publish, table, verdict
from langchain_composio_skills import Recipe
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio, ScriptedModel

TARGET = 1.5
_POLLED = 100
_PER_BASELINE = 10_000
_STEPS = [
    {"id": "feed", "tool": "FEED_LIST_ITEMS"},
    {"id": "new", "sql": "select * from feed", "once": "id", "instruction": "Urgent?", "fields": {"urgent": "boolean"}},
    {
        "id": "tell",
        "tool": "SLACK_SEND_MESSAGE",
        "sql": "select id, 'eng' as channel, title as text from feed",
        "once": "id",
    },
]


class Poller:
    """A judging step and a write, each of which has handled so many items. They are marked by baselines."""

    def __init__(self, database: Database, handled: int) -> None:
        fake, self.judge, self._ids = FakeComposio(), ScriptedModel([]), range(0)
        fake.add_tool(
            "FEED_LIST_ITEMS", lambda _: {"items": [{"id": n, "title": "x"} for n in self._ids]}, no_auth=True
        )
        options = {"composio": fake.client(), "user_id": "u1", "writes": "allow", "store": database.options["store"]}
        recipe = Recipe.model_validate({"name": "poll", "steps": _STEPS})
        self._graph = create_replay(recipe, judge_model=self.judge, **options)
        for start in range(0, handled, _PER_BASELINE):
            self._ids = range(handled)[start : start + _PER_BASELINE]
            self._graph.invoke({"baseline": True})
        self._ids = range(0, handled, handled // _POLLED)[:_POLLED]

    def seconds(self) -> float:
        started = time.perf_counter()
        output = self._graph.invoke({})
        if (output["skill_status"], len(output["skill_calls"]), self.judge.prompts) != ("completed", 1, []):
            raise click.ClickException("The poll did more than read its list.")
        return time.perf_counter() - started


def compare(name: str, opener: Opener, handled: int, rounds: int) -> list[str]:
    with opener() as first, opener() as second:
        pollers = Poller(first, _POLLED), Poller(second, handled)
        if name == "PostgreSQL":  # as autovacuum would have, while a store grew so large
            second.options["store"].conn.execute("ANALYZE store")
        times = [[poller.seconds() for poller in pollers] for _ in range(rounds + 1)][1:]
    few, many = (median(column) * 1_000 for column in zip(*times, strict=True))
    return [name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}x", f"{TARGET}x: {verdict(many <= few * TARGET)}"]


@click.command()
@click.option(
    "--handled", type=click.IntRange(min=_POLLED), default=100_000, show_default=True, help="Items, by each step."
)
@click.option("--rounds", type=click.IntRange(min=1), default=30, show_default=True, help="Times to take a median of.")
@page_option
def main(handled: int, rounds: int, page: Path) -> None:
    """Compare a poll of 100 items with nothing new, after 100 handled items and after many."""
    openers: dict[str, Opener] = {"SQLite": sqlite}
    if os.environ.get("COMPOSIO_SKILLS_POSTGRES"):
        openers["PostgreSQL"] = postgres
    lines = [compare(name, opener, handled, rounds) for name, opener in openers.items()]
    heading = ["Database", f"After {_POLLED}, ms", f"After {handled:,}, ms", "Ratio", "Target"]
    publish(page, {"polls": f"{table(heading, lines)}\n\nMedians of {rounds}. {machine()}"})


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
