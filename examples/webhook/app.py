"""Runs a recipe for each event of a Composio trigger.

    pip install starlette uvicorn
    COMPOSIO_API_KEY=... COMPOSIO_WEBHOOK_SECRET=... uvicorn --factory examples.webhook.app:from_environment

Composio delivers an event at least once. The event's id is the task's id, so the journal in the store makes every
delivery after the first give the first one's outcome, even if they arrive together. Every trigger's events come
to the same endpoint, in the payload version that the organisation has chosen: V2 or V3, since V1 names no user.
"""

import logging
import os
import sqlite3
from pathlib import Path
from typing import Any

from composio import Composio
from composio.exceptions import ValidationError, WebhookPayloadError, WebhookSignatureVerificationError
from langgraph.store.base import BaseStore
from langgraph.store.sqlite import SqliteStore
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from langchain_composio_skills import RecipeError
from langchain_composio_skills.templates import create_replay

RECIPE = Path(__file__).with_name("announce_email.yaml")
TRIGGER = "GMAIL_NEW_GMAIL_MESSAGE"


def create_app(composio: Any, secret: str, store: BaseStore) -> Starlette:
    replay = create_replay(RECIPE, composio=composio, writes="allow", store=store)

    async def receive(request: Request) -> Response:
        try:
            parsed = composio.triggers.parse(body=await request.body(), headers=request.headers, verify_secret=secret)
        except (WebhookSignatureVerificationError, ValidationError, WebhookPayloadError, UnicodeDecodeError):
            return Response(status_code=401)
        event = parsed["payload"]  # the same in every version; its id is the trigger's, not the event's
        if event["trigger_slug"].upper() != TRIGGER:
            return Response(status_code=204)
        if not event["user_id"]:
            return JSONResponse({"error": "The event names no user. Choose payload version V2 or V3."}, 422)
        event_id = parsed["raw_payload"].get("id") or request.headers["webhook-id"]  # V2 has it only in the header
        given = {"inputs": {"event": event["payload"]}, "skill_task_id": event_id}
        try:
            output = await replay.ainvoke(given, context={"user_id": event["user_id"]})
        except RecipeError as error:
            return JSONResponse({"error": str(error)}, 422)
        status = output["skill_status"]
        if status != "completed":
            logging.warning("Event %s ended as %s: %s", event_id, status, output["skill_reason"])
        # An error invites another delivery, which goes on from the journal.
        return JSONResponse({"status": status}, 200 if status == "completed" else 503)

    return Starlette(routes=[Route("/webhook", receive, methods=["POST"])])


def from_environment() -> Starlette:
    store = SqliteStore(sqlite3.connect("journal.db", check_same_thread=False, isolation_level=None))
    store.setup()
    return create_app(Composio(), os.environ["COMPOSIO_WEBHOOK_SECRET"], store)
