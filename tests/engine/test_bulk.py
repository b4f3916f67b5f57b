"""Bulk calls: `for_each`."""

import pytest

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import ALL_MAIL, APPROVE, SEARCH_ARCHIVE, SEARCH_MAIL, search
from .test_lists import ALL_ROWS, SEARCH_ROWS, rows_app

ARCHIVE = call(
    "for_each",
    sql="select messageId from r1",
    tool="GMAIL_BATCH_MODIFY_MESSAGES",
    arguments={"removeLabelIds": ["INBOX"]},
    collect="messageIds",
)


def mail_each(sql="select 'n' || id || '@example.com' as recipient_email from r1", body="Hello there", **more):
    return call("for_each", sql=sql, tool="GMAIL_SEND_EMAIL", arguments={"subject": "Hi", "body": body}, **more)


@pytest.mark.parametrize("fake", [1_200], indirect=True)
def test_archiving_1200_emails_is_one_turn_one_approval_and_two_requests(drive, fake, apps):
    agent = drive([SEARCH_ARCHIVE, ALL_MAIL, ARCHIVE, "Archived."])
    (request,) = agent.ask()["question"]["action_requests"]
    assert (request["name"], request["args"]["count"]) == ("GMAIL_BATCH_MODIFY_MESSAGES", 1_200)
    assert apps.gmail.messages[0]["subject"] in request["description"]
    assert agent.resume(APPROVE)["skill_status"] == "completed"
    assert [len(each["messageIds"]) for each in fake.calls("GMAIL_BATCH_MODIFY_MESSAGES")] == [1_000, 200]
    assert not any("INBOX" in message["labelIds"] for message in apps.gmail.messages)


def test_every_row_is_checked_before_the_first_is_sent(drive, fake):
    rows_app(fake)
    bad = mail_each("select 'a@example.com' as recipient_email, iif(id = 44, 'maybe', 0) as is_html from r1")
    agent = drive([SEARCH_ROWS, ALL_ROWS, bad, "ok"], writes="allow")
    assert (agent.ask()["skill_status"], fake.calls("GMAIL_SEND_EMAIL")) == ("partial", [])
    assert "Row 45: is_html" in agent.told


def test_a_failure_at_row_600_is_reported_and_a_repeat_sends_only_that_row(drive, fake, apps):
    rows_app(fake, total=700, size=700)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", after=599, message="bounced")
    agent = drive([SEARCH_ROWS, ALL_ROWS, mail_each(), mail_each(), "Sent."], writes="allow")
    out = agent.ask()
    report = agent.model.prompts[3].messages[-1].text
    assert "699 ok, 1 failed" in report
    assert "r2.600 failed" in report
    assert [row["row"] for row in out["skill_results"]["r2"]["items"] if row["outcome"] != "ok"] == [600]
    assert (len(apps.gmail.sent), len(fake.calls("GMAIL_SEND_EMAIL")), out["skill_status"]) == (700, 701, "completed")


def test_a_lost_reply_stops_a_bulk_call_until_a_person_skips_that_row(drive, fake, apps):
    rows_app(fake, total=10)
    fake.fail("GMAIL_SEND_EMAIL", "drop", after=3)
    agent = drive([SEARCH_ROWS, ALL_ROWS, mail_each(), mail_each(), "Sent."], writes="allow")
    assert agent.ask()["question"]["arguments"]["recipient_email"] == "n3@example.com"
    assert len(apps.gmail.sent) == 4
    assert agent.resume({"action": "skip"})["skill_status"] == "partial"
    assert [sent["recipient_email"] for sent in fake.calls("GMAIL_SEND_EMAIL")] == [
        f"n{n}@example.com" for n in range(10)
    ]


def test_a_bulk_call_that_keeps_failing_gives_up(drive, fake):
    rows_app(fake)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", times=None)
    drive([SEARCH_ROWS, ALL_ROWS, mail_each(), "No."], writes="allow").ask()
    assert len(fake.calls("GMAIL_SEND_EMAIL")) == 5


def test_an_incomplete_source_is_refused_until_acknowledged(drive, fake):
    rows_app(fake)
    agent = drive([SEARCH_ROWS, call("DB_LIST_ROWS"), mail_each(), mail_each(accept_incomplete=True), "All sent!"])
    assert "INCOMPLETE" in agent.ask()["question"]["action_requests"][0]["description"]
    assert "r1 is incomplete" in agent.told
    assert (agent.resume(APPROVE)["skill_status"], len(fake.calls("GMAIL_SEND_EMAIL"))) == ("partial", 20)


def test_a_bulk_call_past_the_limit_or_with_one_denied_row_sends_nothing(drive, fake):
    rows_app(fake)
    turns = [SEARCH_ROWS, ALL_ROWS, mail_each(), "No."]
    drive(turns, writes="allow", limits=Limits(bulk_calls=44)).ask()
    drive(turns, writes=lambda write: "deny" if "n44@" in str(write) else "allow").ask()
    assert fake.calls("GMAIL_SEND_EMAIL") == []


def test_reads_for_each_row(drive, apps):
    each = call("for_each", sql="select messageId as message_id from r1", tool="GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID")
    out = drive([SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=20), each, "Read."]).ask()
    subjects = [row["data"]["subject"] for row in out["skill_results"]["r2"]["items"]]
    assert (subjects, out["skill_status"]) == ([m["subject"] for m in apps.gmail.messages[:20]], "completed")


def test_a_broken_bulk_call_made_again_in_other_words_sends_only_what_is_missing(drive, fake, apps):
    rows_app(fake, total=5)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", after=2)
    drive([SEARCH_ROWS, ALL_ROWS, mail_each(), mail_each(body="Other words"), "Sent."], writes="allow").ask()
    assert [sent["recipient_email"][:2] for sent in fake.calls("GMAIL_SEND_EMAIL")] == [
        "n0",
        "n1",
        "n2",
        "n3",
        "n4",
        "n2",
    ]


def test_rows_with_one_target_are_told_apart_by_their_columns(drive, fake, apps):
    rows_app(fake, total=3)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", after=1)
    sql = "select 'ops@example.com' as recipient_email, 'Row ' || id as subject from r1"
    drive([SEARCH_ROWS, ALL_ROWS, mail_each(sql), mail_each(sql, "Other words"), "Sent."], writes="allow").ask()
    assert [sent["subject"] for sent in fake.calls("GMAIL_SEND_EMAIL")] == ["Row 0", "Row 1", "Row 2", "Row 1"]


def test_gathered_rows_are_not_sent_again_in_other_batches(drive, fake, apps):
    append = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"
    constants = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}

    def rows(size):
        return call(
            "for_each", sql="select id from r1", tool=append, arguments=constants, collect="values", batch_size=size
        )

    rows_app(fake, total=10)
    fake.fail(append, "refuse", after=1)
    both = search("list rows", "append rows to a Google Sheets spreadsheet")
    out = drive([both, ALL_ROWS, rows(4), rows(3), "Added."], writes="allow").ask()
    assert sorted(int(row[0]) for row in apps.sheets.rows["sheet-bugs"]) == list(range(10))
    assert out["skill_status"] == "completed"


def test_equal_rows_of_a_second_bulk_call_are_meant(drive, fake, apps):
    def rows(sql):
        constants = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}
        return call(
            "for_each", sql=sql, tool="GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND", arguments=constants, collect="values"
        )

    rows_app(fake, total=5)
    both = search("list rows", "append rows to a Google Sheets spreadsheet")
    drive(
        [both, ALL_ROWS, rows("select 'x' from r1 where id < 2"), rows("select 'x' from r1 where id > 1"), "ok"],
        writes="allow",
    ).ask()
    assert apps.sheets.rows["sheet-bugs"] == [["x"]] * 5


def test_rows_reworded_in_the_sql_are_told_apart_by_their_place(drive, fake):
    rows_app(fake, total=3)
    fake.fail("GMAIL_SEND_EMAIL", "refuse", after=1)
    first, second = (
        mail_each(f"select 'ops@example.com' as recipient_email, '{word} ' || id as subject from r1")
        for word in ("Row", "Item")
    )
    drive([SEARCH_ROWS, ALL_ROWS, first, second, "Sent."], writes="allow").ask()
    assert [sent["subject"] for sent in fake.calls("GMAIL_SEND_EMAIL")] == ["Row 0", "Row 1", "Row 2", "Item 1"]
