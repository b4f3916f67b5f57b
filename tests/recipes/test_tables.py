"""A recipe's tables have the shape that it expects, or it stops before a write."""

import json

import pytest

from langchain_composio_skills.testing import FakeComposio, call

from ..graph.harness import answer
from .samples import ISSUES, POST, posts, recipe, say

EMAIL = "GMAIL_SEND_EMAIL"
BUGS = {"id": "bugs", "tool": ISSUES, "arguments": {"owner": "acme", "repo": "api", "labels": "bug"}, "fetch": "all"}
SHEET = {"id": "people", "tool": "GOOGLESHEETS_BATCH_GET", "arguments": {"spreadsheet_id": "sheet-bugs"}}
MERGE = {"tool": EMAIL, "sql": "select Email as recipient_email, 'Dear ' || Name || ',' as body from people"}


@pytest.fixture
def fake():
    return FakeComposio(awkward=True)


def test_stated_columns_are_there_on_any_day_and_a_misfit_stops_every_later_step(replay, apps):
    bugs = BUGS | {"columns": {"number": "number", "pull_request": "object?"}}
    job = replay(recipe(bugs, say("hi"), answer="select count(*) from bugs where pull_request is null"))
    assert answer(job.run({})) == "16"
    del apps.github.issues[4:]
    assert answer(job.run({})) == "1"
    apps.github.issues[2]["number"] = "3"
    assert 'Step 1 (bugs): the number of item 1 is "3"' in job.run({})["skill_reason"]
    assert len(posts(apps)) == 2


@pytest.mark.parametrize("paging", [{}, {"page_token": {"type": "string"}}])
def test_one_stated_text_means_no_rows_and_another_stops_it(replay, fake, apps, paging):
    replies = iter(["No events found.", "Calendar is unavailable."])
    fake.add_tool("SLACK_LIST_EVENTS", lambda _: {"result": next(replies)}, input_schema={"properties": paging})
    events = {"id": "events", "tool": "SLACK_LIST_EVENTS", "fetch": "all", "empty": "No events found."}
    count = {"tool": POST, "sql": "select 'eng' as channel, count(title) as text from events"}
    job = replay(recipe(events, count))
    assert [job.run({})["skill_status"] for _ in "ab"] == ["completed", "failed"]
    assert posts(apps) == [("eng", "0")]


def test_a_mail_merge_passes_over_a_blank_row_and_stops_at_a_blank_cell(replay, apps):
    rows = apps.sheets.rows["sheet-bugs"] = [["Name", "Email"], ["", ""], ["Ann", "ann@example.com"]]
    job = replay(recipe(SHEET, MERGE))
    assert job.run({})["skill_status"] == "completed"
    rows.append(["", "bo@example.com"])
    assert "row 2 has no value for body" in job.run({})["skill_reason"]
    assert [sent["body"] for sent in apps.gmail.sent] == ["Dear Ann,"]


def test_an_input_that_is_left_out_spares_only_its_own_column(replay, apps):
    sql = "select 'a@example.com' as recipient_email, :subject as subject, null || coalesce(:subject, '') as body"
    out = replay(recipe({"tool": EMAIL, "sql": sql}, inputs={"subject": {"default": None}})).run({})
    assert ("no value for body" in out["skill_reason"], apps.gmail.sent) == (True, [])


def test_a_list_at_its_stated_cap_stops_a_write(replay, fake, apps):
    found = {"orders": [{"id": n} for n in range(5)]}
    fake.add_tool("SLACK_SEARCH_ORDERS", lambda _: found, description="Returns at most 5 orders.")
    out = replay(recipe({"tool": "SLACK_SEARCH_ORDERS"}, say("all cancelled"))).run({})
    assert ("is incomplete" in out["skill_reason"], "fetch" in out["skill_reason"], posts(apps)) == (True, False, [])


def test_a_count_of_a_first_page_says_so(replay):
    page = {"id": "bugs", "tool": ISSUES, "arguments": {"owner": "acme", "repo": "api", "per_page": 30}}
    out = replay(recipe(page, answer="select count(*) from bugs")).run({})
    assert (out["skill_status"], "only the first 30 items" in answer(out)) == ("completed", True)


@pytest.mark.parametrize("mails", [0, 1, 2])
def test_the_days_attachment_is_saved_or_it_stops(replay, apps, tmp_path, mails):
    for message in apps.gmail.messages[:mails]:
        apps.gmail.attach(message, "stock.csv", message["subject"].encode())
    mail = {"id": "mail", "tool": "GMAIL_FETCH_EMAILS", "arguments": {"query": "has:attachment"}, "fetch": "all"}
    sql = "select messageId message_id, attachmentList->>'$[0].attachmentId' attachment_id, 's.csv' file_name from mail"
    steps = mail, {"id": "got", "tool": "GMAIL_GET_ATTACHMENT", "sql": sql}, {"source": "got", "name": "stock.csv"}
    out = replay(recipe(*steps), files=tmp_path).run({})
    saved = [path.read_text() for path in tmp_path.iterdir()]
    assert (out["skill_status"], saved) == (("completed", ["Invoice 1"]) if mails == 1 else ("failed", []))


def test_a_judge_may_find_nothing_for_an_optional_field(replay):
    def judge(prompt):
        rows = [json.loads(line) for line in prompt.text.splitlines() if line.startswith("{")]
        return call("answer", rows=[{"row": row["row"], "amount": row["n"] or None} for row in rows])

    step = {"id": "t", "sql": "select 0 n union select 7", "instruction": "How much?", "fields": {"amount": "number?"}}
    out = replay(recipe(step, answer="select count(*), count(amount) from t"), [judge]).run({})
    assert (out["skill_status"], answer(out)) == ("completed", "2, 1")


def test_a_map_from_names_has_a_row_for_each_if_columns_says_so(fake, replay):
    fake.add_tool(ISSUES, lambda _: {"Backpack": "2524", "Desk Lamp": "6817"}, input_schema={"type": "object"})
    ids = {"id": "ids", "tool": ISSUES, "columns": {"key": "string"}}
    output = replay(recipe(ids, answer="select value from ids where key = 'Desk Lamp'")).run({})
    assert output["messages"][-1].text == "6817"
