"""Each reliance on a library's internals, tried on the library itself, so that a change there fails here first."""

import asyncio
import inspect
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from typing import TypedDict
from unittest.mock import MagicMock
from uuid import uuid4

import httpx
import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import ERROR
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

from langchain_composio_skills import compat
from langchain_composio_skills.testing import ScriptedModel, call

from .integrations.loopback import listen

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


def run(graph, given, asynchronous):
    return asyncio.run(graph.ainvoke(given, THREAD)) if asynchronous else graph.invoke(given, THREAD)


def fanning_out(node, values, checkpointer=None):
    """A graph of one step, with a task of `node` for each value."""
    graph = StateGraph(MessagesState).add_node("node", node)
    return graph.add_conditional_edges(START, lambda _: [Send("node", each) for each in values]).compile(checkpointer)


sync_and_async = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])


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


@pytest.mark.parametrize("erase", [False, True])
def test_erase_saved_question(erase):
    """Unless it is erased, a question that was answered is still open after the run is cut off."""

    def ask(state: State, config: RunnableConfig):
        interrupt("Go on?")
        if erase:
            compat.erase_saved_question(config)

    def cut_off(state: State):
        raise TimeoutError

    child = StateGraph(State).add_sequence([ask, cut_off]).add_edge(START, "ask").compile()
    parent = graph_of(child, checkpointer=InMemorySaver())
    parent.invoke({}, THREAD)
    with pytest.raises(TimeoutError):
        parent.invoke(Command(resume="yes"), THREAD)
    assert bool(parent.get_state(THREAD).interrupts) != erase


@pytest.mark.parametrize(("give_back", "answers"), [(False, ["yes", "yes"]), (True, ["yes", "no"])])
def test_give_back_answer(give_back, answers):
    given = []

    def ask(state: State, config: RunnableConfig):
        given.append(interrupt("Go on?"))
        if len(given) == 1:
            if give_back:
                compat.give_back_answer(config)
            raise TimeoutError

    graph = graph_of(ask, checkpointer=InMemorySaver())
    (pause,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(TimeoutError):
        graph.invoke(Command(resume={pause.id: "yes"}), THREAD)
    graph.invoke(Command(resume={pause.id: "no"}), THREAD)
    assert given == answers


def test_has_checkpoint():
    seen = []
    graph = graph_of(noting(lambda each: each, seen), checkpointer=InMemorySaver())
    graph.invoke({}, THREAD)
    saved = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
    assert [compat.has_checkpoint(seen[0], each) for each in (saved, str(uuid4()), None)] == [True, False, False]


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


@pytest.mark.parametrize(("beside", "is_saved"), [([], True), ([ERROR], False), (["messages", ERROR], True)])
def test_an_update_is_saved_only_if_its_tool_call_will_not_run_again(beside, is_saved):
    saved = compat._unless_failed([(key, None) for key in ("skill_records", *beside)])
    assert [key for key, _ in saved] == ["skill_records"] * is_saved + beside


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


@sync_and_async
def test_shared_by_step(asynchronous):
    """The tasks of a step have one object. The next step has another, and so has the next run."""
    seen = []
    node = noting(lambda config: compat.shared_by_step(config, "probe", object()), seen)
    graph = StateGraph(State).add_node("a", node).add_node("b", node).add_node("next", node)
    graph = graph.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "next").compile()
    for _ in range(2):
        run(graph, {}, asynchronous)
    assert list(map(seen.index, seen)) == [0, 0, 2, 3, 3, 5]


@sync_and_async
@pytest.mark.parametrize("ending", ["returns", "pauses", "raises"])
def test_shared_by_run(asynchronous, ending):
    """The nodes of a run have one object, which is open until the run ends and is then closed once."""
    seen = []

    def node(state: State, config: RunnableConfig):
        seen.append(compat.shared_by_run(config, "probe", MagicMock(), lambda probe: probe.close()))
        assert not seen[-1].close.called

    def last(state: State):
        if ending == "raises":
            raise LookupError
        if ending == "pauses":
            interrupt("Go on?")

    graph = StateGraph(State).add_sequence([("a", node), ("b", node), last]).add_edge(START, "a")
    graph = graph.compile(InMemorySaver())
    for _ in range(2):
        with suppress(LookupError):
            run(graph, {}, asynchronous)
    assert (list(map(seen.index, seen)), [each.close.call_count for each in seen]) == ([0, 0, 2, 2], [1] * 4)


@sync_and_async
def test_tasks_of_step(asynchronous):
    """One task sees what has become of the others, and after a resume still sees the writes of one that is done."""
    seen, done = [], threading.Event()

    def node(task: str, config: RunnableConfig):
        if task == "answers":
            return {"messages": [AIMessage("Here")]}
        if task == "pauses":
            interrupt("Go on?")
        if task == "waits":
            done.wait(10)
        if task == "watches":
            wanted, deadline = ["answered", "stopped", "running", "running"], time.monotonic() + 10
            while [each.state for each in compat.tasks_of_step(config)] != wanted and time.monotonic() < deadline:
                time.sleep(0.005)
        if task in ("pauses", "watches"):
            seen.append(compat.tasks_of_step(config))
            done.set()
        return None

    graph = fanning_out(node, ["answers", "pauses", "waits", "watches"], InMemorySaver())
    run(graph, {"messages": []}, asynchronous)
    run(graph, Command(resume=True), asynchronous)
    first, resumed = ({task.input: task for task in tasks} for tasks in seen)
    states = [("answers", "answered"), ("pauses", "stopped"), ("waits", "running"), ("watches", "running")]
    assert [task[:2] for task in first.values()] == states
    assert (resumed["answers"].state, resumed["pauses"].state) == ("answered", "running")
    assert [each["answers"].writes["messages"][0].text for each in (first, resumed)] == ["Here", "Here"]


@pytest.mark.parametrize("resume", [Command(resume=True), None], ids=["with an answer", "after an error"])
def test_is_resuming(resume):
    """Only the step that is taken up again is resuming: not its first run, the step after it, or a new run."""
    seen = []
    note = noting(compat.is_resuming, seen)

    def stops_once(state: State, config: RunnableConfig):
        note(state, config)
        if resume:
            interrupt("Go on?")
        elif len(seen) == 1:
            raise LookupError

    graph = StateGraph(State).add_sequence([stops_once, ("next", note)]).add_edge(START, "stops_once")
    graph = graph.compile(InMemorySaver())
    for given in ({}, resume, {}):
        with suppress(LookupError):
            graph.invoke(given, THREAD)
    assert seen[:4] == [False, True, False, False]


@pytest.mark.parametrize("apart", [True, False])
def test_apart_from_subgraphs(apart):
    """A task runs one graph and pauses in a second. Resumed without the first, it finds the second where it was."""
    begun, answers = [], []

    def ask(state: State):
        answers.append(interrupt("Go on?"))

    asks = StateGraph(State).add_sequence([("begin", lambda _: begun.append(1)), ("ask", ask)])
    asks, other = asks.add_edge(START, "begin").compile(), graph_of(lambda _: None)

    def node(state: State, config: RunnableConfig):
        if not begun:
            other.invoke({}, compat.apart_from_subgraphs(config) if apart else config)
        asks.invoke({}, config)

    graph = graph_of(node, checkpointer=InMemorySaver())
    (pause,) = graph.invoke({}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={pause.id: True}), THREAD)
    assert answers == ([True] if apart else [])


def test_forget_connections():
    """The next request makes a new connection, though the pool's lock is held, and the old one is not closed."""
    with listen(lambda request: httpx.Response(200)) as url, httpx.Client(trust_env=False) as http:
        http.send(http.build_request("GET", url), stream=True)
        pool = http._transport._pool
        (old,) = pool.connections
        with pool._optional_thread_lock:
            compat.forget_connections(http)
            assert (pool.connections, http.get(url).status_code) == ([], 200)
        assert (old in pool.connections, old.is_closed()) == (False, False)
        old.close()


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
