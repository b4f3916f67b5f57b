"""Checks of our assumptions against Composio itself:

    COMPOSIO_API_KEY=... COMPOSIO_SKILLS_LIVE=1 pytest tests/live

They only read, as a new user who has no connections. They make sessions, which they delete, and sign-in links, which
nobody opens. With COMPOSIO_SKILLS_LIVE_USER, a user whose Gmail is connected, they also page through three emails.
"""

import os
import uuid
from pathlib import Path

import httpx
import pytest
from composio import Composio


def pytest_collection_modifyitems(items):
    wanted = os.environ.get("COMPOSIO_SKILLS_LIVE") == "1" and os.environ.get("COMPOSIO_API_KEY")
    on_loopback = httpx.URL(os.environ.get("COMPOSIO_BASE_URL", "")).host == "127.0.0.1"
    for item in items:
        if Path(__file__).parent not in item.path.parents:
            continue
        if not wanted:
            item.add_marker(pytest.mark.skip("reaches Composio: set COMPOSIO_API_KEY and COMPOSIO_SKILLS_LIVE=1"))
        elif not on_loopback:
            item.add_marker(pytest.mark.enable_socket)


@pytest.fixture
def composio():
    return Composio(allow_tracking=False)


@pytest.fixture
def user():
    return f"composio-skills-live-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def new_session(composio):
    """A function from a user id to a session that is deleted after the test."""
    sessions = []

    def create(user_id):
        sessions.append(composio.sessions.create(user_id=user_id))
        return sessions[-1]

    yield create
    for session in sessions:
        session.delete()
