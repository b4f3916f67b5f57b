"""Makes `threads.json.xz`: what release 0.1.0 (commit 657cc2d) leaves in SQLite when a run pauses, dies or ends.

From the project's root:

    old=$(mktemp -d) && git archive 657cc2d langchain_composio_skills | tar -x -C "$old"
    PYTHONPATH=$old:. python -P -m tests.durability.released.generate

The file stands for what users have stored, so never make it with later code. By name, each entry holds `sql`, a dump of
the checkpoints and the journal, and what the service knew at that moment: the emails `sent` and its open `questions`.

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

from click.testing import CliRunner
from langchain_composio_skills.runtime.run import _STEP_SECONDS
from langgraph.types import Command

import langchain_composio_skills
from langchain_composio_skills.cli import main
from langchain_composio_skills.testing import FakeComposio

from ...cli.provider import Provider
from ..jobs import APPROVE, CONFIG, CONTEXT, FETCH, SEND, USER
from ..storage import opened
from . import scenarios

THREADS = {}
_REJECT = {"decisions": [{"type": "reject"}]}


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
        """Call `on_point` round each checkpoint and each journal entry, as in "before paginate 2" or "after claim 3".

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
        saver.put, store.put = watched(saver.put, _next_node), watched(store.put, _journal_entry)

    def keep_at(self, names):
        self.watch(lambda point: point in names and self.keep(names[point]))


def _next_node(config, checkpoint, *more):
    routes = [channel for channel in checkpoint["channel_values"] if channel.startswith("branch:to:")]
    return routes[0].removeprefix("branch:to:") if routes else "edge"


def _journal_entry(namespace, key, value):
    return {"unknown": "claim", "done": "record"}.get(value.get("state"))


@contextmanager
def recording(build=scenarios.agent, **options):
    fake = FakeComposio()
    with TemporaryDirectory() as folder, opened(database := f"{folder}/threads.sqlite") as (saver, store):
        yield Recording(fake, database, build(composio=fake.client(), checkpointer=saver, store=store, **options))


def approvals():
    for name, build, request in [
        ("approval of one write", scenarios.agent, "Email billing"),
        ("approval of two writes", scenarios.agent, "Email both at once"),
        ("approval of a for_each", scenarios.agent, "Email five senders"),
        ("approval of a collect", scenarios.agent, "Archive the inbox"),
        ("approval in a subgraph", scenarios.mounted, "Email billing"),
        ("approval in a tool", scenarios.as_tool, "Delegate the email"),
        ("approval in a digest", scenarios.digest, "Post the digest"),
    ]:
        with recording(build) as thread:
            thread.ask(request)
            thread.keep(name)

    for name, request in [
        ("retry after a failure", "Keep trying billing"),
        ("post after a failure", "Email, then post"),
    ]:
        with recording() as thread:
            thread.fake.fail(SEND, "refuse", message="Mailbox full")
            thread.ask(request)
            thread.resume(APPROVE)
            thread.keep(name)

    with recording() as thread:
        thread.ask("Email, post and insist")
        thread.resume(_REJECT)
        thread.keep("post after a rejection")


def sign_ins():
    with recording() as thread:
        thread.fake.disconnect(USER, "gmail")
        thread.ask("Read the inbox")
        thread.keep("sign-in for a plan")

    with recording() as thread:
        thread.fake.fail(SEND, "disconnect")
        thread.ask("Email billing")
        thread.resume(APPROVE)
        thread.keep("sign-in for an approved write")

    with recording(scenarios.collector) as thread:
        thread.fake.disconnect(USER, "gmail")
        thread.run({"tool": FETCH, "arguments": {"query": "is:unread"}})
        thread.keep("sign-in for the collector")


def questions_and_doubts():
    for name, request, fault, after in [
        ("question on a write", "Email billing", "input_required", 0),
        ("question in a bulk", "Email five senders", "input_required", 2),
        ("unknown write", "Keep trying billing", "drop", 0),
        ("unknown row", "Keep trying five senders", "drop", 2),
    ]:
        with recording(writes="allow") as thread:
            thread.fake.fail(SEND, fault, after=after)
            thread.ask(request)
            thread.keep(name)

    for name, fault in [("question in mid-paging", "input_required"), ("sign-in in mid-paging", "disconnect")]:
        with recording() as thread:
            scenarios.lengthen_inbox(thread.fake)
            thread.fake.fail(FETCH, fault, after=3)
            thread.ask("Read the inbox")
            thread.keep(name)


def kills():
    with recording(writes="allow") as thread:

        def keep_every_point(point):
            if point == "after record 2":
                time.sleep(_STEP_SECONDS)  # ends the step, so that a checkpoint holds the first two rows
            if not point.startswith(("before edge 1", "before search", "before claim")):  # nothing new is stored
                thread.keep(f"killed {point}")

        thread.watch(keep_every_point)
        thread.ask("Email five senders")

    with recording() as thread:
        thread.ask("Email five senders")
        thread.keep_at({"after record 2": "approved bulk, killed"})
        thread.resume(APPROVE)

    with recording() as thread:
        scenarios.lengthen_inbox(thread.fake)
        thread.keep_at(
            {"after paginate 1": "paging, killed at page 2", "after paginate 2": "paging, killed at page 27"}
        )
        thread.ask("Read the inbox")


def finished():
    with recording() as thread:
        thread.ask("Look at five emails")
        thread.keep("finished")

    with recording(writes="allow") as thread:
        thread.keep_at({"after record 3": "journal of three rows"})
        thread.graph.checkpointer = None
        thread.graph.invoke({"messages": [("user", "Email five senders")], "skill_task_id": "job-1"}, context=CONTEXT)


def command_line():
    fake, provider = FakeComposio(), Provider()
    with fake.serve() as composio_url, provider.serve() as model_url:
        environment = {"COMPOSIO_BASE_URL": composio_url, "COMPOSIO_API_KEY": fake.api_key}
        environment |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused"}
        for name, flags in [("command line", ["--user", USER]), ("command line with --fake", ["--fake"])]:
            with TemporaryDirectory() as folder:
                database = f"{folder}/threads.sqlite"
                provider.turns = list(scenarios.SCRIPTS["Email billing"])
                words = ["run", "Email billing", "--model", "openai:scripted", "--thread", "t1", "--db", database]
                result = CliRunner().invoke(main, [*words, *flags], env=environment)
                assert result.exit_code == 6, result.output
                Recording(fake, database, None).keep(name)


@contextmanager
def a_year_ago():
    """Checkpoint ids sort by time. Stored ones must come first even on a machine whose clock is behind this one's."""
    now, year = time.time_ns, 365 * 86_400 * 10**9
    with patch("time.time_ns", lambda: now() - year), patch("time.time", lambda: (now() - year) / 10**9):
        yield


if __name__ == "__main__":
    if Path(langchain_composio_skills.__file__).resolve().is_relative_to(Path(__file__).resolve().parents[3]):
        raise SystemExit(f"This is today's code, not the release.\n\n{__doc__}")
    with a_year_ago():
        for record in (approvals, sign_ins, questions_and_doubts, kills, finished, command_line):
            record()
    Path(__file__).with_name("threads.json.xz").write_bytes(lzma.compress(json.dumps(THREADS, indent=1).encode()))
