"""The journal on real databases, within one process."""

import asyncio
import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from threading import Barrier

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import create_skill_agent, expire_journal
from langchain_composio_skills.testing import ScriptedModel

from . import jobs
from .jobs import APPROVE, CONFIG, SENDERS, USER
from .storage import opened, opened_async

REQUEST = {"messages": [("user", "Tell them that the invoice is paid")]}


def agent(fake, saver, store, **options):
    model = ScriptedModel(partial(jobs.one_email, wording="Paid in full"))
    return create_skill_agent(model, composio=fake.client(), user_id=USER, checkpointer=saver, store=store, **options)


def recipients(fake):
    return [email["to"] for email in fake.apps(USER).gmail.sent]


def outcomes(output):
    return [call["outcome"] for call in output["skill_calls"]]


def test_two_simultaneous_resumes_send_once(fake, database):
    both = Barrier(2, timeout=30)

    def resume(graph, config):
        both.wait()
        return graph.invoke(Command(resume=APPROVE), config)

    with opened(database) as (saver, store), ThreadPoolExecutor(2) as pool:
        graphs = [agent(fake, saver, store), agent(fake, saver, store)]
        for rounds in range(1, 6):
            config = {"configurable": {"thread_id": f"t{rounds}"}}
            fake.latency = 0
            assert "__interrupt__" in graphs[0].invoke(REQUEST, config)
            fake.latency = 0.05  # the first send is still out when the second resume comes to it

            outputs = list(pool.map(resume, graphs, [config] * 2))

            assert recipients(fake) == [SENDERS[0]] * rounds
            assert [outcomes(output) for output in outputs] == [["ok"], ["ok"]]


async def test_two_simultaneous_async_resumes_send_once(fake, database):
    async with opened_async(database) as (saver, store):
        graph = agent(fake, saver, store)
        assert "__interrupt__" in await graph.ainvoke(REQUEST, CONFIG)
        fake.latency = 0.05

        outputs = await asyncio.gather(*(graph.ainvoke(Command(resume=APPROVE), CONFIG) for _ in range(2)))

    assert recipients(fake) == [SENDERS[0]]
    assert [outcomes(output) for output in outputs] == [["ok"], ["ok"]]


def backdate(database):
    """Make all that the store holds years old."""
    statement = "UPDATE store SET updated_at = '2020-01-01 00:00:00'"
    with closing(sqlite3.connect(database) if database.endswith(".sqlite") else psycopg.connect(database)) as db:
        db.execute(statement)
        db.commit()


def test_expiry_forgets_old_tasks_and_nothing_else(fake, database):
    def sends(task_id):
        before = len(recipients(fake))
        agent(fake, None, store, writes="allow").invoke({**REQUEST, "skill_task_id": task_id})
        return len(recipients(fake)) - before

    old = [f"old-{number}" for number in range(12)]  # more than a store's default page
    with opened(database) as (_, store):
        assert [sends(task_id) for task_id in old] == [1] * 12
        store.put(("preferences", USER), "tone", {"formal": True})
        backdate(database)
        assert sends("new") == 1

        assert expire_journal(store, older_than=timedelta(days=36_500)) == 0
        assert sends(old[0]) == 0
        assert expire_journal(store, older_than=timedelta(hours=1)) == 12

        assert (sends(old[0]), sends(old[-1]), sends("new")) == (1, 1, 0)
        assert store.get(("preferences", USER), "tone").value == {"formal": True}


@pytest.mark.parametrize(
    ("checkpoints", "journal", "writes", "warnings"),
    [
        ("lasting", None, "allow", 1),
        ("lasting", "memory", "allow", 1),
        ("lasting", "lasting", "allow", 0),
        ("lasting", None, "deny", 0),
        ("memory", None, "allow", 0),
        (None, None, "allow", 0),
    ],
)
def test_a_lasting_checkpointer_with_no_lasting_store_warns_once(
    fake, database, caplog, checkpoints, journal, writes, warnings
):
    with opened(database) as (saver, store), caplog.at_level(logging.WARNING, "langchain_composio_skills"):
        savers, stores = {"lasting": saver, "memory": InMemorySaver()}, {"lasting": store, "memory": InMemoryStore()}
        graph = agent(fake, savers.get(checkpoints), stores.get(journal), writes=writes)
        for thread in ("t1", "t2"):
            graph.invoke(REQUEST, {"configurable": {"thread_id": thread}})

    assert ["Pass a lasting store=" in message for message in caplog.messages] == [True] * warnings
