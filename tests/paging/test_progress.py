import copy

import pytest

from langchain_composio_skills.paging import begin, smaller
from tests.paging.test_detection import number, schema, text

CURSOR = schema(cursor=text(), limit=number(maximum=200, minimum=2))
PAGE = schema(page=number(), limit=number())


@pytest.mark.parametrize(
    ("tool", "arguments", "fetch", "sent"),
    [
        (CURSOR, {"q": "x"}, "all", {"q": "x", "limit": 200}),
        (CURSOR, {"limit": 50}, 5, {"limit": 5}),
        (CURSOR, {}, 1, {"limit": 2}),
        (CURSOR, {"limit": 3}, None, {"limit": 3}),
        (PAGE, {"page": 1}, "all", {"limit": 100}),
        (PAGE, {"page": 1}, None, {"page": 1}),
        (PAGE, {"page": 3, "limit": 10}, "all", {"page": 3, "limit": 10}),
        (PAGE | {"required": ["page"]}, {"page": 1}, "all", {"page": 0, "limit": 100}),
        (schema(page=text("Zero-based.", default="1"), limit=text(default="5")), {}, 9, {"page": "0", "limit": "9"}),
        (schema(cursor=text("Send `*` for the first page.")), {}, "all", {"cursor": "*"}),
        (schema(paging=schema(cursor=text(), size=number())), {"paging": {"a": 1}}, 4, {"paging": {"a": 1, "size": 4}}),
    ],
)
def test_first_request(tool, arguments, fetch, sent):
    before = copy.deepcopy(arguments)
    assert begin(tool, arguments, fetch)["arguments"] == sent
    assert arguments == before


@pytest.mark.parametrize(
    ("tool", "arguments", "fetch", "retries"),
    [
        (CURSOR, {}, "all", [{"limit": 100}, {"limit": 50}, {"limit": 20}, {}]),
        (CURSOR, {"limit": 60}, "all", [{"limit": 100}, {"limit": 60}]),
        (CURSOR, {"limit": 200}, "all", []),
        (CURSOR, {"limit": 60}, None, []),
        (schema(page=number()) | {"required": ["page"]}, {"page": 1}, "all", [{"page": 1}]),
    ],
)
def test_retries_of_a_refused_first_request(tool, arguments, fetch, retries):
    progress, sent = begin(tool, arguments, fetch), []
    while progress := smaller(progress):
        sent.append(progress["arguments"])
    assert sent == retries


@pytest.mark.parametrize("fetch", [0, True, "some"])
def test_a_bad_fetch(fetch):
    with pytest.raises(ValueError, match="fetch must be"):
        begin(CURSOR, {}, fetch)
