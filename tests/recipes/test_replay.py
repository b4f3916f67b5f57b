import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import Limits, RecipeError
from langchain_composio_skills.results import query
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import ACCEPT, APPROVE, REJECT, SEARCH_SEND, USER, answer, email, outcomes, post
from .samples import API, FIND, ISSUES, POST, posts, recipe, say

DRAFT = {"id": "draft", "tool": "GMAIL_CREATE_EMAIL_DRAFT", "arguments": {"recipient_email": "a@example.com"}}
SEND_DRAFT = {"tool": "GMAIL_SEND_DRAFT", "sql": "select id as draft_id from draft"}
NO_CHANNEL = {"tool": POST, "sql": "select 'x' as channel, 'two' as markdown_text where false", "rows": 1}


@pytest.mark.by_default("sync", "async")
def test_it_runs_with_no_model_and_no_search(replay, bug_count, fake, apps):
    out = replay(bug_count).run(API)
    assert (out["skill_status"], out["skill_reason"], answer(out)) == ("completed", None, "Posted in #eng")
    assert outcomes(out) == [(ISSUES, "ok"), (FIND, "ok"), (POST, "ok")]
    assert posts(apps) == [("eng", "20 open bugs")]
    assert (out["skill_usage"]["model_calls"], fake.calls("COMPOSIO_SEARCH_TOOLS")) == (0, [])


def test_each_run_is_a_new_task_and_keeps_no_input(replay, bug_count, apps):
    job = replay(bug_count)
    job.run({"inputs": {"repo": "api", "channel": "sales"}})
    job.run(API), job.run(API)
    assert [channel for channel, _ in posts(apps)] == ["sales", "eng", "eng"]
    with pytest.raises(RecipeError, match="repo is required"):
        job.run({"inputs": {}})


def test_inputs_are_bound_and_keep_their_types(replay, fake, apps):
    inputs = {"title": {"type": "string"}, "labels": {"type": "array"}, "body": {"type": "string", "default": None}}
    sql = "select :title as title, :labels as labels, :body as body"
    step = {"tool": "GITHUB_CREATE_AN_ISSUE", "arguments": {"owner": "acme", "repo": "api"}, "sql": sql}
    given = {"title": """["x'); drop table t; -- :body"]""", "labels": ["bug", "é"]}
    replay(recipe(step, inputs=inputs)).run({"inputs": given})
    assert fake.calls(step["tool"]) == [step["arguments"] | given]


def test_it_signs_in_before_any_call_and_asks_before_the_write(replay, bug_count, fake, apps):
    fake.disconnect(USER, "slack")
    job = replay(bug_count, writes="ask")
    assert (job.run(API)["question"]["type"], fake.calls(ISSUES)) == ("connection_required", [])
    fake.sign_in()
    assert job.resume(ACCEPT)["question"]["action_requests"][0]["name"] == POST
    assert posts(apps) == []
    assert job.resume(APPROVE)["skill_status"] == "completed"
    assert posts(apps) == [("eng", "20 open bugs")]


def test_a_rejection_ends_it_and_no_model_looks_for_a_way_round(replay, apps):
    job = replay(recipe(say("one"), say("two")), [], writes="ask")
    job.run({})
    out = job.resume(REJECT)
    assert (out["skill_status"], outcomes(out), job.model.prompts) == ("failed", [(POST, "rejected")], [])


def test_a_write_in_doubt_ends_it(replay, fake, apps):
    fake.fail(POST, "drop")
    out = replay(recipe(say("one"), DRAFT, answer="select 'Sent'"), []).run({})
    assert (out["skill_status"], outcomes(out), apps.gmail.drafts) == ("partial", [(POST, "unknown")], [])
    assert "Sent" not in answer(out)


def test_no_rows_means_no_calls_and_an_empty_table(replay, apps):
    none = {"id": "none", "tool": POST, "sql": "select 'eng' as channel where false"}
    out = replay(recipe(none, answer="select count(ts) || ' posts' from none")).run({})
    assert (out["skill_status"], answer(out), posts(apps)) == ("completed", "0 posts", [])


def test_a_table_holds_items_or_replies_whether_or_not_its_step_has_sql(replay, apps):
    apps.sheets.rows["sheet-bugs"] = [["number", "channel"], [3, "eng"], [6, "sales"]]
    sheet = {"id": "sheet", "tool": "GOOGLESHEETS_BATCH_GET", "sql": "select 'sheet-bugs' as spreadsheet_id"}
    issues = {"id": "issues", "tool": "GITHUB_GET_AN_ISSUE", "arguments": {"owner": "acme", "repo": "api"}}
    issues["sql"] = "select number as issue_number from sheet"
    told = {"id": "told", "tool": POST, "sql": "select channel, title as text from issues join sheet using (number)"}
    threads = {"tool": POST, "sql": "select channel, ts as thread_ts, 'Re ' || _text as text from told"}
    out = replay(recipe(sheet, issues, told, threads, DRAFT, SEND_DRAFT)).run({})
    assert out["skill_reason"] is None
    first, _, reply, _ = apps.slack.posted
    assert (reply["text"], reply["thread_ts"], len(apps.gmail.sent)) == ("Re Error 3 in export", first["ts"], 1)


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("select name as channel, 'x' as text from found", "expects 1 row and found 2"),
        ("select nme as channel from found", "no such column: nme"),
        ("select * from (select 'eng' as channel, 'x' as txet)", "txet"),
        ("select 'eng' as channel, 'x' as text, null as thread_ts", "no value for thread_ts"),
        ("select 'eng' as channel, count(*) as text from bugs where user->>'$.name' = 'x'", "the field user.name"),
    ],
)
def test_drift_stops_it_before_the_write(replay, bug_count, apps, sql, why):
    reads = bug_count.as_json()["steps"][:2]
    out = replay(recipe(*reads, {"tool": POST, "sql": sql, "rows": 1}, inputs=bug_count.inputs)).run(API)
    assert (out["skill_status"], outcomes(out), posts(apps)) == ("failed", [(ISSUES, "ok"), (FIND, "ok")], [])
    assert "Step 3 (SLACK_SEND_MESSAGE)" in out["skill_reason"]
    assert why in out["skill_reason"]


def test_an_incomplete_list_stops_any_later_write_and_marks_an_answer(replay, apps):
    mail = {"id": "mail", "tool": "GMAIL_FETCH_EMAILS", "fetch": "all"}
    out = replay(recipe(mail, say("done")), limits=Limits(items=10)).run({})
    assert ("incomplete" in out["skill_reason"], posts(apps)) == (True, [])
    out = replay(recipe(mail, answer="select count(*) from mail"), limits=Limits(items=10)).run({})
    assert (out["skill_status"], "incomplete" in answer(out)) == ("partial", True)


@pytest.mark.parametrize("page_size", [100, 500])
def test_one_page_is_never_counted_as_the_whole_list(replay, apps, page_size):
    apps.github.issues *= 4
    issues = {"id": "issues", "tool": ISSUES, "arguments": {"owner": "acme", "per_page": page_size}}
    count = {"tool": POST, "sql": "select 'eng' as channel, count(*) as text from issues"}
    out = replay(recipe({**issues, "sql": "select 'api' as repo"}, count)).run({})
    assert (posts(apps), "give that step fetch: all" in out["skill_reason"]) == ([], True)


def test_a_tool_that_is_gone_stops_it_before_the_first_step(replay, apps):
    out = replay(recipe(say("one"), {"tool": "SLACK_NO_SUCH_THING"})).run({})
    assert (out["skill_status"], posts(apps)) == ("failed", [])
    assert "Step 2 (SLACK_NO_SUCH_THING)" in out["skill_reason"]


def test_the_agent_takes_over_and_repeats_no_write(replay, apps):
    job = replay(recipe(say("one"), NO_CHANNEL, description="Tell the team"), [post("one"), post("two"), "Done."])
    out = job.run({})
    assert (out["skill_status"], answer(out), posts(apps)) == ("completed", "Done.", [("eng", "one"), ("eng", "two")])
    told = job.model.prompts[0].text
    assert [part for part in ("Tell the team", "expects 1 row", "Made, as r1", "NOT made") if part not in told] == []


def test_the_agent_that_takes_over_may_search_within_the_same_task(replay, apps):
    out = replay(recipe(say("one"), NO_CHANNEL), [SEARCH_SEND, email(), "Emailed."]).run({"skill_task_id": "t"})
    assert (out["skill_status"], outcomes(out)) == ("completed", [(POST, "ok"), ("GMAIL_SEND_EMAIL", "ok")])


def test_an_agent_that_only_says_it_is_done_does_not_complete_the_task(replay):
    out = replay(recipe(say("one"), NO_CHANNEL), ["All done."]).run({})
    assert (out["skill_status"], "stopped at step 2" in answer(out)) == ("partial", True)


def test_a_preview_shows_every_write_that_can_be_known(replay, apps):
    out = replay(recipe(DRAFT, SEND_DRAFT, say("sent"), answer="select 'Sent'"), writes="preview").run({})
    assert (out["skill_status"], outcomes(out)) == (
        "needs_approval",
        [(DRAFT["tool"], "previewed"), (POST, "previewed")],
    )
    assert ("Step 2 needs the reply" in answer(out), "Sent" in answer(out)) == (True, False)
    assert (apps.gmail.drafts, posts(apps)) == ([], [])


def test_a_task_id_acts_once_for_each_recipe(replay, apps):
    store, given = InMemoryStore(), {"skill_task_id": "event-1"}
    for thread, name in enumerate(["one", "one", "two"]):
        out = replay(recipe(say(name), name=name), store=store).run(given, thread=str(thread))
        assert out["skill_status"] == "completed"
    assert posts(apps) == [("eng", "one"), ("eng", "two")]


def test_a_retry_has_the_replies_to_the_writes_that_it_does_not_repeat(replay, fake, apps):
    fake.fail("GMAIL_SEND_DRAFT", "refuse")
    job, given = replay(recipe(DRAFT, SEND_DRAFT)), {"skill_task_id": "t"}
    assert [job.run(given, thread=thread)["skill_status"] for thread in "ab"] == ["partial", "completed"]
    assert (len(fake.calls(DRAFT["tool"])), len(apps.gmail.sent)) == (1, 1)


def test_it_resumes_from_any_checkpoint_and_repeats_no_write(fake, apps):
    """A kill can lose every checkpoint after any one."""
    options = {"composio": fake.client(), "user_id": USER, "writes": "allow"}
    options |= {"checkpointer": InMemorySaver(), "store": InMemoryStore()}
    given, config = recipe(say("one"), DRAFT, SEND_DRAFT), {"configurable": {"thread_id": "t"}}
    graph = create_replay(given, **options)
    stream = graph.stream({}, config, durability="sync")
    while not apps.gmail.sent:
        next(stream)
    stream.close()
    checkpoints = options["checkpointer"].storage["t"][""]
    for kept in [saved.config["configurable"]["checkpoint_id"] for saved in graph.get_state_history(config)][:-1]:
        for later in [id_ for id_ in checkpoints if id_ > kept]:
            del checkpoints[later]
        options["checkpointer"].writes.pop(("t", "", kept), None)
        assert create_replay(given, **options).invoke(None, config)["skill_status"] == "completed"
    assert (posts(apps), len(apps.gmail.sent), apps.gmail.drafts) == ([("eng", "one")], 1, [])


def test_a_judging_step_uses_the_model_and_a_file_is_saved(replay, apps, tmp_path):
    def judge(prompt):
        rows = [json.loads(line) for line in prompt.text.splitlines() if line.startswith("{")]
        return call("answer", rows=[{"row": row["row"], "urgent": "alert" in row["subject"]} for row in rows])

    given = recipe(
        {"id": "mail", "tool": "GMAIL_FETCH_EMAILS", "fetch": 5},
        {"id": "judged", "sql": "select subject from mail", "instruction": "Urgent?", "fields": {"urgent": "boolean"}},
        {"tool": POST, "arguments": {"channel": "eng"}, "sql": "select subject as text from judged where urgent"},
        {"source": "judged", "name": "mail.csv"},
    )
    with pytest.raises(RecipeError, match=r"Step 2 \(judged\) needs a model"):
        create_replay(given)
    with pytest.raises(RecipeError, match="Step 4 saves a file"):
        create_replay(given, ScriptedModel([]))
    out = replay(given, [judge], files=tmp_path).run({})
    assert (out["skill_status"], posts(apps)) == ("completed", [("eng", "Disk alert 2")])
    assert len((tmp_path / "mail.csv").read_text().splitlines()) == 6


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_yesterday_is_the_users(replay, zone):
    def yesterday():
        return str(datetime.now(ZoneInfo(zone)).date() - timedelta(days=1))

    before = yesterday()
    out = replay(
        recipe({"id": "t", "sql": "select date('now', 'localtime', '-1 day')"}, answer="select * from t"), timezone=zone
    ).run({})
    assert answer(out) in (before, yesterday())


def test_the_start_of_yesterday_minds_a_change_of_the_clocks():
    sql = "select datetime('now', 'localtime', 'start of day', '-1 day', 'utc') a, strftime('%H', 0, 'unixepoch', 'localtime') b, date(null, 'utc') c"  # noqa: E501
    rows = query(sql, {}, clock=("2026-03-09 12:00:00", "America/New_York")).rows
    assert rows == [{"a": "2026-03-08 05:00:00", "b": "19", "c": None}]
