"""What the model, the stream and the stored history see."""

import json
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, message_to_dict

from langchain_composio_skills import Limits, SetupError
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.model.history import repair
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import (
    ACCEPT,
    ALL_MAIL,
    APPROVE,
    FIND,
    MISMATCH,
    SEARCH_ISSUES,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    USER,
    answer,
    email,
    outcomes,
    post,
)

SEND = "GMAIL_SEND_EMAIL"
CONFIG = {"configurable": {"thread_id": "t1"}}


def sent(prompt):
    return [(m.type, m.content, getattr(m, "tool_calls", None), m.name) for m in prompt.messages]


def test_the_tools_never_change_and_the_prompt_only_grows(host, fake):
    fake.disconnect(USER, "slack")
    fake.fail("SLACK_SEND_MESSAGE", "refuse")
    agent = host([SEARCH_ISSUES, MISMATCH, SEARCH_SLACK, FIND, post(), "Sorry.", post(), "Posted."])
    agent.ask()
    fake.sign_in()
    agent.resume(ACCEPT)
    assert agent.resume(APPROVE)["skill_status"] == "partial"
    agent.ask("Try again")
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    prompts = agent.model.prompts
    assert all(prompt.tools == prompts[0].tools for prompt in prompts)
    assert all(sent(later)[: len(earlier.messages)] == sent(earlier) for earlier, later in pairwise(prompts))


def test_a_chat_ui_sees_the_app_tool_and_the_model_sees_what_it_wrote(host):
    agent = host([SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", query="is:unread", fetch=2), "Two."])
    *_, asked, replied, _ = agent.ask()["messages"]
    assert [(each["name"], each["args"]) for each in asked.tool_calls] == [
        ("GMAIL_FETCH_EMAILS", {"query": "is:unread"})
    ]
    assert (replied.name, replied.tool_call_id) == ("GMAIL_FETCH_EMAILS", asked.tool_calls[0]["id"])
    *_, written, reply = agent.model.prompts[-1].messages
    expected = {"name": "GMAIL_FETCH_EMAILS", "arguments": {"query": "is:unread"}, "fetch": 2}
    assert (written.tool_calls[0]["name"], written.tool_calls[0]["args"], reply.name) == (
        "call_tool",
        expected,
        "call_tool",
    )


def test_the_search_reply_has_the_plan_the_pitfalls_and_the_schemas(host):
    agent = host([SEARCH_SLACK, "ok"])
    agent.ask()
    for wanted in ("Look up the channel's id", "no text fails", "Tool SLACK_SEND_MESSAGE:", "- markdown_text (string)"):
        assert wanted in agent.told


@pytest.mark.parametrize("again", [SEARCH_SLACK, call("load_tools", tools=["SLACK_SEND_MESSAGE"])])
def test_a_schema_can_be_had_again_with_no_request(host, fake, again):
    agent = host([SEARCH_SLACK, FIND, again, "ok"])
    agent.ask()
    assert "- markdown_text (string)" in agent.told
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1


def test_a_new_message_in_place_of_a_resume_leaves_a_valid_history(host, fake):
    agent = host([SEARCH_SEND, email(), [email("a@example.com"), email("b@example.com")], "Cancelled."])
    agent.ask()
    agent.resume(APPROVE)
    out = agent.ask("Never mind")
    assert (out["skill_status"], len(fake.calls(SEND))) == ("completed", 1)
    assert repair(out["messages"]) == out["messages"]
    told = agent.model.prompts[-1].messages[-2].text
    assert "was made" in told
    assert "billing@example.com" in told
    assert "No other write" in told


@pytest.mark.parametrize("fake", [3_000], indirect=True)
def test_a_big_result_stays_out_of_the_stream_and_can_still_be_queried(host):
    count = call("query_results", sql="select count(*) as n from r1")
    agent = host([SEARCH_MAIL, ALL_MAIL, "3000.", "You are welcome.", count, "3000."])
    agent.ask()
    thanks = agent.graph.stream({"messages": [("user", "thanks")]}, CONFIG, stream_mode=["values", "updates"])
    assert len(json.dumps(list(thanks), default=lambda each: getattr(each, "__dict__", str(each)))) < 100_000
    agent.ask("How many?")
    assert "3000" in agent.told


def test_the_output_has_the_skill_keys_and_no_results(host):
    out = host([SEARCH_MAIL, ALL_MAIL, "45."], user_id=USER).graph.invoke({"messages": [("user", "go")]}, CONFIG)
    names = ("status", "reason", "searches", "plan", "pitfalls", "steps", "calls", "usage")
    assert out.keys() == {"messages", *(f"skill_{name}" for name in names)}
    assert (out["skill_usage"]["model_calls"], out["skill_usage"]["requests"]) == (3, 2)


def test_progress_events_reach_the_hosts_stream_once(host):
    graph = host([SEARCH_MAIL, ALL_MAIL, "45."] * 2, user_id=USER, checkpointer=None).graph
    expected = ["search", "plan", "call_started", "page", "call_finished"]
    request = {"messages": [("user", "go")]}
    assert [event["type"] for event in graph.stream(request, stream_mode="custom")] == expected
    assert [event["type"] for _, event in graph.stream(request, stream_mode="custom", subgraphs=True)] == expected


@pytest.mark.parametrize(("fault", "pieces"), [(None, 3), ("refuse", 1)])
def test_an_answer_streams_by_the_token_unless_it_needs_a_caveat(host, fake, fault, pieces):
    if fault:
        fake.fail(SEND, fault)
    graph = host([SEARCH_SEND, email(), "It is sent."], writes="allow", user_id=USER).graph
    stream = graph.stream({"messages": [("user", "go")]}, CONFIG, stream_mode="messages")
    texts = [message.text for message, _ in stream if isinstance(message, AIMessage) and message.text]
    assert (len(texts), "Not done" in "".join(texts)) == (pieces, bool(fault))


def test_a_caveat_leaves_the_answers_thinking_as_it_is(host, fake):
    fake.fail(SEND, "refuse")
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Sent."}]
    out = host([SEARCH_SEND, email(), AIMessage(blocks)], writes="allow").ask()
    assert message_to_dict(out["messages"][-1])["data"]["content"][:2] == blocks
    assert answer(out).startswith("Sent.\n\nNot done")


def test_pinned_tools_are_described_from_the_first_turn(host, fake):
    agent = host([email(), "Sent."], tools=[SEND], writes="allow")
    assert outcomes(agent.ask()) == [(SEND, "ok")]
    assert "- recipient_email (string)" in agent.model.prompts[0].messages[0].text
    assert fake.calls("COMPOSIO_SEARCH_TOOLS") == []


def test_more_calls_than_the_host_has_threads_keep_their_order(host, fake):
    addresses = [f"n{number}@example.com" for number in range(40)]
    out = host([SEARCH_SEND, list(map(email, addresses)), "Sent."], writes="allow").ask()
    assert [each["recipient_email"] for each in fake.calls(SEND)] == addresses
    assert outcomes(out) == [(SEND, "ok")] * 40


def test_many_calls_are_each_approved_once(host, fake):
    addresses = [f"n{number}@example.com" for number in range(12)]
    agent = host([SEARCH_SEND, list(map(email, addresses)), "Sent."])
    out, asked = agent.ask(), []
    while question := out["question"]:
        asked += [each["args"]["recipient_email"] for each in question["action_requests"]]
        out = agent.resume({"decisions": APPROVE["decisions"] * len(question["action_requests"])})
    assert asked == [each["recipient_email"] for each in fake.calls(SEND)] == addresses
    assert (out["skill_status"], len(out["skill_calls"])) == ("completed", 12)


def test_only_turns_that_call_our_tools_count_against_the_limit(host):
    def think() -> str:
        """Think."""
        return "thought"

    options = {"tools_of_host": [think], "limits": Limits(model_turns=4)}
    assert host([*[call("think")] * 5, SEARCH_SLACK, FIND, "ok"], **options).ask()["skill_status"] == "completed"
    assert "Limits.model_turns" in host([SEARCH_SLACK, *[FIND] * 4], **options).ask()["skill_reason"]


def test_an_option_that_the_host_owns_is_refused():
    with pytest.raises(SetupError, match="checkpointer to create_agent"):
        SkillMiddleware(checkpointer=None)


def test_a_call_written_as_text_is_not_completed(host, fake):
    text = json.dumps({"name": "call_tool", "arguments": {"name": SEND, "arguments": email().args}})
    out = host([SEARCH_SEND, text], writes="allow").ask()
    assert (outcomes(out), out["skill_status"], fake.calls(SEND)) == ([(SEND, "invalid")], "failed", [])
    assert answer(out).count("Not done") == 1


@pytest.mark.parametrize(
    "attempt",
    [
        {"name": "call_tool", "args": {"tool": "GMAIL_SEND_EMAIL", "args": {"body": "Hi"}}},
        {"name": "call_tool", "args": {"tool": "SLACK_SEND_MESSAGE"}},
        {"name": "for_each", "args": {"name": "GMAIL_SEND_EMAIL", "sql": "select 1"}},
        {"name": "SLACK_SEND_MESSAGE", "args": {"channel": "eng"}},
        {"name": "save_file", "args": {"source": "r1", "name": "a.csv"}},
    ],
)
def test_an_attempt_that_could_not_be_made_is_on_the_record(fake, attempt):
    model = ScriptedModel([SEARCH_SEND, call(attempt["name"], **attempt["args"]), "Sent."])
    agent = create_agent(model, middleware=[SkillMiddleware(composio=fake.client(), user_id=USER)])
    out = agent.invoke({"messages": [("user", "Send it")]})
    assert (out["skill_status"], [outcome for _, outcome in outcomes(out)]) == ("failed", ["invalid"])
