"""The providers' real clients, against servers that refuse what their APIs refuse."""

import asyncio
import json
import re
from contextlib import ExitStack

import pytest
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command
from pydantic import BaseModel

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.templates import create_digest
from langchain_composio_skills.testing import call
from tests.graph.harness import (
    ACCEPT,
    ALL_MAIL,
    APPROVE,
    FIND,
    MISMATCH,
    REJECT,
    SEARCH_ISSUES,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    answer,
    email,
    outcomes,
    post,
    search,
)

from . import request_rules as rules
from .clients import PROVIDERS, serve
from .providers import RawCall

BUGS = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all")

every_provider = pytest.mark.parametrize("provider", PROVIDERS)
whole_and_streamed = pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def connect(drive):
    """`connect(provider, turns)` gives a driver whose model is the real client, with its `.server`."""
    with ExitStack() as stack:

        def connect(provider, turns, *, streaming=False, client=None, factory=create_skill_agent, **options):
            model, server = stack.enter_context(serve(provider, turns, streaming=streaming, **(client or {})))
            agent = drive([], factory=lambda _, **given: factory(model, **given), **options)
            agent.server = server
            return agent

        yield connect


def long_task(signed_in):
    """A model that knows the tools' names and nothing of the prompts. Asked before a sign-in, it accepts the plan."""
    yield SEARCH_ISSUES
    yield MISMATCH
    while "github" not in signed_in:
        yield "OK"
    yield ["Looking them up.", BUGS]
    yield search("fetch emails in Gmail", "post a message to a Slack channel")
    while "slack" not in signed_in:
        yield "OK"
    yield [ALL_MAIL, FIND]
    sql = "SELECT (SELECT count(*) FROM r1) || ' bugs, ' || count(*) || ' emails' AS markdown_text FROM r2"
    yield call("for_each", sql=sql, tool="SLACK_SEND_MESSAGE", arguments={"channel": "eng"})
    yield "Posted."
    yield post("See #eng", "general")
    yield "Posted in #general."


def finish_long_task(connect, fake, apps, provider, **options):
    signed_in = set()
    agent = connect(provider, long_task(signed_in), **options)
    for toolkit in ("github", "slack"):
        fake.disconnect("u1", toolkit)
    config = {"configurable": {"thread_id": "t1"}}

    def run(given):
        arguments = {"input": given, "config": config, "context": {"user_id": "u1"}}
        return asyncio.run(agent.graph.ainvoke(**arguments)) if agent.asynchronous else agent.graph.invoke(**arguments)

    out = run({"messages": [("user", "Tell #eng how many bugs and emails there are")]})
    for toolkit in ("github", "slack"):
        assert [link["toolkit"] for link in out["__interrupt__"][0].value["connections"]] == [toolkit]
        fake.sign_in()
        signed_in.add(toolkit)
        out = run(Command(resume=ACCEPT))
    assert (len(out["__interrupt__"][0].value["action_requests"]), apps.slack.posted) == (1, [])
    out = run(Command(resume=APPROVE))
    assert (out["skill_status"], answer(out).startswith("Posted.")) == ("completed", True)

    run({"messages": [("user", "Point #general to it")]})
    out = run(Command(resume=APPROVE))
    assert (out["skill_status"], answer(out)) == ("completed", "Posted in #general.")
    posted = [(message["channel"], message["text"]) for message in apps.slack.posted]
    assert posted == [("eng", "20 bugs, 300 emails"), ("general", "See #eng")]
    assert "tool_search" in [query["search_strategy"] for query in fake.calls("COMPOSIO_SEARCH_TOOLS")]
    assert agent.server.refusals == []
    assert_last_call_has_its_reasoning(provider, agent.server.requests[-1])
    return agent.server


def assert_last_call_has_its_reasoning(provider, request):
    if provider == "thinking":
        position, _ = rules.thinking_of(request)[-1]
        assert [block["type"] for block in request["messages"][position]["content"]][-1] == "tool_use"
    elif provider == "responses":
        kinds = [item["type"] for item in request["input"]]
        assert kinds[kinds.index("function_call") - 1] == "reasoning"
    elif provider == "gemini":
        (part,) = [part for content in request["contents"] for part in content["parts"] if "functionCall" in part]
        assert part["thoughtSignature"] == rules.thought_signature(part)


@pytest.mark.by_default("async")
@every_provider
@whole_and_streamed
@pytest.mark.parametrize("fake", [300], indirect=True)
def test_a_wrong_plan_a_sign_in_a_big_list_an_approval_and_a_follow_up(connect, fake, apps, provider, streaming):
    server = finish_long_task(connect, fake, apps, provider, streaming=streaming)
    assert set(server.streamed) == {streaming}


@pytest.mark.parametrize("provider", ["thinking", "responses", "gemini"])
@pytest.mark.parametrize("streaming", [pytest.param(False, marks=pytest.mark.slow), True], ids=["whole", "streamed"])
@pytest.mark.parametrize("fake", [300], indirect=True)
def test_the_same_with_langchains_standard_blocks(connect, fake, apps, provider, streaming):
    finish_long_task(connect, fake, apps, provider, streaming=streaming, client={"output_version": "v1"})


@pytest.mark.parametrize("fake", [300], indirect=True)
def test_the_same_with_cache_marks(connect, fake, apps):
    finish_long_task(connect, fake, apps, "thinking", middleware=[AnthropicPromptCachingMiddleware()])


@every_provider
def test_a_rejection(connect, apps, provider):
    agent = connect(provider, [SEARCH_SLACK, FIND, post(), "Not posted."])
    agent.ask()
    assert (outcomes(agent.resume(REJECT))[-1], apps.slack.posted) == (("SLACK_SEND_MESSAGE", "rejected"), [])


@every_provider
def test_a_trimmed_history_with_another_agents_reasoning(connect, provider):
    with serve(provider, [call("look", where="here"), ["Once more.", call("look", where="there")]]) as (model, _):
        bound = model.bind_tools([{"name": "look", "parameters": {"type": "object", "properties": {}}}])
        history = [HumanMessage("Look around")]
        history.append(bound.invoke(history))
        history.append(ToolMessage("Nothing here", tool_call_id=history[-1].tool_calls[0]["id"]))
        history.append(bound.invoke(history))
    for thread, given in (("whole", history), ("from a call", history[1:]), ("from a reply", history[2:])):
        agent = connect(provider, ["Hello."])
        assert answer(agent.run({"messages": [*given, HumanMessage("Say hello")]}, thread=thread)) == "Hello."
        assert "Nothing here" in json.dumps(agent.server.requests)


@pytest.mark.by_default("sync", "async")
@every_provider
def test_the_answer_streams_once(connect, provider):
    agent = connect(provider, [SEARCH_MAIL, ALL_MAIL, "You have 45 emails in the inbox."], checkpointer=None)
    run = {"input": {"messages": [("user", "Count")]}, "context": {"user_id": "u1"}, "stream_mode": "messages"}

    async def collect():
        return [chunk async for chunk in agent.graph.astream(**run)]

    chunks = asyncio.run(collect()) if agent.asynchronous else agent.graph.stream(**run)
    assert [message.text for message, _ in chunks if message.text] == ["You have", " 45 emai", "ls in th", "e inbox."]


@pytest.mark.parametrize(
    ("provider", "streaming"),
    [("openai", False), ("responses", False), *((name, True) for name in PROVIDERS if name != "gemini")],
    ids=str,
)
@pytest.mark.parametrize(
    "broken",
    [
        RawCall("GMAIL_SEND_EMAIL", "{recipient_email: billing@example.com}"),
        RawCall("GMAIL_SEND_EMAIL", '{"recipient_email": "billing@example.com", "body": "Paid in', cut_off=True),
        RawCall("GMAIL_SEND_EMAIL", '{"recipient_email": "billing@example.com", "body": "Paid in'),
    ],
    ids=["not json", "cut off", "cut off in silence"],
)
def test_broken_arguments_are_never_sent_and_are_repaired(connect, fake, provider, streaming, broken):
    agent = connect(provider, [SEARCH_SEND, broken, email(), "Sent."], streaming=streaming, writes="allow")
    assert agent.ask()["skill_status"] == "completed"
    assert fake.calls("GMAIL_SEND_EMAIL") == [email().args]


@every_provider
def test_a_call_written_as_text_is_made_again(connect, fake, provider):
    written = json.dumps({"name": email().name, "arguments": email().args})
    out = connect(provider, [SEARCH_SEND, f"```json\n{written}\n```", email(), "Sent."], writes="allow").ask()
    assert (answer(out), fake.calls("GMAIL_SEND_EMAIL")) == ("Sent.", [email().args])


@every_provider
def test_a_new_message_abandons_an_approval(connect, fake, provider):
    agent = connect(provider, [SEARCH_SEND, email(), "Dropped."])
    assert agent.ask()["question"]
    assert answer(agent.ask("Never mind")) == "Dropped."
    assert fake.calls("GMAIL_SEND_EMAIL") == []


@every_provider
@whole_and_streamed
def test_empty_replies_unknown_tools_and_calls_with_no_arguments(connect, provider, streaming):
    bare = RawCall("GMAIL_FETCH_EMAILS", "" if streaming else "{}")
    turns = ["", SEARCH_MAIL, call("GMAIL_READ_MIND"), ["\n\n", bare], "One."]
    out = connect(provider, turns, streaming=streaming).ask()
    assert (outcomes(out)[-1], answer(out).startswith("One.")) == (("GMAIL_FETCH_EMAILS", "ok"), True)


@every_provider
def test_names_that_providers_refuse_reach_composio_all_the_same(connect, fake, provider):
    slug = "OUTLOOK_LIST_" + "VERY_" * 12 + "OLD_NOTES"
    schema = {"properties": {"$top": {"type": "integer"}, "tags": {"type": "array"}}}
    fake.add_tool(slug, lambda arguments: {"note": "kept"}, input_schema=schema, no_auth=True)
    fake.add_skill("list old Outlook notes", tools=[slug])

    def turns():
        yield search("list old Outlook notes")
        (name,) = set(re.findall(r'"name": "(OUTLOOK\w+)"', json.dumps(agent.server.requests[-1]["tools"])))
        yield call(name, top=3)
        yield "Done."

    agent = connect(provider, turns())
    assert (agent.ask()["skill_status"], fake.calls(slug)) == ("completed", [{"$top": 3}])


@every_provider
def test_queries_with_no_message_then_a_structured_answer_and_a_follow_up(connect, provider):
    class Count(BaseModel):
        emails: int

    agent = connect(
        provider, [ALL_MAIL, "45.", call("Count", emails=45), call("Count", emails=1)], response_format=Count
    )
    assert agent.run({"skill_queries": ["fetch emails in Gmail"]})["skill_status"] == "completed"
    assert agent.ask("And how many are new?")["structured_response"] in ({"emails": 1}, Count(emails=1))


@every_provider
def test_a_digest(connect, apps, provider):
    turns = [SEARCH_MAIL, ALL_MAIL, "45 emails.", post("45 emails"), "Posted."]
    options = {"sources": ["My mail"], "deliver": ["SLACK_SEND_MESSAGE"], "writes": "allow"}
    assert connect(provider, turns, factory=create_digest, **options).ask()["skill_status"] == "completed"
    assert [message["text"] for message in apps.slack.posted] == ["45 emails"]


@whole_and_streamed
def test_thinking_is_passed_back_intact_across_a_pause(connect, streaming):
    agent = connect("thinking", [SEARCH_SEND, email(), "Sent."], streaming=streaming)
    agent.ask()
    agent.resume(APPROVE)
    said = [message["content"] for message in agent.server.requests[-1]["messages"] if message["role"] == "assistant"]
    # The search bound tools, which ended the first block's validity.
    whole = ["thinking", "redacted_thinking", "tool_use"]
    assert [[block["type"] for block in blocks] for blocks in said] == [["tool_use"], whole]
    assert said[1][0]["thinking"] == "Thought 3:\n  what next? "


@pytest.mark.parametrize("provider", ["anthropic", "thinking"])
def test_prompt_caching_marks_a_prefix_that_the_next_request_repeats(connect, provider):
    turns = [SEARCH_SLACK, FIND, post(), "Posted."]
    agent = connect(provider, turns, writes="allow", middleware=[AnthropicPromptCachingMiddleware()])
    assert agent.ask()["skill_status"] == "completed"
    assert all("cache_control" in json.dumps(request["system"]) for request in agent.server.requests)

    def unmarked(fields):
        return {key: value for key, value in fields.items() if key != "cache_control"}

    earlier, later = json.loads(json.dumps(agent.server.requests[-2:]), object_hook=unmarked)
    assert (later["system"], later["tools"]) == (earlier["system"], earlier["tools"])
    assert later["messages"][:-2] == earlier["messages"]
