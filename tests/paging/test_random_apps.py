"""Whatever the app does: every item once, or `complete` is false."""

import json
import random

from tests.paging.apps import App, collect, rows
from tests.paging.test_detection import number, schema, text

PARAMS = {
    "cursor": ["cursor", "pageToken", "continuation_token"],
    "next_url": ["cursor", "$skiptoken"],
    "page": ["page", "pageNumber"],
    "offset": ["offset", "$skip"],
    "last_id": ["starting_after", "afterId"],
}


def random_app(draw):
    """An app, and whether nothing that it does excuses an incomplete list."""
    style = draw.choice(list(PARAMS))
    param, size_param = draw.choice(PARAMS[style]), draw.choice(["limit", "per_page", None])
    numbered, tokened = style in ("page", "offset"), style in ("cursor", "next_url")
    properties = {param: number() if numbered else text()} | ({size_param: number()} if size_param else {})
    wrapper = draw.choice(["", "response_data.", "data.data."])
    flag = draw.choice([None, None, "has_more", "isLast"])
    next_name = draw.choice(["next", "paging.next", "meta.nextPage"]) if tokened or draw.random() < 0.3 else None
    app = App(
        style=style,
        schema=schema(**properties),
        param=param,
        size_param=size_param,
        items=rows(draw.choice([0, 1, 2, 20, 100, draw.randrange(150)])),
        first=draw.choice([0, 1]) if numbered else 0,
        clamp=draw.choice([2, 7, 10, 25, 1000]),
        items_path=wrapper + draw.choice(["items", "tickets"]),
        next_path=next_name and wrapper + next_name,
        next_is_url=draw.random() < 0.3,
        omits_last_token=draw.random() < 0.5,
        has_more_path=flag and wrapper + flag,
        inverted=flag == "isLast",
        total_path=draw.choice([None, wrapper + "total", wrapper + "count"]),
        overlap=draw.choice([0, 0, 1, 3]),
        empty_calls=frozenset(draw.sample(range(1, 8), draw.randrange(4)) if tokened else ()),
    )
    fault = draw.choice([None] * 6 + ["failure", "ignores", "odd token", "no ids", "estimate"])
    if fault == "failure":
        app.failing_call = draw.randint(1, 5)
    elif fault == "ignores":
        app.ignores_param = True
    elif fault == "odd token" and tokened:
        app.next_path = wrapper + "onward"
    elif fault == "no ids" and style != "last_id":
        app.items = [{"answer": draw.randrange(30)} for _ in app.items]
    elif fault == "estimate":
        app.total_path, app.extra = None, {"resultSizeEstimate": draw.randrange(100)}
    return app, fault in (None, "estimate")


def test_every_item_once_or_not_complete():
    sound = finished = 0
    for seed in range(3000):
        draw = random.Random(seed)
        app, is_sound = random_app(draw)
        fetch = draw.choice(["all", "all", "all", None, draw.randint(1, 120)])
        items, progress = collect(app, fetch)
        assert items == app.items or not progress["complete"], seed
        assert len(json.dumps(progress)) < 1500, seed
        if is_sound:
            assert items == app.items[: len(items)], seed
        if is_sound and isinstance(fetch, int):
            assert len(items) == min(fetch, len(app.items)), seed
        if is_sound and fetch == "all":
            assert items == app.items, seed
            sound += 1
            finished += progress["complete"]
    assert finished > 0.97 * sound > 1000
