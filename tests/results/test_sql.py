import os
import sqlite3
import subprocess
import sys
import zipfile
from importlib.resources import files

import pytest

from langchain_composio_skills.results import ResultError, query
from langchain_composio_skills.results.sql import tables_read
from tests.results.samples import listed, nested, single

ISSUES = [
    {"id": "007", "n": 2, "open": True, "title": "[1]", "labels": ["bug", "ui"], "user": {"login": "bot", "t": "{}"}},
    {"id": "1e3", "n": 1, "open": False, "title": "[2] slow", "labels": [1], "user": None},
]
RESULTS = {"r1": listed(ISSUES), "r2": listed([{"id": "007", "owner": "ops"}]), "r3": listed([])}
FOREVER = "with recursive c(x) as (select 1 union all select x + 1 from c) "


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("select id from r1 order by rowid desc", ["1e3", "007"]),
        ("select count(*) from R1 where open; -- done", [1]),
        ("select id from r1 where n = '1'", ["1e3"]),
        ("select open from (select * from r1 order by n)", [False, True]),
        ("select user->>'login' from r1", ["bot", None]),
        ("select l.value from r1, json_each(labels) l", ["bug", "ui", 1]),
        ("select title from r1", ["[1]", "[2] slow"]),
        ("select labels from r1 where title != ''", [["bug", "ui"], [1]]),
        ("select user->>'t' from r1 where json_array(n) = '[2]'", ["{}"]),
        ("select substr(title, 1, 3) from r1", ["[1]", "[2]"]),
        ("select user from r1 where n = 2 union all select title from r1", [ISSUES[0]["user"], "[1]", "[2] slow"]),
        ("select json_array(id, n) from r1 order by n", [["1e3", 1], ["007", 2]]),
        ("select (select json_group_array(json_object('k', n)) from r1)", [[{"k": 2}, {"k": 1}]]),
        ("""select 'say "hi"' /* " */ || "id" from "r2\"""", ['say "hi"007']),
        ("select x'00ff' union all select 1e999", ["00ff", None]),
        ("select cast(x'ff' as text)", ["\ufffd"]),
        ("select anything from r3 where other > 1", []),
        ("select count(*) from r3", [0]),
        ("select value from r3, json_each(labels)", []),
        ("select r3.state from r1 left join r3 using (id)", [None, None]),
        ("select id from r2 where id not in (select bug from r3)", ["007"]),
    ],
)
def test_values(sql, values):
    assert repr([value for row in query(sql, RESULTS).rows for value in row.values()]) == repr(values)


@pytest.mark.parametrize(
    ("result", "rows"),
    [
        (listed(ISSUES), ISSUES),
        (listed(["a", 1, None, "[1]"]), [{"value": "a"}, {"value": 1}, {"value": None}, {"value": "[1]"}]),
        (listed([["a", 1], []]), [{"value": ["a", 1]}, {"value": []}]),
        (single({"a": {"b": 1}}), [{"a": {"b": 1}}]),
        (listed([{}]), [{"value": None}]),
        (listed([{"a": 1}, {"A": 2}]), [{"a": 1, "A_2": None}, {"a": None, "A_2": 2}]),
        (single({'x"`y': 1, "order": 2, "\0": 3}), [{'x"`y': 1, "order": 2, "_": 3}]),
        (listed([{"n": 2**70}, {"n": 1}]), [{"n": 2**70}, {"n": 1}]),
        (single({"s": "a\ud800", "l": ["\ud800"]}), [{"s": "a\ufffd", "l": ["\ufffd"]}]),
        (single({"f": float("nan"), "l": [float("inf")]}), [{"f": None, "l": [None]}]),
    ],
)
def test_any_result_is_a_table(result, rows):
    assert repr(query("select * from r1", {"r1": result}).rows) == repr(rows)


def test_every_field_of_a_very_wide_table_can_be_had():
    item = {f"f{number}": number for number in range(2500)}
    assert query("select f2499 from r1", {"r1": single(item)}).rows == [{"f2499": 2499}]
    [row] = query("select * from r1", {"r1": single(item)}).rows
    assert row.pop("_more") | row == item


def test_nesting_too_deep_to_parse_stays_json_text():
    [row] = query("select * from r1", {"r1": single({"d": nested(3000)})}).rows
    assert row["d"] == '{"a":[' * 3000 + '"core"' + "]}" * 3000


def test_repeated_output_names_are_kept_apart():
    assert query("select r1.id, r2.id from r1, r2 where n = 1", RESULTS).rows == [{"id": "1e3", "id_2": "007"}]


@pytest.mark.parametrize(
    ("sql", "sources"),
    [
        ("select count(*) from r2", ["r2"]),
        ("select n from r1 join r2 using (id)", ["r1", "r2"]),
        ("select n from r1 natural join r2", ["r1", "r2"]),
        ("select 'r3' as r2 from r1", ["r1"]),
        ("with r1 as (select 1) select * from r1", []),
    ],
)
def test_sources_are_the_results_really_read(sql, sources):
    assert query(sql, RESULTS).sources == sources


def test_other_results_are_not_loaded():
    assert query("select owner from r2 where id != 'r9'", RESULTS | {"r9": None}).rows == [{"owner": "ops"}]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ('select "titel" from r1', r"no such column: titel\nr1\(id text, n int"),
        ("select titel from r1 left join r3 on 1", "no such column: titel"),
        ("select * from r7", "(?s)no such table: r7.*Tables: r1, r2, r3"),
        ("selec 1", "syntax error"),
        ("select 1; select 2", "one statement"),
        ("", "read-only SELECT"),
        ("select '\0'", "null character"),
        ("select '\ud800'", "surrogates"),
        ("delete from r1 returning id", "read-only SELECT"),
        ("with c as (select 1) update r1 set n = 0", "read-only SELECT"),
        ("create temp table t (a)", "read-only SELECT"),
        ("pragma hard_heap_limit = 0", "read-only SELECT"),
        ("select * from pragma_database_list", "read-only SELECT"),
        ("attach '{folder}/a.db' as a", "read-only SELECT"),
        ("vacuum into '{folder}/a.db'", "read-only SELECT"),
        ("select load_extension('{folder}/none')", "read-only SELECT"),
    ],
)
def test_refusals(sql, message, tmp_path):
    with pytest.raises(ResultError, match=message):
        query(sql.format(folder=tmp_path), RESULTS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sql", "limits", "message"),
    [
        (FOREVER + "select count(*) from c", {"seconds": 0.3}, "0.3 seconds"),
        ("select instr(hex(zeroblob(4e6)), hex(zeroblob(2e6)) || 'x')", {"seconds": 0.3}, "0.3 seconds"),
        (FOREVER + "select x from c", {"max_rows": 100}, "more than 100 rows"),
        (FOREVER + "select hex(zeroblob(500)) from c", {}, "more than 100000 bytes"),
        ("select hex(zeroblob(4e8))", {}, "memory"),
        ("select length(printf('%.*c', 90000000, 'x'))", {}, "memory"),
        (FOREVER + "select group_concat(hex(zeroblob(5000 + x))) from (select x from c limit 9000)", {}, "memory"),
        (FOREVER + "select hex(zeroblob(5000 + x)) from c order by -x", {}, "memory"),
    ],
)
def test_passing_a_limit_is_an_error(sql, limits, message):
    with pytest.raises(ResultError, match=message):
        query(sql, RESULTS, max_bytes=100_000, **limits)


def test_the_hosts_sqlite_is_left_unlimited():
    query("select 1", {})
    assert sqlite3.connect(":memory:").execute("pragma hard_heap_limit").fetchone() == (0,)


def test_errors_stay_short():
    wide = single({f"field{number}": number for number in range(5000)})
    with pytest.raises(ResultError) as caught:
        query(f"select {'x' * 9000}", {f"r{number}": wide for number in range(500)})
    assert len(str(caught.value)) < 2500


def test_a_hundred_thousand_items():
    results = {"r1": listed([{"id": f"{n:06}", "user": {"team": n % 4}} for n in range(100_000)])}
    sql = "select a.user->>'team' team, count(*) n from r1 a join r1 b using (id) group by 1"
    assert query(sql, results).rows == [{"team": team, "n": 25_000} for team in range(4)]


@pytest.fixture
def old_sqlite(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 37, 2))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.37.2")


@pytest.mark.parametrize("value", ["user->>'login'", "user -> '$.login'", "UnixEpoch ('now')"])
def test_an_old_sqlite_says_what_is_needed(old_sqlite, value):
    for use in (query, tables_read):
        with pytest.raises(ResultError, match=r"need SQLite 3\.38 or later, and this Python has 3\.37\.2"):
            use(f"select {value} from r1", RESULTS)


def test_an_old_sqlite_runs_the_rest(old_sqlite):
    sql = """select json_extract(user, '$.login') || '->' as "a->b", n as unixepoch from r1 limit 1 -- unixepoch()"""
    assert query(sql, RESULTS).rows == [{"a->b": "bot->", "unixepoch": 2}]


def printed_by(script, **options):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


FROM_A_ZIP = """
import sys
sys.path.insert(0, "site.zip")
import tzdata
from langchain_composio_skills.results import sql
assert "site.zip" in sql.__file__ and "site.zip" in tzdata.__file__
print(sql.query("select time('now', 'localtime') t", {}, clock=("2026-01-01 00:00:00", "Asia/Tokyo")).rows)
"""


def test_the_package_imported_from_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        for folder in map(files, ("langchain_composio_skills", "tzdata")):
            for path in folder.rglob("*"):
                archive.write(path, path.relative_to(folder.parent))
    assert printed_by(FROM_A_ZIP, cwd=tmp_path) == ["[{'t': '09:00:00'}]"]


FORKING = """
import os
from langchain_composio_skills.results import sql

def say(who):
    print(sql.query("select :who who", {}, parameters={"who": who}).rows[0]["who"], flush=True)

say("before")
sql.get_ready(1)
[spare] = sql._ready[os.getpid()]
(child_has_run, tell_parent), (parent_has_run, tell_child) = os.pipe(), os.pipe()
if not os.fork():
    os.close(tell_child)
    say("child")
    os.close(tell_parent)
    os.read(parent_has_run, 1)
    raise SystemExit
os.close(tell_parent)
os.read(child_has_run, 1)
assert spare.poll() is None
say("parent")
assert spare.returncode == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_and_its_parent_both_run_sql_and_the_spare_process_stays_the_parents():
    assert printed_by(FORKING) == ["before", "child", "parent"]
