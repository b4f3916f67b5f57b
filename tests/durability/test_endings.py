"""Runs that end between two nodes: the checkpointer fails, or the caller drops the stream or cancels."""

import asyncio
from contextlib import aclosing
from functools import partial

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import Limits, create_skill_agent
from langchain_composio_skills.testing import ScriptedModel

from . import jobs
from .jobs import CONFIG, SEND, USER
from .storage import opened_async

REQUEST = {"messages": [("user", "Tell them that the invoice is paid")]}
SCHEDULED = {**REQUEST, "skill_task_id": "invoices-1"}
IMPATIENT = Limits(lease_seconds=600, seconds=10)
"""A retry that has to wait for a lease to expire runs out of time."""


class FailingSaver(InMemorySaver):
    def __init__(self, is_down):
        super().__init__()
        self.is_down = is_down

    def put(self, *arguments):
        if self.is_down():
            raise ConnectionError("The database is gone.")
        return super().put(*arguments)


def agent(fake, wording, **options):
    model = ScriptedModel(partial(jobs.one_email, wording=wording))
    return create_skill_agent(model, composio=fake.client(), user_id=USER, writes="allow", limits=IMPATIENT, **options)


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda graph, *arguments, **options: graph.invoke(*arguments, **options)
    return lambda graph, *arguments, **options: asyncio.run(graph.ainvoke(*arguments, **options))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_checkpointer_that_fails_after_a_write_gives_a_status(fake, apps, invoke, durability):
    graph = agent(fake, "Paid", checkpointer=FailingSaver(lambda: apps.gmail.sent), store=InMemoryStore())
    output = invoke(graph, REQUEST, CONFIG, durability=durability)

    assert [(call["tool"], call["outcome"]) for call in output["skill_calls"]] == [(SEND, "ok")]
    assert output["skill_status"] in {"sync": ["partial"], "exit": ["completed"]}.get(
        durability, ["partial", "completed"]
    )
    assert "The database is gone" in output["skill_reason"]
    assert [message.type for message in output["messages"]] == ["human", "ai"]
    assert list(output["skill_results"]) == ["r1"]
    assert "skill_ledger" not in output


def test_the_same_words_after_a_failed_checkpointer_send_nothing(fake, apps, invoke):
    storage = {"checkpointer": FailingSaver(lambda: apps.gmail.sent), "store": InMemoryStore()}
    invoke(agent(fake, "Paid", **storage), REQUEST, CONFIG, durability="sync")
    storage["checkpointer"].is_down = lambda: False
    output = invoke(agent(fake, "Settled", **storage), REQUEST, CONFIG)

    assert [email["body"] for email in apps.gmail.sent] == ["Paid, try 1"]
    assert "earlier attempt" in output["skill_reason"]


def test_a_stream_ends_with_that_status_too(fake, apps):
    graph = agent(fake, "Paid", checkpointer=FailingSaver(lambda: apps.gmail.sent), store=InMemoryStore())
    *_, last = graph.stream(REQUEST, CONFIG, durability="sync", stream_mode="updates")

    assert last["finish"]["skill_status"] == "partial"


def test_a_checkpointer_that_fails_before_any_write_raises(fake, apps, invoke):
    graph = agent(fake, "Paid", checkpointer=FailingSaver(lambda: fake.requests), store=InMemoryStore())
    with pytest.raises(ConnectionError):
        invoke(graph, REQUEST, CONFIG, durability="sync")
    assert apps.gmail.sent == []


def test_a_dropped_stream_lets_go_of_its_task(fake, apps):
    graph = agent(fake, "Paid", store=InMemoryStore())
    for update in graph.stream(SCHEDULED, stream_mode="updates"):
        if "call_tools" in update:
            break

    assert (graph.invoke(SCHEDULED)["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


async def test_a_dropped_async_stream_lets_go_of_its_task(fake, apps, database):
    async with opened_async(database) as (saver, store):
        graph = agent(fake, "Paid", checkpointer=saver, store=store)
        async with aclosing(graph.astream(SCHEDULED, CONFIG, stream_mode="updates")) as updates:
            async for update in updates:
                if "call_tools" in update:
                    break

        assert ((await graph.ainvoke(SCHEDULED, CONFIG))["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


async def test_a_run_cancelled_during_a_write_lets_go_once_the_write_is_recorded(fake, apps):
    fake.fail(SEND, "stall")
    graph = agent(fake, "Paid", store=InMemoryStore())
    run = asyncio.create_task(graph.ainvoke(SCHEDULED))
    while not apps.gmail.sent:
        await asyncio.sleep(0.01)
    run.cancel()
    await asyncio.wait([run])
    fake.release()

    assert ((await graph.ainvoke(SCHEDULED))["skill_status"], len(apps.gmail.sent)) == ("completed", 1)
