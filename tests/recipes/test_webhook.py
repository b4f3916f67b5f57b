import asyncio
import base64
import hmac
import json
import time
from functools import partial

import httpx
import pytest

from examples.webhook.app import TRIGGER, from_environment

from ..graph.harness import USER
from .samples import posts

SECRET = "made-up-for-this-test"


@pytest.fixture
def deliver(fake, monkeypatch, tmp_path):
    """Each delivery goes to a worker of its own. They share only the journal's file."""

    async def send(id_="evt_1", *, secret=SECRET, kind="composio.trigger.message", data=None, slug=TRIGGER, version=3):
        data = {"sender": "ann@example.com", "subject": id_} if data is None else data
        about = {"trigger_id": "ti_1", "connection_id": "ca_1"}
        payloads = {
            1: {"trigger_name": slug, **about, "payload": data, "log_id": "log_1"},
            2: {"type": slug.lower(), "timestamp": "", "log_id": "log_1", "data": {**data, **about, "user_id": USER}},
            3: {"id": id_, "type": kind, "metadata": {**about, "trigger_slug": slug, "user_id": USER}, "data": data},
        }
        body, now = json.dumps(payloads[version]), str(int(time.time()))
        signature = base64.b64encode(hmac.digest(secret.encode(), f"{id_}.{now}.{body}".encode(), "sha256")).decode()
        headers = {"webhook-id": id_, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(from_environment())) as client:
            return (await client.post("http://localhost/webhook", content=body, headers=headers)).status_code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMPOSIO_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr("examples.webhook.app.Composio", fake.client)
    return send


@pytest.mark.parametrize("version", [2, 3])
async def test_three_deliveries_of_one_event_act_once(deliver, fake, apps, version):
    fake.latency, deliver = 0.05, partial(deliver, version=version)
    assert [*await asyncio.gather(deliver(), deliver()), await deliver()] == [200, 200, 200]
    assert posts(apps) == [("support", "Email from ann@example.com: evt_1")]
    assert (await deliver("evt_2"), len(posts(apps))) == (200, 2)


async def test_only_a_signed_trigger_event_that_fits_the_recipe_runs_it(deliver, apps):
    codes = [
        await deliver(secret="wrong"),
        await deliver(kind="composio.connected_account.expired"),
        await deliver(slug="GMAIL_EMAIL_SENT_TRIGGER"),
        await deliver(slug="GMAIL_EMAIL_SENT_TRIGGER", version=2),
        await deliver(data={}),
        await deliver(version=1),
    ]
    assert (codes, posts(apps)) == ([401, 204, 204, 204, 422, 422], [])


async def test_a_delivery_that_fell_short_can_be_made_again(deliver, fake, apps):
    fake.fail("SLACK_SEND_MESSAGE", "refuse")
    assert ([await deliver(), await deliver()], len(posts(apps))) == ([503, 200], 1)
