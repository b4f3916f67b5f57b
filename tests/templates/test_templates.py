import pytest

from langchain_composio_skills import SetupError
from langchain_composio_skills.templates import create_collector, create_digest, create_planner
from langchain_composio_skills.testing import call

from ..graph.harness import (
    ACCEPT,
    ALL_MAIL,
    MISMATCH,
    SEARCH_ISSUES,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    USER,
    answer,
    email,
    outcomes,
    post,
)

APPEND = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"
ISSUES = "GITHUB_LIST_REPOSITORY_ISSUES"


def collector(model, **options):
    return create_collector(**options)


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.by_default("sync", "async")
def test_the_planner_runs_nothing_and_makes_no_link(drive, fake, with_model):
    fake.disconnect(USER, "slack")
    planner = drive(
        [SEARCH_SLACK], factory=lambda model, **options: create_planner(model if with_model else None, **options)
    )
    out = planner.ask("post a message to a Slack channel")
    assert (out["skill_status"], out["skill_missing_connections"]) == ("completed", ["slack"])
    assert (len(out["skill_plan"]), len(out["skill_pitfalls"])) == (3, 3)
    assert "Sign-in needed: slack" in answer(out)
    assert [request.target for request in fake.requests] == ["sessions", "COMPOSIO_SEARCH_TOOLS"]


def test_the_planner_searches_again_for_an_expected_tool(drive):
    query = {"use_case": "list open issues in a GitHub repository", "expected_tools": [ISSUES]}
    out = drive([], factory=create_planner).run({"skill_queries": [query]})
    assert [s["strategy"] for s in out["skill_searches"]] == ["auto", "tool_search"]


@pytest.mark.parametrize("fake", [1_234], indirect=True)
def test_the_collector_signs_in_and_pages_to_the_end(drive, fake):
    fake.disconnect(USER, "gmail")
    agent = drive([], factory=collector)
    assert agent.run({"tool": "gmail_fetch_emails"})["question"]["type"] == "connection_required"
    fake.sign_in()
    out = agent.resume(ACCEPT)
    assert (len(out["skill_results"]["r1"]["items"]), out["skill_status"]) == (1_234, "completed")
    again = agent.run({"tool": "GMAIL_FETCH_EMAILS", "arguments": {"fetch": 7}})
    assert len(again["skill_results"][again["skill_calls"][0]["id"]]["items"]) == 7


def test_the_collector_refuses_writes_and_bad_arguments_before_any_sign_in(drive, fake):
    fake.disconnect(USER, "gmail")
    agent = drive([], factory=collector, writes="allow")
    write = agent.run({"tool": "GMAIL_SEND_EMAIL", "arguments": email().args})
    assert (write["skill_status"], outcomes(write)) == ("failed", [("GMAIL_SEND_EMAIL", "blocked")])
    invalid = agent.run({"tool": "GMAIL_FETCH_EMAILS", "arguments": {"qeury": "x"}})
    assert (invalid["skill_status"], fake.links) == ("failed", [])
    assert "qeury" in invalid["skill_reason"]
    for bad in ({"tool": "GMAIL_NOPE"}, {"tool": "COMPOSIO_MULTI_EXECUTE_TOOL"}, {"arguments": {}}):
        with pytest.raises(SetupError):
            agent.run(bad)


def digest_model(prompt):
    request, turn = prompt.messages[1].text, sum(message.type == "ai" for message in prompt.messages)
    bugs = call(ISSUES, owner="acme", repo="api", labels="bug", fetch="all")
    constants = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}
    rows = call("for_each", sql="select number, title from r1", tool=APPEND, arguments=constants, collect="values")
    scripts = {
        "Open bugs": [SEARCH_ISSUES, MISMATCH, bugs, "20 bugs."],
        "Mail": [SEARCH_MAIL, ALL_MAIL, SEARCH_SEND, email(), "45 mails."],
        "Read mail": [SEARCH_MAIL, ALL_MAIL, "45 mails."],
        "Do it": [[rows, post("20 open bugs")], "Delivered."],
    }
    return scripts[request][turn]


def digest(drive, sources, model=digest_model, **options):
    options = {"deliver": [APPEND, "SLACK_SEND_MESSAGE"], "writes": "allow", "interactive": False, **options}
    return drive(model, factory=create_digest, sources=sources, **options)


def test_the_digest_files_all_bugs_and_posts_once_even_when_retried(drive, apps):
    agent = digest(drive, ["Open bugs", "Read mail"])
    out = agent.ask(skill_task_id="monday")
    assert (out["skill_status"], answer(out)) == ("completed", "Delivered.")
    assert [tool for tool, _ in outcomes(out)] == [ISSUES, "GMAIL_FETCH_EMAILS", APPEND, "SLACK_SEND_MESSAGE"]
    assert agent.model.prompts[-1].tools.keys() - {"read_result", "judge_rows"} == {
        APPEND,
        "SLACK_SEND_MESSAGE",
        "query_results",
        "for_each",
        "end_task",
    }
    assert agent.ask(skill_task_id="monday", thread="retry")["skill_status"] == "completed"
    assert [int(row[0]) % 3 for row in apps.sheets.rows["sheet-bugs"]] == [0] * 20
    assert [message["text"] for message in apps.slack.posted] == ["20 open bugs"]


def test_a_reader_cannot_write(drive, apps):
    out = digest(drive, ["Open bugs", "Mail"]).ask()
    assert (apps.gmail.sent, out["skill_status"]) == ([], "partial")


def test_a_short_source_makes_the_digest_partial(drive, fake, apps):
    fake.fail(ISSUES, "refuse", after=1, times=None)
    out = digest(drive, ["Open bugs"]).ask()
    assert (out["skill_status"], apps.sheets.rows["sheet-bugs"]) == ("partial", [])
    assert "incomplete" in answer(out)


def test_nothing_is_written_while_a_source_needs_a_sign_in(drive, fake, apps):
    fake.disconnect(USER, "github")
    out = digest(
        drive, ["Open bugs", "Read mail"], lambda p: "OK" if list(p.tools) == ["report_mismatch"] else digest_model(p)
    ).ask()
    assert (out["skill_status"], apps.slack.posted) == ("needs_connection", [])
    assert fake.links[0] in answer(out)


def test_the_digest_signs_in_for_delivery_before_it_reads(drive, fake, apps):
    fake.disconnect(USER, "slack")
    agent = digest(drive, ["Open bugs"], interactive=True)
    assert (agent.ask()["question"]["connections"][0]["toolkit"], fake.calls(ISSUES)) == ("slack", [])
    fake.sign_in()
    assert (agent.resume(ACCEPT)["skill_status"], len(apps.slack.posted)) == ("completed", 1)


def test_a_writer_that_delivers_nothing_is_not_completed(drive):
    out = digest(drive, ["Read mail"], lambda p: "Posted!" if p.messages[1].text == "Do it" else digest_model(p)).ask()
    assert (out["skill_status"], "nothing was delivered" in answer(out)) == ("partial", True)
