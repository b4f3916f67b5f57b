"""What the two `generate` scripts share. It runs under the released packages, so it uses what both of them have.

The files stand for what users have stored, so never make them with later code. By name, each entry holds `sql`, a dump
of the checkpoints and the store, and what the service knew at that moment: the emails `sent` and its open `questions`.

A run is "killed" by dumping what it has committed so far, which is all that a killed process leaves.
"""

import json
import lzma
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from langgraph.types import Command

import langchain_composio_skills
from langchain_composio_skills.testing import FakeComposio

from ..jobs import CONFIG, CONTEXT, USER
from ..storage import opened
from . import scenarios

THREADS = {}


class Recording:
    """One fake and one database, whose contents can be kept under a name at any moment."""

    def __init__(self, fake, database, graph):
        self.fake, self.database, self.graph = fake, database, graph

    def run(self, given):
        return self.graph.invoke(given, CONFIG, context=CONTEXT, durability="sync")

    def ask(self, request, **more):
        return self.run({"messages": [("user", request)], **more})

    def resume(self, answer):
        return self.run(Command(resume=answer))

    def keep(self, name):
        with closing(sqlite3.connect(self.database)) as connection:
            connection.execute("BEGIN")
            sql = "\n".join(connection.iterdump())
        sent = list(self.fake.apps(USER).gmail.sent)
        THREADS[name] = {"sql": sql, "sent": sent, "questions": dict(self.fake._world.questions)}

    def watch(self, on_point):
        """Call `on_point` round each checkpoint and each store entry, as in "before paginate 2" or "after claim 3".

        A checkpoint is named for the node that runs next. Before it, the last node's writes are saved but not applied.
        """
        seen = Counter()

        def watched(put, name_of):
            def watched_put(*arguments, **options):
                name = name_of(*arguments)
                seen[name] += 1
                time.sleep(0.05)  # a node's writes are saved by another thread
                on_point(f"before {name} {seen[name]}")
                result = put(*arguments, **options)
                on_point(f"after {name} {seen[name]}")
                return result

            return watched_put

        saver, store = self.graph.checkpointer, self.graph.store
        saver.put, store.put = watched(saver.put, _next_node), watched(store.put, _store_entry)

    def keep_at(self, names):
        self.watch(lambda point: point in names and self.keep(names[point]))


def _next_node(config, checkpoint, *more):
    routes = [channel for channel in checkpoint["channel_values"] if channel.startswith("branch:to:")]
    return routes[0].removeprefix("branch:to:") if routes else "edge"


def _store_entry(namespace, key, value):
    return {"unknown": "claim", "done": "record"}.get(value.get("state"), namespace[1])


@contextmanager
def recording(build=scenarios.agent, **options):
    fake = FakeComposio()
    with TemporaryDirectory() as folder, opened(database := f"{folder}/threads.sqlite") as (saver, store):
        yield Recording(fake, database, build(composio=fake.client(), checkpointer=saver, store=store, **options))


@contextmanager
def a_year_ago():
    """Checkpoint ids sort by time. Stored ones must come first even on a machine whose clock is behind this one's."""
    now, year = time.time_ns, 365 * 86_400 * 10**9
    with patch("time.time_ns", lambda: now() - year), patch("time.time", lambda: (now() - year) / 10**9):
        yield


def generate(file_name, recorders):
    if Path(langchain_composio_skills.__file__).resolve().is_relative_to(Path(__file__).resolve().parents[3]):
        raise SystemExit("This is today's code, not the release. The script's docstring says how to run it.")
    with a_year_ago():
        for record in recorders:
            record()
    Path(__file__).with_name(file_name).write_bytes(lzma.compress(json.dumps(THREADS, indent=1).encode()))
