"""Runs of the graph: their checkpoints, their neighbours and their cancelling."""

import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills.testing import FakeComposio, call

from ..engine.test_approvals import SEND
from ..engine.test_lists import ALL_ROWS, SEARCH_ROWS, rows_app
from ..engine.test_service import SENDING
from .harness import APPROVE, SEARCH_SEND, USER, Driver, email


def test_a_child_without_checkpoints_never_sends_what_was_not_shown(fake):
    bodies = iter(["Shown", "Other", "Other"])

    def model(prompt):
        return {"human": SEARCH_SEND}.get(prompt.messages[-1].type) or (
            "ok" if "r1" in prompt.text else email(body=next(bodies))
        )

    child = Driver(fake, model, checkpointer=False, user_id=USER).graph
    parent = StateGraph(MessagesState).add_node("child", child).add_edge(START, "child").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    parent.invoke({"messages": [("user", "go")]}, config)
    asked_again = parent.invoke(Command(resume=APPROVE), config)["__interrupt__"][0].value
    assert (asked_again["action_requests"][0]["args"]["body"], fake.calls(SEND)) == ("Other", [])
    parent.invoke(Command(resume=APPROVE), config)
    assert [sent["body"] for sent in fake.calls(SEND)] == ["Other"]


@pytest.mark.by_default("sync", "async")
def test_updating_a_paused_threads_state_leaves_it_resumable(drive, apps):
    agent = drive([SEARCH_SEND, email(), "Sent."])
    agent.ask()
    update = ({"configurable": {"thread_id": "t1"}}, {"messages": [("user", "Be brief")]})
    asyncio.run(agent.graph.aupdate_state(*update)) if agent.asynchronous else agent.graph.update_state(*update)
    assert (agent.resume(APPROVE)["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


def test_prompts_stay_flat_and_checkpoints_linear():
    def measure(total):
        fake, database = FakeComposio(), sqlite3.connect(":memory:", check_same_thread=False)
        rows_app(fake, total=total, size=100)
        count = call("query_results", sql="select count(*) as n from r1")
        agent = Driver(fake, [SEARCH_ROWS, ALL_ROWS, count, "Counted."], checkpointer=SqliteSaver(database))
        assert agent.ask()["skill_results"]["r2"]["items"] == [{"n": total}]
        assert (
            len(agent.graph.get_state({"configurable": {"thread_id": "t1"}}).values["skill_results"]["r1"]["items"])
            == total
        )
        return len(agent.model.prompts[-1].text), len(database.serialize())

    (prompt, saved), (double_prompt, double_saved) = measure(10_000), measure(20_000)
    assert abs(double_prompt - prompt) < 20
    assert double_saved < 2.2 * saved
    assert saved < 3 * 10_000 * 130


def test_one_users_stall_does_not_hold_another(fake):
    fake.fail("sessions", "stall")
    agent = Driver(fake, lambda prompt: "Sent." if prompt.messages[-1].type == "tool" else email(), **SENDING)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(agent.ask)
        while not fake.requests:
            time.sleep(0.01)
        assert agent.ask(user="u2", thread="t2")["skill_status"] == "completed"
        assert not stalled.done()
        fake.release()


def test_graphs_on_one_store_share_a_users_session_and_link():
    fake, store = FakeComposio(connected=[]), InMemoryStore()
    questions = [Driver(fake, [email()], **SENDING, store=store).ask(thread=f"t{n}")["question"] for n in range(3)]

    assert [question["connections"][0]["url"] for question in questions] == fake.links * 3
    assert len(fake.sessions) == 1


async def test_cancelling_stops_the_writes_that_follow(fake):
    entered, release, sent = threading.Event(), threading.Event(), []

    def slow(arguments):
        sent.append(arguments["recipient_email"])
        entered.set()
        release.wait(10)
        return {}

    fake.add_tool(SEND, slow)
    graph = Driver(
        fake,
        [SEARCH_SEND, [email("a@example.com"), email("b@example.com")]],
        writes="allow",
        user_id=USER,
        checkpointer=None,
    ).graph
    running = asyncio.create_task(graph.ainvoke({"messages": [("user", "go")]}))
    await asyncio.to_thread(entered.wait, 10)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    release.set()
    await asyncio.sleep(0.3)
    assert sent == ["a@example.com"]
