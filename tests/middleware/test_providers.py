"""A long chat through the providers' real clients, against servers that refuse what their APIs refuse."""

import sys
from datetime import datetime, timedelta

import pytest
from pydantic import BaseModel

from langchain_composio_skills.testing import call

from ..graph.harness import (
    ACCEPT,
    APPROVE,
    FIND,
    MISMATCH,
    SEARCH_ISSUES,
    SEARCH_SEND,
    SEARCH_SLACK,
    email,
    hosted,
    post,
)
from ..integrations.clients import PROVIDERS, serve
from ..integrations.request_rules import thinking_of
from ..turns.hosts import SEND, A, B, invoke, sent_to

BY_DEFAULT = [("async", "responses"), ("async", "thinking"), ("sync", "gemini")]
BUGS = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug")


def through_call_tool(app_call, **ours):
    return call("call_tool", name=app_call.name, arguments=app_call.args, **ours)


@pytest.mark.parametrize(
    ("mode", "provider"),
    [
        pytest.param(mode, provider, marks=() if (mode, provider) in BY_DEFAULT else pytest.mark.slow)
        for provider in PROVIDERS
        for mode in ("sync", "async")
    ],
)
def test_every_request_is_accepted_with_all_its_reasoning(host, fake, apps, provider):
    fake.disconnect("u1", "slack")
    fake.fail("SLACK_SEND_MESSAGE", "refuse")
    first = [SEARCH_ISSUES, MISMATCH, through_call_tool(BUGS, fetch="all"), SEARCH_SLACK, through_call_tool(FIND)]
    with serve(provider, [*first, through_call_tool(post()), "Posted!", through_call_tool(post()), "Posted."]) as (
        model,
        _,
    ):
        agent = host([], factory=lambda _, **options: hosted(model, **options))
        agent.ask()
        fake.sign_in()
        agent.resume(ACCEPT)
        assert agent.resume(APPROVE)["skill_status"] == "partial"
        agent.ask("Try again")
        assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert len(apps.slack.posted) == 1


class Receipt(BaseModel):
    sent_to: str


@pytest.mark.parametrize("provider", ["openai", "responses"])
def test_a_host_with_a_response_format(host, fake, apps, provider):
    turns = [SEARCH_SEND, through_call_tool(email()), '{"sent_to": "billing@example.com"}']
    with serve(provider, turns) as (model, server):
        agent = host(
            [], factory=lambda _, **options: hosted(model, **options), host={"response_format": Receipt}, writes="allow"
        )
        out = agent.ask()
    assert (out["structured_response"], out["skill_status"]) == (Receipt(sent_to="billing@example.com"), "completed")
    assert (server.refusals, fake.calls("GMAIL_SEND_EMAIL"), len(apps.gmail.sent)) == ([], [email().args], 1)


class Tomorrow(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1)


@pytest.mark.parametrize(
    ("what", "when"),
    [
        ("date", "at a write"),
        ("folder", "between messages"),
        ("zone", "between messages"),
        pytest.param("date", "between messages", marks=pytest.mark.slow),
        pytest.param("folder", "at a write", marks=pytest.mark.slow),
        pytest.param("zone", "at a write", marks=pytest.mark.slow),
    ],
)
def test_claude_goes_on_when_our_instructions_change(host, apps, monkeypatch, tmp_path, what, when):
    context = {"timezone": "Europe/Paris"}

    def change():
        if what == "zone":
            context["timezone"] = "Asia/Tokyo"
        elif what == "folder":
            (tmp_path / "new.txt").write_text("New")
        else:
            for name, module in list(sys.modules.items()):
                if name.startswith("langchain_composio_skills") and getattr(module, "datetime", None) is datetime:
                    monkeypatch.setattr(module, "datetime", Tomorrow)

    turns = [through_call_tool(email(A)), "Sent.", through_call_tool(email(B)), "Sent."]
    with serve("thinking", turns) as (model, server):
        agent = host([], factory=lambda _, **options: hosted(model, **options), tools=[SEND], files=tmp_path)
        for first in (True, False):
            (pause,) = invoke(agent, "Send it", context=context)["__interrupt__"]
            if first and when == "at a write":
                change()
            assert invoke(agent, {pause.id: APPROVE}, context=context)["skill_status"] == "completed"
            if first and when == "between messages":
                change()
    assert (sent_to(apps), server.refusals) == ([A, B], [])
    assert server.requests[0]["system"] != server.requests[-1]["system"]
    assert thinking_of(server.requests[-1])
