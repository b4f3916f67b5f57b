"""The example backend, through its routes."""

import json

import httpx
import pytest

from examples.backend import demo
from langchain_composio_skills.testing import ScriptedModel

from ..graph.harness import APPROVE

POST, EMAIL = "Post 'shipped' in #eng", "Email 'Paid' to billing@example.com"


class Caller:
    def __init__(self, app, fake, tenant):
        headers = {"Authorization": f"Bearer {tenant}-token"}
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", headers=headers)
        self.apps = fake.apps(f"{tenant}:demo")

    async def say(self, text):
        return events(await self.http.post("/threads/t/messages", json={"text": text}))

    async def answer(self, asked, given=APPROVE):
        return await self.http.post(f"/threads/t/questions/{asked[-1]['id']}", json=given)

    async def audit(self):
        return (await self.http.get("/audit")).json()


def events(response):
    return [json.loads(line) for line in response.raise_for_status().text.splitlines()]


@pytest.fixture
def model():
    return ScriptedModel(demo.play)


@pytest.fixture
def caller(fake, model, monkeypatch):
    monkeypatch.setattr(demo, "FakeComposio", lambda: fake)
    monkeypatch.setattr(demo, "ScriptedModel", lambda _: model)
    app = demo.create_demo()
    return lambda tenant: Caller(app, fake, tenant)


async def test_each_tenant_has_its_own_policy_pitfalls_and_audit(caller, model):
    acme, globex = caller("acme"), caller("globex")
    streamed = await acme.say(POST)
    assert streamed[-1] == {"type": "answer", "text": "It has been sent.", "status": "completed"}
    assert [event["text"] for event in streamed if event["type"] == "token"] == ["It ", "has ", "been ", "sent."]
    assert "call_finished" in [event["type"] for event in streamed]
    assert ("announced in #eng" in model.prompts[-1].text, "name a customer" in model.prompts[-1].text) == (True, False)

    asked = await globex.say(POST)
    assert (asked[-1]["type"], globex.apps.slack.posted, "name a customer" in model.prompts[-1].text) == (
        "question",
        [],
        True,
    )
    assert (await acme.answer(asked)).status_code == 409
    await globex.answer(asked)

    for each, allowed_by in ((acme, "policy"), (globex, "approval")):
        assert [post["text"] for post in each.apps.slack.posted] == ["shipped"]
        assert [write["allowed_by"] for write in (await each.audit())["writes"]] == [allowed_by]


async def test_a_tenant_without_gmail_sends_no_email(caller, fake):
    assert (await caller("globex").say(EMAIL))[-1]["status"] == "failed"
    assert fake.calls("GMAIL_SEND_EMAIL") == []


async def test_a_stale_approval_is_refused_and_answers_no_later_question(caller):
    acme = caller("acme")
    stale = await acme.say(EMAIL)
    fresh = await acme.say("Email 'Overdue' to billing@example.com")
    assert ((await acme.answer(stale)).status_code, acme.apps.gmail.sent) == (409, [])

    assert [(await acme.answer(fresh)).status_code for _ in range(2)] == [200, 409]
    assert [email["body"] for email in acme.apps.gmail.sent] == ["Overdue"]


async def test_a_standing_approval_holds_until_it_is_revoked(caller):
    def always(name):
        return {"decisions": [{"type": "approve", "always": {"vary": [name]}}]}

    acme = caller("acme")
    asked = await acme.say(EMAIL)
    assert "no argument colour" in events(await acme.answer(asked, always("colour")))[-1]["reasons"][0]
    await acme.answer(asked, always("body"))
    assert (await acme.say("Email 'Again' to billing@example.com"))[-1]["status"] == "completed"

    audit = await acme.audit()
    assert [write["allowed_by"] for write in audit["writes"]] == ["grant", "approval"]
    path = f"/grants/{audit['grants'][0]['id']}"
    assert [(await each.http.delete(path)).status_code for each in (caller("globex"), acme)] == [404, 204]
    assert ((await acme.say(EMAIL))[-1]["type"], len(acme.apps.gmail.sent)) == ("question", 2)


async def test_an_unknown_token_is_refused(caller):
    assert (await caller("nobody").http.get("/audit")).status_code == 401
