"""Signing in."""

import time

import pytest
from pydantic import ValidationError

from langchain_composio_skills.testing import FakeComposio, call

from ..graph.harness import (
    ACCEPT,
    ALL_MAIL,
    APPROVE,
    MISMATCH,
    SEARCH_ISSUES,
    SEARCH_MAIL,
    SEARCH_SEND,
    USER,
    answer,
    email,
    outcomes,
    post,
    search,
)


@pytest.fixture
def fake():
    return FakeComposio(connected=())


@pytest.mark.graph_only
def test_a_sign_in_pauses_with_the_link_after_the_plan_is_reviewed(drive, fake):
    agent = drive([SEARCH_MAIL, "OK", ALL_MAIL, "45."])
    question = agent.ask()["question"]
    assert question == {"type": "connection_required", "connections": [{"toolkit": "gmail", "url": fake.links[0]}]}
    assert list(agent.model.prompts[1].tools) == ["report_mismatch"]
    assert fake.calls("COMPOSIO_MANAGE_CONNECTIONS")[0]["session_id"]
    fake.sign_in()
    assert agent.resume(ACCEPT)["skill_status"] == "completed"


def test_nobody_signs_in_for_a_wrong_plan(drive, fake):
    fake.add_skill("tell the team", tools=["GMAIL_SEND_EMAIL"], steps=["Required: GMAIL_SEND_EMAIL"])
    fake.add_skill("tell the team", tools=["SLACK_SEND_MESSAGE"])
    fake.add_skill("tell the team", tools=["GMAIL_SEND_EMAIL"], steps=["Required: GMAIL_SEND_EMAIL"])
    question = drive([search("tell the team"), MISMATCH]).ask()["question"]
    assert [each["toolkits"] for each in fake.calls("COMPOSIO_MANAGE_CONNECTIONS")] == [["slack"]]
    assert question["connections"][0]["toolkit"] == "slack"


def test_resuming_without_signing_in_keeps_one_link_until_it_expires(drive, fake):
    agent = drive([SEARCH_MAIL, "OK", ALL_MAIL])
    first = agent.ask()["question"]
    assert [agent.resume(ACCEPT)["question"] for _ in range(3)] == [first] * 3
    assert len(fake.links) == 1
    fake.expire_links()
    assert agent.resume(ACCEPT)["question"]["connections"][0]["url"] == fake.links[1]
    out = agent.resume({"action": "decline"})
    assert (out["skill_status"], out["skill_reason"]) == ("failed", "The sign-in to gmail was declined.")
    assert (len(fake.links), fake.calls("GMAIL_FETCH_EMAILS")) == (2, [])


def test_a_link_is_replaced_after_ten_minutes(drive, fake, monkeypatch):
    agent = drive([SEARCH_MAIL, "OK", ALL_MAIL])
    agent.ask()
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert agent.resume(ACCEPT)["question"]["connections"][0]["url"] == fake.links[1]


def test_a_malformed_answer_leaves_it_paused(drive, fake):
    agent = drive([SEARCH_MAIL, "OK", ALL_MAIL, "Done."])
    agent.ask()
    with pytest.raises(ValidationError):
        agent.resume("yes")
    fake.sign_in()
    assert answer(agent.resume(ACCEPT)) == "Done."


def test_a_failed_connection(drive, fake):
    fake.refuse_connection("gmail", "No auth config")
    out = drive([SEARCH_MAIL, "OK", ALL_MAIL]).ask()
    assert (out["skill_status"], out["skill_reason"]) == ("failed", "gmail could not be connected: No auth config")


def test_a_toolkit_that_needs_no_sign_in(drive, fake):
    fake.add_tool("WEATHER_GET_FORECAST", lambda _: {"sky": "clear"}, description="weather forecast", no_auth=True)
    out = drive([search("get the weather forecast"), call("WEATHER_GET_FORECAST"), "Clear."]).ask()
    assert (out["skill_results"]["r1"]["data"], fake.links) == ({"sky": "clear"}, [])


def test_write_then_connect_an_optional_steps_toolkit_then_write(drive, fake, apps):
    steps = ["Required: Send with GMAIL_SEND_EMAIL.", "Optional: Tell the team with SLACK_SEND_MESSAGE."]
    fake.add_skill("invoice and announce", tools=["GMAIL_SEND_EMAIL"], related=["SLACK_SEND_MESSAGE"], steps=steps)
    fake.connect(USER, "gmail")
    agent = drive([search("invoice and announce"), email(), post(), "Both."])
    assert "action_requests" in agent.ask()["question"]
    assert agent.resume(APPROVE)["question"]["connections"][0]["toolkit"] == "slack"
    fake.sign_in()
    agent.resume(ACCEPT)
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert (len(apps.gmail.sent), len(apps.slack.posted)) == (1, 1)


def test_a_connection_that_expires_under_an_approved_write(drive, fake, apps):
    fake.connect(USER, "gmail")
    fake.fail("GMAIL_SEND_EMAIL", "disconnect")
    agent = drive([SEARCH_SEND, email(), "Sent."])
    agent.ask()
    assert agent.resume(APPROVE)["question"]["type"] == "connection_required"
    fake.sign_in()
    assert outcomes(agent.resume(ACCEPT)) == [("GMAIL_SEND_EMAIL", "ok")]
    assert len(apps.gmail.sent) == 1


def test_a_connection_that_expires_between_pages(drive, fake):
    fake.connect(USER, "github")
    fake.fail("GITHUB_LIST_REPOSITORY_ISSUES", "disconnect", after=1)
    issues = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", fetch="all")
    agent = drive([SEARCH_ISSUES, MISMATCH, issues, "50."])
    agent.ask()
    fake.sign_in()
    result = agent.resume(ACCEPT)["skill_results"]["r1"]
    assert (len(result["items"]), result["complete"]) == (50, True)


def test_a_connection_that_composio_calls_active_and_the_app_refuses_gets_a_new_link(drive, fake):
    fake.connect(USER, "gmail")
    fake.fail("GMAIL_FETCH_EMAILS", "refuse", status=401, message="token revoked", times=2)
    agent = drive([SEARCH_MAIL, ALL_MAIL, "45."])
    assert agent.ask()["question"]["type"] == "connection_required"
    assert fake.calls("COMPOSIO_MANAGE_CONNECTIONS")[-1]["reinitiate_all"] is True
    fake.sign_in()
    assert agent.resume(ACCEPT)["skill_status"] == "completed"


@pytest.mark.graph_only
def test_several_accounts(drive, fake):
    fake.connect(USER, "gmail", "home")
    fake.connect(USER, "gmail", "work")
    agent = drive([SEARCH_SEND, email(), email(account="work"), "Sent."])
    assert '(account "work")' in agent.ask()["question"]["action_requests"][0]["description"]
    assert agent.model.prompts[1].tools["GMAIL_SEND_EMAIL"]["parameters"]["properties"]["account"]["enum"] == [
        "home",
        "work",
    ]
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert [request.account for request in fake.requests if request.target == "GMAIL_SEND_EMAIL"] == ["work"]
