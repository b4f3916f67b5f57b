"""What the gateway takes for granted. A failure names the assumption to revisit."""

import os
import time

import pytest
from composio import Composio
from composio_client import APIStatusError

from langchain_composio_skills import SetupError, read_search_reply
from langchain_composio_skills.gateway import Gateway, MetaTools, UserClient
from langchain_composio_skills.gateway.meta import MAX_QUERIES, SEARCH
from langchain_composio_skills.gateway.replies import read_exception
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.templates import create_collector, create_planner

FETCH, SEND = "GMAIL_FETCH_EMAILS", "GMAIL_SEND_EMAIL"
OPEN_READ, OPEN_TOOLKIT = "COMPOSIO_SEARCH_NEWS", "composio_search"
QUERIES = [
    {"use_case": "fetch emails in Gmail", "known_fields": "label:INBOX"},
    {"use_case": "send an email with Gmail"},
    {"use_case": "archive emails in Gmail"},
    {"use_case": "post a message to a Slack channel"},
    {"use_case": "list all channels in Slack"},
    {"use_case": "list open issues in a GitHub repository"},
    {"use_case": "append rows to a Google Sheets spreadsheet"},
    {"use_case": "create an issue in GitHub"},
]


@pytest.fixture
def line(composio, new_session, user):
    return UserClient(Gateway(composio, new_session), user, 4, lambda: 60, time.sleep)


@pytest.fixture
def meta(line):
    return MetaTools(line, None, lambda name, arguments, send: send())


def search(line, queries):
    return line.execute(SEARCH, {"queries": queries, "session": {"generate_id": True}})


def test_a_full_batch_is_answered_in_order_and_some_plan_can_be_read(line):
    reply = search(line, QUERIES[:MAX_QUERIES])
    assert (reply.kind, bool(reply.log_id)) == ("ok", True)
    found = read_search_reply(reply.data)
    assert [result.index for result in found.results] == list(range(1, MAX_QUERIES + 1))
    assert all(result.primary_tools and result.toolkits for result in found.results)
    assert found.tools[FETCH].toolkit == "gmail"
    assert found.connections["gmail"].active is False
    steps = [step for result in found.results if result.skill for step in result.skill.steps]
    assert any(step.required and step.tools for step in steps)


def test_one_more_query_is_refused(line):
    reply = search(line, QUERIES[: MAX_QUERIES + 1])
    assert reply.kind == "failed", "Harmless: MAX_QUERIES could be raised."


def test_tool_search_gives_tools_and_no_plan_within_the_same_workflow(meta):
    workflow_id = meta.search(QUERIES[:1], "auto", "gpt-4.1").workflow_id or meta.workflow_id
    (result,) = meta.search(QUERIES[:1], "tool_search", None).results
    assert (result.error, result.skill, bool(workflow_id)) == (None, None, True)
    assert FETCH in result.primary_tools + result.related_tools


def test_schemas_come_in_one_batch_and_a_missing_tool_is_no_error(meta):
    meta.search(QUERIES[:1], "auto", None)
    tools, error = meta.schemas([FETCH, SEND, "GMAIL_NO_SUCH_TOOL"])
    assert (tools.keys(), error) == ({FETCH, SEND}, None)
    assert "max_results" in compile_schema(tools[FETCH].input_schema).parameters["properties"]


def test_tags_tell_a_read_from_a_write(line):
    assert "readOnlyHint" in line.gateway.tags("GITHUB_LIST_REPOSITORY_ISSUES")
    tags = line.gateway.tags("GITHUB_CREATE_AN_ISSUE")
    assert (bool(tags), "readOnlyHint" in tags) == (True, False)


def test_a_link_is_made_and_can_be_polled(meta):
    assert meta.connections(["gmail"]) == {"gmail": False}
    assert meta.connect(["gmail"], afresh=False)["gmail"]["url"].startswith("http")
    assert meta.connections(["gmail"]) == {"gmail": False}


def test_each_request_to_connect_makes_a_new_link(line):
    replies = (line.execute("COMPOSIO_MANAGE_CONNECTIONS", {"toolkits": ["gmail"]}) for _ in range(2))
    first, second = (reply.data["results"]["gmail"]["redirect_url"] for reply in replies)
    assert first != second, "Harmless: the graph asks once either way."


def test_a_call_without_a_connection_is_recognised(line):
    assert line.execute(FETCH, {"max_results": 1}).kind == "no_connection"


def test_a_toolkit_without_sign_in_is_active_and_its_tool_gives_whole_data(line, meta):
    assert meta.connections([OPEN_TOOLKIT])[OPEN_TOOLKIT]
    reply = line.execute(OPEN_READ, {"query": "LangGraph"})
    assert (reply.kind, bool(reply.log_id), bool(reply.data)) == ("ok", True, True)
    assert "data_preview" not in reply.data


def test_a_deleted_session_is_recognised(composio, user):
    session = composio.sessions.create(user_id=user)
    session.delete()
    with pytest.raises(APIStatusError) as refused:
        session.execute(SEARCH, arguments={"queries": QUERIES[:1]})
    assert read_exception(refused.value).kind == "no_session"


def test_a_wrong_key_is_a_setup_error(user):
    planner = create_planner(composio=Composio(api_key="not-a-key", allow_tracking=False), user_id=user)
    with pytest.raises(SetupError, match="COMPOSIO_API_KEY"):
        planner.invoke({"skill_queries": QUERIES[:1]})


def test_the_planner_end_to_end(new_session, user):
    out = create_planner(session=new_session, user_id=user).invoke({"skill_queries": QUERIES[:1]})
    assert (out["skill_status"], out["skill_missing_connections"]) == ("completed", ["gmail"])
    assert FETCH in out["skill_searches"][-1]["tools"]


def test_a_connected_users_list_is_paged(new_session):
    if not (user_id := os.environ.get("COMPOSIO_SKILLS_LIVE_USER")):
        pytest.skip("set COMPOSIO_SKILLS_LIVE_USER to a user whose Gmail is connected and holds three emails")
    collector = create_collector(session=new_session, user_id=user_id)
    out = collector.invoke({"tool": FETCH, "arguments": {"fetch": 3}})
    assert out["skill_status"] == "completed", out["skill_reason"]
    assert len({item["messageId"] for item in out["skill_results"]["r1"]["items"]}) == 3
