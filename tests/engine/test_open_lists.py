"""No partial list is passed off as whole, and no whole reply is called partial."""

import pytest

from langchain_composio_skills.testing import call

from ..graph.harness import answer, search
from .desk import TEXT, add_tool

LIST, NUMBER = "SHOP_LIST_ORDERS", {"type": "integer"}
FROM_ZERO = {**NUMBER, "description": "The page, zero-based."}
SEARCH_SHOP = search("list the orders of a shop")
ORDERS = [{"id": n, "total": n * 3} for n in range(25)]


def by_cursor(given):
    start = int(given.get("cursor", "c0")[1:])
    return {"orders": ORDERS[start : start + 10], "next_cursor": f"c{start + 10}" if start + 10 < 25 else None}


def by_offset(given):
    start = given.get("offset", 0)
    return {"orders": ORDERS[start : start + 10], "has_more": start + 10 < 25}


def by_page(given):
    return by_offset({"offset": given.get("page", 1) * 10 - 10})


STYLES = {
    "cursor": (by_cursor, TEXT, [None, "c10", "c20"]),
    "page": (by_page, NUMBER, [None, 2, 3]),
    "page, from 1": (by_page, NUMBER, [1, 2, 3]),
    "page, from 0": (lambda given: by_page({"page": given.get("page", 0) + 1}), FROM_ZERO, [0, 1, 2]),
    "offset": (by_offset, NUMBER, [None, 10, 20]),
    "offset, from 0": (by_offset, NUMBER, [0, 10, 20]),
}


def shop(fake, handler, **properties):
    add_tool(fake, LIST, handler, shop=TEXT, **properties)
    fake.add_skill("list the orders of a shop", tools=[LIST])


@pytest.fixture(params=STYLES)
def page(request, fake):
    """`page(n)` asks by hand for one of three pages."""
    handler, kind, places = STYLES[request.param]
    name = request.param.partition(",")[0]
    shop(fake, handler, **{name: kind})
    return lambda n, **more: call(LIST, **({} if places[n - 1] is None else {name: places[n - 1]}), **more)


@pytest.mark.parametrize(
    ("numbers", "status"),
    [((1, 2, 3), "completed"), ((3, 1, 2), "completed"), ((1, 2), "partial"), ((1, 3), "partial"), ((2, 3), "partial")],
    ids=str,
)
def test_pages_that_are_read_by_hand_add_up(drive, page, numbers, status):
    out = drive([SEARCH_SHOP, *map(page, numbers), "All of them."]).ask()
    assert (out["skill_status"], "incomplete" in answer(out)) == (status, status == "partial")


def test_the_rest_can_be_fetched_from_where_a_page_ended(drive, page):
    out = drive([SEARCH_SHOP, page(1), page(2, fetch="all"), "25."]).ask()
    assert (out["skill_status"], answer(out)) == ("completed", "25.")


def test_pages_of_different_lists_do_not_add_up(drive, page):
    turns = [page(1, shop="a"), page(2, shop="b"), page(3, shop="a")]
    assert drive([SEARCH_SHOP, *turns, "25."]).ask()["skill_status"] == "partial"


@pytest.mark.parametrize(("shop_name", "status"), [("a", "completed"), ("b", "partial")])
def test_a_count_of_one_page_is_made_good_only_by_the_same_list(drive, fake, shop_name, status):
    shop(fake, by_cursor, cursor=TEXT)
    count = call("query_results", sql="select count(*) from r1")
    turns = [call(LIST, shop="a"), count, call(LIST, shop=shop_name, fetch="all")]
    assert drive([SEARCH_SHOP, *turns, "25."]).ask()["skill_status"] == status


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param({"id": 7, "status": "paid", "items": [{"sku": "a"}, {"sku": "b"}]}, id="an order with items"),
        pytest.param({"mon": [{"id": 1}, {"id": 2}], "tue": [{"id": 3}]}, id="a map of lists"),
        pytest.param({"name": "sales", "x": [1, 2, 3], "y": [4, 5, 6]}, id="two numeric arrays"),
        pytest.param({"matches": ORDERS[:1]}, id="one match"),
        pytest.param({"matches": ORDERS[:10]}, id="ten matches"),
    ],
)
def test_a_tool_that_cannot_page_has_answered_in_full(drive, fake, reply):
    shop(fake, lambda _: reply)
    agent = drive([SEARCH_SHOP, call(LIST), "Here."])
    out = agent.ask()
    assert (out["skill_status"], out["skill_reason"], answer(out)) == ("completed", None, "Here.")
    assert "incomplete" not in agent.told.lower()
    assert "fetch=" not in agent.told


def test_a_tool_that_cannot_page_and_says_there_is_more_has_not(drive, fake):
    shop(fake, lambda _: {"orders": ORDERS[:10], "has_more": True})
    agent = drive([SEARCH_SHOP, call(LIST), "Ten."])
    assert agent.ask()["skill_status"] == "partial"
    assert "fetch=" not in agent.told


def test_lists_that_are_read_directly_make_up_for_a_refused_for_each(drive, fake):
    shop(fake, by_cursor, cursor=TEXT)
    refused = call("for_each", sql="select 'a' as store union select 'b'", tool=LIST, fetch="all")
    out = drive([SEARCH_SHOP, refused, [call(LIST, shop=name, fetch="all") for name in "ab"], "50."]).ask()
    assert ([each["outcome"] for each in out["skill_calls"]], out["skill_status"]) == (
        ["invalid", "ok", "ok"],
        "completed",
    )


@pytest.mark.parametrize(("then", "status"), [("", "partial"), ("a", "partial"), ("ab", "completed")])
def test_each_list_of_a_for_each_must_be_read_to_its_end(drive, fake, then, status):
    shop(fake, by_cursor, cursor=TEXT)
    first_pages = call("for_each", sql="select 'a' as shop union select 'b'", tool=LIST)
    out = drive([SEARCH_SHOP, first_pages, *[call(LIST, shop=name, fetch="all") for name in then], "50."]).ask()
    assert out["skill_status"] == status


@pytest.mark.parametrize(
    ("description", "more", "said"),
    [
        ("Returns at most 5 orders.", {}, "INCOMPLETE"),
        ("Gives the five most recent orders.", {}, "INCOMPLETE"),
        ("Returns at most 5 orders.", {"total": 5}, "the list is complete"),
        ("Returns up to 20 orders.", {}, "the list is complete"),
        ("Orders of the last 5 days.", {}, "did not say whether there are more"),
    ],
)
def test_the_model_is_told_only_what_is_known_of_a_list(drive, fake, description, more, said):
    shop(fake, lambda _: {"orders": ORDERS[:5], **more})
    fake.add_tool(LIST, None, description=description)
    agent = drive([SEARCH_SHOP, call(LIST), call("query_results", sql="select id from r1"), "Done."])
    out = agent.ask()
    assert said in agent.model.prompts[2].text
    assert ("is complete" in agent.model.prompts[3].text) == ("is complete" in said)
    assert out["skill_status"] == ("partial" if said == "INCOMPLETE" else "completed")


def test_the_models_sql_has_the_users_zone(drive, fake):
    shop(fake, by_cursor)
    sql = "select datetime('2026-03-02T23:30:00Z', 'localtime') t"
    out = drive([SEARCH_SHOP, call("query_results", sql=sql), "Done."], timezone="Asia/Tokyo").ask()
    assert out["skill_results"]["r1"]["items"] == [{"t": "2026-03-03 08:30:00"}]
