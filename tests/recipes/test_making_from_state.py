"""What `make_recipe` takes from a run, what it shows the model, and what it adds to a draft."""

from datetime import UTC, datetime

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import RecipeError, create_skill_agent, make_recipe
from langchain_composio_skills.adapter import stash
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import USER, HostedModel, hosted, post
from .samples import ISSUES, POST, posts
from .test_making import BUGS, IN_ENG, LIST_BUGS, make

CONFIG = {"configurable": {"thread_id": "t1"}}
COUNT = {**IN_ENG, "sql": "select count(*) || ' open bugs' as markdown_text from bugs"}
DRAFT = call("save_recipe", name="job", steps=[LIST_BUGS, COUNT])
COUNTING = "Post the number of open bugs of acme/api in #eng", BUGS, post("20 open bugs"), "Posted."


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def options(fake, store):
    return {"composio": fake.client(), "user_id": USER, "writes": "allow", "store": store}


@pytest.fixture
def chat(options):
    """The state and the output after a request."""

    def run(request, *turns, driver="graph", **more):
        more |= {**options, "tools": [ISSUES, POST], "checkpointer": InMemorySaver()}
        if driver == "middleware":
            agent = hosted(HostedModel(turns), **more)
        else:
            agent = create_skill_agent(ScriptedModel(turns), chat_ui=driver == "chat_ui", **more)
        output = agent.invoke({"messages": [("user", request)]}, CONFIG)
        return agent.get_state(CONFIG), output

    return run


@pytest.mark.parametrize("driver", ["graph", "chat_ui", "middleware"])
def test_a_recipe_is_made_from_the_state_of_any_driver(chat, store, options, apps, driver):
    state, _ = chat(*COUNTING, driver=driver)
    stash._cache.clear()
    made = make_recipe(model := ScriptedModel([DRAFT]), state, store, system_prompt="Never post in #sales.")
    for shown in ("Post a message to a Slack channel.", '"thread_ts"', "columns: <app_data>id", "in #sales."):
        assert shown in model.prompts[0].text

    del apps.github.issues[30:]
    create_replay(made, **options).invoke({})
    assert posts(apps)[-1] == ("eng", "10 open bugs")


@pytest.mark.parametrize("driver", ["chat_ui", "middleware"])
def test_a_missing_store_or_result_is_named(chat, driver):
    state, output = chat(*COUNTING, driver=driver)
    with pytest.raises(RecipeError, match="Pass that as store=" if driver == "chat_ui" else r"agent\.get_state"):
        make_recipe(ScriptedModel([]), output)
    with pytest.raises(RecipeError, match=f"{ISSUES} is in the agent's store"):
        make_recipe(ScriptedModel([]), state)
    stash._cache.clear()
    with pytest.raises(RecipeError, match=f"{ISSUES} has expired"):
        make_recipe(ScriptedModel([]), state, InMemoryStore())


def test_a_hosts_own_tool_is_not_left_out_in_silence(chat, store):
    ring = tool("ring", description="Ring the bell.")(lambda: "Rung.")
    state, _ = chat(*COUNTING[:-1], call("ring"), "Done.", driver="middleware", tools_of_host=[ring])
    with pytest.warns(UserWarning, match="tools of its own"):
        make_recipe(ScriptedModel([DRAFT]), state, store)


def test_the_columns_that_are_used_are_stated(chat, options, apps):
    state, _ = chat(*COUNTING)
    bugs = {**LIST_BUGS, "columns": {"pull_request": "object?"}}
    kept = {"id": "kept", "sql": "select * from bugs b where pull_request is null and b.user->>'$.login' != ''"}
    count = {**IN_ENG, "sql": "select count(number) || ' open bugs' as markdown_text from kept"}
    made = make(state, bugs, kept, count, answer="select coalesce(title, '') from bugs")
    assert [step.columns for step in made.steps[1:]] == [None, None]
    assert made.steps[0].columns == {
        "number": "number",
        "title": "string?",
        "user": "object",
        "user.login": "string",
        "pull_request": "object?",
    }

    apps.github.issues[2]["user"] = "ann"
    assert "has no user.login" in create_replay(made, **options).invoke({})["skill_reason"]


def test_a_request_for_what_is_new_needs_once(chat, options, apps):
    sql = "select title as markdown_text{} from {}"
    each = call("for_each", sql=sql.format("", "r1"), **IN_ENG)
    state, _ = chat("Post each new bug of acme/api in #eng", BUGS, each, "Posted.")
    step = {**IN_ENG, "id": "told", "sql": sql.format("", "bugs")}
    drafts = [step, {**step, "sql": sql.format(", number", "bugs"), "once": "number"}]
    model = ScriptedModel([call("save_recipe", name="job", steps=[LIST_BUGS, draft]) for draft in drafts])
    replay = create_replay(make_recipe(model, state), **options)
    assert "for what is new" in model.prompts[1].messages[-1].text

    apps.slack.posted.clear()
    assert [replay.invoke({})["skill_status"] for _ in range(2)] == ["completed"] * 2
    assert len(posts(apps)) == 20


@pytest.mark.slow
def test_a_files_name_with_the_day_in_it_comes_from_sql(chat, tmp_path):
    name = f"bugs-{datetime.now(UTC):%Y-%m-%d}.csv"
    state, _ = chat(
        "Export today's bugs of acme/api", BUGS, call("save_file", source="r1", name=name), "Saved.", files=tmp_path
    )
    with pytest.raises(RecipeError, match="depends on the day"):
        make(state, LIST_BUGS, {"source": "bugs", "name": name})
    with pytest.raises(RecipeError, match="and the recipe does not"):
        make(state, LIST_BUGS, {"source": "bugs", "sql": "select date('now') || '.csv' as name"})
    assert make(state, LIST_BUGS, {"source": "bugs", "sql": "select 'bugs-' || date('now') || '.csv' as name"})


def test_the_runs_account_may_be_an_input(chat, fake):
    fake.connect(USER, "slack", "work")
    state, _ = chat("Post deploy done in #eng from work", post(account="work"), "Posted.")
    step = {**IN_ENG, "sql": "select 'deploy done' as markdown_text, :who as account"}
    assert make(state, step, inputs={"who": {"default": "work"}})
    with pytest.raises(RecipeError, match="its account was work"):
        make(state, step, inputs={"who": {"default": "home"}})
