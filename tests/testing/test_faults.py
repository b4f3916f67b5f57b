import time
from concurrent.futures import ThreadPoolExecutor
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
        (SEND, "refuse", {"shape": "round"}, "Unknown shape"),
        ("COMPOSIO_SEARCH_TOOLS", "disconnect", {}, "no connection to lose"),
    ],
)
def test_a_fault_that_could_not_fire_is_refused(fake, target, fault, details, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fake.fail(target, fault, **details)


@pytest.mark.parametrize("served", [False, True])
def test_a_stall_ends_at_the_timeout_after_its_seconds_or_on_release(fake, served):
    posted = fake.apps("u1").slack.posted
    with fake.serve() if served else nullcontext() as url, ThreadPoolExecutor() as pool:
        where = {"base_url": url} if served else {}
        patient = fake.client(**where).sessions.create(user_id="u1")
        hasty = fake.client(timeout=1, **where).sessions.create(user_id="u1")
        fake.fail(SEND, "stall", seconds=0.01)
        assert patient.execute(SEND, arguments=HELLO).result_type == "completed"
        fake.fail(SEND, "stall", times=None)
        held = pool.submit(patient.execute, SEND, arguments=HELLO)
        with pytest.raises(composio_client.APITimeoutError):
            hasty.execute(SEND, arguments=HELLO)
        assert not held.done()
        fake.release()
        assert (held.result().result_type, len(posted)) == ("completed", 3)


def test_a_413_comes_after_the_write_or_for_large_pages(fake, run):
    fake.fail(SEND, "too_large")
    fake.fail("GMAIL_FETCH_EMAILS", "too_large", over=10, times=None)
    assert len(run("GMAIL_FETCH_EMAILS", max_results=10).data["messages"]) == 10
    for slug, arguments in [(SEND, HELLO), ("GMAIL_FETCH_EMAILS", {"max_results": 11})]:
        with pytest.raises(composio_client.APIStatusError) as caught:
            run(slug, **arguments)
        assert caught.value.status_code == 413
    assert len(fake.apps("u1").slack.posted) == 1


def test_an_expired_account_is_a_410_and_then_inactive(fake, session, run):
    fake.fail(SEND, "expired")
    with pytest.raises(composio_client.APIStatusError) as caught:
        run(SEND, **HELLO)
    assert caught.value.status_code == 410
    assert not session.toolkits(toolkits=["slack"]).items[0].connection.is_active


def test_a_revoked_token_looks_active_until_a_new_sign_in(fake, session, run):
    fake.fail(SEND, "revoked")
    assert run(SEND, **HELLO).data == run("SLACK_LIST_ALL_CHANNELS").data == {"ok": False, "error": "token_revoked"}
    assert session.toolkits(toolkits=["slack"]).items[0].connection.is_active
    run("COMPOSIO_MANAGE_CONNECTIONS", toolkits=["slack"], reinitiate_all=True)
    fake.sign_in()
    assert (run(SEND, **HELLO).data["ok"], len(fake.apps("u1").slack.posted)) == (True, 1)


@pytest.mark.parametrize(("seconds", "statuses"), [(600, [None, 429, 429]), (0.001, [None, 429, None])])
def test_a_quota_lasts_for_its_seconds(fake, run, seconds, statuses):
    fake.fail(SEND, "quota", after=1, seconds=seconds)
    for status in statuses:
        assert run(SEND, **HELLO).data.get("status_code") == status
        time.sleep(0.01)


def test_half_a_batch_runs(fake, run):
    messages = fake.apps("u1").gmail.messages[:4]
    fake.fail("GMAIL_BATCH_MODIFY_MESSAGES", "half")
    data = run("GMAIL_BATCH_MODIFY_MESSAGES", messageIds=[m["messageId"] for m in messages], addLabelIds=["X"]).data
    assert ["X" in message["labelIds"] for message in messages] == [True, True, False, False]
    assert [error["index"] for error in data["errors"]] == [2, 3]


@pytest.mark.parametrize(("decision", "posts"), [("approve", 1), ("always_approve", 2), ("deny", 0)])
def test_the_approval_form_and_how_long_its_answer_holds(fake, session, run, decision, posts):
    fake.fail(SEND, "approval", times=None)
    with pytest.raises(ToolInputRequiredError) as asked:
        run(SEND, **HELLO)
    responses = {id_: {"action": "accept", "content": {"decision": decision}} for id_ in asked.value.input_requests}
    session.execute(SEND, arguments=HELLO, input_responses=responses, request_state=asked.value.request_state)
    with nullcontext() if decision == "always_approve" else pytest.raises(ToolInputRequiredError):
        run(SEND, **HELLO)
    with pytest.raises(ToolInputRequiredError):
        fake.client().sessions.create(user_id="u1").execute(SEND, arguments=HELLO)
    assert len(fake.apps("u1").slack.posted) == posts
