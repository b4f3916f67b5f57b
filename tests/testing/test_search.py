import pytest
from composio_client.types.tool_router.session_search_response import SessionSearchResponse
from pydantic import BaseModel

POST = "post a message to a Slack channel"
FETCH = "fetch or search emails in Gmail"
SEND = "send an email with Gmail"
APPEND = "append rows to a Google Sheets spreadsheet"
ISSUES = "list open issues in a GitHub repository"


@pytest.mark.parametrize(
    ("use_case", "skill", "tool"),
    [
        (POST, POST, "SLACK_SEND_MESSAGE"),
        ("Send a Slack message", POST, "SLACK_SEND_MESSAGE"),
        ("post 'deploy done' in the #eng channel", POST, "SLACK_SEND_MESSAGE"),
        ("post a summary of open GitHub issues to Slack", POST, "SLACK_SEND_MESSAGE"),
        ("notify the team on Slack", POST, "SLACK_SEND_MESSAGE"),
        ("find a Slack channel by name", None, "SLACK_FIND_CHANNELS"),
        ("list all Slack channels", None, "SLACK_LIST_ALL_CHANNELS"),
        ("read recent messages in a Slack channel", None, "SLACK_FETCH_CONVERSATION_HISTORY"),
        ("schedule a message in Slack", None, "SLACK_SCHEDULE_MESSAGE"),
        ("fetch emails in Gmail", FETCH, "GMAIL_FETCH_EMAILS"),
        ("fetch/search emails in Gmail", FETCH, "GMAIL_FETCH_EMAILS"),
        ("summarize my unread emails", FETCH, "GMAIL_FETCH_EMAILS"),
        ("get the latest messages from the Gmail inbox", FETCH, "GMAIL_FETCH_EMAILS"),
        (SEND, SEND, "GMAIL_SEND_EMAIL"),
        ("send an email with an attachment", SEND, "GMAIL_SEND_EMAIL"),
        ("create a draft email in Gmail", None, "GMAIL_CREATE_EMAIL_DRAFT"),
        ("send a Gmail draft", None, "GMAIL_SEND_DRAFT"),
        ("archive all newsletter emails in Gmail", "archive emails in Gmail", "GMAIL_BATCH_MODIFY_MESSAGES"),
        (APPEND, APPEND, "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"),
        ("add bugs to a Google Sheet", APPEND, "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"),
        ("read the rows of a spreadsheet", None, "GOOGLESHEETS_BATCH_GET"),
        ("find a spreadsheet by name in Google Sheets", None, "GOOGLESHEETS_SEARCH_SPREADSHEETS"),
        (ISSUES, ISSUES, "GITHUB_LIST_REPOSITORY_ISSUES"),
        ("find all open bugs in GitHub", ISSUES, "GITHUB_LIST_REPOSITORY_ISSUES"),
        ("get GitHub issues", ISSUES, "GITHUB_LIST_REPOSITORY_ISSUES"),
        ("get a GitHub issue by number", None, "GITHUB_GET_AN_ISSUE"),
        ("create an issue in GitHub", None, "GITHUB_CREATE_AN_ISSUE"),
        ("open a new issue in a GitHub repository", None, "GITHUB_CREATE_AN_ISSUE"),
    ],
)
def test_a_use_case_finds_its_skill_and_its_tool(search, use_case, skill, tool):
    assert search(use_case).data["results"][0].get("cached_plan_usecase") == skill
    bare = search(use_case, search_strategy="tool_search").data["results"][0]
    assert bare["primary_tool_slugs"][0] == tool
    assert not bare.keys() & {"recommended_plan_steps", "known_pitfalls", "reference_workbench_snippets"}


def test_the_reply_fits_the_published_type(fake, search):
    fake.connect("u1", "gmail", "work")
    fake.disconnect("u1", "github")
    reply = SessionSearchResponse.model_validate(search(POST, SEND, APPEND, ISSUES, "order a pizza").data)
    assert reply.results[3].primary_tool_slugs == ["GITHUB_CREATE_AN_ISSUE"]
    assert reply.results[4].primary_tool_slugs == []
    assert reply.tool_schemas["SLACK_SEND_MESSAGE"].input_schema["required"] == ["channel"]
    assert reply.tool_schemas["GMAIL_GET_DRAFT"].input_schema is None
    assert reply.tool_schemas["GMAIL_GET_DRAFT"].schema_ref.args.tool_slugs == ["GMAIL_GET_DRAFT"]
    assert [(s.toolkit, s.has_active_connection, s.account_selection) for s in reply.toolkit_connection_statuses] == [
        ("slack", True, None),
        ("gmail", True, "required"),
        ("googlesheets", True, None),
        ("github", False, None),
    ]


def test_a_workflow_id_is_new_unless_given(search):
    first, second = (search(POST, session={"generate_id": True}).data["session"]["id"] for _ in range(2))
    assert first != second
    assert search(POST, session={"id": first}).data["session"]["id"] == first


@pytest.mark.parametrize(
    "queries",
    [[], [{"use_case": POST}] * 8, [{"use_case": "x" * 1025}], [{"use_case": POST, "known_fields": "x" * 501}]],
)
def test_limits_on_queries(run, queries):
    reply = run("COMPOSIO_SEARCH_TOOLS", queries=queries)
    assert reply.result_type == "failed"
    assert "$.queries" in reply.error


def test_a_failed_query_keeps_its_slot(fake, search):
    fake.fail("COMPOSIO_SEARCH_TOOLS", "query_error", index=2)
    reply = search(POST, SEND)
    good, bad = SessionSearchResponse.model_validate(reply.data).results
    assert reply.error.startswith("1 out of 2 searches failed")
    assert (good.toolkits, bad.toolkits, bad.error[:3]) == (["slack"], [], "429")


def test_added_skills_win_ties_and_bare_ones_answer_tool_search(fake, search):
    fake.add_skill(POST, tools=["SLACK_SCHEDULE_MESSAGE"])
    fake.add_skill(POST, tools=["SLACK_SHOUT"], steps=["Use SLACK_SHOUT."])
    data = search("send a Slack message").data
    assert (data["results"][0]["primary_tool_slugs"], data["tool_schemas"]) == (["SLACK_SHOUT"], {})
    assert list(search(POST, search_strategy="tool_search").data["tool_schemas"]) == ["SLACK_SCHEDULE_MESSAGE"]


def test_custom_tools_are_found_and_run_locally(fake):
    class Order(BaseModel):
        number: int

    composio = fake.client()

    @composio.experimental.tool()
    def track_order(input: Order, ctx):
        """Look up where an order is."""
        return {"late": input.number == 7}

    created = composio.sessions.create(user_id="u1", experimental={"custom_tools": [track_order]})
    for session in (created, composio.use(created.session_id, custom_tools=[track_order])):
        data = session.execute("COMPOSIO_SEARCH_TOOLS", arguments={"queries": [{"use_case": "track an order"}]}).data
        assert data["results"][0]["primary_tool_slugs"] == ["LOCAL_TRACK_ORDER"]
        assert data["toolkit_connection_statuses"][0]["has_active_connection"]
        assert session.execute("LOCAL_TRACK_ORDER", arguments={"number": 7}).data == {"late": True}


def test_a_replaced_description_is_served_but_does_not_steer_searches(fake, search):
    fake.add_tool("GITHUB_LIST_REPOSITORY_ISSUES", None, description="Other words.")
    schemas = search("find all open bugs in GitHub", search_strategy="tool_search").data["tool_schemas"]
    assert next(iter(schemas.values()))["description"] == "Other words."
