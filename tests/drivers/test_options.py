"""Options, users and set-up mistakes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel
from pydantic import BaseModel

from langchain_composio_skills import Limits, SetupError, ThreadOwnerError, create_skill_agent
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import (
    ALL_MAIL,
    APPROVE,
    FIND,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    USER,
    Driver,
    answer,
    email,
    post,
    search,
)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"writes": "always"}, '"ask", "allow", "deny"'),
        ({"write": "allow"}, "Unknown option write"),
        ({"limits": {"pages": 1}}, "Limits"),
        ({"composio": "a-key"}, "Composio client"),
        ({"session": "trs_1"}, "sessions.create"),
        ({"tools": [3]}, "LangChain tools"),
        ({"paging": {"X": "cursor"}}, "Paging"),
        ({"response_format": 3}, "Pydantic model"),
        ({"model": FakeListChatModel(responses=["x"])}, "bind_tools"),
        ({"model": "nonesuch:model"}, "provider:name"),
        ({"workbench": "false"}, "True or False"),
        ({"store": dict}, "LangGraph store"),
        ({"model": None}, "model is needed"),
    ],
)
def test_a_bad_option_raises_when_the_graph_is_built(options, fix):
    with pytest.raises(SetupError, match=fix):
        create_skill_agent(**{"model": ScriptedModel([]), **options})


@pytest.mark.parametrize("value", [0, -1, 1.5, "3", None, True])
def test_a_bad_limit(value):
    with pytest.raises(SetupError, match=r"Limits\.pages"):
        Limits(pages=value)


def test_no_key(drive, monkeypatch):
    monkeypatch.delenv("COMPOSIO_API_KEY", raising=False)
    with pytest.raises(SetupError, match="Set COMPOSIO_API_KEY"):
        drive([], composio=None).ask()


@pytest.mark.graph_only
def test_no_user_and_bad_input(drive, fake):
    with pytest.raises(SetupError, match="user_id"):
        drive([]).ask(user=None)
    with pytest.raises(SetupError, match="no request"):
        drive([]).run({"messages": []})
    with pytest.raises(SetupError, match="known_fields has 501"):
        drive([]).ask(skill_queries=[{"use_case": "x", "known_fields": "k" * 501}])
    assert fake.requests == []


def test_a_401_and_a_403_name_the_fix(drive, fake):
    with pytest.raises(SetupError, match="Check COMPOSIO_API_KEY"):
        drive([SEARCH_SLACK], composio=fake.client(api_key="wrong")).ask()
    fake.fail("GMAIL_SEND_EMAIL", 403, suggested_fix="Grant tool_execution")
    with pytest.raises(SetupError, match="Grant tool_execution"):
        drive([SEARCH_SEND, email()], writes="allow").ask()


def test_a_session_without_meta_tools(drive, fake):
    session = fake.client().sessions.create(user_id=USER, toolkits=["slack"], session_preset="direct_tools")
    with pytest.raises(SetupError, match="direct-tools preset"):
        drive([SEARCH_SLACK], session=session).ask()


@pytest.mark.graph_only
def test_a_model_whose_server_has_no_tool_calling(drive):
    with pytest.raises(SetupError, match="cannot call tools"):
        drive([RuntimeError("gemma does not support tools")]).ask()


def poster(prompt):
    turn = sum(message.type == "ai" for message in prompt.messages)
    return [SEARCH_SLACK, FIND, post(prompt.messages[1].text), "Posted."][turn]


def test_many_users_on_one_graph_each_have_one_session(drive, fake):
    agent = drive(poster, writes="allow")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: agent.ask(f"from u{n % 3}", user=f"u{n % 3}", thread=f"t{n}"), range(12)))
    assert sorted(session.user_id for session in fake.sessions) == ["u0", "u1", "u2"]
    for user in ("u0", "u1", "u2"):
        assert [message["text"] for message in fake.apps(user).slack.posted] == [f"from {user}"] * 4


@pytest.mark.parametrize(("options", "sessions"), [({"store": None}, "abca"), ({}, "abc")])
def test_the_session_cache_is_bounded_and_a_store_outlasts_it(drive, fake, monkeypatch, options, sessions):
    monkeypatch.setattr("langchain_composio_skills.gateway.sessions.MAX_SESSIONS", 2)
    agent = drive(poster, writes="allow", **options)
    for thread, user in enumerate("abcca"):
        agent.ask(user=user, thread=thread)
    assert [session.user_id for session in fake.sessions] == list(sessions)


def test_a_deleted_session_is_replaced(drive, fake, apps):
    agent = drive(poster)
    agent.ask()
    fake.delete_sessions()
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert (len(fake.sessions), len(apps.slack.posted)) == (2, 1)


def test_a_thread_belongs_to_who_began_it(drive, fake, apps):
    agent = drive(poster)
    agent.ask()
    with pytest.raises(ThreadOwnerError):
        agent.resume(APPROVE, user="u2")
    assert apps.slack.posted == []
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    with pytest.raises(ThreadOwnerError):
        agent.ask(user="u2")
    assert {request.user_id for request in fake.requests} <= {USER, None}


def test_a_given_session_serves_only_its_own_user(drive, fake, apps):
    agent = drive(poster, composio=None, session=fake.client().sessions.create(user_id=USER), writes="allow")
    agent.ask(user=None)
    with pytest.raises(SetupError, match="not the session"):
        agent.ask(user="u2", thread="t2")
    assert len(apps.slack.posted) == 1


class Sum(BaseModel):
    a: int
    b: int


def test_a_sessions_custom_tools(drive, fake):
    composio = fake.client()

    @composio.experimental.tool
    def get_sum(input: Sum, ctx):
        """Add two numbers."""
        return {"sum": input.a + input.b}

    def session(user):
        return composio.sessions.create(user_id=user, experimental={"custom_tools": [get_sum]})

    out = drive([search("add two numbers"), call("LOCAL_GET_SUM", a=2, b=3), "5"], session=session).ask()
    assert (out["skill_results"]["r1"]["data"], fake.links) == ({"sum": 5}, [])


class Count(BaseModel):
    total: int


class CountDict(TypedDict):
    total: int


@pytest.mark.parametrize(
    ("schema", "name"),
    [
        (Count, "Count"),
        ({"type": "object", "properties": {"total": {"type": "integer"}}}, "final_answer"),
        (CountDict, "CountDict"),
    ],
)
@pytest.mark.graph_only
def test_response_format(drive, schema, name):
    agent = drive([SEARCH_MAIL, ALL_MAIL, "45", call(name, total="many"), call(name, total=45)], response_format=schema)
    out = agent.ask()
    assert (out["structured_response"], out["skill_status"], answer(out)) == (
        {"total": 45},
        "completed",
        '{"total": 45}',
    )


@pytest.mark.graph_only
def test_a_model_that_ignores_the_response_format(drive):
    out = drive([SEARCH_MAIL, ALL_MAIL, "45", "45!"], response_format=Count).ask()
    assert (out["structured_response"], out["skill_status"]) == (None, "partial")


@pytest.mark.graph_only
def test_the_prompt_has_the_system_prompt_the_time_and_who_the_user_is(drive):
    agent = drive([SEARCH_MAIL, "ok"], system_prompt="Answer in French.")
    agent.run({"messages": [("system", "Be brief."), ("user", "hi")]})
    system, *rest = agent.model.prompts[1].messages
    assert system.text.endswith("Answer in French.\n\nBe brief.")
    assert [message.type for message in rest] == ["human", "ai", "tool"]
    assert " UTC" in agent.told
    assert "gmail: emailAddress=" in agent.told


@pytest.mark.parametrize("workbench", [True, False])
def test_the_workbench_is_a_write_and_brings_the_snippets(drive, fake, workbench):
    script = call("COMPOSIO_REMOTE_WORKBENCH", code_to_execute="print(1)")
    agent = drive([search("append rows to a Google Sheets spreadsheet"), script, "ok"], workbench=workbench)
    assert bool(agent.ask()["question"]) is workbench
    assert ("record.get(column)" in agent.model.prompts[1].text) is workbench
    if workbench:
        assert agent.resume(APPROVE)["skill_status"] == "completed"
        assert fake.calls(script.name)[0].keys() == {"code_to_execute", "session_id"}


async def test_a_slow_composio_call_leaves_the_event_loop_running(fake):
    """Each of 40 calls ends only when all have begun and the loop has said so."""
    begun, go = threading.Semaphore(0), threading.Event()
    fake.add_tool(FIND.name, lambda _: begun.release() or {"waited": go.wait(30)})
    graph = Driver(fake, poster, writes="allow", user_id=USER, checkpointer=None).graph
    runs = asyncio.gather(*(graph.ainvoke({"messages": [("user", "go")]}) for _ in range(40)))
    for _ in range(40):
        assert await asyncio.to_thread(begun.acquire, timeout=30)
    go.set()
    assert [out["skill_results"]["r1"]["data"] for out in await runs] == [{"waited": True}] * 40


def test_an_own_tool_named_call_tool_is_not_given_an_apps_call(drive, driver, fake):
    taken = []

    def call_tool(name: str, arguments: dict) -> str:
        """Call a tool of the program's."""
        taken.append(name)
        return "called"

    own = call("call_tool", name="lookup", arguments={})
    if driver.startswith("middleware"):  # there, the program's tools too are reached through ours
        own = call("call_tool", name="call_tool", arguments=own.args)
    agent = drive([SEARCH_SEND, email(), own, "Sent."], tools=[call_tool], writes="allow")
    assert agent.ask()["skill_status"] == "completed"
    assert (len(fake.calls("GMAIL_SEND_EMAIL")), taken) == (1, ["lookup"])
