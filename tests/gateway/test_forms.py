import json

import pytest
from composio.exceptions import ToolInputRequiredError

from langchain_composio_skills.engine.answers import consents
from langchain_composio_skills.gateway.replies import read_exception
from langchain_composio_skills.testing import FakeComposio
from tests.real_data import DATA, needs_data


def form(fault):
    fake = FakeComposio()
    fake.fail("SLACK_SEND_MESSAGE", fault)
    with pytest.raises(ToolInputRequiredError) as asked:
        fake.client().sessions.create(user_id="u1").execute("SLACK_SEND_MESSAGE", arguments={"channel": "eng"})
    return read_exception(asked.value).data


@pytest.mark.parametrize(
    ("action", "decision", "expected"),
    [
        ("accept", "approve", True),
        ("accept", "always_approve", True),
        ("accept", "deny", False),
        ("accept", "Deny", False),
        ("accept", None, False),
        ("decline", "approve", False),
        ("cancel", None, False),
    ],
)
def test_the_approval_form(action, decision, expected):
    requests = form("approval")
    response = {"action": action, "content": decision and {"decision": decision}}
    assert consents(requests, dict.fromkeys(requests, response)) is expected


def test_any_other_form_needs_only_to_be_accepted():
    requests = form("input_required")
    assert consents(requests, {"confirm": {"action": "accept"}})
    assert not consents(requests | form("approval"), {"confirm": {"action": "accept"}})


@needs_data
def test_the_fakes_approval_form_is_composios():
    (real,) = json.loads((DATA / "replies" / "input_requests-approval.json").read_text()).values()
    (ours,) = form("approval").values()
    assert ours | {"message": ""} == real | {"message": ""}
