import copy
from datetime import UTC, datetime, timedelta

import pytest

from langchain_composio_skills import RecipeError, create_skill_agent, make_recipe
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import USER, post
from .samples import FIND, ISSUES, POST, posts, say

MAIL = "GMAIL_FETCH_EMAILS"
BUGS = call(ISSUES, owner="acme", repo="api", labels="bug", fetch="all")
LIST_BUGS = {
    "id": "bugs",
    "tool": ISSUES,
    "arguments": {"owner": "acme", "repo": "api", "labels": "bug"},
    "fetch": "all",
}


@pytest.fixture
def record(fake):
    def run(request, *turns):
        tools = [ISSUES, FIND, POST, MAIL, "GMAIL_BATCH_MODIFY_MESSAGES", "GITHUB_GET_AN_ISSUE"]
        options = {"composio": fake.client(), "user_id": USER, "writes": "allow", "tools": tools}
        return create_skill_agent(ScriptedModel(turns), **options).invoke({"messages": [("user", request)]})

    return run


@pytest.fixture
def counted(record):
    turns = [BUGS, call(FIND, query="eng")], post("20 open bugs", "C00000002"), "Posted."
    return record("Post the number of open bugs of acme/api in #eng", *turns)


@pytest.fixture
def draft(bug_count):
    good = bug_count.as_json()
    good["inputs"]["repo"]["default"] = "api"
    return good


def make(output, *steps, **keys):
    return make_recipe(ScriptedModel(lambda _: call("save_recipe", name="job", steps=list(steps), **keys)), output)


def test_a_refused_draft_goes_back_with_the_reason_and_the_check_sends_nothing(counted, draft, fake, apps):
    bad = copy.deepcopy(draft)
    bad["steps"][2]["sql"] = "select 'C00000002' as channel, count(*) || ' open bugs' as markdown_text from bugs"
    model, sent = (
        ScriptedModel(["Here it is.", call("save_recipe", **bad), call("save_recipe", **draft)]),
        len(fake.requests),
    )
    made = make_recipe(model, counted)
    assert (list(model.prompts[0].tools), len(fake.requests)) == (["save_recipe"], sent)
    assert '"C00000002" came from a result' in model.prompts[2].messages[-1].text

    apps.slack.channels[1]["id"] = "C99"
    del apps.github.issues[30:]
    create_replay(made, composio=fake.client(), user_id=USER, writes="allow").invoke({})
    assert posts(apps)[-1] == ("eng", "10 open bugs")


FROM = "from found where name = :channel"
BY_ID = "from found where id like '%C00000002'"
COUNT = "(select count(*) from bugs)"


@pytest.mark.parametrize(
    ("step", "change", "message"),
    [
        (2, {"sql": f"select id as channel, '20 open bugs' as markdown_text {FROM}"}, "number 20"),
        (2, {"sql": f"select id as channel, 20 || ' open bugs' as markdown_text {FROM}"}, "number 20"),
        (2, {"sql": f"select id as channel {FROM}", "arguments": {"markdown_text": "20 open bugs"}}, "number 20"),
        (
            2,
            {"sql": f"select {COUNT} || ' open bugs' as markdown_text", "arguments": {"channel": "C00000002"}},
            "from a result",
        ),
        (
            2,
            {"sql": f"select id as channel, {COUNT} || ' open bugs' as markdown_text {BY_ID}"},
            "from a result",
        ),
        (
            2,
            {"sql": f"select id as channel, {COUNT} || ' bugs' as markdown_text {FROM}"},
            'is "20 bugs" and was "20 open bugs"',
        ),
        (
            2,
            {"sql": f"select id as channel, {COUNT} || ' open bugs' as markdown_text from found", "rows": None},
            "a write more",
        ),
        (2, {"sql": "select 1 as channel where false", "rows": None}, "leaves out 1 of the run's writes"),
        (2, {"rows": 2}, "expects 2 rows"),
        (2, {"tool": "GMAIL_SEND_EMAIL"}, "no successful call of GMAIL_SEND_EMAIL"),
        (0, {"fetch": None}, "give it fetch: all"),
        (0, {"arguments": {"owner": "acme"}}, "no such read: labels"),
        (0, {"sql": "select 'api' as repo"}, "No SQL uses the input repo"),
    ],
)
def test_a_draft_that_departs_from_the_run_or_freezes_it_is_refused(counted, draft, step, change, message):
    draft["steps"][step] |= change
    model = ScriptedModel(lambda _: call("save_recipe", **draft))
    with pytest.raises(RecipeError, match=message):
        make_recipe(model, counted)
    assert len(model.prompts) == 4


def test_an_id_cannot_hide_in_a_default(counted):
    step = {"tool": POST, "sql": "select :id as channel, count(*) || ' open bugs' as markdown_text from bugs"}
    with pytest.raises(RecipeError, match=r"Input id: .* came from a result"):
        make(counted, LIST_BUGS, step, inputs={"id": {"default": "C00000002"}})


def test_a_summary_becomes_a_judging_step_and_is_never_frozen(record):
    summary = "Mostly trouble with billing and uploads."
    output = record("Summarise the bugs of acme/api in #eng", BUGS, post(summary), "Posted.")
    with pytest.raises(RecipeError, match="tells of what this run found"):
        make(output, LIST_BUGS, say(summary))
    judge = {"id": "written", "sql": "select group_concat(title) as titles from bugs"}
    judge |= {"instruction": "Summarise these bugs.", "fields": {"summary": "string"}}
    step = {"tool": POST, "arguments": {"channel": "eng"}, "sql": "select summary as markdown_text from written"}
    assert make(output, LIST_BUGS, judge, step).steps[1].instruction


@pytest.mark.parametrize("by_eye", [False, True])
def test_a_choice_is_checked_with_the_runs_verdicts_or_else_with_every_verdict(record, by_eye):
    judge = {"sql": "select subject from r1", "instruction": "Urgent?", "fields": {"urgent": "boolean"}}
    judging = call("judge_rows", **judge), call("answer", rows=[{"row": n, "urgent": n == 2} for n in (1, 2, 3)])
    turns = call(MAIL, max_results=3), *([] if by_eye else judging), post("Disk alert 2"), "Posted."
    output = record("Post my urgent mail in #eng", *turns)
    steps = [{"id": "mail", "tool": MAIL, "arguments": {"max_results": 3}}, {**judge, "id": "judged"}]
    steps[1]["sql"] = "select subject from mail"
    step = {"tool": POST, "arguments": {"channel": "eng"}, "sql": "select subject as markdown_text from judged"}
    assert make(output, *steps, {**step, "sql": f"{step['sql']} where urgent"})
    with pytest.raises(RecipeError, match="leaves out" if by_eye else "no such write"):
        make(output, *steps, {**step, "sql": f"{step['sql']} where {'false' if by_eye else 'not urgent'}"})


def test_an_apps_own_words_and_a_querys_own_numbers_may_be_literals(record):
    first = "select messageId from r1 order by messageTimestamp desc limit 2"
    modify = {
        "tool": "GMAIL_BATCH_MODIFY_MESSAGES",
        "arguments": {"removeLabelIds": ["UNREAD"]},
        "collect": "messageIds",
    }
    output = record("Mark the newest as seen", call(MAIL, fetch="all"), call("for_each", sql=first, **modify), "Done.")
    assert make(output, {"id": "mail", "tool": MAIL, "fetch": "all"}, {**modify, "sql": first.replace("r1", "mail")})


def test_a_read_for_each_row_is_checked_against_its_recorded_replies(record):
    get = {"tool": "GITHUB_GET_AN_ISSUE", "arguments": {"owner": "acme", "repo": "api"}}
    each = call("for_each", sql="select number as issue_number from r1 limit 2", **get)
    output = record("Comments on the newest bugs of acme/api?", BUGS, each, "They have 1.")
    step = {"id": "full", **get, "sql": "select number as issue_number from bugs limit 2"}
    assert make(output, LIST_BUGS, step, answer="select sum(comments) from full")
    with pytest.raises(RecipeError, match="60"):
        make(output, {**step, "sql": "select 60 as issue_number union select 57"}, LIST_BUGS, answer="select 2 - 1")


def test_an_answer_is_computed(record):
    output = record("How many open bugs has acme/api?", BUGS, "It has 20.")
    for answer, message in [
        ("select 'It has 20.'", "number 20"),
        (None, "needs an answer"),
        ("select 'Some'", "none of"),
    ]:
        with pytest.raises(RecipeError, match=message):
            make(output, LIST_BUGS, answer=answer)


def test_one_page_of_a_longer_list_must_be_fetched_as_so_many_items(record):
    output = record("Post my latest subject in #eng", call(MAIL), post("Invoice 1"), "Posted.")
    step = {"tool": POST, "arguments": {"channel": "eng"}, "sql": "select subject as markdown_text from mail"}
    for fetch in (None, "all"):
        with pytest.raises(RecipeError, match="give it fetch: 1"):
            make(output, {"id": "mail", "tool": MAIL, "fetch": fetch}, step)
    assert make(output, {"id": "mail", "tool": MAIL, "fetch": 1}, step)


def test_a_list_that_fitted_its_page_must_be_fetched_whole(record, fake):
    fake.add_tool(ISSUES, lambda _: {"issues": [{"id": n} for n in range(20)], "has_more": False})
    arguments = {**LIST_BUGS["arguments"], "per_page": 30}
    output = record("How many open bugs has acme/api?", call(ISSUES, **arguments), "It has 20.")
    with pytest.raises(RecipeError, match="give it fetch: all"):
        make(output, {**LIST_BUGS, "arguments": arguments, "fetch": None}, answer="select count(*) from bugs")


def test_a_date_is_computed(record):
    since = f"after:{datetime.now(UTC) - timedelta(days=1):%Y/%m/%d}"
    output = record("How much mail since yesterday?", call(MAIL, query=since, fetch="all"), "None.")
    step, answer = {"id": "mail", "tool": MAIL, "fetch": "all"}, "select count(*) from mail"
    with pytest.raises(RecipeError, match="depends on the day"):
        make(output, {**step, "arguments": {"query": since}}, answer=answer)
    sql = "select 'after:' || strftime('%Y/%m/%d', 'now', 'localtime', '-1 day') as query"
    assert make(output, {**step, "sql": sql}, answer=answer)


def test_only_a_completed_run_with_calls_can_be_a_recipe(record):
    with pytest.raises(RecipeError, match="status is failed"):
        make_recipe(ScriptedModel([]), record("Post", post(channel="nowhere"), "No such channel."))
    with pytest.raises(RecipeError, match="no app tool"):
        make_recipe(ScriptedModel([]), record("17 times 3?", "51"))


THREE_EMAILS = {"id": "mail", "tool": MAIL, "arguments": {"max_results": 3}}
IN_ENG = {"tool": POST, "arguments": {"channel": "eng"}}


def judging(**fields):
    return {"id": "judged", "sql": "select subject from mail", "instruction": "Read it.", "fields": fields}


@pytest.mark.parametrize("kind", ["string", "number"])
def test_what_is_composed_for_each_row_is_not_taken_for_a_repeat(record, kind):
    output = record("Rate my mail in #eng", call(MAIL, max_results=3), [post(f"Is {n}") for n in (7, 4, 9)], "Posted.")
    step = {**IN_ENG, "sql": "select 'Is ' || rating as markdown_text from judged"}
    assert make(output, THREE_EMAILS, judging(rating=kind), step)
    with pytest.raises(RecipeError, match='markdown_text is "Was <composed>" and was "Is 7"'):
        make(output, THREE_EMAILS, judging(rating=kind), {**step, "sql": step["sql"].replace("Is", "Was")})


def test_rows_that_were_sorted_by_eye_may_each_need_another_verdict(record):
    posted = [post("Invoice 1", "sales"), post("Disk alert 2", "eng")]
    output = record("Post money mail in #sales and alerts in #eng", call(MAIL, max_results=3), posted, "Posted.")
    step = {"tool": POST, "sql": "select team as channel, subject as markdown_text from judged where team != 'none'"}
    assert make(output, THREE_EMAILS, judging(team=["none", "sales", "eng"]), {**step, "rows": 2})
    with pytest.raises(RecipeError, match=r"leaves out 1 .*Invoice 1"):
        make(output, THREE_EMAILS, judging(team=["none", "eng"]), step)


def test_a_later_step_sees_only_the_writes_that_the_run_chose(record):
    turns = call(MAIL, max_results=3), post("Disk alert 2"), post("1 sent"), "Posted."
    output = record("Post my urgent mail in #eng, and how many were sent", *turns)
    each = {**IN_ENG, "id": "sent", "sql": "select subject as markdown_text from judged where urgent"}
    total = {**IN_ENG, "sql": "select count(*) || ' sent' as markdown_text from sent"}
    assert make(output, THREE_EMAILS, judging(urgent="boolean"), each, total)


def test_a_guess_that_stops_the_draft_is_a_fault_only_if_no_other_gets_as_far(record):
    output = record("Post my urgent mail in #eng", call(MAIL, max_results=3), post("Disk alert 2"), "Posted.")
    step = {**IN_ENG, "id": "sent", "sql": "select subject as markdown_text from judged where urgent"}
    steps = THREE_EMAILS, judging(urgent="boolean"), step
    assert make(output, *steps, answer="select max(subject) from judged where urgent")
    with pytest.raises(RecipeError, match=r"The answer: .*no such column: nothing_like_it"):
        make(output, *steps, answer="select count(nothing_like_it) from sent")


def test_writes_keep_the_runs_order_and_its_repeats(record):
    again = call(POST, channel="eng", markdown_text="Open", again=True)
    output = record("Post Open, Shut and Open in #eng", post("Open"), post("Shut"), again, "Posted.")
    assert make(output, say("Open"), say("Shut"), {**say("Open"), "again": True})
    with pytest.raises(RecipeError, match="give it again: true"):
        make(output, say("Open"), say("Shut"), say("Open"))
    with pytest.raises(RecipeError, match=r"Step 2 .*Keep the run's order"):
        make(output, say("Shut"), say("Open"), {**say("Open"), "again": True})


@pytest.mark.parametrize("batch_size", [None, 7, 20])
def test_rows_are_collected_in_the_runs_batches(record, batch_size):
    modify = {"tool": "GMAIL_BATCH_MODIFY_MESSAGES", "arguments": {"removeLabelIds": ["INBOX"]}}
    modify |= {"collect": "messageIds"}
    each = call("for_each", sql="select messageId from r1", batch_size=20, **modify)
    output = record("Archive my mail", call(MAIL, fetch="all"), each, "Done.")
    mail, step = {"id": "mail", "tool": MAIL, "fetch": "all"}, {**modify, "sql": "select messageId from mail"}
    assert make(output, mail, {**step, "batch_size": batch_size}).steps[1].batch_size == batch_size
    with pytest.raises(RecipeError, match="Step 2"):
        make(output, mail, {**step, "sql": "select messageId from mail limit 44", "batch_size": batch_size})


@pytest.mark.parametrize(
    "reply",
    [
        {"range": "A1:B3", "values": [["name", "amount"], ["Ann", "30"], ["Bob", "12"]]},
        {"columns": ["name", "amount"], "rows": [["Ann", 30], ["Bob", 12]]},
        {"valueRanges": [{"range": "A1:B3", "values": [["name", "amount"], ["Ann", "30"], ["Bob", "12"]]}]},
        {"amount": 42},
    ],
)
def test_a_sheet_or_a_record_is_the_same_table_as_in_the_run(record, fake, reply):
    fake.add_tool(ISSUES, lambda _: reply, input_schema={"type": "object"})
    output = record("What is the total?", call(ISSUES), "It is 42.")
    assert make(output, {"id": "sheet", "tool": ISSUES}, answer="select sum(amount) from sheet")


@pytest.mark.parametrize("failed", [[], [("r1", "bugs.xlsx")], [("r9", "issues.csv")]])
def test_a_run_that_only_saved_a_file_needs_that_step_and_no_answer(fake, tmp_path, failed):
    saves = [call("save_file", source=source, name=name) for source, name in [*failed, ("r1", "bugs.csv")]]
    model = ScriptedModel([BUGS, *saves, "Saved."])
    agent = create_skill_agent(model, composio=fake.client(), user_id=USER, tools=[ISSUES], files=tmp_path)
    output = agent.invoke({"messages": [("user", "Save the bugs of acme/api in a file")]})
    with pytest.raises(RecipeError, match=r"The run saved the file bugs\.csv, and the recipe does not"):
        make(output, LIST_BUGS, answer="select 'Saved.'")

    made = make(output, LIST_BUGS, {"source": "bugs", "name": "bugs.csv"})
    create_replay(made, composio=fake.client(), user_id=USER, files=tmp_path / "later").invoke({})
    assert (tmp_path / "later/bugs.csv").read_bytes() == (tmp_path / "bugs.csv").read_bytes()


def test_the_check_saves_no_file(fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel([BUGS, call("save_file", source="r1", name="bugs.csv"), "Saved."])
    agent = create_skill_agent(model, composio=fake.client(), user_id=USER, tools=[ISSUES], files=tmp_path)
    output = agent.invoke({"messages": [("user", "Save the bugs of acme/api as bugs.csv")]})
    (tmp_path / "bugs.csv").unlink()
    assert make(output, LIST_BUGS, {"source": "bugs", "name": "bugs.csv"}, answer="select 'Saved.'")
    assert list(tmp_path.iterdir()) == []


def test_a_row_that_a_replay_holds_back_as_a_repeat_is_no_further_write(record):
    each = call("for_each", sql="select 'Bugs: ' || state as markdown_text from r1", **IN_ENG)
    output = record("Post each state of the bugs of acme/api in #eng", BUGS, each, "Posted.")
    assert make(output, LIST_BUGS, {**IN_ENG, "sql": "select 'Bugs: ' || state as markdown_text from bugs"})
