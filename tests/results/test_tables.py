"""A table keeps its shape from day to day, and a statement that no longer fits it says so."""

import pytest

from langchain_composio_skills.results import ResultError, query, row_count, show
from langchain_composio_skills.results.columns import misfit
from tests.results.samples import listed, single


def sheet(rows=None, **more):
    cells = {"range": "A:C", "majorDimension": "ROWS", **({} if rows is None else {"values": rows})}
    return listed([cells], {"valueRanges": [cells]}) | more


def values(sql, result, **options):
    return [cell for row in query(sql, {"t": result}, **options).rows for cell in row.values()]


PEOPLE = [["Vorname", "Nachname", "Ort"], ["Ann", "Lee", "Rom"], ["Bo", "Ek", "Oslo"], ["Cy", "Wu", "Bern"]]
GAPS = sheet([[], ["Name", "Email"], ["Ann", "a@x.com"], [], ["", " "], ["", "c@x.com"]])
LISTS = {"tool": "APP_LIST_EVENTS"}
RATES = single({"2026-03-01": 2, "2026-03-02": 3.5})


@pytest.mark.parametrize(
    ("result", "rows"),
    [
        *((single(data), 0) for data in ({}, None, {"items": None}, {"ok": True, "orders": None, "total": 0})),
        *((single(data), 1) for data in ({"ok": True}, {"count": 0}, {"user": None}, {"items": None, "total": 3})),
        *((result, 0) for result in (sheet(), sheet([]), sheet([[], []]), sheet([["Timestamp", "Wie war es?"]]))),
        *((single(data) | LISTS, 0) for data in ({"total": 0}, {"resultSizeEstimate": 0}, {"kind": "k", "etag": "e"})),
        (listed([[]], {"values": [[]]}), 0),
        (GAPS, 2),
    ],
)
def test_an_empty_reply_has_no_rows_and_a_blank_row_is_no_record(result, rows):
    assert row_count(result) == rows
    assert show("t", result, 500).text.startswith("t:")


@pytest.mark.parametrize(
    ("sql", "result", "expected"),
    [
        ("select count(*), sum(price) from t", single({"items": None}), [0, None]),
        ("select count(*) from t", sheet(), [0]),
        ("select total from t", single({"items": None, "total": 0}), [0]),
        ("select rowid, coalesce(Name, 'you') from t", GAPS, [1, "Ann", 4, "you"]),
        ("select count(Name), sum(Name is null), sum(Name = '') from t", GAPS, [1, 1, 1]),
        ("select count(Ort) from t", sheet(PEOPLE), [3]),
        ("select count(Ort) from t", sheet(PEOPLE[:1]), [0]),
        ("select count(A) from t", sheet(PEOPLE[1:]), [3]),
        ("select count(*) from t", sheet([["Team"], *PEOPLE], columns={"Ort": "string"}), [3]),
        ("select count(*) from t", sheet(PEOPLE[1:], columns={"A": "string"}), [3]),
        ("select count(*) from t", sheet([["Region", "2025", "2026"], ["EU", "1", "2"]]), [1]),
        ("select Name from t where not Paid", sheet([["Name", "Paid"], ["a", "1"], ["b", ""], ["c", "0"]]), ["b", "c"]),
        ("select Name from t where Ticket = ''", sheet([["Name", "Ticket"], ["a", "17"], ["b"]]), ["b"]),
        ("select Name from t where Low <= High", sheet([["Name", "Low", "High"], ["a", "", ""]]), []),
        ("select value from t, json_each(Tags)", sheet([["Name", "Tags"], ["a", '["x", "y"]']]), ["x", "y"]),
        ("select max(key), sum(value) from t", RATES, ["2026-03-02", 5.5]),
        ('select "2026-03-01" from t', RATES, [2]),
    ],
)
def test_shapes(sql, result, expected):
    assert values(sql, result) == expected


def test_a_header_that_is_not_clear_is_not_guessed():
    assert "If the first row is a header" in show("t", sheet(PEOPLE), 500).text
    with pytest.raises(ResultError, match=r"first row of t is a header.*Vorname"):
        values("select count(*) from t", sheet(PEOPLE))


@pytest.mark.parametrize("first", [["Ann", "N/A"], ["Ann", ""], ["Region", "2026"]])
def test_nor_is_one_that_a_single_cell_would_decide(first):
    with pytest.raises(ResultError, match="first row of t is a header"):
        values("select count(*) from t", sheet([first, ["Bo", "3"], ["Cy", "4"]]))


def test_a_recipe_does_not_count_words_in_place_of_a_list():
    words = single({"result": "No events found."})
    with pytest.raises(ResultError, match=r"No events found.*state empty"):
        values("select count(*) from t", words | LISTS, unattended=True)
    assert values("select result from t", words | LISTS, unattended=True) == ["No events found."]
    assert values("select count(*) from t", words, unattended=True) == [1]


NAMES = sheet([["Name", "Email"], [" ", "a@x.com"], ["Bo", " "]])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select * from t", [None, "a@x.com", "Bo", None]),
        ("select printf('Dear %s', Name) from t", [None, "Dear Bo"]),
        ("select format('%s %s', 'Dear', nullif(Name, 'Bo')) from t where rowid = 2", [None]),
        ("select 'Dear ' || coalesce(trim(Name), 'you') from t", ["Dear you", "Dear Bo"]),
        ("select coalesce('Dear ' || Name, 'Hello') from t", ["Hello", "Dear Bo"]),
        ("select 'Dear ' || max(Name) from t group by rowid", [None, "Dear Bo"]),
        ("select 'Dear ' || nullif(Name, 'x') from t", [None, "Dear Bo"]),
        ("select first_value(Name) over (order by rowid) from t", [None, None]),
        ("select case when rowid > 0 then 'Dear ' || Name end from t", [None, "Dear Bo"]),
        ("with a as (select 'Dear ' || Name as text from t) select text from a", [None, "Dear Bo"]),
        ("with a as (select coalesce(Name, '') as n from t) select 'Hi ' || n from a", ["Hi ", "Hi Bo"]),
        ("with a as (select trim(Name) as n from t) select iif(n = '', 'you', n) from a", ["you", "Bo"]),
        ("with a as (select trim(Name) as n from t) select 'Hi ' || n from a where n != 'x'", [None, "Hi Bo"]),
    ],
)
def test_a_value_for_a_call_is_null_if_a_missing_cell_goes_into_it(sql, expected):
    assert values(sql, NAMES, unattended=True, blanks_are_null=True) == expected


def test_a_model_is_told_of_a_text_that_lacks_a_cell():
    assert values("select trim(Email) from t", NAMES, blanks_are_null=True) == ["a@x.com", None]
    with pytest.raises(ResultError, match=r"Row 1 has no value for .*body.*coalesce"):
        values("select 'Dear ' || Name as body from t", NAMES, blanks_are_null=True)


ITEMS = listed([{"labels": [{"title": "keep"}], "start": {"date": "2026-03-02"}, "user": {"org": {"id": 1}}}])


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("select 1 from t where not exists (select 1 from json_each(labels) where value->>'name' = 'a')", "labels"),
        ("select labels->>'$[0].name' from t", "field labels.name"),
        ("select 1 from t where json_type(user, '$.name') is null", "field user.name"),
        ("select user->'org'->>'name' from t", "field user.org.name"),
        ("with a(u) as (select user->'org' from t) select json_extract(b.u, '$.name') from a b", "field user.org.name"),
        ("select 1 from t, json_each(user, '$.teams')", "field user.teams"),
        ("select coalesce(start->>'$.dateTime', '') from t", "field start.dateTime"),
        ("select 1 from t, json_each(labels) where value = 'keep'", "holds objects"),
    ],
)
def test_a_field_that_is_gone_is_found_at_any_depth(sql, fault):
    with pytest.raises(ResultError, match=fault):
        values(sql, ITEMS, unattended=True)


def test_a_field_may_be_gone_if_another_stands_in_or_it_is_stated():
    either = "select coalesce(start->>'$.dateTime', start->>'$.date') from t"
    assert values(either, ITEMS, unattended=True) == ["2026-03-02"]
    stated = ITEMS | {"columns": {"labels.name": "string?", "due": "string?"}}
    assert values("select labels->>'$[0].name', due from t", stated, unattended=True) == [None, None]


@pytest.mark.parametrize(
    ("result", "columns", "fault"),
    [
        (ITEMS, {"labels": "array", "labels.title": "string", "user.org.id": "number", "due": "object?"}, None),
        (ITEMS, {"labels.name": "string"}, "item 1 has no labels.name; if it may be missing, state it as string?"),
        (listed([{"n": 1}, {"n": "2"}]), {"n": "number?"}, 'the n of item 2 is "2", which is no number'),
        (sheet([["Sum", "Paid"], ["$5", "TRUE"]]), {"Sum": "number", "Paid": "boolean"}, None),
        (sheet([["Sum"], ["N/A"]]), {"Sum": "number"}, 'the Sum of item 1 is "N/A", which is no number'),
        (GAPS, {"Name": "string"}, "item 2 has no Name; if it may be missing, state it as string?"),
        (single({"items": None}), {"id": "string"}, None),
    ],
)
def test_items_are_held_against_stated_columns(result, columns, fault):
    assert misfit(result | {"columns": columns}) == fault
