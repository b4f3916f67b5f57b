import json

import pytest

from langchain_composio_skills.results import query, read, show
from tests.results.samples import flat, inside, items_in, listed, mail, single, tokens


def uneven(number):
    item = {"id": f"m{number}", "kind": "mail#message", "snoozed": None, "subject": f"Hello {number}"}
    item["from"] = {"display": f"Person {number}", "address": f"p{number}@example.com"}
    item["headers"] = [{"header": "Date", "content": f"day {number}"}, {"header": "To", "content": "me"}]
    return item | {key: number for step, key in ((2, "replyTo"), (3, "copied"), (7, "starred")) if number % step == 0}


MAILS = [uneven(number) for number in range(40)]


@pytest.mark.parametrize("result", [listed(MAILS), single({"id": "t", "thread": {"mails": MAILS}})])
def test_names_and_constants_are_written_once(result):
    view = show("r1", result, 8000)
    for word in ("subject", "display", "content", "replyTo", "starred", "snoozed", "mail#message"):
        assert view.text.count(word) == 1, word
    assert not view.cut
    assert len(view.text) < len(json.dumps(MAILS, separators=(",", ":"))) / 2
    assert flat(items_in("<app_data>" + view.text[view.text.index("fields: ") :])) == flat(MAILS)


def test_a_field_that_copies_another_is_written_once_unless_a_row_differs():
    channels = [{"id": f"C{n}", "name": f"team-{n}", "name_normalized": f"team-{n}"} for n in range(8)]
    for last, times in (("team-7", 1), ("other", 2)):
        channels[-1]["name_normalized"] = last
        text = show("r1", listed(channels), 8000).text
        assert (text.count("team-3"), items_in(text)) == (times, channels)


def test_rows_of_short_cells_are_outlined_once_their_tokens_pass_the_budget():
    readings = [{"hour": n % 24, "low": n % 7, "high": n % 9, "sky": "ab"[n % 2]} for n in range(1_500)]
    assert show("r1", listed(readings[:500]), 8000).shown == 500
    assert show("r1", listed(readings), 8000).shown == 3
    assert tokens(show("r1", listed(readings), 80_000).text) < 8000, "its bytes alone would have let it through"


def test_a_nested_field_has_the_same_name_in_sql_and_in_slices():
    result = listed(MAILS)
    assert '"from.address"' in show("r1", result, 8000).text
    assert query('select "from.address" as a from r1 limit 1', {"r1": result}).rows == [{"a": "p0@example.com"}]
    assert items_in(read("r1", result, 500, ["from.address"], 39).text) == [{"from.address": "p39@example.com"}]


def test_a_cut_text_in_a_records_list_can_be_read():
    result = single({"id": "t", "mails": [mail(n) | {"messageText": str(n) * 9000} for n in range(6)]})
    assert "chars at mails.2.messageText]" in show("r1", result, 2000).text
    assert inside(read("r1", result, 8000, ["mails.2.messageText"]).text) == "2" * 9000


@pytest.mark.parametrize(
    "make", [lambda n: f"id{n}", lambda n: n, lambda n: {"to": f"Person {n}"}, lambda n: {"id": n, "threadId": -n}]
)
def test_hundreds_of_bare_values_are_held_back_and_dozens_are_shown(make):
    many = listed([make(n) for n in range(240)])
    view = show("r1", many, 8000)
    assert (view.shown, view.cut, tokens(view.text) < 100) == (5, True, True)
    assert "The other 235 are fetched but not shown" in view.text
    piece = read("r1", many, 8000)
    assert (items_in(piece.text), piece.rows) == (many["items"], range(240))
    assert items_in(show("r1", listed(many["items"][:60]), 8000).text) == many["items"][:60]


def test_a_column_of_prose_is_shown():
    assert show("r1", listed([{"text": f"Review {n}: " + "good " * 10} for n in range(200)]), 8000).shown == 200


def test_the_key_of_a_map_with_one_list_is_shown():
    assert "USR2" in show("r1", listed(["hi"], {"messages": {"USR2": ["hi"]}}), 500).text


def test_a_slice_tells_which_rows_it_showed():
    piece = read("r1", listed([mail(n) for n in range(800)]), 1000, offset=10)
    assert piece.rows == range(10, 10 + len(items_in(piece.text)))
    assert f"The other {800 - len(piece.rows)} are fetched but not shown" in piece.text


@pytest.mark.parametrize("budget", [50, 8000])
@pytest.mark.parametrize("fetch", ["fetch", "composio_fetch", None])
def test_advice_names_the_tools_own_argument(fetch, budget):
    result = listed(MAILS, None, False, "one_page")
    for text in (show("r1", result, budget, fetch=fetch).text, read("r1", result, 500, fetch=fetch).text):
        assert f' {fetch}="all"' in text if fetch else '="all"' not in text


@pytest.mark.parametrize("budget", range(50, 301, 25))
@pytest.mark.parametrize("reason", [None, "enough", "unconfirmed", "possible_overlap"])
def test_a_tiny_budget_gives_the_id_the_count_and_the_way_on(budget, reason):
    result = listed([mail(n) for n in range(800)], None, reason is None, reason)
    view = show("r1234", result, budget, fetch="composio_fetch")
    assert tokens(view.text) <= budget
    assert view.text.startswith("r1234:")
    assert f"shown {view.shown} of 800 items" in view.text
    assert "read_result" in view.text
    assert ("INCOMPLETE" in view.text) == (reason not in (None, "enough"))
    assert "read_result" in show("r1", single(mail(0) | {"body": "x" * 9000}), budget).text
