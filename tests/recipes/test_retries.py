"""A retry under one `skill_task_id` is exact; and what a recipe can take from SQL."""

import time
from datetime import UTC, datetime

import pytest

from langchain_composio_skills import RecipeError
from langchain_composio_skills.adapter import identity
from langchain_composio_skills.testing import call

from ..graph.harness import USER, Driver, answer
from .samples import POST, posts, recipe, say

PAY, DUE = "BANK_CREATE_PAYMENT", "BANK_LIST_DUE"
MONDAY = {"skill_task_id": "monday"}


@pytest.fixture
def due(fake):
    """The first post fails, so a recipe that pays and then posts falls short once."""
    items = [{"payee": "a", "amount": 100}]
    takes = {"properties": {"payee": {"type": "string"}, "amount": {"type": "number"}, "at": {"type": "string"}}}
    fake.add_tool(DUE, lambda _: {"items": list(items)}, no_auth=True)
    fake.add_tool(PAY, lambda _: {"id": "p1"}, input_schema=takes, no_auth=True)
    fake.fail(POST, "refuse")
    return items


@pytest.fixture
def next_day(monkeypatch):
    return lambda: monkeypatch.setattr(identity, "time", type("Later", (), {"time": lambda: time.time() + 86_400}))


def paying(columns="payee, amount"):
    return recipe({"id": "due", "tool": DUE}, {"tool": PAY, "sql": f"select {columns} from due"}, say("Paid"))


def paid(fake):
    return [(each["payee"], each["amount"]) for each in fake.calls(PAY)]


@pytest.mark.parametrize("turns", [None, []], ids=["alone", "with a model, which must not take over"])
def test_a_write_that_would_now_differ_stops_it(replay, fake, due, apps, turns):
    job = replay(paying(), turns)
    replay(paying(), store=job.store).run(MONDAY)
    due[0]["amount"] = 105
    out = job.run(MONDAY)
    assert (out["skill_status"], paid(fake), posts(apps)) == ("partial", [("a", 100)], [])
    assert "an earlier attempt sent" in out["skill_reason"]


def test_a_retry_says_so_if_rows_that_a_later_step_needed_have_left_the_list(replay, fake, due, apps):
    tell = {"tool": POST, "sql": "select 'eng' as channel, payee as text from due"}
    job = replay(recipe({"id": "due", "tool": DUE}, {"tool": PAY, "sql": "select * from due"}, tell))
    job.run(MONDAY)
    due.clear()
    out = job.run(MONDAY)
    assert (out["skill_status"], "Step 3 (SLACK_SEND_MESSAGE) lacks rows" in out["skill_reason"]) == ("partial", True)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("once", [False, True])
def test_it_stops_where_changed_data_takes_another_branch(replay, fake, due, order, once):
    branches = [{"tool": PAY, "sql": f"select * from due where amount {test} 100"} for test in ("<=", ">")]
    if once:
        branches[0] |= {"id": "small", "once": "n", "sql": "select 1 as n, * from due where amount <= 100"}
    job = replay(recipe({"id": "due", "tool": DUE}, *branches[::order], say("Paid")))
    job.run(MONDAY)
    due[0]["amount"] = 105
    assert ("an earlier attempt sent" in job.run(MONDAY)["skill_reason"], paid(fake)) == (True, [("a", 100)])


def test_a_model_cannot_go_round_that_stop(fake, due):
    turns = [call("job"), "It failed.", call("job"), call(PAY, payee="a", amount=105), "Done."]
    agent = Driver(fake, turns, recipes=[paying()], writes="allow")
    agent.ask(**MONDAY)
    due[0]["amount"] = 105
    assert (agent.ask(**MONDAY)["skill_status"], paid(fake)) == ("partial", [("a", 100)])


def test_a_further_row_goes_even_to_the_same_address(replay, fake, due):
    job = replay(paying())
    job.run(MONDAY)
    due.append({"payee": "a", "amount": 7})
    assert (job.run(MONDAY)["skill_status"], paid(fake)) == ("completed", [("a", 100), ("a", 7)])


def test_the_rest_goes_though_the_rows_that_went_have_left_the_list(replay, fake, due):
    due.append({"payee": "b", "amount": 7})
    fake.fail(PAY, "refuse", after=1)
    job = replay(paying())
    job.run(MONDAY)
    del due[0]
    job.run(MONDAY)
    assert [each.arguments["payee"] for each in fake.requests if each.target == PAY and each.ran] == ["a", "b"]


def test_now_is_the_first_attempts(replay, fake, due, next_day):
    job = replay(paying("payee, amount, datetime('now') as at"))
    job.run(MONDAY)
    next_day()
    assert (job.run(MONDAY, thread="t2")["skill_status"], len(fake.calls(PAY))) == ("completed", 1)


def test_a_task_that_only_read_and_completed_has_a_new_clock(replay, next_day):
    job = replay(recipe({"sql": "select 1"}, answer="select date('now')"))
    assert answer(job.run(MONDAY)) <= f"{datetime.now(UTC):%F}"
    next_day()
    assert answer(job.run(MONDAY)) > f"{datetime.now(UTC):%F}"


def test_a_daily_export_takes_its_name_from_sql(replay, folder, next_day):
    steps = {"id": "rows", "sql": "select 1 as n"}, {"source": "rows", "sql": "select date('now') || '.csv' as name"}
    job = replay(recipe(*steps), files=folder)
    job.run({})
    next_day()
    assert (job.run({})["skill_status"], len(list(folder.glob("20*.csv")))) == ("completed", 2)


def test_an_account_comes_from_an_input(replay, fake):
    fake.connect(USER, "slack", "work")
    inputs = {"who": {"type": "string"}}
    out = replay(recipe(say("Hi", sql="select :who as account"), inputs=inputs)).run({"inputs": {"who": "work"}})
    assert (out["skill_status"], [each.account for each in fake.requests if each.target == POST]) == (
        "completed",
        ["work"],
    )
    with pytest.raises(RecipeError, match="select :who as account in sql"):
        recipe(say("Hi", account=":who"), inputs=inputs)


@pytest.mark.parametrize(
    "step",
    [{"sql": "select 'x' as txet where false"}, {"sql": "select 'x' as text where false", "arguments": {"txet": "x"}}],
)
def test_a_misspelt_argument_is_caught_in_a_branch_that_is_not_taken(replay, apps, step):
    out = replay(recipe(say("First"), {"tool": POST, **step})).run({})
    assert (out["skill_status"], posts(apps)) == ("failed", [])
    assert "Step 2 (SLACK_SEND_MESSAGE): txet: no such argument; did you mean text?" in out["skill_reason"]
