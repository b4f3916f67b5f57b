"""Which Composio a command talks to, and as whom."""

import os
from typing import Any

from langchain_composio_skills.cli.terminal import Terminal
from langchain_composio_skills.errors import SetupError

FAKE_USER = "demo"


def composio(terminal: Terminal, fake: bool) -> Any:
    """The `composio=` option: the fake's client, or None for one built from the environment."""
    if fake:
        from langchain_composio_skills.testing import FakeComposio

        terminal.line(("The apps are fakes, and forget everything when this command ends.", "dim"))
        return FakeComposio().client()
    if not os.environ.get("COMPOSIO_API_KEY"):
        raise SetupError("No Composio API key. Set COMPOSIO_API_KEY, or add --fake to try the fake apps.")
    return None


def user_id(user: str | None, fake: bool) -> str:
    if user and user.strip():
        return user
    if fake:
        return FAKE_USER
    raise SetupError("No user. Pass --user ID: the id under which Composio keeps that person's connections.")
