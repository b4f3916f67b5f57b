"""`once` and the baseline. `tests/durability/test_polls.py` has them under kills and overlapping workers."""

from datetime import timedelta

import pytest
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import RecipeError, UserRecord, expire_journal
from langchain_composio_skills.storage import Shelf
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import APPROVE, USER, Driver, HostDriver, answer
from .samples import POST, posts, recipe, replaying

LIST, APPEND = "FEED_LIST_ITEMS", "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"
TICKET = "DESK_CREATE_TICKET"
READ = {"id": "feed", "tool": LIST, "columns": {"title": "string"}}
EACH = {"id": "tell", "tool": POST, "sql": "select id, 'eng' as channel, title as text from feed", "once": "id"}
ROWS = {"id": "log", "tool": APPEND, "sql": "select id, title, 'x' from feed", "once": "id", "collect": "values"}
ROWS["arguments"] = {"spreadsheetId": "sheet-bugs", "range": "Sheet1", "valueInputOption": "RAW"}
NEW = {"id": "new", "sql": "select id, title from feed", "once": "id"}
DIGEST = {"tool": POST, "sql": "select 'eng' as channel, group_concat(title) as text from new group by 1"}


@pytest.fixture
def feed(fake):
    items = [{"id": 1, "title": "a"}, {"id": 2, "title": "b"}, {"id": 3, "title": "c"}]
    fake.add_tool(LIST, lambda _: {"items": list(items)}, no_auth=True)
    return items


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def poller(fake, feed, store):
    def build(*steps, keys=(), **options):
        job = replaying(recipe(READ, *steps, **dict(keys)))
        return Driver(fake, [], factory=job, **{"store": store, "writes": "allow", **options})

    return build


def texts(apps):
    return [text for _, text in posts(apps)]


def logged(apps):
    return [row[0] for row in apps.sheets.rows["sheet-bugs"]]


def test_late_edited_and_equal_items_are_each_handled_once(poller, feed, fake, apps):
    assert poller(EACH).run({})["skill_status"] == "completed"
    feed[:1] = [{"id": 0, "title": "b"}, {"id": 4, "title": "b"}, {"id": "1", "title": "edited"}]
    assert [poller(EACH).run({})["skill_status"] for _ in range(2)] == ["completed"] * 2
    assert (texts(apps), fake.calls(POST)[0]) == (["a", "b", "c", "b", "b"], {"channel": "eng", "text": "a"})


def test_a_poll_that_finds_nothing_stores_nothing(poller, store):
    poller(EACH).run({})
    before = len(Shelf(store).walk())
    poller(EACH).run({})
    assert len(Shelf(store).walk()) == before


def test_items_are_remembered_by_user_recipe_inputs_and_step(poller, apps):
    keys = {"inputs": {"repo": {"type": "string", "default": "api"}}}
    poller(EACH, keys=keys).run({})
    poller(EACH, keys=keys).run({"inputs": {"repo": "api"}})
    poller(EACH, keys=keys).run({"inputs": {"repo": "web"}})
    poller(EACH, keys=keys | {"name": "other"}).run({})
    poller(EACH | {"id": "other"}, keys=keys).run({})
    poller(EACH, keys=keys).run({}, user="u2")
    assert len(texts(apps)) == 12


def test_a_failed_item_comes_back(poller, fake, apps):
    fake.fail(POST, "refuse", after=1)
    assert [poller(EACH).run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    assert texts(apps) == ["a", "c", "b"]


@pytest.mark.parametrize("happened", [True, False])
def test_an_item_in_doubt_is_named_until_it_is_settled(poller, feed, fake, store, apps, happened):
    fake.fail(POST, "drop", after=1)
    assert 'id "2" of tell' in poller(EACH).run({})["skill_reason"]
    expire_journal(store, older_than=timedelta(0))
    assert ('id "2" of tell' in poller(EACH).run({})["skill_reason"], texts(apps)) == (True, ["a", "b", "c"])
    record = UserRecord(store, USER)
    record.settle(next(w["id"] for w in record.writes() if w["outcome"] == "unknown"), happened=happened)
    assert (poller(EACH).run({})["skill_reason"], texts(apps)[3:]) == (None, [] if happened else ["b"])


def test_expiry_brings_no_item_back_and_forget_does(poller, store, apps):
    poller(EACH).run({})
    assert expire_journal(store, older_than=timedelta(0)) == 1
    poller(EACH).run({})
    assert len(texts(apps)) == 3
    UserRecord(store, USER).forget()
    assert Shelf(store).walk() == []


@pytest.mark.parametrize("steps", [[EACH], [NEW, DIGEST], [NEW]], ids=["write", "digest", "report"])
@pytest.mark.parametrize("writes", ["preview", "deny"])
def test_a_run_that_sends_nothing_loses_nothing(poller, steps, writes):
    first = poller(*steps, writes=writes).run({})
    left = next(step["items"] for step in poller(*steps).run({})["skill_steps"] if "once" in step)
    assert left == ([] if (writes, first["skill_status"]) == ("deny", "completed") else ["1", "2", "3"])


def test_rows_of_a_step_that_does_not_write_count_when_the_run_completes(poller, feed, fake, apps):
    fake.fail(POST, "refuse")
    statuses = [poller(NEW, DIGEST).run({})["skill_status"] for _ in range(3)]
    feed.append({"id": 4, "title": "d"})
    poller(NEW, DIGEST).run({})
    assert (statuses[1:], texts(apps)) == (["completed"] * 2, ["a,b,c", "d"])


def test_a_judge_is_paid_once_for_each_item(poller, feed):
    judge = ScriptedModel(lambda p: call(next(iter(p.tools)), rows=[{"row": n, "ok": True} for n in (1, 2, 3)]))
    job = poller(NEW | {"instruction": "Is it?", "fields": {"ok": "boolean"}}, judge_model=judge)
    assert [job.run({})["skill_usage"]["model_calls"] for _ in range(2)] == [1, 0]


def test_a_read_is_sent_its_key_only_if_it_takes_it(poller, fake):
    get = {"tool": "GITHUB_GET_AN_ISSUE", "arguments": {"owner": "acme", "repo": "api"}}
    first = get | {"id": "a", "sql": "select id as issue_number from feed", "once": "issue_number"}
    job = poller(first, get | {"id": "b", "sql": "select title, id as issue_number from feed", "once": "title"})
    assert ([job.run({})["skill_status"] for _ in range(2)], len(fake.calls(get["tool"]))) == (["completed"] * 2, 6)


@pytest.mark.parametrize("given", [{"baseline": True}, {"inputs": {"baseline": True}}], ids=str)
def test_a_baseline_marks_what_is_there_and_writes_nothing(poller, feed, apps, given):
    hello = {"tool": POST, "arguments": {"channel": "eng", "text": "Hello"}}
    job = poller(hello, NEW, DIGEST, EACH, ROWS, writes="ask")
    out = job.run(given)
    assert (out["skill_status"], answer(out), texts(apps)) == (
        "completed",
        "Marked 9 items as handled, and wrote nothing.",
        [],
    )
    feed.append({"id": 4, "title": "d"})
    poller(hello, NEW, DIGEST, EACH, ROWS).run({})
    assert (texts(apps), logged(apps)) == (["Hello", "d", "d"], ["d"])


def test_a_baseline_of_an_incomplete_list_or_in_a_preview_marks_nothing(fake, store, poller, apps):
    fake.add_tool(LIST, lambda _: {"items": [{"id": 1, "title": "a"}], "has_more": True})
    assert "incomplete" in poller(EACH).run({"baseline": True})["skill_reason"]
    fake.add_tool(LIST, lambda _: {"items": [{"id": 1, "title": "a"}]})
    assert poller(EACH, writes="preview").run({"baseline": True})["skill_status"] == "needs_approval"
    poller(EACH).run({})
    assert texts(apps) == ["a"]


@pytest.mark.parametrize(
    ("key", "words"), [(None, "row 3 has null"), (" ", "row 3 has"), ("2", 'several have the id "2"')]
)
def test_a_missing_or_repeated_key_stops_it(poller, feed, apps, key, words):
    feed[2]["id"] = key
    assert (words in poller(NEW, DIGEST).run({})["skill_reason"], texts(apps)) == (True, [])


def test_mistakes_are_named_before_any_call(poller, fake):
    with pytest.raises(RecipeError, match="once names nmber, and its sql selects id, channel, text"):
        poller(EACH | {"once": "nmber"})
    with pytest.raises(RecipeError, match="so the step needs one"):
        poller(EACH | {"id": None})
    with pytest.raises(RecipeError, match="Pass store="):
        poller(EACH, store=None).run({})
    with pytest.raises(RecipeError, match="no baseline to take"):
        poller().run({"baseline": True})
    assert fake.requests == []


@pytest.mark.parametrize(
    ("steps", "status", "sent"), [([EACH], "completed", ["a", "c", "b"]), ([NEW, DIGEST], "failed", ["a,c"])]
)
def test_a_run_that_was_paused_leaves_what_another_has_handled(poller, feed, apps, steps, status, sent):
    paused = poller(*steps, writes="ask")
    paused.run({})
    del feed[1]
    poller(*steps).run({})
    assert (paused.resume(APPROVE)["skill_status"], texts(apps)) == (status, sent)


def test_a_batch_loses_the_rows_that_are_left_out_or_handled_meanwhile(poller, feed, apps):
    paused = poller(ROWS, writes="ask")
    paused.run({})
    others = feed.copy()
    del feed[1:]
    poller(ROWS).run({})
    paused.resume({"decisions": [{"type": "approve", "leave_out": [2]}]})
    feed[:] = others
    poller(ROWS).run({})
    assert logged(apps) == ["a", "c", "b"]


def test_a_retry_gives_later_steps_the_items_that_it_had_handled(poller, fake, apps):
    total = {"tool": POST, "sql": "select 'eng' as channel, count(*) || ' told' as text from tell"}
    fake.fail(POST, "refuse", after=3)
    statuses = [poller(EACH, total).run({"skill_task_id": "monday"})["skill_status"] for _ in range(2)]
    assert (statuses, texts(apps)) == (["partial", "completed"], ["a", "b", "c", "3 told"])


@pytest.mark.parametrize("kind", [Driver, HostDriver])
def test_as_a_models_tool(fake, feed, apps, kind):
    agent = kind(fake, [call("job"), "Done."] * 2, recipes=[recipe(READ, EACH)], writes="allow")
    assert ([agent.ask()["skill_status"] for _ in range(2)], texts(apps)) == (["completed"] * 2, ["a", "b", "c"])


def test_no_model_takes_over_since_its_writes_would_mark_nothing(fake, feed, store, apps):
    fake.fail(POST, "refuse", after=1)
    job = Driver(fake, [], factory=replaying(recipe(READ, EACH), with_model=True), store=store, writes="allow")
    assert [job.run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    assert texts(apps) == ["a", "c", "b"]


@pytest.mark.parametrize("kind", [Driver, HostDriver])
@pytest.mark.parametrize(("then", "status", "sent"), [([], "partial", "ac"), ([call("job")], "completed", "acb")])
def test_a_model_cannot_make_the_write_that_its_recipe_stopped_at(fake, feed, apps, kind, then, status, sent):
    fake.fail(POST, "refuse", after=1)
    turns = [call("job"), call(POST, channel="eng", text="b"), *then, "Done."]
    out = kind(fake, turns, recipes=[recipe(READ, EACH)], writes="allow").ask()
    assert (out["skill_status"], texts(apps)) == (status, list(sent))


def test_an_item_that_did_not_happen_comes_back_through_an_earlier_once(poller, fake, store, apps):
    job = poller(NEW, EACH | {"sql": "select id, 'eng' as channel, title as text from new"})
    fake.fail(POST, "drop", after=1)
    assert [job.run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    record = UserRecord(store, USER)
    record.settle(next(w["id"] for w in record.writes() if w["outcome"] == "unknown"), happened=False)
    job.run({})
    job.run({})
    assert texts(apps) == ["a", "b", "c", "b"]


@pytest.fixture
def chain(fake):
    """A ticket for each item, and a post of each ticket's key."""
    takes = {"properties": {"title": {"type": "string"}}}
    fake.add_tool(TICKET, lambda given: {"key": given["title"].upper()}, input_schema=takes, no_auth=True)
    create = {"id": "made", "tool": TICKET, "sql": "select id, title from feed", "once": "id"}
    return create, EACH | {"sql": "select _id as id, 'eng' as channel, key as text from made"}


@pytest.mark.parametrize("failing", [TICKET, POST])
def test_replies_wait_for_a_later_write_that_has_once(poller, chain, fake, apps, failing):
    job = poller(*chain)
    fake.fail(failing, "refuse", after=1)
    assert [job.run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    assert [step["items"] for step in job.run({})["skill_steps"] if "once" in step] == [[], []]
    tickets = [each.arguments["title"] for each in fake.requests if each.target == TICKET and each.ran]
    assert (sorted(tickets), sorted(texts(apps))) == (["a", "b", "c"], ["A", "B", "C"])


def test_replies_wait_for_as_long_as_a_later_write_is_in_doubt(poller, chain, fake, store, apps):
    job, record = poller(*chain), UserRecord(store, USER)
    fake.fail(POST, "drop", after=1)
    assert [job.run({})["skill_status"] for _ in range(2)] == ["partial", "completed"]
    record.settle(next(w["id"] for w in record.writes() if w["outcome"] == "unknown"), happened=False)
    job.run({})
    assert texts(apps) == ["A", "B", "C", "B"]


def test_a_run_that_was_overtaken_marks_nothing_for_the_other(poller, chain, fake, apps):
    steps = NEW, chain[0] | {"sql": "select id, title from new"}, chain[1]
    paused = poller(*steps, writes="ask")
    paused.run({})
    fake.fail(POST, "refuse")
    poller(*steps).run({})
    paused.resume(APPROVE)
    poller(*steps).run({})
    assert texts(apps) == ["B", "C", "A"]


def test_a_baseline_holds_for_a_run_of_the_same_task(poller, apps):
    poller(NEW, DIGEST).run({"baseline": True, "skill_task_id": "monday"})
    assert (poller(NEW, DIGEST).run({"skill_task_id": "monday"})["skill_status"], texts(apps)) == ("completed", [])


def test_a_model_may_call_it_twice(fake, feed, chain, apps):
    out = Driver(fake, [call("job"), call("job"), "Done."], recipes=[recipe(READ, *chain)], writes="allow").ask()
    assert (out["skill_status"], texts(apps)) == ("completed", ["A", "B", "C"])


def test_an_input_of_5_and_of_5_point_0_share_a_memory(poller, apps):
    for least in (5, 5.0, "5.0"):
        poller(EACH, keys={"inputs": {"least": {"type": "number"}}}).run({"inputs": {"least": least}})
    assert texts(apps) == ["a", "b", "c"]
