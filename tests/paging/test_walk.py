import pytest

from langchain_composio_skills.paging import STOP_REASONS, Paging, advance, begin
from tests.paging.apps import App, collect, rows
from tests.paging.test_detection import number, schema, text

CURSOR = schema(cursor=text(), limit=number())
GOOGLE = schema(pageToken=text(), maxResults=number())
PAGE = schema(page=number(default=1), limit=number())
OFFSET = schema(offset=number(), limit=number())
LAST_ID = schema(starting_after=text(), limit=number())
LIMIT = schema(limit=number(maximum=3))
PLAIN = schema()
A, B = rows(3), rows(3, 3)


def play(tool, replies, fetch="all", arguments=None, stated=None):
    """Feeds every reply; gives the items, and "complete", the stop reason, or the next arguments."""
    progress, seen, gathered = begin(tool, arguments or {}, fetch, stated), set(), []
    for reply in replies:
        assert not progress["done"]
        items, progress = advance(progress, reply, seen)
        gathered += items
    if not progress["done"]:
        return gathered, progress["arguments"]
    assert progress["complete"] != (progress["stop_reason"] in STOP_REASONS)
    assert progress["count"] == len(gathered)
    return gathered, progress["stop_reason"] or "complete"


@pytest.mark.parametrize(
    ("envelope", "token"),
    [
        ({"response_metadata": {"next_cursor": "c"}}, "c"),
        ({"nextSyncToken": "s", "prev_cursor": "p", "nextPageToken": "c"}, "c"),
        ({"pageInfo": {"startCursor": "p", "endCursor": "c", "hasNextPage": True}}, "c"),
        ({"has_more": False, "next_cursor": "c"}, "c"),
        ({"@odata.nextLink": "https://example.com/x?$skiptoken=a+b%3D"}, "a+b="),
        ({"links": [{"rel": "next", "href": "/x?page%5Bcursor%5D=c"}]}, "c"),
        ({"paging": {"cursors": {"before": "p", "after": "c"}, "next": "https://example.com/x?z=1"}}, "c"),
        ({"items": [{"id": 1, "cursor": "c"}], "pageInfo": {"hasNextPage": True}}, "c"),
        ({"items": [], "next": 7}, "7"),
        ({"state": {"next_cursor": "c"}}, "c"),
        ({"stream": {"position": {"cursor": "c", "has_more": True}}}, "c"),
    ],
)
def test_finds_the_token(envelope, token):
    assert play(CURSOR, [{"items": A} | envelope])[1] == {"cursor": token, "limit": 100}


@pytest.mark.parametrize(
    ("tool", "replies", "outcome"),
    [
        (CURSOR, [{"items": A, "next_cursor": None}], "complete"),
        (CURSOR, [{"items": A, "pageInfo": {"endCursor": "c", "hasNextPage": False}}], "complete"),
        (CURSOR, [{"items": A, "next_cursor": "c"}, {"items": B}], "complete"),
        (CURSOR, [{"items": [{"id": 1, "next_cursor": "c"}], "nextSyncToken": "s"}], "complete"),
        (GOOGLE, [{"resultSizeEstimate": 0}], "complete"),
        (GOOGLE, [{"messages": A, "resultSizeEstimate": 201}], "complete"),
        (GOOGLE, [{"nextPageToken": "c"}, {"messages": A, "nextPageToken": "d"}, {}], "complete"),
        (CURSOR, [{"items": A, "onward": "Zm9v"}], "no_evidence"),
        (CURSOR, [{"items": A, "cursor": None, "resume_at": 3}], "no_evidence"),
        (CURSOR, [{"items": rows(50)}], "no_evidence"),
        (schema(cursor=text("From the Link header.")), [{"items": A}], "no_evidence"),
        (CURSOR, [{"items": A, "has_more": True, "next_cursor": None}], "no_way_to_ask"),
        (CURSOR, [{"items": A, "next": "https://example.com/x?z=1"}], "no_way_to_ask"),
        (CURSOR, [{"items": A, "next": None, "count": 9}], "total_mismatch"),
        (CURSOR, [{"items": A, "next": None, "count": 100}], "complete"),
        (CURSOR, [{"items": A, "next": "c"}, {"items": A, "next": "d"}], "repeated_page"),
        (CURSOR, [{"items": A, "next": "c"}, {"items": [], "next": "c"}], "repeated_cursor"),
        (CURSOR, [{"items": A, "next": "c"}, {"items": B, "next": "c"}, {"items": []}], "complete"),
        (CURSOR, [{"items": [], "next": f"c{n}"} for n in range(25)], "empty_pages"),
        (CURSOR, [{"items": A, "next": "c"}, {"message": "Slow down"}], "unreadable_page"),
        (CURSOR, [{"items": A, "next": "c"}, {}], "unreadable_page"),
        (CURSOR, [{"items": A, "next": "c"}, "<html>"], "unreadable_page"),
        (CURSOR, [{"items": A, "next": "c"}, {"items": [], "errors": ["timeout"]}], "partial_reply"),
        (CURSOR, [{"items": A, "next": None, "incomplete_results": True}], "partial_reply"),
        (CURSOR, [{"files": A, "messages": B}], "several_lists"),
        (CURSOR, [{"data_preview": {"items": A}}], "preview"),
        (CURSOR, [{"items": [*A, "...6 more items"], "has_more": False}], "preview"),
        (PAGE, [{"items": A}, {"items": []}], "complete"),
        (PAGE, [{"items": A, "total_pages": 2}, {"items": B, "total_pages": 2}], "complete"),
        (PAGE, [{"items": A, "total": 3}], {"page": 2, "limit": 100}),
        (PAGE, [{"items": A, "total": 6}, {"items": [], "total": 6}], {"page": 3, "limit": 100}),
        (PAGE, [{"items": A, "total": 3}, {"items": A, "total": 3}], "repeated_page"),
        (OFFSET, [{"items": A, "total": 4}, {"items": B[:1], "total": 4}], "complete"),
        (OFFSET, [{"items": A, "total": 6}, {"items": B, "total": 6}], {"offset": 6, "limit": 100}),
        (OFFSET, [{"items": A, "total": 6}, {"items": B[1:], "total": 5, "isLast": True}], "total_mismatch"),
        (OFFSET, [{"items": A, "isLast": False}], {"offset": 3, "limit": 100}),
        (schema(offset=number("Page offset.")), [{"items": A}, {"items": []}], "no_evidence"),
        (schema(page=text()), [{"items": A, "nextPage": "Zm9v"}], {"page": "Zm9v"}),
        (schema(skiptoken=text(), skip=number()), [{"value": A}], {"skip": 3}),
        (schema(skiptoken=text(), skip=number()), [{"value": A, "next": "c"}], {"skiptoken": "c"}),
        (schema(cursor=text(), page=number()), [{"items": A}], {"page": 1}),
        (schema(cursor=text(), page=number()), [{"items": A, "next_page": 2}], {"page": 2}),
        (schema(cursor=text(), page=number()), [{"items": A, "next_cursor": "c"}], {"cursor": "c"}),
        (schema(cursor=text(), page=number()), [{"items": A, "next_cursor": None}], "complete"),
        (schema(skiptoken=text(), skip=number()), [{"value": A, "next": "https://x.test/?$skip=9"}], {"skip": 9}),
        (OFFSET, [{"items": A, "@odata.nextLink": "https://x.test/?offset=250"}], {"offset": 250, "limit": 100}),
        (OFFSET, [{"items": A, "next_offset": 10}], {"offset": 10, "limit": 100}),
        (OFFSET, [{"items": A, "next_id": 9041}], {"offset": 3, "limit": 100}),
        (CURSOR, [{"items": A, "team": {"id": 1, "next_cursor": "c"}}], "no_evidence"),
        (CURSOR, [{"items": A, "tags": {"names": ["a"], "next_cursor": "c"}}], "no_evidence"),
        (LAST_ID, [{"data": A}], {"starting_after": "item-2", "limit": 100}),
        (LAST_ID, [{"data": A}, {"data": A[2:]}], "complete"),
        (LAST_ID, [{"data": A}, {"data": A[:2]}], "repeated_page"),
        (LAST_ID, [{"data": [{"name": "x"}]}], "no_way_to_ask"),
        (PLAIN, [{"labels": A}], "complete"),
        (PLAIN, [{"labels": rows(100)}], "complete"),
        (PLAIN, [{"records": A, "done": False}], "no_way_to_ask"),
        (LIMIT, [{"items": A}], "fills_limit"),
        (LIMIT, [{"items": A[:2]}], "complete"),
    ],
)
def test_outcome(tool, replies, outcome):
    assert play(tool, replies)[1] == outcome


@pytest.mark.parametrize(
    ("tool", "arguments", "reply", "outcome"),
    [
        (CURSOR, {}, {"items": A, "next": "c"}, "one_page"),
        (CURSOR, {"limit": 3}, {"items": A, "next": "c"}, "enough"),
        (CURSOR, {"limit": 3}, {"items": A, "next": None}, "complete"),
        (CURSOR, {"cursor": "b"}, {"items": A, "next": None}, "mid_list"),
        (schema(cursor=text(), page=number()), {"page": 3}, {"items": A, "has_more": False}, "mid_list"),
        (PAGE, {}, {"items": A}, "unconfirmed"),
        (PAGE, {}, {"items": rows(30)}, "one_page"),
        (PAGE, {"page": 2}, {"items": []}, "mid_list"),
        (schema(page=number()), {"page": 1}, {"items": A, "has_more": False}, "mid_list"),
        (LIMIT, {}, {"items": A[:2]}, "complete"),
    ],
)
def test_outcome_of_one_request(tool, arguments, reply, outcome):
    assert play(tool, [reply], None, arguments) == (reply["items"], outcome)


@pytest.mark.parametrize(
    "reply",
    [
        A,
        {"data": {"data": {"items": A}}},
        {"result": A, "errors": [], "messages": [{"code": 1}] * 5},
        {"summary": "Team", "defaultReminders": [{"minutes": 5}] * 5, "items": A},
        {"items": [], "calendars": A},
        {"requestId": "r", "issues": A, "warningMessages": ["slow"]},
    ],
)
def test_finds_the_list(reply):
    assert play(PLAIN, [reply]) == (A, "complete")


@pytest.mark.parametrize(
    "reply",
    [
        {"messageId": "m", "labelIds": ["INBOX"], "attachmentList": [{"filename": "a"}]},
        {"details": {"id": 1, "title": "Bug", "labels": A}},
        {"login": "billing", "emails": ["billing@example.com"]},
        {"emailAddress": "billing@example.com", "messagesTotal": 3},
        {},
        "text",
        None,
    ],
)
def test_not_a_list(reply):
    items, progress = advance(begin(PLAIN, {}, None), reply, set())
    assert (items, progress["done"], progress["stop_reason"]) == (None, True, "not_a_list")


@pytest.mark.parametrize(
    ("first", "second", "kept", "outcome"),
    [
        (A, A[2:] + B, B, "complete"),
        ([{"id": 1, "v": "a"}], [{"id": 1, "v": "b"}], [{"id": 1, "v": "b"}], "complete"),
        ([["a"], ["a"], ["b"]], [["c"], ["a"]], [["c"], ["a"]], "complete"),
        ([{"user_id": 1}, {"user_id": 2}], [{"user_id": 2}], [{"user_id": 2}], "possible_overlap"),
        ([{"id": 2**70}], [{"id": 2**70}, {"id": 1}], [{"id": 1}], "complete"),
    ],
)
def test_repeats(first, second, kept, outcome):
    assert play(CURSOR, [{"items": first, "next": "c"}, {"items": second}]) == (first + kept, outcome)


@pytest.mark.parametrize("first", [0, 1])
def test_pages_are_whole_wherever_they_start(first):
    app = App(style="page", schema=schema(page=number()), param="page", first=first, items=rows(45))
    items, progress = collect(app)
    assert (items, progress["complete"]) == (rows(45), True)


@pytest.mark.parametrize(("fetch", "sizes"), [(5, [5]), (50, [50, 27, 4])])
def test_never_asks_for_more_than_is_wanted(fetch, sizes):
    app = App(style="cursor", schema=CURSOR, param="cursor", size_param="limit", next_path="next")
    items, progress = collect(app, fetch)
    assert (items, progress["stop_reason"]) == (rows(fetch), "enough")
    assert [call["limit"] for call in app.calls] == sizes


@pytest.mark.parametrize("tool", [CURSOR, PAGE, PLAIN])
@pytest.mark.parametrize(
    ("remark", "outcome"),
    [
        ({"request_status": {"type": "incomplete"}}, "partial_reply"),
        ({"status": "PARTIAL_SUCCESS"}, "partial_reply"),
        ({"search": {"stats": {"resultsTruncated": True}}}, "partial_reply"),
        ({"a": {"b": {"c": {"d": {"e": {"f": {"g": {"is_partial": True}}}}}}}}, "partial_reply"),
        ({"scan": {"limit_reached": True}}, "partial_reply"),
        ({"scan": {"complete": False}}, "partial_reply"),
        ({"warnings": [{"code": "RESULTS_TRUNCATED"}]}, "partial_reply"),
        ({"warning": "Results were truncated to 10,000."}, "partial_reply"),
        ({"request_status": {"type": "complete"}, "scan": {"truncated": False}}, "complete"),
        ({"filter": {"status": "incomplete"}}, "complete"),
        ({"project": {"id": 1, "status": "incomplete", "complete": False}}, "complete"),
        ({"incomplete_count": 2, "partial_match": True}, "complete"),
        ({"items": [{"id": 1, "status": "incomplete", "truncated": True}]}, "complete"),
    ],
)
def test_a_reply_that_admits_gaps_is_not_complete(tool, remark, outcome):
    assert play(tool, [{"items": A, "has_more": False} | remark])[1] == outcome


def test_truncated_can_mean_that_another_page_follows():
    replies = [{"items": A, "next": "c", "IsTruncated": True}, {"items": B, "IsTruncated": False}]
    assert play(CURSOR, replies) == (A + B, "complete")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("arguments", [{}, {"page": 1}])
def test_page_numbers_stand_in_for_a_cursor_that_never_comes(first, arguments):
    tool = schema(cursor=text("The `next_cursor` of the last reply."), page=number(), limit=number())
    app = App(style="page", schema=tool, param="page", size_param="limit", first=first)
    items, progress = collect(app, arguments=arguments)
    assert (items, progress["complete"]) == (app.items, True)


def test_a_trimmed_last_page_is_not_complete():
    assert play(CURSOR, [{"items": A, "has_more": False}], 2) == (A[:2], "enough")


def test_stated_paging_overrides_detection():
    stated = Paging(
        style="cursor", param="at", size_param="n", page_size=3, items_path="a.b", next_path=("x.y",), total_path="t"
    )
    replies = [{"a": {"b": A}, "items": B, "x.y": "c", "next": "decoy", "t": 7}, {"a": {"b": B}}]
    assert play(PLAIN, replies[:1], stated=stated) == (A, {"n": 3, "at": "c"})
    assert play(PLAIN, replies, stated=stated) == (A + B, "total_mismatch")
    assert play(CURSOR, [{"items": A, "next": "c"}], stated=Paging(style="none")) == (A, "no_way_to_ask")
