"""Replies, through the real SDK, and what each is taken to mean. The expected meanings are model-labelled."""

import json

import pytest

from langchain_composio_skills.gateway import read_data
from langchain_composio_skills.gateway.replies import read_exception, read_response
from langchain_composio_skills.testing import FakeComposio
from langchain_composio_skills.testing.faults import SHAPES
from tests.real_data import DATA, needs_data

TOOL, SEND = "APP_DO", "SLACK_SEND_MESSAGE"
HELLO = {"channel": "eng", "text": "hello"}

DONE = [
    {},
    {"id": 1, "errors": [], "error": None},
    {"ok": True, "warning": "missing_charset", "message": {"text": "Error: the deploy failed"}},
    {"success": True, "message": "Could not find an old one, so a new one was made"},
    {"status": "cancelled"},
    {"order_id": 7, "status": "Cancelled"},
    {"login_status": False},
    {"id": "e", "attendees": [{"email": "a@example.com", "responseStatus": "declined"}]},
    {"message": "Imported 5 rows, 0 failed"},
    {"code": 10000, "msg": "Success", "total": 3, "succeeded": 3},
    {"result": "'error.log' removed"},
    {"message": "Error report submitted"},
    {"status": "Failed jobs deleted"},
    {"errcode": 0, "errmsg": "ok"},
    {"error": {"code": 0, "message": "Success"}},
    {"error": False, "hasErrors": False, "numErrors": 0, "failed": [], "failure_reason": None},
    {"data": {"issueCreate": {"success": True, "issue": {"id": "a"}, "userErrors": []}}},
    {"results": [{"id": 1, "status": 201}, {"id": 2, "status": 200}]},
    {"id": 1, "title": "Error 500: not found", "body": '{"error": "boom"}', "labels": [{"name": "failed"}]},
    {"id": 1, "deleted": False, "code": 404, "type": "error", "message": "Failed to start"},
    {"id": "rec1", "fields": {"Status": "Failed", "Error": "disk full"}},
    {"id": 1, "on_error": "stop", "last_error": "timeout", "failed_login_attempts": 3, "failure_url": "/sorry"},
]
REFUSED = [
    {"status": "failed"},
    {"Status": "FAILURE", "Message": "no"},
    {"error": "channel_not_found"},
    {"status_code": 403},
    {"statusCode": "422"},
    {"success": "false"},
    {"isSuccess": False, "errorMessage": "no", "requestId": "r1"},
    {"ok": False, "error": "missing_scope", "needed": "chat:write", "response_metadata": {"messages": ["no"]}},
    {"booking_status": False, "error": "Insufficient funds"},
    {"response_data": {"result": {"ok": False}}},
    {"body": '{"error": {"message": "no"}}'},
    {"error": {"code": 400, "message": "no", "errors": [{"reason": "invalid"}], "status": "INVALID_ARGUMENT"}},
    {"object": "error", "status": 400, "code": "validation_error", "message": "no"},
    {"code": 403, "message": "Not for you"},
    {"meta": {"code": 400}, "data": None},
    {"errcode": 40003, "errmsg": "no"},
    {"errorMessages": [], "errors": {"summary": "is required"}},
    {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no"}},
    {"data": None, "errors": [{"message": "no"}]},
    {"data": {"create": None}, "errors": [{"message": "no", "path": ["create"]}]},
    {"data": {"productCreate": {"product": None, "userErrors": [{"field": ["title"], "message": "is blank"}]}}},
    {"results": [{"success": False, "errors": ["no"]}, {"success": False, "errors": ["no"]}]},
    {"result": "Error: not enough seats"},
    {"error": "Validation failed", "details": [{"field": "email", "rule": "required"}]},
    {"type": "about:blank", "title": "Forbidden", "status": 403},
    {"success": False, "data": {"message": "Invalid address"}},
]
IN_DOUBT = [
    {"id": 1, "success": False},
    {"name": "nightly", "status": "failed"},
    {"sid": "SM1", "status": "undelivered"},
    {"ok": True, "error": "could not notify"},
    {"ok": False, "error": "fatal_error"},
    {"ok": False, "error": "internal_error"},
    {"status_code": 502},
    {"status_code": 413},
    {"status_code": 207},
    {"error": {"code": 503, "message": "Later"}},
    {"status": "PARTIAL_SUCCESS"},
    {"numErrors": 1},
    {"total": 3, "succeeded": 2},
    {"code": 99991663, "msg": "param is wrong"},
    {"jobStatus": "FAILED"},
    {"title": "nightly", "success": False},
    {"processed": [{"id": 1}, {"id": 2, "error": "locked"}]},
    {"sent": False},
    {"status": False, "message": "no"},
    {"message": "Not Found"},
    {"FailedRecordCount": 2},
    {"UnprocessedItems": {"table": [{"PutRequest": {"n": 1}}]}},
    {"errors": [{"index": 2, "message": "no"}]},
    {"created": 3, "errors": ["no"]},
    {"success": 2, "failure": 1},
    {"data": {"a": {"title": "made"}, "b": None}, "errors": [{"message": "no"}]},
    {"id": "batch", "responses": [{"status": 201}, {"status": 403}]},
    {"results": [{"id": 1}, {"error": "rate limited"}]},
    {"results": [{"id": 1}, {"error": "invalid_auth"}]},
]
FAILED_READS = [
    {"ok": False, "error": "missing_scope", "acceptedScopes": "x"},
    {"error": "no"},
    {"success": False, "message": "no"},
    {"response_data": {"status_code": 403}},
    {"data": None, "errors": [{"message": "no"}]},
    {"status": "error", "message": "No such table"},
]
READS_ABOUT_FAILURE = [
    {"status": "failed"},
    {"status": "failed", "successful": False, "error": "rate limit exceeded"},
    {"id": 7, "success": False, "error": "invalid_grant"},
    {"url": "https://example.com", "status_code": 500, "error": "Internal Server Error"},
    {"errors": [{"message": "not found"}, {"message": "token_revoked"}]},
    {"runs": [{"status": "error", "error": "timeout"}]},
    {"result": "Error: the first line of a log"},
    {"success": False},
]
WORDS = {
    "failed": [
        "deadline must be in the future",
        "timeout must be a number",
        "Invalid value for timeout_seconds",
        "rate_limit must be positive",
        "Invalid request data provided: timed out is not one of the states",
        "quota exceeded",
        "Daily rate limit exceeded",
        "Stripe API error (400): Must provide price",
        "Permission denied",
        "A label with that name already exists",
        "Failed to download file with s3key a/b",
        "The page token has expired",
        "Invalid page token",
        "Sync token is no longer valid",
        "Unknown parameter: colour",
        "Tool APP_DO not found",
        "Tool router session trs_1 not found",
    ],
    "unknown": [
        "fatal_error",
        "DEADLINE_EXCEEDED",
        "upstream request timed out",
        "ReadTimeout",
        "read ECONNRESET",
        "HTTP 503",
        "Unknown error",
        "Failed to parse the response",
        "1 out of 3 tools failed",
        "'NoneType' object has no attribute 'get'",
        "Expecting value: line 1 column 1 (char 0)",
        "TypeError: Cannot read properties of undefined (reading 'id')",
        "format() missing 1 required positional argument: 'id'",
        "1 validation error for SendEmailResponse: id is required",
        "No message id found in the response",
        "KeyError: 'no active connection'",
        "KeyError: 429",
        "AttributeError: 'Reply' object has no attribute 'rate_limit'",
        "The issue was created but the label was not found",
        "[Errno 2] No such file or directory: 'out.json'",
    ],
    "no_connection": [
        "token_revoked",
        "invalid_auth",
        "not_authed",
        "invalid_grant: Token has been expired or revoked.",
        "InvalidAuthenticationToken",
        "Bad credentials",
        "The access token expired",
        "401 Client Error: Unauthorized for url",
    ],
    "failed transient rate_limited": [
        "ratelimited",
        "userRateLimitExceeded",
        "429 Too Many Requests",
        "Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute per user'",
        "THROTTLED",
    ],
    "failed not_found": [
        "channel_not_found",
        "itemNotFound",
        "cat: a.txt: No such file or directory",
        "That order does not exist",
        "The folder doesn't exist",
        "no user matches that address",
        "Could not find page",
        "unknown order id",
        "No contact found",
        "Checkout session not found",
        "HTTP 404",
    ],
    "unknown too_large": ["Upstream_PayloadTooLarge"],
}


@pytest.fixture
def fake():
    fake = FakeComposio()
    fake.add_tool(TOOL, lambda arguments: {}, no_auth=True)
    return fake


@pytest.fixture
def send(fake):
    session = fake.client().sessions.create(user_id="u1")

    def send(slug=TOOL, arguments=None, *, write=True):
        try:
            response = session.execute(slug, arguments=arguments or {})
        except Exception as error:
            return read_exception(error, write=write)
        return read_response(response, write=write, arguments=arguments)

    return send


@pytest.fixture
def reply(fake, send):
    def reply(data, error=None, **options):
        fake.fail(TOOL, "reply", data=data, error=error)
        return send(**options)

    return reply


def meaning(reply):
    flags = (name for name in ("transient", "rate_limited", "not_found", "too_large") if getattr(reply, name))
    return " ".join([reply.kind, *flags])


def rows(**tables):
    return [pytest.param(data, kind, id=json.dumps(data)[:60]) for kind, table in tables.items() for data in table]


@pytest.mark.parametrize(("data", "kind"), rows(ok=DONE, failed=REFUSED, unknown=IN_DOUBT))
def test_a_writes_reply(reply, data, kind):
    got = reply(data)
    assert (got.kind, got.data, bool(got.error), bool(got.log_id)) == (kind, data, kind != "ok", True)
    assert read_data({"response": {"output": [data]}}, write=True).kind in (
        {"ok"} if kind == "ok" else {kind, "unknown"}
    )


@pytest.mark.parametrize(("data", "kind"), rows(ok=READS_ABOUT_FAILURE + DONE, failed=FAILED_READS))
def test_a_reads_reply(reply, data, kind):
    assert reply(data, write=False).kind == kind


@pytest.mark.parametrize(("error", "expected"), [(error, key) for key, errors in WORDS.items() for error in errors])
def test_an_errors_words_mean_the_same_wherever_they_stand(reply, error, expected):
    replies = [reply({}, error), reply({"message": error, "status_code": 200}, error), reply({"error": error})]
    assert [meaning(each) for each in replies] == [expected] * 3


@pytest.mark.parametrize("error", ["", "'id'", "Oops", "3 out of 3 tools failed", "The amount is above 500", "失败"])
@pytest.mark.parametrize("shape", ["nothing", "no status", "status 200", "repeated", "flag"])
def test_a_failure_that_nobody_recognises_leaves_a_write_in_doubt(reply, shape, error):
    data = {
        "nothing": {},
        "no status": {"message": error, "status_code": None},
        "status 200": {"message": error, "status_code": 200},
        "repeated": {"error": error},
        "flag": {"successful": False},
    }[shape]
    assert (reply(data, error).kind, reply(data, error, write=False).kind) == ("unknown", "failed")


@pytest.mark.parametrize(
    ("data", "error", "kind"),
    [
        ({"status_code": 400}, "Oops", "failed"),
        ({"status_code": 400, "body": {"status_code": 503}}, "Oops", "unknown"),
        ({"status_code": 302}, "Oops", "unknown"),
        ({"ok": False, "error": "is_archived"}, "Slack said is_archived", "failed"),
        ({"ok": False, "error": "internal_error"}, "Slack said no", "unknown"),
        ({"status_code": None}, "Invalid request data provided\n- TypeError is not one of the labels", "failed"),
        ({}, "[Session Restriction] Not in this session", "blocked"),
        ({"status_code": 500}, "[Session Restriction] Not in this session", "unknown"),
        ({"results": [{"id": 1}, {"error": "no"}]}, "[Session Restriction] Not in this session", "unknown"),
    ],
)
def test_what_counts_as_evidence_that_a_write_changed_nothing(reply, data, error, kind):
    got = reply(data, error)
    assert (got.kind, got.stop) == (kind, "Restriction" in error)


@pytest.mark.parametrize(
    ("arguments", "data", "kind"),
    [
        ({"success": False}, {"id": 1, "success": False}, "ok"),
        ({"new_status": "failed"}, {"id": 1, "status": "FAILED"}, "ok"),
        ({"job": "a", "error": "disk full"}, {"job": "a", "error": "disk full"}, "ok"),
        ({"event": {"status_code": 500}}, {"id": 1, "event": {"status_code": 500}}, "ok"),
        ({"text": "Error: disk full"}, {"message": "Error: disk full"}, "ok"),
        ({"text": '{"ok": false}'}, {"text": '{"ok": false}'}, "ok"),
        ({"success": False}, {"success": False}, "unknown"),
        ({"status": "failed"}, {"id": 1, "status": "failed", "error": "locked"}, "unknown"),
        ({"ids": ["a", "b"]}, {"errors": [{"id": "a", "message": "locked"}]}, "unknown"),
        ({"text": "locked"}, {"error": "locked"}, "failed"),
        ({"access_token": "x"}, {"error": "Invalid access token"}, "failed"),
    ],
)
def test_a_reply_is_read_beside_its_arguments(reply, arguments, data, kind):
    assert reply(data, arguments=arguments).kind == kind


@pytest.mark.parametrize(
    ("fault", "details", "of_write", "of_read"),
    [
        ("too_large", {}, "unknown too_large", "failed too_large"),
        ("refuse", {"status": 413}, "unknown too_large", "failed too_large"),
        ("fatal_error", {}, "unknown", None),
        ("refuse", {"message": "fatal_error"}, "unknown", None),
        ("refuse", {"message": "timeout is not allowed here"}, "failed", None),
        ("expired", {}, "no_connection", None),
        ("revoked", {}, "no_connection", None),
        (410, {"message": "This tool has been retired"}, "failed", None),
        (404, {"message": "Tool SLACK_SEND_MESSAGE not found"}, "failed", None),
        ("refuse", {"status": 404}, "failed not_found", None),
        ("quota", {}, "failed transient rate_limited", None),
        (429, {}, "failed transient rate_limited", None),
        ("drop", {}, "unknown", None),
        (408, {"message": "No active connection answered"}, "unknown", "no_connection"),
        ("refuse", {"message": "Oops"}, "failed", None),
        ("blocked", {}, "blocked", None),
        ("response_blocked", {}, "unknown", "blocked"),
    ],
)
@pytest.mark.parametrize("write", [True, False])
def test_the_services_faults(fake, send, fault, details, of_write, of_read, write):
    fake.fail(SEND, fault, **details)
    assert meaning(send(SEND, HELLO, write=write)) == (of_write if write else of_read or of_write)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_refusal_keeps_its_reason(fake, send, shape):
    fake.fail(SEND, "refuse", shape=shape, message="The channel is read-only")
    got = send(SEND, HELLO)
    assert (got.kind, "The channel is read-only" in got.error, fake.apps("u1").slack.posted) == ("failed", True, [])


@pytest.mark.parametrize(
    ("error", "seconds"), [("try again in 250ms", 0.25), ("Retry after 2 minutes", 120), ("", None)]
)
def test_a_rate_limit_says_how_long(reply, error, seconds):
    assert reply({"error": f"Rate limit. {error}"}).retry_after == seconds


@pytest.mark.parametrize("error", [None, "The batch failed"])
def test_a_batch_that_half_worked_says_which_half(reply, error):
    data = {"results": [{"id": "a1"}, {"error": "duplicate"}, {"id": "c3", "owner": {"id": 9}}]}
    got = reply(data, error)
    assert (got.kind, got.data) == ("unknown", data)
    assert got.error.endswith("Refused: results[1] (duplicate). Not refused: results[0] (id: a1); results[2] (id: c3).")


def test_both_halves_of_a_long_batch_fit_in_the_error(reply):
    got = reply({"results": [{"id": n} if n % 2 else {"error": f"no {n}"} for n in range(2_000)]})
    assert (got.error.count("(1000 in all)"), len(got.error) <= 1_500) == (2, True)


def test_a_refusal_counts_at_any_depth(reply):
    data = {"ok": False}
    for _ in range(400):
        data = {"inner": data}
    assert reply(data).kind == "failed"


@pytest.mark.parametrize(
    ("data", "kind"),
    [(None, "ok"), ("Sent", "ok"), ("Error: no seats", "failed"), ([{"id": 1}, {"ok": False}], "unknown")],
)
def test_plain_data_need_not_be_an_object(data, kind):
    assert read_data(data, write=True).kind == kind


@needs_data
@pytest.mark.parametrize(
    ("name", "kind"), [("ok-gmail-send", "ok"), ("ok-2025", "ok"), ("partly-failed-2025", "unknown")]
)
def test_captured_batches(reply, name, kind):
    capture = json.loads((DATA / "replies" / f"multi_execute-{name}.json").read_text())
    assert reply(capture["data"], capture.get("error")).kind == kind


@needs_data
@pytest.mark.parametrize(
    "name",
    ["checkout-session-validation", "invoice-provider-400", "payment-link-provider-400", "payment-link-validation"],
)
def test_captured_refusals(reply, name):
    capture = json.loads((DATA / "replies" / f"multi_execute-error-stripe-create-{name}.partial.json").read_text())
    response = capture["data"]["results"][0]["response"]
    assert reply(response["data"], response["error"]).kind == "failed"


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("Unknown status", "unknown"),
        ("unknown issue occurred", "unknown"),
        ("Unrecognized response from Gmail", "unknown"),
        ("Response is missing field 'id'", "unknown"),
        ("Message sent. Label 'x' not found", "unknown"),
        ("Could not find message after sending", "unknown"),
        ("Email delivered; failed to save copy to Sent: permission denied", "unknown"),
        ("Unknown channel", "failed"),
        ("The email could not be sent: permission denied", "failed"),
        ("Not created: title is required", "failed"),
    ],
)
def test_a_refusal_of_something_after_the_write_is_no_evidence_against_the_write(error, kind):
    fake = FakeComposio()
    fake.fail(SEND, "reply", data={}, error=error)
    response = fake.client().sessions.create(user_id="u1").execute(SEND, arguments=HELLO)
    assert read_response(response, write=True, arguments=HELLO).kind == kind
