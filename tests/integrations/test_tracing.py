"""The run trees that the real LangSmith client uploads."""

import json
import re
from functools import partial

import pytest
from langchain.agents import create_agent
from langsmith import traceable

from langchain_composio_skills import SetupError, create_skill_tool
from langchain_composio_skills.templates import create_digest
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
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
    Driver,
    email,
    post,
)

from .dev_server import ROOT

ISSUES = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", state="all", fetch="all")


@pytest.mark.by_default("sync", "async")
def test_the_tree_reads_like_the_task_and_is_the_one_in_the_docs(langsmith, drive):
    fake = FakeComposio(issues=250)
    turns = [SEARCH_ISSUES, MISMATCH, ISSUES, SEARCH_SLACK, FIND, post("250 issues"), "Posted."]
    Driver(fake, turns, writes="allow", **drive.keywords).ask()
    (root,) = langsmith.traces()
    documented = re.search(r"```text\n(.*?)```", (ROOT / "docs/tracing.md").read_text(), re.DOTALL)[1]
    assert root.outline() == [re.sub(r"(?<=\S)  .*", "", line) for line in documented.splitlines()]


def test_each_request_has_a_span_with_its_arguments_outcome_and_log_id(langsmith, drive, fake):
    out = drive([SEARCH_SLACK, FIND, post(), "Posted."], writes="allow").ask()
    (root,) = langsmith.traces()
    spans = [span for span in root.walk() if span.run_type == "tool"]
    sent = [(request.target, request.arguments) for request in fake.requests if request.target.isupper()]
    assert [(span.name, span.inputs) for span in spans] == sent
    assert all(span.end_time and not span.error for span in root.walk())
    assert [span.facts["log_id"] for span in spans[-2:]] == [entry["log_id"] for entry in out["skill_calls"]]
    assert all(span.outputs["output"]["log_id"] == span.facts["log_id"] is not None for span in spans)
    assert {span.outputs["output"]["outcome"] for span in spans} == {"ok"}
    assert "Post the message" in str(spans[0].outputs["output"]["results"][0]["recommended_plan_steps"])
    assert spans[-1].outputs["output"]["data"]["message"]["text"] == "deploy done"


def test_a_list_shows_its_pages(langsmith, drive):
    Driver(FakeComposio(issues=250), [SEARCH_ISSUES, MISMATCH, ISSUES, "250."], **drive.keywords).ask()
    first, rest = (span.outputs["output"] for span in langsmith.traces()[0].named(ISSUES.name))
    assert (first["pages"], len(first["data"]["issues"])) == (1, 100)
    assert (rest["pages"], rest["items"], rest["complete"]) == (4, 250, True)


@pytest.mark.parametrize(("fault", "outcome"), [("refuse", "failed"), ("drop", "unknown"), ("blocked", "blocked")])
def test_a_failed_call_is_an_error(langsmith, drive, fake, fault, outcome):
    fake.fail("GMAIL_SEND_EMAIL", fault)
    out = drive([SEARCH_SEND, email(), "Sorry."], writes="allow").ask()
    (root,) = langsmith.traces()
    (span,) = [span for span in root.walk() if span.error]
    assert (span.name, span.outputs["output"]["outcome"]) == ("GMAIL_SEND_EMAIL", outcome)
    assert out["skill_calls"][0]["error"] in span.error
    assert span.facts == {"outcome": outcome, "log_id": out["skill_calls"][0]["log_id"]}
    assert root.facts["status"] == out["skill_status"] != "completed"


def test_calls_that_were_never_sent_are_shown_too(langsmith, drive, fake):
    agent = drive([SEARCH_SEND, email(colour="red"), email(), "Not sent."])
    agent.ask()
    agent.resume(REJECT)
    (invalid,), (rejected,) = (root.named("GMAIL_SEND_EMAIL") for root in langsmith.traces())
    assert (invalid.facts["outcome"], invalid.inputs["colour"], "colour" in invalid.error) == ("invalid", "red", True)
    assert (rejected.facts["outcome"], rejected.error, fake.calls("GMAIL_SEND_EMAIL")) == ("rejected", None, [])


def test_the_root_of_a_retried_search_says_why(langsmith, drive, fake):
    def answer_once_the_root_is_uploaded(prompt):
        assert langsmith.traces()[0].facts.get("status") != "completed"
        return "60."

    drive([SEARCH_ISSUES, MISMATCH, ISSUES, answer_once_the_root_is_uploaded]).ask()
    (root,) = langsmith.traces()
    assert root.metadata["thread_id"] == "t1"
    assert root.facts == {
        "status": "completed",
        "has_skill": False,
        "plan_id": None,
        "search_strategy": "tool_search",
        "retry_reason": "it creates an issue",
        "toolkits": "github",
        "workflow_id": fake.calls("COMPOSIO_SEARCH_TOOLS")[1]["session"]["id"],
    }


@pytest.mark.by_default("sync", "async")
def test_every_run_of_a_paused_task_has_the_metadata(langsmith, drive, fake):
    fake.disconnect("u1", "slack")
    agent = drive([SEARCH_SLACK, "OK", FIND, post(), "Posted."])
    agent.ask()
    agent.resume(ACCEPT)
    fake.sign_in()
    agent.resume(ACCEPT)
    agent.resume(APPROVE)
    roots = langsmith.traces()
    assert [root.facts.pop("status") for root in roots] == ["paused", "paused", "paused", "completed"]
    plan_id = roots[0].named("COMPOSIO_SEARCH_TOOLS")[0].outputs["output"]["results"][0]["plan_id"]
    expected = {"has_skill": True, "plan_id": plan_id, "search_strategy": "auto", "toolkits": "slack"}
    assert all(root.facts.items() >= expected.items() and root.metadata["thread_id"] == "t1" for root in roots)
    assert [root.outline()[-1].strip() for root in roots] == [
        *["wait_for_connection (paused)"] * 2,
        "approve (paused)",
        "finish",
    ]
    assert [span.outputs for span in roots[-1].children[-2:]] == [{"next": "finish"}, {"status": "completed"}]
    assert roots[-1].outline()[1:4] == ["  approve", "  call_tools", "    SLACK_SEND_MESSAGE"]


def test_a_run_that_raises_is_not_called_paused(langsmith, drive):
    with pytest.raises(RuntimeError):
        drive([SEARCH_SLACK, RuntimeError("the provider is down")]).ask()
    (root,) = langsmith.traces()
    assert (root.facts["status"], root.facts["toolkits"]) == ("error", "slack")
    assert root.outline()[-2:] == ["  execute_steps (error)", "    ScriptedModel (error)"]


def as_tool(tasks, model, composio, **storage):
    outer = ScriptedModel([[call("composio_task", task=task) for task in tasks], "Done."])
    return create_agent(outer, [create_skill_tool(model, composio=composio)], name="outer", **storage)


def mail_or_post(prompt):
    turns = [SEARCH_MAIL, ALL_MAIL, "45."] if "Count" in prompt.text else [SEARCH_SLACK, FIND, post(), "Posted."]
    return turns[sum(message.type == "ai" for message in prompt.messages)]


@pytest.mark.by_default("sync", "async")
def test_as_a_tool_each_task_has_its_metadata_and_the_root_has_them_all(langsmith, drive):
    agent = drive(mail_or_post, factory=partial(as_tool, ["Count my mail", "Post it"]))
    agent.ask()
    agent.resume(APPROVE, user="u1")
    paused, resumed = langsmith.traces()
    tasks = [span.facts for span in paused.named("composio_task") if span.run_type == "chain"]
    assert sorted((task["toolkits"], task["status"]) for task in tasks) == [("gmail", "completed"), ("slack", "paused")]
    assert (paused.name, paused.facts["toolkits"], paused.facts["status"]) == ("outer", "gmail,slack", "paused")
    assert (resumed.facts["status"], resumed.metadata["thread_id"]) == ("completed", "t1")
    assert len(resumed.named("SLACK_SEND_MESSAGE")) == 1


@pytest.mark.by_default("sync", "async")
def test_a_traceable_function_around_the_agent_gets_the_metadata(langsmith, drive):
    traceable(name="handle_request")(lambda: drive([SEARCH_MAIL, ALL_MAIL, "45."]).ask())()
    (root,) = langsmith.traces()
    assert (root.name, root.facts["status"], root.facts["toolkits"]) == ("handle_request", "completed", "gmail")


def test_a_digest_keeps_its_own_status_and_gains_its_readers_facts(langsmith, drive):
    digest = partial(create_digest, sources=["My mail"], deliver=["SLACK_SEND_MESSAGE"])
    drive([SEARCH_MAIL, ALL_MAIL, "45.", post(), "Posted."], factory=digest, writes="allow").ask()
    (root,) = langsmith.traces()
    assert [root.facts[key] for key in ("status", "toolkits", "has_skill")] == ["completed", "gmail,slack", True]
    assert [span.name for span in root.named("reader")[0].walk() if span.name == ALL_MAIL.name]


def test_traced_bytes_follow_the_data(langsmith, drive):
    def traced(pages):
        langsmith.clear()
        fake = FakeComposio(issues=pages * 100)
        out = Driver(fake, [SEARCH_ISSUES, MISMATCH, ISSUES, "Done."], **drive.keywords).ask()
        items = out["skill_results"]["r1"]["items"]
        assert len(items) == pages * 100
        return len(langsmith.uploaded()), len(json.dumps(items, separators=(",", ":")))

    (hundred, data), (two_hundred, _) = traced(100), traced(200)
    print(f"100 pages: {data:,} bytes of data, {hundred:,} traced. 200 pages: {two_hundred:,} traced.")
    assert data < hundred < 4 * data
    assert 1.8 < two_hundred / hundred < 2.1


def test_a_digest_uploads_a_source_twice_at_most(langsmith, drive):
    digest = partial(create_digest, sources=["All issues"])
    turns = [SEARCH_ISSUES, MISMATCH, ISSUES, "Read.", "Done."]
    out = Driver(FakeComposio(issues=10_000), turns, factory=digest, **drive.keywords).ask()
    assert 1 < len(langsmith.uploaded()) / len(json.dumps(out["skill_results"], separators=(",", ":"))) < 2.5


def test_no_key_and_no_request_state_is_uploaded(langsmith, drive):
    fake = FakeComposio(api_key="ak_marker")
    fake.fail("GMAIL_SEND_EMAIL", "input_required")
    fake.fail("GMAIL_FETCH_EMAILS", 401, message="ak_marker is not valid")
    turns = [SEARCH_SEND, email(), "Sent.", SEARCH_MAIL, ALL_MAIL]
    agent = Driver(fake, turns, writes="allow", **drive.keywords)
    assert agent.ask()["question"]["type"] == "input_required"
    (request_state,) = fake._world.questions
    answer = {"responses": {"confirm": {"action": "accept", "content": {"confirm": True}}}}
    assert agent.resume(answer)["skill_status"] == "completed"
    with pytest.raises(SetupError):
        agent.ask()
    uploaded = langsmith.uploaded().decode()
    assert ("is not valid" in uploaded, "Paid in full" in uploaded) == (True, True)
    assert ("ak_marker" in uploaded, request_state in uploaded) == (False, False)
