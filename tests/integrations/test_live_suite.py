"""The live suite's own code, run against the fake. This says nothing about the service."""

import os
import re
import subprocess
import sys

import pytest

from langchain_composio_skills.testing import FakeComposio
from tests.live.test_service import OPEN_READ, OPEN_TOOLKIT

from .dev_server import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def service():
    fake = FakeComposio(connected=())
    fake.connect("reader", "gmail")
    fake.add_tool(OPEN_READ, lambda arguments: {"results": [arguments]}, toolkit=OPEN_TOOLKIT, no_auth=True)
    return fake


def run_live_suite(fake, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("COMPOSIO_", "PYTEST_"))}
    with fake.serve() as url:
        environment = {**inherited, "COMPOSIO_BASE_URL": url, "COMPOSIO_API_KEY": fake.api_key, **variables}
        command = [sys.executable, "-m", "pytest", "tests/live", "-q", "-n0", "--disable-plugin-autoload"]
        command += [f"-p{name}" for name in ("no:cacheprovider", "pytest_socket", "timeout", "asyncio", "xdist")]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True).stdout


def test_it_passes_only_reads_and_leaves_no_session(service):
    output = run_live_suite(service, COMPOSIO_SKILLS_LIVE="1", COMPOSIO_SKILLS_LIVE_USER="reader")
    assert re.match(r"\d+ passed in", output.splitlines()[-1]), output
    ran = {request.target for request in service.requests if request.ran and request.target.isupper()}
    meta = {f"COMPOSIO_{name}" for name in ("SEARCH_TOOLS", "GET_TOOL_SCHEMAS", "MANAGE_CONNECTIONS")}
    assert ran - meta == {OPEN_READ, "GMAIL_FETCH_EMAILS"}
    assert {session.deleted for session in service.sessions} == {True}


def test_a_key_alone_does_not_start_it(service):
    output = run_live_suite(service)
    assert re.match(r"\d+ skipped in", output.splitlines()[-1]), output
    assert ("COMPOSIO_SKILLS_LIVE=1" in output, service.requests) == (True, [])
