"""`create_skill_tool` inside other agents."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from langchain_composio_skills import create_skill_tool
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

from ..graph.harness import APPROVE, REJECT, SEARCH_SEND, USER, email, outcomes

CONFIG = {"configurable": {"thread_id": "t"}}
GO = {"messages": [("user", "go")]}


def sender(prompt):
    """Sends the task's text as an email."""
    turn = sum(message.type == "ai" for message in prompt.messages)
    return [SEARCH_SEND, email(body=prompt.messages[1].text), "Over."][turn]


def task(text):
    return call("composio_task", task=text)


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def run(graph, given):
        if request.param == "sync":
            return graph.invoke(given, CONFIG, context={"user_id": USER})
        return asyncio.run(graph.ainvoke(given, CONFIG, context={"user_id": USER}))

    return run


def outer(fake, turns, inner=sender, middleware=(), **options):
    tool = create_skill_tool(ScriptedModel(inner), composio=fake.client(), **options)
    return create_agent(ScriptedModel(turns), [tool], middleware=middleware, checkpointer=InMemorySaver())


def body(pause):
    return pause.value["action_requests"][0]["args"]["body"]


def bodies(fake):
    return [sent["body"] for sent in fake.calls("GMAIL_SEND_EMAIL")]


def test_two_calls_of_a_turn_pause_and_each_answer_reaches_its_own(fake, invoke):
    agent = outer(fake, [[task("one"), task("two")], "Done."], middleware=[ToolRetryMiddleware(initial_delay=0)])
    pauses = invoke(agent, GO)["__interrupt__"]
    out = invoke(agent, Command(resume={p.id: APPROVE if body(p) == "two" else REJECT for p in pauses}))
    assert bodies(fake) == ["two"]
    assert [m.artifact["skill_status"] for m in out["messages"] if m.type == "tool"] == ["failed", "completed"]


@pytest.mark.parametrize("attempt", range(5))
def test_in_a_bare_tool_node_each_answer_reaches_its_own_call(fake, invoke, attempt):
    tool = create_skill_tool(ScriptedModel(sender), composio=fake.client())
    graph = StateGraph(MessagesState).add_node(ToolNode([tool])).add_edge(START, "tools").compile(InMemorySaver())
    calls = [{"name": tool.name, "args": {"task": text}, "id": text} for text in ("one", "two", "three")]
    out = invoke(graph, {"messages": [("user", "go"), AIMessage("", tool_calls=calls)]})
    asked = []
    while pauses := out.get("__interrupt__"):
        asked.append(body(pauses[0]))
        out = invoke(graph, Command(resume=REJECT if asked[-1] == "two" else APPROVE))
    assert (asked, bodies(fake)) == (["one", "two", "three"], ["one", "three"])
    assert [m.artifact["skill_calls"][0]["arguments"]["body"] for m in out["messages"][2:]] == asked


def test_calls_for_one_request_share_a_journal_but_not_a_record(fake, invoke):
    out = invoke(outer(fake, [task("one"), task("two"), task("one"), "Done."], writes="allow"), GO)
    assert bodies(fake) == ["one", "two"]
    assert [outcomes(m.artifact) for m in out["messages"] if m.type == "tool"] == [[("GMAIL_SEND_EMAIL", "ok")]] * 3


def test_neither_retry_middleware_nor_the_outer_model_repeats_a_lost_write(fake, invoke):
    fake.fail("GMAIL_SEND_EMAIL", "drop")

    def fails_at_the_end(prompt):
        return RuntimeError("down") if sender(prompt) == "Over." else sender(prompt)

    retry = [ToolRetryMiddleware(initial_delay=0)]
    agent = outer(
        fake, [task("one"), task("reworded"), "Done."], fails_at_the_end, retry, writes="allow", interactive=False
    )
    invoke(agent, GO)
    assert bodies(fake) == ["one"]


class Standard:
    @property
    def tool_constructor(self):
        return create_skill_tool(ScriptedModel(sender), composio=FakeComposio().client(), user_id=USER, writes="allow")

    @property
    def tool_invoke_params_example(self):
        return {"task": "Say hello"}


class TestStandardUnit(Standard, ToolsUnitTests):
    pass


class TestStandardIntegration(Standard, ToolsIntegrationTests):
    pass
