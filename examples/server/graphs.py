"""The graphs that langgraph.json serves. docs/deploying.md lists the environment variables.

They carry no checkpointer and no store, because the server supplies both.
"""

import os
from pathlib import Path
from typing import Any, Literal

from langchain.agents import create_agent

from langchain_composio_skills import SetupError, WriteCall, create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.templates import create_collector, create_digest, create_planner, create_replay

APPEND, POST = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND", "SLACK_SEND_MESSAGE"

model: Any = os.environ.get("COMPOSIO_SKILLS_MODEL")
composio = None
defaults: dict[str, str] = {}
user = os.environ.get("COMPOSIO_SKILLS_USER")

if os.environ.get("COMPOSIO_SKILLS_FAKE") == "1":
    from examples.server import fakes

    model, composio, defaults = model or fakes.model, fakes.composio, fakes.DIGEST
    user = user or "demo"
elif not model:
    raise SetupError(
        'Set COMPOSIO_SKILLS_MODEL to "provider:name", or COMPOSIO_SKILLS_FAKE=1 to run on fake apps with no keys.'
    )

repo, sheet, channel = (
    os.environ.get(f"COMPOSIO_SKILLS_{name}") or defaults.get(name) for name in ("REPO", "SHEET", "CHANNEL")
)


def only_to_the_named_places(write: WriteCall) -> Literal["allow", "deny"]:
    """Nobody is there to approve, so an issue's text must not be able to send the digest elsewhere."""
    if write["tool"] == APPEND:
        return "allow" if write["arguments"].get("spreadsheetId") == sheet else "deny"
    return "allow" if str(write["arguments"].get("channel")).lstrip("#") == str(channel).lstrip("#") else "deny"


# A chat UI sends no context, so these two act as `user` unless the run or the server names another.
agent = create_skill_agent(model, composio=composio, user_id=user, chat_ui=True)
chat = create_agent(model, middleware=[SkillMiddleware(composio=composio, user_id=user, chat_ui=True)])
planner = create_planner(model, composio=composio)
collector = create_collector(composio=composio)
# For the server's cron: a recipe has no model to sway, so its writes need nobody's approval.
bug_count = create_replay(
    Path(__file__).with_name("bug_count.yaml"), composio=composio, writes="allow", interactive=False
)
_digest = create_digest(
    model,
    composio=composio,
    sources=[f"All open bugs in the GitHub repository {repo}"],
    deliver=[APPEND, POST],
    system_prompt=(
        f"Append one row per bug (number, title, link) to the spreadsheet with the id {sheet}. "
        f"Then post one short summary to the Slack channel {channel}."
    ),
    writes=only_to_the_named_places,
    interactive=False,
)


def digest() -> Any:
    """A factory, so that a server with no digest set up still serves the other graphs."""
    if not (repo and sheet and channel):
        raise SetupError("The digest needs COMPOSIO_SKILLS_REPO, COMPOSIO_SKILLS_SHEET and COMPOSIO_SKILLS_CHANNEL.")
    return _digest
