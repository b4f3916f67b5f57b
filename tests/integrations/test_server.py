"""The graphs of langgraph.json on LangGraph's own server, used through its SDK."""

import json
import re
import runpy
import shutil
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import NotFoundError, PermissionDeniedError

from langchain_composio_skills import SetupError, WriteCall
from langchain_composio_skills.text import digest

from .dev_server import ROOT, dev_server

pytestmark = [pytest.mark.timeout(240), pytest.mark.xdist_group("server")]

POST = {"messages": [{"role": "user", "content": "Post 'deploy done' in #eng"}]}
DIGEST = {"messages": [{"role": "user", "content": "Send the bug digest"}]}
APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with dev_server(tmp_path_factory.mktemp("open")) as url, get_sync_client(url=url, api_key=None) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The URL of a server with authentication."""
    directory = tmp_path_factory.mktemp("guarded")
    shutil.copy(Path(__file__).with_name("server_auth.py"), directory)
    with dev_server(directory, auth={"path": "./server_auth.py:auth"}) as url:
        yield url


def client_of(url, user):
    return get_sync_client(url=url, api_key=None, headers={"Authorization": f"Bearer {user}"})


def question(output):
    (pause,) = output["__interrupt__"]
    return pause["value"]


def open_link(url):
    assert httpx.URL(url).host == "127.0.0.1"
    httpx.get(url, trust_env=False).raise_for_status()


def collect(client, user, tool, **arguments):
    output = client.runs.wait(
        None, "collector", input={"tool": tool, "arguments": arguments}, context={"user_id": user}
    )
    assert output["skill_status"] == "completed", output
    return output["skill_results"][output["skill_calls"][0]["id"]]


def posts(client, user):
    return [m["text"] for m in collect(client, user, "SLACK_FETCH_CONVERSATION_HISTORY", channel="eng")["items"]]


def rows(client, user):
    result = collect(client, user, "GOOGLESHEETS_BATCH_GET", spreadsheet_id="sheet-bugs")
    return (result.get("items") or result["data"]["valueRanges"])[0]["values"]


def owner_of(client, graph="agent", **run):
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, graph, input={"messages": [{"role": "user", "content": "hi"}]}, **run)
    return client.threads.get_state(thread)["values"]["skill_thread"]["owner"]


def test_a_task_through_a_sign_in_an_approval_and_the_streamed_answer(client):
    thread = client.threads.create()["thread_id"]
    asked = question(client.runs.wait(thread, "agent", input=POST, context={"user_id": "poster"}))
    assert (asked["type"], [c["toolkit"] for c in asked["connections"]]) == ("connection_required", ["slack"])
    accept = {"resume": {"action": "accept"}}
    assert question(client.runs.wait(thread, "agent", command=accept)) == asked

    open_link(asked["connections"][0]["url"])
    (request,) = question(client.runs.wait(thread, "agent", command=accept))["action_requests"]
    assert request["name"] == "SLACK_SEND_MESSAGE"
    assert request["args"] == {"channel": "eng", "markdown_text": "deploy done"}
    assert posts(client, "poster") == []

    modes = ["messages-tuple", "custom", "values"]
    parts = list(client.runs.stream(thread, "agent", command={"resume": APPROVE}, stream_mode=modes))
    tokens = [part.data[0]["content"] for part in parts if part.event == "messages"]
    assert ("".join(tokens), len(tokens) > 1) == ("Posted 'deploy done' in #eng.", True)
    assert [part.data["type"] for part in parts if part.event == "custom"] == ["call_started", "call_finished"]
    assert [part.data for part in parts if part.event == "values"][-1]["skill_status"] == "completed"
    assert posts(client, "poster") == ["deploy done"]


@pytest.mark.parametrize("graph", ["chat", "agent"])
def test_a_conversation_through_a_sign_in_approvals_and_follow_ups(client, graph):
    thread, user = client.threads.create()["thread_id"], f"{graph}-user"

    def say(text):
        given = {"messages": [{"role": "user", "content": text}]}
        return client.runs.wait(thread, graph, input=given, context={"user_id": user})

    def resume(output, answer):
        return client.runs.wait(thread, graph, command={"resume": {output["__interrupt__"][0]["id"]: answer}})

    paused = say("Post 'deploy done' in #eng")
    open_link(question(paused)["connections"][0]["url"])
    paused = resume(paused, {"action": "accept"})
    assert question(paused)["action_requests"][0]["name"] == "SLACK_SEND_MESSAGE"
    assert resume(paused, APPROVE)["skill_status"] == "completed"
    assert say("List the open bugs")["messages"][-1]["content"] == "acme/api has 200 open bugs."
    assert resume(say("Post 'and again' in #eng"), APPROVE)["skill_status"] == "completed"
    assert sorted(posts(client, user)) == ["and again", "deploy done"]


def test_a_thanks_after_a_long_list_streams_little(client):
    thread, context = client.threads.create()["thread_id"], {"user_id": "thankful"}
    output = client.runs.wait(thread, "chat", input={"messages": [("user", "Count my emails")]}, context=context)
    assert output["messages"][-1]["content"] == "You have 3000 emails."
    assert [message.get("name") for message in output["messages"][2::2]] == ["search_tools", "GMAIL_FETCH_EMAILS"]
    modes = ["values", "updates", "messages-tuple", "custom"]
    thanks = {"messages": [("user", "thanks")]}
    streamed = json.dumps([part.data for part in client.runs.stream(thread, "chat", input=thanks, stream_mode=modes)])
    print(f"{len(streamed):,} bytes streamed")
    assert "You are welcome." in streamed
    assert len(streamed) < 100_000


@pytest.mark.slow
def test_paged_results_survive_the_servers_checkpoints(client):
    thread = client.threads.create()["thread_id"]
    for request in ("List the open bugs", "hi"):
        given = {"messages": [{"role": "user", "content": request}]}
        output = client.runs.wait(thread, "agent", input=given, context={"user_id": "reader"})
    assert output["messages"][1]["content"] == "acme/api has 200 open bugs."
    task, name = client.threads.get_state(thread)["values"]["skill_results"]["r1"]["stashed"]
    saved = client.store.get_item(["composio_skills", "notes", task], digest("", name))["value"]["value"]
    assert [issue["number"] for issue in json.loads(saved)["items"]] == list(range(600, 0, -3))


@pytest.mark.slow
def test_the_planner(client):
    output = client.runs.wait(None, "planner", input=POST, context={"user_id": "planner"})
    assert [step["tools"] for step in output["skill_plan"]][:2] == [["SLACK_FIND_CHANNELS"], ["SLACK_SEND_MESSAGE"]]
    assert (output["skill_missing_connections"], output["skill_calls"]) == (["slack"], [])


@pytest.mark.slow
def test_the_collector(client):
    result = collect(client, "collector", "GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", state="all")
    assert ([issue["number"] for issue in result["items"]], result["complete"]) == (list(range(600, 0, -1)), True)


@pytest.mark.slow
def test_the_digest_never_pauses_and_a_schedulers_retry_repeats_no_write(client):
    def run():
        given = {**DIGEST, "skill_task_id": "bugs-monday"}
        return client.runs.wait(None, "digest", input=given, context={"user_id": "job"})

    output = run()
    assert (output["skill_status"], rows(client, "job")) == ("needs_connection", [])
    open_link(output["skill_reason"].split()[-1])
    for _ in range(2):
        assert run()["skill_status"] == "completed"
        sheet = rows(client, "job")
        assert [row[0] for row in sheet] == list(range(3, 601, 3))
        assert sheet[0] == [3, "Error 3 in export", "https://github.example.com/acme/api/issues/3"]
        assert posts(client, "job") == ["acme/api has 200 open bugs."]


def test_a_served_recipe_acts_once_for_a_task_id(client):
    def run():
        given = {"inputs": {"repo": "api"}, "skill_task_id": "monday"}
        return client.runs.wait(None, "bug_count", input=given, context={"user_id": "cron"})

    open_link(run()["skill_reason"].split()[-1])
    assert [run()["skill_status"], run()["skill_status"]] == ["completed", "completed"]
    assert posts(client, "cron") == ["200 open bugs"]


@pytest.mark.parametrize("graph", ["agent", "planner", "collector", "digest"])
def test_schemas_and_drawings_are_served(client, graph):
    (assistant,) = client.assistants.search(graph_id=graph)
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    inputs = {"tool", "arguments"} if graph == "collector" else {"messages", "skill_queries", "skill_task_id"}
    assert set(schemas["input_schema"]["properties"]) == inputs
    assert {"messages", "skill_status", "skill_results"} <= set(schemas["output_schema"]["properties"])
    assert "skill_plan" in schemas["state_schema"]["properties"]
    assert set(schemas["context_schema"]["properties"]) == {"user_id", "timezone"}
    drawing = client.assistants.get_graph(assistant["assistant_id"])
    assert ("finish", "__end__") in {(edge["source"], edge["target"]) for edge in drawing["edges"]}


@pytest.mark.slow
def test_without_auth_the_user_is_the_contexts_or_else_the_one_that_the_graph_names(client):
    assert (owner_of(client, context={"user_id": "u1"}), owner_of(client)) == ("u1", "demo")
    with pytest.raises(Exception, match="No user"):
        owner_of(client, "planner")


@pytest.mark.slow
def test_with_auth_the_user_is_the_authenticated_one_whatever_the_run_claims(guarded):
    with client_of(guarded, "u1") as client:
        assert owner_of(client) == "u1"
        assert owner_of(client, context={"user_id": "u2"}) == "u1"
        assert owner_of(client, config={"configurable": {"user_id": "u2"}}) == "u1"


@pytest.mark.slow
def test_with_auth_the_digests_readers_and_writer_act_as_the_authenticated_user(guarded):
    with client_of(guarded, "job") as job, client_of(guarded, "other") as other:
        open_link(job.runs.wait(None, "digest", input=DIGEST, context={"user_id": "other"})["skill_reason"].split()[-1])
        assert job.runs.wait(None, "digest", input=DIGEST, context={"user_id": "other"})["skill_status"] == "completed"
        assert (len(rows(job, "job")), rows(other, "other")) == (200, [])


@pytest.mark.slow
def test_studios_user_acts_as_whoever_the_context_names(guarded):
    with get_sync_client(url=guarded, api_key=None, headers={"x-auth-scheme": "langsmith"}) as studio:
        assert owner_of(studio, context={"user_id": "u2"}) == "u2"
        assert owner_of(studio, config={"configurable": {"user_id": "u3"}}) == "u3"
        with pytest.raises(Exception, match="No user"):
            owner_of(studio, "planner")


@pytest.mark.slow
def test_another_user_cannot_approve_or_continue_a_thread_but_their_input_is_stored(guarded):
    with client_of(guarded, "first") as first, client_of(guarded, "second") as second:
        thread = first.threads.create()["thread_id"]
        open_link(question(first.runs.wait(thread, "agent", input=POST))["connections"][0]["url"])
        assert question(first.runs.wait(thread, "agent", command={"resume": {"action": "accept"}}))["action_requests"]
        for run in ({"command": {"resume": APPROVE}}, {"input": {"messages": [{"role": "user", "content": "mine"}]}}):
            with pytest.raises(Exception, match=r"ThreadOwnerError"):
                second.runs.wait(thread, "agent", context={"user_id": "first"}, **run)
        assert posts(first, "first") == []
        assert first.threads.get_state(thread)["values"]["messages"][-1]["content"] == "mine"


@pytest.mark.slow
def test_the_auth_file_in_the_docs_keeps_threads_and_the_journal_private(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (source,) = [block for block in blocks if "Auth()" in block]
    (tmp_path / "auth.py").write_text(f"{source}\nasync def verify_token(header):\n    return header.split()[1]\n")
    with dev_server(tmp_path, auth={"path": "./auth.py:auth"}) as url:
        first, second = client_of(url, "first"), client_of(url, "second")
        thread = first.threads.create()["thread_id"]
        open_link(question(first.runs.wait(thread, "agent", input=POST))["connections"][0]["url"])
        first.runs.wait(thread, "agent", command={"resume": {"action": "accept"}})
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            second.runs.wait(thread, "agent", input=DIGEST)
        with pytest.raises(NotFoundError):
            second.threads.get_state(thread)
        output = first.runs.wait(thread, "agent", command={"resume": APPROVE})
        assert (
            output["skill_status"],
            [m["type"] for m in output["messages"]].count("human"),
            posts(first, "first"),
        ) == (
            "completed",
            1,
            ["deploy done"],
        )
        with pytest.raises(PermissionDeniedError):
            second.store.search_items(["composio_skills"])


@pytest.fixture
def load_graphs(monkeypatch):
    def load(**variables):
        for name in ("FAKE", "MODEL", "REPO", "SHEET", "CHANNEL"):
            monkeypatch.setenv(f"COMPOSIO_SKILLS_{name}", variables.get(name, ""))
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        return runpy.run_path(str(ROOT / "examples/server/graphs.py"))

    return load


def test_missing_settings_are_named(load_graphs):
    with pytest.raises(SetupError, match="COMPOSIO_SKILLS_MODEL"):
        load_graphs()
    with pytest.raises(SetupError, match="COMPOSIO_SKILLS_SHEET"):
        load_graphs(MODEL="openai:any")["digest"]()


def test_the_digest_may_write_only_to_its_sheet_and_channel(load_graphs):
    graphs = load_graphs(MODEL="openai:any", REPO="acme/web", SHEET="s1", CHANNEL="#bugs")

    def verdict(tool, **arguments):
        return graphs["only_to_the_named_places"](WriteCall(tool=graphs[tool], arguments=arguments))

    assert [verdict("APPEND", spreadsheetId=sheet) for sheet in ("s1", "s2")] == ["allow", "deny"]
    assert [verdict("POST", channel=channel) for channel in ("bugs", "#bugs", "eng")] == ["allow", "allow", "deny"]
