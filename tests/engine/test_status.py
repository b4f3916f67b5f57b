"""The status: what makes a failure good, and what does not."""

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import (
    ALL_MAIL,
    FIND,
    SEARCH_ARCHIVE,
    SEARCH_SEND,
    SEARCH_SLACK,
    answer,
    email,
    post,
    search,
)
from .test_bulk import ARCHIVE, mail_each
from .test_lists import ALL_ROWS, SEARCH_ROWS, rows_app

MODIFY = "GMAIL_BATCH_MODIFY_MESSAGES"


def status(drive, turns, request="Do it", **options):
    return drive([*turns, "Done!"], writes="allow", **options).ask(request)["skill_status"]


def issue(title):
    return call("GITHUB_CREATE_AN_ISSUE", owner="acme", repo="api", title=title)


def test_a_channel_sent_back_by_name_and_posted_by_id(drive, apps):
    (eng,) = [channel["id"] for channel in apps.slack.channels if channel["name"] == "eng"]
    assert status(drive, [SEARCH_SLACK, post(), FIND, post(channel=eng)], "Post in #eng") == "completed"


def test_a_channel_with_a_longer_name_is_another_job(drive, fake):
    fake.fail("SLACK_SEND_MESSAGE", "refuse")
    assert status(drive, [SEARCH_SLACK, FIND, post(), post(channel="eng-alerts")]) == "partial"


def test_another_title_of_the_request_is_another_job(drive, fake):
    fake.fail("GITHUB_CREATE_AN_ISSUE", "refuse")
    turns = [search("create an issue in GitHub"), issue("Login is broken"), issue("Export is slow")]
    assert status(drive, turns, "File 'Login is broken' and 'Export is slow'") == "partial"


def test_other_ids_are_another_job(drive, fake, apps):
    ids = [message["messageId"] for message in apps.gmail.messages]
    fake.fail(MODIFY, "refuse")
    stars = [call(MODIFY, messageIds=some, addLabelIds=["STARRED"]) for some in (ids[:2], ids[2:4])]
    assert status(drive, [SEARCH_ARCHIVE, ALL_MAIL, *stars]) == "partial"


def test_one_email_does_not_stand_in_for_a_bulk_call(drive, fake):
    rows_app(fake)
    assert status(drive, [SEARCH_ROWS, ALL_ROWS, mail_each("select nope from r1"), email()]) == "partial"


@pytest.mark.parametrize(("said", "expected"), [({"replaces": ["r2"]}, "completed"), ({}, "partial")])
def test_a_bulk_call_with_a_corrected_constant_must_say_what_it_replaces(drive, fake, apps, said, expected):
    def file_each(repo, **more):
        constants = {"owner": "acme", "repo": repo}
        return call("for_each", sql="select text as title from r1", tool=issue("").name, arguments=constants, **more)

    rows_app(fake, total=10)
    turns = [search("list rows", "create an issue in GitHub"), ALL_ROWS, file_each("apis"), file_each("api", **said)]
    assert (status(drive, turns), len(apps.github.created)) == (expected, 10)


def test_failed_rows_can_be_retried_from_the_outcome_table(drive, fake, apps):
    rows_app(fake, total=5)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", after=2)
    retry = mail_each("select arguments->>'recipient_email' as recipient_email from r2 where outcome != 'ok'")
    second_mailing = mail_each(body="Another matter")
    assert status(drive, [SEARCH_ROWS, ALL_ROWS, mail_each(), retry, second_mailing]) == "completed"
    assert len(apps.gmail.sent) == 10


def test_a_write_with_broken_arguments_is_on_the_record(drive):
    broken = AIMessage("", invalid_tool_calls=[{"name": "GMAIL_SEND_EMAIL", "args": "{", "id": "c", "error": None}])
    assert status(drive, [SEARCH_SEND, broken]) == "failed"


def test_star_unstar_star_is_not_completed(drive, apps):
    ids = [apps.gmail.messages[0]["messageId"]]
    star, unstar = (call(MODIFY, messageIds=ids, **{key: ["STARRED"]}) for key in ("addLabelIds", "removeLabelIds"))
    assert status(drive, [SEARCH_ARCHIVE, ALL_MAIL, star, unstar, star]) == "partial"


@pytest.mark.parametrize("fake", [250], indirect=True)
def test_a_big_page_size_is_not_the_number_wanted(drive, fake):
    assert status(drive, [SEARCH_ARCHIVE, call("GMAIL_FETCH_EMAILS", max_results=100), ARCHIVE]) == "partial"
    assert fake.calls(MODIFY) == []


def test_a_search_for_something_else_does_not_make_up_for_a_failed_one(drive, fake):
    fake.fail("COMPOSIO_SEARCH_TOOLS", "query_error", index=2, message="offline")
    both = search("fetch emails in Gmail", "post a message to a Slack channel")
    assert status(drive, [both, ALL_MAIL, SEARCH_SEND]) == "partial"


@pytest.mark.parametrize(
    "data",
    [
        {"success": False, "message": "no"},
        {"response_data": {"ok": False}},
        {"data": None, "errors": [{"message": "no"}]},
    ],
)
def test_an_apps_no_inside_composios_yes(drive, fake, data):
    fake.fail("GMAIL_SEND_EMAIL", "reply", data=data)
    assert status(drive, [SEARCH_SEND, email()]) == "failed"


def test_a_read_that_the_app_refuses_inside_composios_yes(drive, fake):
    fake.fail(FIND.name, "reply", data={"ok": False, "error": "missing_scope"})
    assert status(drive, [SEARCH_SLACK, FIND]) == "failed"


def test_a_validation_error_about_a_timeout_argument_is_no_timeout(drive, fake):
    fake.fail("GMAIL_SEND_EMAIL", "reply", data={}, error="Invalid request data provided: timeout must be a number")
    assert status(drive, [SEARCH_SEND, email(), email()]) == "completed"


@pytest.mark.graph_only
def test_the_same_failing_call_is_not_made_for_ever(drive, fake):
    turns = [SEARCH_SLACK, FIND, *[post(channel="nowhere")] * 15]
    assert status(drive, turns, limits=Limits(repairs=2)) == "partial"
    assert len(fake.calls("SLACK_SEND_MESSAGE")) == 4


def test_a_bulk_call_that_is_stopped_says_how_far_it_got(drive, fake):
    rows_app(fake)
    fake.fail("GMAIL_SEND_EMAIL", "blocked", after=20)
    text = answer(drive([SEARCH_ROWS, ALL_ROWS, mail_each()], writes="allow").ask())
    assert '"Gmail: send email" (25 of 45 requests) was blocked' in text
    assert '"Gmail: send email" (20 requests).' in text


def test_a_model_that_goes_round_a_finished_plan_posts_once(drive, apps):
    out = drive([SEARCH_SLACK, *[[FIND, post()]] * 5, "Posted."], writes="allow").ask()
    assert (out["skill_status"], answer(out), len(apps.slack.posted)) == ("completed", "Posted.", 1)
