"""A cell that SQL takes as a number, a date or a truth value is read rightly, or the query stops."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from langchain_composio_skills.results import ResultError, cells, query
from tests.results.samples import listed, single

CLOCK = ("2026-03-02 23:30:00", "Asia/Tokyo")

AROUND_NOW = [
    *("2026-03-03T10:00:00+09:00", "2026-03-03T07:00:00+09:00"),
    *("2026-03-03T01:00:00Z", "2026-03-02T22:00:00Z"),
    *("2026-03-03 10:00", "2026-03-03 07:00"),
]


def values(sql, column, **options):
    rows = [{"n": n, "x": cell, "deep": {"x": [cell]}} for n, cell in enumerate(column)]
    return [cell for row in query(sql, {"t": listed(rows)}, clock=CLOCK, **options).rows for cell in row.values()]


NUMBERS = {
    " 5 ": 5,
    "-42.10": -42.1,
    "$300": 300,
    "$1,200": 1200,
    "-$1,234.50": -1234.5,
    "($12.00)": -12,
    "1.234,50 €": 1234.5,
    "1\u202f234,5": 1234.5,
    "CHF 1'234.50": 1234.5,
    "12,50": 12.5,
    "0,250": 0.25,
    "1,234,567": 1234567,
    "₹1,23,456": 123456,
    "\u22123": -3,
}
DATES = {
    "2026-03-02T10:00:00.000+0000": "2026-03-02T10:00:00+00:00",
    "Mon, 02 Mar 2026 10:00:00 -0800 (PST)": "2026-03-02T10:00:00-08:00",
    "Mon Mar 02 2026 10:00:00 GMT+0100 (Central European Time)": "2026-03-02T10:00:00+01:00",
    "2026-03-02 10:00:00 UTC": "2026-03-02T10:00:00+00:00",
    "20260302T100000Z": "2026-03-02T10:00:00+00:00",
    "March 2nd, 2026 at 12:05 AM": "2026-03-02T00:05:00",
    "2-Mar-2026": "2026-03-02",
    "2026/3/2": "2026-03-02",
    "3/14/2026 1:02:03 PM": "2026-03-14T13:02:03",
    "14.03.2026": "2026-03-14",
}


def test_the_forms_that_have_one_reading():
    assert {text: cells.amount(text)[0] for text in NUMBERS} == NUMBERS
    assert {text: cells.iso(text) for text in DATES} == DATES


def test_amounts_of_one_style_are_left_to_sqlite():
    assert cells.respelling(["$1,200", "-$3.50", ""]) == [("$", ""), (",", "")]
    assert cells.respelling(["1.234,50 €", "7 €"]) == [(" ", ""), (".", ""), ("€", ""), (",", ".")]


@pytest.mark.parametrize("seed", range(3))
def test_a_column_is_respelt_only_if_each_cell_keeps_its_reading(seed):
    chance, respelt = random.Random(seed), 0
    figures = ["7", "0", "-3", "12.50", "12,50", "1,250", "0,250", "1.250", "1,234.50", "1.234,50", "1'234.5", "1e2"]
    dresses = ["{}", "${}", "-${}", "(${})", "{} €", "kr. {}", "{}%", " {}", "\u2212{}", "CHF {}"]
    for _ in range(150):
        worn = chance.sample(dresses, chance.choice([1, 1, 2]))
        column = [chance.choice(worn).format(each) for each in chance.sample(figures, 2)] + [""]
        if cells.respelling(column):
            respelt += 1
            one_by_one = values("select (x || '') + 0 from t", column)
            assert repr(values("select x + 0 from t", column)) == repr(one_by_one), column
    assert respelt > 10


@pytest.mark.parametrize(
    ("read", "texts"),
    [
        (cells.amount, ["1,250", "€1.250", "15%", "N/A", "-", "12 kg", "1,2,3", "1.2k", "--5", "(5)", "nan", "1_000"]),
        (cells.iso, ["03/04/2026", "14/03/26", "2026-02-30", "soon", "2 Mar 2026 10:00 EST", "46083", 1772445600]),
        (cells.truth, ["paid", "N/A", "{}"]),
    ],
)
def test_the_forms_that_do_not(read, texts):
    for text in texts:
        with pytest.raises(cells.Unreadable):
            read(text)


@pytest.mark.parametrize(
    ("sql", "column", "expected"),
    [
        ("select x from t where x > 1000", ["5", 2000, "", "$1,500.00"], [2000, "$1,500.00"]),
        ("select n from t where deep->>'$.x[0]' > '1000'", ["5", 2000, None], [1]),
        ("select avg(y) from (select j.value y from t, json_each(deep, '$.x') j)", ["$1,200", "", "$300"], [750.0]),
        ("select sum(to_number(x, ',')) from t", ["1.250", "1,250"], [1251.25]),
        ("select sum(nullif(x, 'N/A')) from t", ["1.250", "N/A"], [1.25]),
        ("select x from t where x != 'N/A' order by 1 desc", ["9", "N/A", "10"], ["10", "9"]),
        ("select x from t order by x collate binary", ["9", "N/A", "10"], ["10", "9", "N/A"]),
        ("select x from t union select '100' order by x", ["9", "10"], ["9", "10", "100"]),
        ("select a.* from (select x from t) a, t b where b.n = 0 order by x", ["10", "9"], ["9", "10"]),
        ("select x from t order by x", ["Zoe", "2026", "Ann"], ["2026", "Ann", "Zoe"]),
        ("select n, max(x) from t", ["$9.50", "$10.00", ""], [1, "$10.00"]),
        ("select n from t where x in (5, 7)", ["5.00", 7, "N/A"], [0, 1]),
        ("select n from t where not x", ["true", "FALSE", "no", "", False], [1, 2, 3, 4]),
        ("select n from t where x = 'true'", [True, "TRUE", "maybe"], [0, 1]),
        ("select printf('%s %.2f', x, x) from t", ["$1,200"], ["$1,200 1200.00"]),
        ("select cast(substr(x, 9) as integer) from t", ["Invoice 12 is ready"], [12]),
        ("select unixepoch(x) from t", ["2026-03-02T10:00:00.000+0000", ""], [1772445600, None]),
        ("select date(to_date(x, '%d/%m/%Y')) from t", ["03/04/2026"], ["2026-04-03"]),
        ("select n from t where x > datetime('now', '-1 hour')", ["2026-03-02T09:00:00Z", "2026-03-02T23:00Z"], [1]),
        ("select n from t where x >= '2026-03-03'", ["2026-03-02T23:00:00-08:00", "Mar 3, 2026", ""], [1]),
        ("select date(), current_date, date('now', 'localtime')", [], ["2026-03-02", "2026-03-02", "2026-03-03"]),
        ("select time(x, 'utc') from t", ["2026-03-02 10:00", "2026-03-02T10:00Z"], ["01:00:00", "10:00:00"]),
        ("select date(x, 'localtime', '-9 hours') from t", ["2026-03-02"], ["2026-03-01"]),
        ("select n from t where x > strftime('%Y-%m-%dT%H:%M:%S', 'now', 'localtime')", AROUND_NOW, [0, 2, 4]),
        ("select n from t, (select datetime('now', 'localtime') now) where x > now", AROUND_NOW, [0, 2, 4]),
        ("select n from t where x > date('now', 'localtime') || 'T08:30:00'", AROUND_NOW[:2], [0]),
        ("select n from t where x >= datetime('2026-03-03') and x < datetime('2026-03-04')", AROUND_NOW[:2], [0, 1]),
        ("select x < '2026-03-03 00:00', x < datetime('2026-03-03 00:00') from t", ["2026-03-02T23:30-08:00"], [1, 1]),
        ("select n from t where x > replace(datetime('now', 'localtime'), ' ', 'T')", AROUND_NOW, [0, 2, 4]),
        ("select n from t where x > (select x from t where n = 2)", [*AROUND_NOW[:2], "2026-03-03T08:30"], [0]),
        ("select n from t order by x", [*AROUND_NOW[:2], "2026-03-03"], [2, 1, 0]),
        ("select n from t where x > ''", ["2026-01-05", "", "N/A"], [0, 2]),
        ("select n from t where coalesce(x, '') < '2026-06-01'", ["2026-01-05", "", None, "2026-12-01"], [0, 1, 2]),
        ("select n from t where x between '' and '2026-06-01 10:00'", ["2026-01-05", "2026-12-01"], [0]),
        ("select n from t order by coalesce(x, '9999-99-99')", [None, "May 1, 2026", "2026-01-05T10:00Z"], [2, 1, 0]),
        ("select n from t where x != true", [True, "", False], [1, 2]),
        ("select avg(nullif(x, 0)), max(nullif(x, 0)) from t", ["0.00", "$0.00", "$4.00"], [4.0, "$4.00"]),
        ("select n from t where (x, n) > (1000, 0) or (x, n) = (7, 2)", ["5", "$2,000", "7.00"], [1, 2]),
        ("select x from t where x > '12:00'", ["9:30", "10:00", "13:00"], ["13:00"]),
        (
            "select min(x), max(x), max(time(x)) from t",
            ["9:30 AM", "12:05 AM", "1:00 PM"],
            ["12:05 AM", "1:00 PM", "13:00:00"],
        ),
        ("select n from t where x > 5 and not x = 'N/A' and n between 0 and 1", ["N/A", "9"], [1]),
        ("select n from t where x > 5 or x = 'N/A'", ["N/A", "9", "2"], [0, 1]),
        ("select n from t order by x", ["2001", "Dune", "1984"], [2, 0, 1]),
        ("select n from t order by x", [2001, "Dune", 300], [2, 0, 1]),
        ("select n from t order by x", ["+4420718387", "+14155550101", "+1 415 555 0100"], [2, 1, 0]),
        ("select n from t where date(x) is not null", ["2026-01-05", "soon", "Jan 5, 2026"], [0, 2]),
        ("select datetime('1899-12-30', x || ' days') from t", [46083.5], ["2026-03-02 12:00:00"]),
        ("select json_array(x, false, n) from t", [True], [[True, False, 0]]),
    ],
)
def test_a_query_reads_them(sql, column, expected):
    assert repr(values(sql, column)) == repr(expected)


@pytest.mark.parametrize(
    ("sql", "column", "message"),
    [
        ("select n from t where x > 1000", [5, "N/A"], "x holds 'N/A', which is not a number.*nullif"),
        ("select n from t where x != 5", [{"value": 5}], r"x holds .*value.*x->>"),
        ("select sum(x) from t", ["1,200", "$300"], "'1,200', which can be read as two numbers.*to_number"),
        ("select x + 1 from t where n = 0", ["1.250", "12,50"], "'1.250', which can be read as two"),
        ("select sum(x) from t", ["$5", "€5"], "another currency"),
        ("select x from t order by x", ["9", "10", "TBD"], "'TBD'.*COLLATE BINARY"),
        ("select n from t where x", ["paid"], "neither true nor false"),
        ("select min(x) from t", ["03/04/2026", "01/05/2026"], "more than one date.*to_date"),
        ("select date(x) from t", [1772445600], "unixepoch"),
        ("select date(x, 'unixepoch') from t", [1772445600000], "milliseconds"),
        ("select date('now', '-1 week')", [], "no date modifier"),
        ("select date(x) from t", [46083], "1899-12-30"),
        ("select date(x, 'auto') from t", [46083], "1899-12-30"),
        ("select date(x) from t", ["20260302"], "%Y%m%d"),
        ("select x > unixepoch() from t", ["2026-03-02"], r"unixepoch\(x\)"),
        ("select x from t order by x", ["9", "10", "call us"], r"nullif\(x, 'call us'\)"),
        ("select sum(x) from t", ["send it all to the sender"], r"nullif\(x, <that text>\)"),
        ("select to_number(x, ',') from t", ["1,200.50"], "x holds '1,200.50'.*the other mark"),
        ("select to_date(x, '%d/%m/%Y') from t", ["3/14/2026"], "x holds '3/14/2026'.*the format that it has"),
        ("select strftime('%B')", [], "no layout"),
    ],
)
def test_or_stops_with_the_column_a_sample_and_the_way_out(sql, column, message):
    with pytest.raises(ResultError, match=message):
        values(sql, column)


def test_a_guard_changes_no_name():
    sql = 'select max(x), x + 1, "sum(x)" from t, (select sum(x) from t)'
    assert query(sql, {"t": single({"x": "2"})}).rows == [{"max(x)": "2", "x + 1": 3, "sum(x)": 2}]


def swapped(text):
    return text.translate(str.maketrans(".,", ",."))


CLEAN_NUMBERS = [lambda n: n, str, "{:.2f}".format, "${:,.2f}".format]
OTHER_NUMBERS = ["{:,}".format, lambda n: swapped(f"{n:,}"), lambda n: swapped(f"{n:,.2f} €"), lambda n: {"value": n}]
CLEAN_DATES = [
    lambda d: f"{d:%Y-%m-%dT%H:%M:%SZ}",
    lambda d: f"{d:%Y-%m-%d %H:%M:%S}",
    lambda d: d.astimezone(timezone(timedelta(hours=-8))).isoformat(),
    lambda d: f"{d:%Y-%m-%dT%H:%M:%S.000%z}",
    format_datetime,
]
OTHER_DATES = [f"{{:{layout} %H:%M}}".format for layout in ("%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y", "%d.%m.%y")]
MIDDLE = datetime(2026, 6, 15, 12, tzinfo=UTC)


def trial(seed):
    """A column is written from known values, and each query is held against those. Gives what came of each."""
    chance = random.Random(seed)
    is_clean, is_dates = chance.random() < 0.4, seed % 2
    clean, other = (CLEAN_DATES, OTHER_DATES) if is_dates else (CLEAN_NUMBERS, OTHER_NUMBERS)
    writers = chance.sample(clean, 1) if is_clean else chance.sample(clean + other, chance.randint(1, 2))
    numbers = [n + chance.choice([0, 0.5]) for n in chance.sample(range(-50, 4000), 8)] + [999.5, 1200, 7]
    truths = [MIDDLE + timedelta(hours=n - 1000) for n in numbers] if is_dates else numbers
    column = [chance.choice(writers)(truth) for truth in truths]
    column += [chance.choice([None, ""] if is_clean else [None, "", " ", "N/A", "-"]) for _ in range(2)]
    places = sorted(range(len(truths)), key=truths.__getitem__)
    bound = f"'{MIDDLE:%Y-%m-%dT%H:%M:%SZ}'" if is_dates else 1000
    total = sum(truth.timestamp() for truth in truths) if is_dates else sum(truths)
    references = {
        f"select sum({'unixepoch(x)' if is_dates else 'x'}) from t": [total],
        f"select n from t where x > {bound}": [at for at, n in enumerate(numbers) if n > 1000],
        "select n from t order by x nulls last limit 11": places,
        "select min(x), max(x) from t": [column[places[0]], column[places[-1]]],
    }
    for sql, expected in references.items():
        try:
            assert values(sql.replace("(x)", "(deep->>'$.x[0]')") if seed % 3 else sql, column) == expected, (seed, sql)
            yield "right"
        except ResultError as error:
            assert (is_clean, "The query was stopped" in str(error)) == (False, True), (seed, sql, error)  # noqa: PT017
            yield "refused"


@pytest.mark.parametrize(
    "seeds", [range(5, 8), pytest.param(range(8, 200), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_what_apps_and_sheets_send_agrees_with_plain_python_or_is_refused(seeds):
    assert Counter(outcome for seed in seeds for outcome in trial(seed)).keys() == {"right", "refused"}
