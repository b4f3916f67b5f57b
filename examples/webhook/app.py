"""Runs a recipe for each event of a Composio trigger.

    pip install starlette uvicorn
    COMPOSIO_API_KEY=... COMPOSIO_WEBHOOK_SECRET=... uvicorn --factory examples.webhook.app:from_environment

Composio delivers an event at least once. The event's id is the task's id, so the journal in the store makes every
delivery after the first give the first one's outcome, even if they arrive together.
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


def create_app(composio: Any, secret: str, store: BaseStore) -> Starlette:
    replay = create_replay(RECIPE, composio=composio, writes="allow", store=store)

    async def receive(request: Request) -> Response:
        try:
            parsed = composio.triggers.parse(body=await request.body(), headers=request.headers, verify_secret=secret)
        except (WebhookSignatureVerificationError, ValidationError, WebhookPayloadError, UnicodeDecodeError):
            return Response(status_code=401)
        event = parsed["raw_payload"]  # the id in parsed["payload"] is the trigger's, the same for every event
        if event.get("type") != "composio.trigger.message":
            return Response(status_code=204)
        given = {"inputs": {"event": event["data"]}, "skill_task_id": event["id"]}
        try:
            output = await replay.ainvoke(given, context={"user_id": event["metadata"]["user_id"]})
        except RecipeError as error:
            return JSONResponse({"error": str(error)}, 422)
        status = output["skill_status"]
        if status != "completed":
            logging.warning("Event %s ended as %s: %s", event["id"], status, output["skill_reason"])
        # An error invites another delivery, which goes on from the journal.
        return JSONResponse({"status": status}, 200 if status == "completed" else 503)

    return Starlette(routes=[Route("/webhook", receive, methods=["POST"])])


def from_environment() -> Starlette:
    store = SqliteStore(sqlite3.connect("journal.db", check_same_thread=False, isolation_level=None))
    store.setup()
    return create_app(Composio(), os.environ["COMPOSIO_WEBHOOK_SECRET"], store)
