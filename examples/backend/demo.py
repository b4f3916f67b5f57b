"""The backend with no keys: fake apps, a scripted model, storage in memory, and a made-up token for each tenant.

pip install fastapi uvicorn langchain
uvicorn --factory examples.backend.demo:create_demo
"""

import re
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from examples.backend.app import create_app
from examples.backend.tenants import TENANTS, Member
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from langchain_composio_skills.testing.model import Prompt, Turn

TOKENS = {f"{tenant}-token": Member(tenant, "demo") for tenant in TENANTS}
HELP = "This model is scripted. It knows \"Post 'TEXT' in #CHANNEL\" and \"Email 'TEXT' to ADDRESS\"."


def create_demo() -> FastAPI:
    return create_app(ScriptedModel(play), FakeComposio().client(), InMemorySaver(), InMemoryStore(), authenticate)


async def authenticate(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Member:
    if bearer.credentials not in TOKENS:
        raise HTTPException(401, "Unknown token.")
    return TOKENS[bearer.credentials]


def play(prompt: Prompt) -> Turn:
    """It reads its place from the prompt, so it serves any number of threads."""
    start = max(n for n, message in enumerate(prompt.messages) if message.type == "human")
    request, *since = prompt.messages[start:]
    if since and since[-1].status == "error":
        return "That did not go through."
    if post := re.fullmatch(r"Post '(.+)' in #([\w-]+)", request.text):
        turns = _post(*post.groups())
    elif email := re.fullmatch(r"Email '(.+)' to (\S+)", request.text):
        turns = [_search("send an email with Gmail"), _app("GMAIL_SEND_EMAIL", body=email[1], recipient_email=email[2])]
    else:
        return HELP
    return [*turns, "It has been sent."][sum(message.type == "ai" for message in since)]


def _post(text: str, channel: str) -> list[Turn]:
    def send(prompt: Prompt) -> Turn:
        found = re.search(r"\bC\d{8}\b", prompt.messages[-1].text)
        return _app("SLACK_SEND_MESSAGE", channel=found[0], markdown_text=text) if found else f"There is no #{channel}."

    return [
        _search("post a message to a Slack channel"),
        _app("SLACK_FIND_CHANNELS", query=channel, exact_match=True),
        send,
    ]


def _search(use_case: str) -> Turn:
    return call("search_tools", queries=[{"use_case": use_case}])


def _app(tool: str, **arguments: object) -> Turn:
    return call("call_tool", name=tool, arguments=arguments)
