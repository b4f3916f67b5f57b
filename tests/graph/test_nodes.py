"""The graph's nodes, inputs and outputs."""

import pytest

from ..engine.test_routes import ISSUES
from .harness import ALL_MAIL, APPROVE, FIND, SEARCH_SLACK, answer, post


@pytest.mark.by_default("sync", "async")
def test_a_skill_is_followed_to_the_post(drive, apps):
    agent = drive([SEARCH_SLACK, FIND, post(), "Posted."])
    assert agent.ask("Post 'deploy done' in #eng")["question"]
    assert apps.slack.posted == []
    out = agent.resume(APPROVE)

    assert [(m["channel"], m["text"]) for m in apps.slack.posted] == [("eng", "deploy done")]
    assert agent.nodes[:5] == ["search", "branch_on_skill", "connect", "schema_load", "execute_steps"]
    assert (out["skill_status"], out["skill_reason"]) == ("completed", None)
    assert [message.text for message in out["messages"]] == ["Post 'deploy done' in #eng", "Posted."]
    assert [(s["required"], s["status"]) for s in out["skill_plan"]] == [
        (True, "done"),
        (True, "done"),
        (False, "pending"),
    ]
    assert [entry["id"] for entry in out["skill_calls"]] == list(out["skill_results"]) == ["r1", "r2"]
    assert all(entry["log_id"] for entry in out["skill_calls"])
    assert [event["type"] for event in agent.events] == [
        "search",
        "plan",
        "call_started",
        "page",
        "call_finished",
        "call_started",
        "call_finished",
    ]


def test_the_output_has_the_contracts_keys_and_no_working_state(drive):
    graph = drive([ALL_MAIL, "45."], checkpointer=None, user_id="u1").graph
    out = graph.invoke({"skill_queries": [{"use_case": "fetch emails in Gmail"}], "skill_task_id": "job"})
    names = ["status", "reason", "searches", "plan", "pitfalls", "steps", "calls", "results", "usage"]
    assert set(out) == {"messages", *(f"skill_{name}" for name in names)}
    assert set(out["skill_searches"][0]) == {
        "use_case",
        "strategy",
        "has_skill",
        "difficulty",
        "tools",
        "snippets",
        "error",
    }
    assert set(out["skill_plan"][0]) == {"text", "tools", "required", "status"}
    assert set(out["skill_calls"][0]) == {"id", "tool", "arguments", "outcome", "error", "log_id"}
    assert set(out["skill_results"]["r1"]) == {"tool", "data", "items", "pages", "complete", "stop_reason"}


def test_small_talk_makes_no_composio_call(drive, fake):
    agent = drive(["Hello!"])
    out = agent.ask("hi")
    assert (out["skill_status"], answer(out), agent.nodes) == ("completed", "Hello!", ["search", "finish"])
    assert fake.requests == []
    assert [name for name in agent.model.prompts[0].tools if name.isupper()] == []


def test_a_missing_expected_tool_is_searched_again_unseen(drive, fake):
    query = {"use_case": "list open issues in a GitHub repository", "expected_tools": [ISSUES.name]}
    agent = drive([ISSUES, "20."])
    assert agent.ask(skill_queries=[query])["skill_status"] == "completed"
    assert agent.nodes[:4] == ["search", "branch_on_skill", "tool_search", "branch_on_skill"]
    assert "File the issue" not in agent.model.prompts[0].text


def test_known_fields_the_model_hint_and_more_queries_than_one_call_takes(drive, fake):
    agent = drive(["ok"])
    object.__setattr__(agent.model, "model_name", "tiny-1")
    out = agent.ask(skill_queries=[{"use_case": "send an email with Gmail", "known_fields": {"to": "x"}}] * 9)
    first, second = fake.calls("COMPOSIO_SEARCH_TOOLS")
    assert (len(first["queries"]), len(second["queries"]), len(out["skill_searches"])) == (7, 2, 9)
    assert (first["model"], first["queries"][0]["known_fields"]) == ("tiny-1", "to:x")
    assert "id" in second["session"]


def test_inputs_are_cleared_once_used(drive, fake):
    agent = drive(["ok", "Hello!"])
    agent.ask(skill_queries=["post a message to a Slack channel"], skill_task_id="job")
    out = agent.ask("hi")
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1
    assert not {"skill_queries", "skill_task_id"} & out.keys()
