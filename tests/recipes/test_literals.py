"""Which of a run's values a draft may hold, and when it may ask a model."""

from datetime import UTC, datetime, timedelta

import pytest

from langchain_composio_skills import RecipeError, create_skill_agent, make_recipe
from langchain_composio_skills.recipes.spellings import dates_in, in_figures, names_date
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import USER
from .test_making import make

LIST, ADD = "BOARD_LIST_TASKS", "BOARD_ADD_TASK"
FIELDS = ("task_id", "title", "list_name", "folder", "owner", "priority", "event_start", "hours")
TASKS = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        ("TSK4471", "Repair the broken billing export", "Backlog", "inbox", "aisha", 3, "2023-12-04 13:00:00", 14),
        ("TSK4472", "Renew expired certificates", "In Review", "outbox", "carlos", 2, "2023-12-04", 23),
    ]
]
READ = {"id": "tasks", "tool": LIST}


@pytest.fixture
def run(fake):
    """The output of a run that lists the tasks, and then takes these turns."""
    schema = {"type": "object", "additionalProperties": True}
    fake.add_tool(LIST, lambda _: {"tasks": TASKS}, input_schema=schema, no_auth=True)
    fake.add_tool(ADD, lambda given: {"task": given, "said": f"Added {given}"}, input_schema=schema, no_auth=True)

    def play(*turns, request="Add two tasks for December 4", **arguments):
        model = ScriptedModel([call(LIST, **arguments), *turns, "Done."])
        agent = create_skill_agent(model, composio=fake.client(), user_id=USER, writes="allow", tools=[LIST, ADD])
        return agent.invoke({"messages": [("user", request)]})

    return play


def ways_to_send(name, value):
    """As a constant, a literal and a default."""
    yield {"tool": ADD, "arguments": {name: value}}, {}
    yield {"tool": ADD, "sql": f"select {value!r} as {name}"}, {}
    yield {"tool": ADD, "sql": f"select :{name} as {name}"}, {name: {"default": value}}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("list_name", "Backlog"),
        ("list_name", "In Review"),
        ("folder", "inbox"),
        ("field", "event_start"),
        ("due", "2023-12-04"),
        ("due", "2023-12-04T23:59:59"),
        ("priority", 3),
        ("quantity", 2),
        ("note", "Thanks for your patience, somebody will look into this shortly."),
    ],
)
def test_a_category_a_field_or_the_requests_own_value_may_be_a_literal(run, name, value):
    output = run(call(ADD, **{name: value}))
    for step, inputs in ways_to_send(name, value):
        assert make(output, READ, step, inputs=inputs)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("parent", "TSK4471", "came from a result"),
        ("note", "After tsk4471", "came from a result"),
        ("owner", "Aisha", "came from a result"),
        ("due", "2023-12-04 13:00:00", "came from a result"),
        ("due", "2023-12-05", "depends on the day"),
        ("hours", 14, "the number 14"),
        ("total", 37, "the number 37"),
        ("note", "37 hours", "the number 37"),
        ("note", "Mainly billing and certificates", "tells of what this run found"),
    ],
)
def test_what_identifies_or_measures_the_runs_data_may_not(run, name, value, fault):
    output = run(call(ADD, **{name: value}))
    for step, inputs in ways_to_send(name, value):
        model = ScriptedModel([call("save_recipe", name="job", steps=[READ, step], inputs=inputs), KeyError()])
        with pytest.raises(KeyError):
            make_recipe(model, output)
        assert fault in (refusal := model.prompts[1].messages[-1].text)
        assert "judg" not in refusal


@pytest.mark.parametrize(
    ("asked", "literal", "is_named"),
    [
        *(
            (each, "2023-12-04", True)
            for each in ("Dec. 4th", "the fourth of December", "4.12.2023", "12/4", "the 4th")
        ),
        ("2023-12-04", "december 4, 2023", True),
        ("December 4", "after:2023/12/04", True),
        ("December 4", "1701648000", True),
        ("December 4 at 3pm", "2023-12-04t15:00:00z", True),
        ("in November", "2023-11-30", True),
        ("December 4", "2023-12-04t15:00:00z", False),
        ("December 4, 2022", "2023-12-04", False),
        ("November 4th", "2023-12-04", False),
        ("the last 4 days", "2023-12-04", False),
    ],
)
def test_a_date_is_known_in_any_spelling(asked, literal, is_named):
    [date] = dates_in(literal, UTC)
    assert names_date(in_figures(asked), date, UTC) == is_named


def test_a_read_may_ask_from_now(run):
    output = run(request="What is coming up?", since=f"{datetime.now(UTC) - timedelta(minutes=2):%Y-%m-%dT%H:%M}:00Z")
    sql, answer = "select strftime('%Y-%m-%dT%H:%M:%SZ', 'now'{}) as since", "select title from tasks"
    assert make(output, {**READ, "sql": sql.format("")}, answer=answer)
    with pytest.raises(RecipeError, match="no such read"):
        make(output, {**READ, "sql": sql.format(", '+1 hour'")}, answer=answer)


def judged(kind, sql="select title from tasks limit 1"):
    return {"id": "judged", "sql": sql, "instruction": "Read it.", "fields": {"said": kind}}


@pytest.mark.parametrize("text", ["Backlog", "TSK4471", "There are 2 tasks", "See Renew expired certificates"])
def test_a_judging_step_may_not_stand_for_what_sql_can_build(run, text):
    with pytest.raises(RecipeError, match="needed no model"):
        make(run(call(ADD, note=text)), READ, judged("string"), {"tool": ADD, "sql": "select said as note from judged"})


@pytest.mark.parametrize("text", ["Mainly billing and certificates", "billing export"])
def test_a_judging_step_may_stand_for_the_runs_own_words(run, text):
    step = {"tool": ADD, "sql": "select said as note from judged"}
    assert make(run(call(ADD, note=text)), READ, judged("string"), step)


@pytest.mark.slow
def test_a_judging_step_may_choose_only_by_words_that_the_run_read(run):
    step = {"tool": ADD, "sql": "select task_id as parent from judged where said"}
    by_title, by_hours = (judged("boolean", f"select task_id, {name} from tasks") for name in ("title", "hours"))
    by_eye = run(call(ADD, parent="TSK4472"))
    with_sql = run(call("for_each", tool=ADD, sql="select task_id as parent from r1 where title like 'Renew%'"))
    assert make(by_eye, READ, by_title, step)
    for output, choice in [(by_eye, by_hours), (with_sql, by_title)]:
        with pytest.raises(RecipeError, match="needed no model for this choice"):
            make(output, READ, choice, step)


def test_an_answer_may_tell_the_runs_findings_without_its_asides(run):
    output = run("Only TSK4472, of the 2.", request="Which tasks are in review?")
    assert make(output, READ, answer="select task_id from tasks where list_name = 'In Review'")
    with pytest.raises(RecipeError, match="has none of"):
        make(output, READ, answer="select task_id from tasks where list_name = 'Backlog'")


def test_all_faults_come_at_once(run):
    output = run(call(ADD, parent="TSK4471"), call(ADD, note="Open"))
    steps = [{**READ, "arguments": {"owner": "me"}}, {"tool": ADD, "arguments": {"parent": "TSK4471"}}]
    with pytest.raises(RecipeError) as refusal:
        make(output, *steps, {"tool": ADD, "arguments": {"note": "Shut"}}, inputs={"spare": {"default": "x"}})
    for fault in ("input spare", "no such read", "came from a result", "no such write"):
        assert fault in str(refusal.value)
