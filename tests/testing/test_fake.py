import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import composio_client
import httpx
import pytest
from composio_client.types import ToolListResponse
from composio_client.types.tool_router import (
    session_attach_response,
    session_create_response,
    session_delete_response,
    session_execute_meta_response,
    session_execute_response,
    session_retrieve_response,
    session_toolkits_response,
    session_tools_response,
)
from composio_langgraph import LanggraphProvider

from langchain_composio_skills.testing import AppError, FakeComposio

HELLO = {"channel": "eng", "text": "hello"}


def test_every_route_fits_its_published_type(fake):
    custom = {"custom_tools": [{"slug": "PING", "name": "Ping", "description": "Ping.", "input_schema": {}}]}
    post = {"tool_slug": "SLACK_SEND_MESSAGE", "arguments": HELLO}
    fake.fail("SLACK_SEND_MESSAGE", "input_required", after=1)
    with fake.serve() as url, httpx.Client(base_url=f"{url}/api/v3.1", headers={"x-api-key": "fake-key"}) as http:

        def ask(model, method, path, body=None):
            return model.model_validate_json(http.request(method, path, json=body).content, strict=True)

        settings = {"user_id": "u1", "toolkits": {"disable": ["github"]}, "experimental": custom}
        created = ask(session_create_response.SessionCreateResponse, "POST", "/tool_router/session", settings)
        at = f"/tool_router/session/{created.session_id}"
        assert ask(session_retrieve_response.SessionRetrieveResponse, "GET", at).config.toolkits.disabled == ["github"]
        attached = ask(session_attach_response.SessionAttachResponse, "POST", f"{at}/attach", {"experimental": custom})
        assert attached.experimental.custom_tools[0].slug == "LOCAL_PING"
        assert ask(session_toolkits_response.SessionToolkitsResponse, "GET", f"{at}/toolkits").total_items == 3
        assert ask(session_tools_response.SessionToolsResponse, "GET", f"{at}/tools").total_items == 5
        assert ask(ToolListResponse, "GET", "/tools").total_items == 21
        assert ask(session_execute_response.SessionExecuteResponse, "POST", f"{at}/execute", post).data["ok"]
        asked = ask(session_execute_response.SessionExecuteInputRequiredResponse, "POST", f"{at}/execute", post)
        assert list(asked.input_requests) == ["confirm"]
        meta = {"slug": "COMPOSIO_MANAGE_CONNECTIONS", "arguments": {"toolkits": ["slack"]}}
        reply = ask(session_execute_meta_response.SessionExecuteMetaResponse, "POST", f"{at}/execute_meta", meta)
        assert reply.data["results"]["slack"]["status"] == "active"
        assert http.post(f"{at}/execute", content=b"[").status_code == 400
        assert ask(session_delete_response.SessionDeleteResponse, "DELETE", at).deleted
        assert http.get(at).status_code == 404


def test_a_wrong_key_is_refused(fake):
    with pytest.raises(composio_client.AuthenticationError) as caught:
        fake.client(api_key="other").sessions.create(user_id="u1")
    assert caught.value.details["message"] == "Invalid API key"
    assert fake.sessions == []


def test_deleted_sessions_are_gone(fake, run):
    fake.delete_sessions()
    with pytest.raises(composio_client.NotFoundError, match=r"session trs_.* not found"):
        run("SLACK_SEND_MESSAGE", **HELLO)


def test_session_settings_restrict_tools(fake):
    composio = fake.client()
    session = composio.sessions.create(user_id="u1", toolkits=["gmail"], tools={"gmail": ["GMAIL_FETCH_EMAILS"]})
    for slug in ("SLACK_SEND_MESSAGE", "GMAIL_SEND_EMAIL"):
        with pytest.raises(composio_client.BadRequestError, match=r"\[Session Restriction\]"):
            session.execute(slug, arguments=HELLO)
    query = {"queries": [{"use_case": "post a message to a Slack channel"}]}
    assert session.execute("COMPOSIO_SEARCH_TOOLS", arguments=query).data["tool_schemas"] == {}

    direct = composio.sessions.create(user_id="u1", toolkits=["github"], session_preset="direct_tools")
    assert {tool["function"]["name"].split("_")[0] for tool in direct.tools()} == {"GITHUB"}
    with pytest.raises(composio_client.BadRequestError, match="COMPOSIO_SEARCH_TOOLS not found"):
        direct.execute("COMPOSIO_SEARCH_TOOLS", arguments=query)


def test_the_stock_langgraph_tools_work(fake):
    tools = {t.name: t for t in fake.client(provider=LanggraphProvider()).sessions.create(user_id="u1").tools()}
    batch = [{"tool_slug": "SLACK_SEND_MESSAGE", "arguments": HELLO}]
    assert tools["COMPOSIO_SEARCH_TOOLS"].invoke({"queries": [{"use_case": "send email"}]})["successful"]
    assert tools["COMPOSIO_MULTI_EXECUTE_TOOL"].invoke({"tools": batch})["successful"]
    assert fake.apps("u1").slack.posted[0]["text"] == "hello"


def test_tags(fake):
    tools = fake.client().tools.get_raw_composio_tools(tools=["GITHUB_GET_AN_ISSUE", "GMAIL_GET_DRAFT", "NO_SUCH"])
    assert [(tool.slug, tool.tags[:1]) for tool in tools] == [
        ("GITHUB_GET_AN_ISSUE", ["readOnlyHint"]),
        ("GMAIL_GET_DRAFT", []),
    ]


def test_sign_in(fake, session, run):
    def status():
        return session.toolkits(toolkits=["slack", "gmail"]).items[0].connection.connected_account.status

    def manage(**more):
        return run("COMPOSIO_MANAGE_CONNECTIONS", toolkits=["slack"], **more).data["results"]["slack"]

    fake.disconnect("u1", "slack")
    with pytest.raises(composio_client.BadRequestError) as caught:
        run("SLACK_SEND_MESSAGE", **HELLO)
    assert caught.value.details["slug"] == "ToolRouterV2_NoActiveConnection"
    first = manage()["redirect_url"]
    assert status() == "INITIATED"
    fake.expire_links()
    assert status() == "EXPIRED"
    with pytest.raises(ValueError, match="expired"):
        fake.sign_in(first)
    later = [manage()["redirect_url"], manage()["redirect_url"]]
    assert fake.links == [first, *later]
    fake.sign_in()
    assert (status(), manage()["status"], run("SLACK_SEND_MESSAGE", **HELLO).error) == ("ACTIVE", "active", None)
    assert manage(reinitiate_all=True)["redirect_url"] == fake.links[3]
    fake.refuse_connection("slack", "Ask an admin")
    assert manage(reinitiate_all=True)["error_message"] == "Ask an admin"


def test_opening_a_served_link_signs_in():
    fake = FakeComposio(connected=())
    with fake.serve() as url:
        session = fake.client(base_url=url).sessions.create(user_id="u1")
        session.execute("COMPOSIO_MANAGE_CONNECTIONS", arguments={"toolkits": ["slack"]})
        assert [httpx.get(fake.links[0], trust_env=False).status_code for _ in range(2)] == [200, 410]
        assert [toolkit.slug for toolkit in session.toolkits(is_connected=True).items] == ["slack"]
    with pytest.raises(composio_client.APIConnectionError):
        session.execute("SLACK_SEND_MESSAGE", arguments=HELLO)


def test_several_accounts_need_a_choice(fake, session):
    fake.connect("u1", "slack", "work")
    for account in (None, "home"):
        with pytest.raises(composio_client.BadRequestError, match="Set account"):
            session.execute("SLACK_SEND_MESSAGE", arguments=HELLO, account=account)
    session.execute("SLACK_SEND_MESSAGE", arguments=HELLO, account="work")
    assert [(r.account, r.ran) for r in fake.requests[1:]] == [(None, False), ("home", False), ("work", True)]


def test_added_tools(fake, session, run):
    def divide(arguments):
        if arguments["by"] < 0:
            raise AppError("Too low", 422)
        return {"result": 6 // arguments["by"]}

    fake.add_tool("MATH_DIVIDE", divide, input_schema={"type": "object", "required": ["by"]}, no_auth=True)
    assert session.toolkits(toolkits=["math"]).items[0].connection is None
    assert run("MATH_DIVIDE", by=2).data == {"result": 3}
    assert run("MATH_DIVIDE", by=-1).data == {"message": "Too low", "status_code": 422}
    assert "'by' is a required property" in run("MATH_DIVIDE").error
    with pytest.raises(composio_client.InternalServerError, match="ZeroDivisionError"):
        run("MATH_DIVIDE", by=0)


@pytest.mark.parametrize("schema", [{"properties": 3}, {"$ref": "#/$defs/Gone"}, "broken"])
def test_a_malformed_schema_is_served_and_the_tool_still_works(fake, run, schema):
    fake.add_tool("SLACK_SEND_MESSAGE", None, input_schema=schema)
    data = run("COMPOSIO_GET_TOOL_SCHEMAS", tool_slugs=["SLACK_SEND_MESSAGE", "SLACK_SEND_MESSAGES"]).data
    assert data["tool_schemas"]["SLACK_SEND_MESSAGE"]["input_schema"] == schema
    assert data["suggestions"][data["not_found"][0]][0] == "SLACK_SEND_MESSAGE"
    assert run("SLACK_SEND_MESSAGE", **HELLO).data["ok"]


def test_a_large_batch_becomes_a_preview_and_a_file(fake, run):
    batch = [{"tool_slug": "GMAIL_FETCH_EMAILS", "arguments": {"max_results": 8}}, {"tool_slug": "NO", "arguments": {}}]
    reply = run("COMPOSIO_MULTI_EXECUTE_TOOL", tools=batch)
    assert (reply.error, reply.data["results"][1]["error"]) == ("1 out of 2 tools failed", "Tool NO not found")
    fake.offload_threshold = 100
    data = run("COMPOSIO_MULTI_EXECUTE_TOOL", tools=batch).data
    assert data["results"][0]["response"]["data_preview"]["messages"][-1] == "...6 more items"
    fake.workbench = lambda user_id, code: json.dumps(fake.files[code])
    stdout = run("COMPOSIO_REMOTE_WORKBENCH", code_to_execute=data["remote_file_info"]["file_path"]).data["stdout"]
    assert json.loads(stdout) == reply.data


def test_concurrent_users_overlap_and_stay_apart(fake):
    barrier = Barrier(20, timeout=30)
    fake.add_tool("SLACK_WAIT", lambda arguments: {"place": barrier.wait()})

    def work(user_id):
        session = fake.client(base_url=url).sessions.create(user_id=user_id)
        session.execute("SLACK_SEND_MESSAGE", arguments={"channel": "eng", "text": user_id})
        return session.execute("SLACK_WAIT").data["place"]

    users = [f"u{number}" for number in range(20)]
    with fake.serve() as url, ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(work, users)) == list(range(20))
    assert [post["text"] for user in users for post in fake.apps(user).slack.posted] == users
