"""A long chat through the providers' real clients, against servers that refuse what their APIs refuse."""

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

BUGS = call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug")


def through_call_tool(app_call, **ours):
    return call("call_tool", name=app_call.name, arguments=app_call.args, **ours)


@pytest.mark.parametrize("provider", PROVIDERS)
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
