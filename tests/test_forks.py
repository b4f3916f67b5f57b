"""A process that has run a task forks a worker."""

import asyncio
import multiprocessing
import time
from contextlib import ExitStack

import httpx
import pytest
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import create_skill_agent, storage
from langchain_composio_skills.gateway import deadlines, sessions
from langchain_composio_skills.testing import ScriptedModel, call

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SEND, READ = "GMAIL_SEND_EMAIL", "GMAIL_FETCH_EMAILS"
TASK = {"messages": [("user", "Tell ops")]}
TURNS = [[call(READ), call(READ, query="is:unread")], call(SEND, recipient_email="ops@example.com", body="Hi"), "Sent."]


def in_a_fork(work, holding=()):
    """What `work` returns in a child. The locks are held during the fork, as other threads might hold them."""
    forks = multiprocessing.get_context("fork")
    ours, theirs = forks.Pipe()
    child = forks.Process(target=lambda: theirs.send(work()), daemon=True)
    with ExitStack() as stack:
        for lock in holding:
            stack.enter_context(lock)
        child.start()
    theirs.close()
    try:
        assert ours.poll(20), "The child hangs."
        return ours.recv()
    finally:
        child.kill()
        child.join()


def agent_on(client):
    return create_skill_agent(
        ScriptedModel(TURNS * 3), composio=client, user_id="u1", tools=[READ, SEND], writes="allow"
    )


@pytest.mark.parametrize("run", [lambda agent: agent.invoke(TASK), lambda agent: asyncio.run(agent.ainvoke(TASK))])
def test_the_child_runs_a_task_with_the_parents_agent_and_with_its_own(fake, run):
    def work():
        statuses = [run(each)["skill_status"] for each in (agent, agent_on(fake.client()))]
        return statuses, len(fake.apps("u1").gmail.sent)

    run(agent := agent_on(fake.client()))
    locks = [storage._memory_lock, deadlines._hooks_lock, sessions._constructor_lock]

    assert in_a_fork(work, locks) == (["completed"] * 2, 3)


def test_the_child_does_not_talk_over_the_parents_connections(fake):
    ports = set()

    def note_port(response):
        ports.add(response.extensions["network_stream"].get_extra_info("client_addr"))

    def work():
        ports.clear()
        return agent.invoke(TASK)["skill_status"], ports

    with fake.serve() as url, httpx.Client(event_hooks={"response": [note_port]}) as http:
        agent = agent_on(fake.client(base_url=url, http_client=http))
        agent.invoke(TASK)
        status, childs = in_a_fork(work)

        assert (status, childs & ports) == ("completed", set())
        assert agent.invoke(TASK)["skill_status"] == "completed"
    assert len(fake.apps("u1").gmail.sent) == 3


def test_the_child_fetches_tags_that_were_on_their_way(fake):
    gateway = sessions.Gateway(fake.client(), None)
    fake.add_tool(READ, dict, tags=["readOnlyHint"])
    fake.fail("tags", "stall")
    gateway.prefetch_tags([READ])
    while not fake.calls("tags"):
        time.sleep(0.01)

    assert in_a_fork(lambda: gateway.tags(READ)) == ["readOnlyHint"]
    fake.release()


def test_the_parents_lease_is_not_the_childs():
    def work():
        held = lease.held
        lease.release()
        return held, lease.acquire(time.sleep, lambda: 0)

    lease = storage.Lease(InMemoryStore(), "job")
    assert lease.acquire(time.sleep, lambda: 0)

    assert in_a_fork(work) == (False, False)
