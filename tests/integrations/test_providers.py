"""The real ChatOpenAI and ChatAnthropic, against servers that refuse what their APIs refuse."""

import asyncio
import json
from contextlib import ExitStack

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_openai import ChatOpenAI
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

from .loopback import listen
from .providers import Anthropic, OpenAI, RawCall

BUGS = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all")
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 2048}
PROVIDERS = ["openai", "anthropic", "thinking"]

every_provider = pytest.mark.parametrize("provider", PROVIDERS)
whole_and_streamed = pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def connect(drive):
    """`connect(provider, turns)` gives a driver whose model is the real client, with its `.server`."""
    with ExitStack() as stack:

        def connect(provider, turns, *, streaming=False, factory=create_skill_agent, **options):
            server = (OpenAI if provider == "openai" else Anthropic)(turns)
            common = {"base_url": stack.enter_context(listen(server.respond)), "api_key": "unused", "max_retries": 0}
            common |= {"streaming": True} if streaming else {}  # an explicit False would forbid it
            if provider == "openai":
                model = ChatOpenAI(model="gpt-4.1", **common)
            else:
                more = THINKING if provider == "thinking" else {}
                model = ChatAnthropic(model="claude-sonnet-4-5", **common, **more)
            agent = drive([], factory=lambda _, **given: factory(model, **given), **options)
            agent.server = server
            return agent

        yield connect


def last_message(agent):
    return json.dumps(agent.server.requests[-1]["messages"][-1])


@every_provider
@whole_and_streamed
def test_a_retry_a_rejection_and_a_follow_up(connect, fake, apps, provider, streaming):
    both = search("list open issues in a GitHub repository", "post a message to a Slack channel")
    mismatch = call("report_mismatch", reason="it creates an issue", query=1)
    count = call("query_results", sql="SELECT count(*) AS bugs FROM r1")
    turns = [both, mismatch, ["Looking both up.", BUGS, FIND], count, post("20 bugs"), "Not posted."]
    agent = connect(provider, [*turns, post("20 bugs", "general"), "Posted in #general."], streaming=streaming)

    assert agent.ask("Tell #eng how many bugs are open")["question"]["action_requests"]
    out = agent.resume(REJECT)
    assert [query["search_strategy"] for query in fake.calls("COMPOSIO_SEARCH_TOOLS")] == ["auto", "tool_search"]
    assert outcomes(out) == [(BUGS.name, "ok"), (FIND.name, "ok"), ("SLACK_SEND_MESSAGE", "rejected")]
    assert ("The user rejected" in last_message(agent), apps.slack.posted) == (True, [])

    agent.ask("Post it in #general instead")
    out = agent.resume(APPROVE)
    assert (out["skill_status"], answer(out)) == ("completed", "Posted in #general.")
    assert [(message["channel"], message["text"]) for message in apps.slack.posted] == [("general", "20 bugs")]
    assert [bool(request.get("stream")) for request in agent.server.requests] == [streaming] * 8


@every_provider
def test_the_answer_streams_once(connect, provider):
    agent = connect(provider, [SEARCH_MAIL, ALL_MAIL, "You have 45 emails in the inbox."], checkpointer=None)
    run = {"input": {"messages": [("user", "Count")]}, "context": {"user_id": "u1"}, "stream_mode": "messages"}

    async def collect():
        return [chunk async for chunk in agent.graph.astream(**run)]

    chunks = asyncio.run(collect()) if agent.asynchronous else agent.graph.stream(**run)
    assert [message.text for message, _ in chunks if message.text] == ["You have", " 45 emai", "ls in th", "e inbox."]


@every_provider
def test_the_review_before_a_sign_in(connect, fake, apps, provider):
    for toolkit in ("github", "slack"):
        fake.disconnect("u1", toolkit)
    agent = connect(
        provider, [SEARCH_ISSUES, MISMATCH, BUGS, SEARCH_SLACK, "OK", FIND, post(), "Done."], writes="allow"
    )
    out = agent.ask()
    for toolkit in ("github", "slack"):
        assert [link["toolkit"] for link in out["question"]["connections"]] == [toolkit]
        assert f"sign in to {toolkit}" in last_message(agent)
        assert len(agent.server.requests[-1]["tools"]) == 1
        fake.sign_in()
        out = agent.resume(ACCEPT)
    assert (out["skill_status"], len(apps.slack.posted)) == ("completed", 1)


@pytest.mark.parametrize(
    ("provider", "streaming"), [("openai", False), *((provider, True) for provider in PROVIDERS)], ids=str
)
@pytest.mark.parametrize(
    "broken",
    [
        RawCall("GMAIL_SEND_EMAIL", "{recipient_email: billing@example.com}"),
        RawCall("GMAIL_SEND_EMAIL", '{"recipient_email": "billing@example.com", "body": "Paid in', cut_off=True),
    ],
    ids=["not json", "cut off"],
)
def test_broken_arguments_are_never_sent_and_are_repaired(connect, fake, provider, streaming, broken):
    agent = connect(provider, [SEARCH_SEND, broken, email(), "Sent."], streaming=streaming, writes="allow")
    assert agent.ask()["skill_status"] == "completed"
    assert fake.calls("GMAIL_SEND_EMAIL") == [email().args]


@every_provider
def test_a_new_message_abandons_an_approval(connect, fake, provider):
    agent = connect(provider, [SEARCH_SEND, email(), "Dropped."])
    assert agent.ask()["question"]
    assert answer(agent.ask("Never mind")) == "Dropped."
    assert ("was NOT sent" in last_message(agent), fake.calls("GMAIL_SEND_EMAIL")) == (True, [])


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
        tools = [tool.get("function", tool) for tool in agent.server.requests[-1]["tools"]]
        (tool,) = [tool for tool in tools if tool["name"].startswith("OUTLOOK")]
        top = next(iter((tool.get("parameters") or tool["input_schema"])["properties"]))
        yield call(tool["name"], **{top: 3})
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
    agent = connect("thinking", [SEARCH_SLACK, FIND, post(), "Posted."], streaming=streaming)
    agent.ask()
    agent.resume(APPROVE)
    said = [message["content"] for message in agent.server.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [[block["type"] for block in blocks] for blocks in said] == [
        ["thinking", "redacted_thinking", "tool_use"]
    ] * 3
    assert [blocks[0]["thinking"] for blocks in said] == [f"Thought {n}:\n  what next? " for n in (1, 3, 5)]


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
