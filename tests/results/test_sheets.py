import copy

import pytest

from langchain_composio_skills.results import ResultError, is_table, query, read, row_count, show
from tests.results.samples import inside, items_in, listed, single, tokens

HEADER = ["Name", "Unit price", "Value"]


def body(count):
    return [[f"Part {n}", f"{n}.50", str(n % 7)] for n in range(count)]


def block(rows, name="Sheet1"):
    return {"range": name, "majorDimension": "ROWS", "values": rows}


def in_record(rows):
    return single({"spreadsheetId": "s", "valueRanges": [block(rows)]})


def in_item(rows):
    return listed([block(rows)], {"valueRanges": [block(rows)]})


def at_top(rows):
    return listed(rows, block(rows))


def values(sql, result):
    return [tuple(row.values()) for row in query(sql, {"r1": result}).rows]


@pytest.mark.parametrize("shape", [in_record, in_item, at_top])
@pytest.mark.parametrize("count", [3, 400, 2000])
def test_a_sheet_is_a_table_with_its_header(shape, count):
    result = shape([HEADER, *body(count)])
    stored = copy.deepcopy(result)
    view = show("r1", result, 8000)
    assert (is_table(result), row_count(result), view.shown) == (True, count, count if count < 2000 else 3)
    assert 'fields: ["Name","Unit price","Value"]\n["Part 0","0.50","0"]' in view.text
    assert view.text.count('Part 1"') == 1
    assert values('select count(*), max("Unit price") from r1', result) == [(count, f"{count - 1}.50")]
    piece = read("r1", result, 8000, ["name"], count - 1)
    assert (items_in(piece.text), piece.rows) == ([{"Name": f"Part {count - 1}"}], range(count - 1, count))
    assert result == stored


@pytest.mark.parametrize(
    ("shape", "sql"),
    [
        (in_record, "select j.value->>0 from r1, json_each(valueRanges, '$[0].values') j"),
        (in_item, "select json_extract(value, '$[0]') from r1, json_each(r1.\"values\")"),
        (at_top, "select value->>0 from r1"),
    ],
)
def test_sql_over_the_reply_as_it_came_still_works(shape, sql):
    assert values(sql, shape([HEADER, *body(2)])) == [("Name",), ("Part 0",), ("Part 1",)]


def test_the_replys_fields_can_be_read_or_used_as_aliases():
    result = in_record([HEADER, *body(2)])
    assert values("select spreadsheetId from r1", result) == [("s",)]
    assert values("select Name as spreadsheetId from r1", result) == [("Part 0",), ("Part 1",)]
    assert inside(read("r1", result, 500, ["valueRanges.0.range"]).text) == "Sheet1"
    with pytest.raises(ResultError, match='"Unit price" text'):
        values("select price from r1", result)


@pytest.mark.parametrize(
    "rows",
    [
        body(30),
        [["Ann", "Paris"], ["Bob", "Rome"]],
        [["Ann", "ann@example.com"], ["Bob", "bob@example.com"]],
        [["Ann", 31], ["Bob", 40]],
        [["item 1"], ["item 2"]],
        [["Sales by region"], ["North", "1", "2"], ["South", "3", "4"]],
    ],
)
def test_a_first_row_that_is_no_header_is_kept(rows):
    assert values("select A from r1", in_record(rows)) == [(row[0],) for row in rows]


def test_numbers_compare_by_value_and_keep_their_spelling():
    result = at_top([["Nom", "Montant", "Code"], ["a", "9.50", "007"], ["b", "100"], ["c", "", "7"]])
    assert values("select Montant from r1 where Montant > 9 order by Montant", result) == [("9.50",), ("100",)]
    assert values("select avg(Montant), count(distinct Code) from r1", result) == [(54.75, 3)]


def test_blank_repeated_and_missing_headers_get_names():
    result = in_record([["Name", "", "name", "Email"], ["a", "b", "c", "d", "e"]])
    assert list(query("select * from r1", {"r1": result}).rows[0]) == ["Name", "B", "name_2", "Email", "E"]


def test_several_ranges_columns_first_and_stated_names():
    ranges = single({"valueRanges": [block([["Name"], ["a"]], "Jan"), block([["Name"], ["b"]], "Feb")]})
    assert values("select _range, Name from r1", ranges) == [("Jan", "a"), ("Feb", "b")]
    turned = single({"majorDimension": "COLUMNS", "values": [["Name", "a", "b"], ["Total", 1, 2]]})
    assert values("select Name, Total from r1", turned) == [("a", 1), ("b", 2)]
    stated = listed([["x", 1]], {"columns": ["k", "n"], "rows": [["x", 1]]})
    assert values("select k, n from r1", stated) == [("x", 1)]


def test_a_sheet_with_only_a_header_shows_it():
    view = show("r1", in_record([["Name", "Email"]]), 500)
    assert (view.shown, '["Name","Email"]' in view.text) == (0, True)


def test_a_record_with_a_matrix_is_not_a_sheet():
    result = single({"id": 1, "name": "Park", "coordinates": [[1, 2], [3, 4]], "data": [[5, 6]]})
    assert (is_table(result), row_count(result)) == (False, 1)
    assert tokens(show("r1", result, 500).text) < 40
