import json
import random

import pytest

from langchain_composio_skills.results import ResultError, read, show
from tests.results.samples import flat, inside, items_in, listed, mail, nested, next_offset, single, tokens

ISSUES = listed(
    [
        {"id": 1, "ID": "x", "user": {"login": "bot"}, "labels": [{"name": "bug"}, {"name": "ui"}], "a.b": {"c": 5}},
        {"id": 2, "user": None, "labels": []},
    ],
    {"total": 2},
)


def slices(result, budget, fields=None):
    offset = 0
    while offset is not None:
        text = read("r1", result, budget, fields, offset).text
        assert tokens(text) <= budget
        yield offset, text
        offset = next_offset(text)


def characters(result, budget, fields=None):
    return "".join(inside(text) for _, text in slices(result, budget, fields))


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("id", [1, 2]),
        ("user.login", ["bot", None]),
        ("labels.name", [["bug", "ui"], None]),
        ("labels.1.name", ["ui", None]),
        ("a.b.c", [5, None]),
        ("ID_2", ["x", None]),
    ],
)
def test_fields_are_paths(field, values):
    assert [list(item.values()) for item in items_in(read("r1", ISSUES, 500, [field]).text)] == [[v] for v in values]


@pytest.mark.parametrize(
    ("result", "fields", "expected"),
    [
        (ISSUES, ["#0.user.login"], "bot"),
        (ISSUES, ["#1"], '{"id":2,"user":null,"labels":[]}'),
        (ISSUES, ["#reply"], '{"total":2}'),
        (ISSUES, ["#0.id", "#reply.total"], '{"#0.id":1,"#reply.total":2}'),
        (single({"a": 1, "b": {"c": 2}, "d": 3}), ["a", "b.c"], '{"a":1,"b.c":2}'),
        (single([{"a": 1}, {"a": 2}]), ["1.a"], "2"),
        (single("plain"), ["value"], "plain"),
        (single(""), None, ""),
    ],
)
def test_a_path_can_name_one_value(result, fields, expected):
    assert characters(result, 500, fields) == expected


@pytest.mark.parametrize(
    ("fields", "offset", "message"),
    [
        (["user.name"], 0, r"No field 'user.name' in r1.*user \{login text\}"),
        (["#0.nope"], 0, "No field 'nope'"),
        (["#2"], 0, "No item #2: r1 has 2 items"),
        (None, 2, "past the end: r1 has 2 items"),
        (["#0.user.login"], 3, "counts characters, and there are 3"),
        (None, -1, "negative"),
    ],
)
def test_mistakes_are_explained(fields, offset, message):
    with pytest.raises(ResultError, match=message):
        read("r1", ISSUES, 500, fields, offset)


def test_a_budget_too_small_to_advance_is_an_error():
    with pytest.raises(ResultError, match="too small"):
        read("r1", ISSUES, 5)


@pytest.mark.parametrize("items", [[], [1]])
def test_the_last_slice_of_an_incomplete_list_says_so(items):
    assert "INCOMPLETE" in read("r1", listed(items, None, False, "error"), 500, ["value"]).text


def test_a_two_megabyte_body_is_read_to_its_end():
    body = "".join(f"{number:07} " for number in range(250_000))
    big = mail(1) | {"messageText": body}
    assert "chars at #1.messageText]" in read("r1", listed([mail(0), big]), 8000, offset=1).text
    assert characters(listed([mail(0), big]), 8000, ["#1.messageText"]) == body
    assert "chars at messageText]" in show("r1", single(big), 8000).text
    assert characters(single(big), 8000, ["messageText"]) == body


def test_deep_nesting_is_read_to_its_end():
    assert characters(single(nested(2000)), 2000) == '{"a":[' * 2000 + '"core"' + "]}" * 2000


def random_value(rng, depth):
    def text(most):
        return "".join(rng.choices(["a", " ", "é", "🙂", '"', "\\", "\n", ".", "\ud800", "</app_data>"], k=most))

    kind = rng.randrange(6 if depth else 4)
    if kind < 4:
        return [text(rng.choice([0, 5, 5, 40, 900])), rng.randrange(10**30), rng.random(), rng.random() < 0.5][kind]
    members = [random_value(rng, depth - 1) for _ in range(rng.choice([0, 2, 3, 12]))]
    return members if kind == 4 else {text(rng.choice([1, 3, 3, 150])): member for member in members}


@pytest.mark.parametrize("seed", range(60))
def test_the_budget_holds_and_reading_on_reaches_everything(seed):
    rng = random.Random(seed)
    budget = rng.choice([100, 300, 1000, 4000])
    items = [random_value(rng, 2) for _ in range(rng.choice([1, 3, 25]))]
    if seed % 2:
        items = [{"id": index, "body": item} for index, item in enumerate(items)]
    result = listed(items, {"list": items[:2], "more": random_value(rng, 2)})

    for each in (result, single(items)):
        assert all(tokens(show("r1", each, limit).text) <= limit for limit in (budget, rng.randrange(200)))
    view = show("r1", result, budget)
    assert view.cut or flat(items_in(view.text)) == flat(items)

    seen = []
    for offset, text in slices(result, budget):
        assert offset == len(seen)
        if " cut: " in text.partition("\n")[0]:
            whole = characters(result, budget, [f"#{offset}"])
            is_text = isinstance(items[offset], str)
            seen.append(whole.replace("\\u003c", "<").replace("\\ud800", "\ud800") if is_text else json.loads(whole))
        else:
            seen += items_in(text)
    assert flat(seen) == flat(items)
    assert json.loads(characters(result, budget, ["#reply"])) == result["data"]
