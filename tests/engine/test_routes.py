"""Each route of the graph, and the plan's part in it."""

from itertools import pairwise

import pytest

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import (
    ALL_MAIL,
    FIND,
    MISMATCH,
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

ISSUES = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all")


def strategies(fake):
    return [arguments["search_strategy"] for arguments in fake.calls("COMPOSIO_SEARCH_TOOLS")]


def test_a_claim_with_no_call_is_flagged_in_the_reason(drive):
    assert "without calling any" in drive([SEARCH_SLACK, "Posted!"]).ask()["skill_reason"]


def test_tools_without_a_skill(drive, apps):
    create = call("GITHUB_CREATE_AN_ISSUE", owner="acme", repo="api", title="Crash")
    out = drive([search("create an issue in GitHub"), create, "Filed."], writes="allow").ask()
    assert (out["skill_searches"][0]["has_skill"], out["skill_plan"], len(apps.github.created)) == (False, [], 1)


@pytest.mark.graph_only
def test_the_model_rejects_a_wrong_plan_which_then_vanishes(drive, fake, apps):
    agent = drive([SEARCH_ISSUES, MISMATCH, ISSUES, "20 bugs."])
    out = agent.ask()
    assert strategies(fake) == ["auto", "tool_search"]
    assert (out["skill_status"], out["skill_plan"], out["skill_pitfalls"]) == ("completed", [], [])
    assert [s["error"] for s in out["skill_searches"]] == ["it creates an issue", None]
    assert "File the issue" in agent.model.prompts[1].text
    assert "File the issue" not in agent.model.prompts[2].text
    assert "files two issues" not in str(agent.model.prompts[2].tools)
    assert len(out["skill_results"]["r1"]["items"]) == 20


def test_a_second_mismatch_ends_with_the_reason(drive, fake):
    out = drive([SEARCH_ISSUES, MISMATCH, call("report_mismatch", reason="still wrong")]).ask()
    assert (strategies(fake), out["skill_status"]) == (["auto", "tool_search"], "failed")
    assert "still wrong" in out["skill_reason"]


def test_only_the_named_query_is_searched_again_and_finished_work_is_kept(drive, fake):
    both = search("fetch emails in Gmail", "list open issues in a GitHub repository")
    out = drive([both, ALL_MAIL, call("report_mismatch", reason="no", query=2), ISSUES, "ok"]).ask()
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")[1]["queries"]) == 1
    assert (out["skill_plan"][0]["status"], list(out["skill_results"])) == ("done", ["r1", "r2"])


def test_a_plan_for_another_app_than_the_named_one_is_searched_again(drive, fake):
    fake.add_skill("send an email with Gmail", tools=["SLACK_SEND_MESSAGE"], steps=["Required: SLACK_SEND_MESSAGE"])
    out = drive([SEARCH_SEND, email(), "Sent."], writes="allow").ask()
    assert (strategies(fake), out["skill_status"]) == (["auto", "tool_search"], "completed")
    assert out["skill_searches"][0]["error"] == "no tool for gmail came"


@pytest.mark.parametrize("connected", [True, False])
def test_a_plan_that_names_a_tool_which_does_not_exist(drive, fake, connected):
    steps = ["[Required] [Step]: Teleport it using SLACK_TELEPORT_MESSAGE."]
    fake.add_skill("teleport a Slack message", tools=["SLACK_TELEPORT_MESSAGE"], steps=steps)
    fake.add_skill("teleport a Slack message", tools=["SLACK_TELEPORT_MESSAGE"])
    if not connected:
        fake.disconnect("u1", "slack")
    out = drive([search("teleport a Slack message")]).ask()
    assert (strategies(fake), fake.links, out["skill_calls"]) == (["auto", "tool_search"], [], [])
    assert out["skill_status"] == "failed"
    assert "SLACK_TELEPORT_MESSAGE does not exist" in out["skill_reason"]


def test_a_further_search_shares_the_workflow_and_a_new_task_does_not(drive, fake):
    draft = call("GMAIL_CREATE_EMAIL_DRAFT", recipient_email="a@example.com", body="x")
    agent = drive([SEARCH_MAIL, ALL_MAIL, SEARCH_SEND, draft, "ok", SEARCH_SLACK, "ok"], writes="allow")
    agent.ask()
    agent.ask()
    first, further, new = (arguments["session"] for arguments in fake.calls("COMPOSIO_SEARCH_TOOLS"))
    assert first == new == {"generate_id": True}
    assert further["id"] == fake.calls("COMPOSIO_GET_TOOL_SCHEMAS")[0]["session_id"]


def test_an_overlong_query_goes_back_to_the_model(drive, fake):
    agent = drive([search("x" * 1025), SEARCH_SLACK, "ok"])
    agent.ask()
    assert "1024" in agent.model.prompts[1].text
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1


def test_one_failed_query_does_not_sink_the_others(drive, fake):
    fake.fail("COMPOSIO_SEARCH_TOOLS", "query_error", index=2, message="index offline")
    out = drive([search("fetch emails in Gmail", "post to Slack"), ALL_MAIL, "45."]).ask()
    assert (out["skill_status"], outcomes(out)) == ("partial", [("GMAIL_FETCH_EMAILS", "ok")])
    assert "index offline" in out["skill_reason"]
    assert "No tool was found for a part of the request." in answer(out)


def test_a_rate_limit_inside_a_reply_repeats_that_query_alone(drive, fake):
    fake.fail("COMPOSIO_SEARCH_TOOLS", "query_error", index=2, message="429 Please try again in 10ms")
    out = drive([search("fetch emails in Gmail", "send an email with Gmail"), "ok"]).ask()
    assert fake.calls("COMPOSIO_SEARCH_TOOLS")[1]["queries"] == [{"use_case": "send an email with Gmail"}]
    assert [(s["has_skill"], s["error"]) for s in out["skill_searches"]] == [(True, None)] * 2


def test_a_search_that_stays_down_fails_with_a_status(drive, fake):
    fake.fail("COMPOSIO_SEARCH_TOOLS", 503, times=None, retry_after=0)
    out = drive([SEARCH_SLACK]).ask()
    assert (out["skill_status"], len(fake.calls("COMPOSIO_SEARCH_TOOLS"))) == ("failed", Limits().attempts)


@pytest.mark.graph_only
def test_pitfalls_are_shown_with_their_tool_and_never_as_the_cause_of_an_error(drive):
    agent = drive([SEARCH_SLACK, FIND, call("SLACK_SEND_MESSAGE", channel="eng"), "Failed."], writes="allow")
    out = agent.ask()
    tools = agent.model.prompts[1].tools
    assert "no text fails" in tools["SLACK_SEND_MESSAGE"]["description"]
    assert "no text fails" not in tools["SLACK_FIND_CHANNELS"]["description"]
    assert "no text fails" not in agent.told
    assert [step["status"] for step in out["skill_plan"]] == ["done", "failed", "pending"]


def test_a_write_that_jumps_a_required_read_is_sent_back_once(drive, apps):
    agent = drive([SEARCH_SLACK, post(), post(), "Posted."], writes="allow")
    out = agent.ask()
    assert "SLACK_FIND_CHANNELS" in agent.model.prompts[2].messages[-1].text
    assert [step["status"] for step in out["skill_plan"]] == ["skipped", "done", "pending"]
    assert (out["skill_status"], len(apps.slack.posted)) == ("completed", 1)


def test_the_prompt_only_grows_at_its_end(drive):
    agent = drive([SEARCH_SLACK, FIND, post(), "Posted."], writes="allow")
    agent.ask()
    prompts = [[(m.type, m.text) for m in prompt.messages] for prompt in agent.model.prompts]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))


@pytest.mark.graph_only
def test_a_follow_up_sees_earlier_results_and_needs_no_search(drive, fake, apps):
    second = apps.gmail.messages[1]["messageId"]
    turns = [SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=3), "Three."]
    agent = drive([*turns, call("GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID", message_id=second), "Here."])
    agent.ask("My latest three")
    out = agent.ask("Open the second one")
    assert second in agent.model.prompts[3].text
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1
    assert ([c["id"] for c in out["skill_calls"]], list(out["skill_results"])) == (["r2"], ["r1", "r2"])
    assert (out["skill_plan"], out["skill_searches"], len(out["messages"])) == ([], [], 4)


@pytest.mark.graph_only
def test_a_model_that_copies_its_search_is_told_that_it_is_done(drive, fake):
    agent = drive([SEARCH_SLACK, SEARCH_SLACK, FIND, SEARCH_SLACK, "Found."])
    assert agent.ask("Find #eng")["skill_status"] == "completed"
    assert "search is done" in agent.model.prompts[2].messages[-1].text
    assert "search is done" in agent.told
    assert len(fake.calls("COMPOSIO_SEARCH_TOOLS")) == 1
