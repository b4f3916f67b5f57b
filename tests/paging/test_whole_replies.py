"""A tool that cannot page and gives no sign of more has answered in full."""

import pytest

from langchain_composio_skills.paging import advance, begin
from langchain_composio_skills.paging.detection import stated_caps
from tests.paging.apps import rows
from tests.paging.test_detection import number, schema, text

PLAIN = schema(query=text(), max_price=number())
LIMIT = schema(limit=number(default=30))
PAGE = schema(id=text(), page=number(default=1))
LINES = [{"sku": "a", "price": 20}, {"sku": "b", "price": 15}]


def answer(tool, reply, fetch=None, arguments=None):
    items, progress = advance(begin(tool, arguments or {}, fetch), reply, set())
    assert progress["done"]
    return items, progress["stop_reason"]


@pytest.mark.parametrize("tool", [PLAIN, LIMIT])
@pytest.mark.parametrize("fetch", [None, "all"])
@pytest.mark.parametrize(
    "reply",
    [
        {"order_id": "W1", "status": "pending", "items": LINES, "total": 59},
        {"data": {"order_id": "W1", "user_id": "u", "items": LINES, "payments": rows(3)}},
        {"messages": {"ann": ["hi", "bye"], "bob": ["hello"]}},
        {"open": rows(2), "closed": rows(3, 2), "total": 5},
        {"price": 2.5, "volume": 7, "short": [1.5] * 2000, "long": [2.5] * 2000},
        {"price": 2.5, "volume": 7, "history": [1.5] * 10},
        {"title": "Move house", "owner": "ann", "done": False, "next": "t2", "items": rows(10)},
        {"id": 4, "name": "Dune", "pages": 412, "chapters": rows(25)},
    ],
)
def test_a_record_is_kept_as_it_is(tool, fetch, reply):
    assert answer(tool, reply, fetch) == (None, "not_a_list")


@pytest.mark.parametrize("tool", [PLAIN, LIMIT])
@pytest.mark.parametrize("fetch", [None, "all"])
@pytest.mark.parametrize("count", [0, 1, 10, 25])
@pytest.mark.parametrize("beside", [{}, {"directory": "/tmp/x1", "remaining_credit": 4}])
def test_any_number_of_matches_is_whole(tool, fetch, count, beside):
    assert answer(tool, {"matches": rows(count)} | beside, fetch) == (rows(count), None)


@pytest.mark.parametrize(
    "reply",
    [
        {"items": LINES, "total": 35},
        {"items": LINES, "total": 38.0},
        {"items": LINES, "total": 38, "currency": "EUR"},
        {"items": [line | {"quantity": 2} for line in LINES], "total": 70},
        {"items": [{"day": "Mon", "hours": 8}, {"day": "Tue", "hours": 6}], "total": 14},
        {"items": LINES, "next": "Pay at the desk"},
        {"items": LINES, "line": "red", "next": "oak"},
        {"items": LINES, "next": {"id": 3, "title": "Song"}},
        {"items": LINES, "after": "2026-01-01"},
    ],
)
def test_an_apps_own_fields_are_no_sign_of_more(reply):
    assert answer(PLAIN, reply) == (reply["items"], None)


@pytest.mark.parametrize("fetch", [None, "all"])
@pytest.mark.parametrize(
    ("beside", "reason"),
    [
        ({"has_more": True}, "no_way_to_ask"),
        ({"order_id": "W1", "status": "open", "has_more": True}, "no_way_to_ask"),
        ({"id": "W1", "truncated": True}, "no_way_to_ask"),
        ({"nextPageToken": "c"}, "no_way_to_ask"),
        ({"folder_id": "f", "name": "Docs", "next_token": "c"}, "no_way_to_ask"),
        ({"folder_id": "f", "name": "Docs", "items": rows(10), "total": 50}, "total_mismatch"),
        ({"shop": "x", "next": "https://example.com/x?page=2"}, "no_way_to_ask"),
        ({"LastEvaluatedKey": {"pk": "a"}}, "no_way_to_ask"),
        ({"total_pages": 3}, "no_way_to_ask"),
        ({"files": rows(2), "has_more": True}, "no_way_to_ask"),
        ({"total": 194}, "total_mismatch"),
        ({"query": "x", "currency": "EUR", "total_count": 194}, "total_mismatch"),
    ],
)
def test_real_signs_of_more_count(fetch, beside, reason):
    assert answer(PLAIN, {"items": LINES} | beside, fetch)[1] == reason


@pytest.mark.parametrize(
    ("tool", "reply", "reason"),
    [
        (LIMIT, {"items": rows(30)}, "fills_limit"),
        (LIMIT, {"id": "p", "name": "Mix", "tracks": rows(30)}, "fills_limit"),
        (schema(limit=number()), {"items": rows(20)}, "no_evidence"),
        (schema(limit=number()), {"items": rows(7)}, None),
    ],
)
def test_filling_the_tools_own_limit_is_a_sign_of_more(tool, reply, reason):
    assert answer(tool, reply)[1] == reason


@pytest.mark.parametrize(
    ("description", "caps"),
    [
        ("Lists items. Each has at most 5 tags.", []),
        ("Gives up to 20 items, each with at most 5 tags.", [20]),
        ("Each page has at most 5 items.", [5]),
    ],
)
def test_a_cap_within_each_item_is_none_on_the_list(description, caps):
    assert stated_caps(description) == caps


def test_a_record_from_a_tool_that_takes_a_page():
    issue = {"id": 7, "title": "Crash", "state": "open", "labels": rows(2)}
    assert answer(PAGE, issue) == (None, "not_a_list")
    assert answer(PAGE, issue | {"comments": rows(30)})[1] == "one_page"
    assert answer(PAGE, issue | {"has_more": True})[1] == "one_page"
