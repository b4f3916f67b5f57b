import pytest

from langchain_composio_skills.schemas import is_read
from tests.real_data import needs_data, records

READS = """
    GMAIL_FETCH_EMAILS SLACK_LIST_ALL_CHANNELS GOOGLESHEETS_BATCH_GET GOOGLECALENDAR_EVENTS_LIST REDDIT_GET_POST
    GITHUB_GET_A_WORKFLOW_RUN GITHUB_CHECK_IF_A_GIST_IS_STARRED SENDGRID_LIST_TEMPLATES HUBSPOT_HUBSPOT_LIST_CONTACTS
    _2CHAT_LIST_CONTACTS COMPOSIO_SEARCH_WEB NOTION_QUERY_DATABASE MIXPANEL_QUERY_PROFILES BLOG_LIST_POST_COMMENTS
    get_weather getWeather getHTTPStatus list-files search ListOrders find_or_fetch_user
"""
WRITES = """
    GITHUB_DELETE_USER_LIST GOOGLESHEETS_FIND_REPLACE TRELLO_LIST_CREATE_LIST FEATHERY_USER_CREATE_OR_FETCH
    LINEAR_RUN_QUERY_OR_MUTATION CRM_FROBNICATE_LIST BANK_VOID_CHECK CRM_PROCESS_LIST CRM_CREATES_A_LIST CRM_LIST_SHARE
    HOTEL_CHECK_IN_GUEST QUEUE_FETCH_AND_FROBNICATE MAIL_MARK_AS_READ SNOWFLAKE_QUERY NEON_QUERY_DATABASE
    SHOP_QUERY_GRAPHQL MYSQL_QUERY_TABLE COMPOSIO_REMOTE_WORKBENCH SEARCH_REINDEX GET_ _
    DELETE_LIST_ITEMS FEED_SCHEDULE_FETCH
    send_email getOrCreateUser weather query query_db run_sql_query
"""


@pytest.mark.parametrize("slug", READS.split())
def test_a_plain_read_verb_is_a_read(slug):
    assert is_read(slug)


@pytest.mark.parametrize("slug", [*WRITES.split(), ""])
def test_doubt_is_a_write(slug):
    assert not is_read(slug)


@pytest.mark.parametrize(
    ("slug", "toolkit", "expected"),
    [
        ("GOOGLE_SEARCH_CONSOLE_REINDEX", "google_search_console", False),
        ("GOOGLE_SEARCH_CONSOLE_LIST_SITES", "GOOGLE_SEARCH_CONSOLE", True),
        ("GET_RESPONSE_TAG_CONTACT", "getresponse", False),
        ("SEND_FOX_LIST_CONTACTS", "send_fox", True),
        ("COMPOSIO_SEARCH_NEWS", "composio_search", True),
    ],
)
def test_a_verb_in_the_toolkit_name_is_not_the_tools(slug, toolkit, expected):
    assert is_read(slug, toolkit=toolkit) is expected


@pytest.mark.parametrize(
    ("slug", "tags", "expected"),
    [
        ("APP_RUN_REPORT", ["readOnlyHint"], True),
        ("APP_GET_NUMBER", ["createHint"], False),
        ("APP_GET_NUMBER", ["readOnlyHint", "updateHint"], False),
        ("APP_GET_NUMBER", ["openWorldHint", "important"], True),
        ("APP_RUN_REPORT", ["openWorldHint", "idempotentHint"], False),
    ],
)
def test_hints_decide(slug, tags, expected):
    assert is_read(slug, tags) is expected


@needs_data
@pytest.mark.parametrize("knows_toolkit", [True, False])
def test_names_agree_with_the_real_tags(knows_toolkit):
    reads, writes = [], []
    for tool in records("tools/*.jsonl"):
        tags = set(tool.get("tags", ()))
        verdict = is_read(tool["slug"], toolkit=tool["toolkit"] if knows_toolkit else "")
        if tags & {"createHint", "updateHint", "destructiveHint", "writeOnlyHint"}:
            writes.append((tool["slug"], verdict))
        elif "readOnlyHint" in tags:
            reads.append(verdict)
    print(f"{sum(reads)} of {len(reads)} reads recognised; {len(writes)} writes")
    assert len(writes) > 600
    assert [slug for slug, verdict in writes if verdict] == []
    assert sum(reads) / len(reads) >= 0.85
