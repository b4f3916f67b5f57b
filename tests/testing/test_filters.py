"""A filter either works or is refused."""

import pytest

REPO = {"owner": "acme", "repo": "api"}


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("-is:unread", 30),
        ('subject:"disk alert"', 9),
        ('"alert disk"', 0),
        ("to:me AND in:anywhere", 45),
        ("has:attachment", 0),
        ("after:2025/12/31", 24),
        ("before:2025-12-31", 21),
    ],
)
def test_gmail_queries(run, query, count):
    assert len(run("GMAIL_FETCH_EMAILS", query=query, max_results=99).data["messages"]) == count


@pytest.mark.parametrize(
    ("slug", "arguments"),
    [
        *(("GMAIL_FETCH_EMAILS", {"query": q}) for q in ("larger:5M", "a OR b", "from:(a b)", "is:muted", "after:May")),
        ("GITHUB_LIST_REPOSITORY_ISSUES", {**REPO, "assignee": "ann"}),
        ("GITHUB_LIST_REPOSITORY_ISSUES", {**REPO, "sort": "comments"}),
        ("SLACK_FETCH_CONVERSATION_HISTORY", {"channel": "eng", "oldest": "1"}),
        ("SLACK_LIST_ALL_CHANNELS", {"types": "im"}),
        ("GOOGLESHEETS_SEARCH_SPREADSHEETS", {"query": "name contains 'bug' and starred = true"}),
        ("GOOGLESHEETS_SEARCH_SPREADSHEETS", {"starred_only": True}),
        ("GOOGLESHEETS_BATCH_GET", {"spreadsheet_id": "sheet-bugs", "ranges": ["Sheet1!R1C1:R2C2"]}),
    ],
)
def test_a_filter_that_is_not_implemented_is_refused(run, slug, arguments):
    assert "does not implement" in run(slug, **arguments).error


def test_a_filter_at_its_default_passes(run):
    assert run("GITHUB_LIST_REPOSITORY_ISSUES", **REPO, sort="created", assignee=None).data["issues"]


def test_archived_channels_can_be_left_out(fake, run):
    fake.apps("u1").slack.channels[0]["is_archived"] = True
    assert run("SLACK_LIST_ALL_CHANNELS", exclude_archived=True).data["channels"][0]["name"] == "eng"
