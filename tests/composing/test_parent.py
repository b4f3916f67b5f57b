"""The agent as a node, and streaming."""

import re
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import SkillState, ThreadOwnerError, build_skill_graph, create_skill_agent
from langchain_composio_skills.testing import ScriptedModel

from ..graph.harness import ALL_MAIL, APPROVE, FIND, SEARCH_MAIL, SEARCH_SEND, SEARCH_SLACK, USER, Driver, email, post

pytestmark = pytest.mark.by_default("sync", "async")


class Parent(MessagesState):
    skill_plan: list
    skill_pitfalls: list
    skill_status: str
    skill_results: dict
    skill_queries: list
    skill_task_id: str


@dataclass
class Context:
    user_id: str


def mounted(model, *, checkpointer, store, remember=None, **options):
    child = create_skill_agent(model, checkpointer=remember, **options)
    parent = StateGraph(Parent, Context).add_node("apps", child).add_edge(START, "apps")
    return parent.compile(checkpointer, store=store).with_config(recursion_limit=3)


def test_three_turns_under_a_parent(drive, apps):
    agent = drive([FIND, post(), "Posted.", "Hello!", SEARCH_MAIL, ALL_MAIL, "45."], factory=mounted)
    agent.ask(skill_queries=["post a message to a Slack channel"], skill_task_id="job")
    first = agent.resume(APPROVE)
    assert (len(first["skill_plan"]), len(first["skill_pitfalls"]), len(apps.slack.posted)) == (3, 3, 1)
    assert first["skill_queries"] == []
    assert agent.store.search(("composio_skills", "writes"))
    assert agent.ask("hi")["skill_plan"] == []
    third = agent.ask("Count my mail")
    assert (len(third["skill_plan"]), len(third["skill_pitfalls"]), len(third["messages"])) == (2, 2, 6)
    assert "SLACK" not in agent.model.prompts[-1].text


def test_with_checkpointer_true_a_mounted_agent_keeps_results_between_turns(drive):
    agent = drive([SEARCH_MAIL, ALL_MAIL, "45.", ALL_MAIL, "Still 45."], factory=mounted, remember=True)
    agent.ask()
    results = agent.ask()["skill_results"]
    assert {id_: len(result["items"]) for id_, result in results.items()} == {"r1": 45, "r2": 45}


def test_a_conversation_that_another_agent_left_open_is_tidied(drive):
    dangling = AIMessage("Handing over", tool_calls=[{"name": "transfer", "args": {}, "id": "c1"}])
    agent = drive(["Hello!"])
    agent.run({"messages": [("user", "hi"), dangling]})
    _, *seen = agent.model.prompts[0].messages
    assert [message.type for message in seen] == ["human", "ai", "human"]
    assert seen[1].tool_calls == []


def test_nodes_of_your_own(drive):
    audited = []

    def audit(state: SkillState):
        audited.append((state["skill_status"], len(state["skill_calls"])))

    def extended(model, *, checkpointer, store, **options):
        graph = build_skill_graph(model, **options).add_node(audit).add_edge("finish", "audit")
        return graph.compile(checkpointer, store=store)

    drive([SEARCH_MAIL, ALL_MAIL, "45."], factory=extended).ask()
    assert audited == [("completed", 1)]


@pytest.mark.parametrize("nested", [False, True])
async def test_the_answer_streams_token_by_token_and_once(fake, nested):
    fake.disconnect(USER, "gmail")
    fake.fail("COMPOSIO_MANAGE_CONNECTIONS", "reply", data={"results": {"gmail": {"status": "active"}}})
    model = ScriptedModel([SEARCH_MAIL, "Reviewed and fine", "You have mail today."])
    factory = mounted if nested else create_skill_agent
    graph = factory(model, composio=fake.client(), user_id=USER, checkpointer=InMemorySaver(), store=InMemoryStore())
    stream = graph.astream(
        {"messages": [("user", "go")]}, {"configurable": {"thread_id": "t"}}, stream_mode="messages", subgraphs=True
    )
    assert [m.text async for _, (m, _) in stream if m.text] == ["You ", "have ", "mail ", "today."]


def test_an_answer_that_needs_a_caveat_arrives_with_it(fake):
    fake.fail("GMAIL_SEND_EMAIL", "refuse")
    graph = Driver(fake, [SEARCH_SEND, email(), "It is sent."], writes="allow", user_id=USER, checkpointer=None).graph
    (text,) = [m.text for m, _ in graph.stream({"messages": [("user", "go")]}, stream_mode="messages") if m.text]
    assert text.startswith('It is sent.\n\nNot done: "Gmail: send email" failed')


@pytest.mark.parametrize("limit", range(3, 15))
def test_a_graph_that_you_compiled_ends_with_a_status_when_its_steps_run_out(fake, limit):
    model = ScriptedModel([SEARCH_SLACK, FIND, post(), FIND, FIND, "Posted."])
    graph = build_skill_graph(model, composio=fake.client(), user_id=USER, writes="allow").compile()
    out = graph.invoke({"messages": [("user", "go")]}, {"recursion_limit": limit})
    assert "recursion_limit" in out["skill_reason"]


@pytest.mark.parametrize("factory", [mounted, create_skill_agent])
def test_an_answer_is_never_used_twice(drive, apps, factory):
    agent = drive([SEARCH_SEND, email(), email("ops@example.com"), "Sent."], factory=factory)
    agent.ask()
    agent.resume(APPROVE)
    assert agent.run(None)["question"]["action_requests"][0]["args"]["recipient_email"] == "ops@example.com"
    assert len(apps.gmail.sent) == 1
    assert (agent.resume(APPROVE)["skill_status"], len(apps.gmail.sent)) == ("completed", 2)


@pytest.mark.parametrize("factory", [mounted, create_skill_agent])
def test_a_strangers_answer_is_never_used(drive, apps, factory):
    agent = drive([SEARCH_SEND, email(), "Sent."], factory=factory)
    agent.ask()
    with pytest.raises(ThreadOwnerError):
        agent.resume(APPROVE, user="u2")
    assert agent.run(None)["question"]
    assert apps.gmail.sent == []


def test_a_mounted_agent_is_told_what_an_abandoned_task_did(drive):
    agent = drive([SEARCH_SEND, email(), email("ops@example.com"), "I see."], factory=mounted)
    agent.ask()
    agent.resume(APPROVE)
    agent.ask("No, not ops")
    made, unsent = agent.told.splitlines()
    assert re.search("was made.*billing@", made)
    assert re.search("NOT sent.*ops@", unsent)


@pytest.mark.parametrize("parallel", [False, True])
def test_two_agents_share_a_task_id_and_a_retry_repeats_neither(fake, apps, parallel):
    class State(MessagesState):
        skill_task_id: str

    parent = StateGraph(State)
    for name in ("sales", "bugs"):
        model = ScriptedModel([SEARCH_SEND, email(body=f"The {name} report"), "Sent."] * 3)
        parent.add_node(name, create_skill_agent(model, composio=fake.client(), user_id=USER, writes="allow"))
    parent.add_edge(START, "sales").add_edge(START if parallel else "sales", "bugs")
    graph = parent.compile(InMemorySaver(), store=InMemoryStore())
    for thread in ("first", "retry"):
        graph.invoke(
            {"messages": [("user", "Report")], "skill_task_id": "job"}, {"configurable": {"thread_id": thread}}
        )
    assert len(apps.gmail.sent) == 2
    graph.invoke({"messages": [("user", "Now send them again")]}, {"configurable": {"thread_id": "retry"}})
    assert len(apps.gmail.sent) == 4
