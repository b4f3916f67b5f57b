from contextlib import nullcontext

import composio_client
import pytest
from composio.exceptions import ToolInputRequiredError

SEND = "SLACK_SEND_MESSAGE"
HELLO = {"channel": "eng", "text": "hello"}


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize(
    ("fault", "error", "ran"),
    [
        (503, composio_client.InternalServerError, False),
        ("drop", composio_client.APIConnectionError, True),
        ("timeout", composio_client.APITimeoutError, True),
        ("crash", composio_client.InternalServerError, True),
        ("malformed", composio_client.APIResponseValidationError, True),
    ],
)
def test_faults_on_the_wire(fake, served, fault, error, ran):
    fake.fail(SEND, fault)
    with fake.serve() if served else nullcontext() as url:
        session = fake.client(timeout=2, **({"base_url": url} if served else {})).sessions.create(user_id="u1")
        with pytest.raises(error):
            session.execute(SEND, arguments=HELLO)
        assert (fake.requests[-1].ran, len(fake.apps("u1").slack.posted)) == (ran, ran)
        assert session.execute(SEND, arguments=HELLO).result_type == "completed"


@pytest.mark.parametrize(
    ("fault", "details", "result_type", "ran"),
    [
        ("refuse", {"message": "No"}, "failed", False),
        ("blocked", {"message": "No"}, "blocked", False),
        ("response_blocked", {"message": "No"}, "blocked", True),
        ("reply", {"data": {}, "error": "No"}, "failed", False),
    ],
)
def test_faults_inside_a_reply(fake, run, fault, details, result_type, ran):
    fake.fail(SEND, fault, **details)
    reply = run(SEND, **HELLO)
    assert (reply.result_type, reply.error, len(fake.apps("u1").slack.posted)) == (result_type, "No", ran)


def test_faults_fire_in_turn(fake, run):
    fake.fail(SEND, "refuse", after=1, times=2, message="first")
    fake.fail(SEND, "refuse", after=2, message="second")
    fake.fail(SEND, "refuse", after=5, times=None, message="last")
    assert [run(SEND, **HELLO).error for _ in range(7)] == [None, "first", "first", "second", None, "last", "last"]
    assert fake.calls(SEND) == [HELLO] * 7


def test_a_status_on_a_route_carries_its_details(fake, session):
    fake.fail("toolkits", 429, retry_after=3, suggested_fix="Wait")
    with pytest.raises(composio_client.RateLimitError) as caught:
        session.toolkits()
    assert (caught.value.response.headers["retry-after"], caught.value.details["suggested_fix"]) == ("3", "Wait")


def test_a_connection_expires_for_good(fake, session, run):
    fake.fail(SEND, "disconnect")
    with pytest.raises(composio_client.BadRequestError, match="No active connection"):
        run(SEND, **HELLO)
    assert not session.toolkits(toolkits=["slack"]).items[0].connection.is_active


@pytest.mark.parametrize(("action", "posts"), [("accept", 1), ("decline", 0)])
def test_a_question_stands_until_it_is_answered(fake, session, run, action, posts):
    fake.fail(SEND, "input_required")
    for _ in range(2):
        with pytest.raises(ToolInputRequiredError) as caught:
            run(SEND, **HELLO)
    answer = {"input_responses": {"confirm": {"action": action}}, "request_state": caught.value.request_state}
    session.execute(SEND, arguments=HELLO, **answer)
    with pytest.raises(composio_client.BadRequestError, match="used up"):
        session.execute(SEND, arguments=HELLO, **answer)
    assert len(fake.apps("u1").slack.posted) == posts


@pytest.mark.parametrize(
    ("target", "fault", "details", "message"),
    [
        ("SLACK_SEND", 500, {}, "Unknown target"),
        (SEND, "explode", {}, "Unknown fault"),
        (SEND, "drop", {"message": "x"}, "does not take"),
        ("tags", "refuse", {}, "fault of tools"),
        (SEND, "query_error", {}, "fault of searches"),
        (SEND, "reply", {}, "needs data="),
        ("COMPOSIO_SEARCH_TOOLS", "disconnect", {}, "no connection to lose"),
    ],
)
def test_a_fault_that_could_not_fire_is_refused(fake, target, fault, details, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fake.fail(target, fault, **details)
