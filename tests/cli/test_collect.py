import csv
import json
from pathlib import Path

import pytest

from langchain_composio_skills.cli.work import write_items

ISSUES = "GITHUB_LIST_REPOSITORY_ISSUES"
ARGUMENTS = '{"owner": "acme", "repo": "api", "state": "all"}'


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def rows(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def old():
    Path("old.jsonl").write_text("precious")
    return Path("old.jsonl")


@pytest.mark.parametrize("arguments", [ARGUMENTS, "@args.json", "@-"])
def test_every_item(cli, fake, old, arguments):
    Path("args.json").write_text(ARGUMENTS, encoding="utf-16")  # as PowerShell writes it
    old.chmod(0o600)
    result = cli("collect", ISSUES, "--args", arguments, "--out", "old.jsonl", stdin=ARGUMENTS)
    assert (result.exit_code, "Wrote 300 items" in result.stderr) == (0, True)
    assert lines(old) == fake.apps("u1").github.issues[::-1]
    assert old.stat().st_mode & 0o777 == 0o600


def test_fake_to_csv(cli):
    assert cli("collect", "gmail_fetch_emails", "--out", "mail.CSV", "--fake").exit_code == 0
    assert len(rows("mail.CSV")) == 46


@pytest.mark.parametrize(
    ("tool", "more", "items"),
    [(ISSUES, {"fetch": 5}, 5), (ISSUES, {"labels": "none"}, 0), ("GITHUB_GET_AN_ISSUE", {"issue_number": 3}, 1)],
)
def test_what_was_asked_for_is_a_whole_export(cli, fake, tool, more, items):
    result = cli("collect", tool, "--args", json.dumps({"owner": "acme", "repo": "api", **more}), "--out", "a.jsonl")
    assert (result.exit_code, len(lines("a.jsonl"))) == (0, items)


@pytest.mark.parametrize(("out", "written"), [("new.jsonl", "new.jsonl"), ("old.jsonl", "old.partial.jsonl")])
def test_incomplete_export(cli, fake, old, out, written):
    fake.fail(ISSUES, 400, after=2, times=None)
    result = cli("collect", ISSUES, "--args", ARGUMENTS, "--out", out)
    assert (result.exit_code, len(lines(written)), old.read_text()) == (3, 200, "precious")
    assert f"INCOMPLETE. Wrote 200 items to {written}" in result.stderr


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "told"),
    [
        (ISSUES, '{"owner": "acme", "repo": "gone"}', 4, "Not Found"),
        (ISSUES, '{"owner": "acme"}', 4, "repo"),
        ("SLACK_SEND_MESSAGE", '{"channel": "eng", "text": "hi"}', 4, "only reads"),
        ("GITHUB_NO_SUCH_TOOL", "{}", 1, "composio-skills plan"),
        ("GMAIL_FETCH_EMAILS", "{}", 5, "/link/"),
    ],
)
def test_a_failed_run_leaves_the_file(cli, fake, old, tool, arguments, code, told):
    fake.disconnect("u1", "gmail")
    result = cli("collect", tool, "--args", arguments, "--out", "old.jsonl")
    assert (result.exit_code, old.read_text()) == (code, "precious")
    assert told in result.stderr


def test_sign_in_prompt(cli, fake):
    fake.disconnect("u1", "gmail")
    result = cli("collect", "GMAIL_FETCH_EMAILS", "--out", "a.csv", typed=["d"])
    assert (result.exit_code, "was declined" in result.stderr, Path("a.csv").exists()) == (4, True, False)


@pytest.mark.parametrize(
    ("arguments", "out", "told"),
    [
        ("{}", "a.xlsx", "must be one of .jsonl"),
        ("{}", "missing/a.csv", "cannot be written"),
        ("{}", "folder.csv", "not a file"),
        ("{'owner': 'acme'}", "a.csv", "double quotes"),
        ("owner=acme", "a.csv", "double quotes"),
        ('{"page": NaN}', "a.csv", "NaN is not"),
        ("[1]", "a.csv", "JSON object"),
        ("@missing.json", "a.csv", "cannot be read"),
        ("old.jsonl", "a.csv", "write @old.jsonl"),
    ],
)
def test_refused_before_fetching(cli, fake, old, arguments, out, told):
    Path("folder.csv").mkdir()
    result = cli("collect", ISSUES, "--args", arguments, "--out", out)
    assert (result.exit_code, fake.requests) == (2, [])
    assert told in result.stderr


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", " =1", "\tx", "\uff1d1", "007", "12e3", "1" * 16])
def test_cells_stay_text(text):
    write_items(Path("a.csv"), [{text: text}])
    assert rows("a.csv") == [[f"'{text}"], [f"'{text}"]]


def test_nested_values_and_differing_keys():
    write_items(Path("a.csv"), [{"n": -5, "tags": [{"é": None}]}, {"ok": True, "n": 2**60, "body": 'a,"b"\nc'}, "12"])
    assert rows("a.csv") == [
        ["n", "tags", "ok", "body", "value"],
        ["-5", '[{"é": null}]', "", "", ""],
        [f"'{2**60}", "", "true", 'a,"b"\nc', ""],
        ["", "", "", "", "12"],
    ]
    assert Path("a.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_write_that_fails_half_way_leaves_the_file(old, tmp_path):
    with pytest.raises(TypeError):
        write_items(old, [1, object()])
    assert (old.read_text(), [path.name for path in tmp_path.iterdir()]) == ("precious", ["old.jsonl"])
