import pytest

from langchain_composio_skills.testing import FakeComposio
from langchain_composio_skills.testing.apps import APP_TOOLS
from tests.real_data import needs_data, records

REPO = {"owner": "acme", "repo": "api"}


@pytest.fixture
def fake():
    return FakeComposio(emails=600, issues=600)


def test_slack(fake, run):
    found = run("SLACK_FIND_CHANNELS", query="#eng").data["channels"]
    assert [channel["name"] for channel in found] == ["eng", "eng-alerts"]
    run("SLACK_SEND_MESSAGE", channel=found[0]["id"], markdown_text="one")
    run("SLACK_SEND_MESSAGE", channel="#eng", text="two")
    run("SLACK_SCHEDULE_MESSAGE", channel="eng", text="later", post_at="1800000000")
    assert run("SLACK_SEND_MESSAGE", channel="no", text="x").data == {
        "message": "channel_not_found",
        "status_code": 404,
    }
    assert [(post["channel"], post["text"]) for post in fake.apps("u1").slack.posted] == [
        ("eng", "one"),
        ("eng", "two"),
    ]
    for slug, key, field, expected in [
        ("SLACK_FETCH_CONVERSATION_HISTORY", "messages", "text", ["two", "one"]),
        ("SLACK_LIST_ALL_CHANNELS", "channels", "name", ["general", "eng"]),
    ]:
        first = run(slug, channel="eng", limit=1).data
        second = run(slug, channel="eng", cursor=first["response_metadata"]["next_cursor"]).data
        assert [item[field] for item in first[key] + second[key]] == expected


@pytest.mark.parametrize(
    ("query", "count"), [("", 600), ("is:unread", 200), ("from:billing@example.com is:unread", 40), ("DISK", 120)]
)
def test_gmail_pages_hold_each_match_once(run, query, count):
    ids, token = [], None
    while token or not ids:
        data = run("GMAIL_FETCH_EMAILS", query=query, max_results=70, page_token=token).data
        ids, token = ids + [message["messageId"] for message in data["messages"]], data["nextPageToken"]
    assert len(ids) == len(set(ids)) == count


def test_gmail_sizes_and_archiving(run):
    assert len(run("GMAIL_FETCH_EMAILS").data["messages"]) == 1
    assert "invalid_cursor" in run("GMAIL_FETCH_EMAILS", page_token="2").error
    ids = [message["messageId"] for message in run("GMAIL_FETCH_EMAILS", max_results=999).data["messages"]]
    assert "too long" in run("GMAIL_BATCH_MODIFY_MESSAGES", messageIds=ids * 3, removeLabelIds=["INBOX"]).error
    run("GMAIL_BATCH_MODIFY_MESSAGES", messageIds=ids, removeLabelIds=["INBOX"])
    assert len(run("GMAIL_FETCH_EMAILS", query="in:inbox", max_results=500).data["messages"]) == 100
    assert run("GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID", message_id=ids[2]).data["labelIds"] == ["UNREAD"]


def test_gmail_drafts_and_attachments(fake, run):
    email = {"recipient_email": "ops@example.com", "subject": "Report"}
    assert "s3key" in run("GMAIL_SEND_EMAIL", **email, attachment="report.pdf").error
    file = {"name": "report.pdf", "mimetype": "application/pdf", "s3key": "k"}
    draft_id = run("GMAIL_CREATE_EMAIL_DRAFT", **email, attachment=file).data["id"]
    assert run("GMAIL_GET_DRAFT", draft_id=draft_id).data["message"]["to"] == "ops@example.com"
    assert [run("GMAIL_SEND_DRAFT", draft_id=draft_id).result_type for _ in range(2)] == ["completed", "failed"]
    assert [(sent["subject"], sent["attachment"]) for sent in fake.apps("u1").gmail.sent] == [("Report", file)]


def test_github_pages_in_any_order(fake, run):
    def numbers(page):
        data = run("GITHUB_LIST_REPOSITORY_ISSUES", **REPO, labels="bug", per_page=500, page=page).data
        return [issue["number"] for issue in data["issues"]]

    pages = {1: list(range(600, 300, -3)), 2: list(range(300, 0, -3)), 3: [], 9: []}
    assert [numbers(page) for page in (2, 1, 2, 3, 9, 2)] == [pages[page] for page in (2, 1, 2, 3, 9, 2)]
    run("GITHUB_CREATE_AN_ISSUE", **REPO, title="New", labels=["bug"])
    assert numbers(3) == [3]
    assert run("GITHUB_GET_AN_ISSUE", **REPO, issue_number=601).data == fake.apps("u1").github.created[0]
    assert run("GITHUB_GET_AN_ISSUE", owner="acme", repo="web", issue_number=1).data["status_code"] == 404


def test_a_github_page_reads_little_more_than_its_own_issues(fake, run):
    class Counted(list):
        reads = 0

        def __getitem__(self, at):
            self.reads += 1
            return super().__getitem__(at)

    issues = fake.apps("u1").github.issues = Counted(fake.apps("u1").github.issues)
    for page in range(1, 62):
        run("GITHUB_LIST_REPOSITORY_ISSUES", **REPO, state="all", per_page=10, page=page)
    assert 600 <= issues.reads < 3 * 600


def test_sheets(fake, run):
    [sheet] = run("GOOGLESHEETS_SEARCH_SPREADSHEETS", query="name contains 'bug'").data["spreadsheets"]
    rows = [[1, "a"], [2, "b"], [3, None]]
    run(
        "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND",
        spreadsheetId=sheet["id"],
        range="Sheet1",
        valueInputOption="RAW",
        values=rows,
    )
    assert fake.apps("u1").sheets.rows == {"sheet-bugs": rows}
    data = run("GOOGLESHEETS_BATCH_GET", spreadsheet_id=sheet["id"], ranges=["Sheet1", "Sheet1!A2:A", "B1", "1:1"]).data
    assert [cells["values"] for cells in data["valueRanges"]] == [rows, [[2], [3]], [["a"]], [[1, "a"]]]


@needs_data
@pytest.mark.parametrize("tool", APP_TOOLS, ids=lambda tool: tool.slug)
def test_arguments_have_their_real_names_and_types(tool):
    real = next(record for record in records("tools/*.jsonl") if record["slug"] == tool.slug)["input_schema"]
    ours = {name: schema["type"] for name, schema in tool.input_schema["properties"].items()}
    assert ours == {name: real["properties"][name]["type"] for name in ours}
    assert set(real.get("required", ())) <= set(tool.input_schema.get("required", ()))


def test_the_awkward_shapes_of_the_real_apps():
    fake = FakeComposio(awkward=True)
    run, apps = fake.client().sessions.create(user_id="u1").execute, fake.apps("u1")
    issues = run("GITHUB_LIST_REPOSITORY_ISSUES", arguments={**REPO, "per_page": 6}).data["issues"]
    assert [issue["number"] for issue in issues if "pull_request" in issue] == [60]
    found = run("SLACK_FIND_CHANNELS", arguments={"query": "eng", "limit": 2}).data
    assert (len(found["channels"]), bool(found["response_metadata"]["next_cursor"])) == (1, True)
    apps.sheets.rows["sheet-bugs"] = [["a", 1.0, True, ""], ["", None], ["b"], [""]]
    asked = {"spreadsheet_id": "sheet-bugs", "ranges": ["Sheet1", "F1:G2"]}
    full, empty = run("GOOGLESHEETS_BATCH_GET", arguments=asked).data["valueRanges"]
    assert (full["values"], "values" in empty) == ([["a", "1", "TRUE"], [], ["b"]], False)
