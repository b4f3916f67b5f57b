"""A reply that is too large is asked for again in smaller pages, with no item lost or doubled."""

import random

import pytest

from langchain_composio_skills.paging import advance, begin, smaller
from tests.paging.apps import App, collect, rows
from tests.paging.test_detection import number, schema, text

PARAMS = {"cursor": "cursor", "page": "page", "offset": "offset", "last_id": "starting_after"}


def app_of(style, limit=None, **options):
    selector = number() if style in ("page", "offset") else text()
    tool = schema(**{PARAMS[style]: selector}, limit=limit or number())
    options = {"next_path": "next" if style == "cursor" else None, "clamp": 1000} | options
    return App(style=style, schema=tool, param=PARAMS[style], size_param="limit", **options)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_every_item_arrives_once_wherever_pages_shrink(seeds):
    for seed in seeds:
        draw = random.Random(seed)
        style, count = draw.choice([*PARAMS, "page", "page"]), draw.randrange(1, 260)
        has_ids = style == "last_id" or draw.random() < 0.5
        app = app_of(
            style,
            items=rows(count) if has_ids else [[f"row {n}"] for n in range(count)],
            first=draw.choice([0, 1]) if style == "page" else 0,
            clamp=draw.choice([7, 23, 50, 1000]),
            heavy={draw.randrange(count): draw.choice([1, 3, 12, 40]) for _ in range(3)},
            total_path=draw.choice([None, "total"]),
        )
        fetch = draw.choice(["all", "all", draw.randint(1, count)])
        items, progress = collect(app, fetch)
        assert items == app.items[: None if fetch == "all" else fetch], seed
        assert progress["complete"] or (fetch != "all" and progress["stop_reason"] == "enough"), seed


@pytest.mark.parametrize("style", PARAMS)
def test_an_item_too_large_by_itself_ends_the_list_just_before_it(style):
    app = app_of(style, heavy={120: 0})
    items, progress = collect(app)
    assert (items, progress["stop_reason"], app.calls[-1]["limit"]) == (rows(120), "error", 1)


@pytest.mark.parametrize(("limit", "sizes"), [(number(minimum=30), {100, 50, 30}), (number(enum=[10, 75]), {75, 10})])
def test_sizes_stay_within_the_schema(limit, sizes):
    app = app_of("page", limit, heavy={110: 30})
    assert collect(app)[0] == app.items
    assert {call["limit"] for call in app.calls} == sizes


@pytest.mark.parametrize("arguments", [{}, {"limit": 20}])
def test_one_request_that_was_shrunk_is_not_what_was_asked_for(arguments):
    items, progress = collect(app_of("cursor", heavy={0: 5}), None, arguments)
    assert (items, progress["stop_reason"]) == (rows(5), "one_page")


def test_there_is_no_smaller_request_without_a_size_or_for_a_page_that_the_caller_chose():
    assert smaller(begin(schema(cursor=text()), {}, "all"), too_large=True) is None
    assert smaller(begin(app_of("page").schema, {"page": 3, "limit": 10}, None), too_large=True) is None


def test_an_app_that_ignores_the_smaller_size_is_not_believed():
    _, progress = advance(begin(app_of("page", number(maximum=4)).schema, {}, "all"), {"items": rows(4)}, set())
    _, progress = advance(smaller(progress, too_large=True), {"items": rows(4, 8), "has_more": False}, set())
    assert progress["stop_reason"] == "no_way_to_ask"


def test_a_stored_progress_needs_none_of_the_optional_keys():
    _, progress = advance(begin(app_of("page").schema, {}, "all"), {"items": rows(100)}, set())
    stored = {key: value for key, value in progress.items() if key not in ("skip", "shrunk")}
    assert advance(stored, {"items": rows(3, 100), "has_more": False}, set())[1]["complete"]
    assert smaller(stored, too_large=True)["arguments"] == {"page": 2, "limit": 50}
