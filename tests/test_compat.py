"""Each reliance on a library's internals, tried on the library itself, so that a change there fails here first."""

import inspect
from contextvars import copy_context
from typing import TypedDict
from unittest.mock import MagicMock
from uuid import uuid4

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from langchain_composio_skills import compat
from langchain_composio_skills.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    value: object


def graph_of(node, name="node", checkpointer=None):
    return StateGraph(State).add_node(name, node).add_edge(START, name).compile(checkpointer)


def noting(function, seen):
    """A node that notes what `function` makes of its config."""

    def node(state: State, config: RunnableConfig):
        seen.append(function(config))

    return node


def test_every_function_has_a_test():
    functions = inspect.getmembers(compat, lambda each: inspect.isfunction(each) and each.__module__ == compat.__name__)
    assert [name for name, _ in functions if not name.startswith("_") and f"test_{name}" not in globals()] == []


def test_checkpointer_of():
    saver, seen = InMemorySaver(), []
    node = noting(compat.checkpointer_of, seen)
    graph_of(node).invoke({})
    graph_of(node, checkpointer=saver).invoke({}, THREAD)
    graph_of(graph_of(node), checkpointer=saver).invoke({}, THREAD)
    assert seen == [None, saver, saver]


def test_parent_step():
    """It is empty at the root, the same when a pause is resumed, and another in the parent's next run."""
    seen = []

    def node(state: State, config: RunnableConfig):
        seen.append(compat.parent_step(config))
        interrupt("Go on?")

    graph_of(node, checkpointer=InMemorySaver()).invoke({}, THREAD)
    parent = graph_of(graph_of(node), "child", InMemorySaver())
    for given in ({}, Command(resume=True), {}):
        parent.invoke(given, THREAD)
    root, paused, resumed, next_run = seen
    assert (root, paused.startswith("child:")) == ("", True)
    assert paused == resumed != next_run


def test_mount_point():
    """It names the parents' nodes and nothing else, even where one node runs a graph twice."""
    seen = []
    child = graph_of(noting(compat.mount_point, seen))
    child.invoke({})
    graph_of(graph_of(lambda state: child.invoke({}) or child.invoke({}), "inner"), "outer").invoke({})
    assert seen == ["", "outer|inner", "outer|inner"]


def test_shares_its_step():
    seen = []

    @tool
    def probe(runtime: ToolRuntime) -> str:
        """Look at the config."""
        seen.append(compat.shares_its_step(runtime.config))
        return "seen"

    bare = StateGraph(MessagesState).add_node("tools", ToolNode([probe])).add_edge(START, "tools").compile()
    bare.invoke({"messages": [AIMessage("", tool_calls=[{"name": "probe", "args": {}, "id": "c"}])]})
    create_agent(ScriptedModel([call("probe"), "Done."]), [probe]).invoke({"messages": [("user", "Go")]})
    assert seen == [True, False]


@pytest.mark.parametrize(("erase", "answers"), [(False, ["yes", "yes"]), (True, ["yes"])])
def test_erase_saved_answer(erase, answers):
    """Unless it is erased, one answer serves a child's next question too. If that ends, the function can go."""
    given = []

    def ask(state: State):
        given.append(interrupt("Go on?"))

    saver = InMemorySaver()
    child = StateGraph(State).add_sequence([("first", ask), ("second", ask)]).add_edge(START, "first").compile()
    parent, config = graph_of(child, checkpointer=saver), []
    graph_of(noting(lambda each: each, config), checkpointer=saver).invoke({}, THREAD)
    parent.invoke({}, THREAD)
    assert not compat.erase_saved_answer(config[0])
    assert parent.invoke(Command(resume="yes"), THREAD)["__interrupt__"]
    if erase:
        assert [compat.erase_saved_answer(config[0]) for _ in range(2)] == [True, False]
    parent.invoke(None, THREAD)
    assert given == answers


def test_write_state():
    replies = []

    class Counted(AgentState):
        count: int

    @tool
    def count(runtime: ToolRuntime) -> str:
        """Count."""
        compat.write_state(runtime.config, {"count": 7})
        return "counted"

    @wrap_tool_call
    def watch(request, handler):
        replies.append(handler(request))
        return replies[-1]

    agent = create_agent(ScriptedModel([call("count"), "Done."]), [count], state_schema=Counted, middleware=[watch])
    assert agent.invoke({"messages": [("user", "Go")]})["count"] == 7
    assert list(map(type, replies)) == [ToolMessage]


def test_open_run():
    """What is added to the run while it is open is in the run that the tracer ends."""
    tracer, run_id = LangChainTracer(client=MagicMock()), uuid4()
    tracer.on_tool_start({"name": "probe"}, "", run_id=run_id)
    compat.open_run(tracer, run_id).add_metadata({"outcome": "ok"})
    assert tracer.on_tool_end("done", run_id=run_id).metadata["outcome"] == "ok"
    assert compat.open_run(tracer, run_id) is None


def test_enclosing_steps():
    """A graph that runs inside a tool finds its caller's messages, and the call that it serves."""
    seen = []
    child = graph_of(noting(lambda config: list(compat.enclosing_steps(config)), seen))

    @tool
    def delegate() -> str:
        """Run the child."""
        child.invoke({})
        return "done"

    child.invoke({})
    create_agent(ScriptedModel([call("delegate"), "Done."]), [delegate]).invoke({"messages": [("user", "Go")]})
    alone, [(messages, step_input)] = seen
    assert (alone, messages[0].text) == ([], "Go")
    assert messages[-1].tool_calls[0]["id"] in str(step_input)


def test_api_client_of(fake):
    client = fake.client()
    assert compat.api_client_of(client.sessions.create(user_id="u1")) is client.client


def test_http_client_of(fake):
    """A hook on it sees the requests of a client, and those of a session."""
    client, seen = fake.client(), []
    compat.http_client_of(client).event_hooks["request"].append(seen.append)
    session = client.sessions.create(user_id="u1")
    compat.http_client_of(session).event_hooks["response"].append(seen.append)
    session.execute("SLACK_FIND_CHANNELS", arguments={"query": "eng"})
    assert [type(each).__name__ for each in seen] == ["Request", "Request", "Response"]


def test_project_of(fake):
    assert compat.project_of(fake.client()) == ({"x-api-key": fake.api_key}, {})
    scoped = fake.client(org_id="org", project_id="project")
    assert compat.project_of(scoped)[1] == {"x-org-id": "org", "x-project-id": "project"}


def test_turn_off_telemetry(fake, monkeypatch):
    events = []
    monkeypatch.setattr("composio.core.models.base.push_event", lambda event: events.append(event))

    def reported(*, turned_off):
        events.clear()
        client = fake.client(allow_tracking=True)
        if turned_off:
            compat.turn_off_telemetry()
        client.sessions.create(user_id="u1")
        return bool(events)

    assert [copy_context().run(reported, turned_off=each) for each in (False, True)] == [True, False]


def test_recast():
    """The subclass's `stream` is what `invoke` runs: in the graph, in its copies, and under a parent."""
    runs = []

    class Watched(CompiledStateGraph):
        def stream(self, *arguments, **options):
            runs.append(type(self))
            return super().stream(*arguments, **options)

    graph = compat.recast(graph_of(lambda state: {"value": 1}), Watched)
    for each in (graph, graph.with_config(tags=["copy"]), graph.copy(), graph_of(graph)):
        assert each.invoke({}) == {"value": 1}
    assert runs == [Watched] * 4
